//! Tells what a client sent from what admission added.

use serde::Deserialize;
use serde_json::Value;

/// Any object, seen only by its `managedFields`.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct ManagedFields {
    metadata: Metadata,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Metadata {
    managed_fields: Option<Vec<Entry>>,
}

#[derive(Deserialize)]
struct Entry {
    #[serde(default, rename = "fieldsV1")]
    fields: Value,
}

impl ManagedFields {
    /// No manager owns a field that admission set. Without managers, there is no telling.
    pub fn leaves_unowned(&self, path: &[&str]) -> bool {
        !self.managers().is_empty() && !self.owns(path)
    }

    /// Whether a client sent this field. Server-side apply owns even one that it left empty.
    pub fn owns(&self, path: &[&str]) -> bool {
        self.managers().iter().any(|entry| {
            path.iter()
                .try_fold(&entry.fields, |fields, key| fields.get(format!("f:{key}")))
                .is_some()
        })
    }

    fn managers(&self) -> &[Entry] {
        self.metadata.managed_fields.as_deref().unwrap_or_default()
    }
}
