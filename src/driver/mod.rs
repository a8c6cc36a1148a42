//! Installing and removing CSI drivers, without the I/O.
//!
//! ```text
//! ManagedDriver + assets ──managed──▶ ┐
//!                                     ├─ manifests ─┬─ plan ───▶ what to write, prune or remove
//! IBMBlockCSI, HostDefiner ────ibm──▶ ┘             └─ health ─▶ status
//! ```
//!
//! `reconcile::driver` reads the cluster, asks these modules what to do, and does it.

pub mod health;
pub mod ibm;
pub mod image;
pub mod json;
pub mod managed;
pub mod object;
pub mod observation;
pub mod owner;
pub mod plan;
pub mod refusal;
pub mod usage;

use kube::api::DynamicObject;

use self::observation::listed;
use self::owner::DriverKind;
use crate::model::finding::Finding;

/// A driver resource that cannot be run, with the reasons.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct InvalidSpec(String);

impl InvalidSpec {
    pub fn unless_empty(findings: Vec<Finding>) -> Result<(), Self> {
        listed(findings.into_iter().map(Self::from), "; ").map_or(Ok(()), |all| Err(Self(all)))
    }
}

impl From<Finding> for InvalidSpec {
    fn from(Finding { field, message, .. }: Finding) -> Self {
        Self(format!("{field}: {message}"))
    }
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
