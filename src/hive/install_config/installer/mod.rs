//! The installer's static checks, which Hive meets only inside the install pod.
//!
//! They are those of one recent installer, while a cluster can ask for any release. A check that
//! probably depends on the release therefore warns.

mod cloud;
mod features;
mod keys;
mod mirrors;
mod names;
mod networking;
mod pools;
mod proxy;
mod vips;

pub use keys::check_pull_secret;

use super::document::InstallConfig;
use super::networks::Networks;
use crate::hive::report::Report;

pub fn check(config: &InstallConfig, report: &mut Report) {
    if config.api_version.is_empty() {
        report.deny("apiVersion", "is required: set it to v1");
    }
    report.one_of("apiVersion", &config.api_version, &["v1", "v1beta3", "v1beta4"]);

    let networks = Networks::resolve(config, report);
    networking::check(config, &networks, report);
    names::check(config, report);
    cloud::check(config, report);
    vips::check(config, &networks, report);
    pools::check(config, &networks, report);
    keys::check(config, report);
    proxy::check(config, &networks, report);
    mirrors::check(config, report);
    features::check(config, report);
}
