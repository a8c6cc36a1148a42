//! Wakes a ClusterDeployment when something that its last pass read, or found missing, changes.
//!
//! Only metadata is watched and none of it is kept, so no Secret's content comes this way.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use futures::channel::mpsc::{UnboundedReceiver, UnboundedSender, unbounded};
use futures::{Stream, StreamExt};
use kube::api::{ApiResource, DynamicObject, ObjectMeta};
use kube::core::PartialObjectMeta;
use kube::runtime::watcher::Event;
use kube::{Api, Client};
use parking_lot::Mutex;
use tokio_util::task::AbortOnDropHandle;

use crate::cluster::watches::events;
use crate::hive::api::keys;
use crate::hive::machine::Query;
use crate::model::resource::{
    CLUSTER_DEPLOYMENTS, CONFIG_MAPS, NAMESPACES, NETWORK_POLICIES, ROLE_BINDINGS, ROLES,
    SERVICE_ACCOUNTS,
};
use crate::model::{Key, ObjectId, Selection};

pub type Metadata = PartialObjectMeta<DynamicObject>;

pub struct Wakeups {
    client: Client,
    readers: Arc<Mutex<Readers>>,
    wake: UnboundedSender<Key>,
    /// Each starts when its kind is first read.
    watches: Mutex<HashMap<ApiResource, AbortOnDropHandle<()>>>,
}

/// Who has asked what, in both directions.
#[derive(Default)]
struct Readers {
    of_query: HashMap<Query, HashSet<Key>>,
    queries: HashMap<Key, Vec<Query>>,
}

impl Wakeups {
    /// Also returns the stream of ClusterDeployments to wake.
    pub fn new(client: Client) -> (Self, UnboundedReceiver<Key>) {
        let (wake, woken) = unbounded();
        (Self { client, readers: Arc::default(), wake, watches: Mutex::default() }, woken)
    }

    /// To be called before the read, so that no change can fall between the two.
    pub fn subscribe(&self, reader: &Key, query: &Query, id: &ObjectId, resource: &ApiResource) {
        // ClusterDeployments have a watch of their own, and no pass ever waits for the others.
        if [
            CLUSTER_DEPLOYMENTS,
            CONFIG_MAPS,
            NAMESPACES,
            NETWORK_POLICIES,
            ROLES,
            ROLE_BINDINGS,
            SERVICE_ACCOUNTS,
        ]
        .iter()
        .any(|resource| id.is(resource))
        {
            return;
        }
        self.readers.lock().add(reader, query);
        self.watches.lock().entry(resource.clone()).or_insert_with(|| self.watch(resource));
    }

    pub fn forget(&self, reader: &Key) {
        self.readers.lock().remove(reader);
    }

    fn watch(&self, resource: &ApiResource) -> AbortOnDropHandle<()> {
        let (kind, readers, wake) = (resource.clone(), self.readers.clone(), self.wake.clone());
        let watch = metadata_events(&self.client, resource).for_each(move |event| {
            let readers = readers.lock();
            let woken = match event {
                Event::Apply(object) | Event::Delete(object) => readers.of(&kind, &object.metadata),
                // Anything may have come or gone while the watch was down.
                Event::InitDone => readers.of_kind(&kind),
                Event::Init | Event::InitApply(_) => HashSet::new(),
            };
            for reader in woken {
                // It fails only when the controller, and with it this task, is being dropped.
                let _ = wake.unbounded_send(reader.clone());
            }
            std::future::ready(())
        });
        AbortOnDropHandle::new(tokio::spawn(watch))
    }
}

/// The changes of one resource, across the cluster. It outlasts errors and a missing CRD.
pub fn metadata_events(
    client: &Client,
    resource: &ApiResource,
) -> impl Stream<Item = Event<Metadata>> + use<> {
    events(Api::all_with(client.clone(), resource), &Selection::default())
}

impl Readers {
    fn add(&mut self, reader: &Key, query: &Query) {
        if self.of_query.entry(query.clone()).or_default().insert(reader.clone()) {
            self.queries.entry(reader.clone()).or_default().push(query.clone());
        }
    }

    fn remove(&mut self, reader: &Key) {
        for query in self.queries.remove(reader).unwrap_or_default() {
            if let Some(readers) = self.of_query.get_mut(&query)
                && readers.remove(reader)
                && readers.is_empty()
            {
                self.of_query.remove(&query);
            }
        }
    }

    /// Those whose answers a change of this object may alter.
    fn of(&self, kind: &ApiResource, object: &ObjectMeta) -> HashSet<&Key> {
        let Key { namespace, name } = Key::of(object);
        let at = |name| ObjectId::new(&kind.api_version, &kind.kind, &namespace, name);
        let label = object.labels.as_ref().and_then(|labels| labels.get(keys::DEPLOYMENT_LABEL));
        let queries = [Some(Query::Object(at(&name))), label.map(|cd| Query::Labelled(at(cd)))];
        queries.iter().flatten().filter_map(|query| self.of_query.get(query)).flatten().collect()
    }

    fn of_kind(&self, kind: &ApiResource) -> HashSet<&Key> {
        let asks_for_kind = |query: &Query| matches!(query, Query::Object(address) | Query::Labelled(address) if address.kind == kind.kind && address.api_version == kind.api_version);
        let queries = self.of_query.iter().filter(|(query, _)| asks_for_kind(query));
        queries.flat_map(|(_, readers)| readers).collect()
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::cluster::api::api_resource;
    use crate::model::resource::{CLUSTER_PROVISIONS, SECRETS};

    #[test]
    fn only_those_that_asked_are_woken_and_nothing_is_kept_of_those_that_left() {
        let (blue, green) = (Key::new("team", "blue"), Key::new("team", "green"));
        let mut readers = Readers::default();
        readers.add(&blue, &Query::Object(CLUSTER_PROVISIONS.at("team", "first")));
        readers.add(&green, &Query::Labelled(CLUSTER_PROVISIONS.at("team", "green")));
        let woken = |kind, namespace, name, label| {
            let labels = json!({keys::DEPLOYMENT_LABEL: label});
            let object = json!({"namespace": namespace, "name": name, "labels": labels});
            readers.of(&api_resource(kind), &serde_json::from_value(object).unwrap())
        };
        assert_eq!(woken(CLUSTER_PROVISIONS, "team", "first", "blue"), [&blue].into());
        assert_eq!(woken(CLUSTER_PROVISIONS, "team", "second", "green"), [&green].into());
        assert_eq!(woken(CLUSTER_PROVISIONS, "other", "first", "green"), [].into());
        assert_eq!(woken(SECRETS, "team", "first", "green"), [].into());
        assert_eq!(readers.of_kind(&api_resource(CLUSTER_PROVISIONS)), [&blue, &green].into());

        readers.remove(&blue);
        readers.remove(&green);
        assert!(readers.of_query.is_empty() && readers.queries.is_empty());
    }
}
