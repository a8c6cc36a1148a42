//! What is on its way into a pool, and out of it.

use jiff::Timestamp;
use serde::Serialize;

use super::Ledger;
use super::book::{Book, PROVISIONING, Standing};
use super::storage::Class;
use super::topology::Pool;
use super::workloads::Held;
use crate::model::Key;
use crate::model::quantity::Quantity;

/// A pool's figures. `free` and `allocatable` are unset when its driver publishes no capacity.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Load {
    /// What the driver published, times the class's over-commit factor.
    pub free: Option<Quantity>,
    pub pending: Quantity,
    pub releasing: Quantity,
    /// Negative when the pool is over-committed.
    pub allocatable: Option<Quantity>,
}

/// A claim that counts against a pool, and for how much.
pub(super) struct Debt<'a> {
    pub namespace: &'a str,
    pub claim: &'a str,
    pub owed: Quantity,
}

/// The space that `pool` may promise. A book can have seen a later reading than the watch has.
pub(super) fn free(pool: &Pool, class: &Class, book: Option<&Book>) -> Option<Quantity> {
    let reading = book.map_or(pool.published.reading, |book| book.reading);
    reading.free.map(|free| class.stretch(free))
}

impl Ledger {
    /// The figures of a pool, if its class is tracked.
    pub fn load(&self, pool: &Pool, now: Timestamp) -> Option<Load> {
        let book = self.books.get(&pool.book);
        let free = free(pool, self.tracked(&pool.published.class).ok()?, book);
        let pending = self.debts(pool, book, now).iter().map(|debt| debt.owed).sum();
        let allocatable = free.map(|free| free - pending);
        Some(Load { free, pending, releasing: self.releasing(pool), allocatable })
    }

    /// The size of the volumes that will be deleted with pods that have ended.
    pub fn releasing(&self, pool: &Pool) -> Quantity {
        let by_default = self.classes.get(&pool.published.class).is_some_and(|c| c.deletes_volumes);
        let sizes = self.in_transit(pool).filter_map(|(_, Held { claim, .. })| {
            let volume = self.volumes.get(&claim.ownership.as_ref()?.volume);
            volume.map_or(by_default, |volume| volume.deleted_with_claim).then_some(claim.size)
        });
        sizes.sum()
    }

    /// The unbound claims that have a node of `pool` and do not count, as no reservation shows that
    /// a scheduler chose it.
    pub fn unvouched<'a>(&'a self, pool: &'a Pool) -> impl Iterator<Item = &'a Key> {
        let unbooked = (!self.trusting).then(|| self.unbooked(pool, self.books.get(&pool.book)));
        unbooked.into_iter().flatten().map(|(key, _)| key)
    }

    /// The claims that are pending on `pool`, given its settled book.
    pub(super) fn debts<'a>(
        &'a self,
        pool: &'a Pool,
        book: Option<&'a Book>,
        now: Timestamp,
    ) -> Vec<Debt<'a>> {
        let entries = book.into_iter().flat_map(|book| &book.entries);
        let mut debts: Vec<_> = entries
            .filter(|entry| entry.standing(&self.workloads, now) == Standing::Pending)
            .map(|entry| Debt {
                namespace: &entry.namespace,
                claim: &entry.claim,
                owed: entry.owed,
            })
            .collect();
        if self.trusting {
            for (key, held) in self.unbooked(pool, book) {
                if now.duration_since(held.since) < PROVISIONING && self.users(key).next().is_some()
                {
                    debts.push(Debt {
                        namespace: &key.namespace,
                        claim: &key.name,
                        owed: held.claim.size,
                    });
                }
            }
        }
        debts
    }

    fn unbooked<'a>(
        &'a self,
        pool: &'a Pool,
        book: Option<&'a Book>,
    ) -> impl Iterator<Item = (&'a Key, &'a Held)> {
        self.in_transit(pool).filter(move |(key, held)| {
            !held.claim.bound
                && book.is_none_or(|book| book.entry(&key.namespace, &key.name).is_none())
        })
    }

    /// The claims of the pool's class whose volumes are being made or deleted on its nodes.
    fn in_transit<'a>(&'a self, pool: &'a Pool) -> impl Iterator<Item = (&'a Key, &'a Held)> {
        let by_node = self.workloads.in_transit();
        // A pool has one node or thousands, and so may the busy set: walk the smaller.
        let nodes: Vec<&str> = if pool.nodes.len() <= by_node.keys().len() {
            pool.nodes.iter().map(AsRef::as_ref).collect()
        } else {
            by_node.keys().map(AsRef::as_ref).filter(|node| pool.nodes.contains(*node)).collect()
        };
        let keys = nodes.into_iter().flat_map(|node| by_node.get(node));
        keys.filter_map(|key| Some((key, self.workloads.claim(&key.namespace, &key.name)?)))
            .filter(|(_, held)| held.claim.class.as_deref() == Some(pool.published.class.as_str()))
    }
}
