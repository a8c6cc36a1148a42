//! The cluster as the rest of the program sees it: a snapshot, and ways to look further.
//!
//! ```text
//! API server ── watches ──┐
//!                         ├──▶ feeds ──▶ Snapshot
//! files ───────── store ──┘
//! ```
//!
//! Objects from files go through the same feeds as watched ones, and lookups try them first, so
//! rules cannot tell where their state came from.

pub mod api;
mod backoff;
mod client;
mod collection;
mod events;
mod feeds;
mod files;
pub mod gateway;
mod lookup;
mod reservations;
mod schemas;
mod signatures;
#[cfg(test)]
pub mod testing;
pub mod wakeups;
mod watcher;
pub mod watches;

use std::collections::BTreeMap;

use anyhow::Context;
use kube::Client;
use kube::runtime::events::Recorder;
use parking_lot::{Mutex, RwLock, RwLockReadGuard};
use serde_json::value::RawValue;
use tokio::sync::watch;

pub use self::backoff::Backoff;
pub use self::client::Target;
pub use self::collection::Collection;
use self::feeds::Feed;
pub use self::feeds::{hooked_workloads, watched};
pub use self::reservations::ReservationLock;
pub use self::watcher::Update;
use crate::metrics::{Counters, Metrics};
use crate::model::change::Change;
use crate::model::json::DecodeError;
use crate::snapshot::Snapshot;

pub struct Cluster {
    /// Plimsoll's own namespace.
    pub namespace: String,
    snapshot: RwLock<Snapshot>,
    files: RwLock<files::Store>,
    client: Option<Client>,
    /// Set only for a server. A command reads the cluster, and keeps its reservations to itself.
    recorder: Option<Recorder>,
    locks: reservations::ReservationLocks,
    schemas: schemas::SchemaCache,
    /// True from when every watch has had its first list.
    synced: watch::Sender<bool>,
    /// The watches that have not, and why.
    waiting: Mutex<BTreeMap<String, String>>,
    changed: watch::Sender<()>,
    skipped: Counters<1>,
}

impl Cluster {
    /// A cluster that holds only what is [stored](Self::store) in it.
    pub fn offline(namespace: String, metrics: &Metrics) -> Self {
        Self::new(None, namespace, metrics)
    }

    /// A live cluster, to read from. Its snapshot is empty until [`watches`] fill it.
    pub async fn connect(
        target: Target,
        namespace: Option<String>,
        metrics: &Metrics,
    ) -> anyhow::Result<Self> {
        let client = client::connect(target, metrics)
            .await
            .context("cannot find a cluster; set KUBECONFIG, or give --state")?;
        let namespace = namespace.unwrap_or_else(|| client.default_namespace().to_owned());
        Ok(Self::new(Some(client), namespace, metrics))
    }

    /// The same cluster, in which this replica also writes reservations and Events.
    pub fn writing_as(self, replica: &str) -> Self {
        Self {
            recorder: self.client.clone().map(|client| events::recorder(client, replica)),
            ..self
        }
    }

    fn new(client: Option<Client>, namespace: String, metrics: &Metrics) -> Self {
        Self {
            namespace,
            snapshot: RwLock::new(if client.is_some() {
                Snapshot::default()
            } else {
                Snapshot::of_files()
            }),
            files: RwLock::default(),
            synced: watch::Sender::new(client.is_none()),
            client,
            recorder: None,
            locks: reservations::ReservationLocks::default(),
            schemas: Mutex::default(),
            waiting: Mutex::default(),
            changed: watch::Sender::new(()),
            skipped: metrics
                .add("skipped_objects", "Objects left out of the snapshot as malformed"),
        }
    }

    pub fn client(&self) -> Option<&Client> {
        self.client.as_ref()
    }

    /// Blocks the watches while it is held, so it must not be held across an `await`.
    pub fn snapshot(&self) -> RwLockReadGuard<'_, Snapshot> {
        self.snapshot.read()
    }

    /// Marked as changed after each change of the snapshot.
    pub fn changes(&self) -> watch::Receiver<()> {
        self.changed.subscribe()
    }

    pub fn is_synced(&self) -> bool {
        *self.synced.borrow()
    }

    pub async fn synced(&self) {
        // The sender lives in `self`, so the wait cannot fail.
        let _ = self.synced.subscribe().wait_for(|synced| *synced).await;
    }

    /// `watch: reason`, for each watch that has not had its first list.
    pub fn waiting_for(&self) -> Vec<String> {
        self.waiting.lock().iter().map(|(watch, reason)| format!("{watch}: {reason}")).collect()
    }

    /// Folds one event into the snapshot. A malformed object is counted and leaves the indexes,
    /// since what they held of it is out of date.
    fn fold(&self, feed: &Feed, change: Change<&RawValue>) -> Result<(), DecodeError> {
        let mut snapshot = self.snapshot.write();
        let folded = (feed.fold)(&mut snapshot, change);
        if let (Err(_), Change::Apply(key, _)) = (&folded, change) {
            self.skipped.get_or_create(&[("resource", feed.resource.plural)]).inc();
            (feed.fold)(&mut snapshot, Change::Delete(key))?;
        }
        self.changed.send_replace(());
        folded
    }
}
