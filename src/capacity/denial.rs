//! When a claim was first denied a node, which is when its wait for give-way began. A stored format.
//!
//! A pod's age will not do: it may have waited at a scheduling gate, or be the latest of several.

use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};

use super::Ledger;
use super::book::{CLOCK_SKEW, LANDING};
use super::identity::{Uid, fingerprint};
use crate::model::Key;

/// How the name of every such record starts. It sorts after the books, and is locked after them.
pub const PREFIX: &str = "wait-";
/// How long past give-way a record is kept for a claim that no pod waits for.
const ABANDONED: SignedDuration = SignedDuration::from_hours(1);

/// The name of a claim's record. Each has its own, so that a burst of denials shares no lock.
pub fn name(claim: &Key) -> String {
    format!("{PREFIX}{:012x}", fingerprint(&claim.to_string()))
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct FirstDenial {
    pub namespace: String,
    pub claim: String,
    pub uid: Uid,
    pub at: Timestamp,
    /// Since then it has been held with no give-way. Its wait begins again at its next other denial.
    #[serde(default)]
    pub held: bool,
}

impl FirstDenial {
    /// Whether it is of this claim rather than an earlier one, and has a time that can be true.
    pub fn holds_for(&self, uid: Uid, now: Timestamp) -> bool {
        self.uid.matches(uid) && self.at.duration_since(now) <= CLOCK_SKEW
    }
}

impl Ledger {
    pub fn first_denial(&self, name: &str) -> Option<&FirstDenial> {
        self.denials.get(name)
    }

    /// The names of the records that are of no more use.
    pub fn stale_denials(
        &self,
        give_way_after: SignedDuration,
        now: Timestamp,
    ) -> impl Iterator<Item = &str> {
        let stale =
            self.denials.iter().filter(move |(_, it)| self.is_stale(it, give_way_after, now));
        stale.map(|(name, _)| name.as_str())
    }

    pub fn is_stale(
        &self,
        denial: &FirstDenial,
        give_way_after: SignedDuration,
        now: Timestamp,
    ) -> bool {
        let FirstDenial { namespace, claim, .. } = denial;
        let age = now.duration_since(denial.at).abs();
        match self.claim(namespace, claim).filter(|it| denial.holds_for(it.uid, now)) {
            // The claim may not have reached the watch yet.
            None => age >= LANDING,
            Some(found) if found.bound => true,
            Some(_) => {
                age >= give_way_after + ABANDONED
                    && self.workloads.users(namespace, claim).next().is_none()
            }
        }
    }
}
