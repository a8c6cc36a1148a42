//! The main sequence.

use kube::api::DeleteParams;
use kube::core::FinalizerExt;
use serde_json::json;

use super::conditions::{DELETION_BLOCKED, PROVISION_STOPPED};
use super::walk::{Flow, Walk, created};
use super::{
    Action, cluster_install, deletion, dns, housekeeping, images, installed, provision,
    pull_secret, requirements,
};
use crate::hive::api::ConditionStatus::True;
use crate::hive::api::{duration, keys};
use crate::model::event::Event;
use crate::model::resource::CLUSTER_DEPLOYMENTS;

pub(super) fn run(walk: &mut Walk) -> Flow {
    let cd = walk.cd;
    if cd.metadata.deletion_timestamp.is_some() {
        return deletion::run(walk);
    }
    expire(walk)?;
    mark(walk)?;
    housekeeping::run(walk)?;
    let zone_ready = dns::ensure(walk)?;
    if cd.spec.installed {
        return installed::run(walk);
    }
    match relocation(walk) {
        Some("outgoing") => return provision::stop(walk),
        None | Some("incoming" | "complete") => {}
        Some(_) => {
            let message =
                format!("{} must end in /outgoing, /incoming or /complete", keys::RELOCATE);
            return Err(requirements::unmet(walk, "InvalidRelocateAnnotation", message));
        }
    }

    if let (None, Some(reference)) = (&cd.spec.provisioning, &cd.spec.cluster_install_ref) {
        return cluster_install::run(walk, reference, zone_ready);
    }
    // An attempt under way is followed whatever has happened to its inputs since: it is making
    // cloud resources, and they have to be recorded.
    if provision::adopt(walk)? {
        provision::follow(walk)?;
        // Its pod may be waiting for better registry credentials.
        return pull_secret::merge(walk).map(drop);
    }
    if !zone_ready || walk.conditions.is(PROVISION_STOPPED, True) {
        return Ok(());
    }
    let Some(provisioning) = &cd.spec.provisioning else {
        let message = "set spec.provisioning or spec.clusterInstallRef";
        return Err(requirements::unmet(walk, "ProvisioningNotSet", message));
    };
    let release = requirements::release(walk, cd.image_set())?;
    let install_config = requirements::install_config(walk, provisioning)?;
    requirements::found(walk);
    images::resolve(walk, &release)?;
    provision::start(walk, provisioning, &release, &install_config)
}

/// The state in the relocate annotation, which reads `<name>/<state>`.
pub(super) fn relocation<'a>(walk: &Walk<'a>) -> Option<&'a str> {
    let annotation = walk.cd.annotation(keys::RELOCATE)?;
    Some(annotation.split_once('/').map_or("", |(_, state)| state))
}

/// Deletes the ClusterDeployment when its `delete-after` has run out.
fn expire(walk: &mut Walk) -> Flow {
    let cd = walk.cd;
    let (Some(text), Some(born)) = (cd.annotation(keys::DELETE_AFTER), created(&cd.metadata))
    else {
        return Ok(());
    };
    match duration::parse(text) {
        Err(error) => {
            let message = format!("{} is not a duration: {error}", keys::DELETE_AFTER);
            walk.conditions.set(DELETION_BLOCKED, True, "InvalidDeleteAfter", message);
        }
        Ok(lifetime) if !walk.elapsed(born, lifetime) => {}
        Ok(_) if deletion::is_protected(walk) => {}
        Ok(lifetime) => {
            let event = Event::normal("Expired", format!("Deleted after {lifetime:#}, as asked"));
            let id = walk.same_name(CLUSTER_DEPLOYMENTS);
            let delete = Action::delete(id, &cd.metadata, DeleteParams::background());
            return Err(delete.with_event(event).into());
        }
    }
    Ok(())
}

/// Adds the finalizer and the platform and region labels.
fn mark(walk: &Walk) -> Flow {
    let mut cd = walk.cd.clone();
    if cd.add_finalizer(keys::FINALIZER) {
        // On its own, so that a region that is no valid label value cannot hold it up.
        walk.patch_deployment(json!({"metadata": {"finalizers": cd.metadata.finalizers}}))?;
    }
    let labels: serde_json::Value = walk.cd.missing_labels().collect();
    walk.patch_deployment(json!({"metadata": {"labels": labels}}))
}
