//! Finds out who else has a driver's CRDs and its snapshot controller, and leaves them what is theirs.

use std::collections::BTreeSet;

use anyhow::Context;
use kube::api::DynamicObject;
use serde_json::value::RawValue;

use super::install::refused;
use super::pass::{Pass, unless_changed};
use crate::driver::duty::snapshot_controller_image;
use crate::driver::managed::helm;
use crate::driver::managed::status::Status;
use crate::driver::object::{CRDS, DriverManifest, LeftAlone, LiveExt, Part};
use crate::driver::owner::DriverKind;
use crate::driver::plan::removal::support;
use crate::driver::sharing::snapshot_controller::{self, is_its_account};
use crate::driver::sharing::{Ownership, Sharer, crd, whose};
use crate::driver::usage::{SNAPSHOT_CLASSES, SNAPSHOT_CONTENTS, snapshot_driver};
use crate::model::json::decode;
use crate::model::resource::{DEPLOYMENTS, MANAGED_DRIVERS, Resource, STATEFUL_SETS};
use crate::model::{ObjectId, Selection};

impl Pass<'_> {
    /// Takes out of `manifests` what must not be applied for others' sake, and returns why.
    pub async fn share(
        &mut self,
        manifests: &mut Vec<DriverManifest>,
    ) -> anyhow::Result<Vec<LeftAlone>> {
        let may_be_shared = |DriverManifest { id, body, .. }: &DriverManifest| {
            id.is(CRDS) || is_its_account(id) || snapshot_controller_image(body).is_some()
        };
        if !manifests.iter().any(may_be_shared) {
            return Ok(Vec::new());
        }
        let sharer = self.sharer().await?;
        let mut left_alone = self.share_snapshot_controller(manifests, &sharer).await?;
        for DriverManifest { id, body, .. } in manifests.iter().filter(|it| it.id.is(CRDS)) {
            let objection = |live| crd::objection(body, live, sharer.ownership(live));
            let reason = self.live(id).and_then(objection);
            left_alone.extend(reason.map(|reason| LeftAlone { id: id.clone(), reason }));
        }
        manifests.retain(|manifest| left_alone.iter().all(|entry| entry.id != manifest.id));
        Ok(left_alone)
    }

    async fn share_snapshot_controller(
        &mut self,
        manifests: &mut [DriverManifest],
        sharer: &Sharer,
    ) -> anyhow::Result<Vec<LeftAlone>> {
        let objects = manifests.iter().filter(|manifest| manifest.id.part() != Part::Retained);
        let objects: Vec<DynamicObject> = objects.filter_map(DriverManifest::as_object).collect();
        let objects: Vec<&DynamicObject> = objects.iter().collect();
        let shipped = snapshot_controller::find(&objects);
        let live = shipped.and_then(|shipped| self.live(&shipped.id())).cloned();
        let mut other = None;
        if live.is_none()
            && (shipped.is_some() || objects.iter().any(|it| is_its_account(&it.id())))
        {
            other = self.other_snapshot_controller(sharer).await?;
        }
        let Some(controller) = shipped.or(other.as_ref()) else { return Ok(Vec::new()) };

        let (mut left_alone, mut is_shared) = (Vec::new(), false);
        let objection = match &live {
            Some(live) if sharer.ownership(live) == Ownership::Foreign => Some(whose(live)),
            Some(live) => {
                is_shared = self.is_shared(live, sharer).await?;
                if is_shared { snapshot_controller::setback(&controller.data, live) } else { None }
            }
            None => other.as_ref().map(|other| {
                let reason = "it serves as the driver's snapshot controller".to_owned();
                left_alone.push(LeftAlone { id: other.id(), reason });
                format!("the cluster runs {} as its snapshot controller", other.id())
            }),
        };
        let group = snapshot_controller::with_own_support(controller, &objects);
        for DriverManifest { id, body, .. } in
            manifests.iter_mut().filter(|it| group.contains(&it.id))
        {
            let live = self.live(id);
            let foreign = live.filter(|live| sharer.ownership(live) == Ownership::Foreign);
            if let Some(reason) = objection.clone().or(foreign.map(whose)) {
                left_alone.push(LeftAlone { id: id.clone(), reason });
            } else if is_shared && let Some(live) = live {
                snapshot_controller::keep_rights(body, live);
            }
        }
        Ok(left_alone)
    }

    /// Asked on every pass, so it does not go through the snapshots, as a deletion does.
    async fn is_shared(&self, controller: &DynamicObject, sharer: &Sharer) -> anyhow::Result<bool> {
        Ok(sharer.ownership(controller) != Ownership::Sole
            || self.has_others_snapshots(SNAPSHOT_CLASSES).await?)
    }

    /// A running snapshot controller that is not for this driver alone. With a second, each would act
    /// on every snapshot.
    async fn other_snapshot_controller(
        &mut self,
        sharer: &Sharer,
    ) -> anyhow::Result<Option<DynamicObject>> {
        // The one of the last pass spares a list of every workload.
        let known = self.observed.left_alone.iter().map(|entry| entry.id.clone());
        let known = known.filter(|id| id.part() == Part::Controller).collect();
        if let Some(found) = self.first_shared(known, sharer).await? {
            return Ok(Some(found));
        }
        let is_one = |workload: &RawValue| {
            decode(workload).is_ok_and(|workload| snapshot_controller_image(&workload).is_some())
        };
        let mut all = self.matching(DEPLOYMENTS, is_one).await?;
        all.extend(self.matching(STATEFUL_SETS, is_one).await?);
        self.first_shared(all, sharer).await
    }

    /// The first of these workloads that is a [shared](Self::is_shared) snapshot controller.
    async fn first_shared(
        &mut self,
        workloads: Vec<ObjectId>,
        sharer: &Sharer,
    ) -> anyhow::Result<Option<DynamicObject>> {
        self.read(workloads.clone()).await?;
        for live in self.all_live(&workloads) {
            let runs = snapshot_controller_image(&live.data).is_some() && !live.is_terminating();
            if runs && self.is_shared(live, sharer).await? {
                return Ok(Some(live.clone()));
            }
        }
        Ok(None)
    }

    /// Those of the `unwanted` objects that must not be deleted, even once no volume needs the driver.
    pub async fn outlasting(&mut self, unwanted: &[ObjectId]) -> anyhow::Result<Vec<LeftAlone>> {
        if unwanted.is_empty() {
            return Ok(Vec::new());
        }
        let shared = self.shared_for_snapshots().await?;
        let entry = |id: &ObjectId| {
            let reason = if shared.contains(id) {
                "others need it too, for the snapshot controller".to_owned()
            } else {
                helm::kept_by_policy(self.live(id)?)?
            };
            Some(LeftAlone { id: id.clone(), reason })
        };
        Ok(unwanted.iter().filter_map(entry).collect())
    }

    /// What others count on, of the snapshot controller and its support.
    async fn shared_for_snapshots(&mut self) -> anyhow::Result<BTreeSet<ObjectId>> {
        let own = snapshot_controller::find(&self.all_live(&self.inventory.objects)).cloned();
        if own.is_none() && !self.inventory.objects.iter().any(is_its_account) {
            return Ok(BTreeSet::new());
        }
        let sharer = self.sharer().await?;
        let (controller, serves_others) = if let Some(own) = own {
            let serves_others = sharer.is_adopted(&own)
                || sharer.is_relied_on(&own)
                || self.has_others_snapshots(SNAPSHOT_CLASSES).await?
                || self.has_others_snapshots(SNAPSHOT_CONTENTS).await?;
            (own, serves_others)
        } else if let Some(other) = self.other_snapshot_controller(&sharer).await? {
            (other, true)
        } else {
            return Ok(BTreeSet::new());
        };
        let mut kept = support(&controller, &self.all_live(&self.inventory.objects), &[]);
        kept.insert(controller.id());
        kept.retain(|id| serves_others || self.live(id).is_some_and(|it| sharer.is_adopted(it)));
        Ok(kept)
    }

    /// Takes the driver's labels off what it leaves behind.
    pub async fn release(&mut self, kept: &[LeftAlone]) -> anyhow::Result<()> {
        let sharer = Sharer::new(self.owner.clone(), &self.resource, BTreeSet::new());
        // The controller goes last, since after a crash its support is known by it.
        for LeftAlone { id, .. } in kept.iter().rev() {
            if let Some(live) = self.live(id) {
                let mut patch = sharer.release(live);
                // A workload's version moves with each of its pods.
                if !id.part().is_workload() {
                    patch = unless_changed(patch, live);
                }
                self.gateway.merge(id, &patch).await.map_err(|error| refused(id, error))?;
            }
            self.inventory.objects.remove(id);
        }
        Ok(())
    }

    async fn sharer(&self) -> anyhow::Result<Sharer> {
        let drivers = self.cluster.list(MANAGED_DRIVERS, &Selection::default()).await;
        let mut relied_on = BTreeSet::new();
        for (key, driver) in drivers.with_context(|| format!("cannot list {MANAGED_DRIVERS}"))? {
            let is_this = self.owner.kind == DriverKind::Managed && key == self.owner.key;
            let status =
                decode(&driver).and_then(|driver| Status::read(&driver)).unwrap_or_default();
            // One that has been removed lists what it left behind.
            if !is_this && !status.inventory.objects.is_empty() {
                relied_on.extend(status.left_alone.into_iter().map(|entry| entry.id));
            }
        }
        Ok(Sharer::new(self.owner.clone(), &self.resource, relied_on))
    }

    /// Whether a snapshot class or content names another driver, which need not be Plimsoll's.
    async fn has_others_snapshots(&self, resource: &Resource) -> anyhow::Result<bool> {
        let ours = self.csi_drivers();
        let is_theirs =
            |it: &RawValue| snapshot_driver(it).is_some_and(|name| !ours.contains(&name));
        Ok(!self.matching(resource, is_theirs).await?.is_empty())
    }

    async fn matching(
        &self,
        resource: &Resource,
        test: impl Fn(&RawValue) -> bool,
    ) -> anyhow::Result<Vec<ObjectId>> {
        let keys = self.cluster.keys_where(resource, test).await;
        let keys = keys.with_context(|| format!("cannot list {resource}"))?;
        Ok(keys.iter().map(|key| resource.at(&key.namespace, &key.name)).collect())
    }
}
