//! The `hive` controller: carries out the steps of the [state machine](crate::hive::machine).
//!
//! Every read goes to the API server. A cache could show an attempt as missing just after it was
//! made, and it would have to hold Secrets.

mod wakeups;

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, bail};
use futures::{FutureExt, StreamExt};
use jiff::Timestamp;
use kube::api::{DynamicObject, ObjectMeta};
use kube::core::Status;
use kube::runtime::WatchStreamExt;
use kube::runtime::controller::{Action as Next, Controller};
use kube::runtime::reflector::{ObjectRef, store::Writer};
use kube::runtime::watcher;
use tokio::time::Instant;

use self::wakeups::{Metadata, Wakeups};
use super::{Manager, drive};
use crate::cluster::api;
use crate::cluster::gateway::Effect;
use crate::config::Mode;
use crate::hive::api::keys;
use crate::hive::machine::{self, Action, Query, Reads, Settings, Step, Verb};
use crate::hooks;
use crate::model::Key;
use crate::model::event::Event;
use crate::model::resource::CLUSTER_DEPLOYMENTS;
use crate::rules::table::{INSTALL_CONFIG, RELEASE_SIGNATURE, Rule};

/// The longest rest. It also bounds the harm of a wall clock that jumps.
const RESYNC: Duration = Duration::from_hours(1);
/// How often to look for a ClusterInstall kind that is not served, and so cannot be watched.
const DISCOVER_AGAIN: Duration = Duration::from_secs(5);
const VERIFY_TIMEOUT: Duration = Duration::from_secs(20);
/// Twice what any pass needs. More means that something else undoes what is written.
const MAX_WRITES: usize = 50;

struct State {
    manager: Arc<Manager>,
    wakeups: Wakeups,
}

pub async fn run(manager: Arc<Manager>) {
    let (wakeups, woken) = Wakeups::new(manager.client.clone());
    let state = Arc::new(State { manager: manager.clone(), wakeups });

    let resource = api::api_resource(CLUSTER_DEPLOYMENTS);
    let store = Writer::new(resource.clone());
    let known = store.as_reader();
    let events = wakeups::metadata_events(&manager.client, &resource);
    let watcher = state.clone();
    let deployments = events.map(move |event| Ok(watcher.identify(event))).reflect(store);
    let controller =
        Controller::for_stream_with(deployments.applied_objects(), known, resource.clone())
            .reconcile_on(woken.map(move |key| {
                ObjectRef::new_with(&key.name, resource.clone()).within(&key.namespace)
            }));
    let pass = move |deployment| state.clone().reconcile(deployment).boxed();
    drive("hive", controller, manager, Box::new(pass)).await;
}

impl State {
    /// Cuts an event down to what the work queue and Events need.
    fn identify(&self, event: watcher::Event<Metadata>) -> watcher::Event<DynamicObject> {
        let identity = |object: Metadata| {
            let ObjectMeta { name, namespace, uid, .. } = object.metadata;
            let metadata = ObjectMeta { name, namespace, uid, ..ObjectMeta::default() };
            DynamicObject { types: None, metadata, data: serde_json::Value::Null }
        };
        match event {
            watcher::Event::Init => watcher::Event::Init,
            watcher::Event::InitDone => watcher::Event::InitDone,
            watcher::Event::InitApply(object) => watcher::Event::InitApply(identity(object)),
            watcher::Event::Apply(object) => watcher::Event::Apply(identity(object)),
            watcher::Event::Delete(object) => {
                self.wakeups.forget(&Key::of(&object.metadata));
                watcher::Event::Delete(identity(object))
            }
        }
    }

    async fn reconcile(self: Arc<Self>, deployment: Arc<DynamicObject>) -> anyhow::Result<Next> {
        let key = Key::of(&deployment.metadata);
        self.wakeups.forget(&key);
        let pass = Pass {
            state: &self,
            identity: &deployment.metadata,
            key,
            reads: Reads::default(),
            rest: RESYNC,
        };
        pass.run().await.map(Next::requeue)
    }
}

/// The work on one ClusterDeployment, from a wake-up to the next rest.
struct Pass<'a> {
    state: &'a State,
    identity: &'a ObjectMeta,
    key: Key,
    reads: Reads,
    /// The longest that the rest may be.
    rest: Duration,
}

