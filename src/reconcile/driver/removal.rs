//! Deletes what a driver no longer wants, but nothing that its volumes still need.

use std::collections::BTreeSet;

use anyhow::Context;

use super::pass::Pass;
use crate::cluster::wakeups::Dependency;
use crate::driver::managed::State;
use crate::driver::object::{LiveExt, Part};
use crate::driver::observation::NAMED;
use crate::driver::owner::is_forced;
use crate::driver::plan::removal::{is_awaited, still_needed, surplus};
use crate::driver::usage;
use crate::model::ObjectId;
use crate::model::resource::STORAGE_CLASSES;

impl Pass<'_> {
    /// Deletes the inventory's objects that are not among those `applied`.
    pub async fn prune(&mut self, applied: &[ObjectId], classes: State) -> anyhow::Result<()> {
        let mut unwanted = self.deletable(applied, classes).await?;
        let still_needed = still_needed(&unwanted, applied, |id| self.live(id));
        if !still_needed.is_empty() && self.is_in_use().await? {
            unwanted.retain(|id| !still_needed.contains(id));
        }
        self.delete_all(&unwanted).await?;
        if classes != State::Unmanaged {
            self.inventory.replacing.retain(|class| {
                let id = STORAGE_CLASSES.at("", &class.name);
                applied.contains(&id) || is_awaited(&id, &self.observed.waiting)
            });
        }
        Ok(())
    }

    /// Deletes the whole driver and lets go of the resource. Returns false if the driver is in use,
    /// and then has deleted nothing.
    pub async fn remove(&mut self, classes: State) -> anyhow::Result<bool> {
        let inventory = self.inventory.clone();
        let everything = self.deletable(&[], classes).await?;
        if !everything.is_empty() && self.is_in_use().await? {
            self.inventory = inventory;
            return Ok(false);
        }
        self.delete_all(&everything).await?;
        self.inventory.replacing.clear();
        self.set_finalizer(false).await?;
        self.observed.removed = true;
        Ok(true)
    }

    /// The objects to delete so that only those `wanted` stay, in order. Those that are gone, or are
    /// no longer this driver's, leave the inventory.
    async fn deletable(
        &mut self,
        wanted: &[ObjectId],
        classes: State,
    ) -> anyhow::Result<Vec<ObjectId>> {
        let mut unwanted = surplus(&self.inventory.objects, wanted, &self.observed.waiting);
        unwanted.retain(|id| id.part() != Part::Class || classes != State::Unmanaged);
        self.read(unwanted.clone()).await?;
        let (ours, others): (Vec<_>, Vec<_>) = unwanted.into_iter().partition(|id| {
            self.live(id).is_some_and(|live| self.owner.owns(live) && !live.is_terminating())
        });
        self.inventory.objects.retain(|id| !others.contains(id));
        Ok(ours)
    }

    async fn delete_all(&mut self, ids: &[ObjectId]) -> anyhow::Result<()> {
        for id in ids {
            if let Some(live) = self.live(id) {
                self.delete(id, live).await.with_context(|| format!("cannot delete {id}"))?;
            }
            self.note(id, None);
            self.inventory.objects.remove(id);
            self.deleted.insert(id.clone());
        }
        Ok(())
    }

    /// Looks for what still needs the driver, and notes it in the observation.
    async fn is_in_use(&mut self) -> anyhow::Result<bool> {
        if is_forced(&self.resource) {
            return Ok(false);
        }
        let Some(driver) = self.owner.csi_driver() else { return Ok(false) };
        let (cluster, blockers) = (&self.engine.manager.cluster, &mut self.observed.blockers);
        if !blockers.is_empty() {
            return Ok(true);
        }
        // A resource that is not named after its CSIDriver must not put that one's volumes at risk.
        let registered = self.inventory.objects.iter().filter(|id| id.part() == Part::Registration);
        let drivers: BTreeSet<&str> =
            registered.map(|id| id.name.as_str()).chain([driver]).collect();
        let searches: Vec<_> = usage::USERS
            .into_iter()
            .flat_map(|resource| drivers.iter().map(move |driver| (resource, *driver)))
            .collect();
        for (resource, driver) in searches {
            // Pods come last, and are many. There is no need to read them just to count them.
            if blockers.len() > NAMED {
                break;
            }
            let users = cluster.driver_users(resource, driver).await;
            for key in users.with_context(|| format!("cannot list {resource}"))? {
                // Nothing can go before the first blocker has, so that one is enough to watch.
                if blockers.is_empty() {
                    self.dependencies.insert(Dependency::on_one(resource, key.clone()));
                }
                blockers.push(resource.at(&key.namespace, &key.name));
            }
        }
        Ok(!blockers.is_empty())
    }
}
