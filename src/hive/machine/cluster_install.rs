//! A cluster that another controller installs, reporting through a ClusterInstall.

use kube::core::GroupVersionKind;
use serde_json::json;

use super::conditions::{
    INSTALL_COMPLETED, INSTALL_FAILED, INSTALL_REQUIREMENTS_MET, INSTALL_STOPPED, PROVISION_FAILED,
    PROVISION_STOPPED, PROVISIONED,
};
use super::walk::{Flow, Walk};
use super::{images, installed, requirements};
use crate::hive::api::ConditionStatus::{False, True, Unknown};
use crate::hive::api::cluster_deployment::{ClusterInstallRef, ClusterMetadata};
use crate::hive::api::name_of;
use crate::hive::api::related::ClusterInstall;
use crate::model::ObjectId;

const MIRRORED: [(&str, &str); 6] = [
    ("Completed", INSTALL_COMPLETED),
    ("Failed", INSTALL_FAILED),
    ("Failed", PROVISION_FAILED),
    ("RequirementsMet", INSTALL_REQUIREMENTS_MET),
    ("Stopped", INSTALL_STOPPED),
    ("Stopped", PROVISION_STOPPED),
];

pub(super) fn run(walk: &mut Walk, reference: &ClusterInstallRef, zone_ready: bool) -> Flow {
    let kinds = walk.settings.hive.cluster_install_kinds.as_ref();
    if kinds.is_some_and(|kinds| !kinds.iter().any(|kind| reference.is_of(kind))) {
        let message = "this kind is not in hive.clusterInstallKinds in Plimsoll's settings";
        return Err(requirements::unmet(walk, "ClusterInstallNotSupported", message));
    }
    let gvk = GroupVersionKind::gvk(&reference.group, &reference.version, &reference.kind);
    let id = ObjectId::new(&gvk.api_version(), &gvk.kind, walk.cd.namespace(), &reference.name);
    let Some(install) = walk.get::<ClusterInstall>(&id)? else {
        let message = format!("{id} does not exist; create it");
        return Err(requirements::unmet(walk, "ClusterInstallNotFound", message));
    };
    // First, because the other controller does not wait for what follows.
    mirror(walk, &install)?;
    if !zone_ready {
        return Ok(());
    }
    let release = requirements::release(walk, name_of(install.spec.image_set_ref.as_ref()))?;
    requirements::found(walk);
    images::resolve(walk, &release)
}

fn mirror(walk: &mut Walk, install: &ClusterInstall) -> Flow {
    for (theirs, ours) in MIRRORED {
        if let Some(condition) = install.condition(theirs) {
            walk.conditions.mirror(ours, condition);
        }
    }
    walk.status.install_restarts = install.status.install_restarts;
    if let Some(met) = install.holds("RequirementsMet") {
        let known = met.last_transition_time;
        let started = known.or(walk.status.install_started_timestamp);
        walk.status.install_started_timestamp = started.or(Some(walk.stamp()));
    }

    let [stopped, completed, failed] = ["Stopped", "Completed", "Failed"].map(|c| install.holds(c));
    let conditions = &mut walk.conditions;
    match (stopped, completed, failed) {
        (Some(_), Some(_), _) | (None, None, Some(_)) => {}
        (Some(_), None, Some(_)) => {
            conditions.stop("InstallAttemptsLimitReached", "The installer has given up");
        }
        (None, None, None) if conditions.is(PROVISION_STOPPED, True) => {}
        (None, None, None) => {
            conditions.set(PROVISIONED, False, "Provisioning", "The install is under way");
        }
        (Some(_), None, None) | (None, Some(_), _) => {
            let message =
                "The ClusterInstall's Stopped, Completed and Failed contradict each other";
            conditions.set(PROVISIONED, Unknown, "Error", message);
        }
    }

    if let Some(metadata) = install.spec.cluster_metadata.as_ref().filter(|m| is_whole(m)) {
        walk.patch_deployment(json!({"spec": {"clusterMetadata": metadata}}))?;
    }
    match stopped.and(completed) {
        Some(completed) => installed::enter(walk, completed.last_transition_time),
        None => Ok(()),
    }
}

fn is_whole(metadata: &ClusterMetadata) -> bool {
    !metadata.infra_id.is_empty()
        && !metadata.cluster_id.is_empty()
        && !metadata.admin_kubeconfig_secret_ref.name.is_empty()
        && name_of(metadata.admin_password_secret_ref.as_ref()).is_some()
}
