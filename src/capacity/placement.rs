//! Giving a claim its node: the check against fresh books, and the entries that it leaves.

use std::collections::btree_map::Entry::{Occupied, Vacant};
use std::collections::{BTreeMap, HashMap};

use super::book::{Book, Entry};
use super::consumers::{Claim, Pod};
use super::demand::{Demand, Group};
use super::fit::{Room, WhatIf, roomiest};
use super::topology::Pool;
use crate::model::quantity::Quantity;

/// A scheduler's choice of a node for one claim, and so for all of its pod's claims.
pub struct Placement<'a> {
    pub node: &'a str,
    /// The claim that is being updated. In `demand` it has the version that the update replaces.
    pub claim: &'a str,
    pub demand: &'a Demand<'a>,
    pub pod: Option<&'a Pod>,
}

/// What a placement comes to.
pub struct Placed<'a> {
    /// The books to store if the update is admitted, by name.
    pub books: BTreeMap<&'a str, Book>,
    /// The roomiest pool of a class that does not fit the node.
    pub shortfall: Option<Room<'a>>,
    /// Whether every class would fit the node if other claims were not pending.
    pub fits_alone: bool,
}

impl<'a> WhatIf<'a> {
    /// The names of the books that a placement reads and writes, in order.
    pub fn books_of(self, placement: &Placement<'a>) -> Vec<&'a str> {
        let groups = placement.demand.groups.iter();
        let pools = groups.flat_map(|group| self.disk_on(placement.node, group));
        let mut names: Vec<_> = pools.map(|pool| pool.book.as_str()).collect();
        names.sort_unstable();
        names.dedup();
        names
    }

    /// Judges a placement by the `stored` books, as just read from the API server.
    ///
    /// Nothing says which of a node's pools its driver will use, so the claims enter them all. They
    /// enter those of the other classes on their disk too, each of which will fall by their size.
    pub fn place(self, placement: &Placement<'a>, mut stored: HashMap<&str, Book>) -> Placed<'a> {
        let mut placed = Placed { books: BTreeMap::new(), shortfall: None, fits_alone: true };
        let (node, groups) = (placement.node, &placement.demand.groups);
        let mut promised = true;
        for group in groups {
            for pool in self.disk_on(node, group) {
                let book = match placed.books.entry(&pool.book) {
                    Occupied(open) => open.into_mut(),
                    Vacant(slot) => slot.insert(self.open(pool, stored.remove(pool.book.as_str()))),
                };
                // Each claim is looked for in the book, which grows by it.
                let claims = group.count();
                if !self.fuel.burn(claims.saturating_mul(book.entries.len() + claims)) {
                    return placed;
                }
                placement.drop_superseded(book, group);
                promised &=
                    group.claims.keys().all(|name| book.entry(group.namespace, name).is_some());
            }
        }
        // Claims that were let in together at the first stay so: to refuse the next would strand it.
        for group in if promised { &[] } else { groups.as_slice() } {
            let room = |pool: &'a Pool| {
                let mut room = self.room_by(pool, placed.books.get(&*pool.book), group);
                room.pending = room.pending + self.only_in_twins(pool, &placed.books, group);
                room
            };
            let rooms: Vec<Room> = self.pools_on(node, group).map(room).collect();
            if let Some(room) = roomiest(rooms.iter().copied()).filter(|room| !room.fits()) {
                placed.shortfall.get_or_insert(room);
                placed.fits_alone &= rooms.iter().any(|room| room.fits_with(room.pending));
            }
        }
        for group in groups {
            for pool in self.disk_on(node, group) {
                let Some(book) = placed.books.get_mut(&*pool.book) else { continue };
                for (name, claim) in &group.claims {
                    self.enter(book, placement, group.namespace, name, claim);
                }
                book.trim();
            }
        }
        placed
    }

    /// What the books of the pool's twins owe, and its own book has never heard of: a release that
    /// did not know of shared disks entered a claim for its own class alone.
    fn only_in_twins(self, pool: &Pool, books: &BTreeMap<&str, Book>, group: &Group) -> Quantity {
        let Some(own) = books.get(&*pool.book) else { return Quantity::ZERO };
        let mut owed = HashMap::new();
        for twin in self.fuel.meter(self.ledger.twins(pool)) {
            let debts = self.ledger.debts(twin, group.class, books.get(&*twin.book), self.now);
            self.fuel.burn(debts.len());
            let unheard = debts.into_iter().filter(|debt| {
                debt.holds_up(group.namespace) && group.find(debt.namespace, debt.claim).is_none()
            });
            owed.extend(unheard.map(|debt| ((debt.namespace, debt.claim), debt.owed)));
        }
        for debt in self.ledger.debts(pool, group.class, Some(own), self.now) {
            owed.remove(&(debt.namespace, debt.claim));
        }
        owed.into_values().sum()
    }

    fn open(self, pool: &Pool, stored: Option<Book>) -> Book {
        let blank = || Book {
            pool: pool.key.to_string(),
            reading: pool.published.reading,
            entries: Vec::new(),
        };
        let stored = stored.filter(|book| !book.entries.is_empty());
        stored.map_or_else(blank, |book| self.ledger.refreshed(&pool.book, book, self.now))
    }

    fn enter(
        self,
        book: &mut Book,
        placement: &Placement,
        namespace: &str,
        name: &str,
        claim: &Claim,
    ) {
        let admitted = name == placement.claim;
        let standing = book.entry(namespace, name);
        if standing.is_some() && !admitted {
            return;
        }
        book.enter(Entry {
            namespace: namespace.to_owned(),
            claim: name.to_owned(),
            uid: claim.uid,
            node: placement.node.to_owned(),
            owed: standing.map_or(claim.size, |entry| entry.owed),
            at: self.now,
            version: claim.version,
            admitted,
            pod_version: placement.pod.map(|pod| pod.version),
        });
    }
}

impl Placement<'_> {
    /// Removes the group's entries from earlier attempts, which the watch may not know have failed.
    fn drop_superseded(&self, book: &mut Book, group: &Group) {
        book.entries.retain(|entry| {
            if entry.namespace != group.namespace {
                return true;
            }
            let Some(claim) = group.claims.get(entry.claim.as_str()) else { return true };
            let again =
                entry.claim == self.claim && entry.admitted && entry.version < claim.version;
            entry.node == self.node && entry.uid.matches(claim.uid) && !again
        });
    }
}
