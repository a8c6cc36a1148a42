//! The Secrets with an installed cluster's admin kubeconfig and password.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use super::walk::{Flow, Walk, encode};
use super::{metadata, ownership};
use crate::hive::api::cluster_deployment::ClusterMetadata;
use crate::hive::api::related::Object;
use crate::hive::api::{keys, name_of};
use crate::model::ObjectId;
use crate::model::resource::SECRETS;

const KUBECONFIG: &str = "kubeconfig";
const RAW_KUBECONFIG: &str = "raw-kubeconfig";

pub(super) fn run(walk: &mut Walk, metadata: &ClusterMetadata) -> Flow {
    if let Some(name) = name_of(metadata.admin_password_secret_ref.as_ref()) {
        let id = walk.id(SECRETS, name);
        let secret = walk.object(&id)?.unwrap_or_default();
        let is_kubeadmin = secret.secret_value("username").is_some_and(|user| user == b"kubeadmin");
        adopt(walk, &id, &secret, is_kubeadmin)?;
    }

    let id = walk.id(SECRETS, &metadata.admin_kubeconfig_secret_ref.name);
    let secret = walk.object(&id)?.unwrap_or_default();
    let original = secret.secret_value(RAW_KUBECONFIG).or_else(|| secret.secret_value(KUBECONFIG));
    let parsed = original.as_deref().and_then(metadata::yaml_document);
    let parsed = parsed.filter(|parsed| parsed.pointer("/clusters/0/cluster").is_some());
    adopt(walk, &id, &secret, parsed.is_some())?;
    let (Some(original), Some(parsed)) = (original, parsed) else {
        return Ok(());
    };

    if walk.status.api_url.as_deref().is_none_or(str::is_empty) {
        walk.status.api_url = server(&parsed).map(str::to_owned);
    }
    let kubeconfig = match &walk.settings.hive.additional_ca {
        Some(ca) => also_trusting(parsed, ca).map(String::into_bytes),
        // It may hold the authorities that Hive added, without which the cluster is out of reach.
        None => secret.secret_value(KUBECONFIG),
    };
    let data = json!({
        RAW_KUBECONFIG: encode(&original),
        KUBECONFIG: encode(kubeconfig.as_ref().unwrap_or(&original)),
    });
    walk.patch(id, json!({"data": data}))
}

/// Makes the Secret last as long as the cluster, and go with it. A reference can name any Secret,
/// so one without the cluster's label must hold what it is said to.
fn adopt(walk: &Walk, id: &ObjectId, secret: &Object, is_as_claimed: bool) -> Flow {
    if !is_as_claimed && !ownership::is_labelled(walk.cd, &secret.metadata) {
        return Ok(());
    }
    ownership::share(walk, id.clone())?;
    // Two clusters that share a Secret must not take turns at labelling it.
    let labels = secret.metadata.labels.as_ref();
    if labels.is_some_and(|labels| labels.contains_key(keys::DEPLOYMENT_LABEL)) {
        return Ok(());
    }
    let labels = json!({keys::DEPLOYMENT_LABEL: walk.cd.name()});
    walk.patch(id.clone(), json!({"metadata": {"labels": labels}}))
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
