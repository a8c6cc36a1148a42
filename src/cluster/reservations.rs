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
use tokio::time::Instant;

use super::{Cluster, api};
use crate::input::manifests::Manifest;
use crate::model::Key;
use crate::model::reservation::{MARK, Reservation};
use crate::model::resource::LEASES;

/// The requests of one replica queue for a reservation, rather than fail each other's writes.
#[derive(Default)]
pub struct ReservationLocks(parking_lot::Mutex<HashMap<String, Weak<Mutex<Option<Seen>>>>>);

/// A reservation, as a call that began at `since` found or left it.
struct Seen {
    reservation: Reservation,
    since: Instant,
}

/// Each holder passes on what it has read or written. For those who were queuing by then, that is
/// as good as a read of their own, so a burst on a full pool is refused with no call at all.
pub struct ReservationLock(OwnedMutexGuard<Option<Seen>>);

impl ReservationLock {
    pub fn seen(&self) -> Option<&Reservation> {
        self.0.as_ref().map(|seen| &seen.reservation)
    }

    pub fn pass_on(&mut self, reservation: Option<Reservation>, since: Instant) {
        *self.0 = reservation.map(|reservation| Seen { reservation, since });
    }
}

impl Cluster {
    pub async fn lock_reservation(&self, name: &str) -> ReservationLock {
        let arrived = Instant::now();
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
        let mut seen = queue.lock_owned().await;
        seen.take_if(|seen| seen.since < arrived);
        ReservationLock(seen)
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

    /// Replaces the content of a reservation that is still as it was `read`. Returns it as it is
    /// then, or `None` if someone else has written it first.
    pub async fn reserve(
        &self,
        name: &str,
        read: &Reservation,
        content: &str,
    ) -> anyhow::Result<Option<Reservation>> {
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
            return Ok(Some(self.reservation(name).await?));
        };
        let lease: DynamicObject = serde_json::from_value(lease)?;
        let leases = api::dynamic(client, LEASES, &self.namespace);
        let result = match read.version {
            Some(_) => leases.replace(name, &PostParams::default(), &lease).await,
            None => leases.create(&PostParams::default(), &lease).await,
        };
        let stored = |lease: DynamicObject| Reservation {
            content: Some(content.to_owned()),
            version: lease.metadata.resource_version,
        };
        unless_overtaken(result.map(stored), read)
    }

    /// Deletes a reservation that is still as it was `read`.
    pub async fn release(&self, name: &str, read: &Reservation) -> anyhow::Result<()> {
        let Some(client) = &self.client else { return Ok(()) };
        let unchanged = Preconditions { resource_version: read.version.clone(), uid: None };
        let params = DeleteParams::default().preconditions(unchanged);
        let result = api::dynamic(client, LEASES, &self.namespace).delete(name, &params).await;
        unless_overtaken(result, read).map(drop)
    }
}

fn unless_overtaken<T>(result: kube::Result<T>, read: &Reservation) -> anyhow::Result<Option<T>> {
    let error = match result {
        Ok(written) => return Ok(Some(written)),
        Err(error) => error,
    };
    // For a new Lease, it is the namespace that was not found, and trying again will not help.
    let was_deleted = read.version.is_some() && api::answered(&error, Status::is_not_found);
    anyhow::ensure!(was_deleted || api::lost_race(&error), api::explain(&error));
    Ok(None)
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use futures::poll;
    use tokio::time::advance;

    use super::*;
    use crate::metrics::Metrics;

    #[tokio::test(start_paused = true)]
    async fn a_read_is_passed_on_only_to_those_who_were_queuing_when_it_began() {
        let cluster = Cluster::offline("plimsoll-system".to_owned(), &Metrics::new());
        let mut holder = cluster.lock_reservation("pool").await;
        let [mut early, mut late] = [(); 2].map(|()| Box::pin(cluster.lock_reservation("pool")));
        assert!(poll!(&mut early).is_pending());
        let began = Instant::now();
        advance(Duration::from_millis(1)).await;
        assert!(poll!(&mut late).is_pending());
        holder.pass_on(Some(Reservation::default()), began);
        drop(holder);

        assert!(early.await.seen().is_some());
        assert!(late.await.seen().is_none());
    }
}
