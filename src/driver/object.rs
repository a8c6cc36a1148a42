//! The objects that make up a driver, and the part that each plays.
//!
//! What the API server returns is a [`DynamicObject`], whose metadata is typed. A manifest stays the
//! JSON that its vendor wrote, since its digest is stored and a typed copy would differ.

use std::fmt;

use kube::ResourceExt;
use kube::api::{DynamicObject, TypeMeta};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::model::json::{self, text};
use crate::model::resource::{Resource, SERVICE_ACCOUNTS, group_of};
use crate::model::{Key, ObjectId};

pub const RBAC: &str = "rbac.authorization.k8s.io";
pub const CRDS: &Resource = &Resource::cluster(
    "apiextensions.k8s.io",
    "v1",
    "CustomResourceDefinition",
    "customresourcedefinitions",
);

/// What an object is to its driver. Objects are applied in this order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Part {
    /// Namespaces, CRDs, claims and volumes. They hold other people's data, and are never deleted.
    Retained,
    /// Accounts, roles, ConfigMaps and every other kind.
    Support,
    Binding,
    /// The CSIDriver.
    Registration,
    /// A Deployment or a StatefulSet.
    Controller,
    /// A DaemonSet.
    NodePlugin,
    Class,
}

impl Part {
    pub fn is_workload(self) -> bool {
        matches!(self, Self::Controller | Self::NodePlugin)
    }
}

impl ObjectId {
    /// What a manifest calls itself.
    pub fn of(manifest: &Value) -> Self {
        let field = |pointer| text(manifest, pointer);
        Self::new(
            field("/apiVersion"),
            field("/kind"),
            field("/metadata/namespace"),
            field("/metadata/name"),
        )
    }

    /// Whether a CRD or an upgrade could bring this kind. In the oldest groups, an unknown one is a slip.
    pub fn may_be_served_later(&self) -> bool {
        let group = group_of(&self.api_version);
        group.contains('.') && group != RBAC
    }

    pub fn part(&self) -> Part {
        match (group_of(&self.api_version), self.kind.as_str()) {
            ("", "Namespace" | "PersistentVolume" | "PersistentVolumeClaim")
            | ("apiextensions.k8s.io", "CustomResourceDefinition") => Part::Retained,
            (RBAC, "RoleBinding" | "ClusterRoleBinding") => Part::Binding,
            ("storage.k8s.io", "CSIDriver") => Part::Registration,
            ("apps", "Deployment" | "StatefulSet") => Part::Controller,
            ("apps", "DaemonSet") => Part::NodePlugin,
            ("storage.k8s.io", "StorageClass") => Part::Class,
            _ => Part::Support,
        }
    }
}

/// What kube's [`ResourceExt`] lacks.
pub trait LiveExt {
    fn id(&self) -> ObjectId;
    fn label(&self, key: &str) -> Option<&str>;
    fn annotation(&self, key: &str) -> Option<&str>;
    fn is_terminating(&self) -> bool;
}

impl LiveExt for DynamicObject {
    fn id(&self) -> ObjectId {
        let TypeMeta { api_version, kind } = self.types.clone().unwrap_or_default();
        let Key { namespace, name } = Key::of(&self.metadata);
        ObjectId { api_version, kind, namespace, name }
    }

    fn label(&self, key: &str) -> Option<&str> {
        self.labels().get(key).map(String::as_str)
    }

    fn annotation(&self, key: &str) -> Option<&str> {
        self.annotations().get(key).map(String::as_str)
    }

    fn is_terminating(&self) -> bool {
        self.metadata.deletion_timestamp.is_some()
    }
}

/// The role that the object at `id` binds, if it is a binding.
pub fn bound_role(id: &ObjectId, body: &Value) -> Option<ObjectId> {
    let kind = text(body, "/roleRef/kind");
    let namespace = match (id.part(), kind) {
        (Part::Binding, "Role") => id.namespace.as_str(),
        (Part::Binding, "ClusterRole") => "",
        _ => return None,
    };
    Some(ObjectId::new(&format!("{RBAC}/v1"), kind, namespace, text(body, "/roleRef/name")))
}

