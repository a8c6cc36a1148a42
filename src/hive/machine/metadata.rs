//! What a deprovision will need to know: `spec.clusterMetadata` and the installer's
//! `metadata.json`.

use serde::Deserialize;
use serde_json::{Value, json};

use super::deprovision;
use super::ownership::DerivedSecret;
use super::walk::{Flow, Walk};
use crate::hive::api::cluster_deployment::ClusterMetadata;
use crate::hive::api::platform::Provider;
use crate::hive::api::related::Provision;
use crate::hive::api::{self, ClusterDeployment, keys, name_of, without_nulls};
use crate::input::yaml;
use crate::model::resource::SECRETS;

fn secret_name(cd: &ClusterDeployment) -> String {
    let metadata = cd.spec.cluster_metadata.as_ref();
    let given = metadata.and_then(|metadata| name_of(metadata.metadata_json_secret_ref.as_ref()));
    given.map_or_else(|| format!("{}-metadata-json", cd.name()), str::to_owned)
}

fn patch(walk: &Walk, metadata: &Value) -> Flow {
    walk.patch_deployment(json!({"spec": {"clusterMetadata": without_nulls(metadata)}}))
}

/// Copies the identity of what `provision` is building into the ClusterDeployment.
pub(super) fn record(walk: &Walk, provision: &Provision) -> Flow {
    let spec = &provision.spec;
    let Some(infra_id) = spec.infra_id.as_deref().filter(|id| !id.is_empty()) else {
        return Ok(());
    };
    let document = serde_json::from_slice::<Value>(&spec.metadata_json.0).ok();
    let platform = (document.as_ref()).and_then(|blocks| platform(walk.cd, blocks, infra_id));
    let metadata = json!({
        "infraID": infra_id,
        "clusterID": spec.cluster_id.as_deref().unwrap_or_default(),
        "adminKubeconfigSecretRef": spec.admin_kubeconfig_secret_ref.clone().unwrap_or_default(),
        "adminPasswordSecretRef": spec.admin_password_secret_ref,
        "metadataJSONSecretRef": document.map(|_| json!({"name": secret_name(walk.cd)})),
        "platform": platform,
    });
    patch(walk, &metadata)
}

/// Keeps the provision's `metadata.json`, which has to outlive it.
pub(super) fn store_document(walk: &Walk, provision: &Provision) -> Flow {
    match provision.spec.metadata_json.0.as_slice() {
        [] => Ok(()),
        document => store(walk, document),
    }
}

/// A Secret that is in the way is no obstacle: a deprovision can work from its own fields.
fn store(walk: &Walk, document: &[u8]) -> Flow {
    let secret = DerivedSecret {
        name: &secret_name(walk.cd),
        purpose: Some(keys::METADATA_KEY),
        entry: keys::METADATA_KEY,
        value: document,
    };
    secret.store(walk).map(drop)
}

/// The stored `metadata.json`, if it describes this infrastructure and not an earlier attempt's.
pub(super) fn document(walk: &Walk, metadata: &ClusterMetadata) -> Flow<Option<Value>> {
    let Some(name) = name_of(metadata.metadata_json_secret_ref.as_ref()) else {
        return Ok(None);
    };
    let document = json_in(walk, name, keys::METADATA_KEY)?;
    Ok(document.filter(|document| document.get("infraID") == Some(&json!(metadata.infra_id))))
}

fn json_in(walk: &Walk, secret: &str, entry: &str) -> Flow<Option<Value>> {
    let value = walk.secret_value(&walk.id(SECRETS, secret), entry)?;
    Ok((value.ok()).and_then(|bytes| serde_json::from_slice(&bytes).ok()))
}

/// The fields that `metadata.json` and the install-config both have in their platform block.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Cloud {
    hosted_zone_role: String,
    resource_group_name: String,
    #[serde(rename = "networkProjectID")]
    network_project_id: String,
}

/// `clusterMetadata.platform`, from an object with a block for each platform.
fn platform(cd: &ClusterDeployment, blocks: &Value, infra_id: &str) -> Option<Value> {
    let provider = cd.spec.platform.provider()?;
    let cloud: Cloud = api::read(blocks.get(provider.key())?).ok()?;
    let block = match provider {
        Provider::Aws(_) => json!({"hostedZoneRole": cloud.hosted_zone_role}),
        Provider::Gcp(_) => json!({"networkProjectID": cloud.network_project_id}),
        Provider::Azure(_) if cloud.resource_group_name.is_empty() => {
            json!({"resourceGroupName": format!("{infra_id}-rg")})
        }
        Provider::Azure(_) => json!({"resourceGroupName": cloud.resource_group_name}),
        _ => return None,
    };
    Some(json!({provider.key(): block}))
}

