//! Deletes what a driver no longer wants, but nothing that its volumes still need.

use std::collections::BTreeSet;

use anyhow::Context;
use kube::api::DynamicObject;

use super::pass::Pass;
use crate::cluster::wakeups::Dependency;
use crate::driver::health::Health;
use crate::driver::managed::State;
use crate::driver::object::{LeftAlone, LiveExt, Part};
use crate::driver::observation::NAMED;
use crate::driver::owner::is_forced;
use crate::driver::plan::removal::{is_awaited, still_needed, surplus};
use crate::driver::usage;
use crate::model::ObjectId;
use crate::model::resource::STORAGE_CLASSES;

pub struct Removal {
    /// In order.
    pub deleted: Vec<ObjectId>,
    pub kept: Vec<LeftAlone>,
}

impl Pass<'_> {
    /// Deletes the inventory's objects that are not among those `applied`.
    pub async fn prune(&mut self, applied: &[ObjectId], classes: State) -> anyhow::Result<()> {
        let is_rolled_out = |live: &DynamicObject| Health::of(&live.id(), Some(live)).is_ready();
        let unwanted = self.prunable(applied, classes, is_rolled_out).await?;
        self.delete_all(&unwanted).await?;
        if classes != State::Unmanaged {
            self.inventory.replacing.retain(|class| {
                let id = STORAGE_CLASSES.at("", &class.name);
                applied.contains(&id) || is_awaited(&id, &self.observed.waiting)
            });
        }
        Ok(())
    }

    /// What a prune may delete now, in order. The rest is noted as left alone.
    pub async fn prunable(
        &mut self,
        applied: &[ObjectId],
        classes: State,
        is_rolled_out: fn(&DynamicObject) -> bool,
    ) -> anyhow::Result<Vec<ObjectId>> {
        let mut unwanted = self.deletable(applied, classes).await?;
        unwanted.retain(|id| !self.is_left_alone(id));
        if self.observed.staged.is_some() {
            // The node plugins that still run may need any of the others.
            unwanted.retain(|id| matches!(id.part(), Part::Class | Part::Controller));
        }
        let kept = self.outlasting(&unwanted).await?;
        self.observed.left_alone.extend(kept);
        unwanted.retain(|id| !self.is_left_alone(id));

        let staying = self.inventory.objects.iter().filter(|id| self.is_left_alone(id));
        let staying = self.all_live(applied.iter().chain(staying));
        let needed = still_needed(&self.all_live(&unwanted), &staying, is_rolled_out);
        if !needed.is_empty() && self.is_in_use().await? {
            for id in &needed {
                self.leave_alone(id, "it has left the assets, but volumes may still need it");
            }
            unwanted.retain(|id| !needed.contains(id));
        }
        Ok(unwanted)
    }

    /// Deletes the whole driver and lets go of the resource. Returns false if the driver is in use,
    /// and then has deleted nothing.
    pub async fn remove(&mut self, classes: State) -> anyhow::Result<bool> {
        let Some(Removal { deleted, kept }) = self.removal(classes).await? else {
            return Ok(false);
        };
        if !deleted.is_empty() || !kept.is_empty() {
            self.release(&kept).await?;
            self.observed.left_alone = kept;
            self.observed.warnings.clear();
        }
        self.delete_all(&deleted).await?;
        self.inventory.replacing.clear();
        self.set_finalizer(false).await?;
        self.observed.removed = true;
        Ok(true)
    }

    /// What removing the driver comes to, or `None` while it is in use.
    pub async fn removal(&mut self, classes: State) -> anyhow::Result<Option<Removal>> {
        let inventory = self.inventory.clone();
        let mut deleted = self.deletable(&[], classes).await?;
        if !deleted.is_empty() && self.is_in_use().await? {
            self.inventory = inventory;
            return Ok(None);
        }
        let kept = self.outlasting(&deleted).await?;
        deleted.retain(|id| kept.iter().all(|entry| entry.id != *id));
        Ok(Some(Removal { deleted, kept }))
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

    /// The CSI drivers that go with this resource. One that is not named after its CSIDriver must not
    /// put that one's volumes at risk.
    pub fn csi_drivers(&self) -> BTreeSet<String> {
        let registered = self.inventory.objects.iter().filter(|id| id.part() == Part::Registration);
        registered
            .map(|id| id.name.as_str())
            .chain(self.owner.csi_driver())
            .map(str::to_owned)
            .collect()
    }

    /// Looks for what still needs the driver, and notes it in the observation.
    async fn is_in_use(&mut self) -> anyhow::Result<bool> {
        if is_forced(&self.resource) {
            return Ok(false);
        }
        let drivers = self.csi_drivers();
        let (cluster, blockers) = (self.cluster, &mut self.observed.blockers);
        if !blockers.is_empty() {
            return Ok(true);
        }
        let searches: Vec<_> = usage::USERS
            .into_iter()
            .flat_map(|resource| drivers.iter().map(move |driver| (resource, driver)))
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
