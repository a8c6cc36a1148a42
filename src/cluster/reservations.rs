//! Promises that hold across replicas, kept in Leases in Plimsoll's namespace.
//!
//! A reservation is written only if nobody has written it since it was read, so of two replicas
//! that both find room, one fails and looks again. What it says, and when that expires, is up to
//! its rule.

use std::collections::HashMap;
use std::sync::{Arc, Weak};

use kube::api::{DeleteParams, DynamicObject, PostParams, Preconditions};
use kube::core::Status;
use serde_json::json;
use tokio::sync::{Mutex, OwnedMutexGuard};

use super::{Cluster, api};
use crate::input::manifests::Manifest;
use crate::model::Key;
use crate::model::reservation::{MARK, Reservation};
use crate::model::resource::LEASES;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Written {
    Done,
    Conflict,
}

/// The requests of one replica queue for a reservation, rather than fail each other's writes.
#[derive(Default)]
pub struct ReservationLocks(parking_lot::Mutex<HashMap<String, Weak<Mutex<()>>>>);

pub type ReservationLock = OwnedMutexGuard<()>;

impl Cluster {
    pub async fn lock_reservation(&self, name: &str) -> ReservationLock {
        let queue = {
            let mut queues = self.locks.0.lock();
            // Only before the map would grow, as one request may take a lock for each of many pools.
            if queues.len() == queues.capacity() {
                queues.retain(|_, queue| queue.strong_count() > 0);
            }
            let queue = queues.get(name).and_then(Weak::upgrade).unwrap_or_default();
            queues.insert(name.to_owned(), Arc::downgrade(&queue));
            queue
        };
        queue.lock_owned().await
    }

    /// `name` is that of its Lease.
    pub async fn reservation(&self, name: &str) -> Result<Reservation, kube::Error> {
        let key = Key::new(&self.namespace, name);
        let lease = if self.recorder.is_some() {
            self.get(LEASES, &key).await?
        } else {
            self.files.read().get(LEASES, &key)
        };
        Ok(lease.and_then(|lease| Reservation::of(&lease).ok()).unwrap_or_default())
    }

    /// Replaces the content of a reservation that is still as it was `read`.
    pub async fn reserve(
        &self,
        name: &str,
        read: &Reservation,
        content: &str,
    ) -> anyhow::Result<Written> {
        let lease = json!({
            "apiVersion": LEASES.api_version(),
            "kind": LEASES.kind,
            "metadata": {
                "name": name,
                "namespace": self.namespace,
                "resourceVersion": read.version.as_deref().unwrap_or_default(),
                "labels": {MARK: "true"},
                "annotations": {MARK: content},
            },
        });
        let (Some(client), Some(_)) = (&self.client, &self.recorder) else {
            self.store(&Manifest::new(&lease)?)?;
            return Ok(Written::Done);
        };
        let lease: DynamicObject = serde_json::from_value(lease)?;
        let leases = api::dynamic(client, LEASES, &self.namespace);
        let result = match read.version {
            Some(_) => leases.replace(name, &PostParams::default(), &lease).await,
            None => leases.create(&PostParams::default(), &lease).await,
        };
        written(result.map(drop), read)
    }

    /// Deletes a reservation that is still as it was `read`.
    pub async fn release(&self, name: &str, read: &Reservation) -> anyhow::Result<Written> {
        let Some(client) = &self.client else { return Ok(Written::Done) };
        let unchanged = Preconditions { resource_version: read.version.clone(), uid: None };
        let params = DeleteParams::default().preconditions(unchanged);
        written(
            api::dynamic(client, LEASES, &self.namespace).delete(name, &params).await.map(drop),
            read,
        )
    }
}

fn written(result: Result<(), kube::Error>, read: &Reservation) -> anyhow::Result<Written> {
    let Err(error) = result else { return Ok(Written::Done) };
    // For a new Lease, it is the namespace that was not found, and trying again will not help.
    let was_deleted = read.version.is_some() && api::answered(&error, Status::is_not_found);
    anyhow::ensure!(was_deleted || api::lost_race(&error), api::explain(&error));
    Ok(Written::Conflict)
}
