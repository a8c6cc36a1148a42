//! From a deletion timestamp to the removal of the finalizer.
//!
//! Nothing here needs a Secret to exist, so a half-emptied namespace cannot hold a cluster back.

use serde_json::json;

use super::conditions::DELETION_BLOCKED;
use super::pass::{Flow, Pass};
use super::{Action, Kind, deprovision, dns, lifecycle, provision};
use crate::hive::api::ConditionStatus::True;
use crate::hive::api::{ClusterDeployment, Condition, keys, name_of};
use crate::model::event::Event;

pub(super) fn run(pass: &mut Pass) -> Flow {
    if !has_finalizer(pass.cd, keys::FINALIZER) {
        return Ok(());
    }
    match lifecycle::relocation(pass) {
        // The cluster lives on, under another hub.
        Some("complete") => return let_go(pass, None),
        Some(_) => {
            let message = format!("{} does not end in /complete yet", keys::RELOCATE);
            pass.conditions.set(DELETION_BLOCKED, True, "Relocating", message);
            return Ok(());
        }
        None if is_protected(pass) => return Ok(()),
        None => {}
    }
    let zone_gone = dns::remove(pass)?;
    provision::stop(pass)?;
    let leak = deprovision::run(pass)?;
    release_customization(pass)?;
    if zone_gone { let_go(pass, leak) } else { Ok(()) }
}

/// Whether the cluster is protected from deletion, which is then told in a condition.
pub(super) fn is_protected(pass: &mut Pass) -> bool {
    let protected = pass.cd.flag(keys::PROTECTED_DELETE);
    if protected {
        let message = format!("the cluster stays until {} is removed", keys::PROTECTED_DELETE);
        pass.conditions.set(DELETION_BLOCKED, True, "ProtectedDelete", message);
    }
    protected
}

fn has_finalizer(cd: &ClusterDeployment, finalizer: &str) -> bool {
    let mut finalizers = cd.metadata.finalizers.iter().flatten();
    finalizers.any(|name| name == finalizer)
}

pub(super) fn namespace_is_terminating(pass: &Pass) -> Flow<bool> {
    let namespace = pass.object(&pass.key(Kind::Namespace, pass.cd.namespace()))?;
    Ok(namespace.is_some_and(|namespace| namespace.is_terminating()))
}

/// Whether a new dependent would be accepted, and would last. In a foreground deletion the
/// garbage collector removes every dependent, until it takes its own finalizer off.
pub(super) fn may_create(pass: &Pass) -> Flow<bool> {
    Ok(!has_finalizer(pass.cd, "foregroundDeletion") && !namespace_is_terminating(pass)?)
}

/// Hands the customization back to the pool, unless another cluster has it by now.
fn release_customization(pass: &Pass) -> Flow {
    let Some(pool) = &pass.cd.spec.cluster_pool_ref else {
        return Ok(());
    };
    let Some(name) = name_of(pool.cluster_deployment_customization.as_ref()) else {
        return Ok(());
    };
    let key = Kind::Customization.at(&pool.namespace, name);
    let Some(customization) = pass.object(&key)? else {
        return Ok(());
    };
    let available = customization.holds("Available").is_some();
    match name_of(customization.status.cluster_deployment_ref.as_ref()) {
        Some(holder) if holder != pass.cd.name() => return Ok(()),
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
        last_transition_time: Some(pass.stamp()),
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
    Err(Action::patch_status(key, &customization.metadata, &status).into())
}

fn let_go(pass: &Pass, leak: Option<Event>) -> Flow {
    let metadata = &pass.cd.metadata;
    let others = metadata.finalizers.iter().flatten();
    let others: Vec<_> = others.filter(|name| *name != keys::FINALIZER).collect();
    let patch = json!({"metadata": {"finalizers": others}});
    let mut action = Action::patch(pass.namesake(Kind::ClusterDeployment), metadata, patch);
    action.events.extend(leak);
    Err(action.into())
}
