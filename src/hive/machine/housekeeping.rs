//! What every ClusterDeployment needs around it, installed or not.

use serde_json::{Value, json};

use super::walk::{Flow, Walk};
use super::{names, ownership, pods};
use crate::hive::api::platform::VSphere;
use crate::hive::api::related::Object;
use crate::hive::api::{keys, without_nulls};
use crate::model::resource::{
    CLAIMS, CLUSTER_PROVISIONS, CONFIG_MAPS, JOBS, NETWORK_POLICIES, SECRETS,
};

pub(super) fn run(walk: &Walk) -> Flow {
    repair_owners(walk)?;
    if let Some(vsphere) = &walk.cd.spec.platform.vsphere
        && let Some(infrastructure) = modern_vsphere(vsphere)
    {
        let platform = json!({"vsphere": {"infrastructure": infrastructure}});
        walk.patch_deployment(json!({"spec": {"platform": platform}}))?;
    }
    pod_inputs(walk)
}

/// A restore from a backup loses owner references, and with them garbage collection.
fn repair_owners(walk: &Walk) -> Flow {
    let cd = walk.cd;
    for provision in walk.labelled::<Object>(CLUSTER_PROVISIONS)? {
        ownership::adopt(walk, CLUSTER_PROVISIONS, &provision.metadata)?;
    }
    for (resource, name) in [
        (SECRETS, names::merged_pull_secret(cd)),
        (JOBS, names::image_set_job(cd)),
        (CLAIMS, names::install_logs(cd)),
        (NETWORK_POLICIES, names::short(cd.name(), "imageset")),
        (NETWORK_POLICIES, names::short(cd.name(), "provision")),
    ] {
        if let Some(object) = walk.object(&walk.id(resource, &name))? {
            ownership::adopt(walk, resource, &object.metadata)?;
        }
    }
    Ok(())
}

/// What Hive's install and uninstall pods expect to find in the namespace.
pub(super) fn pod_inputs(walk: &Walk) -> Flow {
    trusted_ca_bundle(walk)?;
    image_pull_secret(walk)
}

/// OpenShift fills this ConfigMap in. All clusters of a namespace share it, so none owns it.
fn trusted_ca_bundle(walk: &Walk) -> Flow {
    let id = walk.id(CONFIG_MAPS, pods::CA_BUNDLE);
    let stored = walk.object(&id)?.unwrap_or_default();
    let bundle = stored.data.get(pods::CA_BUNDLE_KEY);
    let wanted = json!({
        "metadata": {"labels": {"config.openshift.io/inject-trusted-cabundle": "true"}},
        "data": {pods::CA_BUNDLE_KEY: bundle.map_or("", String::as_str)},
    });
    walk.create_once(id.clone(), &wanted)?;
    walk.patch(id, wanted)
}

/// Copies the Secret for Hive's own image. A Secret of that name that is not a copy is left alone.
fn image_pull_secret(walk: &Walk) -> Flow {
    let Some(name) = &walk.settings.hive.image_pull_secret else {
        return Ok(());
    };
    let source = SECRETS.at(walk.settings.namespace, name);
    let Ok(value) = walk.secret_value(&source, keys::PULL_SECRET_KEY)? else {
        return Ok(());
    };
    let copy = ownership::DerivedSecret {
        name,
        purpose: None,
        entry: keys::PULL_SECRET_KEY,
        value: &value,
    };
    copy.store(walk).map(drop)
}

/// The `infrastructure` block that says what the old single-vCenter fields say.
fn modern_vsphere(old: &VSphere) -> Option<Value> {
    let needed = [&old.v_center, &old.datacenter, &old.cluster, &old.default_datastore];
    if old.infrastructure.is_some() || needed.iter().any(|field| field.is_empty()) {
        return None;
    }
    let path = |folder: &str, name: &str| match name {
        _ if name.starts_with('/') => name.to_owned(),
        _ => format!("/{}/{folder}/{name}", old.datacenter.trim_matches('/')),
    };
    Some(json!({
        "vcenters": [{
            "server": old.v_center,
            "port": 443,
            "user": "",
            "password": "",
            "datacenters": [old.datacenter],
        }],
        "failureDomains": [without_nulls(&json!({
            "name": "generated-failure-domain",
            "region": "generated-region",
            "zone": "generated-zone",
            "server": old.v_center,
            "topology": {
                "datacenter": old.datacenter,
                "computeCluster": path("host", &old.cluster),
                "datastore": path("datastore", &old.default_datastore),
                "folder": (!old.folder.is_empty()).then(|| path("vm", &old.folder)),
                "networks": [old.network],
            },
        }))],
    }))
}
