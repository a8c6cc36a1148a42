//! The `capacity` key.

use jiff::SignedDuration;
use serde::Deserialize;

use crate::model::text::matches_pattern;

/// Those whose choice of a node always counts: the stock scheduler, and administrators.
const BUILT_IN_SCHEDULERS: [&str; 2] = ["system:kube-scheduler", "system:masters"];

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Capacity {
    /// Further users and groups that place claims. `*` stands for any run of characters.
    schedulers: Vec<String>,
    give_way_after_seconds: u32,
    /// Nominate a node with room for a pod that was denied one.
    pub nominate: bool,
    /// Export each pool's figures too, at four series a pool.
    pub pool_metrics: bool,
}

impl Default for Capacity {
    fn default() -> Self {
        Self {
            schedulers: Vec::new(),
            give_way_after_seconds: 600,
            nominate: true,
            pool_metrics: false,
        }
    }
}

impl Capacity {
    /// Whether this user or group is a scheduler.
    pub fn is_scheduler(&self, name: &str) -> bool {
        BUILT_IN_SCHEDULERS.contains(&name)
            || self.schedulers.iter().any(|pattern| matches_pattern(pattern, name))
    }

    /// How long after its first denial `pool-overcommit` lets a claim through.
    pub fn give_way_after(&self) -> SignedDuration {
        SignedDuration::from_secs(self.give_way_after_seconds.into())
    }
}
