//! What `kubectl apply` and the API server make of a manifest whose object exists.
//!
//! ```text
//! last applied ─┐
//! manifest ─────┼─▶ merge ─▶ Plimsoll's patches ─▶ compare with the stored ─▶ refusals
//! stored ───────┘
//! ```
//!
//! `plimsoll check` needs this to judge an update with no API server. `tests/e2e/check.rs` holds it
//! to a real one.

mod compare;
mod merge;
pub mod refusals;
#[cfg(test)]
mod tests;

use serde_json::Value;

pub use self::compare::is_same;
pub use self::merge::merge;
use crate::model::json::{self, ANNOTATIONS};
use crate::model::meta::LAST_APPLIED;

/// What the API server keeps in an object's metadata, whatever a client sends.
const SERVER_METADATA: [&str; 7] = [
    "creationTimestamp",
    "deletionGracePeriodSeconds",
    "deletionTimestamp",
    "generation",
    "managedFields",
    "resourceVersion",
    "uid",
];

/// An object that exists.
#[derive(Clone, Debug)]
pub struct Stored {
    /// Without the annotation that held `last_applied`.
    pub object: Value,
    /// The manifest that `kubectl apply` was last given. Null if other tools manage the object.
    pub last_applied: Value,
}

impl Stored {
    pub fn new(mut object: Value) -> Self {
        let annotation = json::remove(&mut object, ANNOTATIONS, LAST_APPLIED);
        let last_applied = annotation.and_then(|text| serde_json::from_str(text.as_str()?).ok());
        Self { object, last_applied: last_applied.unwrap_or_default() }
    }

    /// Whether the manifest is known to be the one that was last applied.
    pub fn was_applied_from(&self, manifest: &Value) -> bool {
        let bare = |manifest| {
            let mut manifest = without_bookkeeping(Value::clone(manifest));
            json::remove(&mut manifest, "/metadata", "namespace");
            manifest
        };
        !self.last_applied.is_null() && is_same(&bare(&self.last_applied), &bare(manifest))
    }
}

/// The object without its status and the metadata that is the API server's own.
pub fn without_bookkeeping(mut object: Value) -> Value {
    json::remove(&mut object, "", "status");
    for key in SERVER_METADATA {
        json::remove(&mut object, "/metadata", key);
    }
    if json::at(&object, ANNOTATIONS).as_object().is_some_and(serde_json::Map::is_empty) {
        json::remove(&mut object, "/metadata", "annotations");
    }
    object
}
