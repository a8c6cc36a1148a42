//! The install-config validator: finds now what would fail later, inside Hive's install pod.
//!
//! A document is decoded as the installer would ([`decode`]), compared with its ClusterDeployment
//! ([`agreement`]) and put through the installer's own checks ([`installer`]). Whoever sees the
//! findings may not be allowed to read the document, so none of them quotes a credential.

mod addresses;
mod agreement;
mod decode;
mod document;
mod field;
mod forms;
mod installer;
mod networks;
mod platform;
mod platforms;
mod syntax;
#[cfg(test)]
mod tests;

use serde_json::Value;

pub use self::addresses::Address;
pub use self::installer::names_no_registry;
use super::api::cluster_deployment::Spec;
use super::report::Report;
use crate::input::yaml;
use crate::model::finding::Finding;

/// As much as a Secret can hold.
const MAX_BYTES: usize = 1 << 20;

/// What an install-config is for.
#[derive(Clone, Copy)]
pub enum Purpose<'a> {
    /// A file with nothing beside it.
    Unknown,
    Deployment(&'a Spec),
    /// The template of a pool, whose clusters will be like this one. Hive writes in their names.
    Template(&'a Spec),
}

/// Checks the text of an install-config, and the pull secret that Hive will write into it.
pub fn validate(source: &[u8], purpose: Purpose, pull_secret: Option<&[u8]>) -> Vec<Finding> {
    let mut report = Report::default();
    if source.len() > MAX_BYTES {
        report.deny("", "the install-config is over 1 MiB, which no Secret can hold");
    } else {
        match yaml::untrusted_documents(source).as_deref() {
            Err(error) => report.deny("", format!("the install-config does not parse: {error}")),
            Ok([]) => report.deny("", "the install-config is empty"),
            Ok([first, rest @ ..]) => {
                examine(first, purpose, &mut report);
                if !rest.is_empty() {
                    report.warn(
                        "",
                        "the install-config has several YAML documents; only the first is used",
                    );
                }
            }
        }
    }
    if let Some(pull_secret) = pull_secret {
        installer::check_pull_secret(pull_secret, &mut report);
    }
    report.finish()
}

/// Checks a bare install-config that is already parsed.
pub fn validate_document(document: &Value) -> Vec<Finding> {
    let mut report = Report::default();
    examine(document, Purpose::Unknown, &mut report);
    report.finish()
}

/// The addresses that the cluster takes for itself, each with the path of its field.
pub fn addresses(document: &Value) -> Vec<(String, Address)> {
    let config = decode::decode(document, &mut Report::default());
    config.as_ref().map(addresses::of).unwrap_or_default()
}

fn examine(document: &Value, purpose: Purpose, report: &mut Report) {
    let Some(mut config) = decode::decode(document, report) else { return };
    // A value of the wrong type was read as empty, so further findings would be about the wrong thing.
    if report.denies() {
        return;
    }
    if let Purpose::Template(spec) = purpose {
        config.metadata.name.clone_from(&spec.cluster_name);
        config.base_domain.clone_from(&spec.base_domain);
    }
    if let Purpose::Deployment(spec) | Purpose::Template(spec) = purpose {
        agreement::required_by_hive(&config, &spec.platform, report);
        agreement::cross_checks(&config, spec, report);
    }
    installer::check(&config, matches!(purpose, Purpose::Unknown), report);
}
