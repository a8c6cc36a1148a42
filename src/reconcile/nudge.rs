//! Makes the webhook look at a stored object again.
//!
//! An empty patch goes through admission like any update, and what the webhook then changes
//! belongs to no field manager. Writing the same fields from here would make them Plimsoll's, and
//! the user's next server-side apply would conflict.

use std::time::Duration;

use anyhow::Context;
use kube::api::DynamicObject;
use serde_json::value::to_raw_value;
use serde_json::{Value, json};
use tokio::time::Instant;

use super::Manager;
use crate::cluster::api;
use crate::config::Mode;
use crate::model::Key;
use crate::model::resource::Resource;
use crate::rules::table::Rule;
use crate::rules::{Phase, Request, Verdict};

/// What an enforced rule would do to an update that changes nothing.
pub async fn rehearse(
    manager: &Manager,
    rule: &Rule,
    resource: &Resource,
    object: &DynamicObject,
) -> anyhow::Result<Verdict> {
    let (key, json) = (Key::of(&object.metadata), to_raw_value(object)?);
    let request = Request::create(resource, &key, &json).updating(&json);
    let mut evaluation = manager.pipeline.begin(&request, Instant::now() + Duration::from_secs(10));
    match evaluation.applicable(rule, Phase::Mutate) {
        Some((Mode::Enforce, check)) => evaluation.run(check).await.context(rule.name),
        _ => Ok(Verdict::default()),
    }
}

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
