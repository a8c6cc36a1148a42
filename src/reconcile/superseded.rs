//! Tells a leader that its configuration file is behind.
//!
//! The kubelet brings a changed ConfigMap to each pod in its own time. A leader that still has the old
//! file would take workloads back to the old values. So a replica that sees its values replaced says
//! so in a Lease, and a leader that holds those values waits for the new ones.

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::time::Duration;

use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};
use tokio::time::sleep;

use crate::cluster::{Backoff, Cluster, api};
use crate::config::Config;
use crate::config::reload::{self, Live};
use crate::model::reservation::Reservation;
use crate::snapshot::fingerprint;

const LEASE: &str = "plimsoll-superseded-values";
/// Longer than the kubelet takes. A leader that has not had another file by then goes on with its own.
const PATIENCE: SignedDuration = SignedDuration::from_mins(5);
const ATTEMPTS: usize = 8;

/// Fingerprints of values that have been replaced, and until when to believe it. A stored format.
#[derive(Default, Serialize, Deserialize)]
pub struct Superseded(BTreeMap<String, Timestamp>);

impl Superseded {
    fn of(stored: &Reservation) -> Self {
        stored
            .content
            .as_deref()
            .and_then(|json| serde_json::from_str(json).ok())
            .unwrap_or_default()
    }

    /// To go back to earlier values is a change like any other.
    pub fn note(&mut self, old: &Config, new: &Config, now: Timestamp) {
        self.0.insert(values(old), now.saturating_add(PATIENCE).unwrap_or(now));
        self.0.remove(&values(new));
        self.0.retain(|_, until| now < *until);
    }

    pub fn holds(&self, config: &Config, now: Timestamp) -> bool {
        self.0.get(&values(config)).is_some_and(|until| now < *until)
    }
}

fn values(config: &Config) -> String {
    format!("{:016x}", fingerprint((&config.variables, &config.cluster)))
}

pub async fn is_behind(cluster: &Cluster, config: &Config) -> kube::Result<bool> {
    Ok(Superseded::of(&cluster.reservation(LEASE).await?).holds(config, Timestamp::now()))
}

/// Every replica runs this, as any may be the first to get a new file.
pub async fn announce(cluster: &Cluster, mut config: Live) -> Infallible {
    let mut old = config.borrow_and_update().clone();
    loop {
        reload::changed(&mut config).await;
        let new = config.borrow_and_update().clone();
        if values(&old) != values(&new) {
            write(cluster, &old, &new).await;
        }
        old = new;
    }
}

async fn write(cluster: &Cluster, old: &Config, new: &Config) {
    let attempt = async || {
        let stored = cluster.reservation(LEASE).await?;
        let mut superseded = Superseded::of(&stored);
        superseded.note(old, new, Timestamp::now());
        cluster.reserve(LEASE, &stored, &serde_json::to_string(&superseded)?).await
    };
    let mut backoff = Backoff::new(Duration::from_millis(250), Duration::from_secs(30));
    for _ in 0..ATTEMPTS {
        match attempt().await {
            Ok(Some(_)) => return,
            Ok(None) => {}
            Err(error) => tracing::warn!(
                error = api::describe(&error),
                "cannot tell the other replicas of the new configuration"
            ),
        }
        sleep(backoff.failed()).await;
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::rules::table::NAMES;

    #[test]
    fn values_are_behind_from_when_they_are_replaced_until_they_return_or_time_runs_out() {
        let configs = ["variables: {A: 1}", "variables: {A: 2}", "cluster: {id: a}"]
            .map(|text| Config::parse(text.as_bytes(), &NAMES).unwrap());
        let (mut superseded, now) = (Superseded::default(), Timestamp::UNIX_EPOCH);
        let behind = |superseded: &Superseded, now| {
            configs.each_ref().map(|config| superseded.holds(config, now))
        };
        superseded.note(&configs[0], &configs[1], now);
        superseded.note(&configs[1], &configs[2], now);
        assert_eq!(behind(&superseded, now), [true, true, false]);
        superseded.note(&configs[2], &configs[0], now);
        assert_eq!(behind(&superseded, now), [false, true, true]);
        assert_eq!(behind(&superseded, now + PATIENCE), [false; 3]);
    }
}
