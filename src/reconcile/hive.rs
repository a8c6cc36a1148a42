//! The `hive` controller: carries out the steps of the [state machine](crate::hive::machine).
//!
//! Every read goes to the API server. A cache could show an attempt as missing just after it was
//! made, and it would have to hold Secrets.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, bail};
use futures::Stream;
use http::StatusCode;
use jiff::Timestamp;
use kube::api::ApiResource;
use kube::core::Status;
use parking_lot::Mutex;
use tokio::time::Instant;

use super::Manager;
use super::controller::{Controller, Dependencies, Requeue};
use crate::cluster::api;
use crate::cluster::gateway::Effect;
use crate::cluster::wakeups::{Dependency, Filter};
use crate::config::Mode;
use crate::hive::api::keys;
use crate::hive::machine::{self, Action, Pruned, Query, Reads, Settings, Step, Verb};
use crate::hooks;
use crate::model::Key;
use crate::model::event::Event;
use crate::model::resource::{
    CLUSTER_DEPLOYMENTS, CONFIG_MAPS, NAMESPACES, NETWORK_POLICIES, ROLE_BINDINGS, ROLES,
    SERVICE_ACCOUNTS,
};
use crate::rules::table::{INSTALL_CONFIG, RELEASE_SIGNATURE, Rule};

/// The longest rest. It also bounds the harm of a wall clock that jumps.
const RESYNC: Duration = Duration::from_hours(1);
/// How often to look for a ClusterInstall kind that is not served, and so cannot be watched.
const DISCOVER_AGAIN: Duration = Duration::from_secs(5);
const VERIFY_TIMEOUT: Duration = Duration::from_secs(20);
/// Twice what any pass needs. More means that something else undoes what is written.
const MAX_WRITES: usize = 50;

pub struct ClusterDeployments {
    manager: Arc<Manager>,
    /// What all passes have found the CRDs to prune, and since when.
    pruned: Mutex<(Pruned, Instant)>,
}

impl ClusterDeployments {
    pub fn new(manager: Arc<Manager>) -> Self {
        Self { manager, pruned: Mutex::new((Pruned::default(), Instant::now())) }
    }

    /// It is forgotten now and then, as Hive may have been upgraded.
    fn pruned(&self) -> Pruned {
        let mut pruned = self.pruned.lock();
        if pruned.1.elapsed() >= RESYNC {
            *pruned = (Pruned::default(), Instant::now());
        }
        pruned.0.clone()
    }
}

impl Controller for ClusterDeployments {
    fn triggers(&self) -> impl Stream<Item = Key> + Send {
        self.manager.wakeups.objects(CLUSTER_DEPLOYMENTS)
    }

    async fn reconcile(
        &self,
        key: &Key,
        dependencies: &mut Dependencies,
    ) -> anyhow::Result<Requeue> {
        let pass = Pass {
            manager: &self.manager,
            pruned: self.pruned(),
            pruned_for_all: &self.pruned,
            key,
            uid: None,
            dependencies,
            reads: Reads::default(),
            rest: RESYNC,
        };
        pass.run().await
    }
}

/// The changes that could alter the answer to a query. Each kind has one watch across the cluster.
fn dependency(query: &Query, resource: ApiResource) -> Option<Dependency> {
    let (Query::Object(address) | Query::Labelled(address)) = query else { return None };
    // ClusterDeployments trigger their own passes, and no pass ever waits for the others.
    let unwatched = [
        CLUSTER_DEPLOYMENTS,
        CONFIG_MAPS,
        NAMESPACES,
        NETWORK_POLICIES,
        ROLES,
        ROLE_BINDINGS,
        SERVICE_ACCOUNTS,
    ];
    if unwatched.iter().any(|resource| address.is(resource)) {
        return None;
    }
    let (namespace, name) = (address.namespace.clone(), address.name.clone());
    let filter = match query {
        Query::Labelled(_) => {
            Filter::Label { namespace, key: keys::DEPLOYMENT_LABEL.to_owned(), value: name }
        }
        _ => Filter::Object(Key { namespace, name }),
    };
    Some(Dependency { filter, ..Dependency::on_all(resource) })
}

