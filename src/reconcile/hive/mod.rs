//! The `hive` controller: carries out the steps of the [state machine](crate::hive::machine).
//!
//! Every read goes to the API server. A cache could show an attempt as missing just after it was
//! made, and it would have to hold Secrets.

mod gateway;

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, bail};
use futures::Stream;
use jiff::Timestamp;
use kube::api::ApiResource;
use tokio::time::Instant;

use self::gateway::Gateway;
use super::Manager;
use super::controller::{Controller, Dependencies, Requeue};
use crate::cluster::api;
use crate::cluster::wakeups::{Dependency, Filter};
use crate::config::Mode;
use crate::hive::api::keys;
use crate::hive::machine::{self, Action, Address, Change, Facts, Kind, Query, Settings, Step};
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

pub struct ClusterDeployments(pub Arc<Manager>);

impl Controller for ClusterDeployments {
    fn triggers(&self) -> impl Stream<Item = Key> + Send {
        self.0.wakeups.objects(CLUSTER_DEPLOYMENTS)
    }

    async fn reconcile(
        &self,
        key: &Key,
        dependencies: &mut Dependencies,
    ) -> anyhow::Result<Requeue> {
        let gateway = Gateway::new(self.0.client.clone());
        let pass = Pass {
            manager: &self.0,
            gateway,
            key,
            uid: None,
            dependencies,
            facts: Facts::default(),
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
        Kind::ClusterDeployment,
        Kind::ConfigMap,
        Kind::Namespace,
        Kind::NetworkPolicy,
        Kind::Role,
        Kind::RoleBinding,
        Kind::ServiceAccount,
    ];
    if unwatched.contains(&address.kind) {
        return None;
    }
    let Address { namespace, name, .. } = address.clone();
    let namespace = namespace.unwrap_or_default();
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
    gateway: Gateway,
    key: &'a Key,
    /// `None` until the ClusterDeployment is read, and when it is gone.
    uid: Option<String>,
    dependencies: &'a mut Dependencies,
    facts: Facts,
    /// The longest that the rest may be.
    rest: Duration,
}

impl Pass<'_> {
    async fn run(mut self) -> anyhow::Result<Requeue> {
        let manager = self.manager;
        let address = Kind::ClusterDeployment.at(&self.key.namespace, &self.key.name);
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
            match machine::next(&address, &self.facts, settings, now)? {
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
        let address = match &query {
            Query::Object(address) | Query::Labelled(address) => address,
            Query::Signature(image) => {
                let verdict = self.verify(image).await;
                self.facts.learn_signature(image.clone(), verdict);
                return Ok(());
            }
        };
        let found = async {
            let Some(resource) = self.gateway.resource(&address.kind).await? else {
                return Ok(None);
            };
            self.dependencies.extend(dependency(&query, resource.clone()));
            match query {
                Query::Labelled(_) => self.gateway.labelled(&resource, address).await.map(Some),
                _ => self.gateway.get(&resource, address).await.map(Some),
            }
        };
        let found =
            found.await.or_else(|error| self.failed(format!("cannot read {address}"), error))?;
        if found.is_none() {
            self.rest = DISCOVER_AGAIN;
        }
        let found = found.unwrap_or_default();
        if address.kind == Kind::ClusterDeployment {
            let uid =
                found.first().and_then(|deployment| deployment.pointer("/metadata/uid")?.as_str());
            self.uid = uid.map(str::to_owned);
        }
        self.facts.learn(query, found);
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
        let gateway = &self.gateway;
        let resource =
            gateway.resource(&action.target.kind).await?.context("its kind is not served")?;
        // On a create, "not found" is about the kind, and reading again would not help.
        let kind_is_missing = |error: &_| {
            matches!(action.change, Change::Create(_)) && api::status(error) == Some(404)
        };
        match gateway.apply(&resource, action).await {
            Ok(()) => {
                tracing::info!(controller = "hive", object = %self.key, %action, "done");
                action.events.iter().cloned().for_each(|event| self.publish(event));
                self.facts.forget(&action.target);
            }
            Err(error)
                if (api::lost_race(&error) || api::status(&error) == Some(404))
                    && !kind_is_missing(&error) =>
            {
                self.facts = Facts::default();
            }
            Err(error) => return self.failed(format!("cannot {action}"), error),
        }
        Ok(())
    }

    /// A refusal also becomes an Event, as the cluster's owner may not see Plimsoll's log.
    fn failed<T>(&self, what: String, error: kube::Error) -> anyhow::Result<T> {
        if api::status(&error).is_some_and(|code| code < 500) {
            self.publish(Event::warning(
                "RequestRefused",
                format!("{what}: {}", api::explain(&error)),
            ));
        }
        Err(error).context(what)
    }

    fn publish(&self, event: Event) {
        let uid = self.uid.as_deref().unwrap_or_default();
        self.manager.cluster.publish(CLUSTER_DEPLOYMENTS.reference(self.key, uid), event);
    }
}
