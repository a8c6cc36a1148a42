//! A cluster that is installed, here or before it was adopted.

use jiff::{SignedDuration, Timestamp};
use serde_json::json;

use super::conditions::{PROVISIONED, SYNC_SET_FAILED};
use super::ownership::{self, Tie};
use super::walk::{Break, Flow, Walk, created};
use super::{admin_secrets, metadata, names, provision};
use crate::hive::api::ConditionStatus::{False, True, Unknown};
use crate::hive::api::keys;
use crate::hive::api::related::Stage;
use crate::model::resource::{CLAIMS, CLUSTER_PROVISIONS, CLUSTER_SYNCS};

/// How long the traces of failed attempts are kept.
const RETENTION: SignedDuration = SignedDuration::from_hours(7 * 24);

/// Marks the cluster as installed, at the time given or else now.
pub(super) fn enter(walk: &mut Walk, at: Option<Timestamp>) -> Flow {
    let cd = walk.cd;
    if cd.spec.cluster_metadata.is_none() {
        let message = "The install has completed, but has not reported the cluster's metadata";
        walk.conditions.set(PROVISIONED, Unknown, "Error", message);
        return Err(Break::Wait);
    }
    let at = at.unwrap_or(walk.stamp());
    walk.status.installed_timestamp.get_or_insert(at);
    provisioned(walk);
    let mut patch = json!({"spec": {"installed": true}});
    if walk.settings.hive.protect_installed && cd.annotation(keys::PROTECTED_DELETE).is_none() {
        let protect = json!({"metadata": {"annotations": {keys::PROTECTED_DELETE: "true"}}});
        json_patch::merge(&mut patch, &protect);
    }
    walk.patch_deployment(patch)
}

fn provisioned(walk: &mut Walk) {
    walk.conditions.set(PROVISIONED, True, "Provisioned", "The cluster is installed");
}

pub(super) fn run(walk: &mut Walk) -> Flow {
    let cd = walk.cd;
    provisioned(walk);
    sync_sets(walk)?;
    if let Some(metadata) = &cd.spec.cluster_metadata {
        metadata::backfill_platform(walk, metadata)?;
        metadata::backfill_document(walk, metadata)?;
        admin_secrets::run(walk, metadata)?;
    }
    if cd.spec.provisioning.is_some() {
        old_provisions(walk)?;
        install_logs(walk)?;
    }
    walk.status.installed_timestamp = cd.status.installed_timestamp.or(created(&cd.metadata));
    Ok(())
}

fn sync_sets(walk: &mut Walk) -> Flow {
    let (status, reason, message) = match walk.object(&walk.same_name(CLUSTER_SYNCS))? {
        None if walk.cd.flag(keys::SYNC_SET_PAUSE) => (True, "SyncSetPaused", "Syncing is paused"),
        None => (True, "MissingClusterSync", "There is no ClusterSync yet"),
        Some(sync) if sync.holds("Failed").is_some() => {
            (True, "SyncSetApplyFailure", "A SyncSet failed; the ClusterSync says which")
        }
        Some(_) => (False, "SyncSetApplySuccess", "No SyncSet has failed"),
    };
    walk.conditions.set(SYNC_SET_FAILED, status, reason, message);
    Ok(())
}

fn old_provisions(walk: &mut Walk) -> Flow {
    for provision in provision::all(walk)? {
        if provision.spec.stage == Stage::Failed
            && created(&provision.metadata).is_some_and(|at| walk.elapsed(at, RETENTION))
        {
            walk.delete(CLUSTER_PROVISIONS, &provision.metadata)?;
        }
    }
    Ok(())
}

/// Old releases of Hive kept the logs of failed attempts on a claim.
fn install_logs(walk: &mut Walk) -> Flow {
    let cd = walk.cd;
    let Some(claim) = walk.object(&walk.id(CLAIMS, &names::install_logs(cd)))? else {
        return Ok(());
    };
    let claim = claim.metadata;
    if ownership::tie(cd, &claim) == Tie::Foreign {
        return Ok(());
    }
    let installed = cd.status.installed_timestamp;
    if cd.status.install_restarts == 0 || installed.is_none_or(|at| walk.elapsed(at, RETENTION)) {
        walk.delete(CLAIMS, &claim)?;
    }
    Ok(())
}