/// The ServiceAccounts that `binding` names.
pub fn subjects(binding: &DynamicObject) -> impl Iterator<Item = ObjectId> {
    let subjects = json::items(&binding.data, "/subjects").iter();
    subjects.filter(|subject| text(subject, "/kind") == SERVICE_ACCOUNTS.kind).map(|subject| {
        let namespace =
            json::entry(subject, "", "namespace").or(binding.metadata.namespace.as_deref());
        SERVICE_ACCOUNTS.at(namespace.unwrap_or_default(), text(subject, "/name"))
    })
}

/// The account that the pods of the workload at `id` run as.
pub fn account(id: &ObjectId, body: &Value) -> ObjectId {
    let name = json::entry(body, "/spec/template/spec", "serviceAccountName");
    SERVICE_ACCOUNTS.at(&id.namespace, name.unwrap_or("default"))
}

/// An object as its driver resource wants it.
#[derive(Clone, Debug)]
pub struct DriverManifest {
    pub id: ObjectId,
    pub body: Value,
    /// The asset that it came from, if any.
    pub file: Option<String>,
}

impl DriverManifest {
    pub fn new(body: Value) -> Self {
        Self { id: ObjectId::of(&body), body, file: None }
    }

    /// Gives a namespaced object without a namespace the fallback, and a cluster-scoped one none.
    pub fn place(&mut self, namespaced: bool, fallback: &str) {
        if !namespaced {
            json::remove(&mut self.body, "/metadata", "namespace");
        } else if self.id.namespace.is_empty() {
            json::set(&mut self.body, "/metadata", "namespace", fallback);
        }
        self.id = ObjectId::of(&self.body);
    }

    /// The object as it would be stored, but for what the API server adds.
    pub fn as_object(&self) -> Option<DynamicObject> {
        DynamicObject::deserialize(&self.body).ok()
    }
}

/// An image that a pod pulls.
pub struct Image<'a> {
    /// `container` or `volume`.
    pub user: &'static str,
    pub name: &'a str,
    pub reference: &'a str,
}

/// The images of an object that is a pod or makes pods.
pub fn images(body: &Value) -> impl Iterator<Item = Image<'_>> {
    const PODS: [&str; 4] =
        ["/spec", "/template/spec", "/spec/template/spec", "/spec/jobTemplate/spec/template/spec"];
    const USERS: [(&str, &str, &str); 3] = [
        ("container", "/initContainers", "/image"),
        ("container", "/containers", "/image"),
        ("volume", "/volumes", "/image/reference"),
    ];
    let all = PODS.into_iter().flat_map(move |pod| {
        USERS.into_iter().flat_map(move |(user, list, field)| {
            let image = move |entry| Image {
                user,
                name: text(entry, "/name"),
                reference: text(entry, field),
            };
            json::items(json::at(body, pod), list).iter().map(image)
        })
    });
    // Some custom resources list containers only to amend them.
    all.filter(|image| !image.reference.is_empty())
}

/// What a driver resource comes to.
#[derive(Default)]
pub struct Rendering {
    /// In the order to apply them.
    pub manifests: Vec<DriverManifest>,
    /// For the namespaced manifests that name none.
    pub namespace: String,
    /// Assets that are not to be applied.
    pub left_out: Vec<LeftAlone>,
    pub warnings: Vec<String>,
}

// This is stored in a ManagedDriver's status, and its doc comments appear in that CRD.
/// An object that Plimsoll neither writes nor deletes.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct LeftAlone {
    #[serde(flatten)]
    pub id: ObjectId,
    pub reason: String,
}

impl LeftAlone {
    /// Whether this is about `id`. An asset that is left out is not given a namespace.
    pub fn covers(&self, id: &ObjectId) -> bool {
        let (group, kind, namespace, name) = id.identity();
        [namespace, ""].iter().any(|within| self.id.identity() == (group, kind, within, name))
    }
}

impl fmt::Display for LeftAlone {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} is left alone: {}", self.id, self.reason)
    }
}

impl fmt::Display for DriverManifest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.file {
            Some(file) => write!(f, "{file}: {}", self.id),
            None => self.id.fmt(f),
        }
    }
}

#[cfg(test)]
pub fn stored(object: &Value) -> DynamicObject {
    crate::model::json::decode_value(object).unwrap()
}
