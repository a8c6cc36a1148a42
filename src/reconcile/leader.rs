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
const ATTEMPT: Duration = Duration::from_secs(4);

pub struct Election {
    leases: Api<Lease>,
    identity: String,
    rival: Option<Rival>,
    renewed: Instant,
    last_error: Option<String>,
    leading: Gauge,
}

/// Another replica's hold on the Lease, as last seen.
struct Rival {
    /// `None` if the Lease has been deleted.
    version: Option<String>,
    since: Instant,
    duration: Duration,
}

#[derive(Debug, PartialEq, Eq)]
enum Holder {
    Us,
    Another,
}

impl Election {
    pub fn new(client: Client, namespace: &str, identity: String, metrics: &Metrics) -> Self {
        Self {
            leases: Api::namespaced(client, namespace),
            identity,
            rival: None,
            renewed: Instant::now(),
            last_error: None,
            leading: metrics.add("leader", "Whether this replica runs the controllers"),
        }
    }

    /// Returns when this replica has become the leader.
    pub async fn win(&mut self) {
        while timeout(RENEW_DEADLINE, self.attempt()).await != Ok(Some(Holder::Us)) {
            sleep(RETRY).await;
        }
        self.leading.set(1);
        tracing::info!(identity = self.identity, "became the leader");
    }

    /// Returns when it must no longer act as the leader.
    pub async fn hold(&mut self) {
        let cause = loop {
            let deadline = self.renewed + RENEW_DEADLINE;
            let renew = async {
                sleep(RETRY).await;
                // A reply that is lost leaves time for another try.
                timeout(ATTEMPT, self.attempt()).await
            };
            match timeout_at(deadline, renew).await {
                Ok(Ok(Some(Holder::Another))) => break "another replica holds the lease",
                Ok(_) => {}
                Err(_) => break "the lease could not be renewed",
            }
        };
        self.leading.set(0);
        tracing::warn!("no longer the leader: {cause}");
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

    /// Takes or renews the lease if it may. `None` if that failed, and who holds it is unknown.
    async fn attempt(&mut self) -> Option<Holder> {
        let started = Instant::now();
        let result = self.acquire().await;
        let error = result.as_ref().err().filter(|error| !api::lost_race(error)).map(api::explain);
        if error.is_some() && error != self.last_error {
            tracing::warn!(error, "cannot take part in the leader election");
        }
        self.last_error = error;
        if matches!(result, Ok(Holder::Us)) {
            (self.renewed, self.rival) = (started, None);
        }
        result.ok()
    }

    async fn acquire(&mut self) -> Result<Holder, kube::Error> {
        let stored = self.leases.get_opt(LEASE).await?;
        self.observe(stored.as_ref());
        if self.rival.as_ref().is_some_and(|rival| rival.since.elapsed() < rival.duration) {
            return Ok(Holder::Another);
        }
        let params = PostParams::default();
        if let Some(mut lease) = stored {
            lease.spec = Some(self.held(lease.spec.unwrap_or_default()));
            self.leases.replace(LEASE, &params, &lease).await?;
        } else {
            let metadata = ObjectMeta { name: Some(LEASE.to_owned()), ..ObjectMeta::default() };
            let lease = Lease { metadata, spec: Some(self.held(LeaseSpec::default())) };
            self.leases.create(&params, &lease).await?;
        }
        Ok(Holder::Us)
    }

    fn observe(&mut self, stored: Option<&Lease>) {
        let version = stored.and_then(Lease::resource_version);
        if self.rival.as_ref().is_some_and(|rival| rival.version == version) {
            return;
        }
        let duration =
            match stored.map(|lease| lease.spec.clone().unwrap_or_default()) {
                // The holder of a Lease that was deleted still leads, and may have just renewed it.
                None => self.rival.as_ref().map(|rival| rival.duration),
                Some(LeaseSpec {
                    holder_identity: Some(holder), lease_duration_seconds, ..
                }) if !holder.is_empty() && holder != self.identity => Some(Duration::from_secs(
                    lease_duration_seconds.unwrap_or(0).try_into().unwrap_or(0),
                )),
                Some(_) => None,
            };
        self.rival = duration.map(|duration| Rival { version, since: Instant::now(), duration });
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
