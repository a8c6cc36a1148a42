//! Decoding JSON into typed views, with errors that name the field and quote no value.

mod untyped;

use serde::Deserialize;
use serde_json::Value;
use serde_json::value::RawValue;

pub use self::untyped::{
    ANNOTATIONS, LABELS, at, digest, entries, entry, field, items, remove, set, text,
};

/// Why an object does not have the shape that a view expects.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{field}: {cause}")]
pub struct DecodeError {
    pub field: String,
    pub cause: String,
    /// The JSON itself was refused, for its nesting, rather than found to be of another shape.
    pub malformed: bool,
}

impl From<serde_path_to_error::Error<serde_json::Error>> for DecodeError {
    fn from(error: serde_path_to_error::Error<serde_json::Error>) -> Self {
        let (field, error) = (error.path().to_string(), error.inner());
        Self { field, cause: cause(error), malformed: error.is_syntax() }
    }
}

pub fn decode<'a, T: Deserialize<'a>>(json: &'a RawValue) -> Result<T, DecodeError> {
    // Tracking the path is slow, so it is done only to explain a failure.
    serde_json::from_str(json.get()).or_else(|_| {
        let mut text = serde_json::Deserializer::from_str(json.get());
        Ok(serde_path_to_error::deserialize(&mut text)?)
    })
}

/// As [`decode`], for JSON that is already parsed.
pub fn decode_value<'a, T: Deserialize<'a>>(json: &'a Value) -> Result<T, DecodeError> {
    T::deserialize(json).or_else(|_| Ok(serde_path_to_error::deserialize(json)?))
}

/// serde says `invalid type: string "VALUE", expected X at line 1 column 2`. Keep `expected X`.
pub fn cause(error: &serde_json::Error) -> String {
    let message = error.to_string();
    let message = message.rsplit_once(" at line ").map_or(&*message, |(message, _)| message);
    match message.rsplit_once(", expected ") {
        Some((found, "a string"))
            if ["boolean", "integer", "floating point"]
                .iter()
                .any(|scalar| found.starts_with(&format!("invalid type: {scalar}"))) =>
        {
            "expected a string; put the value in quotes".to_owned()
        }
        Some((_, expected)) => format!("expected {expected}"),
        None if message.starts_with("recursion limit") => {
            "nested more than 128 levels deep".to_owned()
        }
        None => message.to_owned(),
    }
}

#[cfg(test)]
pub fn raw(value: &Value) -> Box<RawValue> {
    serde_json::value::to_raw_value(value).unwrap()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::model::meta::MetaOnly;

    #[test]
    fn an_error_names_the_field_and_not_the_value() {
        let error =
            decode::<MetaOnly>(&raw(&json!({"metadata": {"labels": "hunter2"}}))).unwrap_err();
        assert_eq!(error.to_string(), "metadata.labels: expected a map");
    }
}
