//! What a published figure may not show yet.
//!
//! A figure is a sample, which a provisioner writes once a second at most, and only if it has
//! changed. So a creation shows late when many pools change, and never when a deletion has cancelled
//! it or the pool is thin. Each replica keeps this for itself, as losing it costs only seconds.

use std::collections::{HashMap, VecDeque};
use std::ops::RangeInclusive;

use jiff::{SignedDuration, Timestamp};

use super::book::REPUBLISHING;
use super::disk::Disk;
use super::topology::PoolId;
use crate::model::Key;
use crate::model::quantity::Quantity;

/// A provisioner that has written nothing for this long has nothing left to write.
const QUIET: SignedDuration = SignedDuration::from_secs(5);
const MAX_DELETIONS: usize = 256;

#[derive(Debug, Default)]
pub struct Samples {
    /// The latest spell in which a disk's pools kept coming to show creations or deletions.
    busy: HashMap<Disk, RangeInclusive<Timestamp>>,
    /// The deletions that a pool does not show yet, oldest first.
    deletions: HashMap<PoolId, VecDeque<Deletion>>,
}

#[derive(Debug)]
struct Deletion {
    volume: Box<str>,
    /// The part of its size that no rise can have shown.
    unshown: Quantity,
    done: Option<Timestamp>,
}

impl Samples {
    /// Whether the disk's figures must by now show what happened `at`.
    pub fn is_current(&self, disk: Disk, at: Timestamp, now: Timestamp) -> bool {
        let is_quiet = |from: Timestamp, to: Timestamp| to.duration_since(from) >= QUIET;
        now.duration_since(at) >= REPUBLISHING
            || match self.busy.get(&disk) {
                Some(spell) => is_quiet(at, *spell.start()) || is_quiet(at.max(*spell.end()), now),
                None => is_quiet(at, now),
            }
    }

    pub fn note_progress(&mut self, disk: Disk, now: Timestamp) {
        let spell = self.busy.get(&disk).filter(|spell| now.duration_since(*spell.end()) < QUIET);
        self.busy.insert(disk, spell.map_or(now, |spell| *spell.start())..=now);
    }

    /// A volume's claim has gone. The rise can come before the volume is seen to go.
    pub fn expect_deletion(&mut self, pool: PoolId, volume: &str, size: Quantity) {
        let deletions = self.deletions.entry(pool).or_default();
        if deletions.len() == MAX_DELETIONS {
            deletions.pop_front();
        }
        deletions.push_back(Deletion { volume: volume.into(), unshown: size, done: None });
    }

    pub fn complete_deletion(&mut self, pool: &Key, volume: &str, now: Timestamp) {
        let mut deletions = self.deletions.get_mut(pool).into_iter().flatten();
        if let Some(deletion) = deletions.find(|deletion| *deletion.volume == *volume) {
            deletion.done = Some(now);
        }
    }

    /// Forgets the deletions that are as well shown as they ever will be.
    pub fn expire(&mut self, pool: &Key, disk: Disk, now: Timestamp) {
        let Some((key, mut deletions)) = self.deletions.remove_entry(pool) else { return };
        deletions.retain(|deletion| {
            deletion.unshown > Quantity::ZERO
                && deletion.done.is_none_or(|done| !self.is_current(disk, done, now))
        });
        if !deletions.is_empty() {
            self.deletions.insert(key, deletions);
        }
    }

    /// Sets a rise in a pool against its deletions. Returns whether it has shown one in full.
    pub fn note_rise(&mut self, pool: &Key, mut rise: Quantity) -> bool {
        let Some(deletions) = self.deletions.get_mut(pool) else { return false };
        for deletion in deletions.iter_mut().filter(|deletion| deletion.done.is_some()) {
            let shown = deletion.unshown.min(rise);
            (deletion.unshown, rise) = (deletion.unshown - shown, rise - shown);
        }
        // What is left may be any of the others, and none may be credited twice.
        for deletion in deletions.iter_mut().filter(|deletion| deletion.done.is_none()) {
            deletion.unshown = deletion.unshown - deletion.unshown.min(rise);
        }
        deletions.iter().any(|deletion| deletion.unshown == Quantity::ZERO)
    }

    pub fn forget_pool(&mut self, pool: &Key) {
        self.deletions.remove(pool);
    }

    /// The space that deletions have freed in a pool, and that its figure does not show.
    pub fn credit(&self, pool: &Key, disk: Disk, now: Timestamp) -> Quantity {
        let counts = |it: &&Deletion| it.done.is_some_and(|done| !self.is_current(disk, done, now));
        self.deletions.get(pool).into_iter().flatten().filter(counts).map(|it| it.unshown).sum()
    }
}
