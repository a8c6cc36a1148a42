//! Wakes a driver resource when something that its last pass depended on changes.
//!
//! Only metadata is watched and none of it is kept, so no Secret's content comes this way.

use std::collections::{HashMap, HashSet};
use std::future::ready;
use std::hash::{BuildHasher, RandomState};
use std::sync::Arc;
use std::time::Duration;

use futures::channel::mpsc::{UnboundedReceiver, UnboundedSender, unbounded};
use futures::{Stream, StreamExt, stream};
use kube::api::{ApiResource, DynamicObject};
use kube::core::PartialObjectMeta;
use kube::runtime::watcher::Event;
use kube::{Api, Client};
use parking_lot::Mutex;
use tokio_util::task::AbortOnDropHandle;

use crate::cluster::api;
use crate::cluster::watches::events;
use crate::driver::owner::{self, Owner};
use crate::hooks::Facts;
use crate::model::resource::Resource;
use crate::model::{Key, Selection};
use crate::reconcile::Manager;

/// The snapshot changes far more often than the facts in it.
const SETTLE: Duration = Duration::from_millis(500);

/// Some objects of one resource, whose changes call for another pass.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Interest {
    pub resource: ApiResource,
    pub among: Among,
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub enum Among {
    /// Those with the driver's labels.
    Owned,
    One(Key),
    All,
}

pub struct Wakeups {
    client: Client,
    wake: UnboundedSender<Key>,
    watches: Mutex<HashMap<Key, HashMap<Interest, AbortOnDropHandle<()>>>>,
}

impl Interest {
    pub fn new(resource: &Resource, among: Among) -> Self {
        Self { resource: api::api_resource(resource), among }
    }
}

impl Wakeups {
    /// Also returns the stream of driver resources to wake.
    pub fn new(client: Client) -> (Self, UnboundedReceiver<Key>) {
        let (wake, woken) = unbounded();
        (Self { client, wake, watches: Mutex::default() }, woken)
    }

    /// Makes these wake `owner`. If they are `complete`, nothing else does any longer.
    pub fn declare(&self, owner: &Owner, interests: HashSet<Interest>, complete: bool) {
        let mut watches = self.watches.lock();
        let watches = watches.entry(owner.key.clone()).or_default();
        watches.retain(|interest, _| !complete || interests.contains(interest));
        for interest in interests {
            watches.entry(interest).or_insert_with_key(|interest| self.watch(owner, interest));
        }
    }

    pub fn retain(&self, exists: impl Fn(&Key) -> bool) {
        self.watches.lock().retain(|key, _| exists(key));
    }

    fn watch(
        &self,
        owner: &Owner,
        Interest { resource, among }: &Interest,
    ) -> AbortOnDropHandle<()> {
        let selection = match among {
            Among::Owned => Selection { label: Some(owner::NAME_LABEL), ..Selection::default() },
            Among::One(key) => Selection::one(key),
            Among::All => Selection::default(),
        };
        let api: Api<PartialObjectMeta<DynamicObject>> = match selection.namespace.as_str() {
            "" => Api::all_with(self.client.clone(), resource),
            namespace => Api::namespaced_with(self.client.clone(), namespace, resource),
        };
        let (owner, wake, only_owned) = (owner.clone(), self.wake.clone(), *among == Among::Owned);
        let watch = events(api, &selection).for_each(move |event| {
            let concerns_owner = match event {
                Event::Apply(object) | Event::Delete(object) => !only_owned || owner.owns(&object),
                // Anything may have changed between the pass's read and this list.
                Event::InitDone => true,
                Event::Init | Event::InitApply(_) => false,
            };
            if concerns_owner {
                // It fails only when the controller, and with it this task, is being dropped.
                let _ = wake.unbounded_send(owner.key.clone());
            }
            ready(())
        });
        AbortOnDropHandle::new(tokio::spawn(watch))
    }
}

/// Yields when what the cluster reports about itself changes, which may concern every driver.
pub fn changed_facts(manager: Arc<Manager>) -> impl Stream<Item = ()> {
    let (hasher, changes) = (RandomState::new(), manager.cluster.changes());
    let fingerprint = move || {
        let snapshot = manager.cluster.snapshot();
        let facts = Facts::new(&snapshot.cluster_info, &manager.config.cluster);
        hasher.hash_one((facts, snapshot.ibm_topology_nodes.is_empty()))
    };
    stream::unfold(
        (changes, fingerprint(), fingerprint),
        |(mut changes, before, fingerprint)| async move {
            while fingerprint() == before {
                changes.changed().await.ok()?;
                tokio::time::sleep(SETTLE).await;
            }
            Some(((), (changes, fingerprint(), fingerprint)))
        },
    )
}
