//! Verifies that an OpenShift release image is signed, without contacting its registry.
//!
//! A ConfigMap names [`keyring`]s and [`store`]s. The stores are searched by the image's
//! [`digest`] for signed messages ([`blob`]), and the image is trusted once every keyring has
//! signed one whose [`payload`] names that digest. Stores are not trusted: whatever they send is
//! bounded in size and time.

mod blob;
mod config_map;
mod digest;
mod keyring;
mod payload;
mod search;
mod store;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, VecDeque};
use std::fmt;
use std::time::Duration;

use futures::StreamExt;
use jiff::Timestamp;
use parking_lot::Mutex;
use serde::Serialize;

pub use self::config_map::{Loaded, Untrusted, fold, load};
use self::digest::Digest;
use self::keyring::Keyring;
use self::search::Search;
use self::store::{Fetcher, Store};

pub const KEYRING_PREFIX: &str = "verifier-public-key-";
pub const STORE_PREFIX: &str = "store-";
const CACHED_DIGESTS: usize = 64;

/// Why a ConfigMap gives no verifier.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum ConfigError {
    #[error("it names no signature store; add a key {STORE_PREFIX}NAME with a URL")]
    NoStore,
    #[error("it holds no keyring; add a key {KEYRING_PREFIX}NAME with an OpenPGP public key")]
    NoKeyring,
    #[error("{0} is not an http, https or file URL")]
    BadStore(String),
    #[error("{0} is not an OpenPGP public keyring; fill it from `gpg --export --armor`")]
    BadKeyring(String),
}

/// Why an image is not trusted.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum VerifyError {
    #[error(
        "only an image named by digest can be verified; write REPOSITORY@sha256:... in place of a tag"
    )]
    NoDigest,
    #[error("what follows the image's @ is not a digest; write sha256: and 64 hex digits")]
    BadDigest,
    #[error("{digest} has no good signature from {} ({})", keyrings.join(", "), causes.join("; "))]
    Unsigned { digest: String, keyrings: Vec<String>, causes: Vec<String> },
}

/// The key with which one keyring vouches for an image.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Signer {
    /// The keyring's key in the ConfigMap.
    pub keyring: String,
    pub fingerprint: String,
    /// When the signature lapses, if it does.
    expires: Option<Timestamp>,
}

/// One version of the ConfigMap, with the digests verified under it.
pub struct Verifier {
    keyrings: Vec<Keyring>,
    stores: Vec<Store>,
    ignored_keys: Vec<String>,
    fetcher: Fetcher,
    /// Oldest first. Failures are not kept, so a late signature or a repaired store counts at once.
    verified: Mutex<VecDeque<(Digest, Vec<Signer>)>>,
}

/// Leaves out the stores, whose URLs can hold passwords.
impl fmt::Debug for Verifier {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Verifier").finish_non_exhaustive()
    }
}

impl Verifier {
    /// Reads the ConfigMap's `data`.
    pub fn load(data: &BTreeMap<String, String>) -> Result<Self, ConfigError> {
        let (mut keyrings, mut stores, mut ignored_keys) = (Vec::new(), Vec::new(), Vec::new());
        for (key, value) in data {
            if key.starts_with(KEYRING_PREFIX) {
                keyrings.push(
                    Keyring::parse(key, value)
                        .ok_or_else(|| ConfigError::BadKeyring(key.clone()))?,
                );
            } else if key.starts_with(STORE_PREFIX) {
                stores.push(
                    Store::parse(key, value).ok_or_else(|| ConfigError::BadStore(key.clone()))?,
                );
            } else {
                ignored_keys.push(key.clone());
            }
        }
        if stores.is_empty() {
            return Err(ConfigError::NoStore);
        }
        if keyrings.is_empty() {
            return Err(ConfigError::NoKeyring);
        }
        Ok(Self {
            keyrings,
            stores,
            ignored_keys,
            fetcher: Fetcher::default(),
            verified: Mutex::default(),
        })
    }

    /// The keys of the ConfigMap that are neither keyrings nor stores.
    pub fn ignored_keys(&self) -> &[String] {
        &self.ignored_keys
    }

    /// Searches all stores at once, for at most `timeout`, until every keyring has a signer.
    pub async fn verify(&self, image: &str, timeout: Duration) -> Result<Vec<Signer>, VerifyError> {
        let digest = Digest::of_image(image)?;
        let now = Timestamp::now();
        if let Some(signers) = self.recall(&digest, now) {
            return Ok(signers);
        }

        let mut search = Search::new(&digest, &self.keyrings, &self.stores, now);
        let answers = self.stores.iter().map(|store| store.answers(&digest, &self.fetcher).boxed());
        let mut answers =
            futures::stream::select_all(answers).take_until(tokio::time::sleep(timeout)).boxed();
        while !search.is_satisfied()
            && let Some(answer) = answers.next().await
        {
            search.record(answer);
        }
        let signers = search.finish()?;
        self.remember(digest.clone(), signers.clone());
        Ok(signers)
    }

    fn recall(&self, digest: &Digest, now: Timestamp) -> Option<Vec<Signer>> {
        let verified = self.verified.lock();
        let (_, signers) = verified.iter().find(|(known, _)| known == digest)?;
        signers
            .iter()
            .all(|signer| signer.expires.is_none_or(|expiry| now <= expiry))
            .then(|| signers.clone())
    }

    fn remember(&self, digest: Digest, signers: Vec<Signer>) {
        let mut verified = self.verified.lock();
        verified.retain(|(known, _)| *known != digest);
        if verified.len() == CACHED_DIGESTS {
            verified.pop_front();
        }
        verified.push_back((digest, signers));
    }
}
