//! The work on one driver resource, from a wake-up to the next rest: what it has read and found.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::time::Duration;

use anyhow::Context;
use futures::{StreamExt, TryStreamExt, stream};
use kube::ResourceExt;
use kube::api::{ApiResource, DeleteParams, DynamicObject, Preconditions};
use kube::core::FinalizerExt;
use serde_json::{Value, json};

use crate::cluster::gateway::Gateway;
use crate::cluster::wakeups::{Dependency, Filter};
use crate::cluster::{Cluster, api};
use crate::config::{Config, Mode};
use crate::driver::health::Health;
use crate::driver::object::{LeftAlone, LiveExt};
use crate::driver::observation::{Observation, listed};
use crate::driver::owner::{DriverKind, NAME_LABEL, Owner};
use crate::driver::plan::Inventory;
use crate::model::event::Event;
use crate::model::json::{self, at};
use crate::model::{ObjectId, Selection};
use crate::reconcile::controller::Dependencies;
use crate::rules::table::DRIVER_SPEC;

const READS_AT_ONCE: usize = 8;
const RESYNC: Duration = Duration::from_secs(30);

/// How each object looked after its last apply, for those that the API server spells in its own
/// way. Losing these costs one apply each, which changes nothing.
pub type Fingerprints = HashMap<ObjectId, String>;

pub struct Pass<'a> {
    pub cluster: &'a Cluster,
    pub config: &'a Config,
    pub gateway: &'a Gateway,
    pub owner: Owner,
    /// The driver resource, as last read or written.
    pub resource: DynamicObject,
    pub inventory: Inventory,
    pub observed: Observation,
    pub dependencies: Dependencies,
    /// When to look again, if no dependency changes sooner.
    pub requeue: Duration,
    pub settled: Fingerprints,
    /// What this pass has created, updated and deleted.
    pub created: BTreeSet<ObjectId>,
    pub updated: BTreeSet<ObjectId>,
    pub deleted: BTreeSet<ObjectId>,
    /// Each object that was read, or `None` if it is absent.
    objects: BTreeMap<ObjectId, Option<DynamicObject>>,
    id: ObjectId,
}

impl<'a> Pass<'a> {
    pub fn new(
        cluster: &'a Cluster,
        config: &'a Config,
        gateway: &'a Gateway,
        owner: Owner,
        resource: DynamicObject,
    ) -> Self {
        Self {
            cluster,
            config,
            gateway,
            id: owner.id(),
            owner,
            resource,
            inventory: Inventory::default(),
            observed: Observation::default(),
            dependencies: Dependencies::new(),
            requeue: RESYNC,
            settled: Fingerprints::new(),
            created: BTreeSet::new(),
            updated: BTreeSet::new(),
            deleted: BTreeSet::new(),
            objects: BTreeMap::new(),
        }
    }

    /// Says what was done. A pass that was cut short is not `complete`, and has not met all of the
    /// driver's objects.
    pub fn end(&mut self, complete: bool) {
        for (reason, objects) in
            [("Created", &self.created), ("Updated", &self.updated), ("Deleted", &self.deleted)]
        {
            if let Some(objects) = listed(objects, ", ") {
                self.publish(Event::normal(reason, format!("{reason} {objects}")));
            }
        }
        self.settled.retain(|id, _| !complete || self.objects.contains_key(id));
    }

    pub fn is_deleting(&self) -> bool {
        self.resource.is_terminating()
    }

    pub fn is_released(&self) -> bool {
        self.is_deleting() && !self.resource.has_finalizer(self.owner.kind.finalizer())
    }

    /// Whether a resource that got past the webhook is held to `driver-spec` here.
    pub fn enforces_spec(&self) -> bool {
        DRIVER_SPEC.mode(self.config, &self.owner.key.namespace, None) == Mode::Enforce
    }

    /// Reads those of `ids` that this pass has not read yet.
    pub async fn read(&mut self, mut ids: Vec<ObjectId>) -> anyhow::Result<()> {
        ids.retain(|id| !self.objects.contains_key(id));
        let gateway = self.gateway;
        let reads = stream::iter(ids).map(|id| async move {
            let live = gateway.get(&id).await.with_context(|| format!("cannot read {id}"))?;
            anyhow::Ok((id, live))
        });
        let found: Vec<_> = reads.buffered(READS_AT_ONCE).try_collect().await?;
        self.objects.extend(found);
        Ok(())
    }

    /// An object that has been [read](Self::read), if it exists.
    pub fn live(&self, id: &ObjectId) -> Option<&DynamicObject> {
        self.objects.get(id)?.as_ref()
    }

