//! One pass over an IBMBlockCSI or a HostDefiner.

use anyhow::{Context, bail};
use kube::ResourceExt;
use kube::api::DynamicObject;
use serde_json::json;

use super::install::refused;
use super::pass::{Pass, unless_changed};
use super::prepare::Profile;
use crate::cluster::wakeups::Dependency;
use crate::driver::ibm::rollout::Account;
use crate::driver::ibm::status::{self, BLOCKED_BY, FAILURE};
use crate::driver::ibm::{self, Install, Site};
use crate::driver::managed::{State, UpgradeStrategy};
use crate::driver::object::{self, LiveExt, Part, Rendering};
use crate::driver::observation::listed;
use crate::driver::owner::Owner;
use crate::driver::{ensure_valid, plan};
use crate::model::event::Event;
use crate::model::json::{decode, text};
use crate::model::{ObjectId, Selection};

pub async fn reconcile(pass: &mut Pass<'_>) -> anyhow::Result<()> {
    pass.inventory.objects = Install::inventory(&pass.owner).into_iter().collect();
    let controller =
        pass.inventory.objects.iter().find(|id| id.part() == Part::Controller).cloned();
    let result = sync(pass).await;
    pass.record_failure(result)?;
    if pass.is_released() {
        return Ok(());
    }

    pass.observe().await?;
    let controller =
        controller.and_then(|id| pass.live(&id)).filter(|live| pass.owner.owns(*live)).cloned();
    let result = pass.replace_stuck_pods().await;
    pass.record_failure(result)?;
    report(pass, controller.as_ref()).await
}

async fn sync(pass: &mut Pass<'_>) -> anyhow::Result<()> {
    if let Some(active) = active_instance(pass).await? {
        // The two may share the names of their objects, so this one touches none.
        if pass.is_deleting() {
            return pass.set_finalizer(false).await;
        }
        pass.dependencies.insert(Dependency::on_one(active.kind.resource(), active.key.clone()));
        bail!("{active} already runs this driver; delete one of the two");
    }
    adopt(pass).await?;
    if pass.is_deleting() && pass.remove(State::Managed).await? {
        return Ok(());
    }
    // This guards a grant of rights, so neither the rule's mode nor an exemption lifts it.
    let config = &pass.config.drivers;
    ensure_valid(ibm::misplaced(&pass.owner, &config.ibm))?;
    let install = Install::read(pass.owner.kind, &pass.resource)?;
    if pass.enforces_spec() {
        ensure_valid(install.check(&config.allowed_registries))?;
    }
    pass.install(&install, State::Managed).await
}

/// Ties what IBM's operator made to the resource by label, in place of owner references. That does
/// not wait for a valid spec, or the garbage collector could take a driver that has volumes.
async fn adopt(pass: &mut Pass<'_>) -> anyhow::Result<()> {
    let inventory: Vec<ObjectId> = pass.inventory.objects.iter().cloned().collect();
    pass.read(inventory.clone()).await?;
    let uid = pass.resource.uid().unwrap_or_default();
    let own = ibm::legacy::own(&pass.owner, &uid, &inventory, |id| pass.live(id));
    if !own.is_empty() && !pass.is_deleting() {
        pass.set_finalizer(true).await?;
    }
    for id in &own {
        if let Some(live) = pass.live(id)
            && let Some(patch) = plan::adopt(&pass.owner, live)
        {
            let stored = pass.gateway.merge(id, &unless_changed(patch, live)).await;
            let stored = stored.map_err(|error| refused(id, error))?;
            pass.note(id, Some(stored));
        }
    }
    Ok(())
}

async fn active_instance(pass: &Pass<'_>) -> anyhow::Result<Option<Owner>> {
    let resource = pass.owner.kind.resource();
    let all = pass.cluster.list(resource, &Selection::default()).await;
    let all = all.with_context(|| format!("cannot list {resource}"))?;
    let all: Vec<_> = all.iter().map(|(_, object)| decode(object)).collect::<Result<_, _>>()?;
    Ok(ibm::active_instance(&pass.owner, &all))
}

impl Profile for Install {
    async fn render(&self, pass: &mut Pass<'_>) -> anyhow::Result<Rendering> {
        let settings = &pass.config.drivers.ibm;
        let mut manifests = self.manifests(Site::new(settings, &pass.cluster.snapshot()));
        pass.read(manifests.iter().map(|manifest| manifest.id.clone()).collect()).await?;
        for workload in manifests.iter_mut().filter(|manifest| manifest.id.part().is_workload()) {
            let id = object::account(&workload.id, &workload.body);
            let uid = pass.live(&id).and_then(ResourceExt::uid).unwrap_or_default();
            let account = Account { uid: &uid, is_new: pass.created.contains(&id) };
            workload.body = self.with_rollout(
                &workload.body,
                pass.live(&workload.id),
                account,
                settings.workers.is_none(),
            );
        }
        Ok(Rendering { manifests, ..Rendering::default() })
    }

    /// IBM's resources have no field that could turn staging off.
    fn upgrade_strategy(&self) -> UpgradeStrategy {
        UpgradeStrategy::AllAtOnce
    }
}

/// IBM's CRDs have no room for messages, so those go in annotations, and in an Event when they change.
async fn report(pass: &mut Pass<'_>, controller: Option<&DynamicObject>) -> anyhow::Result<()> {
    let observed = &pass.observed;
    let status = status::status(pass.owner.kind, observed, controller);
    let messages = [
        (FAILURE, observed.failure(), "Failed", observed.failure()),
        (BLOCKED_BY, listed(&observed.blockers, ", "), "RemovalBlocked", observed.blocked()),
    ];
    for (annotation, value, reason, note) in messages {
        if pass.resource.annotation(annotation) != value.as_deref() {
            pass.set_metadata(json!({"annotations": {annotation: value}})).await?;
            if let Some(note) = note {
                pass.publish(Event::warning(reason, note));
            }
        }
    }
    let was_running = text(&pass.resource.data, "/status/phase") == status::RUNNING;
    let is_running = text(&status, "/phase") == status::RUNNING;
    pass.set_status(status).await?;
    if is_running && !was_running {
        pass.publish(Event::normal(
            status::RUNNING,
            "Every pod is up to date and available".to_owned(),
        ));
    }
    Ok(())
}
