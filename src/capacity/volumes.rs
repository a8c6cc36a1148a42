//! PersistentVolumes and their snapshots: where they are, and which are spare or being deleted.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use serde::Deserialize;
use serde::de::IgnoredAny;

use super::constraints::NodeSelector;
use super::multimap::MultiMap;
use super::storage::Storage;
use crate::model::meta::null_as_default;
use crate::model::quantity::Quantity;

/// A PersistentVolume.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(from = "WireVolume")]
pub struct Volume {
    pub deleted_with_claim: bool,
    /// The nodes that reach it. `None` is all of them.
    pub affinity: Option<Arc<NodeSelector>>,
    /// Set while no claim has it.
    pub unused: Option<Box<Unused>>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Unused {
    pub class: String,
    pub size: Quantity,
    /// Its claim has gone and its driver is to delete it. Otherwise it waits for a claim.
    pub doomed: bool,
}

impl Volume {
    fn spare(&self) -> Option<&Unused> {
        self.unused.as_deref().filter(|unused| !unused.doomed)
    }

    pub fn doomed(&self) -> Option<&Unused> {
        self.unused.as_deref().filter(|unused| unused.doomed)
    }
}

#[derive(Debug, Default, PartialEq)]
pub struct Volumes {
    by_name: HashMap<Box<str>, Volume>,
    /// By class, the size and name of each volume that nobody has claimed.
    spare: MultiMap<String, (Quantity, Box<str>)>,
    /// The volumes of a node have the same affinity, which is kept once.
    affinities: HashSet<Arc<NodeSelector>>,
}

impl Volumes {
    pub fn get(&self, name: &str) -> Option<&Volume> {
        self.by_name.get(name)
    }

    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.by_name.keys().map(AsRef::as_ref)
    }

    /// The sizes of a class's unclaimed volumes, largest first.
    pub fn spare_sizes(&self, class: &str) -> impl Iterator<Item = Quantity> {
        self.spare.get(class).rev().map(|(size, _)| *size)
    }

    /// Stores a volume, or with `None` removes it.
    pub fn set(&mut self, name: &str, volume: Option<Volume>) {
        if let Some(old) = self.by_name.remove(name) {
            if let Some(Unused { class, size, .. }) = old.spare() {
                self.spare.remove(class, &(*size, name.into()));
            }
            // Held by the set and by this volume, and so by no other.
            if let Some(affinity) = old.affinity.filter(|it| Arc::strong_count(it) == 2) {
                self.affinities.remove(&affinity);
            }
        }
        let Some(mut volume) = volume else { return };
        if let Some(Unused { class, size, .. }) = volume.spare() {
            self.spare.insert(class.clone(), (*size, name.into()));
        }
        if let Some(affinity) = &mut volume.affinity {
            match self.affinities.get(affinity) {
                Some(known) => *affinity = known.clone(),
                None => drop(self.affinities.insert(affinity.clone())),
            }
        }
        self.by_name.insert(name.into(), volume);
    }
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct WireVolume {
    spec: VolumeSpec,
    #[serde(deserialize_with = "null_as_default")]
    status: VolumeStatus,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct VolumeSpec {
    storage_class_name: Option<String>,
    capacity: Option<Storage>,
    claim_ref: Option<IgnoredAny>,
    persistent_volume_reclaim_policy: Option<String>,
    node_affinity: Option<VolumeAffinity>,
}

#[derive(Deserialize)]
struct VolumeAffinity {
    required: Option<Arc<NodeSelector>>,
}

#[derive(Default, Deserialize)]
struct VolumeStatus {
    phase: Option<String>,
}

impl From<WireVolume> for Volume {
    fn from(WireVolume { spec, status }: WireVolume) -> Self {
        let deleted_with_claim = spec.persistent_volume_reclaim_policy.as_deref() == Some("Delete");
        let doomed = deleted_with_claim && status.phase.as_deref() == Some("Released");
        let size = spec.capacity.and_then(|capacity| capacity.storage);
        let unused = match spec.storage_class_name.zip(size) {
            Some((class, size)) if doomed || spec.claim_ref.is_none() => {
                Some(Box::new(Unused { class, size, doomed }))
            }
            _ => None,
        };
        let affinity = spec.node_affinity.and_then(|affinity| affinity.required);
        Self { deleted_with_claim, affinity, unused }
    }
}

/// A VolumeSnapshot.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct VolumeSnapshot {
    spec: SnapshotSpec,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct SnapshotSpec {
    source: SnapshotSource,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
struct SnapshotSource {
    persistent_volume_claim_name: Option<Box<str>>,
}

impl VolumeSnapshot {
    /// The claim that it was taken of, in its own namespace.
    pub fn into_claim(self) -> Option<Box<str>> {
        self.spec.source.persistent_volume_claim_name
    }
}
