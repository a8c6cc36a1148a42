//! A cluster that is installed, here or before it was adopted.

use base64::prelude::{BASE64_STANDARD, Engine};
use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};

use super::conditions::{PROVISIONED, SYNC_SET_FAILED};
use super::ownership::{self, Tie};
use super::walk::{Break, Flow, Walk, created, encode};
use super::{metadata, names, provision};
use crate::hive::api::ConditionStatus::{False, True, Unknown};
use crate::hive::api::cluster_deployment::ClusterMetadata;
use crate::hive::api::related::Stage;
use crate::hive::api::{keys, name_of};
use crate::model::ObjectId;
use crate::model::resource::{CLAIMS, CLUSTER_PROVISIONS, CLUSTER_SYNCS, SECRETS};

/// How long the traces of failed attempts are kept.
const RETENTION: SignedDuration = SignedDuration::from_hours(7 * 24);
const KUBECONFIG: &str = "kubeconfig";
const RAW_KUBECONFIG: &str = "raw-kubeconfig";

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
        admin_secrets(walk, metadata)?;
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
    if ownership::controller(&claim).is_some() && ownership::tie(cd, &claim) == Tie::Foreign {
        return Ok(());
    }
    let installed = cd.status.installed_timestamp;
    if cd.status.install_restarts == 0 || installed.is_none_or(|at| walk.elapsed(at, RETENTION)) {
        walk.delete(CLAIMS, &claim)?;
    }
    Ok(())
}

/// The provision owns these Secrets. They have to last as long as the cluster.
fn admin_secrets(walk: &mut Walk, metadata: &ClusterMetadata) -> Flow {
    let kubeconfig = Some(&metadata.admin_kubeconfig_secret_ref);
    let secrets = [kubeconfig, metadata.admin_password_secret_ref.as_ref()];
    for name in secrets.into_iter().filter_map(name_of) {
        let id = walk.id(SECRETS, name);
        ownership::share(walk, id.clone())?;
        // Two clusters that share a Secret must not take turns at labelling it.
        let labels = walk.object(&id)?.and_then(|secret| secret.metadata.labels);
        if !labels.is_some_and(|labels| labels.contains_key(keys::DEPLOYMENT_LABEL)) {
            let labels = json!({keys::DEPLOYMENT_LABEL: walk.cd.name()});
            walk.patch(id, json!({"metadata": {"labels": labels}}))?;
        }
    }
    let name = &metadata.admin_kubeconfig_secret_ref.name;
    admin_kubeconfig(walk, walk.id(SECRETS, name))
}

fn admin_kubeconfig(walk: &mut Walk, id: ObjectId) -> Flow {
    let secret = walk.object(&id)?.unwrap_or_default();
    let original = secret.secret_value(RAW_KUBECONFIG);
    let Some(original) = original.or_else(|| secret.secret_value(KUBECONFIG)) else {
        return Ok(());
    };
    let parsed = metadata::yaml_document(&original);
    if walk.status.api_url.as_deref().is_none_or(str::is_empty) {
        walk.status.api_url = parsed.as_ref().and_then(server).map(str::to_owned);
    }
    let trusting = parsed.zip(walk.settings.hive.additional_ca.as_deref());
    let trusting = trusting.and_then(|(config, ca)| also_trusting(config, ca));
    let data = json!({
        RAW_KUBECONFIG: encode(&original),
        KUBECONFIG: trusting.map_or_else(|| encode(&original), encode),
    });
    walk.patch(id, json!({"data": data}))
}

/// The server of a kubeconfig's current context, unless its URL has credentials in it.
fn server(kubeconfig: &Value) -> Option<&str> {
    let entry = |list: &str, name: &Value| {
        let mut entries = kubeconfig.get(list)?.as_array()?.iter();
        entries.find(|entry| entry.get("name") == Some(name))
    };
    let context = entry("contexts", kubeconfig.get("current-context")?)?;
    let cluster = entry("clusters", context.pointer("/context/cluster")?)?;
    let server = cluster.pointer("/cluster/server")?.as_str();
    server.filter(|url| !url.contains('@'))
}

/// A cluster that names no authority trusts the system's, and is left so.
fn also_trusting(mut kubeconfig: Value, ca: &str) -> Option<String> {
    for cluster in kubeconfig.get_mut("clusters")?.as_array_mut()? {
        if let Some(Value::String(data)) =
            cluster.pointer_mut("/cluster/certificate-authority-data")
            && let Ok(trusted) = BASE64_STANDARD.decode(&data)
            && !trusted.is_empty()
        {
            *data = encode([trusted.trim_ascii_end(), b"\n", ca.as_bytes()].concat());
        }
    }
    serde_saphyr::to_string(&kubeconfig).ok()
}
