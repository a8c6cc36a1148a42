//! A pool's book of reservations, which all replicas share through the API server.
//!
//! The book does three jobs:
//!
//! - It is written conditionally, so two replicas cannot promise the same space.
//! - Only a scheduler's request gets an entry. A watch event does not say who set an annotation,
//!   and a client can forge `managedFields`, so the entry is the proof, and it survives restarts.
//! - It records the free space that its entries were set against. Whoever reads it can tell how
//!   far the pool has fallen since, whatever that replica's own watch has or has not shown it.

use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};

use super::identity::{Uid, Version, fingerprint};
use super::workloads::{Held, Workloads};
use crate::model::Key;
use crate::model::quantity::Quantity;

/// How long an admitted update has to land and to reach the watch.
pub const LANDING: SignedDuration = SignedDuration::from_secs(30);
/// How long a claim counts while no volume is made for it.
pub const PROVISIONING: SignedDuration = SignedDuration::from_mins(10);
/// How long a bound claim may wait for its pool to be published: a provisioner's poll.
pub const REPUBLISHING: SignedDuration = SignedDuration::from_secs(60);
/// How far ahead another replica's clock may be. What is dated later still is not believed.
pub const CLOCK_SKEW: SignedDuration = SignedDuration::from_secs(30);

/// An object's annotations may total 256 KiB.
const BYTE_BUDGET: usize = 240 * 1024;
/// An upper bound on the JSON of an entry, its three names aside.
const ENTRY_OVERHEAD: usize = 256;

/// How the name of every book starts.
pub const PREFIX: &str = "pool-";

/// The name of a pool's book.
pub fn name(pool: &Key) -> String {
    format!("{PREFIX}{:012x}", fingerprint(&pool.to_string()))
}

/// A pool's free space at one of its versions.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Reading {
    pub version: Version,
    /// `None` when the driver publishes only a limit on the size of a volume.
    pub free: Option<Quantity>,
}

impl Reading {
    pub fn fall_to(self, later: Self) -> Quantity {
        self.free.zip(later.free).map_or(Quantity::ZERO, |(before, after)| before - after)
    }
}

/// Space promised to one claim.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Entry {
    pub namespace: String,
    pub claim: String,
    pub uid: Uid,
    pub node: String,
    /// The part of its size that the pool's free space does not show yet.
    pub owed: Quantity,
    pub at: Timestamp,
    /// The claim's version before it got its node.
    pub version: Version,
    /// Its own update was admitted, rather than that of another claim of its pod.
    pub admitted: bool,
    /// The version of its pod, if one was found.
    pub pod_version: Option<Version>,
}

/// What has become of a reservation.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Standing {
    Pending,
    /// No live pod uses the claim. It counts again if one comes.
    Dormant,
    Over,
}

impl Entry {
    pub fn is_for(&self, namespace: &str, claim: &str) -> bool {
        self.claim == claim && self.namespace == namespace
    }

    pub fn standing(&self, workloads: &Workloads, now: Timestamp) -> Standing {
        let age = now.duration_since(self.at);
        let landing = age < LANDING;
        let held = workloads.claim(&self.namespace, &self.claim);
        let open = match held.filter(|held| held.claim.uid.matches(self.uid)) {
            Some(Held { claim, since }) if claim.node.as_deref() == Some(self.node.as_str()) => {
                if claim.bound {
                    now.duration_since(*since) < REPUBLISHING && age < PROVISIONING + REPUBLISHING
                } else {
                    age < PROVISIONING
                }
            }
            // The admitted update replaced `self.version`. A later version without the node means
            // that it lost a race, or that the provisioner has given up.
            Some(Held { claim, .. }) => {
                let decided = self.admitted || claim.bound || claim.node.is_some();
                landing && !(decided && claim.version > self.version)
            }
            None => landing && !(self.version.is_known() && workloads.claims_seen >= self.version),
        };
        let pod_on_its_way = landing && self.pod_version.is_none_or(|v| v > workloads.pods_seen);
        if !open || age < -CLOCK_SKEW {
            Standing::Over
        } else if pod_on_its_way || workloads.users(&self.namespace, &self.claim).next().is_some() {
            Standing::Pending
        } else {
            Standing::Dormant
        }
    }

