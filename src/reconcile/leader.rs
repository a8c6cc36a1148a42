//! Leader election on a Lease, as client-go does it.
//!
//! No replica reads another's clock: a lease has lapsed when this replica has seen it unchanged
//! for its whole duration. The leader steps down sooner than that if it cannot renew, which the
//! crates for this do not.

use std::time::Duration;

use k8s_openapi::api::coordination::v1::{Lease, LeaseSpec};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::MicroTime;
use kube::api::{Api, ObjectMeta, PostParams};
use kube::{Client, ResourceExt};
use prometheus_client::metrics::gauge::Gauge;
use tokio::time::{Instant, sleep, timeout, timeout_at};

use crate::cluster::api;
use crate::metrics::Metrics;

pub const LEASE: &str = "plimsoll-leader";
const DURATION_SECONDS: u8 = 12;
const RENEW_DEADLINE: Duration = Duration::from_secs(9);
const RETRY: Duration = Duration::from_secs(2);

pub struct Election {
    leases: Api<Lease>,
    identity: String,
    /// The Lease's resourceVersion, and since when it has been that.
    observed: Option<(Option<String>, Instant)>,
    renewed: Instant,
    last_error: Option<String>,
    leading: Gauge,
}

impl Election {
    pub fn new(client: Client, namespace: &str, identity: String, metrics: &Metrics) -> Self {
        Self {
            leases: Api::namespaced(client, namespace),
            identity,
            observed: None,
            renewed: Instant::now(),
            last_error: None,
            leading: metrics.add("leader", "Whether this replica runs the controllers"),
        }
    }

    /// Returns when this replica has become the leader.
    pub async fn win(&mut self) {
        while timeout(RENEW_DEADLINE, self.attempt()).await != Ok(true) {
            sleep(RETRY).await;
        }
        self.leading.set(1);
        tracing::info!(identity = self.identity, "became the leader");
    }

    /// Returns when it must no longer act as the leader.
    pub async fn hold(&mut self) {
        loop {
            let deadline = self.renewed + RENEW_DEADLINE;
            let renew = async {
                sleep(RETRY).await;
                self.attempt().await;
            };
            if timeout_at(deadline, renew).await.is_err() {
                self.leading.set(0);
                return tracing::warn!("no longer the leader: the lease could not be renewed");
            }
        }
    }

    /// Empties the Lease if it is ours, so that another replica need not wait for it to lapse.
    pub async fn resign(&mut self) {
        let release = async {
            let Some(mut lease) = self.leases.get_opt(LEASE).await? else { return Ok(()) };
            if lease
                .spec
                .get_or_insert_default()
                .holder_identity
                .take_if(|holder| *holder == self.identity)
                .is_some()
            {
                self.leases.replace(LEASE, &PostParams::default(), &lease).await?;
            }
            Ok::<_, kube::Error>(())
        };
        if self.leading.set(0) == 1 && !matches!(timeout(RETRY, release).await, Ok(Ok(()))) {
            tracing::warn!("the lease could not be given up; it will lapse");
        }
    }

    /// Takes or renews the lease, and says whether that worked.
    async fn attempt(&mut self) -> bool {
        let started = Instant::now();
        let result = self.acquire().await;
        let error = result.as_ref().err().filter(|error| !api::lost_race(error)).map(api::explain);
        if error.is_some() && error != self.last_error {
            tracing::warn!(error, "cannot take part in the leader election");
        }
        self.last_error = error;
        let won = result.unwrap_or(false);
        if won {
            self.renewed = started;
        }
        won
    }

    async fn acquire(&mut self) -> Result<bool, kube::Error> {
        let Some(mut lease) = self.leases.get_opt(LEASE).await? else {
            let metadata = ObjectMeta { name: Some(LEASE.to_owned()), ..ObjectMeta::default() };
            let lease = Lease { metadata, spec: Some(self.held(LeaseSpec::default())) };
            return self.leases.create(&PostParams::default(), &lease).await.map(|_| true);
        };
        let version = lease.resource_version();
        self.observed.take_if(|(seen, _)| *seen != version);
        let unchanged_for = self.observed.get_or_insert((version, Instant::now())).1.elapsed();

        let spec = lease.spec.take().unwrap_or_default();
        let held_by_another = spec
            .holder_identity
            .as_ref()
            .is_some_and(|holder| !holder.is_empty() && *holder != self.identity);
        let duration = spec
            .lease_duration_seconds
            .and_then(|seconds| u64::try_from(seconds).ok())
            .unwrap_or(0);
        if held_by_another && unchanged_for < Duration::from_secs(duration) {
            return Ok(false);
        }
        lease.spec = Some(self.held(spec));
        self.leases.replace(LEASE, &PostParams::default(), &lease).await.map(|_| true)
    }

    fn held(&self, mut spec: LeaseSpec) -> LeaseSpec {
        let now = Some(MicroTime(jiff::Timestamp::now()));
        if spec.holder_identity.replace(self.identity.clone()).as_ref() != Some(&self.identity) {
            spec.acquire_time.clone_from(&now);
            spec.lease_transitions =
                Some(spec.lease_transitions.map_or(0, |transitions| transitions.saturating_add(1)));
        }
        LeaseSpec { renew_time: now, lease_duration_seconds: Some(DURATION_SECONDS.into()), ..spec }
    }
}
