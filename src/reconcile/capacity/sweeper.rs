//! Clears the Leases that are of no more use, exports the ledger's figures, and tells a waiting pod
//! when its claims fit no node.
//!
//! What it acts on changes with the clock as much as with events, so it sweeps at intervals.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use parking_lot::Mutex;

use super::gauges::Gauges;
use crate::capacity::book::Book;
use crate::capacity::denial::FirstDenial;
use crate::cluster::Backoff;
use crate::config::Mode;
use crate::model::event::Event;
use crate::model::meta::MetaOnly;
use crate::model::resource::PODS;
use crate::model::{Key, json};
use crate::reconcile::Manager;
use crate::reconcile::controller::{Controller, Dependencies, Requeue};
use crate::rules::capacity::Moment;
use crate::rules::table::CLAIMS_FIT_TOGETHER;

const PERIOD: Duration = Duration::from_secs(2);
const LONGEST_BACK_OFF: Duration = Duration::from_mins(1);

pub struct Sweeper {
    manager: Arc<Manager>,
    gauges: Mutex<Gauges>,
    /// The waiting pods that have had their Event.
    told: Mutex<HashSet<Key>>,
}

impl Controller for Sweeper {
    fn backoff(&self) -> Backoff {
        Backoff::new(PERIOD * 2, LONGEST_BACK_OFF)
    }

    async fn reconcile(&self, _: &Key, _: &mut Dependencies) -> anyhow::Result<Requeue> {
        self.gauges.lock().export(&self.manager.cluster.snapshot().ledger, Timestamp::now());
        let (books, denials) = (self.clear_books().await, self.clear_denials().await);
        books.and(denials).and(self.explain_waits().await).map(|()| Some(PERIOD))
    }
}

impl Sweeper {
    pub fn new(manager: Arc<Manager>) -> Self {
        Self { gauges: Mutex::new(Gauges::new(&manager)), told: Mutex::default(), manager }
    }

    /// Reservations are written in every mode, so they are cleared in every mode.
    async fn clear_books(&self) -> anyhow::Result<()> {
        let cluster = &self.manager.cluster;
        let stale: Vec<String> =
            cluster.snapshot().ledger.stale_books(Timestamp::now()).map(str::to_owned).collect();
        for name in stale {
            self.manager.pace().await;
            let _lock = cluster.lock_reservation(&name).await;
            let stored = cluster.reservation(&name).await?;
            let Ok(read) = stored.decode::<Book>() else { continue };
            let entries = read.entries.len();
            let book = cluster.snapshot().ledger.refreshed(&name, read, Timestamp::now());
            // On a conflict a replica has just written the book, and has cleared it in doing so.
            if book.entries.is_empty() {
                cluster.release(&name, &stored).await?;
            } else if book.entries.len() < entries {
                cluster.reserve(&name, &stored, &serde_json::to_string(&book)?).await?;
            }
        }
        Ok(())
    }

    async fn clear_denials(&self) -> anyhow::Result<()> {
        let (cluster, patience) =
            (&self.manager.cluster, self.manager.config.capacity.give_way_after());
        let stale: Vec<String> = cluster
            .snapshot()
            .ledger
            .stale_denials(patience, Timestamp::now())
            .map(str::to_owned)
            .collect();
        for name in stale {
            self.manager.pace().await;
            let stored = cluster.reservation(&name).await?;
            // By now it may be the record of a new claim of the same name.
            let is_stale = |denial: FirstDenial| {
                cluster.snapshot().ledger.is_stale(&denial, patience, Timestamp::now())
            };
            if stored.decode().is_ok_and(is_stale) {
                cluster.release(&name, &stored).await?;
            }
        }
        Ok(())
    }

    async fn explain_waits(&self) -> anyhow::Result<()> {
        let (cluster, config) = (&self.manager.cluster, &self.manager.config);
        let warns =
            |pod: &Key| CLAIMS_FIT_TOGETHER.mode(config, &pod.namespace, None) >= Mode::Warn;
        let mut waiting: HashSet<Key> = cluster.snapshot().ledger.waiting_pods().cloned().collect();
        self.told.lock().retain(|pod| waiting.remove(pod));
        for key in waiting.into_iter().filter(warns) {
            let now = Timestamp::now();
            let note = Moment { snapshot: &cluster.snapshot(), config, now }.why_waiting(&key);
            let Some(note) = note else {
                tokio::task::yield_now().await;
                continue;
            };
            self.manager.pace().await;
            // The ledger keeps only a digest of the uid.
            let pod = cluster.get(PODS, &key).await?;
            if let Some(MetaOnly { metadata }) = pod.and_then(|pod| json::decode(&pod).ok()) {
                cluster.publish(
                    PODS.reference(&key, &metadata.uid),
                    Event::warning("ClaimsDoNotFit", note),
                );
                self.told.lock().insert(key);
            }
        }
        Ok(())
    }
}
