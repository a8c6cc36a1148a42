//! What a pass would do with a driver resource, found with the pass's own steps and with dry runs.

use anyhow::Context;
use kube::ResourceExt;
use kube::api::DynamicObject;
use kube::core::Status as ApiStatus;
use serde_json::{Value, json};

use super::install::refused;
use super::managed::{self, FromAssets};
use super::pass::Pass;
use super::prepare::Profile;
use super::removal::Removal;
use crate::cluster::gateway::{Effect, Gateway};
use crate::cluster::{Cluster, api};
use crate::config::Config;
use crate::driver::difference::differences;
use crate::driver::ibm::Install;
use crate::driver::managed::status::Status;
use crate::driver::managed::{Assets, State};
use crate::driver::object::{DriverManifest, Part};
use crate::driver::observation::Observation;
use crate::driver::owner::{DriverKind, Owner};
use crate::driver::plan::class::{self, Replacement};
use crate::driver::plan::{self, fields};
use crate::driver::pods::rolls_by_itself;
use crate::input::manifests::Manifest;
use crate::model::ObjectId;
use crate::model::json::at;
use crate::model::resource::{CONFIG_MAPS, NAMESPACES, SECRETS};

pub struct Preview {
    pub steps: Vec<Step>,
    pub unchanged: usize,
    /// What would be left alone, wait or fail.
    pub observed: Observation,
}

pub struct Step {
    pub action: Action,
    pub id: ObjectId,
    pub differences: Vec<String>,
    /// The names of the pods that it would restart, or end.
    pub pods: Vec<String>,
    /// It waits for the controllers' rollout.
    pub is_staged: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Action {
    Create,
    Adopt,
    Change,
    /// Delete, and create again.
    Replace,
    Delete,
}

/// What would follow if `resource` were applied. Any `assets` take the place of its ConfigMaps.
pub async fn preview(
    cluster: &Cluster,
    config: &Config,
    owner: Owner,
    mut resource: DynamicObject,
    assets: &Assets,
) -> anyhow::Result<Preview> {
    let gateway = Gateway::new(cluster.client().context("there is no cluster")?.clone());
    let stored: Option<DynamicObject> = gateway.get(&owner.id()).await?;
    if let Some(stored) = &stored {
        resource.metadata.creation_timestamp.clone_from(&stored.metadata.creation_timestamp);
        resource.metadata.deletion_timestamp.clone_from(&stored.metadata.deletion_timestamp);
        // An apply keeps those that others have set, such as the one that forces a removal.
        for (key, value) in stored.annotations() {
            resource.annotations_mut().entry(key.clone()).or_insert_with(|| value.clone());
        }
    }

    let mut pass = Pass::new(cluster, config, &gateway, owner, resource);
    let mut preview = Preview { steps: Vec::new(), unchanged: 0, observed: Observation::default() };
    if pass.owner.kind == DriverKind::Managed {
        let status = stored.as_ref().map(Status::read).transpose()?;
        managed::recall(&mut pass, &status.unwrap_or_default());
        let mut profile = FromAssets::read(&mut pass).await?;
        profile.given.clone_from(assets);
        let (management, classes) = (profile.settings.management, profile.settings.classes);
        preview.sync(&mut pass, &profile, management, classes).await?;
    } else {
        pass.inventory.objects = Install::inventory(&pass.owner).into_iter().collect();
        let install = Install::read(pass.owner.kind, &pass.resource)?;
        preview.sync(&mut pass, &install, State::Managed, State::Managed).await?;
    }
    preview.observed = pass.observed;
    Ok(preview)
}

impl Preview {
    async fn sync(
        &mut self,
        pass: &mut Pass<'_>,
        profile: &impl Profile,
        management: State,
        classes: State,
    ) -> anyhow::Result<()> {
        if management == State::Unmanaged {
            pass.observed = Observation::default();
            pass.leave_alone(&pass.owner.id(), "it is Unmanaged");
            return Ok(());
        }
        if (management == State::Removed || pass.is_deleting())
            && let Some(Removal { deleted, kept }) = pass.removal(classes).await?
        {
            pass.observed = Observation { left_alone: kept, ..Observation::default() };
            return self.delete(pass, deleted).await;
        }

        let manifests = pass.prepare(profile, classes).await?;
        let (workloads, others): (Vec<_>, Vec<_>) =
            manifests.iter().partition(|manifest| manifest.id.part().is_workload());
        for manifest in others {
            self.write(pass, manifest, false).await;
        }
        // A pod template may depend on a ConfigMap or a Secret that would have changed by now.
        let mut again = Vec::new();
        if !self.steps.is_empty() {
            let left_alone = pass.observed.left_alone.clone();
            again = pass.prepare(profile, classes).await?;
            pass.observed.left_alone = left_alone;
        }
        for workload in workloads {
            let workload = again.iter().find(|it| it.id == workload.id).unwrap_or(workload);
            self.write(pass, workload, pass.is_staged(profile, workload)).await;
        }
        if pass.observed.failure().is_none() {
            let wanted: Vec<ObjectId> = manifests.into_iter().map(|manifest| manifest.id).collect();
            let unwanted = pass.prunable(&wanted, classes, |_| true).await?;
            self.delete(pass, unwanted).await?;
        }
        Ok(())
    }

