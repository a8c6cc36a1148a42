//! The `hive` controller. The tests play Hive's other controllers and its pods.

mod deletion;
pub mod hub;
mod life;
mod older_crds;
mod upkeep;
mod waking;
