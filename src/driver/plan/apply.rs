//! The writes that bring one object in line with its manifest.

use kube::ResourceExt;
use kube::api::DynamicObject;
use serde_json::{Value, json};

use super::displaced::displaced;
use super::{drift, fields, shared};
use crate::driver::object::LiveExt;
use crate::driver::owner::Owner;
use crate::hooks;
use crate::model::ObjectId;
use crate::model::json::{self, ANNOTATIONS, LABELS, at};

/// A digest of the manifest last applied. It shows that a field has left the manifest, which no
/// comparison with the live object can.
const DIGEST: &str = "plimsoll.dev/driver-digest";

#[derive(Clone, Debug, PartialEq)]
pub struct Writes {
    /// A merge patch to send first, to take the object over from its former owners.
    pub takeover: Option<Value>,
    /// The body of the server-side apply.
    pub body: Value,
}

impl Writes {
    /// The part of the takeover that only says who owns which field.
    pub fn managed_fields(&self) -> Option<&Value> {
        self.takeover.as_ref()?.pointer("/metadata/managedFields")
    }
}

/// What to write, or nothing when `live` is already as `owner` wants it.
pub fn writes(owner: &Owner, manifest: &Value, live: Option<&DynamicObject>) -> Option<Writes> {
    let digest = json::digest(manifest);
    let mut body = manifest.clone();
    owner.label(&mut body);
    json::set(&mut body, ANNOTATIONS, DIGEST, digest.as_str());
    shared::carry(&mut body, live);
    let Some(live) = live else {
        return Some(Writes { takeover: None, body });
    };

    let mut takeover = unreference(owner, live);
    // With this label, the webhook would render the workload again, without the driver's settings.
    if live.label(hooks::LABEL).is_some() && at(&body, LABELS).get(hooks::LABEL).is_none() {
        json::set(&mut takeover, LABELS, hooks::LABEL, Value::Null);
    }
    let mut entries = live.managed_fields().to_vec();
    if live.annotation(DIGEST) != Some(&digest) {
        fields::remove_co_owners(&mut entries);
    }
    let id = ObjectId::of(manifest);
    if id.part().is_workload() {
        for path in displaced(&live.data, &body) {
            fields::take_ownership(&mut entries, &id.api_version, &path);
        }
    }
    if entries != live.managed_fields() {
        json::set(&mut takeover, "/metadata", "managedFields", json!(entries));
    }
    (!takeover.is_null() || !drift::holds(&json!(live), &body))
        .then(|| Writes { takeover: (!takeover.is_null()).then_some(takeover), body })
}

/// A merge patch that ties `live` to `owner` by label alone, unless it already is.
pub fn adopt(owner: &Owner, live: &DynamicObject) -> Option<Value> {
    let mut patch = unreference(owner, live);
    (!patch.is_null() || !owner.owns(live)).then(|| {
        owner.label(&mut patch);
        patch
    })
}

/// A merge patch that strips the owner references to `owner`, or null if there are none.
fn unreference(owner: &Owner, live: &DynamicObject) -> Value {
    let (ours, others): (Vec<_>, Vec<_>) =
        live.owner_references().iter().partition(|reference| owner.is_referenced_by(reference));
    if ours.is_empty() { Value::Null } else { json!({"metadata": {"ownerReferences": others}}) }
}

/// Whether `manifest` is the one that was last applied to `live`.
pub fn was_applied(manifest: &Value, live: &DynamicObject) -> bool {
    live.annotation(DIGEST) == Some(&json::digest(manifest))
}

/// Changes when `manifest` does or when anybody edits `live`, but not when its status does.
pub fn fingerprint(manifest: &Value, live: &DynamicObject) -> String {
    let metadata = (live.uid(), live.owner_references(), live.labels(), live.annotations());
    let content: Vec<_> =
        json::entries(&live.data, "").filter(|(key, _)| *key != "status").collect();
    json::digest(&json!([manifest, metadata, content]))
}
