//! The choice of platform, and the settings that depend on it.

use crate::hive::install_config::document::InstallConfig;
use crate::hive::install_config::forms::one_of;
use crate::hive::install_config::platform::Kind;
use crate::hive::install_config::platforms::azure::Azure;
use crate::hive::report::Report;

pub fn check(config: &InstallConfig, report: &mut Report) {
    publish(config, report);
    match config.platform.kinds().as_slice() {
        [] => {
            let keys = Kind::ALL.map(Kind::key).join(", ");
            report.deny("platform", format!("needs one of {keys}; write an empty block as {{}}"));
        }
        &[kind] => {
            publish_on(kind, config, report);
            credentials_mode(kind, config, report);
        }
        several => {
            let keys: Vec<_> = several.iter().map(|kind| kind.key()).collect();
            report.deny("platform", format!("has {}; keep one", keys.join(" and ")));
        }
    }
}

fn publish(config: &InstallConfig, report: &mut Report) {
    const STRATEGY: &str = "operatorPublishingStrategy";
    report.extend(one_of(&config.publish, &["External", "Internal", "Mixed"]));
    match (config.publish.is("Mixed"), &config.operator_publishing_strategy) {
        (true, None) => report.deny("publish", format!("Mixed needs {STRATEGY}; add it")),
        (false, Some(_)) => report.deny(STRATEGY, "goes only with publish: Mixed"),
        (true, Some(strategy)) => {
            for side in [&strategy.apiserver, &strategy.ingress] {
                report.extend(one_of(side, &["External", "Internal"]));
            }
            if strategy.apiserver.is("Internal") && strategy.ingress.is("Internal") {
                report.deny(
                    "publish",
                    "the API server and ingress are both Internal; use publish: Internal",
                );
            }
        }
        (false, None) => {}
    }
}

fn publish_on(kind: Kind, config: &InstallConfig, report: &mut Report) {
    let supported = match config.publish.as_str() {
        "Internal" => kind.is_public_cloud(),
        "Mixed" => kind == Kind::Azure,
        _ => true,
    };
    if !supported {
        report.deny(
            "publish",
            format!("{} is not supported on platform {kind}; use External", *config.publish),
        );
    }
}

fn credentials_mode(kind: Kind, config: &InstallConfig, report: &mut Report) {
    let on_azure_stack = config.platform.azure.as_ref().is_some_and(Azure::is_stack);
    let modes: &[&str] = match kind {
        Kind::Aws | Kind::Gcp => &["Mint", "Passthrough", "Manual"],
        Kind::Azure if !on_azure_stack => &["Passthrough", "Manual"],
        Kind::OpenStack | Kind::PowerVc => &["Passthrough"],
        Kind::Azure | Kind::IbmCloud | Kind::PowerVs | Kind::Nutanix => &["Manual"],
        Kind::VSphere | Kind::BareMetal | Kind::Ovirt | Kind::External | Kind::None => {
            if !config.credentials_mode.is_empty() {
                report.deny(
                    "credentialsMode",
                    format!("cannot be set on platform {kind}; remove it"),
                );
            }
            return;
        }
    };
    report.extend(one_of(&config.credentials_mode, modes));
}
