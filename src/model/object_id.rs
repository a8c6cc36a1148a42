//! The address of an object of any kind.

use std::fmt;

use kube::core::GroupVersionKind;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::resource::{CONTROLLED, KNOWN, Resource, group_of};

// This is stored in a ManagedDriver's status, and its doc comments appear in that CRD.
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

impl ObjectId {
    pub fn new(api_version: &str, kind: &str, namespace: &str, name: &str) -> Self {
        Self {
            api_version: api_version.into(),
            kind: kind.into(),
            namespace: namespace.into(),
            name: name.into(),
        }
    }

    pub fn gvk(&self) -> GroupVersionKind {
        let (group, version) = self.api_version.split_once('/').unwrap_or(("", &self.api_version));
        GroupVersionKind::gvk(group, version, &self.kind)
    }

    /// What stays the same when a manifest moves to another version of its API.
    pub fn identity(&self) -> (&str, &str, &str, &str) {
        (group_of(&self.api_version), &self.kind, &self.namespace, &self.name)
    }

    /// Whether this is one of `resource`, in any version.
    pub fn is(&self, resource: &Resource) -> bool {
        resource.describes(&self.api_version, &self.kind)
    }

    /// Its resource, if Plimsoll knows that without the API server's discovery.
    pub fn resource(&self) -> Option<&'static Resource> {
        let mut all = KNOWN.iter().chain(CONTROLLED).copied();
        all.find(|resource| self.is(resource) && resource.api_version() == self.api_version)
    }
}

impl Resource {
    /// The object called `name`. A cluster-scoped resource ignores `namespace`.
    pub fn at(&self, namespace: &str, name: &str) -> ObjectId {
        let namespace = if self.namespaced { namespace } else { "" };
        ObjectId::new(&self.api_version(), self.kind, namespace, name)
    }
}

/// Escaped, since a reference from one object to another is free text.
impl fmt::Display for ObjectId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let separator = if self.namespace.is_empty() { "" } else { "/" };
        let (namespace, name) = (self.namespace.escape_debug(), self.name.escape_debug());
        write!(f, "{} {namespace}{separator}{name}", self.kind)
    }
}
