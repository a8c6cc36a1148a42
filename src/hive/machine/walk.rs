//! One walk through the life cycle, from the top, as far as the reads allow.
//!
//! The steps read like ordinary code that talks to an API server. Each read that has no answer
//! yet, and each write, leaves through `?` as a [`Break`]; the next walk gets further.

use base64::prelude::{BASE64_STANDARD, Engine};
use jiff::{SignedDuration, Timestamp};
use kube::api::{DeleteParams, ObjectMeta};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::conditions::Conditions;
use super::{Action, Query, Reads, Settings, Unreadable};
use crate::hive::api::cluster_deployment::Status;
use crate::hive::api::related::Object;
use crate::hive::api::{self, ClusterDeployment};
use crate::model::ObjectId;
use crate::model::resource::{CLUSTER_DEPLOYMENTS, Resource};
use crate::model::text::is_object_name;

/// Why a walk ended early.
pub(super) enum Break {
    Read(Query),
    Write(Box<Action>),
    /// Nothing further can happen yet.
    Wait,
    Unreadable(Box<Unreadable>),
}

impl From<Box<Action>> for Break {
    fn from(action: Box<Action>) -> Self {
        Self::Write(action)
    }
}

pub(super) type Flow<T = ()> = Result<T, Break>;

pub(super) struct Walk<'a> {
    pub cd: &'a ClusterDeployment,
    pub settings: Settings<'a>,
    /// The status as it should be, but for its conditions.
    pub status: Status,
    pub conditions: Conditions<'a>,
    reads: &'a Reads,
    now: Timestamp,
    wake: Option<Timestamp>,
}

impl<'a> Walk<'a> {
    pub fn new(
        cd: &'a ClusterDeployment,
        reads: &'a Reads,
        settings: Settings<'a>,
        now: Timestamp,
    ) -> Self {
        Self {
            cd,
            settings,
            status: cd.status.clone(),
            conditions: Conditions::new(&cd.status.conditions),
            reads,
            now,
            wake: None,
        }
    }

    /// The present, in the whole seconds that Kubernetes stores.
    pub fn stamp(&self) -> Timestamp {
        Timestamp::from_second(self.now.as_second()).unwrap_or(self.now)
    }

    /// Whether `delay` has gone by since `start`. If not, the machine wakes when it has.
    pub fn elapsed(&mut self, start: Timestamp, delay: SignedDuration) -> bool {
        let due = start.saturating_add(delay).unwrap_or(Timestamp::MAX);
        if due > self.now {
            self.wake = Some(self.wake.map_or(due, |wake| wake.min(due)));
        }
        due <= self.now
    }

    /// Wakes the machine after `delay`, for what no watch reports.
    pub fn retry_in(&mut self, delay: SignedDuration) {
        self.elapsed(self.now, delay);
    }

    pub fn wake(&self) -> Option<Timestamp> {
        self.wake
    }

    /// An object in the ClusterDeployment's namespace.
    pub fn id(&self, resource: &Resource, name: &str) -> ObjectId {
        resource.at(self.cd.namespace(), name)
    }

    /// The object of this resource that has the ClusterDeployment's name.
    pub fn same_name(&self, resource: &Resource) -> ObjectId {
        self.id(resource, self.cd.name())
    }

