//! The record of what the hooks did to a workload, kept in one of its annotations.
//!
//! This is a stored format: later releases must read it. It holds fingerprints of values, never
//! the values, as those may be credentials. Anyone who can write the workload can forge it, so
//! each hook believes it only about fields that the hook could have written.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

pub const ANNOTATION: &str = "plimsoll.dev/applied";
const VERSION: u32 = 1;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Record {
    v: u32,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub text: Vec<Substitution>,
    /// The strings that someone has since set by hand, by place, with the text that they had.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub overridden: BTreeMap<String, String>,
    /// The fingerprint of each proxy variable that was added, by container.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub env: BTreeMap<String, BTreeMap<String, u32>>,
    /// The ConfigMap of the CA volume that was added.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub ca_volume: Option<String>,
    /// The containers where it was mounted.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub ca_mounts: BTreeSet<String>,
    /// The hash annotations that were set.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub hashes: BTreeMap<String, String>,
    /// The entries that were taken out of `nodeSelector`.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub node_selector: BTreeMap<String, String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub replicas: Option<Replicas>,
}

/// One string whose placeholders were replaced.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Substitution {
    /// A JSON pointer from the pod template, with an item's `name` in place of its index.
    pub at: String,
    /// The text as the user wrote it.
    pub was: String,
    /// The fingerprint of the text that replaced it.
    pub is: u32,
    /// If another webhook rewrote that text, the fingerprint of what the hooks had made.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub rewrites: Option<u32>,
    /// For an item of a list of strings, the length of that list.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub of: Option<usize>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Replicas {
    pub was: i64,
    pub is: i64,
}

impl Record {
    pub fn parse(annotation: &str) -> Option<Self> {
        serde_json::from_str(annotation).ok().filter(|record: &Self| record.v == VERSION)
    }

    /// Fills in what an update has dropped from the stored record, but for strings.
    pub fn completed_by(&self, stored: &Self) -> Self {
        let mut whole = Self { text: Vec::new(), overridden: BTreeMap::new(), ..stored.clone() };
        whole.env.extend(self.env.clone());
        whole.ca_mounts.extend(self.ca_mounts.clone());
        whole.hashes.extend(self.hashes.clone());
        whole.node_selector.extend(self.node_selector.clone());
        whole.ca_volume = self.ca_volume.clone().or(whole.ca_volume);
        whole.replicas = self.replicas.or(whole.replicas);
        whole
    }
}

impl Default for Record {
    fn default() -> Self {
        Self {
            v: VERSION,
            text: Vec::new(),
            overridden: BTreeMap::new(),
            env: BTreeMap::new(),
            ca_volume: None,
            ca_mounts: BTreeSet::new(),
            hashes: BTreeMap::new(),
            node_selector: BTreeMap::new(),
            replicas: None,
        }
    }
}
