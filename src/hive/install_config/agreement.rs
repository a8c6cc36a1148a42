//! Whether an install-config describes the same cluster as its ClusterDeployment.

use super::document::InstallConfig;
use super::platform::Kind;
use super::platforms::nutanix::Nutanix;
use super::platforms::vsphere::VSphere;
use crate::hive::api::cluster_deployment::Spec;
use crate::hive::api::platform::{Platform, PrismEndpoint, Provider};
use crate::hive::dns::without_root;
use crate::hive::report::{Quoted, Report};

/// What Hive itself demands before it provisions. It looks at the first of five platforms only.
pub fn required_by_hive(config: &InstallConfig, platform: &Platform, report: &mut Report) {
    let mut checked = platform.providers().filter_map(|provider| {
        let kind = kind_of(provider).filter(|&kind| is_checked_by_hive(kind))?;
        Some((provider, kind))
    });
    let Some((provider, kind)) = checked.next() else { return };
    if !config.platform.has(kind) {
        return report.deny(format!("platform.{kind}"), missing_platform(kind));
    }
    if let Some(message) = other_region(config, kind, provider) {
        report.deny(format!("platform.{kind}.region"), message);
    }
    match (provider, &config.platform.vsphere, &config.platform.nutanix) {
        (Provider::VSphere(_), Some(vsphere), _) => vsphere_credentials(vsphere, report),
        (Provider::Nutanix(wanted), _, Some(nutanix)) => {
            prism_central(nutanix, &wanted.prism_central, report);
        }
        _ => {}
    }
}

/// Disagreements that neither Hive nor the installer notices.
pub fn cross_checks(config: &InstallConfig, spec: &Spec, report: &mut Report) {
    let names = [
        ("metadata.name", &config.metadata.name, "clusterName", &spec.cluster_name),
        ("baseDomain", &config.base_domain, "baseDomain", &spec.base_domain),
    ];
    for (field, written, key, wanted) in names {
        if !written.is_empty() && without_root(written) != without_root(wanted) {
            report.warn(field, differs(written, key, wanted));
        }
    }

    let Some(provider) = spec.platform.provider() else { return };
    let Some(kind) = kind_of(provider).filter(|&kind| !is_checked_by_hive(kind)) else { return };
    if !config.platform.has(kind) {
        report.warn(format!("platform.{kind}"), missing_platform(kind));
    } else if let Some(message) = other_region(config, kind, provider) {
        report.warn(format!("platform.{kind}.region"), message);
    }
}

fn kind_of(provider: Provider) -> Option<Kind> {
    Kind::ALL.into_iter().find(|kind| kind.key() == provider.key())
}

fn is_checked_by_hive(kind: Kind) -> bool {
    matches!(kind, Kind::Aws | Kind::Gcp | Kind::Azure | Kind::VSphere | Kind::Nutanix)
}

fn missing_platform(kind: Kind) -> String {
    format!("is missing, but the ClusterDeployment is for {kind}; make them agree")
}

fn differs(written: &str, key: &str, wanted: &str) -> String {
    format!(
        "is {}, but the ClusterDeployment's {key} is {}; make them agree",
        Quoted(written),
        Quoted(wanted)
    )
}

fn other_region(config: &InstallConfig, kind: Kind, provider: Provider) -> Option<String> {
    let written = config.platform.region(kind)?;
    provider
        .region()
        .filter(|wanted| !written.is(wanted))
        .map(|wanted| differs(written, "region", wanted))
}

fn vsphere_credentials(vsphere: &VSphere, report: &mut Report) {
    if vsphere.has_old_credentials() {
        return;
    }
    if vsphere.vcenters.is_empty() {
        report.deny(
            "platform.vsphere",
            "has no credentials; set username and password, or list vcenters that have them",
        );
    }
    for vcenter in vsphere.vcenters.iter() {
        if vcenter.user.is_empty() || vcenter.password.is_empty() {
            report.deny(&vcenter.path, "has no credentials; set user and password");
        }
    }
}

fn prism_central(nutanix: &Nutanix, wanted: &PrismEndpoint, report: &mut Report) {
    let written = &nutanix.prism_central.endpoint;
    let parts = [
        ("address", written.address.clone(), wanted.address.clone()),
        ("port", written.port.to_string(), wanted.port.to_string()),
    ];
    for (key, written, wanted) in parts.into_iter().filter(|(_, written, wanted)| written != wanted)
    {
        let message = differs(&written, &format!("Prism Central {key}"), &wanted);
        report.deny(format!("platform.nutanix.prismCentral.endpoint.{key}"), message);
    }
}
