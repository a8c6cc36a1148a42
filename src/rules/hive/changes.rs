//! Finds what an update changes in the parts of `spec` that are meant to stay as they were created.
//!
//! Hive compares Go values, and its clients write them back with zero values added or dropped.
//! So two spellings of one Go value are no change, or Hive's own updates would be refused.

use serde::Deserialize;
use serde_json::Value;

use crate::hive::report::Quoted;
use crate::model::json::field;
use crate::model::quantity::Quantity;
use crate::model::text;

const MUTABLE_WITHIN: [&str; 3] = [
    "spec.platform.agentBareMetal.agentSelector",
    "spec.platform.aws.privateLink.additionalAllowedPrincipals",
    "spec.platform.gcp.discardLocalSsdOnHibernate",
];

/// The ends of the paths of blocks that are not pointers in Go, for which absent and `{}` are the same.
const NEVER_ABSENT: [&str; 8] = [
    ".aws.rootVolume",
    ".credentialsSecretRef",
    ".nutanix.certificatesSecretRef",
    ".prismElement.endpoint",
    ".osDisk",
    ".nodeNetworking.external",
    ".nodeNetworking.internal",
    TAGS,
];

/// The one map with keys of the user's choosing, where an empty value is still an entry.
const TAGS: &str = "spec.platform.aws.userTags";

/// Paths that contain one of these may hold a credential.
const SECRET: [&str; 3] = [".password", ".installerEnv", ".externalID"];

pub struct FieldChange<'a> {
    pub path: String,
    old: &'a Value,
    new: &'a Value,
}

impl FieldChange<'_> {
    /// `from OLD to NEW`, unless they may be credentials.
    pub fn values(&self) -> Option<String> {
        let is_secret = SECRET.iter().any(|part| self.path.contains(part));
        (!is_secret).then(|| format!("from {} to {}", describe(self.old), describe(self.new)))
    }

    /// Whether it is inside the vSphere block, rather than the coming or going of that block.
    pub fn is_within_vsphere(&self) -> bool {
        self.path.starts_with("spec.platform.vsphere.")
    }
}

/// The differences between two specs under these of their keys.
pub fn between<'a>(old: &'a Value, new: &'a Value, keys: &[&str]) -> Vec<FieldChange<'a>> {
    let mut comparison = Comparison(Vec::new());
    for key in keys {
        comparison.compare(&format!("spec.{key}"), field(old, key), field(new, key));
    }
    comparison.0
}

struct Comparison<'a>(Vec<FieldChange<'a>>);

impl<'a> Comparison<'a> {
    fn compare(&mut self, path: &str, old: &'a Value, new: &'a Value) {
        if old == new || MUTABLE_WITHIN.contains(&path) {
            return;
        }
        let is_block = |value: &Value| {
            value.is_object()
                || (value.is_null() && NEVER_ABSENT.iter().any(|end| path.ends_with(end)))
        };
        match (old, new) {
            (Value::Array(old), Value::Array(new)) if old.len() == new.len() => {
                for (index, (old, new)) in old.iter().zip(new).enumerate() {
                    self.compare(&format!("{path}[{index}]"), old, new);
                }
            }
            _ if is_block(old) && is_block(new) => {
                for key in keys(old).chain(keys(new).filter(|key| old.get(key).is_none())) {
                    let (old, new, key) =
                        (field(old, key), field(new, key), text::clipped(key, 128));
                    if path != TAGS {
                        self.compare(&format!("{path}.{key}"), old, new);
                    } else if old != new {
                        self.0.push(FieldChange { path: format!("{path}[{key}]"), old, new });
                    }
                }
            }
            _ if path.ends_with(".diskSize")
                && quantity(old).is_some_and(|it| Some(it) == quantity(new)) => {}
            _ if is_zero(path, old) && is_zero(path, new) => {}
            _ => self.0.push(FieldChange { path: path.to_owned(), old, new }),
        }
    }
}

fn keys(block: &Value) -> impl Iterator<Item = &String> {
    block.as_object().into_iter().flat_map(serde_json::Map::keys)
}

/// Go writes `1024Mi` back as `1Gi`.
fn quantity(value: &Value) -> Option<Quantity> {
    Quantity::deserialize(value).ok()
}

fn is_zero(path: &str, value: &Value) -> bool {
    match value {
        Value::Null => true,
        Value::Bool(flag) => !flag,
        Value::Number(number) => number.as_i64() == Some(0),
        // Go writes the zero quantity as "0".
        Value::String(text) => {
            text.is_empty() || (text == "0" && path.ends_with("resourceFieldRef.divisor"))
        }
        Value::Array(items) => items.is_empty(),
        Value::Object(_) => false,
    }
}

fn describe(value: &Value) -> String {
    match value {
        Value::Null => "unset".to_owned(),
        Value::Bool(_) | Value::Number(_) => value.to_string(),
        Value::String(text) => Quoted(text).to_string(),
        Value::Array(items) => text::count(items.len(), "item"),
        Value::Object(_) => "set".to_owned(),
    }
}
