//! What a new ClusterDeployment must satisfy.

use super::platform;
use crate::config::hive::Hive;
use crate::hive::api::cluster_deployment::{ClusterInstallRef, Spec};
use crate::hive::api::platform::Provider;
use crate::hive::api::{ClusterDeployment, keys, truthy};
use crate::hive::dns;
use crate::hive::report::{Quoted, Report};
use crate::model::text;

/// Hive puts the name in a label's value.
const MAX_NAME: usize = 63;

pub fn check(deployment: &ClusterDeployment, settings: &Hive, report: &mut Report) {
    let spec = &deployment.spec;
    let length = deployment.name().len();
    if length > MAX_NAME {
        report.deny(
            "metadata.name",
            format!("is {length} characters long; shorten it to {MAX_NAME}"),
        );
    }
    dns::check_cluster_name("spec.clusterName", &spec.cluster_name, report);
    dns::check_base_domain("spec.baseDomain", &spec.base_domain, &spec.cluster_name, report);
    platform::check(spec, report);
    private_link(spec, settings, report);
    if spec.manage_dns {
        managed_dns(spec, settings, report);
    }
    provisioning(spec, report);
    if let Some(reference) = &spec.cluster_install_ref {
        cluster_install(reference, settings, report);
    }
}

/// Unlike the rest, this stops holding in the normal life of a cluster.
pub fn not_yet_claimed(deployment: &ClusterDeployment, report: &mut Report) {
    let is_claimed =
        deployment.spec.cluster_pool_ref.as_ref().is_some_and(|pool| !pool.claim_name.is_empty());
    if is_claimed && !deployment.label(keys::DISASTER_RECOVERY_LABEL).is_some_and(truthy) {
        let label = keys::DISASTER_RECOVERY_LABEL;
        let message = format!(
            "a new cluster cannot be claimed already; to restore one, label it {label}=true"
        );
        report.deny("spec.clusterPoolRef.claimName", message);
    }
}

fn private_link(spec: &Spec, settings: &Hive, report: &mut Report) {
    if let (Some(aws), Some(regions)) = (&spec.platform.aws, &settings.private_link_regions)
        && aws.private_link.as_ref().is_some_and(|link| link.enabled)
        && !regions.contains(&aws.region)
    {
        let message = format!(
            "there is no PrivateLink endpoint VPC in {}; {}",
            Quoted(&aws.region),
            configured(regions)
        );
        report.deny("spec.platform.aws.privateLink.enabled", message);
    }
}

fn managed_dns(spec: &Spec, settings: &Hive, report: &mut Report) {
    if !spec.platform.providers().any(|provider| {
        matches!(provider, Provider::Aws(_) | Provider::Azure(_) | Provider::Gcp(_))
    }) {
        report.deny("spec.manageDNS", "Hive manages DNS on aws, azure and gcp only; turn it off");
    }
    let Some(managed) = &settings.managed_domains else { return };
    let is_managed = |domain: &str| managed.iter().any(|known| dns::without_root(known) == domain);
    let domain = dns::without_root(&spec.base_domain);
    if is_managed(domain) || !domain.split_once('.').is_some_and(|(_, parent)| is_managed(parent)) {
        let message = format!(
            "with manageDNS it must be one label below a managed domain; {}",
            configured(managed)
        );
        report.deny("spec.baseDomain", message);
    }
}

fn provisioning(spec: &Spec, report: &mut Report) {
    const FIELD: &str = "spec.provisioning";
    let Some(provisioning) = &spec.provisioning else {
        if !spec.installed && spec.cluster_install_ref.is_none() {
            report.deny(
                FIELD,
                "is required, unless clusterInstallRef is set or the cluster is installed",
            );
        }
        return;
    };
    if !spec.installed {
        if spec.cluster_install_ref.is_some() {
            report.deny(FIELD, "cannot go with clusterInstallRef; keep one");
        }
        let name =
            provisioning.install_config_secret_ref.as_ref().map_or("", |secret| &secret.name);
        report.require(
            format!("{FIELD}.installConfigSecretRef.name"),
            name,
            "the Secret that holds the install-config",
        );
    }
    if let Some(secret) = &provisioning.ssh_private_key_secret_ref {
        report.require(
            format!("{FIELD}.sshPrivateKeySecretRef.name"),
            &secret.name,
            "a Secret, or remove the reference",
        );
    }
    match (&provisioning.manifests_config_map_ref, &provisioning.manifests_secret_ref) {
        (Some(_), Some(_)) => report.deny(
            format!("{FIELD}.manifestsConfigMapRef"),
            "cannot go with manifestsSecretRef; keep one",
        ),
        (None, None) if spec.platform.ibmcloud.is_some() => {
            report.deny(FIELD, "ibmcloud needs credential manifests; set manifestsSecretRef or manifestsConfigMapRef");
        }
        _ => {}
    }
}

fn cluster_install(reference: &ClusterInstallRef, settings: &Hive, report: &mut Report) {
    match settings.cluster_install_kinds.as_deref() {
        Some([]) => report.deny(
            "spec.clusterInstallRef",
            "no ClusterInstall kind is configured; use provisioning",
        ),
        Some(kinds) if !kinds.iter().any(|kind| reference.is_of(kind)) => {
            let kinds: Vec<_> = kinds
                .iter()
                .map(|kind| format!("{} ({}/{})", kind.kind, kind.group, kind.version))
                .collect();
            report.deny(
                "spec.clusterInstallRef.kind",
                format!("is not a supported kind; {}", configured(&kinds)),
            );
        }
        _ => {}
    }
}

fn configured(choices: &[String]) -> String {
    if choices.is_empty() {
        "none is configured".to_owned()
    } else {
        format!("configured: {}", text::some_of(choices))
    }
}