/// Finds the platform metadata of a cluster that was adopted, or installed by an old Hive.
pub(super) fn backfill_platform(walk: &Walk, metadata: &ClusterMetadata) -> Flow {
    let cd = walk.cd;
    if deprovision::missing_field(walk, metadata).is_none() {
        return Ok(());
    }
    let from = |blocks: &Value| platform(cd, blocks, &metadata.infra_id);
    let mut found = document(walk, metadata)?.as_ref().and_then(from);
    if let (None, Some(secret)) = (&found, cd.install_config_secret()) {
        let source = walk.secret_value(&walk.id(SECRETS, secret), keys::INSTALL_CONFIG_KEY)?;
        let install_config = source.ok().and_then(|source| yaml_document(&source));
        found = install_config.and_then(|config| from(config.get("platform")?));
    }
    patch(walk, &json!({"platform": found}))
}

pub(super) fn yaml_document(source: &[u8]) -> Option<Value> {
    yaml::untrusted_documents(source).ok()?.into_iter().next()
}

/// Writes a `metadata.json` for a cluster that has none, once all of its content is known.
pub(super) fn backfill_document(walk: &Walk, metadata: &ClusterMetadata) -> Flow {
    let cd = walk.cd;
    if name_of(metadata.metadata_json_secret_ref.as_ref()).is_some()
        || deprovision::missing_field(walk, metadata).is_some()
    {
        return Ok(());
    }
    let Some(provider) = cd.spec.platform.provider() else {
        return Ok(());
    };
    let Some(block) = platform_document(walk, provider, metadata)? else {
        return Ok(());
    };
    let name = secret_name(cd);
    // One that is already there came from the installer, and knows more.
    if json_in(walk, &name, keys::METADATA_KEY)?.is_none() {
        let document = json!({
            "clusterName": cd.spec.cluster_name,
            "clusterID": metadata.cluster_id,
            "infraID": metadata.infra_id,
            provider.key(): block,
        });
        return store(walk, document.to_string().as_bytes());
    }
    patch(walk, &json!({"metadataJSONSecretRef": {"name": name}}))
}

fn platform_document(
    walk: &Walk,
    provider: Provider,
    metadata: &ClusterMetadata,
) -> Flow<Option<Value>> {
    /// The uninstall pod puts the real credentials in.
    const LATER: &str = "SET_BY_DEPROVISION";
    let infra_id = &metadata.infra_id;
    Ok(Some(match provider {
        Provider::Aws(aws) => json!({
            "region": aws.region,
            "clusterDomain": walk.cd.spec.base_domain,
            "hostedZoneRole": metadata.hosted_zone_role(),
            "identifier": [
                {format!("kubernetes.io/cluster/{infra_id}"): "owned"},
                {format!("sigs.k8s.io/cluster-api-provider-aws/cluster/{infra_id}"): "owned"},
            ],
        }),
        Provider::Azure(azure) => json!({
            "cloudName": azure.cloud_name,
            "resourceGroupName": metadata.resource_group_name(),
            "baseDomainResourceGroupName": azure.base_domain_resource_group_name,
        }),
        Provider::Gcp(gcp) => {
            let account = json_in(walk, &gcp.credentials_secret_ref.name, "osServiceAccount.json")?;
            let Some(project) = account.as_ref().and_then(|key| key.get("project_id")) else {
                return Ok(None);
            };
            json!({
                "region": gcp.region,
                "projectID": project,
                "networkProjectID": metadata.network_project_id(),
            })
        }
        Provider::OpenStack(openstack) => json!({
            "cloud": openstack.cloud,
            "identifier": {"openshiftClusterID": infra_id},
        }),
        Provider::Nutanix(nutanix) => json!({
            "prismCentral": nutanix.prism_central.address,
            "port": nutanix.prism_central.port.to_string(),
        }),
        Provider::VSphere(vsphere) => {
            let login = |server| json!({"vCenter": server, "username": LATER, "password": LATER});
            let vcenters: Value = vsphere.servers().into_iter().map(login).collect();
            let mut block = login(&vsphere.v_center);
            json_patch::merge(&mut block, &json!({"VCenters": vcenters}));
            block
        }
        // IBM Cloud's would take calls to that cloud; the others are never deprovisioned.
        _ => return Ok(None),
    }))
}
