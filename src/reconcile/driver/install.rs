//! Brings a driver's objects in line with its manifests.

use anyhow::{Context, bail};
use kube::api::DynamicObject;

use super::pass::{Pass, failure, unless_changed};
use super::prepare::Profile;
use crate::cluster::api;
use crate::cluster::gateway::{Effect, Gateway};
use crate::cluster::wakeups::Dependency;
use crate::driver::managed::State;
use crate::driver::object::{self, CRDS, DriverManifest, Part};
use crate::driver::owner::Owner;
use crate::driver::plan::fields::MANAGER;
use crate::driver::plan::{self, Writes};
use crate::model::ObjectId;

/// How often a write is sent again because its object's status moved meanwhile.
const RETRIES: usize = 5;

impl Pass<'_> {
    /// Applies what `profile` renders, and prunes what it no longer does.
    pub async fn install(&mut self, profile: &impl Profile, classes: State) -> anyhow::Result<()> {
        let (class_manifests, mut manifests): (Vec<_>, Vec<_>) =
            (self.prepare(profile, classes).await?)
                .into_iter()
                .partition(|manifest| manifest.id.part() == Part::Class);
        let all = || manifests.iter().chain(&class_manifests);
        let wanted: Vec<ObjectId> = all().map(|manifest| manifest.id.clone()).collect();
        let dry_run = self.dry_run(&manifests).await?;
        if dry_run.passed() {
            if !self.is_deleting() {
                self.set_finalizer(true).await?;
            }
            // A new node plugin is listed when its turn comes. Until then, that is how it is known.
            let unstaged = all().filter(|manifest| !self.is_staged(profile, manifest));
            let unstaged: Vec<ObjectId> = unstaged.map(|manifest| manifest.id.clone()).collect();
            self.inventory.record(&unstaged);
            self.save_inventory().await?;
        }

        for manifest in manifests.iter().filter(|manifest| !manifest.id.part().is_workload()) {
            if dry_run.allows(self, manifest) {
                let result = self.converge(manifest).await;
                self.record_failure(result)?;
            }
        }
        // A pod template may depend on what was just written, and must not roll out twice for it.
        if !self.created.is_empty() || !self.updated.is_empty() {
            manifests = self.prepare(profile, classes).await?;
        }
        let mut staged = Vec::new();
        for workload in manifests.iter().filter(|manifest| manifest.id.part().is_workload()) {
            let account = object::account(&workload.id, &workload.body);
            let lacks_account = wanted.contains(&account) && self.live(&account).is_none();
            if !wanted.contains(&workload.id) || lacks_account || !dry_run.allows(self, workload) {
                continue;
            }
            if self.is_staged(profile, workload) {
                staged.push(workload);
            } else {
                let result = self.converge(workload).await;
                self.record_failure(result)?;
            }
        }
        self.upgrade_node_plugins(&staged, &manifests).await?;
        for class in &class_manifests {
            if dry_run.allows(self, class) {
                let result = self.converge_class(class).await;
                self.observed.class_failures.extend(failure(result)?);
            }
        }
        if dry_run.passed() {
            self.find_missing_roles(&manifests).await?;
        }
        // What would replace a surplus object may be among those that failed.
        if self.observed.failure().is_none() {
            self.prune(&wanted, classes).await?;
        }
        Ok(())
    }

    /// The writes that an object needs, if any.
    pub fn pending_writes(&self, manifest: &DriverManifest) -> Option<Writes> {
        let live = self.live(&manifest.id);
        let is_settled =
            |live| self.settled.get(&manifest.id) == Some(&plan::fingerprint(&manifest.body, live));
        if live.is_some_and(is_settled) {
            return None;
        }
        plan::writes(&self.owner, &manifest.body, live)
    }

    /// Creates, adopts or repairs one object.
    pub async fn converge(&mut self, manifest: &DriverManifest) -> anyhow::Result<()> {
        let id = &manifest.id;
        let Some(writes) = self.pending_writes(manifest) else { return Ok(()) };
        if !self.may_write(manifest).await? {
            return Ok(());
        }
        let before = self.live(id).cloned();
        let stored = write(self.gateway, id, writes, before.as_ref())
            .await
            .map_err(|error| refused(manifest, error))?;

        let fingerprint = plan::fingerprint(&manifest.body, &stored);
        match before {
            None => self.created.insert(id.clone()),
            Some(before) => {
                plan::fingerprint(&manifest.body, &before) != fingerprint
                    && self.updated.insert(id.clone())
            }
        };
        self.settled.insert(id.clone(), fingerprint);
        self.note(id, Some(stored));
        Ok(())
    }

    /// Fails for an object that another driver resource owns. Drivers may share a namespace, which
    /// its owner then keeps up for all, and a CRD, which goes to the one that widens it.
    pub async fn may_write(&mut self, manifest: &DriverManifest) -> anyhow::Result<bool> {
        let Some(other) =
            self.live(&manifest.id).and_then(Owner::of).filter(|other| *other != self.owner)
        else {
            return Ok(true);
        };
        if manifest.id.is(CRDS) {
            return Ok(true);
        }
        let found = self.cluster.get(other.kind.resource(), &other.key).await;
        if found.with_context(|| format!("cannot read {other}"))?.is_none() {
            return Ok(true);
        }
        if manifest.id.part() != Part::Retained {
            bail!("{manifest} belongs to {other}; take it out of one of the two");
        }
        Ok(false)
    }

    async fn find_missing_roles(&mut self, manifests: &[DriverManifest]) -> anyhow::Result<()> {
        let mut roles: Vec<ObjectId> = manifests
            .iter()
            .filter_map(|manifest| object::bound_role(&manifest.id, &manifest.body))
            .collect();
        roles.sort();
        roles.dedup();
        self.read(roles.clone()).await?;
        roles.retain(|role| self.live(role).is_none());
        for role in &roles {
            if let Some(served) = self.gateway.discover(role).await? {
                self.dependencies.insert(Dependency::on_all(served.resource));
            }
        }
        self.observed.missing_roles = roles;
        Ok(())
    }
}

async fn write(
    gateway: &Gateway,
    id: &ObjectId,
    writes: Writes,
    live: Option<&DynamicObject>,
) -> kube::Result<DynamicObject> {
    let Writes { takeover, body } = writes;
    let Some(mut live) = live.cloned() else {
        return gateway.apply(id, MANAGER, &body, Effect::Real).await;
    };
    if let Some(takeover) = takeover {
        live = gateway.merge(id, &unless_changed(takeover, &live)).await?;
    }
    // The body carries other people's entries along, so it is good only until somebody edits them.
    let planned_for = plan::fingerprint(&body, &live);
    let mut retries = 0..RETRIES;
    loop {
        match gateway.apply(id, MANAGER, &unless_changed(body.clone(), &live), Effect::Real).await {
            Err(error) if api::lost_race(&error) && retries.next().is_some() => {
                let is_unedited =
                    |now: &DynamicObject| plan::fingerprint(&body, now) == planned_for;
                live = gateway.get(id).await?.filter(is_unedited).ok_or(error)?;
            }
            result => return result,
        }
    }
}

/// A failed write of `object`, fit for the status and the log.
pub fn refused(object: &impl ToString, error: kube::Error) -> anyhow::Error {
    anyhow::Error::new(api::without_values(error)).context(object.to_string())
}
