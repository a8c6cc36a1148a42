//! The installer's static checks, which Hive meets only inside the install pod.
//!
//! They are those of one recent installer, while a cluster can ask for any release. A check that
//! probably depends on the release therefore warns.

mod capabilities;
mod cloud;
mod features;
mod keys;
mod mirrors;
mod names;
mod networking;
mod platform;
mod pools;
mod proxy;
mod two_nodes;
mod vips;

pub use keys::{check_pull_secret, names_no_registry};

use super::document::InstallConfig;
use super::forms::one_of;
use super::networks::Networks;
use crate::hive::report::Report;

/// `is_bare` says that no ClusterDeployment goes with the file.
pub fn check(config: &InstallConfig, is_bare: bool, report: &mut Report) {
    if config.api_version.is_empty() {
        report.deny("apiVersion", "is required: set it to v1");
    }
    report.extend(one_of(&config.api_version, &["v1", "v1beta3", "v1beta4"]));

    let networks = Networks::resolve(config, report);
    networking::check(config, &networks, report);
    names::check(config, report);
    cloud::check(config, report);
    vips::check(config, &networks, report);
    report.extend(platform::check(config, &networks, is_bare));
    report.extend(pools::check(config, &networks));
    report.extend(two_nodes::check(config));
    keys::check(config, report);
    proxy::check(config, &networks, report);
    mirrors::check(config, report);
    report.extend(capabilities::check(config));
    report.extend(features::check(config));
}
