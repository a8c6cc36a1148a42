//! The `workload-hooks` controller: renders a workload again when what it was rendered from changes.
//!
//! It sends an empty patch and lets the webhook render, as what a webhook changes belongs to no field
//! manager. Writing the fields from here would make the user's next server-side apply conflict.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, ensure};
use futures::Stream;
use serde_json::value::RawValue;
use tokio::time::Instant;

use super::controller::{Controller, Dependencies, Requeue};
use super::{Manager, superseded};
use crate::cluster::{Backoff, api};
use crate::config::Mode;
use crate::hooks::{self, Facts};
use crate::model::event::Event;
use crate::model::meta::MetaOnly;
use crate::model::resource::Resource;
use crate::model::text::some_of;
use crate::model::{Key, Selection, json};
use crate::rules::Request;
use crate::rules::table::WORKLOAD_HOOKS;
use crate::rules::workload::{self, Rendering};
use crate::snapshot::{HookedWorkload, fingerprint};

/// The longest wait before looking again whether a new configuration has reached every replica.
const CATCH_UP: Duration = Duration::from_secs(10);
const TIME_TO_RENDER: Duration = Duration::from_secs(10);
/// For sources past the limit of what is watched.
const RESYNC: Duration = Duration::from_mins(5);

pub struct WorkloadHooks {
    pub manager: Arc<Manager>,
    pub resource: &'static Resource,
}

impl Controller for WorkloadHooks {
    fn backoff(&self) -> Backoff {
        Backoff::new(Duration::from_millis(250), CATCH_UP)
    }

    fn triggers(&self) -> impl Stream<Item = Key> + Send {
        self.manager.snapshot_changes(|snapshot| {
            let facts =
                fingerprint(Facts::new(&snapshot.cluster_info, &self.manager.config.cluster));
            let inputs = |HookedWorkload { sources, revision }: &HookedWorkload| {
                let hashes = sources.iter().map(|source| Some(&snapshot.digest(source)?.hash));
                fingerprint((revision, facts, hashes.collect::<Vec<_>>()))
            };
            let workloads = snapshot.hooked_workloads.get(self.resource).into_iter().flatten();
            workloads.map(|(key, workload)| (key.clone(), inputs(workload))).collect()
        })
    }

    async fn reconcile(&self, key: &Key, _: &mut Dependencies) -> anyhow::Result<Requeue> {
        let Self { manager, resource } = self;
        if WORKLOAD_HOOKS.mode(&manager.config, &key.namespace, None) != Mode::Enforce {
            return Ok(None);
        }
        let Some(workload) = self.read(key).await? else { return Ok(None) };
        let MetaOnly { metadata } = json::decode(&workload)?;
        let Rendering { verdict, field_manager } = self.render(key, &workload).await?;
        if verdict.patch.is_empty() || metadata.deletion_timestamp.is_some() {
            return Ok(Some(RESYNC));
        }
        if superseded::is_behind(&manager.cluster, &manager.config).await? {
            return Ok(Some(CATCH_UP));
        }

        let publish =
            |event| manager.cluster.publish(resource.reference(key, &metadata.uid), event);
        let stored =
            manager.gateway.nudge(&resource.at(&key.namespace, &key.name), &field_manager).await;
        let stored = api::unless_not_found(stored).map_err(api::without_values);
        let stored = stored
            .inspect_err(|error| publish(Event::warning("HooksNotApplied", api::explain(error))));
        let Some(stored) = stored? else { return Ok(None) };
        ensure!(
            self.render(key, &stored).await?.verdict.patch.is_empty(),
            "the webhook did not render the workload: the replica that answered has other values so far, \
             or the webhook is not registered, which plimsoll doctor checks"
        );
        let fields = some_of(verdict.patch.paths().filter(|path| path.starts_with("/spec")));
        if !fields.is_empty() {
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
    async fn read(&self, key: &Key) -> kube::Result<Option<Box<RawValue>>> {
        let selection = Selection { label: Some(hooks::LABEL_SELECTOR), ..Selection::one(key) };
        Ok(self
            .manager
            .cluster
            .list(self.resource, &selection)
            .await?
            .pop()
            .map(|(_, workload)| workload))
    }

    async fn render(&self, key: &Key, workload: &RawValue) -> anyhow::Result<Rendering> {
        let request = Request::create(self.resource, key, workload);
        let mut evaluation = self.manager.pipeline.begin(&request, Instant::now() + TIME_TO_RENDER);
        evaluation.ask(workload::refreshed).await.context(WORKLOAD_HOOKS.name)
    }
}
