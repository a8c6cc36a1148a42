//! What a rule returns.

use std::fmt;

use k8s_openapi::api::core::v1::ObjectReference;
use serde::Serialize;

use crate::model::event::Event;
use crate::model::finding::Finding;
use crate::model::json::DecodeError;
use crate::model::patch::Patch;
use crate::rules::Lookup;

pub type Outcome = Result<Verdict, Halt>;

/// What a rule would do if enforced. The default is to allow in silence.
#[derive(Debug, Default)]
pub struct Verdict {
    pub findings: Vec<Finding>,
    pub patch: Patch,
    /// The new JSON of reservations that the rule has read, by name. They are written only if the
    /// request is let through and is not a dry run.
    pub reservations: Vec<(String, String)>,
    /// Events to publish, on the same conditions, and not if the patch is held back.
    pub events: Vec<(ObjectReference, Event)>,
    /// Like one of `reservations`, but written only if the rule denies the request. It need not have
    /// been read: if it turns out to exist, the rule runs again and finds it among its answers.
    pub denial_record: Option<(String, String)>,
    /// Work that is still to be done. The pipeline adds what it finds to `findings`.
    pub deferred: Option<Deferred>,
}

/// Work whose cost the input can drive, such as parsing YAML. It runs on a thread apart, and the
/// review waits for it only until its deadline. It owns what it reads, so it cannot hold the snapshot.
pub struct Deferred(pub Box<dyn FnOnce() -> Vec<Finding> + Send + Sync>);

/// Why a rule stopped short of a verdict.
#[derive(Debug)]
pub enum Halt {
    /// It can go on once these are fetched.
    Needs(Vec<Lookup>),
    /// The request's object does not have the shape of its kind.
    Unreadable(DecodeError),
    Undecided(String),
}

impl Verdict {
    /// A verdict whose findings come from [`Deferred`] work.
    pub fn deferring(work: impl FnOnce() -> Vec<Finding> + Send + Sync + 'static) -> Self {
        Self { deferred: Some(Deferred(Box::new(work))), ..Self::default() }
    }

    pub fn reserve(
        &mut self,
        name: impl Into<String>,
        content: &impl Serialize,
    ) -> Result<(), Halt> {
        self.reservations.push((name.into(), encode(content)?));
        Ok(())
    }

    pub fn record_denial(&mut self, name: String, content: &impl Serialize) -> Result<(), Halt> {
        self.denial_record = Some((name, encode(content)?));
        Ok(())
    }
}

fn encode(content: &impl Serialize) -> Result<String, Halt> {
    serde_json::to_string(content).map_err(|error| Halt::Undecided(error.to_string()))
}

impl fmt::Debug for Deferred {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Deferred").finish_non_exhaustive()
    }
}

impl From<Vec<Finding>> for Verdict {
    fn from(findings: Vec<Finding>) -> Self {
        Self { findings, ..Self::default() }
    }
}

impl From<Finding> for Verdict {
    fn from(finding: Finding) -> Self {
        vec![finding].into()
    }
}

impl From<Patch> for Verdict {
    fn from(patch: Patch) -> Self {
        Self { patch, ..Self::default() }
    }
}

impl From<DecodeError> for Halt {
    fn from(error: DecodeError) -> Self {
        Self::Unreadable(error)
    }
}
