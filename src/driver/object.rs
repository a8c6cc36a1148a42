//! The objects that make up a driver, and the part that each plays.

use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::json::{self, text};
use crate::model::Key;
use crate::model::resource::{Resource, group_of};

pub const RBAC: &str = "rbac.authorization.k8s.io";
const ACCOUNT: &str = "ServiceAccount";

/// Names one object.
#[derive(
    Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize, JsonSchema,
)]
#[serde(rename_all = "camelCase")]
pub struct ObjectId {
    pub api_version: String,
    pub kind: String,
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub namespace: String,
    pub name: String,
}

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
    pub fn new(api_version: &str, kind: &str, namespace: &str, name: &str) -> Self {
        Self {
            api_version: api_version.into(),
            kind: kind.into(),
            namespace: namespace.into(),
            name: name.into(),
        }
    }

    pub fn at(resource: &Resource, key: &Key) -> Self {
        Self::new(&resource.api_version(), resource.kind, &key.namespace, &key.name)
    }

    pub fn of(object: &Value) -> Self {
        let field = |pointer| text(object, pointer);
        Self::new(
            field("/apiVersion"),
            field("/kind"),
            field("/metadata/namespace"),
            field("/metadata/name"),
        )
    }

    /// What stays the same when a manifest moves to another version of its API.
    pub fn identity(&self) -> (&str, &str, &str, &str) {
        (group_of(&self.api_version), &self.kind, &self.namespace, &self.name)
    }

    pub fn is(&self, group: &str, kind: &str) -> bool {
        self.kind == kind && group_of(&self.api_version) == group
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

impl fmt::Display for ObjectId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let separator = if self.namespace.is_empty() { "" } else { "/" };
        write!(f, "{} {}{separator}{}", self.kind, self.namespace, self.name)
    }
}

pub fn is_terminating(object: &Value) -> bool {
    !json::at(object, "/metadata/deletionTimestamp").is_null()
}

/// The role that `binding` binds, if it is a binding.
pub fn bound_role(binding: &Value) -> Option<ObjectId> {
    let (id, kind) = (ObjectId::of(binding), text(binding, "/roleRef/kind"));
    let namespace = match (id.part(), kind) {
        (Part::Binding, "Role") => id.namespace.as_str(),
        (Part::Binding, "ClusterRole") => "",
        _ => return None,
    };
    Some(ObjectId::new(&format!("{RBAC}/v1"), kind, namespace, text(binding, "/roleRef/name")))
}

/// The ServiceAccounts that `binding` names.
pub fn subjects(binding: &Value) -> impl Iterator<Item = ObjectId> {
    let subjects = json::items(binding, "/subjects").iter();
    subjects.filter(|subject| text(subject, "/kind") == ACCOUNT).map(|subject| {
        let namespace = subject.get("namespace").and_then(Value::as_str);
        let namespace = namespace.unwrap_or(text(binding, "/metadata/namespace"));
        ObjectId::new("v1", ACCOUNT, namespace, text(subject, "/name"))
    })
}

/// The account that the pods of `workload` run as.
pub fn account(workload: &Value) -> ObjectId {
    let name = json::entry(workload, "/spec/template/spec", "serviceAccountName");
    ObjectId::new("v1", ACCOUNT, text(workload, "/metadata/namespace"), name.unwrap_or("default"))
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