/// The work on one ClusterDeployment, from a wake-up to the next rest.
struct Pass<'a> {
    manager: &'a Manager,
    pruned: Pruned,
    pruned_for_all: &'a Mutex<(Pruned, Instant)>,
    key: &'a Key,
    /// `None` until the ClusterDeployment is read, and when it is gone.
    uid: Option<String>,
    dependencies: &'a mut Dependencies,
    reads: Reads,
    /// The longest that the rest may be.
    rest: Duration,
}

impl Pass<'_> {
    async fn run(mut self) -> anyhow::Result<Requeue> {
        let manager = self.manager;
        let address = CLUSTER_DEPLOYMENTS.at(&self.key.namespace, &self.key.name);
        let proxy =
            hooks::Facts::new(&manager.cluster.snapshot().cluster_info, &manager.config.cluster)
                .proxy
                .cloned();
        let check_install_config = self.enforces(&INSTALL_CONFIG);
        let mut writes = 0;
        loop {
            let settings = Settings {
                hive: &manager.config.hive,
                namespace: &manager.cluster.namespace,
                proxy: proxy.as_ref(),
                check_install_config,
                pruned: &self.pruned,
            };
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
                Step::Rest { .. } if self.uid.is_none() => return Ok(None),
                Step::Rest { wake } => {
                    let until_wake = wake.map(|wake| wake.duration_since(now).unsigned_abs());
                    return Ok(Some(until_wake.map_or(self.rest, |wait| wait.min(self.rest))));
                }
            }
        }
    }

    fn enforces(&self, rule: &Rule) -> bool {
        let config = &self.manager.config;
        rule.mode(config, &self.key.namespace, None) == Mode::Enforce
    }

    async fn read(&mut self, query: Query) -> anyhow::Result<()> {
        let gateway = &self.manager.gateway;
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
            self.dependencies.extend(dependency(&query, resource.clone()));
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
        if address.is(CLUSTER_DEPLOYMENTS) {
            let uid =
                found.first().and_then(|deployment| deployment.pointer("/metadata/uid")?.as_str());
            self.uid = uid.map(str::to_owned);
        }
        self.reads.learn(query, found);
        Ok(())
    }

    async fn verify(&self, image: &str) -> Result<(), String> {
        let manager = self.manager;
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

    async fn send(&mut self, Action { target, verb, .. }: &Action) -> kube::Result<()> {
        let gateway = &self.manager.gateway;
        let (patch, stored) = match verb {
            Verb::Create(object) => {
                return gateway.create(target, object, Effect::Real).await.map(drop);
            }
            Verb::Delete(params) => return gateway.delete(target, params).await,
            Verb::Patch(patch) => (patch, gateway.merge(target, patch).await?),
            Verb::PatchStatus(patch) => (patch, gateway.merge_status(target, patch).await?),
        };
        let fields = self.pruned.notice(target, patch, &stored.data);
        for field in &fields {
            let (kind, name) = (&field.kind, field.path.join("."));
            let note = format!("The CRD of {kind} has no {name}, so Plimsoll does without it");
            self.publish(Event::normal("FieldPruned", note));
        }
        self.pruned_for_all.lock().0.extend(fields);
        Ok(())
    }

    /// A refusal also becomes an Event, as the cluster's owner may not see Plimsoll's log.
    fn failed<T>(&self, what: String, error: kube::Error) -> anyhow::Result<T> {
        let is_refusal =
            |status: &Status| status.code < 500 && status.code != StatusCode::TOO_MANY_REQUESTS;
        if api::answered(&error, is_refusal) {
            let note = format!("{what}: {}", api::explain(&error));
            self.publish(Event::warning("RequestRefused", note));
        }
        Err(error).context(what)
    }

    fn publish(&self, event: Event) {
        let uid = self.uid.as_deref().unwrap_or_default();
        self.manager.cluster.publish(CLUSTER_DEPLOYMENTS.reference(self.key, uid), event);
    }
}
