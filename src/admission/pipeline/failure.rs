//! What becomes of a request on which a rule reaches no verdict.

use crate::model::finding::Finding;
use crate::model::json::DecodeError;
use crate::rules::Verdict;
use crate::rules::table::Rule;

/// Why a rule reached no verdict.
#[derive(Debug, thiserror::Error)]
pub enum Failure {
    #[error("the object cannot be read: {0}")]
    Unreadable(DecodeError),
    #[error("{0}")]
    Undecided(String),
    #[error("the cluster's state did not arrive in time")]
    TimedOut,
    #[error("the check did not finish in time")]
    TooSlow,
    #[error("an internal error occurred")]
    Panicked,
}

impl Failure {
    pub(super) fn label(&self) -> &'static str {
        match self {
            Self::Unreadable(_) => "unreadable",
            Self::Undecided(_) => "undecided",
            Self::TimedOut | Self::TooSlow => "timeout",
            Self::Panicked => "panic",
        }
    }

    pub(super) fn verdict(&self, rule: &Rule) -> Verdict {
        if rule.fails_closed {
            Finding::deny("", format!("could not decide, so the request is refused: {self}")).into()
        } else {
            Finding::warn("", format!("could not decide, so nothing was checked: {self}")).into()
        }
    }
}
