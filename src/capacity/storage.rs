//! What the ledger reads of classes, drivers, pools, nodes and volumes.

use serde::Deserialize;

use super::book::Reading;
use super::identity::Version;
use crate::model::meta::{Meta, MetaOnly};
use crate::model::quantity::Quantity;
use crate::model::selector::{Label, Selector};

/// On a StorageClass, `"off"` leaves it out of the ledger.
pub const OPT_OUT: &str = "plimsoll.dev/capacity";
/// On a StorageClass, the factor by which its pools may be over-committed.
pub const OVERCOMMIT: &str = "plimsoll.dev/overcommit";

/// A StorageClass.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(from = "WireClass")]
pub struct Class {
    pub provisioner: String,
    pub waits_for_consumer: bool,
    pub opted_out: bool,
    pub deletes_volumes: bool,
    /// In thousandths. `None` when the annotation is there but unreadable.
    pub overcommit: Option<u32>,
}

impl Class {
    /// How much may be promised from `free` bytes.
    pub fn stretch(&self, free: Quantity) -> Quantity {
        self.overcommit.map_or(free, |thousandths| free.scaled(thousandths))
    }
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct WireClass {
    metadata: Meta,
    provisioner: String,
    volume_binding_mode: Option<String>,
    reclaim_policy: Option<String>,
}

impl From<WireClass> for Class {
    fn from(wire: WireClass) -> Self {
        Self {
            provisioner: wire.provisioner,
            waits_for_consumer: wire.volume_binding_mode.as_deref() == Some("WaitForFirstConsumer"),
            opted_out: wire.metadata.annotation(OPT_OUT) == Some("off"),
            deletes_volumes: wire.reclaim_policy.is_none_or(|policy| policy == "Delete"),
            overcommit: thousandths(wire.metadata.annotation(OVERCOMMIT).unwrap_or("1")),
        }
    }
}

/// Reads a positive decimal such as `2.5` without going through a float.
fn thousandths(factor: &str) -> Option<u32> {
    let scaled: Quantity = format!("{}k", factor.trim()).parse().ok()?;
    u32::try_from(scaled.bytes()).ok().filter(|&thousandths| thousandths > 0)
}

/// A CSIDriver.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
pub struct Driver {
    spec: DriverSpec,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct DriverSpec {
    storage_capacity: Option<bool>,
}

impl Driver {
    pub fn publishes_capacity(&self) -> bool {
        self.spec.storage_capacity == Some(true)
    }
}

/// A CSIStorageCapacity.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(from = "WirePool")]
pub struct Published {
    pub class: String,
    /// `None` matches no node.
    pub topology: Option<Selector>,
    pub reading: Reading,
    pub volume_limit: Option<Quantity>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct WirePool {
    #[serde(default)]
    metadata: Meta,
    storage_class_name: String,
    node_topology: Option<Selector>,
    capacity: Option<Quantity>,
    maximum_volume_size: Option<Quantity>,
}

impl From<WirePool> for Published {
    fn from(wire: WirePool) -> Self {
        let version = Version::of(&wire.metadata.resource_version);
        // With neither figure the scheduler places nothing on the pool.
        let nothing = wire.maximum_volume_size.is_none().then_some(Quantity::ZERO);
        Self {
            class: wire.storage_class_name,
            topology: wire.node_topology,
            reading: Reading { version, free: wire.capacity.or(nothing) },
            volume_limit: wire.maximum_volume_size,
        }
    }
}

/// A Node.
#[derive(Clone, Debug, Deserialize)]
#[serde(from = "MetaOnly")]
pub struct Node {
    /// Sorted by key.
    pub labels: Vec<Label>,
}

impl From<MetaOnly> for Node {
    fn from(wire: MetaOnly) -> Self {
        Self { labels: wire.metadata.labels.into_iter().collect() }
    }
}

/// A PersistentVolume.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(from = "WireVolume")]
pub struct Volume {
    pub deleted_with_claim: bool,
    /// The class and size of a volume that nobody has claimed.
    pub spare: Option<Box<(String, Quantity)>>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct WireVolume {
    spec: VolumeSpec,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct VolumeSpec {
    storage_class_name: Option<String>,
    capacity: Option<Storage>,
    claim_ref: Option<serde::de::IgnoredAny>,
    persistent_volume_reclaim_policy: Option<String>,
}

/// The one entry of a resource list that matters here.
#[derive(Deserialize)]
pub(super) struct Storage {
    pub storage: Option<Quantity>,
}

impl From<WireVolume> for Volume {
    fn from(WireVolume { spec }: WireVolume) -> Self {
        let size = spec.capacity.and_then(|capacity| capacity.storage);
        let spare = if spec.claim_ref.is_none() { spec.storage_class_name.zip(size) } else { None };
        Self {
            deleted_with_claim: spec.persistent_volume_reclaim_policy.as_deref() == Some("Delete"),
            spare: spare.map(Box::new),
        }
    }
}