    fn found(&self, query: Query) -> Flow<&'a [Value]> {
        self.reads.found(&query).ok_or(Break::Read(query))
    }

    fn stored(&self, id: &ObjectId) -> Flow<Option<&'a Value>> {
        if !is_possible(id) {
            return Ok(None);
        }
        Ok(self.found(Query::Object(id.clone()))?.first())
    }

    pub fn get<T: DeserializeOwned>(&self, id: &ObjectId) -> Flow<Option<T>> {
        self.stored(id)?.map(|value| view(id, value)).transpose()
    }

    /// An object whose spec is of no interest.
    pub fn object(&self, id: &ObjectId) -> Flow<Option<Object>> {
        self.get(id)
    }

    /// The objects of this resource that are labelled with the ClusterDeployment's name.
    pub fn labelled<T: DeserializeOwned>(&self, resource: &Resource) -> Flow<Vec<T>> {
        let id = self.same_name(resource);
        let found = self.found(Query::Labelled(id.clone()))?;
        found.iter().map(|value| view(&id, value)).collect()
    }

    /// One value of a Secret, or a sentence that says what is missing.
    pub fn secret_value(&self, id: &ObjectId, entry: &str) -> Flow<Result<Vec<u8>, String>> {
        let Some(secret) = self.object(id)? else {
            return Ok(Err(format!("{id} does not exist; create it")));
        };
        let value = secret.secret_value(entry).filter(|value| !value.is_empty());
        Ok(value.ok_or_else(|| format!("{id} has nothing under the key {entry}; add it")))
    }

    pub fn signature(&self, image: &str) -> Flow<&'a Result<(), String>> {
        let verdict = self.reads.signature(image);
        verdict.ok_or_else(|| Break::Read(Query::Signature(image.to_owned())))
    }

    /// Creates the object unless it exists.
    pub fn create_once(&self, id: ObjectId, body: &Value) -> Flow {
        match self.stored(&id)? {
            Some(_) => Ok(()),
            None => Err(Action::create(id, body).into()),
        }
    }

    /// Applies a merge patch to the object, if it exists and the patch would change it.
    pub fn patch(&self, id: ObjectId, patch: Value) -> Flow {
        let Some(stored) = self.stored(&id)? else {
            return Ok(());
        };
        let patch = self.settings.pruned.remove_from(&id.kind, patch);
        let mut patched = stored.clone();
        json_patch::merge(&mut patched, &patch);
        if patched == *stored {
            return Ok(());
        }
        let read: Object = view(&id, stored)?;
        Err(Action::patch(id, &read.metadata, patch).into())
    }

    pub fn patch_deployment(&self, patch: Value) -> Flow {
        self.patch(self.same_name(CLUSTER_DEPLOYMENTS), patch)
    }

    /// Deletes the object, unless that is already under way.
    pub fn delete(&self, resource: &Resource, read: &ObjectMeta) -> Flow {
        if read.deletion_timestamp.is_some() {
            return Ok(());
        }
        let id = self.id(resource, read.name.as_deref().unwrap_or_default());
        Err(Action::delete(id, read, DeleteParams::background()).into())
    }

    /// The write that brings the stored status up to date, if it is not.
    pub fn status_update(&self) -> Option<Box<Action>> {
        let status =
            Status { conditions: self.conditions.resolve(self.stamp()), ..self.status.clone() };
        let id = self.same_name(CLUSTER_DEPLOYMENTS);
        let kept = |status| self.settings.pruned.remove_from(&id.kind, json!({"status": status}));
        if status == self.cd.status || kept(&status) == kept(&self.cd.status) {
            return None;
        }
        let mut action = Action::patch_status(id, &self.cd.metadata, &json!(status));
        action.events = self.conditions.new_warnings();
        Some(action)
    }
}

/// Whether an object could have this address. References are free text, and one such as
/// `../pods` or the empty name must never become part of a URL.
fn is_possible(id: &ObjectId) -> bool {
    let is_cluster_scoped = id.resource().is_some_and(|resource| !resource.namespaced);
    is_object_name(&id.name)
        && (is_cluster_scoped || is_object_name(&id.namespace))
        && id.api_version.splitn(2, '/').all(is_object_name)
}

fn view<T: DeserializeOwned>(id: &ObjectId, value: &Value) -> Flow<T> {
    api::read(value).map_err(|error| Break::Unreadable(Box::new(Unreadable::new(id, error))))
}

/// A value as a Secret's `data` holds it.
pub(super) fn encode(value: impl AsRef<[u8]>) -> String {
    BASE64_STANDARD.encode(value)
}

pub(super) fn created(metadata: &ObjectMeta) -> Option<Timestamp> {
    metadata.creation_timestamp.as_ref().map(|time| time.0)
}
