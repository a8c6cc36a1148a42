//! What is on its way into a pool, and out of it.

use std::collections::HashMap;

use jiff::{SignedDuration, Timestamp};
use serde::Serialize;

use super::Ledger;
use super::book::{Book, PROVISIONING, Standing};
use super::storage::Class;
use super::topology::{Pool, PoolId};
use super::workloads::Held;
use crate::model::Key;
use crate::model::quantity::Quantity;

/// How long a claim that gets nowhere holds up other namespaces. With the scheduler's longest
/// back-off, they wait under two minutes.
const FAIR_WAIT: SignedDuration = SignedDuration::from_secs(105);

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
    /// Its volume has been made, and only the pool's figure is behind.
    pub made: bool,
    pub age: SignedDuration,
}

impl Debt<'_> {
    /// Whether a claim in `namespace` must wait for it.
    pub fn holds_up(&self, namespace: &str) -> bool {
        self.made || self.age < FAIR_WAIT || self.namespace == namespace
    }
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
        let class = self.tracked(&pool.published.class).ok()?;
        let free = free(pool, class, book);
        let pending = self.debts(pool, class, book, now).iter().map(|debt| debt.owed).sum();
        let allocatable = free.map(|free| free - pending);
        Some(Load { free, pending, releasing: self.releasing(pool), allocatable })
    }

    /// The sum of the pools' figures, in which a disk that serves several classes counts once.
    pub fn total<'a>(&self, loads: impl IntoIterator<Item = (&'a Pool, Load)>) -> Load {
        let loads: HashMap<&Key, (&Pool, Load)> =
            loads.into_iter().map(|(pool, load)| (&*pool.key, (pool, load))).collect();
        let is_counted_as_twin = |pool: &Pool| {
            self.twins(pool).any(|twin| {
                twin.published.class < pool.published.class && loads.contains_key(&*twin.key)
            })
        };
        let counted = loads.values().filter(|(pool, _)| !is_counted_as_twin(pool));
        let counted: Vec<&Load> = counted.map(|(_, load)| load).collect();
        let sum = |figure: fn(&Load) -> Option<Quantity>| {
            counted.iter().copied().filter_map(figure).sum::<Quantity>()
        };
        Load {
            free: Some(sum(|load| load.free)),
            pending: sum(|load| Some(load.pending)),
            releasing: sum(|load| Some(load.releasing)),
            allocatable: Some(sum(|load| load.allocatable)),
        }
    }

    /// The size of the volumes that will be deleted with pods that have ended.
    pub fn releasing(&self, pool: &Pool) -> Quantity {
        let sizes = self.in_transit(pool).filter_map(|(_, Held { claim, .. })| {
            claim.ownership.as_ref()?;
            let goes = match claim.volume.as_deref().and_then(|name| self.volumes.get(name)) {
                Some(volume) => volume.deleted_with_claim,
                None => self.classes.get(claim.class.as_deref()?)?.deletes_volumes,
            };
            goes.then_some(claim.size)
        });
        sizes.sum()
    }

    /// The unbound claims that have a node of `pool` and do not count, as no reservation shows that
    /// a scheduler chose it.
    pub fn unvouched<'a>(&'a self, pool: &'a Pool) -> impl Iterator<Item = &'a Key> {
        let unbooked = (!self.trusting).then(|| self.unbooked(pool, self.books.get(&pool.book)));
        unbooked.into_iter().flatten().map(|(key, _)| key)
    }

    /// The claims that are pending on `pool`, given its class and its settled book.
    pub(super) fn debts<'a>(
        &'a self,
        pool: &'a Pool,
        class: &Class,
        book: Option<&'a Book>,
        now: Timestamp,
    ) -> Vec<Debt<'a>> {
        if !class.adds_up() {
            return Vec::new();
        }
        let mut debts = book.map_or_else(Vec::new, |book| self.reserved(pool, class, book, now));
        let mut add = |key: &'a Key, held: &Held, owed| {
            let (Key { namespace, name }, age) = (key, now.duration_since(held.since));
            if age < PROVISIONING {
                debts.push(Debt { namespace, claim: name, owed, made: false, age });
            }
        };
        if self.trusting {
            for (key, held) in self.unbooked(pool, book) {
                if self.users(key).next().is_some() {
                    add(key, held, held.claim.size);
                }
            }
        }
        for key in self.growing().get(&pool.key).into_iter().flatten() {
            // Growth that the pool cannot hold will fail, and take nothing.
            if let Some(held) = self.workloads.claim(&key.namespace, &key.name)
                && let Some(growth) = held.claim.growth()
                && free(pool, class, book).is_none_or(|free| growth <= free)
            {
                add(key, held, growth);
            }
        }
        debts
    }

    /// The entries of a book that still count, less what [deletions](super::samples) have cancelled.
    fn reserved<'a>(
        &'a self,
        pool: &Pool,
        class: &Class,
        book: &'a Book,
        now: Timestamp,
    ) -> Vec<Debt<'a>> {
        // A later reading than the watch has brought may show the deletions already.
        let mut credit = if book.reading.version > pool.published.reading.version {
            Quantity::ZERO
        } else {
            self.samples.credit(&pool.key, class.disk, now)
        };
        let mut debts = Vec::new();
        for entry in &book.entries {
            let held = self.workloads.claim(&entry.namespace, &entry.claim);
            let bound_since = held.filter(|held| held.claim.bound).map(|held| held.since);
            let mut owed = entry.owed;
            if let Some(since) = bound_since {
                let cancelled = owed.min(credit);
                credit = credit - cancelled;
                let is_shown = self.samples.is_current(class.disk, since, now);
                owed = if is_shown { Quantity::ZERO } else { owed - cancelled };
            }
            if entry.standing(&self.workloads, now) == Standing::Pending {
                let (made, age) = (bound_since.is_some(), now.duration_since(entry.at));
                debts.push(Debt {
                    namespace: &entry.namespace,
                    claim: &entry.claim,
                    owed,
                    made,
                    age,
                });
            }
        }
        debts
    }

    /// By pool, the claims that are growing in it.
    fn growing(&self) -> &HashMap<PoolId, Vec<Key>> {
        self.growing.get_or_init(|| {
            let mut by_pool: HashMap<_, Vec<_>> = HashMap::new();
            for key in self.workloads.growing() {
                if let Some(claim) = self.claim(&key.namespace, &key.name)
                    && let Some((node, class)) = self.node_of(claim).zip(claim.class.as_deref())
                {
                    for pool in self.topology.pools_of(node).filter(|it| self.draws_on(class, it)) {
                        by_pool.entry(pool.key.clone()).or_default().push(key.clone());
                    }
                }
            }
            by_pool
        })
    }

    fn unbooked<'a>(
        &'a self,
        pool: &'a Pool,
        book: Option<&'a Book>,
    ) -> impl Iterator<Item = (&'a Key, &'a Held)> {
        let adds_up = self.tracked(&pool.published.class).is_ok_and(Class::adds_up);
        self.in_transit(pool).filter(move |(Key { namespace, name }, held)| {
            let target = self.workloads.target_of(namespace, name);
            adds_up
                && !held.claim.bound
                && target.is_none_or(|target| target.node.is_none())
                && book.is_none_or(|book| book.entry(namespace, name).is_none())
        })
    }

    /// The claims whose volumes are being made or deleted on the pool's disk.
    fn in_transit<'a>(&'a self, pool: &'a Pool) -> impl Iterator<Item = (&'a Key, &'a Held)> {
        let by_node = self.workloads.in_transit();
        // A pool has one node or thousands, and so may the busy set: walk the smaller.
        let nodes: Vec<&str> = if pool.nodes.len() <= by_node.keys().len() {
            pool.nodes.iter().map(AsRef::as_ref).collect()
        } else {
            by_node.keys().map(AsRef::as_ref).filter(|node| pool.nodes.contains(*node)).collect()
        };
        let keys = nodes.into_iter().flat_map(|node| by_node.get(node));
        keys.filter_map(|key| Some((key, self.workloads.claim(&key.namespace, &key.name)?))).filter(
            |(_, held)| held.claim.class.as_deref().is_some_and(|it| self.draws_on(it, pool)),
        )
    }
}
