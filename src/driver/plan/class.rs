//! A driver's storage classes: who is the default, and editing what cannot be edited.

use std::collections::{BTreeMap, BTreeSet};

use kube::ResourceExt;
use kube::api::{DynamicObject, ObjectMeta};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::fields;
use crate::driver::object::LiveExt;
use crate::model::json::{self, ANNOTATIONS, LABELS};
use crate::model::storage_class::{self, CHOICE, DEFAULT_ANNOTATIONS, REPLACES, immutable_fields};

/// On a class whose immutable fields a webhook changed as it was created: a digest of what was asked
/// for and what came of it. Without it, the class would be replaced for ever.
pub const AMENDED: &str = "plimsoll.dev/amended-at-admission";

fn amendment(class: &Value, stored: &DynamicObject) -> Option<String> {
    let (asked, got) = (immutable_fields(class), immutable_fields(&stored.data));
    (asked != got).then(|| json::digest(&json!([asked, got])))
}

/// Whether `stored` must be deleted and created again to become `class`.
pub fn needs_replacing(class: &Value, stored: &DynamicObject) -> bool {
    amendment(class, stored).is_some_and(|digest| stored.annotation(AMENDED) != Some(&digest))
}

/// Makes `class` agree with `stored`, which was created from it, wherever `stored` cannot change.
pub fn accept_amendment(class: &mut Value, stored: &DynamicObject) {
    let Some(digest) = amendment(class, stored) else { return };
    json::set(class, ANNOTATIONS, AMENDED, digest);
    for (field, value) in json::entries(&immutable_fields(&stored.data), "") {
        json::set(class, "", field, value.clone());
    }
}

fn annotations(class: &Value) -> BTreeMap<String, String> {
    BTreeMap::deserialize(json::at(class, ANNOTATIONS)).unwrap_or_default()
}

fn has_choice(annotations: &BTreeMap<String, String>) -> bool {
    DEFAULT_ANNOTATIONS.iter().any(|key| annotations.contains_key(*key))
}

/// Whether [`choose_default`] depends on the other classes.
pub fn asks_for_default(class: &Value, stored: Option<&DynamicObject>) -> bool {
    storage_class::is_default(&annotations(class))
        && !stored.is_some_and(|stored| has_choice(stored.annotations()))
}

/// Sets the default annotations that `class` is applied with.
///
/// A value on the stored class wins. Otherwise the class is default only if its manifest asks and
/// no other is, and no person has unmarked it.
pub fn choose_default(class: &mut Value, stored: Option<&DynamicObject>, other_default: bool) {
    let mut wanted = annotations(class);
    if let Some(stored) = stored
        && has_choice(stored.annotations())
    {
        let is_stated = has_choice(&wanted);
        for key in DEFAULT_ANNOTATIONS {
            // Leaving out an annotation that Plimsoll once applied would remove it.
            let repeat = is_stated || fields::is_applied(stored, ANNOTATIONS, key);
            match stored.annotation(key) {
                Some(value) if repeat => wanted.insert(key.to_owned(), value.to_owned()),
                _ => wanted.remove(key),
            };
        }
    } else if other_default || stored.and_then(|stored| stored.annotation(CHOICE)) == Some("false")
    {
        storage_class::set_default(&mut wanted, false);
    }
    json::set(class, "/metadata", "annotations", Value::from_iter(wanted));
}

/// `manifest` under a made-up name, for a dry run that shows what the API server would make of it.
pub fn trial(name: &str, manifest: &Value) -> Value {
    let mut trial = manifest.clone();
    json::remove(&mut trial, "/metadata", "name");
    json::set(&mut trial, "/metadata", "generateName", format!("{name}-"));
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
    pub fn of(live: &DynamicObject, rivals: BTreeSet<String>) -> Self {
        let is_theirs = |pointer, key: &str| {
            DEFAULT_ANNOTATIONS.contains(&key) || !fields::is_applied(live, pointer, key)
        };
        let theirs = |pointer, all: &BTreeMap<String, String>| {
            all.clone().into_iter().filter(|(key, _)| is_theirs(pointer, key)).collect()
        };
        let is_editable =
            |key: &str| storage_class::immutable().iter().all(|(field, _)| *field != key);
        Self {
            name: live.name_any(),
            uid: live.uid().unwrap_or_default(),
            labels: theirs(LABELS, live.labels()),
            annotations: theirs(ANNOTATIONS, live.annotations()),
            fields: json::entries(&live.data, "")
                .filter(|(key, _)| is_editable(key) && is_theirs("", key))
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
        let (labels, annotations) = (Some(self.labels.clone()), Some(annotations));
        let field = |(name, json): (_, &String)| (name, json.parse::<Value>().unwrap_or_default());
        let old = DynamicObject {
            types: None,
            metadata: ObjectMeta { labels, annotations, ..ObjectMeta::default() },
            data: self.fields.iter().map(field).collect(),
        };
        let mut class = class.clone();
        choose_default(&mut class, Some(&old), !rivals.is_empty());
        let mut restored = json!(old);
        json_patch::merge(&mut restored, &class);
        json::set(&mut restored, ANNOTATIONS, REPLACES, self.uid.as_str());
        restored
    }
}