    async fn write(&mut self, pass: &mut Pass<'_>, manifest: &DriverManifest, is_staged: bool) {
        match step(pass, manifest).await {
            Ok(Some(step)) => self.steps.push(Step { is_staged, ..step }),
            Ok(None) => self.unchanged += 1,
            Err(error) => pass.observed.failures.push(api::describe(&error)),
        }
    }

    async fn delete(&mut self, pass: &Pass<'_>, ids: Vec<ObjectId>) -> anyhow::Result<()> {
        for id in ids {
            let pods = pod_names(pass, &id).await?;
            self.steps.push(Step { pods, ..Step::new(Action::Delete, id) });
        }
        Ok(())
    }
}

impl Step {
    fn new(action: Action, id: ObjectId) -> Self {
        Self { action, id, differences: Vec::new(), pods: Vec::new(), is_staged: false }
    }
}

/// What applying `manifest` would do, if anything. From here on the pass sees the result.
async fn step(pass: &mut Pass<'_>, manifest: &DriverManifest) -> anyhow::Result<Option<Step>> {
    let id = &manifest.id;
    if !pass.may_write(manifest).await? {
        return Ok(None);
    }
    let before = pass.live(id).cloned();
    let Some((action, after)) = try_out(pass, manifest, before.as_ref()).await? else {
        return Ok(None);
    };
    let mut step = Step::new(action, id.clone());
    if let Some(before) = &before {
        step.differences = differences(before, &after);
        let template = |workload| at(workload, "/spec/template");
        if template(&before.data) != template(&after.data) && rolls_by_itself(&after.data) {
            step.pods = pod_names(pass, id).await?;
        }
    }
    // Into this process's picture of the cluster, where the hooks read it.
    if id.is(CONFIG_MAPS) || id.is(SECRETS) {
        pass.cluster.store(&Manifest::new(&json!(after))?)?;
    }
    pass.note(id, Some(after));
    Ok((action != Action::Change || !step.differences.is_empty()).then_some(step))
}

/// The object as the API server would store it, or `None` if nothing would be sent.
async fn try_out(
    pass: &Pass<'_>,
    manifest: &DriverManifest,
    live: Option<&DynamicObject>,
) -> anyhow::Result<Option<(Action, DynamicObject)>> {
    let (id, explain) = (&manifest.id, |error| refused(manifest, error));
    let mut wanted = manifest.clone();
    if id.part() == Part::Class {
        if let Some(old) = live.filter(|old| class::needs_replacing(&manifest.body, old)) {
            let rivals = pass.other_defaults(&id.name).await?;
            let body = Replacement::of(old, rivals.clone()).restore(&manifest.body, &rivals);
            let mut new = as_if_new(pass, id, &body).await.map_err(explain)?;
            new.metadata.annotations.clone_from(&old.metadata.annotations);
            return Ok(Some((Action::Replace, new)));
        }
        wanted = pass.class_to_apply(manifest).await?;
    }
    let Some(writes) = pass.pending_writes(&wanted) else { return Ok(None) };
    let applied = pass.gateway.apply(id, fields::MANAGER, &writes.body, Effect::DryRun);
    let Some(live) = live else {
        let created = match applied.await {
            Err(error)
                if api::answered(&error, ApiStatus::is_not_found)
                    && awaits_its_namespace(pass, id) =>
            {
                wanted.as_object().ok_or_else(|| explain(error))?
            }
            result => result.map_err(explain)?,
        };
        return Ok(Some((Action::Create, created)));
    };
    // A pass first takes over the fields that are in the way, which no dry run can.
    let is_in_the_way =
        id.part().is_workload() && !plan::displaced(&live.data, &writes.body).is_empty();
    let after = if is_in_the_way {
        as_if_new(pass, id, &writes.body).await
    } else {
        applied.await.map(|applied| fields::without_abandoned(live, applied))
    };
    let action = if pass.owner.owns(live) { Action::Change } else { Action::Adopt };
    Ok(Some((action, after.map_err(explain)?)))
}

/// Whether the namespace of `id` is among the driver's objects, and so would be there by now.
fn awaits_its_namespace(pass: &Pass<'_>, id: &ObjectId) -> bool {
    pass.live(&NAMESPACES.at("", &id.namespace)).is_some()
}

/// What the API server would make of `body` if there were no object at `id`.
async fn as_if_new(pass: &Pass<'_>, id: &ObjectId, body: &Value) -> kube::Result<DynamicObject> {
    let mut created =
        pass.gateway.create(id, &class::trial(&id.name, body), Effect::DryRun).await?;
    created.metadata.name = Some(id.name.clone());
    Ok(created)
}

async fn pod_names(pass: &Pass<'_>, id: &ObjectId) -> anyhow::Result<Vec<String>> {
    match pass.live(id) {
        Some(workload) if id.part().is_workload() => {
            Ok(pass.pods(workload).await?.iter().map(ResourceExt::name_any).collect())
        }
        _ => Ok(Vec::new()),
    }
}
