//! The dry run by which `plimsoll doctor` learns that the API server reaches Plimsoll.
//!
//! An admitted request proves nothing under `failurePolicy: Ignore`, and any rule may be off. So
//! the pipeline itself answers this one request with a warning.

use serde_json::{Value, json};

use super::Reported;
use crate::model::finding::Finding;
use crate::rules::{Phase, Request};

const NAME: &str = "plimsoll-doctor";

/// A claim goes through both phases. This one names no class, so no rule has a word for it.
pub fn claim() -> Value {
    json!({
        "metadata": {"name": NAME},
        "spec": {
            "storageClassName": "",
            "accessModes": ["ReadWriteOnce"],
            "resources": {"requests": {"storage": "1"}},
        },
    })
}

pub fn answer(phase: Phase, request: &Request) -> Option<Reported> {
    (request.dry_run && request.name == NAME)
        .then(|| Reported::new("doctor", &Finding::warn("", acknowledgement(phase))))
}

pub fn acknowledgement(phase: Phase) -> String {
    format!("Plimsoll answered /{}", phase.as_str())
}
