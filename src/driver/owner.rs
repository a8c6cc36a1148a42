//! The three driver resources, and the labels that tie an object to one of them.
//!
//! Owner references are not used: with them, `kubectl delete --cascade=foreground` removes the
//! workloads in spite of the finalizer.

use std::fmt;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;
use kube::ResourceExt;
use kube::api::DynamicObject;
use serde_json::Value;

use super::object::LiveExt;
use crate::model::json::{self, LABELS};
use crate::model::resource::{HOST_DEFINERS, IBM_BLOCK_CSIS, MANAGED_DRIVERS, Resource};
use crate::model::{Key, ObjectId};

/// Set to `true` on a driver resource, removal does not wait for the driver's volumes.
pub const FORCE_REMOVAL: &str = "plimsoll.dev/force-removal";

const KIND_LABEL: &str = "plimsoll.dev/driver-kind";
const NAMESPACE_LABEL: &str = "plimsoll.dev/driver-namespace";
pub const NAME_LABEL: &str = "plimsoll.dev/driver";

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum DriverKind {
    Managed,
    IbmBlockCsi,
    HostDefiner,
}

impl DriverKind {
    pub const ALL: [Self; 3] = [Self::Managed, Self::IbmBlockCsi, Self::HostDefiner];

    pub fn of(id: &ObjectId) -> Option<Self> {
        Self::ALL.into_iter().find(|kind| id.is(kind.resource()))
    }

    pub fn resource(self) -> &'static Resource {
        match self {
            Self::Managed => MANAGED_DRIVERS,
            Self::IbmBlockCsi => IBM_BLOCK_CSIS,
            Self::HostDefiner => HOST_DEFINERS,
        }
    }

    pub fn finalizer(self) -> &'static str {
        match self {
            Self::Managed => "plimsoll.dev/driver",
            Self::IbmBlockCsi => "ibmblockcsi.csi.ibm.com",
            Self::HostDefiner => "hostdefiner.csi.ibm.com",
        }
    }
}

pub fn is_forced(resource: &DynamicObject) -> bool {
    resource.annotation(FORCE_REMOVAL) == Some("true")
}

/// One driver resource.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Owner {
    pub kind: DriverKind,
    pub key: Key,
}

impl Owner {
    /// The owner that an object's labels name.
    pub fn of(object: &impl ResourceExt) -> Option<Self> {
        let label = |key| object.labels().get(key).map(String::as_str);
        let kind = DriverKind::ALL
            .into_iter()
            .find(|kind| label(KIND_LABEL) == Some(kind.resource().kind))?;
        Some(Self {
            kind,
            key: Key::new(label(NAMESPACE_LABEL).unwrap_or_default(), label(NAME_LABEL)?),
        })
    }

    pub fn owns(&self, object: &impl ResourceExt) -> bool {
        Self::of(object).as_ref() == Some(self)
    }

    pub fn label(&self, object: &mut Value) {
        for (key, value) in self.labels() {
            json::set(object, LABELS, key, value);
        }
    }

    /// Makes a merge patch take the labels off.
    pub fn unlabel(&self, patch: &mut Value) {
        for (key, _) in self.labels() {
            json::set(patch, LABELS, key, Value::Null);
        }
    }

    pub fn id(&self) -> ObjectId {
        self.kind.resource().at(&self.key.namespace, &self.key.name)
    }

    pub fn is_referenced_by(
        &self,
        OwnerReference { api_version, kind, name, .. }: &OwnerReference,
    ) -> bool {
        self.kind.resource().describes(api_version, kind) && *name == self.key.name
    }

    /// The CSI driver whose volumes depend on this resource. None depend on the host definer, which
    /// is an optional aid to the driver.
    pub fn csi_driver(&self) -> Option<&str> {
        match self.kind {
            DriverKind::Managed => Some(&self.key.name),
            DriverKind::IbmBlockCsi => Some(super::ibm::DRIVER),
            DriverKind::HostDefiner => None,
        }
    }

    fn labels(&self) -> impl Iterator<Item = (&'static str, &str)> {
        [
            (NAME_LABEL, self.key.name.as_str()),
            (KIND_LABEL, self.kind.resource().kind),
            (NAMESPACE_LABEL, &self.key.namespace),
        ]
        .into_iter()
        .filter(|(_, value)| !value.is_empty())
    }
}

impl fmt::Display for Owner {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.kind.resource().kind, self.key)
    }
}
