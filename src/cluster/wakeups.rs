//! Tells a controller when something changes that one of its objects depends on.
//!
//! All controllers share one watch for each collection, which runs while somebody subscribes to
//! it. Only metadata is watched, and none of it is kept.

use std::collections::HashMap;
use std::future::ready;
use std::sync::{Arc, Weak};

use futures::channel::mpsc::UnboundedSender;
use futures::{Stream, StreamExt};
use kube::Client;
use kube::api::ApiResource;
use parking_lot::Mutex;
use tokio::time::Instant;
use tokio_util::task::AbortOnDropHandle;

use super::api::{self, Raw};
use super::{Collection, Update};
use crate::model::meta::MetaOnly;
use crate::model::resource::{Resource, SECRETS};
use crate::model::{Key, Selection, json};

/// Some objects, whose changes call for another pass.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Dependency {
    pub resource: ApiResource,
    /// What to watch. Those that agree on it share the watch.
    pub watched: Selection,
    pub filter: Filter,
}

/// Which of the watched objects matter.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Filter {
    Any,
    Object(Key),
    /// An empty namespace stands for all.
    Label {
        namespace: String,
        key: String,
        value: String,
    },
}

pub struct Wakeups {
    client: Client,
    watches: Mutex<HashMap<(ApiResource, Selection), Weak<Watch>>>,
}

/// It wakes its object until it is dropped.
pub struct Subscription {
    watch: Arc<Watch>,
    filter: Filter,
    id: u64,
}

struct Watch {
    subscribers: Arc<Mutex<Subscribers>>,
    _task: AbortOnDropHandle<()>,
}

#[derive(Default)]
struct Subscribers {
    by_filter: HashMap<Filter, HashMap<u64, Subscriber>>,
    next_id: u64,
    last_update: Option<Instant>,
}

/// An object, and the queue of its controller.
#[derive(Clone)]
pub struct Subscriber {
    pub key: Key,
    pub queue: UnboundedSender<Key>,
}

impl Dependency {
    /// Any object of the resource.
    pub fn on_all(resource: ApiResource) -> Self {
        Self { resource, watched: Selection::default(), filter: Filter::Any }
    }

    /// One object. Its neighbours in the namespace share the watch, unless they are Secrets, whose
    /// annotations can hold their content.
    pub fn on_one(resource: &Resource, key: Key) -> Self {
        let watched = if resource == SECRETS {
            Selection::one(&key)
        } else {
            Selection::in_namespace(&key.namespace)
        };
        Self { resource: api::api_resource(resource), watched, filter: Filter::Object(key) }
    }
}

impl Wakeups {
    pub fn new(client: Client) -> Self {
        Self { client, watches: Mutex::default() }
    }

    /// The key of every object of a resource, at first and whenever it changes or goes.
    pub fn objects(&self, resource: &Resource) -> impl Stream<Item = Key> + use<> {
        self.follow(&api::api_resource(resource), &Selection::default()).filter_map(|update| {
            ready(match update {
                Update::Listed(object) | Update::Applied(object) | Update::Deleted(object) => {
                    Some(object.key)
                }
                _ => None,
            })
        })
    }

    /// For objects that were read after `read_since`. If one may have changed since, the subscriber
    /// is woken at once.
    pub fn subscribe(
        &self,
        dependency: &Dependency,
        subscriber: Subscriber,
        read_since: Instant,
    ) -> Subscription {
        let (watch, filter) = (self.watch(dependency), dependency.filter.clone());
        let mut subscribers = watch.subscribers.lock();
        if subscribers.last_update.is_some_and(|updated| updated >= read_since) {
            subscriber.wake();
        }
        subscribers.next_id += 1;
        let id = subscribers.next_id;
        subscribers.by_filter.entry(filter.clone()).or_default().insert(id, subscriber);
        drop(subscribers);
        Subscription { watch, filter, id }
    }

    fn watch(&self, Dependency { resource, watched, .. }: &Dependency) -> Arc<Watch> {
        let (mut watches, id) = (self.watches.lock(), (resource.clone(), watched.clone()));
        if let Some(running) = watches.get(&id).and_then(Weak::upgrade) {
            return running;
        }
        let subscribers = Arc::<Mutex<Subscribers>>::default();
        let shared = subscribers.clone();
        let task = self.follow(resource, watched).for_each(move |update| {
            shared.lock().notify(&update);
            ready(())
        });
        let watch =
            Arc::new(Watch { subscribers, _task: AbortOnDropHandle::new(tokio::spawn(task)) });
        watches.retain(|_, watch| watch.strong_count() > 0);
        watches.insert(id, Arc::downgrade(&watch));
        watch
    }

