//! A bound on the work of one question to the ledger.
//!
//! A question runs on an async worker and holds the snapshot, so nothing can interrupt it. It counts
//! its own steps instead: one for each pool, node or reservation that it looks at.

use std::cell::Cell;

/// Several passes over 200 nodes that each reach 1,000 pools.
const RATION: usize = 2_000_000;

/// The steps that a question has left. Once they run out, its searches end early.
#[derive(Debug)]
pub struct Fuel(Cell<usize>);

/// A question was given up.
#[derive(Debug, thiserror::Error)]
#[error("there are too many nodes, claims and CSIStorageCapacities to search")]
pub struct OutOfFuel;

impl Fuel {
    /// Asks a question with the usual ration. A search that was cut short would read as "no room",
    /// so its answer never gets out.
    pub fn ration<T>(question: impl FnOnce(&Self) -> T) -> Result<T, OutOfFuel> {
        let fuel = Self(Cell::new(RATION));
        let answer = question(&fuel);
        if fuel.left() == 0 { Err(OutOfFuel) } else { Ok(answer) }
    }

    /// For a command, which holds up nobody else.
    pub fn unlimited() -> Self {
        Self(Cell::new(usize::MAX))
    }

    pub(super) fn left(&self) -> usize {
        self.0.get()
    }

    /// Pays for some steps, and says whether the question may go on.
    pub(super) fn burn(&self, steps: usize) -> bool {
        self.0.set(self.left().saturating_sub(steps));
        self.left() > 0
    }

    /// The items, at a step each, for as long as that can be paid.
    pub(super) fn meter<I: Iterator>(&self, items: I) -> impl Iterator<Item = I::Item> {
        items.take_while(|_| self.burn(1))
    }
}
