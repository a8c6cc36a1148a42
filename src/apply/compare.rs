//! Compares objects as the API server would, once it has decoded them and filled in defaults.
//!
//! Where that would take a kind's schema, two spellings count as different. So an update may be
//! judged that changes nothing, but no change goes unjudged.

use std::borrow::Cow;

use serde_json::Value;

use crate::model::json::{self, field};
use crate::model::quantity;

/// Maps and structs for which `{}` is the same as absent. That is not so for a selector or a volume.
const NEVER_NIL: [&str; 11] = [
    "annotations",
    "binaryData",
    "data",
    "labels",
    "limits",
    "matchLabels",
    "metadata",
    "nodeSelector",
    "parameters",
    "requests",
    "resources",
];

/// The key of a value and that of its parent. The items of a list are under the list's.
#[derive(Clone, Copy, Default)]
struct Place<'a> {
    parent: &'a str,
    key: &'a str,
}

pub fn is_same(old: &Value, new: &Value) -> bool {
    difference("", old, new).is_none()
}

/// The path from `key` to the first field that differs between two of its values.
pub fn difference(key: &str, old: &Value, new: &Value) -> Option<String> {
    Some(format!("{key}{}", Place { parent: "", key }.difference(old, new)?))
}

/// Whether `stored` has all of `wanted`, zero values aside. It may have more fields, but no more items.
pub fn covers(stored: &Value, wanted: &Value) -> bool {
    Place::default().covers(stored, wanted)
}

/// What Go leaves out when it writes a field that is no pointer.
pub fn is_zero(value: &Value) -> bool {
    match value {
        Value::Null | Value::Bool(false) => true,
        Value::Bool(true) => false,
        Value::Number(number) => number.as_i64() == Some(0),
        Value::String(text) => text.is_empty(),
        Value::Array(items) => items.is_empty(),
        Value::Object(fields) => fields.values().all(Value::is_null),
    }
}

impl<'a> Place<'a> {
    fn below(self, key: &'a str) -> Self {
        Self { parent: self.key, key }
    }

    fn difference(self, old: &'a Value, new: &'a Value) -> Option<String> {
        if self.is_default(old) && self.is_default(new) {
            return None;
        }
        let is_map =
            |value: &Value| value.is_object() || value.is_null() && NEVER_NIL.contains(&self.key);
        match (old, new) {
            (Value::Array(old), Value::Array(new)) if old.len() == new.len() => {
                let mut pairs = old.iter().zip(new).enumerate();
                pairs.find_map(|(at, (old, new))| {
                    Some(format!("[{at}]{}", self.difference(old, new)?))
                })
            }
            _ if is_map(old) && is_map(new) => {
                let removed = json::entries(old, "").filter(|(key, _)| new.get(key).is_none());
                json::entries(new, "").chain(removed).find_map(|(key, _)| {
                    let rest = self.below(key).difference(field(old, key), field(new, key))?;
                    Some(format!(".{key}{rest}"))
                })
            }
            _ => (!self.is_same_scalar(old, new)).then(String::new),
        }
    }

    fn covers(self, stored: &Value, wanted: &'a Value) -> bool {
        match (stored, wanted) {
            (Value::Null, _) => is_zero(wanted),
            (_, Value::Null) => true,
            (Value::Array(stored), Value::Array(wanted)) => {
                stored.len() == wanted.len()
                    && stored.iter().zip(wanted).all(|(stored, wanted)| self.covers(stored, wanted))
            }
            (Value::Object(_), Value::Object(wanted)) => wanted
                .iter()
                .all(|(key, wanted)| self.below(key).covers(field(stored, key), wanted)),
            _ => self.is_same_scalar(stored, wanted),
        }
    }

    /// Whether the value means what an absent one does. These are the defaults of the storage kinds,
    /// and those that a merge can drop.
    fn is_default(self, value: &Value) -> bool {
        match (self.parent, self.key) {
            _ if value.is_null() || value.as_array().is_some_and(Vec::is_empty) => true,
            ("", "reclaimPolicy") => value == "Delete",
            ("", "volumeBindingMode") => value == "Immediate",
            ("spec" | "", "volumeMode") => value == "Filesystem",
            ("spec", "podManagementPolicy") => value == "" || value == "OrderedReady",
            ("volumeClaimTemplates", "apiVersion" | "kind") => true,
            ("volumeClaimTemplates", "status") => {
                is_zero(value) || field(value, "phase") == "Pending"
            }
            ("dataSource" | "dataSourceRef", "apiGroup")
            | ("spec", "volumeName")
            | ("metadata", "namespace" | "generateName") => value == "",
            ("strategy", "rollingUpdate") => json::entries(value, "").all(|(_, it)| it == "25%"),
            _ => false,
        }
    }

    fn is_same_scalar(self, a: &Value, b: &Value) -> bool {
        fn text(value: &Value) -> Cow<'_, str> {
            value.as_str().map_or_else(|| value.to_string().into(), Cow::from)
        }
        let is_quantity = matches!(self.parent, "requests" | "limits" | "capacity" | "hard")
            || matches!(self.key, "sizeLimit" | "capacity" | "maximumVolumeSize");
        a == b || is_quantity && quantity::are_equal(&text(a), &text(b))
    }
}
