//! The fields that the API server drops from a write, as the CRDs of an older Hive lack them.
//!
//! The write succeeds, so a controller that did not notice would repeat it for ever.

use std::collections::BTreeSet;

use serde_json::Value;

use crate::model::ObjectId;

/// One field of one kind.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct PrunedField {
    pub kind: String,
    pub path: Vec<String>,
}

#[derive(Clone, Debug, Default)]
pub struct Pruned(BTreeSet<PrunedField>);

impl Pruned {
    /// Compares a merge patch with the object that it resulted in. Returns the fields that are news.
    pub fn notice(&mut self, id: &ObjectId, patch: &Value, stored: &Value) -> Vec<PrunedField> {
        let mut paths = Vec::new();
        // Metadata is never pruned, and a built-in kind leaves out what is empty.
        if id.api_version.starts_with("hive.openshift.io/") {
            for key in ["spec", "status"] {
                if let (Some(sent), Some(kept)) = (patch.get(key), stored.get(key)) {
                    find_missing(&[key], sent, kept, &mut paths);
                }
            }
        }
        let fields = paths.into_iter().map(|path| PrunedField { kind: id.kind.clone(), path });
        fields.filter(|field| self.0.insert(field.clone())).collect()
    }

    pub fn extend(&mut self, fields: impl IntoIterator<Item = PrunedField>) {
        self.0.extend(fields);
    }

    /// Whether the field at this dotted path is pruned, or a block around it is.
    pub(super) fn covers(&self, kind: &str, path: &str) -> bool {
        let path: Vec<String> = path.split('.').map(str::to_owned).collect();
        self.0.iter().any(|field| field.kind == kind && path.starts_with(&field.path))
    }

    /// What the API server would keep of `patch`.
    pub(super) fn remove_from(&self, kind: &str, mut patch: Value) -> Value {
        for field in self.0.iter().filter(|field| field.kind == kind) {
            if let Some((last, parents)) = field.path.split_last()
                && let Some(Value::Object(block)) =
                    parents.iter().try_fold(&mut patch, |block, key| block.get_mut(key))
            {
                block.shift_remove(last);
            }
        }
        patch
    }
}

fn find_missing(at: &[&str], sent: &Value, kept: &Value, missing: &mut Vec<Vec<String>>) {
    for (key, sent) in sent.as_object().into_iter().flatten().filter(|(_, sent)| !sent.is_null()) {
        let path = [at, &[key]].concat();
        match kept.get(key) {
            Some(kept) => find_missing(&path, sent, kept, missing),
            None => missing.push(path.into_iter().map(str::to_owned).collect()),
        }
    }
}
