//! Installing and removing CSI drivers, without the I/O.
//!
//! ```text
//! ManagedDriver + assets ──managed──▶ ┐
//!                                     ├─ manifests ─┬─ plan ───▶ what to write, prune or remove
//! IBMBlockCSI, HostDefiner ────ibm──▶ ┘             └─ health ─▶ status
//! ```
//!
//! `reconcile::driver` reads the cluster, asks these modules what to do, and does it.

pub mod difference;
pub mod duty;
pub mod health;
pub mod ibm;
pub mod image;
pub mod managed;
pub mod object;
pub mod observation;
pub mod owner;
pub mod plan;
pub mod pods;
pub mod refusal;
pub mod schema;
pub mod sharing;
pub mod usage;

use kube::api::DynamicObject;

use self::observation::listed;
use self::owner::DriverKind;
use crate::model::finding::Finding;

/// Fails with the reasons why a driver resource cannot be run, if there are any.
pub fn ensure_valid(findings: impl IntoIterator<Item = Finding>) -> anyhow::Result<()> {
    let reason = |Finding { field, message, .. }| format!("{field}: {message}");
    listed(findings.into_iter().map(reason), "; ").map_or(Ok(()), |all| Err(anyhow::anyhow!(all)))
}

/// Everything that is wrong with a driver resource. Images must come from the `allowed` registries.
pub fn check(kind: DriverKind, resource: &DynamicObject, allowed: &[String]) -> Vec<Finding> {
    let findings = match kind {
        DriverKind::Managed => {
            managed::ManagedDriver::read(resource).map(|driver| driver.check(allowed))
        }
        _ => ibm::Install::read(kind, resource).map(|install| install.check(allowed)),
    };
    findings.unwrap_or_else(|error| vec![Finding::deny(error.field, error.cause)])
}
