//! What controllers are given to work with.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use futures::{Stream, StreamExt, stream};
use prometheus_client::metrics::gauge::Gauge;
use tokio::time::sleep;

use super::Reconciler;
use crate::cluster::wakeups::Wakeups;
use crate::config::Config;
use crate::model::Key;
use crate::snapshot::Snapshot;

/// Changes that come together, such as two Secrets from one `kubectl apply`, make one pass.
const SETTLE: Duration = Duration::from_millis(500);

/// One spell of leadership under one configuration.
pub struct Manager {
    reconciler: Arc<Reconciler>,
    pub config: Arc<Config>,
    pub wakeups: Wakeups,
}

/// For each object, a hash of what in the snapshot it depends on.
pub type Fingerprints = HashMap<Key, u64>;

impl Manager {
    pub fn new(reconciler: Arc<Reconciler>, config: Arc<Config>) -> Self {
        Self { wakeups: Wakeups::new(reconciler.client.clone()), reconciler, config }
    }

    /// Each key at first, and again when its fingerprint changes or goes. The snapshot itself
    /// changes far more often.
    pub fn snapshot_changes(
        &self,
        fingerprints: impl Fn(&Snapshot) -> Fingerprints + Send,
    ) -> impl Stream<Item = Key> + Send {
        let mut changes = self.cluster.changes();
        changes.mark_changed();
        let settled = stream::unfold(changes, |mut changes| async move {
            changes.changed().await.ok()?;
            sleep(SETTLE).await;
            changes.mark_unchanged();
            Some(((), changes))
        });
        let mut known = Fingerprints::new();
        settled.flat_map(move |()| {
            let mut before = std::mem::replace(&mut known, fingerprints(&self.cluster.snapshot()));
            let different = known.iter().filter(|(key, now)| before.remove(key) != Some(**now));
            let mut due: Vec<Key> = different.map(|(key, _)| key.clone()).collect();
            due.extend(before.into_keys());
            stream::iter(due)
        })
    }

    /// Keeps a pass that writes to many objects to the rate limit.
    pub async fn pace(&self) {
        sleep(Duration::from_secs(1) / self.config.reconciler.per_second.get()).await;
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
pub struct LeaderGauge(pub Gauge);

impl Drop for LeaderGauge {
    fn drop(&mut self) {
        self.0.set(0);
    }
}
