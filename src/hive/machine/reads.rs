//! What the machine can ask about the cluster, and the answers so far.

use std::collections::HashMap;

use serde_json::Value;

use crate::model::ObjectId;
use crate::model::resource::{CLUSTER_DEPLOYMENTS, CLUSTER_PROVISIONS};

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Query {
    /// The object at this address, if there is one.
    Object(ObjectId),
    /// The objects of this kind and namespace that are labelled with this ClusterDeployment name.
    Labelled(ObjectId),
    /// Whether this release image is properly signed.
    Signature(String),
}

/// The answers to queries. They include Secrets, so they last for one pass and cannot be printed.
#[derive(Default)]
pub struct Reads {
    objects: HashMap<Query, Vec<Value>>,
    signatures: HashMap<String, Result<(), String>>,
}

impl Reads {
    pub fn learn(&mut self, query: Query, found: Vec<Value>) {
        self.objects.insert(query, found);
    }

    /// Records that `image` may be used, or why not.
    pub fn learn_signature(&mut self, image: String, verdict: Result<(), String>) {
        self.signatures.insert(image, verdict);
    }

    /// Drops what a write to `written` has made stale. The ClusterDeployment goes too, so that
    /// a pause or a deletion is noticed between any two writes, and with it the provisions,
    /// which must never be older than the status that counts them.
    pub fn forget(&mut self, written: &ObjectId) {
        self.objects.retain(|query, _| match query {
            Query::Object(address) => {
                address != written
                    && !address.is(CLUSTER_DEPLOYMENTS)
                    && !address.is(CLUSTER_PROVISIONS)
            }
            Query::Labelled(_) | Query::Signature(_) => false,
        });
    }

    pub(super) fn found(&self, query: &Query) -> Option<&[Value]> {
        self.objects.get(query).map(Vec::as_slice)
    }

    pub(super) fn signature(&self, image: &str) -> Option<&Result<(), String>> {
        self.signatures.get(image)
    }
}
