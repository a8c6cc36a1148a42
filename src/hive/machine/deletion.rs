//! From a deletion timestamp to the removal of the finalizer.
//!
//! Nothing here needs a Secret to exist, so a half-emptied namespace cannot hold a cluster back.

use kube::core::FinalizerExt;
use serde_json::json;

use super::conditions::DELETION_BLOCKED;
use super::walk::{Flow, Walk};
use super::{Action, deprovision, dns, lifecycle, provision};
use crate::hive::api::ConditionStatus::True;
use crate::hive::api::{Condition, keys, name_of};
use crate::model::event::Event;
use crate::model::resource::{CLUSTER_DEPLOYMENTS, CUSTOMIZATIONS, NAMESPACES};

pub(super) fn run(walk: &mut Walk) -> Flow {
    if !walk.cd.has_finalizer(keys::FINALIZER) {
        return Ok(());
    }
    match lifecycle::relocation(walk) {
        // The cluster lives on, under another hub.
        Some("complete") => return remove_finalizer(walk, None),
        Some(_) => {
            let message = format!("{} does not end in /complete yet", keys::RELOCATE);
            walk.conditions.set(DELETION_BLOCKED, True, "Relocating", message);
            return Ok(());
        }
        None if is_protected(walk) => return Ok(()),
        None => {}
    }
    let zone_gone = dns::remove(walk)?;
    provision::stop(walk)?;
    let leak = deprovision::run(walk)?;
    release_customization(walk)?;
    if zone_gone { remove_finalizer(walk, leak) } else { Ok(()) }
}

/// Whether the cluster is protected from deletion, which is then told in a condition.
pub(super) fn is_protected(walk: &mut Walk) -> bool {
    let protected = walk.cd.flag(keys::PROTECTED_DELETE);
    if protected {
        let message = format!("the cluster stays until {} is removed", keys::PROTECTED_DELETE);
        walk.conditions.set(DELETION_BLOCKED, True, "ProtectedDelete", message);
    }
    protected
}

pub(super) fn namespace_is_terminating(walk: &Walk) -> Flow<bool> {
    let namespace = walk.object(&walk.id(NAMESPACES, walk.cd.namespace()))?;
    Ok(namespace.is_some_and(|namespace| namespace.is_terminating()))
}

/// Whether a new dependent would be accepted, and would last. In a foreground deletion the
/// garbage collector removes every dependent, until it takes its own finalizer off.
pub(super) fn may_create(walk: &Walk) -> Flow<bool> {
    Ok(!walk.cd.has_finalizer("foregroundDeletion") && !namespace_is_terminating(walk)?)
}

/// Hands the customization back to the pool, unless another cluster has it by now.
fn release_customization(walk: &Walk) -> Flow {
    let Some(pool) = &walk.cd.spec.cluster_pool_ref else {
        return Ok(());
    };
    let Some(name) = name_of(pool.cluster_deployment_customization.as_ref()) else {
        return Ok(());
    };
    let id = CUSTOMIZATIONS.at(&pool.namespace, name);
    let Some(customization) = walk.object(&id)? else {
        return Ok(());
    };
    let available = customization.holds("Available").is_some();
    match name_of(customization.status.cluster_deployment_ref.as_ref()) {
        Some(holder) if holder != walk.cd.name() => return Ok(()),
        None if available => return Ok(()),
        _ => {}
    }
    let mut conditions = customization.status.conditions;
    conditions.retain(|condition| condition.kind != "Available");
    conditions.push(Condition {
        kind: "Available".to_owned(),
        status: True,
        reason: "Available".to_owned(),
        message: "No cluster uses it".to_owned(),
        last_probe_time: None,
        last_transition_time: Some(walk.stamp()),
    });
    // Unlike Hive's own conditions, these must have a message, if only an empty one.
    let conditions = conditions.iter().map(|condition| {
        let mut stored = json!({"message": ""});
        json_patch::merge(&mut stored, &json!(condition));
        stored
    });
    let status = json!({
        "conditions": conditions.collect::<Vec<_>>(),
        "clusterDeploymentRef": null,
        "clusterPoolRef": null,
    });
    Err(Action::patch_status(id, &customization.metadata, &status).into())
}

fn remove_finalizer(walk: &Walk, leak: Option<Event>) -> Flow {
    let mut cd = walk.cd.clone();
    cd.remove_finalizer(keys::FINALIZER);
    let patch = json!({"metadata": {"finalizers": cd.metadata.finalizers}});
    let mut action = Action::patch(walk.same_name(CLUSTER_DEPLOYMENTS), &cd.metadata, patch);
    action.events.extend(leak);
    Err(action.into())
}
