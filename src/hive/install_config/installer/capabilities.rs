//! The optional parts of a cluster. Which exist, and which can be left out, depends on the release.

use crate::hive::install_config::document::InstallConfig;
use crate::hive::install_config::forms::{
    Faults, each, fault, needs, one_of_so_far, required, table,
};
use crate::hive::install_config::platform::Kind;

/// Each baseline, with what it adds to the one before.
const BASELINES: [(&str, &[&str]); 10] = [
    ("None", &[]),
    ("v4.11", &["baremetal", "marketplace", "openshift-samples", "MachineAPI"]),
    ("v4.12", &["Console", "Insights", "Storage", "CSISnapshot"]),
    ("v4.13", &["NodeTuning"]),
    ("v4.14", &["Build", "DeploymentConfig", "ImageRegistry"]),
    ("v4.15", &["OperatorLifecycleManager", "CloudCredential"]),
    ("v4.16", &["Ingress", "CloudControllerManager"]),
    ("v4.17", &[]),
    ("v4.18", &["OperatorLifecycleManagerV1"]),
    ("vCurrent", &["CompatibilityRequirements", "ClusterAPI"]),
];

/// A baseline that is absent or unknown counts as the latest.
pub fn has(config: &InstallConfig, capability: &str) -> bool {
    let chosen = &config.capabilities;
    let last = BASELINES.iter().position(|(name, _)| chosen.baseline.is(name));
    let mut included = BASELINES.iter().take(last.unwrap_or(BASELINES.len()) + 1);
    included.any(|(_, added)| added.contains(&capability))
        || chosen.additional.iter().any(|name| name.is(capability))
}

pub fn check(config: &InstallConfig) -> Faults {
    let chosen = &config.capabilities;
    let known: Vec<&str> = BASELINES.iter().flat_map(|(_, added)| *added).copied().collect();
    let kind = config.platform.kind();
    let is_on_metal = matches!(kind, Some(Kind::None | Kind::BareMetal));
    let external = config.platform.external.as_ref();
    let has_no_cloud_controller =
        external.is_some_and(|it| !it.cloud_controller_manager.is("External"));
    let needed = |capability, cause| {
        fault(&chosen.additional.path, format!("recent releases need {capability} {cause}; add it"))
            .when(!has(config, capability))
            .warn()
    };
    table([
        needs(chosen, &chosen.baseline).warn(),
        one_of_so_far(&chosen.baseline, &BASELINES.map(|(name, _)| name)),
        each(&chosen.additional, |name| {
            required(name, "a capability").or(one_of_so_far(name, &known))
        }),
        needed("Ingress", "in every cluster"),
        needed("OperatorLifecycleManager", "for marketplace").when(has(config, "marketplace")),
        needed("baremetal", "on this platform").when(kind == Some(Kind::BareMetal)),
        needed("CloudCredential", "on this platform").when(!is_on_metal),
        needed("CloudControllerManager", "on this platform")
            .when(!is_on_metal && !has_no_cloud_controller),
    ])
}
