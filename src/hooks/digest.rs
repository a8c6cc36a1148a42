//! What is kept of a ConfigMap or Secret, and the hash that library-go gives it.

use std::collections::BTreeMap;
use std::fmt;

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE;
use serde::Deserialize;
use serde_json::json;
use serde_json::value::RawValue;
use sha2::{Digest as _, Sha256};

use crate::config::variables::is_variable_name;
use crate::model::Key;
use crate::model::json::{self, DecodeError};
use crate::model::meta::null_as_default;
use crate::model::resource::{CONFIG_MAPS, Resource, SECRETS};

pub const ANNOTATION_PREFIX: &str = "operator.openshift.io/dep-";
pub const CA_BUNDLE_KEY: &str = "ca-bundle.crt";
const LONGEST_ANNOTATION: usize = 63;
/// Room for some dozens of image names.
const MAX_KEPT_BYTES: usize = 8 << 10;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum SourceKind {
    ConfigMap,
    Secret,
}

/// A ConfigMap or Secret that a workload refers to.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Source {
    pub kind: SourceKind,
    pub key: Key,
}

/// All that the hooks need of a source. Of a Secret, that is its hash alone.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Digest {
    pub hash: String,
    pub has_ca_bundle: bool,
    /// `None` for a Secret, and where [`bounded`](Self::bounded) has dropped them.
    pub variables: Option<BTreeMap<String, String>>,
}

impl SourceKind {
    pub fn resource(self) -> &'static Resource {
        match self {
            Self::ConfigMap => CONFIG_MAPS,
            Self::Secret => SECRETS,
        }
    }
}

impl Source {
    /// The annotation that carries its hash.
    pub fn annotation(&self) -> String {
        let suffix = match self.kind {
            SourceKind::ConfigMap => "configmap",
            SourceKind::Secret => "secret",
        };
        let name = format!("{}.{}.{suffix}", self.key.namespace, self.key.name);
        let fits = ANNOTATION_PREFIX.len() + name.len() <= LONGEST_ANNOTATION;
        let mut annotation = ANNOTATION_PREFIX.to_owned()
            + &if fits { name } else { hex::encode(Sha256::digest(name)) };
        annotation.truncate(LONGEST_ANNOTATION);
        annotation
    }
}

impl Digest {
    pub fn of(kind: SourceKind, object: &RawValue) -> Result<Self, DecodeError> {
        #[derive(Default, Deserialize)]
        #[serde(default, rename_all = "camelCase")]
        struct Contents {
            /// A Secret's values stay in base64, which is how Go's encoder writes bytes.
            #[serde(deserialize_with = "null_as_default")]
            data: BTreeMap<String, Option<String>>,
            #[serde(deserialize_with = "null_as_default")]
            binary_data: BTreeMap<String, String>,
        }

        let Contents { data, binary_data } = json::decode(object)?;
        let mut data: BTreeMap<_, _> =
            data.into_iter().map(|(key, value)| (key, value.unwrap_or_default())).collect();
        let mut encoded = as_go_encodes(&data);
        // library-go misses a change of binaryData. Without any, the hash stays the same as its.
        if !binary_data.is_empty() {
            encoded += &as_go_encodes(&binary_data);
        }
        let hash = URL_SAFE.encode(fnv1(&encoded).to_be_bytes());
        if kind == SourceKind::Secret {
            return Ok(Self { hash, ..Self::default() });
        }
        let has_ca_bundle = data.contains_key(CA_BUNDLE_KEY);
        data.retain(|name, _| is_variable_name(name));
        Ok(Self { hash, has_ca_bundle, variables: Some(data) })
    }

    /// Drops variables that are too large to keep: a tenant chooses both the sources and their size.
    #[must_use]
    pub fn bounded(mut self) -> Self {
        let entries = self.variables.iter().flatten();
        let sizes =
            entries.map(|(name, value)| size_of::<[String; 2]>() + name.len() + value.len());
        if sizes.sum::<usize>() > MAX_KEPT_BYTES {
            self.variables = None;
        }
        self
    }
}

/// Go's `json.Encoder` differs from serde's only in escaping these five characters.
fn as_go_encodes(data: &BTreeMap<String, String>) -> String {
    if data.is_empty() {
        return "null\n".to_owned();
    }
    ['<', '>', '&', '\u{2028}', '\u{2029}']
        .into_iter()
        .fold(format!("{}\n", json!(data)), |json, c| {
            json.replace(c, &format!("\\u{:04x}", u32::from(c)))
        })
}

/// 32-bit FNV-1, not the commoner FNV-1a.
pub fn fnv1(text: &str) -> u32 {
    text.bytes()
        .fold(0x811c_9dc5, |hash: u32, byte| hash.wrapping_mul(0x0100_0193) ^ u32::from(byte))
}

impl fmt::Display for SourceKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.resource().kind)
    }
}

impl fmt::Display for Source {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.kind, self.key.name)
    }
}
