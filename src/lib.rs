//! Plimsoll: an admission webhook and reconciler for the storage and cluster provisioning of
//! Kubernetes and OpenShift.
//!
//! Its interface is the command line. `docs/architecture.md` is the map of the code.

mod admission;
mod apply;
mod audit;
mod capacity;
mod certificate;
mod check;
mod cli;
mod cluster;
mod config;
mod doctor;
mod driver;
mod explain;
mod hive;
mod hooks;
mod input;
mod metrics;
mod model;
mod reconcile;
mod rules;
mod server;
mod signature;
mod snapshot;
mod trace;

pub use cli::run;
