//! The writes that the machine asks for.

use std::fmt;

use kube::api::{DeleteParams, ObjectMeta, Preconditions};
use serde_json::{Value, json};

use crate::hive::api::without_nulls;
use crate::model::ObjectId;
use crate::model::event::Event;

/// One request to the API server.
pub struct Action {
    pub target: ObjectId,
    pub verb: Verb,
    /// What to tell the ClusterDeployment's owner once it has succeeded.
    pub events: Vec<Event>,
}

/// Every verb but `Create` names the version that was read, and fails on any other.
pub enum Verb {
    Create(Value),
    /// A JSON merge patch.
    Patch(Value),
    /// A JSON merge patch of the status subresource.
    PatchStatus(Value),
    Delete(DeleteParams),
}

impl Action {
    fn new(target: ObjectId, verb: Verb) -> Box<Self> {
        Box::new(Self { target, verb, events: Vec::new() })
    }

    /// Creates `body`, with its type and address filled in and its null fields left out.
    pub(super) fn create(target: ObjectId, body: &Value) -> Box<Self> {
        let mut object = json!({
            "apiVersion": target.api_version,
            "kind": target.kind,
            "metadata": {"name": target.name, "namespace": target.namespace},
        });
        json_patch::merge(&mut object, &without_nulls(body));
        Self::new(target, Verb::Create(object))
    }

    pub(super) fn patch(target: ObjectId, read: &ObjectMeta, patch: Value) -> Box<Self> {
        Self::new(target, Verb::Patch(at_version(patch, read)))
    }

    pub(super) fn patch_status(target: ObjectId, read: &ObjectMeta, status: &Value) -> Box<Self> {
        let patch = at_version(json!({"status": status}), read);
        Self::new(target, Verb::PatchStatus(patch))
    }

    /// `params` always name a propagation policy, as the default would leave a Job's pods behind.
    pub(super) fn delete(target: ObjectId, read: &ObjectMeta, params: DeleteParams) -> Box<Self> {
        let unchanged =
            Preconditions { resource_version: read.resource_version.clone(), uid: None };
        Self::new(target, Verb::Delete(params.preconditions(unchanged)))
    }

    pub(super) fn with_event(mut self: Box<Self>, event: Event) -> Box<Self> {
        self.events.push(event);
        self
    }
}

fn at_version(mut patch: Value, read: &ObjectMeta) -> Value {
    let version = json!({"metadata": {"resourceVersion": read.resource_version}});
    json_patch::merge(&mut patch, &version);
    patch
}

/// Only the verb and the target: a body may hold credentials.
impl fmt::Display for Action {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let verb = match self.verb {
            Verb::Create(_) => "create",
            Verb::Patch(_) => "update",
            Verb::PatchStatus(_) => "update the status of",
            Verb::Delete(_) => "delete",
        };
        write!(f, "{verb} {}", self.target)
    }
}

impl fmt::Debug for Action {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
