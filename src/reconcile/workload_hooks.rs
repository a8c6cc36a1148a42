//! The `workload-hooks` controller: renders a workload again when what it was rendered from changes.

use std::sync::Arc;
use std::time::Duration;

use anyhow::bail;
use futures::Stream;
use kube::Resource as _;
use kube::api::DynamicObject;

use super::Manager;
use super::controller::{Controller, Dependencies, Requeue};
use super::nudge::{nudge, rehearse};
use crate::cluster::api;
use crate::hooks::{self, Facts};
use crate::model::event::Event;
use crate::model::resource::{DEPLOYMENTS, Resource};
use crate::model::text::some_of;
use crate::model::{Key, Selection};
use crate::rules::table::WORKLOAD_HOOKS;
use crate::snapshot::{HookedWorkload, fingerprint};

/// For sources past the limit of what is watched.
const RESYNC: Duration = Duration::from_mins(5);

pub struct WorkloadHooks {
    pub manager: Arc<Manager>,
    pub resource: &'static Resource,
}

impl Controller for WorkloadHooks {
    fn triggers(&self) -> impl Stream<Item = Key> + Send {
        self.manager.snapshot_changes(|snapshot| {
            let facts =
                fingerprint(Facts::new(&snapshot.cluster_info, &self.manager.config.cluster));
            let inputs = |HookedWorkload { sources, revision }: &HookedWorkload| {
                let hashes = sources.iter().map(|source| Some(&snapshot.digest(source)?.hash));
                fingerprint((revision, facts, hashes.collect::<Vec<_>>()))
            };
            let workloads = if self.resource == DEPLOYMENTS {
                &snapshot.hooked_deployments
            } else {
                &snapshot.hooked_daemon_sets
            };
            workloads.iter().map(|(key, workload)| (key.clone(), inputs(workload))).collect()
        })
    }

    async fn reconcile(&self, key: &Key, _: &mut Dependencies) -> anyhow::Result<Requeue> {
        let Self { manager, resource } = self;
        let Some(workload) = self.read(key).await? else { return Ok(None) };
        let due = rehearse(manager, &WORKLOAD_HOOKS, resource, &workload).await?.patch;
        if due.is_empty() {
            return Ok(Some(RESYNC));
        }
        let publish = |event| {
            manager.cluster.publish(workload.object_ref(&api::api_resource(resource)), event);
        };
        let stored = nudge(manager, resource, &workload).await;
        let stored = stored
            .inspect_err(|error| publish(Event::warning("HooksNotApplied", api::explain(error))));
        let Some(stored) = stored? else { return Ok(None) };
        // The replica that answered may have been behind, or the webhook may not be registered.
        if !rehearse(manager, &WORKLOAD_HOOKS, resource, &stored).await?.patch.is_empty() {
            bail!(
                "the webhook did not render the workload; plimsoll doctor checks its registration"
            );
        }
        if stored.metadata.resource_version != workload.metadata.resource_version {
            let fields = some_of(due.paths().filter(|path| path.starts_with("/spec")));
            publish(Event::normal(
                "HooksApplied",
                format!("Rendered again with current values: {fields}"),
            ));
        }
        Ok(Some(RESYNC))
    }
}

impl WorkloadHooks {
    /// By a list of one, which takes no right beyond those of the watch.
    async fn read(&self, key: &Key) -> anyhow::Result<Option<DynamicObject>> {
        let selection = Selection { label: Some(hooks::LABEL_SELECTOR), ..Selection::one(key) };
        let found = self.manager.cluster.list(self.resource, &selection).await?;
        Ok(found.first().map(|(_, workload)| serde_json::from_str(workload.get())).transpose()?)
    }
}