    fn follow(
        &self,
        resource: &ApiResource,
        selection: &Selection,
    ) -> impl Stream<Item = Update> + use<> {
        Collection::new(&self.client, resource, selection).metadata_only().follow()
    }
}

impl Subscribers {
    fn notify(&mut self, update: &Update) {
        let concerned: Vec<_> = match update {
            Update::Applied(object) | Update::Deleted(object) => filters_that_match(object)
                .iter()
                .filter_map(|filter| self.by_filter.get(filter))
                .collect(),
            // Anything may have come or gone before this list.
            Update::ListEnded => self.by_filter.values().collect(),
            _ => return,
        };
        concerned.into_iter().flat_map(HashMap::values).for_each(Subscriber::wake);
        self.last_update = Some(Instant::now());
    }
}

fn filters_that_match(object: &Raw) -> Vec<Filter> {
    let MetaOnly { metadata } = json::decode(&object.json).unwrap_or_default();
    let mut filters = vec![Filter::Any, Filter::Object(object.key.clone())];
    for (key, value) in metadata.labels {
        filters.extend(
            [String::new(), object.key.namespace.clone()].map(|namespace| Filter::Label {
                namespace,
                key: key.clone(),
                value: value.clone(),
            }),
        );
    }
    filters
}

impl Subscriber {
    fn wake(&self) {
        // It fails only while the controller is being dropped.
        let _ = self.queue.unbounded_send(self.key.clone());
    }
}

impl Drop for Subscription {
    fn drop(&mut self) {
        let by_filter = &mut self.watch.subscribers.lock().by_filter;
        if let Some(subscribers) = by_filter.get_mut(&self.filter) {
            subscribers.remove(&self.id);
            if subscribers.is_empty() {
                by_filter.remove(&self.filter);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use futures::channel::mpsc::{UnboundedReceiver, unbounded};
    use serde_json::json;
    use tokio::time::sleep;

    use super::*;
    use crate::cluster::testing::{self, Reply};
    use crate::model::resource::PODS;

    async fn woken(queue: &mut UnboundedReceiver<Key>, seconds: u64) -> Vec<String> {
        let keys = queue.take_until(sleep(Duration::from_secs(seconds)));
        let mut names: Vec<_> = keys.map(|key| key.name).collect().await;
        names.sort();
        names
    }

    #[tokio::test(start_paused = true)]
    async fn one_watch_wakes_those_that_it_concerns_and_ends_with_the_last_of_them() {
        let pod = json!({"metadata": {"namespace": "team", "name": "a", "labels": {"app": "db"}}});
        let mut events = [vec![], vec![json!({"type": "MODIFIED", "object": pod})]].into_iter();
        let (client, calls) = testing::client(move |call| {
            if call.is_watch() {
                Reply::Watch {
                    events: events.next().unwrap_or_default(),
                    lasts: Duration::from_secs(30),
                }
            } else {
                Reply::Object(json!({"metadata": {"resourceVersion": "1"}, "items": []}))
            }
        });
        let (wakeups, (queue, mut keys)) = (Wakeups::new(client), unbounded());
        let subscribe = |name: &str, filter, read_since| {
            let dependency = Dependency { filter, ..Dependency::on_all(api::api_resource(PODS)) };
            wakeups.subscribe(
                &dependency,
                Subscriber { key: Key::cluster(name), queue: queue.clone() },
                read_since,
            )
        };
        let label = |namespace: &str| Filter::Label {
            namespace: namespace.into(),
            key: "app".into(),
            value: "db".into(),
        };
        let start = Instant::now();
        let subscriptions = [
            subscribe("label", label(""), start),
            subscribe("label-here", label("team"), start),
            subscribe("label-elsewhere", label("other"), start),
            subscribe("name", Filter::Object(Key::new("team", "a")), start),
            subscribe("other-name", Filter::Object(Key::new("team", "b")), start),
        ];
        assert_eq!(woken(&mut keys, 20).await.len(), 5, "the list wakes all");
        assert_eq!(woken(&mut keys, 20).await, ["label", "label-here", "name"]);

        let late = [
            subscribe("stale", Filter::Any, start),
            subscribe("fresh", Filter::Any, Instant::now()),
        ];
        assert_eq!(woken(&mut keys, 1).await, ["stale"]);

        drop((subscriptions, late));
        sleep(Duration::from_mins(5)).await;
        assert_eq!(calls.lock().len(), 3, "one list, and two watches in turn");
    }
}
