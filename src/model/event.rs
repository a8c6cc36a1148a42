//! Kubernetes Events, as rules and controllers ask for them.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;

use super::Key;
use super::resource::Resource;

/// An Event that is yet to be published.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Notice {
    pub resource: &'static Resource,
    pub key: Key,
    /// Without it, `kubectl describe` does not show the Event.
    pub uid: String,
    pub is_warning: bool,
    /// One word in CamelCase.
    pub reason: &'static str,
    pub note: String,
}

impl Notice {
    pub fn about(
        resource: &'static Resource,
        object: &ObjectMeta,
        is_warning: bool,
        reason: &'static str,
        note: String,
    ) -> Self {
        Self {
            resource,
            key: Key::of(object),
            uid: object.uid.clone().unwrap_or_default(),
            is_warning,
            reason,
            note,
        }
    }
}
