//! Fetches what a rule asks for beyond the snapshot.

use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use anyhow::anyhow;
use futures::{Stream, StreamExt, TryStreamExt, stream};
use kube::core::Status;
use serde_json::value::RawValue;
use tokio::time::{Instant, timeout_at};

use super::{Cluster, Collection, api};
use crate::driver::usage;
use crate::hooks::{Digest, Source};
use crate::model::resource::Resource;
use crate::model::text::is_object_name;
use crate::model::{Key, Selection};
use crate::rules::{Answer, Lookup};

/// A rule holds all that it lists at once, and tenants decide how much that is.
const MOST_LISTED_MIB: usize = 16;
/// How far a healthy watch may be behind the scheduler's.
const WATCH_LAG: Duration = Duration::from_secs(1);

pub struct Page {
    pub objects: Vec<(Key, Box<RawValue>)>,
    /// How many are still to come. The API server says so only for a list with no selector.
    pub remaining: Option<usize>,
}

impl Cluster {
    pub async fn look_up(&self, lookup: &Lookup, deadline: Instant) -> Answer {
        let answer = match lookup {
            Lookup::Object(resource, key) => {
                self.get(resource, key).await.map(|found| Answer::Objects(Vec::from_iter(found)))
            }
            Lookup::List(resource, selection) => self.list_for_rule(resource, selection).await,
            Lookup::DriverUsers(resource, driver) => {
                self.driver_users(resource, driver).await.map(Answer::Keys)
            }
            Lookup::Digest(source) => self.digest(source).await,
            Lookup::Reservation(name) => self.reservation(name).await.map(Answer::Reservation),
            Lookup::PodOfClaim(claim) => {
                self.wait_for_pod_of(claim).await;
                Ok(Answer::Waited)
            }
            Lookup::Signature { config_map, image } => {
                Ok(Answer::Signature(self.verify_release(config_map, image, deadline).await))
            }
        };
        match answer {
            Ok(answer) => answer,
            Err(error) if api::answered(&error, Status::is_forbidden) => Answer::Forbidden,
            Err(error) => Answer::Failed(api::explain(&error)),
        }
    }

    async fn wait_for_pod_of(&self, claim: &Key) {
        let (mut changes, give_up) = (self.changes(), Instant::now() + WATCH_LAG);
        let is_watched = self.recorder.is_some();
        while is_watched && self.snapshot().ledger.users(claim).next().is_none() {
            let Ok(Ok(())) = timeout_at(give_up, changes.changed()).await else { return };
        }
    }

    async fn digest(&self, source: &Source) -> Result<Answer, kube::Error> {
        let object = self.get(source.kind.resource(), &source.key).await?;
        Ok(match object.map(|object| Digest::of(source.kind, &object)).transpose() {
            Ok(digest) => Answer::Digest(digest.map(Digest::bounded).map(Arc::new)),
            Err(error) => Answer::Failed(format!("{source}: {error}")),
        })
    }

    pub async fn get(
        &self,
        resource: &Resource,
        key: &Key,
    ) -> Result<Option<Box<RawValue>>, kube::Error> {
        let stored = self.files.read().get(resource, key);
        // The name may be anything that a user typed, and it becomes part of a URL.
        let could_exist =
            is_object_name(&key.name) && resource.namespaced != key.namespace.is_empty();
        match &self.client {
            Some(client) if stored.is_none() && could_exist => {
                Ok(api::get(client, resource, key).await?.map(|object| object.json))
            }
            _ => Ok(stored),
        }
    }

    pub async fn list(
        &self,
        resource: &Resource,
        selection: &Selection,
    ) -> Result<Vec<(Key, Box<RawValue>)>, kube::Error> {
        self.pages(resource, selection).map_ok(|page| page.objects).try_concat().await
    }

    async fn list_for_rule(
        &self,
        resource: &Resource,
        selection: &Selection,
    ) -> Result<Answer, kube::Error> {
        let (mut objects, mut bytes) = (Vec::new(), 0);
        let mut pages = pin!(self.pages(resource, selection));
        while let Some(page) = pages.try_next().await? {
            bytes += page.objects.iter().map(|(_, object)| object.get().len()).sum::<usize>();
            if bytes > MOST_LISTED_MIB << 20 {
                return Ok(Answer::Failed(format!(
                    "the {resource} to look through come to over {MOST_LISTED_MIB} MiB"
                )));
            }
            objects.extend(page.objects.into_iter().map(|(_, object)| object));
        }
        Ok(Answer::Objects(objects))
    }

    pub async fn driver_users(
        &self,
        resource: &Resource,
        driver: &str,
    ) -> Result<Vec<Key>, kube::Error> {
        self.keys_where(resource, |object| usage::needs(driver, resource, object)).await
    }

    /// The objects that pass `test`. It holds one page of them at a time, as there may be very many.
    pub async fn keys_where(
        &self,
        resource: &Resource,
        test: impl Fn(&RawValue) -> bool,
    ) -> Result<Vec<Key>, kube::Error> {
        let passing = |page: Page| {
            page.objects
                .into_iter()
                .filter(|(_, object)| test(object))
                .map(|(key, _)| key)
                .collect()
        };
        self.pages(resource, &Selection::default()).map_ok(passing).try_concat().await
    }

    /// As [`pages`](Self::pages), with errors for a person to read.
    pub fn pages_or_explain(
        &self,
        resource: &Resource,
        selection: &Selection,
    ) -> impl Stream<Item = anyhow::Result<Page>> {
        let unlisted = move |error| anyhow!("cannot list {resource}: {}", api::explain(&error));
        self.pages(resource, selection).map_err(unlisted)
    }

    /// The API server's objects, and then those from files, which take the place of their namesakes.
    pub fn pages(
        &self,
        resource: &Resource,
        selection: &Selection,
    ) -> impl Stream<Item = Result<Page, kube::Error>> {
        let live = self
            .client
            .as_ref()
            .map(|client| Collection::new(client, &api::api_resource(resource), selection).pages());
        let live = stream::iter(live).flatten().map_ok(move |page| {
            let files = self.files.read();
            let objects = page.items.into_iter().map(|object| (object.key, object.json));
            Page {
                objects: objects.filter(|(key, _)| files.get(resource, key).is_none()).collect(),
                remaining: page.metadata.remaining_item_count.and_then(|n| n.try_into().ok()),
            }
        });
        let objects = self.files.read().list(resource, selection).collect();
        live.chain(stream::iter([Ok(Page { objects, remaining: None })]))
    }
}