    /// Those of `ids` that have been read and exist.
    pub fn all_live<'i>(&self, ids: impl IntoIterator<Item = &'i ObjectId>) -> Vec<&DynamicObject> {
        ids.into_iter().filter_map(|id| self.live(id)).collect()
    }

    pub fn leave_alone(&mut self, id: &ObjectId, reason: impl Into<String>) {
        self.observed.left_alone.push(LeftAlone { id: id.clone(), reason: reason.into() });
    }

    pub fn is_left_alone(&self, id: &ObjectId) -> bool {
        self.observed.left_alone.iter().any(|entry| entry.covers(id))
    }

    pub fn note(&mut self, id: &ObjectId, live: Option<DynamicObject>) {
        self.objects.insert(id.clone(), live);
    }

    /// Deletes the object if it still is `live`. Already gone counts as done.
    pub async fn delete(&self, id: &ObjectId, live: &DynamicObject) -> kube::Result<()> {
        // A workload's version moves with each of its pods.
        let resource_version = if id.part().is_workload() { None } else { live.resource_version() };
        let preconditions = Preconditions { uid: live.uid(), resource_version };
        let params = DeleteParams::background().preconditions(preconditions);
        api::unless_not_found(self.gateway.delete(id, &params).await).map(drop)
    }

    /// Watches the inventory's objects, and looks at how its workloads are doing.
    pub async fn observe(&mut self) -> anyhow::Result<()> {
        let mut workloads = Vec::new();
        for id in &self.inventory.objects {
            if let Some(served) = self.gateway.discover(id).await? {
                self.dependencies.insert(self.on_owned(served.resource));
            }
            workloads.extend(id.part().is_workload().then(|| id.clone()));
        }
        self.read(workloads.clone()).await?;
        let health = |id| Health::of(id, self.live(id).filter(|live| self.owner.owns(*live)));
        self.observed.workloads = workloads.iter().map(health).collect();
        Ok(())
    }

    /// All drivers share one watch of each kind, on the objects that any of them owns.
    fn on_owned(&self, resource: ApiResource) -> Dependency {
        let (key, value) = (NAME_LABEL.to_owned(), self.owner.key.name.clone());
        Dependency {
            resource,
            watched: Selection { label: Some(NAME_LABEL), ..Selection::default() },
            filter: Filter::Label { namespace: String::new(), key, value },
        }
    }

    /// Makes a failure part of the observation, unless it only calls for another try.
    pub fn record_failure(&mut self, result: anyhow::Result<()>) -> anyhow::Result<()> {
        self.observed.failures.extend(failure(result)?);
        Ok(())
    }

    /// Stores the inventory, before anything is done that it must outlast. That of IBM's resources
    /// follows from their names.
    pub async fn save_inventory(&mut self) -> anyhow::Result<()> {
        if self.owner.kind != DriverKind::Managed {
            return Ok(());
        }
        self.set_status(json!(self.inventory)).await
    }

    /// Writes those fields of the resource's status that differ.
    pub async fn set_status(&mut self, status: Value) -> anyhow::Result<()> {
        let stored = at(&self.resource.data, "/status");
        if json::entries(&status, "").all(|(field, value)| stored.get(field) == Some(value)) {
            return Ok(());
        }
        let patch = unless_changed(json!({"status": status}), &self.resource);
        let written = self.gateway.merge_status(&self.id, &patch).await;
        self.resource = written.context("cannot write the status")?;
        Ok(())
    }

    /// Merges `metadata` into the resource's own.
    pub async fn set_metadata(&mut self, metadata: Value) -> anyhow::Result<()> {
        let patch = unless_changed(json!({"metadata": metadata}), &self.resource);
        let written = self.gateway.merge(&self.id, &patch).await;
        self.resource = written.with_context(|| format!("cannot update {}", self.owner))?;
        Ok(())
    }

    pub async fn set_finalizer(&mut self, present: bool) -> anyhow::Result<()> {
        let (name, mut edited) = (self.owner.kind.finalizer(), self.resource.clone());
        let is_changed =
            if present { edited.add_finalizer(name) } else { edited.remove_finalizer(name) };
        if is_changed {
            self.set_metadata(json!({"finalizers": edited.finalizers()})).await?;
            // A patch that lets a deletion finish is answered with the object as it was before.
            self.resource.metadata.finalizers = edited.metadata.finalizers;
        }
        Ok(())
    }

    pub fn publish(&self, event: Event) {
        let uid = self.resource.uid().unwrap_or_default();
        let regarding = self.owner.kind.resource().reference(&self.owner.key, &uid);
        self.cluster.publish(regarding, event);
    }
}

/// Makes a patch or an apply fail with a conflict if its object is no longer `live`.
pub fn unless_changed(mut patch: Value, live: &DynamicObject) -> Value {
    json::set(&mut patch, "/metadata", "resourceVersion", live.resource_version());
    patch
}

/// What to report of a step that failed. A conflict is not reported: it ends the pass.
pub fn failure(result: anyhow::Result<()>) -> anyhow::Result<Option<String>> {
    match result {
        Err(error) if error.downcast_ref().is_some_and(api::lost_race) => Err(error),
        result => Ok(result.err().map(|error| api::describe(&error))),
    }
}