impl Pass<'_> {
    async fn run(mut self) -> anyhow::Result<Duration> {
        let manager = &self.state.manager;
        let address = CLUSTER_DEPLOYMENTS.at(&self.key.namespace, &self.key.name);
        let proxy =
            hooks::Facts::new(&manager.cluster.snapshot().cluster_info, &manager.config.cluster)
                .proxy
                .cloned();
        let settings = Settings {
            hive: &manager.config.hive,
            namespace: &manager.cluster.namespace,
            proxy: proxy.as_ref(),
            check_install_config: self.enforces(&INSTALL_CONFIG),
        };
        let mut writes = 0;
        loop {
            let now = Timestamp::now();
            match machine::next(&address, &self.reads, settings, now)? {
                Step::Read(query) => self.read(query).await?,
                Step::Write(action) if writes == MAX_WRITES => {
                    bail!(
                        "still has to {action} after {MAX_WRITES} writes; is Hive's own clusterdeployment controller running?"
                    );
                }
                Step::Write(action) => {
                    writes += 1;
                    self.write(&action).await?;
                }
                Step::Rest { wake } => {
                    let until_wake = wake.map(|wake| wake.duration_since(now).unsigned_abs());
                    return Ok(until_wake.map_or(self.rest, |wait| wait.min(self.rest)));
                }
            }
        }
    }

    fn enforces(&self, rule: &Rule) -> bool {
        let config = &self.state.manager.config;
        rule.mode(config) == Mode::Enforce && !config.exempt.covers_namespace(&self.key.namespace)
    }

    async fn read(&mut self, query: Query) -> anyhow::Result<()> {
        let (gateway, wakeups) = (&self.state.manager.gateway, &self.state.wakeups);
        let address = match &query {
            Query::Object(address) | Query::Labelled(address) => address,
            Query::Signature(image) => {
                let verdict = self.verify(image).await;
                self.reads.learn_signature(image.clone(), verdict);
                return Ok(());
            }
        };
        let found = async {
            let Some(resource) = gateway.resource(address).await? else {
                self.rest = DISCOVER_AGAIN;
                return Ok(Vec::new());
            };
            wakeups.subscribe(&self.key, &query, address, &resource);
            let objects = if let Query::Labelled(_) = query {
                let selector = format!("{}={}", keys::DEPLOYMENT_LABEL, address.name);
                gateway.list(address, &selector).await?
            } else {
                Vec::from_iter(gateway.get(address).await?)
            };
            // The read may have shown that what was subscribed to is no longer served.
            if gateway.resource(address).await? != Some(resource) {
                self.rest = DISCOVER_AGAIN;
            }
            Ok(objects)
        };
        let found =
            found.await.or_else(|error| self.failed(format!("cannot read {address}"), error))?;
        self.reads.learn(query, found);
        Ok(())
    }

    async fn verify(&self, image: &str) -> Result<(), String> {
        let manager = &self.state.manager;
        match &manager.config.release_verification {
            Some(settings) if self.enforces(&RELEASE_SIGNATURE) => {
                let deadline = Instant::now() + VERIFY_TIMEOUT;
                let signers = manager.cluster.verify_release(&settings.config_map, image, deadline);
                signers.await.map(drop).map_err(|untrusted| untrusted.to_string())
            }
            _ => Ok(()),
        }
    }

    async fn write(&mut self, action: &Action) -> anyhow::Result<()> {
        // On a create, "not found" is about the kind, and reading again would not help.
        let is_gone = |error: &_| {
            !matches!(action.verb, Verb::Create(_)) && api::answered(error, Status::is_not_found)
        };
        match self.send(action).await {
            Ok(()) => {
                tracing::info!(controller = "hive", object = %self.key, %action, "done");
                action.events.iter().cloned().for_each(|event| self.publish(event));
                self.reads.forget(&action.target);
            }
            Err(error) if api::lost_race(&error) || is_gone(&error) => {
                self.reads = Reads::default();
            }
            Err(error) => return self.failed(format!("cannot {action}"), error),
        }
        Ok(())
    }

    async fn send(&self, Action { target, verb, .. }: &Action) -> kube::Result<()> {
        let gateway = &self.state.manager.gateway;
        match verb {
            Verb::Create(object) => gateway.create(target, object, Effect::Real).await.map(drop),
            Verb::Patch(patch) => gateway.merge(target, patch).await.map(drop),
            Verb::PatchStatus(patch) => gateway.merge_status(target, patch).await.map(drop),
            Verb::Delete(params) => gateway.delete(target, params).await,
        }
    }

    /// A refusal also becomes an Event, as the cluster's owner may not see Plimsoll's log.
    fn failed<T>(&self, what: String, error: kube::Error) -> anyhow::Result<T> {
        if api::answered(&error, |status| status.code < 500) {
            let note = format!("{what}: {}", api::explain(&error));
            self.publish(Event::warning("RequestRefused", note));
        }
        Err(error).context(what)
    }

    fn publish(&self, event: Event) {
        let uid = self.identity.uid.as_deref().unwrap_or_default();
        self.state.manager.cluster.publish(CLUSTER_DEPLOYMENTS.reference(&self.key, uid), event);
    }
}
