//! The ClusterDeprovision that destroys a deleted cluster's cloud resources.

use serde_json::{Value, json};

use super::conditions::{DELETION_BLOCKED, DEPROVISION_LAUNCH_ERROR, PROVISIONED};
use super::ownership::{self, Tie};
use super::walk::{Break, Flow, Walk};
use super::{Action, deletion, housekeeping, metadata};
use crate::hive::api::ConditionStatus::{False, True};
use crate::hive::api::cluster_deployment::ClusterMetadata;
use crate::hive::api::platform::Provider;
use crate::hive::api::related::Deprovision;
use crate::hive::api::{ClusterDeployment, keys};
use crate::model::event::Event;
use crate::model::resource::{CLUSTER_DEPLOYMENTS, CLUSTER_DEPROVISIONS};

/// Goes on once the cloud resources are gone or are to stay. Returns a warning if they had to be
/// abandoned.
pub(super) fn run(walk: &mut Walk) -> Flow<Option<Event>> {
    let spec = &walk.cd.spec;
    let Some(metadata) = &spec.cluster_metadata else {
        return Ok(None);
    };
    if spec.preserve_on_delete
        || spec.platform.baremetal.is_some()
        || spec.cluster_install_ref.is_some()
    {
        return Ok(None);
    }
    if let Some(request) = walk.get(&walk.same_name(CLUSTER_DEPROVISIONS))? {
        return follow(walk, &request, metadata).map(|()| None);
    }
    if deletion::namespace_is_terminating(walk)? {
        let done = walk.conditions.stored(PROVISIONED);
        let done = done.is_some_and(|condition| condition.reason == "Deprovisioned");
        let message = format!(
            "The namespace is being deleted, so nothing can run in it: \
             remove the cloud resources of {:?} by hand",
            metadata.infra_id,
        );
        return Ok((!done).then(|| Event::warning("DeprovisionAbandoned", message)));
    }
    if !deletion::may_create(walk)? {
        return Err(Break::Wait);
    }
    create(walk, metadata)?;
    Err(Break::Wait)
}

fn blocked(walk: &mut Walk, reason: &str, cause: &str) -> Break {
    let message = format!("{cause}, or set spec.preserveOnDelete to leave the cloud resources");
    walk.conditions.set(DELETION_BLOCKED, True, reason, message);
    Break::Wait
}

fn follow(walk: &mut Walk, request: &Deprovision, metadata: &ClusterMetadata) -> Flow {
    // A finished request for another cluster of this name says nothing about this one.
    let tie = ownership::tie(walk.cd, &request.metadata);
    if tie == Tie::Foreign || request.spec.infra_id != metadata.infra_id {
        if tie != Tie::Foreign && request.status.completed {
            walk.delete(CLUSTER_DEPROVISIONS, &request.metadata)?;
        }
        let id = walk.same_name(CLUSTER_DEPROVISIONS);
        let cause = format!("{id} is for another cluster; remove it");
        return Err(blocked(walk, "DeprovisionConflict", &cause));
    }
    ownership::adopt(walk, CLUSTER_DEPROVISIONS, &request.metadata)?;
    if let Some(login) = request.condition("AuthenticationFailure") {
        walk.conditions.mirror(DEPROVISION_LAUNCH_ERROR, login);
    }
    let (reason, message) = if request.status.completed {
        ("Deprovisioned", "The cloud resources are gone")
    } else if request.holds("AuthenticationFailure").is_some() {
        ("DeprovisionFailed", "The cloud refused the credentials")
    } else {
        ("Deprovisioning", "The cloud resources are being destroyed")
    };
    walk.conditions.set(PROVISIONED, False, reason, message);
    if request.status.completed {
        return Ok(());
    }
    if deletion::may_create(walk)? {
        housekeeping::pod_inputs(walk)?;
    }
    Err(Break::Wait)
}

