//! Deciding what to write, from what is wanted and what is there.

mod apply;
pub mod class;
mod displaced;
pub mod drift;
pub mod fields;
mod inventory;
pub mod removal;
mod shared;
#[cfg(test)]
mod tests;

pub use apply::{Writes, adopt, fingerprint, was_applied, writes};
pub use displaced::displaced;
pub use inventory::Inventory;
