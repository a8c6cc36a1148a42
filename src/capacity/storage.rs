//! What the ledger reads of classes, drivers, pools and nodes.

use std::collections::BTreeMap;

use serde::Deserialize;

use super::book::Reading;
use super::constraints::{NodeSelector, Taint, Term};
use super::disk::{self, Disk, Figure};
use super::identity::Version;
use crate::model::meta::{Meta, null_as_default};
use crate::model::quantity::Quantity;
use crate::model::selector::{Label, Requirement, Selector};

/// On a StorageClass, what its pools' `capacity` is: `total`, `largest`, or `off` to ignore it.
pub const CAPACITY: &str = "plimsoll.dev/capacity";
/// On a StorageClass, the factor by which its pools may be over-committed.
pub const OVERCOMMIT: &str = "plimsoll.dev/overcommit";
/// On StorageClasses of one driver, a name that those on the same disk have in common.
const POOL: &str = "plimsoll.dev/pool";

/// A StorageClass.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(from = "WireClass")]
pub struct Class {
    pub provisioner: String,
    pub waits_for_consumer: bool,
    pub opted_out: bool,
    pub deletes_volumes: bool,
    pub disk: Disk,
    pub figure: Figure,
    pub allowed_topologies: Option<NodeSelector>,
    /// In thousandths.
    overcommit: Option<u32>,
    /// The annotations that cannot be read, each with what it is not.
    pub ignored: Vec<(&'static str, &'static str)>,
}

impl Class {
    /// How much may be promised from `free` bytes.
    pub fn stretch(&self, free: Quantity) -> Quantity {
        self.overcommit.map_or(free, |thousandths| free.scaled(thousandths))
    }

    /// Whether what one claim takes of a pool is lost to the next.
    pub fn adds_up(&self) -> bool {
        self.figure != Figure::Largest
    }

    /// Whether claims of the two are added up with each other.
    pub fn shares_disk_with(&self, other: &Self) -> bool {
        self.disk == other.disk && self.adds_up() && other.adds_up()
    }
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct WireClass {
    metadata: Meta,
    provisioner: String,
    #[serde(deserialize_with = "null_as_default")]
    parameters: BTreeMap<String, String>,
    volume_binding_mode: Option<String>,
    reclaim_policy: Option<String>,
    #[serde(deserialize_with = "null_as_default")]
    allowed_topologies: Vec<TopologyTerm>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct TopologyTerm {
    #[serde(default, deserialize_with = "null_as_default")]
    match_label_expressions: Vec<TopologyLabel>,
}

#[derive(Deserialize)]
struct TopologyLabel {
    key: String,
    #[serde(default, deserialize_with = "null_as_default")]
    values: Vec<String>,
}

impl From<TopologyTerm> for Term {
    fn from(term: TopologyTerm) -> Self {
        let labels = term.match_label_expressions.into_iter();
        Self::of_labels(labels.map(|label| Requirement::one_of(label.key, label.values)).collect())
    }
}

impl From<WireClass> for Class {
    fn from(wire: WireClass) -> Self {
        let annotation = |key| wire.metadata.annotation(key).filter(|value| !value.is_empty());
        let (disk, usual) = disk::describe(&wire.provisioner, &wire.parameters, annotation(POOL));
        let mut ignored = Vec::new();
        let figure = match annotation(CAPACITY) {
            Some("total") => Figure::Total,
            Some("largest") => Figure::Largest,
            None | Some("off") => usual,
            Some(_) => {
                ignored.push((CAPACITY, "total, largest or off"));
                usual
            }
        };
        let overcommit = thousandths(wire.metadata.annotation(OVERCOMMIT).unwrap_or("1"));
        if overcommit.is_none() {
            ignored.push((OVERCOMMIT, "a positive number"));
        }
        let terms: Vec<Term> = wire.allowed_topologies.into_iter().map(Term::from).collect();
        Self {
            waits_for_consumer: wire.volume_binding_mode.as_deref() == Some("WaitForFirstConsumer"),
            opted_out: annotation(CAPACITY) == Some("off"),
            deletes_volumes: wire.reclaim_policy.is_none_or(|policy| policy == "Delete"),
            allowed_topologies: (!terms.is_empty()).then_some(NodeSelector { terms }),
            provisioner: wire.provisioner,
            disk,
            figure,
            overcommit,
            ignored,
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

impl Published {
    /// Whether `capacity` is no bound. The scheduler goes by the limit on a volume alone, and a
    /// driver that allows a volume larger than its free space provisions thinly.
    pub fn is_thin(&self) -> bool {
        self.volume_limit > self.reading.free
    }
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
#[serde(from = "WireNode")]
pub struct Node {
    /// Sorted by key.
    pub labels: Vec<Label>,
    /// Those that keep new pods off, a cordon first.
    pub taints: Vec<Taint>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct WireNode {
    metadata: Meta,
    #[serde(deserialize_with = "null_as_default")]
    spec: NodeSpec,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct NodeSpec {
    #[serde(deserialize_with = "null_as_default")]
    unschedulable: bool,
    #[serde(deserialize_with = "null_as_default")]
    taints: Vec<Taint>,
}

impl From<WireNode> for Node {
    fn from(WireNode { metadata, spec }: WireNode) -> Self {
        let taints = spec.taints.into_iter().filter(Taint::keeps_pods_off);
        Self {
            labels: metadata.labels.into_iter().collect(),
            taints: spec.unschedulable.then(Taint::cordon).into_iter().chain(taints).collect(),
        }
    }
}

/// The one entry of a resource list that matters here.
#[derive(Deserialize)]
pub(super) struct Storage {
    pub storage: Option<Quantity>,
}
