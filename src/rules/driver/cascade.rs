//! `driver-cascade`: keeps the garbage collector from a driver that IBM's operator made and that
//! volumes still need.
//!
//! The operator's workloads have owner references to its resource, until the controller's first pass
//! takes them off. A foreground deletion does not wait for the resource's finalizer.

use kube::ResourceExt;
use kube::api::DynamicObject;
use kube::core::FinalizerExt;

use super::in_use::users;
use crate::config::ControllerName;
use crate::driver::ibm::{DRIVER, Install};
use crate::driver::object::LiveExt;
use crate::driver::observation::listed;
use crate::driver::owner::{DriverKind, FORCE_REMOVAL, Owner, is_forced};
use crate::model::finding::Finding;
use crate::model::resource::IBM_BLOCK_CSIS;
use crate::model::{Key, ObjectId};
use crate::rules::{Context, Fetched, Halt, Outcome, Verdict};

pub fn cascade(cx: &Context) -> Outcome {
    let Some(resource) = cx.old_object::<DynamicObject>()? else { return Ok(Verdict::default()) };
    let owner = Owner { kind: DriverKind::IbmBlockCsi, key: Key::of(&resource.metadata) };
    let takes_dependents = match cx.request.options.propagation_policy.as_deref() {
        Some("Foreground") => true,
        Some("Orphan") => false,
        _ => !resource.has_finalizer(owner.kind.finalizer()),
    };
    let is_ours = resource.id().is(IBM_BLOCK_CSIS)
        && cx.config.controllers.contains(&ControllerName::IbmBlockCsi);
    if !is_ours || !takes_dependents || is_forced(&resource) {
        return Ok(Verdict::default());
    }
    let Some(workloads) = listed(dependents(cx, &owner)?, " and ") else {
        return Ok(Verdict::default());
    };
    let Some(users) = listed(users(cx, DRIVER)?, ", ") else { return Ok(Verdict::default()) };
    let message = format!(
        "this deletion would take {workloads} from {users}, as Plimsoll has not taken the driver over yet; try again in a moment, or annotate with {FORCE_REMOVAL}=true"
    );
    Ok(Finding::deny("", message).into())
}

/// The workloads that still have an owner reference to the resource.
fn dependents(cx: &Context, owner: &Owner) -> Result<Vec<ObjectId>, Halt> {
    let mut found = Vec::new();
    for id in Install::inventory(owner).into_iter().filter(|id| id.part().is_workload()) {
        if let Some(resource) = id.resource()
            && let Fetched::Found(workload) =
                cx.fetch_if_allowed::<DynamicObject>(resource, &Key::new(&id.namespace, &id.name))?
            && workload.owner_references().iter().any(|it| owner.is_referenced_by(it))
        {
            found.push(id);
        }
    }
    Ok(found)
}
