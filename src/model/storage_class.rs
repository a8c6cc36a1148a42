//! What makes a StorageClass the default, and which class a claim names.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::Deserialize;
use serde_json::{Value, json};

use super::meta::Meta;

pub const IS_DEFAULT: &str = "storageclass.kubernetes.io/is-default-class";
pub const IS_DEFAULT_BETA: &str = "storageclass.beta.kubernetes.io/is-default-class";
/// Kubernetes honours either, when it is exactly `true`.
pub const DEFAULT_ANNOTATIONS: [&str; 2] = [IS_DEFAULT, IS_DEFAULT_BETA];

/// On a class: a person last made it default (`true`) or not default (`false`).
pub const CHOICE: &str = "plimsoll.dev/default-choice";
/// On a class: it asked to be default and was refused.
pub const DEMOTED: &str = "plimsoll.dev/demoted";
/// On a new class: the UID of the class that was deleted to make way for it, and whose standing
/// it keeps.
pub const REPLACES: &str = "plimsoll.dev/replaces";
/// On a Namespace: the class for its claims that name none.
pub const NAMESPACE_DEFAULT: &str = "plimsoll.dev/default-storage-class";
/// On a claim: the old way to name a class, which still wins over the field.
pub const CLAIM_CLASS_BETA: &str = "volume.beta.kubernetes.io/storage-class";

type Annotations = BTreeMap<String, String>;

pub fn is_default(annotations: &Annotations) -> bool {
    DEFAULT_ANNOTATIONS.iter().any(|key| annotations.get(*key).is_some_and(|value| value == "true"))
}

/// Edits a class's annotations as little as it takes.
pub fn set_default(annotations: &mut Annotations, default: bool) {
    if is_default(annotations) == default {
        return;
    }
    // Those that are there come first: a manifest can take back only the annotation that it has.
    let (from, to) = if default { ("false", "true") } else { ("true", "false") };
    for key in DEFAULT_ANNOTATIONS {
        if let Some(value) = annotations.get_mut(key).filter(|value| *value == from) {
            to.clone_into(value);
        }
    }
    if default && !is_default(annotations) {
        annotations.insert(IS_DEFAULT.to_owned(), "true".to_owned());
    }
}

/// Whether a person last made the class default or not, if one has.
pub fn choice(class: &Meta) -> Option<bool> {
    class.annotation(CHOICE)?.parse().ok()
}

/// The fields that the API server refuses to change, each with the value that it has when absent.
pub fn immutable() -> [(&'static str, Value); 4] {
    [
        ("provisioner", json!("")),
        ("parameters", json!({})),
        ("reclaimPolicy", json!("Delete")),
        ("volumeBindingMode", json!("Immediate")),
    ]
}

/// The immutable fields of `class`, with their defaults.
pub fn immutable_fields(class: &Value) -> Value {
    let stated = |field| class.get(field).filter(|value| !value.is_null()).cloned();
    immutable()
        .into_iter()
        .map(|(field, default)| (field, stated(field).unwrap_or(default)))
        .collect()
}

/// What is kept of a StorageClass.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Class {
    pub name: String,
    pub created: Option<Timestamp>,
    pub default: bool,
    pub demoted: bool,
}

impl From<&Meta> for Class {
    fn from(meta: &Meta) -> Self {
        Self {
            name: meta.name.clone(),
            created: meta.creation_timestamp,
            default: is_default(&meta.annotations),
            demoted: meta.annotation(DEMOTED) == Some("true"),
        }
    }
}

/// The default that Kubernetes gives to claims: the newest, then the first by name.
pub fn in_effect<'a>(classes: impl IntoIterator<Item = &'a Class>) -> Option<&'a Class> {
    classes
        .into_iter()
        .filter(|class| class.default)
        .min_by_key(|class| (Reverse(class.created), &class.name))
}

/// A PersistentVolumeClaim, as far as its class goes.
#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub struct Claim {
    pub metadata: Meta,
    pub spec: ClaimSpec,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ClaimSpec {
    pub storage_class_name: Option<String>,
    pub volume_name: Option<String>,
}

impl Claim {
    /// `Some("")` asks for a volume of no class, and `None` for the default.
    pub fn class(&self) -> Option<&str> {
        self.metadata.annotation(CLAIM_CLASS_BETA).or(self.spec.storage_class_name.as_deref())
    }

    pub fn names_its_volume(&self) -> bool {
        self.spec.volume_name.as_ref().is_some_and(|name| !name.is_empty())
    }
}
