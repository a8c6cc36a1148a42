//! Keeps the snapshot current.
//!
//! One task folds the events of every watch, so a watch that is stopped can add nothing after its
//! objects have been taken out. A relist changes the indexes in place: it applies each object as
//! it comes, and at its end sweeps out those that it did not see.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use anyhow::bail;
use futures::stream::{self, AbortHandle, BoxStream, SelectAll, StreamExt};
use kube::runtime::watcher::{self, Event};
use kube::{Api, Client};
use tokio::time::{MissedTickBehavior, interval, sleep};

use super::Cluster;
use super::api::{self, Raw};
use super::feeds::{FEEDS, Feed, Wants};
use crate::config::reload::Live;
use crate::metrics::{Counters, Gauges, Metrics};
use crate::model::change::Change;
use crate::model::{Key, Selection};

/// How often the running watches are compared with those that are wanted.
const REVIEW_INTERVAL: Duration = Duration::from_millis(250);
/// How often a kind that is not installed is asked for again.
const MISSING_KIND_INTERVAL: Duration = Duration::from_secs(3);
const RETRY_INTERVAL: Duration = Duration::from_secs(1);

/// A feed's place in [`FEEDS`], and the objects that this watch covers.
type Id = Arc<(usize, Selection)>;

pub enum Update<K = Raw> {
    Event(Box<Event<K>>),
    NotInstalled,
    Failed(String),
}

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
                    self.start_and_stop();
                    self.report();
                }
                Some((id, update)) = self.updates.next() => self.handle(&id, update),
            }
        }
    }

    /// Fills the snapshot once, for a command. Unlike a server, it gives up at the first failure.
    pub async fn list_once(mut self) -> anyhow::Result<()> {
        self.start_and_stop();
        while self.running.values().any(|watch| !watch.listed) {
            let Some((id, update)) = self.updates.next().await else { break };
            match (update, self.running.get_mut(&id)) {
                (Update::Failed(cause), Some(watch)) if watch.feed.essential => {
                    bail!("cannot list {}: {cause}", watch.feed.resource)
                }
                (Update::Failed(_), Some(watch)) => watch.listed = true,
                (update, _) => self.handle(&id, update),
            }
        }
        self.cluster.synced.send_replace(true);
        Ok(())
    }

    fn start_and_stop(&mut self) {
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
        for id in wanted {
            let Some(feed) = FEEDS.get(id.0).filter(|_| !self.running.contains_key(&id)) else {
                continue;
            };
            let (updates, stop) = stream::abortable(follow(
                api::api(&self.client, feed.resource, &id.1.namespace),
                &id.1,
            ));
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
        let event = match update {
            Update::Event(event) => *event,
            Update::NotInstalled => {
                watch.seen.clear();
                Event::InitDone
            }
            Update::Failed(cause) => {
                self.errors.get_or_create(&[("resource", watch.feed.resource.plural)]).inc();
                if watch.failure.as_ref() != Some(&cause) {
                    tracing::warn!(resource = %watch.feed.resource, error = cause, "a watch failed; retrying");
                }
                watch.failure = Some(cause);
                return;
            }
        };
        match event {
            Event::Init => watch.seen.clear(),
            Event::InitApply(object) => {
                let key = object.key();
                fold(Change::Apply(&key, &object.json));
                watch.seen.insert(key);
            }
            Event::InitDone => {
                let seen = std::mem::take(&mut watch.seen);
                fold(Change::Retain(&|key| !id.1.spans(key) || seen.contains(key)));
                (watch.listed, watch.failure) = (true, None);
            }
            Event::Apply(object) => fold(Change::Apply(&object.key(), &object.json)),
            Event::Delete(object) => fold(Change::Delete(&object.key())),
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

/// kube's watcher, started afresh after any error. Resuming would be cheaper, but it says nothing
/// when it succeeds, and it never recovers from a restored etcd or a CRD that was re-created.
pub fn follow<K>(api: Api<K>, selection: &Selection) -> BoxStream<'static, Update<K>>
where
    K: kube::Resource + Clone + serde::de::DeserializeOwned + std::fmt::Debug + Send + 'static,
{
    let config = watcher::Config {
        field_selector: selection.field_selector(),
        label_selector: selection.label.map(str::to_owned),
        ..watcher::Config::default()
    };
    let start = move || watcher::watcher(api.clone(), config.clone()).boxed();
    stream::unfold(
        (start(), start, Duration::ZERO, 0),
        |(mut events, start, pause, failures)| async move {
            if !pause.is_zero() {
                sleep(pause).await;
            }
            let error = match events.next().await? {
                Ok(event) => {
                    let failures = if matches!(event, Event::InitDone) { 0 } else { failures };
                    return Some((
                        Update::Event(Box::new(event)),
                        (events, start, Duration::ZERO, failures),
                    ));
                }
                Err(error) => error,
            };
            // Up to 8 s, spread so that replicas do not all relist at the moment the API server is back.
            let back_off = (RETRY_INTERVAL * (1 << u32::min(failures, 3)))
                .mul_f32(rand::random_range(0.5..1.0));
            let (update, pause) = match error {
                watcher::Error::InitialListFailed(error)
                | watcher::Error::WatchStartFailed(error)
                | watcher::Error::WatchFailed(error) => match api::status(&error) {
                    Some(404) => (Update::NotInstalled, MISSING_KIND_INTERVAL),
                    _ => (Update::Failed(api::explain(&error)), back_off),
                },
                watcher::Error::WatchError(status) => (Update::Failed(status.message), back_off),
                other @ watcher::Error::NoResourceVersion => {
                    (Update::Failed(other.to_string()), back_off)
                }
            };
            Some((update, (start(), start, pause, failures.saturating_add(1))))
        },
    )
    .boxed()
}

/// [`follow`], for a controller: a failure is logged, and a kind that is not installed is silent.
pub fn events<K>(api: Api<K>, selection: &Selection) -> BoxStream<'static, Event<K>>
where
    K: kube::Resource + Clone + serde::de::DeserializeOwned + std::fmt::Debug + Send + 'static,
{
    let resource = api.resource_url().to_owned();
    let event = move |update| match update {
        Update::Event(event) => Some(*event),
        Update::NotInstalled => None,
        Update::Failed(error) => {
            tracing::warn!(resource, error, "a controller's watch failed; retrying");
            None
        }
    };
    follow(api, selection).map(event).filter_map(std::future::ready).boxed()
}
