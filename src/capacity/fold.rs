//! How each watched resource enters and leaves the ledger.

use jiff::Timestamp;

use super::Ledger;
use super::book::{self, Book};
use super::consumers::{Claim, Pod};
use super::denial::FirstDenial;
use super::storage::{Class, Driver, Node, Published};
use super::topology::PoolId;
use super::volumes::{Volume, VolumeSnapshot};
use crate::model::Key;
use crate::model::change::Change;
use crate::model::quantity::Quantity;

/// The view of a resource that the ledger keeps.
pub trait Fold: Sized {
    /// Stores the object `key`, or with `None` removes it.
    fn set(ledger: &mut Ledger, key: &Key, view: Option<Self>, now: Timestamp);

    /// The objects of this resource that the ledger holds.
    fn keys(ledger: &Ledger) -> impl Iterator<Item = Key>;
}

impl Ledger {
    /// Takes in one event of a watch, seen at `now`.
    pub fn fold<V: Fold>(&mut self, change: Change<V>, now: Timestamp) {
        self.growing.take();
        match change {
            Change::Apply(key, view) => V::set(self, key, Some(view), now),
            Change::Delete(key) => V::set(self, key, None, now),
            Change::Retain(is_listed) => {
                let gone: Vec<Key> = V::keys(self).filter(|key| !is_listed(key)).collect();
                for key in &gone {
                    V::set(self, key, None, now);
                }
            }
        }
    }

    /// Sets a pool's new figure against the creations and deletions that it was to show.
    fn take_sample(&mut self, key: &Key, published: &Published, now: Timestamp) {
        let mut shows_one = false;
        if let Some(book) = self.books.get_mut(&book::name(key)) {
            let paid = book.paid_entries();
            book.settle(published.reading, &self.workloads, now);
            shows_one = book.paid_entries() > paid;
        }
        let Some(disk) = self.classes.get(&published.class).map(|class| class.disk) else { return };
        self.samples.expire(key, disk, now);
        if let Some(pool) = self.topology.pool(key) {
            let rise = published.reading.fall_to(pool.published.reading).max(Quantity::ZERO);
            shows_one |= self.samples.note_rise(key, rise);
        }
        if shows_one {
            self.samples.note_progress(disk, now);
        }
    }

    /// The size of a volume that is to be deleted, and the pools that will get it back.
    fn doomed(&self, name: &str) -> Option<(Quantity, Vec<PoolId>)> {
        let volume = self.volumes.get(name)?;
        let doomed = volume.doomed()?;
        self.tracked(&doomed.class).ok()?;
        let node = match &volume.affinity {
            Some(affinity) => self.topology.selected_by(affinity).next(),
            None => self.topology.node_names().next(),
        };
        let pools = self.topology.pools_of(node?).filter(|it| self.draws_on(&doomed.class, it));
        Some((doomed.size, pools.map(|pool| pool.key.clone()).collect()))
    }
}

impl Fold for Class {
    fn set(ledger: &mut Ledger, key: &Key, view: Option<Self>, _: Timestamp) {
        match view {
            Some(class) => ledger.classes.insert(key.name.clone(), class),
            None => ledger.classes.remove(&key.name),
        };
    }

    fn keys(ledger: &Ledger) -> impl Iterator<Item = Key> {
        ledger.classes.keys().map(Key::cluster)
    }
}

impl Fold for Driver {
    fn set(ledger: &mut Ledger, key: &Key, view: Option<Self>, _: Timestamp) {
        if view.is_some_and(|driver| driver.publishes_capacity()) {
            ledger.drivers.insert(key.name.clone());
        } else {
            ledger.drivers.remove(&key.name);
        }
    }

    fn keys(ledger: &Ledger) -> impl Iterator<Item = Key> {
        ledger.drivers.iter().map(Key::cluster)
    }
}

