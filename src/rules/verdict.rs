//! What a rule returns.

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
    /// Events to publish, on the same conditions.
    pub events: Vec<(ObjectReference, Event)>,
}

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
    pub fn reserve(
        &mut self,
        name: impl Into<String>,
        content: &impl Serialize,
    ) -> Result<(), Halt> {
        let content =
            serde_json::to_string(content).map_err(|error| Halt::Undecided(error.to_string()))?;
        self.reservations.push((name.into(), content));
        Ok(())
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