    fn weight(&self) -> usize {
        ENTRY_OVERHEAD + self.namespace.len() + self.claim.len() + self.node.len()
    }
}

/// The reservations on one pool.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Book {
    /// As `NAMESPACE/NAME`.
    pub pool: String,
    /// The reading up to which falls have been paid into the entries.
    pub reading: Reading,
    /// Oldest first.
    pub entries: Vec<Entry>,
}

impl Book {
    /// How many entries the pool's free space shows in full.
    pub fn paid_entries(&self) -> usize {
        self.entries.iter().filter(|entry| entry.owed == Quantity::ZERO).count()
    }

    pub fn pool_key(&self) -> Key {
        let (namespace, name) = self.pool.split_once('/').unwrap_or(("", &self.pool));
        Key::new(namespace, name)
    }

    pub fn entry(&self, namespace: &str, claim: &str) -> Option<&Entry> {
        self.entries.iter().find(|entry| entry.is_for(namespace, claim))
    }

    /// Moves on to a later reading. A fall pays off the pending entries, oldest first.
    ///
    /// What is left pays the others: their volumes may have been made all the same, and while the
    /// first lists are still arriving an entry can look over although it is not.
    pub fn settle(&mut self, reading: Reading, workloads: &Workloads, now: Timestamp) {
        if reading.version < self.reading.version {
            return;
        }
        let fall = self.reading.fall_to(reading);
        self.reading = reading;
        if fall > Quantity::ZERO {
            let mut entries: Vec<_> = self.entries.iter_mut().collect();
            entries.sort_by_cached_key(|entry| entry.standing(workloads, now) != Standing::Pending);
            pay(entries, fall);
        }
    }

    /// Takes over the payments of `local`, a copy that has seen more of the pool's history.
    ///
    /// Comparing the two readings alone would miss a fall that a rise has hidden, and would hand
    /// the payment of a claim that has since ended to another.
    pub fn catch_up(&mut self, local: &Self) {
        if local.reading.version <= self.reading.version {
            return;
        }
        let mut fall = self.reading.fall_to(local.reading);
        self.reading = local.reading;
        let mut unseen = Vec::new();
        for entry in &mut self.entries {
            let known = local.entry(&entry.namespace, &entry.claim).filter(|known| {
                (known.uid, &known.node) == (entry.uid, &entry.node)
                    && (known.version == entry.version || !known.admitted)
            });
            if let Some(known) = known {
                let owed = known.owed.min(entry.owed);
                fall = fall - (entry.owed - owed);
                entry.owed = owed;
            } else {
                unseen.push(entry);
            }
        }
        pay(unseen, fall);
    }

    /// Adds an entry, in the place of any that its claim has.
    pub fn enter(&mut self, entry: Entry) {
        match self.entries.iter_mut().find(|old| old.is_for(&entry.namespace, &entry.claim)) {
            Some(old) => *old = entry,
            None => self.entries.push(entry),
        }
    }

    /// Keeps the book small enough to store, by forgetting paid entries and then the oldest.
    pub fn trim(&mut self) {
        let mut weight: usize = self.entries.iter().map(Entry::weight).sum();
        for paid_only in [true, false] {
            self.entries.retain(|entry| {
                let goes = weight > BYTE_BUDGET && (!paid_only || entry.owed == Quantity::ZERO);
                weight -= if goes { entry.weight() } else { 0 };
                !goes
            });
        }
    }
}

fn pay(entries: Vec<&mut Entry>, mut fall: Quantity) {
    for entry in entries {
        let payment = entry.owed.min(fall).max(Quantity::ZERO);
        entry.owed = entry.owed - payment;
        fall = fall - payment;
    }
}
