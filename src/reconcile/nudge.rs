//! Makes the webhook look at a stored object again.
//!
//! An empty patch goes through admission like any update, and what the webhook then changes
//! belongs to no field manager. Writing the same fields from here would make them Plimsoll's, and
//! the user's next server-side apply would conflict.

use kube::api::DynamicObject;
use serde_json::{Value, json};

use super::Manager;
use crate::cluster::api;
use crate::model::Key;
use crate::model::resource::Resource;

/// Returns the object as it was then stored, or `None` if it is gone.
pub async fn nudge(
    manager: &Manager,
    resource: &Resource,
    object: &DynamicObject,
) -> Result<Option<DynamicObject>, kube::Error> {
    merge(manager, resource, object, &json!({})).await
}

pub async fn merge(
    manager: &Manager,
    resource: &Resource,
    object: &DynamicObject,
    patch: &Value,
) -> Result<Option<DynamicObject>, kube::Error> {
    let key = Key::of(&object.metadata);
    api::unless_not_found(
        manager.gateway.merge(&resource.at(&key.namespace, &key.name), patch).await,
    )
}
