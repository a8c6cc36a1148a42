//! Claims and pods, and what the ledger reads of the metadata of both.

mod claim;
mod pod;

use jiff::Timestamp;
use serde::Deserialize;
use serde::de::IgnoredAny;

pub use self::claim::{Claim, DataSource};
pub use self::pod::{Pod, PodClaim, Refusal};
use super::identity::{Uid, Version};
use crate::model::meta::null_as_default;

/// The annotation by which a scheduler tells the provisioner where to make a claim's volume.
pub const SELECTED_NODE: &str = "volume.kubernetes.io/selected-node";
/// On a pod, how often Plimsoll has asked the scheduler to try it again.
pub const RETRIES: &str = "plimsoll.dev/scheduling-retries";
/// How the extender starts each of its reasons, which the scheduler copies to the pod.
pub const EXTENDER_MARK: &str = "plimsoll: ";

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct WireMeta {
    name: Option<String>,
    generate_name: Option<String>,
    uid: Option<String>,
    resource_version: Option<String>,
    creation_timestamp: Option<Timestamp>,
    deletion_timestamp: Option<IgnoredAny>,
    #[serde(deserialize_with = "null_as_default")]
    annotations: Annotations,
    #[serde(deserialize_with = "null_as_default")]
    owner_references: Vec<OwnerReference>,
}

impl WireMeta {
    fn identity(&self) -> (Uid, Version) {
        let uid = Uid::of(self.uid.as_deref().unwrap_or_default());
        (uid, Version::of(self.resource_version.as_deref().unwrap_or_default()))
    }
}

#[derive(Default, Deserialize)]
struct Annotations {
    #[serde(rename = "volume.kubernetes.io/selected-node")]
    selected_node: Option<Box<str>>,
    #[serde(rename = "volume.beta.kubernetes.io/storage-class")]
    class: Option<Box<str>>,
    #[serde(rename = "plimsoll.dev/scheduling-retries")]
    retries: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct OwnerReference {
    pub kind: String,
    pub name: Box<str>,
    uid: String,
}

fn present(text: Option<Box<str>>) -> Option<Box<str>> {
    text.filter(|text| !text.is_empty())
}
