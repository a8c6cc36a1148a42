//! The `capacity` controller: clears reservations that are over, exports the ledger's figures, and
//! tells a waiting pod when its claims fit no node.
//!
//! What it acts on changes with the clock as much as with events, and a watch of its own would hold
//! every pod a second time. So it sweeps the ledger at intervals.

mod gauges;

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use parking_lot::Mutex;

use self::gauges::Gauges;
use super::Manager;
use super::controller::{Controller, Dependencies, Requeue};
use crate::capacity::book::Book;
use crate::cluster::Backoff;
use crate::config::Mode;
use crate::model::event::Event;
use crate::model::meta::MetaOnly;
use crate::model::resource::PODS;
use crate::model::{Key, json};
use crate::rules::capacity::why_waiting;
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
        let (cleared, explained) = (self.clear_books().await, self.explain_waits().await);
        cleared.and(explained).map(|()| Some(PERIOD))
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
            let Ok(read) = Book::read(&stored) else { continue };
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

    async fn explain_waits(&self) -> anyhow::Result<()> {
        let (cluster, config) = (&self.manager.cluster, &self.manager.config);
        let warns =
            |pod: &Key| CLAIMS_FIT_TOGETHER.mode(config, &pod.namespace, None) >= Mode::Warn;
        let mut waiting: HashSet<Key> = cluster.snapshot().ledger.waiting_pods().cloned().collect();
        self.told.lock().retain(|pod| waiting.remove(pod));
        for key in waiting.into_iter().filter(warns) {
            let Some(note) = why_waiting(&cluster.snapshot(), config, &key, Timestamp::now())
            else {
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
