//! Compact forms of an object's uid and resource version. The ledger keeps 100,000 of each.

use std::fmt;

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

/// A short digest of `text` that every replica and every release computes alike.
pub fn fingerprint(text: &str) -> u64 {
    // 48 bits pass through any JSON tool unchanged.
    Sha256::digest(text).iter().take(6).fold(0, |bits, &byte| bits << 8 | u64::from(byte))
}

/// Tells an object from an earlier one of the same name. Objects in files may have none.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Uid(u64);

impl Uid {
    pub fn of(uid: &str) -> Self {
        Self(if uid.is_empty() { 0 } else { fingerprint(uid) })
    }

    /// Whether the two can be one object.
    pub fn matches(self, other: Self) -> bool {
        self == other || self.0 == 0 || other.0 == 0
    }
}

/// A resource version. Within one resource a later write has a higher one; zero is unknown.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize,
)]
pub struct Version(u64);

impl Version {
    pub fn of(resource_version: &str) -> Self {
        Self(resource_version.parse().unwrap_or(0))
    }

    pub fn is_known(self) -> bool {
        self.0 != 0
    }
}

impl fmt::Display for Version {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}
