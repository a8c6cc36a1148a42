//! Lists and maps that server-side apply replaces whole, but that people and webhooks add to.
//!
//! An annotation records which entries are Plimsoll's, so that an apply can carry the others along
//! and still drop an entry that has left the manifest.

use std::collections::BTreeSet;

use kube::api::DynamicObject;
use serde_json::{Value, json};

use super::fields;
use crate::driver::object::LiveExt;
use crate::model::json::{self, ANNOTATIONS, at};

const RECORD: &str = "plimsoll.dev/driver-entries";

const POD: &str = "/spec/template/spec";
const SHARED: [(&str, &str); 3] =
    [(POD, "tolerations"), (POD, "nodeSelector"), ("", "imagePullSecrets")];

/// Adds to `wanted` the entries of `live` that are somebody else's.
pub fn carry(wanted: &mut Value, live: Option<&DynamicObject>) {
    let recorded = live.and_then(|live| live.annotation(RECORD)).unwrap_or_default();
    let recorded: BTreeSet<&str> = recorded.split(',').collect();
    let stored = live.map_or(&Value::Null, |live| &live.data);
    let mut record = Vec::new();
    for (parent, field) in SHARED {
        let pointer = format!("{parent}/{field}");
        let (ours, present) = (entries(at(wanted, &pointer)), entries(at(stored, &pointer)));
        // Once Plimsoll has applied the field, leaving it out would remove everyone's entries.
        let is_applied =
            !present.is_empty() && live.is_some_and(|live| fields::is_applied(live, parent, field));
        if ours.is_empty()
            && !is_applied
            && !present.iter().any(|entry| recorded.contains(entry.id.as_str()))
        {
            continue;
        }
        // The live order is kept, because a new order would restart the pods.
        let kept = present.iter().filter_map(|entry| {
            let theirs = (!recorded.contains(entry.id.as_str())).then_some(entry);
            ours.iter().find(|ours| ours.id == entry.id).or(theirs)
        });
        let merged =
            kept.chain(ours.iter().filter(|ours| present.iter().all(|entry| entry.id != ours.id)));
        let merged: Value = if at(wanted, &pointer).is_object() || at(stored, &pointer).is_object()
        {
            merged.map(|entry| (entry.key.clone(), entry.value.clone())).collect()
        } else {
            merged.map(|entry| entry.value.clone()).collect()
        };
        record.extend(ours.into_iter().map(|entry| entry.id));
        json::set(wanted, parent, field, merged);
    }
    if !record.is_empty() {
        json::set(wanted, ANNOTATIONS, RECORD, record.join(","));
    }
}

struct Entry {
    id: String,
    /// Empty in a list.
    key: String,
    value: Value,
}

fn entries(field: &Value) -> Vec<Entry> {
    let listed = json::items(field, "").iter().map(|item| {
        // The API server does not store an empty string in these lists.
        let stored = json::entries(item, "").filter(|(_, value)| !value.is_null() && *value != "");
        let value = stored.map(|(key, value)| (key.clone(), value.clone())).collect();
        Entry { id: json::digest(&value), key: String::new(), value }
    });
    let mapped = json::entries(field, "").map(|(key, value)| Entry {
        id: json::digest(&json!(key)),
        key: key.clone(),
        value: value.clone(),
    });
    listed.chain(mapped).collect()
}
