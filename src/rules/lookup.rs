//! What a rule can ask for beyond the snapshot.

use std::collections::HashMap;
use std::sync::Arc;

use serde_json::value::RawValue;

use crate::hooks::{Digest, Source};
use crate::model::reservation::Reservation;
use crate::model::resource::Resource;
use crate::model::{Key, Selection};
use crate::signature::{Signer, Untrusted};

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Lookup {
    Object(&'static Resource, Key),
    List(&'static Resource, Selection),
    /// Those objects of a resource that need the CSI driver of this name.
    DriverUsers(&'static Resource, String),
    /// A ConfigMap or Secret, as the snapshot would keep it.
    Digest(Source),
    Reservation(String),
    /// A moment for the watch to bring a pod that uses this claim. The answer is in the snapshot.
    PodOfClaim(Key),
    /// Whether an image is signed, by the ConfigMap of this name in Plimsoll's namespace.
    Signature {
        config_map: String,
        image: String,
    },
}

impl Lookup {
    /// A verb and a noun. They name no object, as a name may come from a request's content.
    pub fn in_general(&self) -> (&'static str, &'static str) {
        match self {
            Self::Object(resource, _) => ("get", resource.plural),
            Self::List(resource, _) | Self::DriverUsers(resource, _) => ("list", resource.plural),
            Self::Digest(source) => ("get", source.kind.resource().plural),
            Self::Reservation(_) => ("get", "reservation"),
            Self::PodOfClaim(_) => ("await", "pod"),
            Self::Signature { .. } => ("verify", "signature"),
        }
    }
}

pub enum Answer {
    Objects(Vec<Box<RawValue>>),
    Digest(Option<Arc<Digest>>),
    Keys(Vec<Key>),
    Reservation(Reservation),
    Signature(Result<Vec<Signer>, Untrusted>),
    Waited,
    Forbidden,
    Failed(String),
}

pub type Answers = HashMap<Lookup, Answer>;
