//! A driver's storage classes: who is the default, and editing what cannot be edited.

use std::collections::{BTreeMap, BTreeSet};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::fields;
use crate::driver::json::{self, ANNOTATIONS, LABELS, text};
use crate::model::storage_class::{self, CHOICE, DEFAULT_ANNOTATIONS, REPLACES};

/// On a class whose immutable fields a webhook changed as it was created: a digest of what was asked
/// for and what came of it. Without it, the class would be replaced for ever.
const AMENDED: &str = "plimsoll.dev/amended-at-admission";

/// The fields that the API server refuses to change, each with the value that it has when absent.
fn immutable() -> [(&'static str, Value); 4] {
    [
        ("provisioner", json!("")),
        ("parameters", json!({})),
        ("reclaimPolicy", json!("Delete")),
        ("volumeBindingMode", json!("Immediate")),
    ]
}

/// The immutable fields of `class`, with their defaults.
fn immutable_fields(class: &Value) -> Value {
    let stated = |field| class.get(field).filter(|value| !value.is_null()).cloned();
    immutable()
        .into_iter()
        .map(|(field, default)| (field, stated(field).unwrap_or(default)))
        .collect()
}

fn amendment(class: &Value, stored: &Value) -> Option<String> {
    let (asked, got) = (immutable_fields(class), immutable_fields(stored));
    (!stored.is_null() && asked != got).then(|| json::digest(&json!([asked, got])))
}

/// Whether `stored` must be deleted and created again to become `class`.
pub fn needs_replacing(class: &Value, stored: &Value) -> bool {
    amendment(class, stored)
        .is_some_and(|digest| json::entry(stored, ANNOTATIONS, AMENDED) != Some(&digest))
}

/// Makes `class` agree with `stored`, which was created from it, wherever `stored` cannot change.
pub fn accept_amendment(class: &mut Value, stored: &Value) {
    let Some(digest) = amendment(class, stored) else { return };
    json::set(class, ANNOTATIONS, AMENDED, digest);
    for (field, value) in json::entries(&immutable_fields(stored), "") {
        json::set(class, "", field, value.clone());
    }
}

fn is_default(class: &Value) -> bool {
    storage_class::is_default(&annotations(class))
}

fn annotations(class: &Value) -> BTreeMap<String, String> {
    BTreeMap::deserialize(json::at(class, ANNOTATIONS)).unwrap_or_default()
}

fn has_choice(class: &Value) -> bool {
    DEFAULT_ANNOTATIONS.iter().any(|key| json::entry(class, ANNOTATIONS, key).is_some())
}

/// Whether [`choose_default`] depends on the other classes.
pub fn asks_for_default(class: &Value, stored: &Value) -> bool {
    is_default(class) && !has_choice(stored)
}

/// Sets the default annotations that `class` is applied with. `stored` is null for a new class.
///
/// A value on the stored class wins. Otherwise the class is default only if its manifest asks and
/// no other is, and no person has unmarked it.
pub fn choose_default(class: &mut Value, stored: &Value, other_default: bool) {
    let mut wanted = annotations(class);
    if has_choice(stored) {
        for key in DEFAULT_ANNOTATIONS {
            // Leaving out an annotation that Plimsoll once applied would remove it.
            let repeat = has_choice(class) || fields::is_applied(stored, ANNOTATIONS, key);
            match json::entry(stored, ANNOTATIONS, key) {
                Some(value) if repeat => wanted.insert(key.to_owned(), value.to_owned()),
                _ => wanted.remove(key),
            };
        }
    } else if other_default || json::entry(stored, ANNOTATIONS, CHOICE) == Some("false") {
        storage_class::set_default(&mut wanted, false);
    }
    json::set(class, "/metadata", "annotations", Value::from_iter(wanted));
}

/// `class` under a made-up name, for a dry run that shows whether the API server would take it.
pub fn trial(class: &Value) -> Value {
    let mut trial = class.clone();
    json::remove(&mut trial, "/metadata", "name");
    json::set(
        &mut trial,
        "/metadata",
        "generateName",
        format!("{}-", text(class, "/metadata/name")),
    );
    for key in DEFAULT_ANNOTATIONS {
        json::remove(&mut trial, ANNOTATIONS, key);
    }
    trial
}

/// What others had set on a class that is being deleted and created again. It is stored before the
/// delete, so that a crash between the two loses nothing.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Replacement {
    pub name: String,
    /// Of the class being replaced.
    pub uid: String,
    pub labels: BTreeMap<String, String>,
    pub annotations: BTreeMap<String, String>,
    /// Other fields, such as `mountOptions`, each as JSON.
    pub fields: BTreeMap<String, String>,
    /// The other classes that were default at the time.
    pub rivals: BTreeSet<String>,
}

impl Replacement {
    pub fn of(live: &Value, rivals: BTreeSet<String>) -> Self {
        let theirs = |pointer: &'static str| {
            json::entries(live, pointer).filter(move |(key, _)| {
                DEFAULT_ANNOTATIONS.contains(&key.as_str())
                    || !fields::is_applied(live, pointer, key)
            })
        };
        let texts = |pointer| {
            theirs(pointer).map(|(key, value)| (key.clone(), text(value, "").to_owned())).collect()
        };
        let is_editable = |key: &str| {
            !["apiVersion", "kind", "metadata"].contains(&key)
                && immutable().iter().all(|(field, _)| *field != key)
        };
        Self {
            name: text(live, "/metadata/name").to_owned(),
            uid: text(live, "/metadata/uid").to_owned(),
            labels: texts(LABELS),
            annotations: texts(ANNOTATIONS),
            fields: theirs("")
                .filter(|(key, _)| is_editable(key))
                .map(|(key, value)| (key.clone(), value.to_string()))
                .collect(),
            rivals,
        }
    }

    /// If the old class was default: one of today's `rivals` that has been made default since.
    pub fn successor<'a>(&self, rivals: &'a BTreeSet<String>) -> Option<&'a String> {
        let was_default = storage_class::is_default(&self.annotations);
        rivals.iter().find(|rival| was_default && !self.rivals.contains(*rival))
    }

    /// The class to create: `class`, with what others had set on the old one.
    pub fn restore(&self, class: &Value, rivals: &BTreeSet<String>) -> Value {
        let mut annotations = self.annotations.clone();
        if self.successor(rivals).is_some() {
            storage_class::set_default(&mut annotations, false);
            annotations.remove(CHOICE);
        }
        let mut restored = json!({"metadata": {"labels": self.labels, "annotations": annotations}});
        let mut class = class.clone();
        choose_default(&mut class, &restored, !rivals.is_empty());
        for (field, value) in &self.fields {
            json::set(
                &mut restored,
                "",
                field,
                serde_json::from_str::<Value>(value).unwrap_or_default(),
            );
        }
        json_patch::merge(&mut restored, &class);
        json::set(&mut restored, ANNOTATIONS, REPLACES, self.uid.as_str());
        restored
    }
}
