//! The objects that make up a driver, and the part that each plays.
//!
//! What the API server returns is a [`DynamicObject`], whose metadata is typed. A manifest stays the
//! JSON that its vendor wrote, since its digest is stored and a typed copy would differ.

use std::fmt;

use kube::ResourceExt;
use kube::api::{DynamicObject, TypeMeta};
use serde_json::Value;

use super::json::{self, text};
use crate::model::resource::{SERVICE_ACCOUNTS, group_of};
use crate::model::{Key, ObjectId};

pub const RBAC: &str = "rbac.authorization.k8s.io";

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

    /// The name and image of each container, if this is a pod or makes pods.
    pub fn images(&self) -> impl Iterator<Item = (&str, &str)> {
        ["/spec", "/spec/template/spec", "/spec/jobTemplate/spec/template/spec"]
            .into_iter()
            .map(|pod| json::at(&self.body, pod))
            .flat_map(|pod| {
                json::items(pod, "/initContainers").iter().chain(json::items(pod, "/containers"))
            })
            .map(|container| (text(container, "/name"), text(container, "/image")))
            // Some custom resources list containers only to amend them.
            .filter(|(_, image)| !image.is_empty())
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
