//! What the ledger reads of a claim.

use serde::Deserialize;
use serde::de::IgnoredAny;

use super::{WireMeta, present};
use crate::capacity::identity::{Uid, Version};
use crate::capacity::storage::Storage;
use crate::model::meta::null_as_default;
use crate::model::quantity::Quantity;

/// A PersistentVolumeClaim, or a template for one.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(from = "WireClaim")]
pub struct Claim {
    pub uid: Uid,
    pub version: Version,
    pub class: Option<Box<str>>,
    pub size: Quantity,
    /// The size that its volume has. Zero until that is known.
    pub granted: Quantity,
    pub node: Option<Box<str>>,
    pub bound: bool,
    pub volume: Option<Box<str>>,
    /// What its volume is to be filled from, until it is bound.
    pub source: Option<Box<DataSource>>,
    /// It selects among existing volumes by label, so no CSI driver makes one for it.
    pub selects_volume: bool,
    /// Set when it is bound and its only owner is a pod.
    pub ownership: Option<Box<Ownership>>,
}

impl Claim {
    /// What its volume has yet to grow by.
    pub fn growth(&self) -> Option<Quantity> {
        (self.bound && Quantity::ZERO < self.granted && self.granted < self.size)
            .then(|| self.size - self.granted)
    }

    pub fn awaits_populator(&self) -> bool {
        self.source.as_deref() == Some(&DataSource::Populator)
    }
}

#[derive(Clone, Debug, PartialEq)]
pub enum DataSource {
    Claim(Box<str>),
    Snapshot(Box<str>),
    /// Any other kind. Its controller makes the volume through a second claim.
    Populator,
}

/// The pod that a claim goes with.
#[derive(Clone, Debug, PartialEq)]
pub struct Ownership {
    pub pod: Box<str>,
    pub pod_uid: Uid,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct ClaimStatus {
    phase: Option<String>,
    capacity: Option<Storage>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct WireClaim {
    #[serde(deserialize_with = "null_as_default")]
    metadata: WireMeta,
    spec: ClaimSpec,
    #[serde(deserialize_with = "null_as_default")]
    status: ClaimStatus,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct ClaimSpec {
    storage_class_name: Option<Box<str>>,
    volume_name: Option<Box<str>>,
    selector: Option<IgnoredAny>,
    resources: Option<Resources>,
    data_source: Option<Reference>,
    data_source_ref: Option<Reference>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Reference {
    kind: String,
    name: Box<str>,
    namespace: Option<IgnoredAny>,
}

impl Reference {
    /// `None` for a claim or a snapshot in another namespace.
    fn into_source(self) -> Option<DataSource> {
        let is_local = self.namespace.is_none();
        match self.kind.as_str() {
            "PersistentVolumeClaim" => is_local.then_some(DataSource::Claim(self.name)),
            "VolumeSnapshot" => is_local.then_some(DataSource::Snapshot(self.name)),
            _ => Some(DataSource::Populator),
        }
    }
}

#[derive(Deserialize)]
struct Resources {
    requests: Option<Storage>,
}

impl From<WireClaim> for Claim {
    fn from(WireClaim { metadata, spec, status }: WireClaim) -> Self {
        let (uid, version) = metadata.identity();
        let volume = present(spec.volume_name);
        let bound = volume.is_some() || status.phase.as_deref() == Some("Bound");
        let ownership = match metadata.owner_references.as_slice() {
            [owner] if bound && owner.kind == "Pod" => {
                Some(Box::new(Ownership { pod: owner.name.clone(), pod_uid: Uid::of(&owner.uid) }))
            }
            _ => None,
        };
        let source = if bound { None } else { spec.data_source_ref.or(spec.data_source) };
        let size = spec.resources.and_then(|resources| resources.requests?.storage);
        Self {
            uid,
            version,
            class: metadata.annotations.class.or(spec.storage_class_name),
            // A negative size in a file must not make room for others.
            size: size.unwrap_or_default().max(Quantity::ZERO),
            granted: status.capacity.and_then(|capacity| capacity.storage).unwrap_or_default(),
            node: present(metadata.annotations.selected_node),
            bound,
            volume,
            source: source.and_then(Reference::into_source).map(Box::new),
            selects_volume: spec.selector.is_some(),
            ownership,
        }
    }
}
