//! Keeps the snapshot current.
//!
//! One task folds the events of every watch, so a watch that is stopped can add nothing after its
//! objects have been taken out. A relist changes the indexes in place: it applies each object as
//! it comes, and at its end sweeps out those that it did not see.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use anyhow::ensure;
use futures::stream::{self, AbortHandle, BoxStream, SelectAll, StreamExt};
use kube::Client;
use tokio::time::{MissedTickBehavior, interval};

use super::feeds::{FEEDS, Feed, Wants};
use super::{Cluster, Collection, Update, api};
use crate::config::reload::Live;
use crate::metrics::{Counters, Gauges, Metrics};
use crate::model::change::Change;
use crate::model::{Key, Selection};

/// How often the running watches are compared with those that are wanted.
const REVIEW_INTERVAL: Duration = Duration::from_millis(250);
/// Tenants can name hundreds of ConfigMaps of a megabyte, and each list holds its own.
const OPTIONAL_LISTS_AT_ONCE: usize = 8;

/// A feed's place in [`FEEDS`], and the objects that this watch covers.
type Id = Arc<(usize, Selection)>;

struct Watch {
    feed: &'static Feed,
    stop: AbortHandle,
    /// The objects of a list in progress.
    seen: HashSet<Key>,
    listed: bool,
    failure: Option<String>,
}

pub struct Watches {
    cluster: Arc<Cluster>,
    client: Client,
    config: Live,
    running: BTreeMap<Id, Watch>,
    updates: SelectAll<BoxStream<'static, (Id, Update)>>,
    up: Gauges<1>,
    errors: Counters<1>,
}

impl Watches {
    pub fn new(cluster: Arc<Cluster>, client: Client, config: Live, metrics: &Metrics) -> Self {
        Self {
            cluster,
            client,
            config,
            running: BTreeMap::new(),
            updates: SelectAll::new(),
            up: metrics.add("watch_up", "Whether every watch of a resource is current"),
            errors: metrics.add("watch_errors", "Failed lists and watches"),
        }
    }

    pub async fn run(mut self) -> Infallible {
        let mut review = interval(REVIEW_INTERVAL);
        review.set_missed_tick_behavior(MissedTickBehavior::Delay);
        loop {
            tokio::select! {
                _ = review.tick() => {
                    self.start_and_stop(OPTIONAL_LISTS_AT_ONCE);
                    self.report();
                }
                Some((id, update)) = self.updates.next() => self.handle(&id, update),
            }
        }
    }

    /// Fills the snapshot once, for a command. Unlike a server, it gives up at the first failure.
    pub async fn list_once(mut self) -> anyhow::Result<()> {
        self.start_and_stop(usize::MAX);
        while self.running.values().any(|watch| !watch.listed) {
            let Some((id, update)) = self.updates.next().await else { break };
            match (update, self.running.get_mut(&id)) {
                (Update::Down(cause), Some(watch)) if !watch.listed => {
                    ensure!(!watch.feed.essential, "cannot list {}: {cause}", watch.feed.resource);
                    watch.listed = true;
                }
                (update, _) => self.handle(&id, update),
            }
        }
        self.cluster.synced.send_replace(true);
        Ok(())
    }

    fn start_and_stop(&mut self, optional_lists: usize) {
        let wanted: BTreeSet<Id> = {
            let wants = Wants {
                namespace: &self.cluster.namespace,
                config: &self.config.borrow(),
                snapshot: &self.cluster.snapshot(),
            };
            let ids = |(index, feed): (usize, &Feed)| {
                (feed.selections)(&wants)
                    .into_iter()
                    .map(move |selection| Arc::new((index, selection)))
            };
            FEEDS.iter().enumerate().flat_map(ids).collect()
        };
        for (id, watch) in self.running.extract_if(.., |id, _| !wanted.contains(id)) {
            watch.stop.abort();
            fold(&self.cluster, watch.feed, Change::Retain(&|key| !id.1.spans(key)));
        }
        let is_listing =
            |watch: &&Watch| !watch.feed.essential && !watch.listed && watch.failure.is_none();
        let mut room = self.running.values().filter(is_listing).count()..optional_lists;
        for id in wanted {
            let (Some(feed), None) = (FEEDS.get(id.0), self.running.get(&id)) else { continue };
            if !feed.essential && room.next().is_none() {
                continue;
            }
            let collection =
                Collection::new(&self.client, &api::api_resource(feed.resource), &id.1);
            let (updates, stop) = stream::abortable(collection.follow());
            self.running.insert(
                id.clone(),
                Watch { feed, stop, seen: HashSet::new(), listed: false, failure: None },
            );
            self.updates.push(updates.map(move |update| (id.clone(), update)).boxed());
        }
    }

    fn handle(&mut self, id: &Id, update: Update) {
        let Some(watch) = self.running.get_mut(id) else { return };
        let fold = |change: Change<_>| fold(&self.cluster, watch.feed, change);
        match update {
            Update::ListStarted => watch.seen.clear(),
            Update::Listed(object) => {
                fold(Change::Apply(&object.key, &object.json));
                watch.seen.insert(object.key);
            }
            Update::ListEnded => {
                let seen = std::mem::take(&mut watch.seen);
                fold(Change::Retain(&|key| !id.1.spans(key) || seen.contains(key)));
                watch.listed = true;
            }
            Update::Applied(object) => fold(Change::Apply(&object.key, &object.json)),
            Update::Deleted(object) => fold(Change::Delete(&object.key)),
            Update::Up => watch.failure = None,
            Update::Down(cause) => {
                self.errors.get_or_create(&[("resource", watch.feed.resource.plural)]).inc();
                watch.failure = Some(cause);
            }
        }
    }

    fn report(&self) {
        let mut up = BTreeMap::new();
        let mut waiting = BTreeMap::new();
        for watch in self.running.values() {
            *up.entry(watch.feed.resource.plural).or_insert(true) &=
                watch.listed && watch.failure.is_none();
            if watch.feed.essential && !watch.listed {
                waiting.insert(
                    watch.feed.resource.to_string(),
                    watch.failure.clone().unwrap_or_else(|| "listing".to_owned()),
                );
            }
        }
        for feed in FEEDS {
            let resource = feed.resource.plural;
            self.up
                .get_or_create(&[("resource", resource)])
                .set(up.get(resource).copied().unwrap_or(true).into());
        }
        if waiting.is_empty() && !self.cluster.synced.send_replace(true) {
            tracing::info!("the cluster's state is loaded");
        }
        *self.cluster.waiting.lock() = waiting;
    }
}

fn fold(cluster: &Cluster, feed: &Feed, change: Change<&serde_json::value::RawValue>) {
    if let (Err(error), Change::Apply(key, _)) = (cluster.fold(feed, change), change) {
        tracing::warn!(resource = %feed.resource, object = %key, %error, "skipped a malformed object");
    }
}
