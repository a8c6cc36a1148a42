//! The ConfigMap that names keyrings and stores, as a verifier.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::Deserialize;
use serde_json::value::RawValue;

use super::{ConfigError, Verifier, VerifyError};
use crate::model::Key;
use crate::model::change::{Change, Table};
use crate::model::json::{self, DecodeError};
use crate::model::meta::null_as_default;

/// What a ConfigMap comes to. A broken one replaces a good one, so verification fails closed.
pub type Loaded = Result<Arc<Verifier>, ConfigError>;

#[derive(Debug, thiserror::Error)]
pub enum Untrusted {
    /// No image would pass.
    #[error("no release can be verified, as ConfigMap {key} is unusable: {cause}")]
    Setup { key: Key, cause: String },
    #[error(transparent)]
    Image(#[from] VerifyError),
}

#[derive(Deserialize)]
struct ConfigMap {
    #[serde(default, deserialize_with = "null_as_default")]
    data: BTreeMap<String, String>,
}

/// Keeps a verifier for each version of a watched ConfigMap. What an older one verified goes with it.
pub fn fold(change: Change<&RawValue>, verifiers: &mut Table<Loaded>) -> Result<(), DecodeError> {
    change.try_map(load)?.fold_into(verifiers);
    Ok(())
}

pub fn load(object: &RawValue) -> Result<Loaded, DecodeError> {
    let ConfigMap { data } = json::decode(object)?;
    Ok(Verifier::load(&data).map(Arc::new).inspect(|verifier| {
        for key in verifier.ignored_keys() {
            tracing::warn!(key, "ignored a key of the release verification ConfigMap: it is neither a keyring nor a store");
        }
    }))
}
