//! The `workload-hooks` controller: renders a workload again when what it was rendered from changes.

use std::collections::HashMap;
use std::hash::{BuildHasher, RandomState};
use std::sync::Arc;
use std::time::Duration;

use anyhow::bail;
use futures::future::{FutureExt, select_all};
use futures::{Stream, StreamExt, stream};
use kube::api::DynamicObject;
use kube::runtime::controller::{Action, Controller};
use kube::runtime::reflector::ObjectRef;
use kube::runtime::watcher;

use super::nudge::{nudge, rehearse};
use super::{Manager, drive};
use crate::cluster::{api, hooked_workloads};
use crate::hooks::{self, Facts};
use crate::model::Key;
use crate::model::event::Event;
use crate::model::resource::{DAEMON_SETS, DEPLOYMENTS, Resource};
use crate::model::text::some_of;
use crate::rules::table::WORKLOAD_HOOKS;

/// Changes that come together, such as two Secrets from one `kubectl apply`, make one rollout.
const SETTLE: Duration = Duration::from_millis(500);
/// For sources past the limit of what is watched.
const RESYNC: Duration = Duration::from_mins(5);

pub async fn run(manager: Arc<Manager>) {
    let mut controllers = vec![std::future::pending().boxed()];
    for selection in hooked_workloads(&manager.config) {
        for resource in [DEPLOYMENTS, DAEMON_SETS] {
            let workloads = api::dynamic(&manager.client, resource, &selection.namespace);
            let config = watcher::Config::default().labels(hooks::LABEL_SELECTOR);
            let controller = Controller::new_with(workloads, config, api::api_resource(resource))
                .reconcile_on(changed_inputs(manager.clone(), resource));
            let shared = manager.clone();
            let pass = move |workload| reconcile(shared.clone(), resource, workload).boxed();
            controllers
                .push(drive("workload-hooks", controller, manager.clone(), Box::new(pass)).boxed());
        }
    }
    select_all(controllers).await;
}

async fn reconcile(
    manager: Arc<Manager>,
    resource: &'static Resource,
    workload: Arc<DynamicObject>,
) -> anyhow::Result<Action> {
    let due = rehearse(&manager, &WORKLOAD_HOOKS, resource, &workload).await?.patch;
    if due.is_empty() {
        return Ok(Action::requeue(RESYNC));
    }
    let publish = |is_warning, reason, note| {
        manager.cluster.publish(
            kube::Resource::object_ref(&*workload, &api::api_resource(resource)),
            Event { is_warning, reason, note },
        );
    };
    let stored = match nudge(&manager, resource, &workload).await {
        Ok(Some(stored)) => stored,
        Ok(None) => return Ok(Action::await_change()),
        Err(error) => {
            publish(true, "HooksNotApplied", api::explain(&error));
            return Err(error.into());
        }
    };
    // The replica that answered may have been behind, or the webhook may not be registered.
    if !rehearse(&manager, &WORKLOAD_HOOKS, resource, &stored).await?.patch.is_empty() {
        bail!("the webhook did not render the workload; plimsoll doctor checks its registration");
    }
    if stored.metadata.resource_version != workload.metadata.resource_version {
        let fields = due.paths().filter(|path| path.starts_with("/spec"));
        publish(
            false,
            "HooksApplied",
            format!("Rendered again with current values: {}", some_of(fields)),
        );
    }
    Ok(Action::requeue(RESYNC))
}

/// The workloads whose facts or sources have changed. The snapshot changes far more often.
fn changed_inputs(
    manager: Arc<Manager>,
    resource: &'static Resource,
) -> impl Stream<Item = ObjectRef<DynamicObject>> {
    let hasher = RandomState::new();
    let changes = manager.cluster.changes();
    let fingerprints = move || -> HashMap<Key, u64> {
        let snapshot = manager.cluster.snapshot();
        let facts = hasher.hash_one(Facts::new(&snapshot.cluster_info, &manager.config.cluster));
        let workloads = if resource == DEPLOYMENTS {
            &snapshot.hooked_deployments
        } else {
            &snapshot.hooked_daemon_sets
        };
        let digests = |sources: &[hooks::Source]| {
            sources.iter().map(|source| Some(&snapshot.digest(source)?.hash)).collect::<Vec<_>>()
        };
        workloads
            .iter()
            .map(|(key, sources)| (key.clone(), hasher.hash_one((facts, digests(sources)))))
            .collect()
    };
    stream::unfold(
        (changes, fingerprints(), fingerprints),
        move |(mut changes, before, fingerprints)| async move {
            changes.changed().await.ok()?;
            tokio::time::sleep(SETTLE).await;
            let now = fingerprints();
            let due = now.iter().filter(|(key, fingerprint)| before.get(key) != Some(fingerprint));
            let due: Vec<_> = due
                .map(|(key, _)| {
                    ObjectRef::new_with(&key.name, api::api_resource(resource))
                        .within(&key.namespace)
                })
                .collect();
            Some((stream::iter(due), (changes, now, fingerprints)))
        },
    )
    .flatten()
}
