//! The life cycle of a ClusterDeployment, as a pure state machine.
//!
//! [`next`] looks at the [`Reads`] made so far and names one [`Step`]: read something more,
//! make one write, or rest until a given time. The caller carries it out and asks again.
//!
//! ```text
//! created ─▶ finalizer ─▶ DNS zone ─▶ requirements ─▶ images ─▶ attempt ─▶ installed
//!                                          ▲                       │
//!                                          └─────── back-off ◀── failed
//! deleted ─▶ record the attempt ─▶ stop it ─▶ deprovision ─▶ release ─▶ gone
//! ```
//!
//! The machine remembers nothing, so being killed between two steps only costs some reads.
//! Three habits make that safe. What it creates has a name that follows from stored state, so a
//! repeat collides instead of making a twin. It records a fact before it deletes the source.
//! And it changes an object only at the version that it read.

mod action;
mod admin_secrets;
mod cluster_install;
mod conditions;
mod deletion;
mod deprovision;
mod dns;
mod housekeeping;
mod images;
mod installed;
mod installer;
mod lifecycle;
mod metadata;
mod names;
mod ownership;
mod pods;
mod provision;
mod pruned;
mod pull_secret;
mod reads;
mod requirements;
#[cfg(test)]
mod tests;
mod walk;

use jiff::Timestamp;

pub use action::{Action, Verb};
pub use pruned::Pruned;
pub use reads::{Query, Reads};
use walk::{Break, Walk};

use crate::config::cluster::Proxy;
use crate::config::hive::Hive;
use crate::hive::api::{self, ClusterDeployment, keys};
use crate::model::ObjectId;
use crate::model::json::DecodeError;

/// What the machine is told, as opposed to what it reads.
#[derive(Clone, Copy)]
pub struct Settings<'a> {
    pub hive: &'a Hive,
    /// Plimsoll's own namespace, which holds the Secrets that `hive` names.
    pub namespace: &'a str,
    /// The hub's proxy, for Hive's pods.
    pub proxy: Option<&'a Proxy>,
    /// Whether a fault in the install-config holds an install back.
    pub check_install_config: bool,
    /// What earlier writes have shown the hub's CRDs to lack.
    pub pruned: &'a Pruned,
}

/// The one thing to do next.
#[derive(Debug)]
pub enum Step {
    /// Add the answer to the reads.
    Read(Query),
    /// Make the write, then [`Reads::forget`] what it touched.
    Write(Box<Action>),
    /// Nothing, until something that was read changes or the time comes.
    Rest { wake: Option<Timestamp> },
}

/// An object that does not have the shape of its kind.
#[derive(Debug, thiserror::Error)]
#[error("{id} cannot be read: {field} has the wrong type")]
pub struct Unreadable {
    id: ObjectId,
    field: String,
}

impl Unreadable {
    fn new(id: &ObjectId, error: DecodeError) -> Self {
        Self { id: id.clone(), field: error.field }
    }
}

/// Decides the next step for the ClusterDeployment at `id`.
pub fn next(
    id: &ObjectId,
    reads: &Reads,
    settings: Settings<'_>,
    now: Timestamp,
) -> Result<Step, Unreadable> {
    let query = Query::Object(id.clone());
    let Some(found) = reads.found(&query) else {
        return Ok(Step::Read(query));
    };
    let Some(stored) = found.first() else {
        return Ok(Step::Rest { wake: None });
    };
    let cd: ClusterDeployment = api::read(stored).map_err(|error| Unreadable::new(id, error))?;
    if cd.flag(keys::RECONCILE_PAUSE) {
        return Ok(Step::Rest { wake: None });
    }

    let mut walk = Walk::new(&cd, reads, settings, now);
    let write = match lifecycle::run(&mut walk) {
        Err(Break::Read(query)) => return Ok(Step::Read(query)),
        Err(Break::Unreadable(error)) => return Err(*error),
        Err(Break::Write(action)) => Some(action),
        Err(Break::Wait) | Ok(()) => None,
    };
    // The status goes first: it may record what the other write is about to destroy.
    Ok(match walk.status_update().or(write) {
        Some(action) => Step::Write(action),
        None => Step::Rest { wake: walk.wake() },
    })
}
