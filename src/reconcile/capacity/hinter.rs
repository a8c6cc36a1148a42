//! Nominates a node for a pod that was denied one, and wakes a pod that the extender turned away.

use std::sync::Arc;
use std::time::Duration;

use futures::{Stream, StreamExt, stream};
use jiff::Timestamp;
use kube::core::Status;
use parking_lot::Mutex;
use serde_json::json;

use crate::capacity::consumers::RETRIES;
use crate::capacity::nomination::Nominated;
use crate::cluster::api;
use crate::model::Key;
use crate::model::resource::PODS;
use crate::reconcile::Manager;
use crate::reconcile::controller::{Controller, Dependencies, Requeue};
use crate::rules::capacity::{Hint, Hints, Moment, Planned};
use crate::snapshot::fingerprint;

/// Room also appears with no event, when a reservation stops counting.
const PERIOD: Duration = Duration::from_secs(1);

pub struct Hinter {
    manager: Arc<Manager>,
    hints: Mutex<Hints>,
}

impl Controller for Hinter {
    fn triggers(&self) -> impl Stream<Item = Key> + Send {
        self.manager.snapshot_changes(|snapshot| {
            let versions: Vec<_> =
                snapshot.ledger.refused_pods().map(|(_, it)| it.version).collect();
            [(Key::default(), fingerprint(versions))].into()
        })
    }

    /// One pass serves all pods, as each nomination bears on the next. It is not paced: a hint that
    /// comes after the scheduler's next attempt is wasted, and each answers a write of the scheduler's.
    async fn reconcile(&self, _: &Key, _: &mut Dependencies) -> anyhow::Result<Requeue> {
        let refused = self.hints.lock().refused(&self.manager.cluster.snapshot());
        if refused.is_empty() {
            return Ok(None);
        }
        let (mut nominated, mut planned) = (Nominated::default(), Vec::new());
        for key in &refused {
            self.with_hints(|hints, moment| hints.count(moment, key, &mut nominated)).await;
        }
        for key in refused {
            let plan = self.with_hints(|hints, moment| hints.plan(moment, &key, &mut nominated));
            planned.extend(plan.await.map(|plan| (key, plan)));
        }
        let at_once = usize::from(self.manager.config.reconciler.concurrency.get());
        let writes = stream::iter(planned).map(|(key, plan)| self.write(key, plan));
        // One pod whose write is refused must not keep the others from theirs.
        let results: Vec<_> = writes.buffer_unordered(at_once).collect().await;
        results.into_iter().collect::<kube::Result<()>>()?;
        Ok(Some(PERIOD))
    }
}

impl Hinter {
    pub fn new(manager: Arc<Manager>) -> Self {
        Self { manager, hints: Mutex::default() }
    }

    /// Holds the snapshot for one pod only, and then lets the watches and the reviews run.
    async fn with_hints<T>(&self, step: impl FnOnce(&mut Hints, Moment) -> T) -> T {
        tokio::task::yield_now().await;
        let (snapshot, config) = (self.manager.cluster.snapshot(), &self.manager.config);
        step(&mut self.hints.lock(), Moment { snapshot: &snapshot, config, now: Timestamp::now() })
    }

    /// The status subresource takes an annotation too, which spares the right to edit a pod's spec.
    async fn write(&self, key: Key, planned: Planned) -> kube::Result<()> {
        let version = planned.version.to_string();
        let patch = match &planned.hint {
            Hint::Nominate(node) => json!({
                "metadata": {"resourceVersion": version},
                "status": {"nominatedNodeName": node},
            }),
            Hint::Wake(retries) => json!({
                "metadata": {"resourceVersion": version, "annotations": {RETRIES: retries.to_string()}},
            }),
        };
        match self.manager.gateway.merge_status(&PODS.at(&key.namespace, &key.name), &patch).await {
            Ok(_) => {
                tracing::debug!(pod = %key, hint = ?planned.hint, "hinted");
                self.hints.lock().given(&key, planned);
                Ok(())
            }
            // The pod has moved on, and the watch will say where to.
            Err(error) if api::lost_race(&error) || api::answered(&error, Status::is_not_found) => {
                Ok(())
            }
            Err(error) => Err(error),
        }
    }
}
