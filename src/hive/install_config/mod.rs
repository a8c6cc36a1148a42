//! The install-config validator: finds now what would fail later, inside Hive's install pod.
//!
//! A document is decoded as the installer would ([`decode`]), compared with its ClusterDeployment
//! ([`agreement`]) and put through the installer's own checks ([`installer`]). Whoever sees the
//! findings may not be allowed to read the document, so none of them quotes a credential.

mod agreement;
mod decode;
mod document;
mod installer;
mod networks;
mod platform;
#[cfg(test)]
mod tests;

use serde_json::Value;

use super::report::Report;
use crate::hive::api::ClusterDeployment;
use crate::input::yaml;
use crate::model::finding::Finding;

/// As much as a Secret can hold.
const MAX_BYTES: usize = 1 << 20;

/// Checks the text of an install-config, and the pull secret that Hive will write into it.
pub fn validate(
    source: &[u8],
    deployment: Option<&ClusterDeployment>,
    pull_secret: Option<&[u8]>,
) -> Vec<Finding> {
    let mut report = Report::default();
    if source.len() > MAX_BYTES {
        report.deny("", "the install-config is over 1 MiB, which no Secret can hold");
    } else {
        match yaml::untrusted_documents(source).as_deref() {
            Err(error) => report.deny("", format!("the install-config does not parse: {error}")),
            Ok([]) => report.deny("", "the install-config is empty"),
            Ok([first, rest @ ..]) => {
                examine(first, deployment, &mut report);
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
    examine(document, None, &mut report);
    report.finish()
}

fn examine(document: &Value, deployment: Option<&ClusterDeployment>, report: &mut Report) {
    let Some(config) = decode::decode(document, report) else { return };
    // A value of the wrong type was read as empty, so further findings would be about the wrong thing.
    if report.denies() {
        return;
    }
    if let Some(deployment) = deployment {
        agreement::required_by_hive(&config, &deployment.spec.platform, report);
        agreement::cross_checks(&config, &deployment.spec, report);
    }
    installer::check(&config, report);
}