impl Fold for Node {
    fn set(ledger: &mut Ledger, key: &Key, view: Option<Self>, _: Timestamp) {
        match view {
            Some(node) => ledger.topology.set_node(&key.name, node),
            None => ledger.topology.remove_node(&key.name),
        }
    }

    fn keys(ledger: &Ledger) -> impl Iterator<Item = Key> {
        ledger.topology.node_names().map(Key::cluster)
    }
}

impl Fold for Published {
    fn set(ledger: &mut Ledger, key: &Key, view: Option<Self>, now: Timestamp) {
        let Some(published) = view else {
            ledger.samples.forget_pool(key);
            return ledger.topology.remove_pool(key);
        };
        ledger.take_sample(key, &published, now);
        ledger.topology.set_pool(key.clone(), published);
    }

    fn keys(ledger: &Ledger) -> impl Iterator<Item = Key> {
        ledger.topology.pools().map(|pool| Key::clone(&pool.key))
    }
}

impl Fold for Claim {
    fn set(ledger: &mut Ledger, key: &Key, view: Option<Self>, now: Timestamp) {
        ledger.workloads.set_claim(key, view, now);
    }

    fn keys(ledger: &Ledger) -> impl Iterator<Item = Key> {
        ledger.workloads.claim_keys()
    }
}

impl Fold for Pod {
    fn set(ledger: &mut Ledger, key: &Key, view: Option<Self>, _: Timestamp) {
        ledger.workloads.set_pod(key, view);
    }

    fn keys(ledger: &Ledger) -> impl Iterator<Item = Key> {
        ledger.workloads.pod_keys()
    }
}

impl Fold for Volume {
    fn set(ledger: &mut Ledger, key: &Key, view: Option<Self>, now: Timestamp) {
        let (name, is_gone) = (key.name.as_str(), view.is_none());
        let before = ledger.doomed(name);
        ledger.volumes.set(name, view);
        match (before, ledger.doomed(name)) {
            (None, Some((size, pools))) => {
                for pool in pools {
                    ledger.samples.expect_deletion(pool, name, size);
                }
            }
            (Some((_, pools)), _) if is_gone => {
                for pool in &pools {
                    ledger.samples.complete_deletion(pool, name, now);
                }
            }
            _ => {}
        }
    }

    fn keys(ledger: &Ledger) -> impl Iterator<Item = Key> {
        ledger.volumes.names().map(Key::cluster)
    }
}

impl Fold for VolumeSnapshot {
    fn set(ledger: &mut Ledger, key: &Key, view: Option<Self>, _: Timestamp) {
        match view.and_then(Self::into_claim) {
            Some(claim) => ledger.snapshots.insert(key.clone(), claim),
            None => ledger.snapshots.remove(key),
        };
    }

    fn keys(ledger: &Ledger) -> impl Iterator<Item = Key> {
        ledger.snapshots.keys().cloned()
    }
}

impl Fold for Book {
    fn set(ledger: &mut Ledger, key: &Key, view: Option<Self>, now: Timestamp) {
        ledger.lease_namespace.clone_from(&key.namespace);
        match view.map(|stored| ledger.settled(&key.name, stored, now)) {
            Some(book) => ledger.books.insert(key.name.clone(), book),
            None => ledger.books.remove(&key.name),
        };
    }

    fn keys(ledger: &Ledger) -> impl Iterator<Item = Key> {
        ledger.books.keys().map(|name| Key::new(&ledger.lease_namespace, name))
    }
}

impl Fold for FirstDenial {
    fn set(ledger: &mut Ledger, key: &Key, view: Option<Self>, _: Timestamp) {
        ledger.lease_namespace.clone_from(&key.namespace);
        match view {
            Some(denial) => ledger.denials.insert(key.name.clone(), denial),
            None => ledger.denials.remove(&key.name),
        };
    }

    fn keys(ledger: &Ledger) -> impl Iterator<Item = Key> {
        ledger.denials.keys().map(|name| Key::new(&ledger.lease_namespace, name))
    }
}
