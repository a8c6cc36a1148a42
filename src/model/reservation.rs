//! A promise that holds across replicas, as its Lease stores it.

use serde::de::DeserializeOwned;
use serde_json::value::RawValue;

use super::json::{self, DecodeError};
use super::meta::MetaOnly;

/// The name of both the label that marks such a Lease and the annotation that holds its JSON.
pub const MARK: &str = "plimsoll.dev/reservation";
pub const LABEL_SELECTOR: &str = "plimsoll.dev/reservation=true";

/// A reservation as it was read.
#[derive(Clone, Debug, Default)]
pub struct Reservation {
    pub content: Option<String>,
    /// `None` if its Lease does not exist.
    pub version: Option<String>,
}

impl Reservation {
    pub fn of(lease: &RawValue) -> Result<Self, DecodeError> {
        let MetaOnly { mut metadata } = json::decode(lease)?;
        Ok(Self {
            content: metadata.annotations.remove(MARK),
            version: Some(metadata.resource_version),
        })
    }

    pub fn decode<T: DeserializeOwned>(&self) -> Result<T, DecodeError> {
        serde_json::from_str(self.content.as_deref().unwrap_or_default()).map_err(|error| {
            DecodeError {
                field: "metadata.annotations".to_owned(),
                cause: json::cause(&error),
                malformed: false,
            }
        })
    }
}
