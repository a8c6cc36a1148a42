//! The background half: controllers that run on the leader alone.
//!
//! A controller plans with pure functions and then applies the plan, and at rest it writes
//! nothing. It can be dropped at any `await`, when the lease is lost or the configuration changes,
//! so it keeps nothing in memory that the API server cannot give back.

mod audit;
mod capacity;
mod default_class;
mod drive;
mod driver;
mod hive;
mod leader;
mod nudge;
mod pacing;
mod workload_hooks;

use std::any::Any;
use std::collections::HashMap;
use std::sync::Arc;

use futures::future::{BoxFuture, FutureExt, select_all};
use kube::Client;
use parking_lot::Mutex;
use prometheus_client::registry::Metric;
use tokio_util::sync::CancellationToken;

pub use self::drive::{drive, is_stale};
pub use self::driver::Inputs as DriverInputs;
pub use self::leader::{Election, LEASE as LEADER_LEASE};
use crate::admission::Pipeline;
use crate::cluster::Cluster;
use crate::cluster::gateway::Gateway;
use crate::config::reload::{self, Live};
use crate::config::{Config, Controller};
use crate::metrics::{Counters, Durations, Metrics};

type Start = fn(Arc<Manager>) -> BoxFuture<'static, ()>;

const CONTROLLERS: &[(Controller, Start)] = &[
    (Controller::DefaultClass, |manager| default_class::run(manager).boxed()),
    (Controller::WorkloadHooks, |manager| workload_hooks::run(manager).boxed()),
    (Controller::Capacity, |manager| capacity::run(manager).boxed()),
    (Controller::Audit, |manager| audit::run(manager).boxed()),
    (Controller::Drivers, |manager| driver::run_managed(manager).boxed()),
    (Controller::IbmBlockCsi, |manager| driver::run_ibm(manager).boxed()),
    (Controller::Hive, |manager| hive::run(manager).boxed()),
];

/// What outlasts a term of leadership.
pub struct Reconciler {
    pub client: Client,
    pub gateway: Gateway,
    pub cluster: Arc<Cluster>,
    pub pipeline: Arc<Pipeline>,
    metrics: Arc<Metrics>,
    registered: Mutex<HashMap<&'static str, Box<dyn Any + Send>>>,
    reconciles: Counters<2>,
    durations: Durations<1>,
}

/// One spell of leadership under one configuration.
pub struct Manager {
    reconciler: Arc<Reconciler>,
    pub config: Arc<Config>,
}

impl Reconciler {
    pub fn new(
        client: Client,
        cluster: Arc<Cluster>,
        pipeline: Arc<Pipeline>,
        metrics: Arc<Metrics>,
    ) -> Self {
        Self {
            gateway: Gateway::new(client.clone()),
            client,
            cluster,
            pipeline,
            reconciles: metrics.add("reconciles", "Passes of a controller over one object"),
            durations: metrics.add_durations("reconcile_duration_seconds", "Time that a pass took"),
            registered: Mutex::default(),
            metrics,
        }
    }

    /// Returns once `stopping` is cancelled and the lease is given up, or if a controller ends.
    pub async fn run(self, mut election: Election, config: Live, stopping: CancellationToken) {
        let this = Arc::new(self);
        let terms = async {
            this.cluster.synced().await;
            loop {
                election.win().await;
                tokio::select! {
                    () = election.hold() => {}
                    controller = this.lead(config.clone()) => return tracing::error!(?controller, "a controller ended"),
                }
            }
        };
        stopping.run_until_cancelled(terms).await;
        election.resign().await;
    }

    /// Runs the controllers, afresh for each configuration, until one of them ends.
    async fn lead(self: &Arc<Self>, mut config: Live) -> Controller {
        loop {
            let manager = Arc::new(Manager {
                reconciler: self.clone(),
                config: config.borrow_and_update().clone(),
            });
            let enabled =
                CONTROLLERS.iter().filter(|(name, _)| manager.config.controllers.contains(name));
            let running =
                enabled.map(|(name, start)| start(manager.clone()).map(|()| *name).boxed());
            tokio::select! {
                (ended, ..) = select_all(running.chain([std::future::pending().boxed()])) => return ended,
                () = reload::changed(&mut config) => {}
            }
        }
    }

    /// A controller's own metric, registered the first time that it is asked for.
    pub fn metric<M: Metric + Clone + Default>(&self, name: &'static str, help: &str) -> M {
        let mut registered = self.registered.lock();
        let metric =
            registered.entry(name).or_insert_with(|| Box::new(self.metrics.add::<M>(name, help)));
        metric.downcast_ref().cloned().unwrap_or_default()
    }
}

impl std::ops::Deref for Manager {
    type Target = Reconciler;

    fn deref(&self) -> &Reconciler {
        &self.reconciler
    }
}

/// A gauge that goes back to zero when its controller stops, so that a former leader exports
/// nothing stale.
struct Zeroed(prometheus_client::metrics::gauge::Gauge);

impl Drop for Zeroed {
    fn drop(&mut self) {
        self.0.set(0);
    }
}
