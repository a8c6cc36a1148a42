//! Hive's resources, as far as Plimsoll reads them, and the conventions they share.
//!
//! These are views for reading. Unknown fields are dropped and absent ones take their zero
//! value, as in Hive's own Go types, so a view is never written back whole.

pub mod cluster_deployment;
pub mod duration;
pub mod keys;
pub mod platform;
pub mod pools;
pub mod related;

use jiff::Timestamp;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::Value;

pub use cluster_deployment::ClusterDeployment;

use crate::model::json::{DecodeError, decode_value};

/// Whether a label or annotation value switches something on, by Go's `strconv.ParseBool`.
pub fn truthy(value: &str) -> bool {
    matches!(value, "1" | "t" | "T" | "true" | "TRUE" | "True")
}

/// Reads a view of `object`. A null field is an absent one, as it is to the API server.
pub fn read<T: DeserializeOwned>(object: &Value) -> Result<T, DecodeError> {
    // Stored objects have no nulls, and are read without a copy.
    T::deserialize(object).or_else(|_| decode_value(&without_nulls(object)))
}

/// A copy of `value` with every null field left out.
pub fn without_nulls(value: &Value) -> Value {
    match value {
        Value::Object(fields) => fields
            .iter()
            .filter(|(_, field)| !field.is_null())
            .map(|(key, field)| (key.clone(), without_nulls(field)))
            .collect(),
        Value::Array(items) => items.iter().map(without_nulls).collect(),
        scalar => scalar.clone(),
    }
}

/// A reference to an object by name.
#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize, Serialize)]
#[serde(default)]
pub struct NameRef {
    pub name: String,
}

/// The name in an optional reference, unless it is absent or empty.
pub fn name_of(reference: Option<&NameRef>) -> Option<&str> {
    reference.map(|reference| reference.name.as_str()).filter(|name| !name.is_empty())
}

/// A condition, in the shape that all of Hive's resources use.
#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Condition {
    #[serde(rename = "type")]
    pub kind: String,
    pub status: ConditionStatus,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub reason: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub message: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub last_probe_time: Option<Timestamp>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub last_transition_time: Option<Timestamp>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, Serialize)]
pub enum ConditionStatus {
    True,
    False,
    #[default]
    #[serde(other)]
    Unknown,
}

/// A ClusterImageSet: a name for a release image.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct ClusterImageSet {
    pub spec: ClusterImageSetSpec,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ClusterImageSetSpec {
    pub release_image: String,
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn only_the_six_spellings_of_true_are_truthy() {
        for value in ["1", "t", "T", "true", "TRUE", "True"] {
            assert!(truthy(value), "{value}");
        }
        for value in ["", "yes", "on", "tRUE", " true", "0", "false"] {
            assert!(!truthy(value), "{value}");
        }
    }

    #[test]
    fn a_null_block_is_absent_and_an_empty_one_is_present() {
        let object = json!({"spec": {"baseDomain": null, "platform": {"aws": null, "none": {}}}});
        let deployment: ClusterDeployment = read(&object).unwrap();
        assert_eq!(deployment.spec.platform.label(), "none-platform");
    }

    #[test]
    fn a_wrong_type_is_reported_with_its_path() {
        let object = json!({"spec": {"platform": {"aws": {"region": 7}}}});
        let error = read::<ClusterDeployment>(&object).unwrap_err();
        assert_eq!(error.field, "spec.platform.aws.region");
    }
}