fn create(walk: &mut Walk, metadata: &ClusterMetadata) -> Flow {
    let cd = walk.cd;
    let fake = cd.flag(keys::FAKE_CLUSTER);
    metadata::backfill_platform(walk, metadata)?;
    if !fake && let Some(field) = missing_field(walk, metadata) {
        let cause = format!("set spec.clusterMetadata.platform.{field}");
        return Err(blocked(walk, "ClusterMetadataIncomplete", &cause));
    }
    let Some(platform) = platform(cd, metadata) else {
        let cause = "Hive cannot deprovision this platform: do that by hand";
        return Err(blocked(walk, "DeprovisionUnsupportedPlatform", cause));
    };
    // Without a usable metadata.json, Hive works from the request's own fields. A fake install
    // leaves one that is not usable.
    let usable = metadata::document(walk, metadata)?.is_some() && !fake;
    let document = if usable { metadata.metadata_json_secret_ref.as_ref() } else { None };
    let mut object = ownership::child(cd, &json!({}));
    let legacy = cd.annotation(keys::LEGACY_DEPROVISION);
    let legacy = json!({"annotations": {keys::LEGACY_DEPROVISION: legacy}});
    json_patch::merge(&mut object, &legacy);
    let request = json!({
        "metadata": object,
        "spec": {
            "infraID": metadata.infra_id,
            "clusterID": metadata.cluster_id,
            "clusterName": cd.spec.cluster_name,
            "baseDomain": cd.spec.base_domain,
            "metadataJSONSecretRef": document,
            "platform": platform,
        },
    });
    let id = walk.same_name(CLUSTER_DEPROVISIONS);
    let event = Event::normal("Deprovisioning", format!("Created {id}"));
    Err(Action::create(id, &request).with_event(event).into())
}

/// The field of `clusterMetadata.platform` without which a deprovision could miss resources.
/// A Hive whose CRD has no such field has no use for it either.
pub(super) fn missing_field(walk: &Walk, metadata: &ClusterMetadata) -> Option<&'static str> {
    let group = metadata.resource_group_name();
    let (field, value) = match walk.cd.spec.platform.provider()? {
        Provider::Aws(_) => ("aws.hostedZoneRole", metadata.hosted_zone_role()),
        Provider::Azure(_) => ("azure.resourceGroupName", group.filter(|g| !g.is_empty())),
        Provider::Gcp(_) => ("gcp.networkProjectID", metadata.network_project_id()),
        _ => return None,
    };
    let path = format!("spec.clusterMetadata.platform.{field}");
    let is_served = !walk.settings.pruned.covers(CLUSTER_DEPLOYMENTS.kind, &path);
    (value.is_none() && is_served).then_some(field)
}

fn platform(cd: &ClusterDeployment, metadata: &ClusterMetadata) -> Option<Value> {
    let provider = cd.spec.platform.provider()?;
    let block = match provider {
        Provider::Aws(aws) => json!({
            "credentialsSecretRef": aws.credentials_secret_ref,
            "credentialsAssumeRole": aws.credentials_assume_role,
            "region": aws.region,
            "hostedZoneRole": metadata.hosted_zone_role(),
        }),
        Provider::Azure(azure) => json!({
            "credentialsSecretRef": azure.credentials_secret_ref,
            "cloudName": azure.cloud_name,
            "resourceGroupName": metadata.resource_group_name(),
            "baseDomainResourceGroupName": azure.base_domain_resource_group_name,
        }),
        Provider::Gcp(gcp) => json!({
            "credentialsSecretRef": gcp.credentials_secret_ref,
            "region": gcp.region,
            "networkProjectID": metadata.network_project_id(),
        }),
        Provider::OpenStack(openstack) => json!({
            "credentialsSecretRef": openstack.credentials_secret_ref,
            "certificatesSecretRef": openstack.certificates_secret_ref,
            "cloud": openstack.cloud,
        }),
        Provider::VSphere(vsphere) => json!({
            "credentialsSecretRef": vsphere.credentials_secret_ref,
            "certificatesSecretRef": vsphere.certificates_secret_ref,
            // An older CRD requires the first and prunes the second, which a newer Hive prefers.
            "vCenter": vsphere.servers().first(),
            "vCenters": vsphere.servers(),
        }),
        Provider::IbmCloud(ibm) => json!({
            "credentialsSecretRef": ibm.credentials_secret_ref,
            "region": ibm.region,
            "baseDomain": cd.spec.base_domain,
        }),
        Provider::Nutanix(nutanix) => json!({
            "credentialsSecretRef": nutanix.credentials_secret_ref,
            "certificatesSecretRef": nutanix.certificates_secret_ref,
            "prismCentral": nutanix.prism_central,
        }),
        Provider::BareMetal(_) | Provider::AgentBareMetal | Provider::None => return None,
    };
    Some(json!({provider.key(): block}))
}
