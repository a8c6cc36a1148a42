//! Which changes to a ClusterDeployment are allowed.

use super::platform;
use crate::hive::api::cluster_deployment::{ClusterMetadata, ClusterPoolRef, Spec};
use crate::hive::api::name_of;
use crate::hive::report::Report;
use crate::rules::hive::{Reviewed, changes};

/// Listed, rather than their opposites, so that a field from a newer Hive is left to that Hive.
const FIXED: [&str; 8] = [
    "baseDomain",
    "boundServiceAccountSigningKeySecretRef",
    "clusterInstallRef",
    "clusterName",
    "manageDNS",
    "platform",
    "provisioning",
    "pullSecretRef",
];

pub fn check(old: &Reviewed, new: &Reviewed, report: &mut Report) {
    // Hive replaces vSphere's legacy fields with `infrastructure`, once.
    let has_infrastructure = |spec: &Spec| {
        spec.platform.vsphere.as_ref().map(|vsphere| vsphere.infrastructure.is_some())
    };
    let is_converted = (has_infrastructure(&old.view.spec), has_infrastructure(&new.view.spec))
        == (Some(false), Some(true));
    if is_converted {
        platform::check(&new.view.spec, report);
    }
    for change in changes::between(&old.spec, &new.spec, &FIXED) {
        if !(is_converted && change.is_within_vsphere()) {
            let values = change.values().map(|values| format!(" ({values})")).unwrap_or_default();
            let advice = "put it back, or create a new ClusterDeployment";
            report.deny(change.path, format!("cannot change after creation{values}; {advice}"));
        }
    }

    let (old, new) = (&old.view.spec, &new.view.spec);
    if !old.ingress.is_empty() && new.ingress.is_empty() {
        report.deny("spec.ingress", "cannot be emptied; keep the entry named \"default\"");
    }
    if old.installed && !new.installed {
        report.deny(
            "spec.installed",
            "cannot go back to false; delete the ClusterDeployment instead",
        );
    } else if let (true, Some(old), Some(new)) =
        (old.installed, &old.cluster_metadata, &new.cluster_metadata)
    {
        cluster_metadata(old, new, report);
    }
    match (&old.cluster_pool_ref, &new.cluster_pool_ref) {
        (Some(old), Some(new)) => pool(old, new, report),
        (None, Some(_)) => {
            report.deny("spec.clusterPoolRef", "cannot be added: a pool makes its own clusters");
        }
        (Some(_), None) => report.deny("spec.clusterPoolRef", "cannot be removed; put it back"),
        (None, None) => {}
    }
}

fn cluster_metadata(old: &ClusterMetadata, new: &ClusterMetadata, report: &mut Report) {
    const FIELD: &str = "spec.clusterMetadata";
    let fixed = [
        ("clusterID", old.cluster_id == new.cluster_id),
        ("infraID", old.infra_id == new.infra_id),
        (
            "adminKubeconfigSecretRef",
            old.admin_kubeconfig_secret_ref == new.admin_kubeconfig_secret_ref,
        ),
        ("adminPasswordSecretRef", old.admin_password_secret_ref == new.admin_password_secret_ref),
    ];
    for (key, _) in fixed.into_iter().filter(|(_, is_same)| !is_same) {
        report
            .deny(FIELD, format!("{key} cannot change once the cluster is installed; put it back"));
    }

    let present = |metadata: &ClusterMetadata| {
        [
            ("platform.aws.hostedZoneRole", metadata.hosted_zone_role().is_some()),
            ("platform.azure.resourceGroupName", metadata.resource_group_name().is_some()),
            ("platform.gcp.networkProjectID", metadata.network_project_id().is_some()),
            ("platform", metadata.platform.is_some()),
            (
                "metadataJSONSecretRef",
                name_of(metadata.metadata_json_secret_ref.as_ref()).is_some(),
            ),
        ]
    };
    for ((key, was_present), (_, is_present)) in present(old).into_iter().zip(present(new)) {
        if was_present && !is_present {
            report.deny(
                FIELD,
                format!("{key} cannot be removed, since deprovisioning needs it; put it back"),
            );
        }
    }
}

fn pool(old: &ClusterPoolRef, new: &ClusterPoolRef, report: &mut Report) {
    let fixed = [
        ("namespace", old.namespace == new.namespace),
        ("poolName", old.pool_name == new.pool_name),
        (
            "clusterDeploymentCustomization",
            old.cluster_deployment_customization == new.cluster_deployment_customization,
        ),
        ("claimName", old.claim_name.is_empty() || old.claim_name == new.claim_name),
    ];
    for (key, _) in fixed.into_iter().filter(|(_, is_same)| !is_same) {
        report.deny(format!("spec.clusterPoolRef.{key}"), "cannot change; put it back");
    }
}
