//! The DNS names that a ClusterDeployment and its install-config both give.

use super::report::{Quoted, Report};
/// A DNS-1123 subdomain, which is also what most objects are named by.
pub use crate::model::text::is_object_name as is_subdomain;

const MAX_NAME: usize = 253;

/// A DNS label, less room for the installer's suffixes.
const MAX_CLUSTER_NAME: usize = 54;

const SYNTAX: &str = "use lower-case letters, digits, '-' and '.', with a letter or digit at each end of every label";

/// Whether `name` is a subdomain, with or without the root's trailing dot.
pub fn is_domain(name: &str) -> bool {
    is_subdomain(without_root(name))
}

pub fn without_root(name: &str) -> &str {
    name.strip_suffix('.').unwrap_or(name)
}

/// Denies a name that the installer takes on no platform, and returns whether the name passed.
pub fn check_cluster_name(field: &str, name: &str, report: &mut Report) -> bool {
    let problem = if name.is_empty() {
        "is required: name the cluster".to_owned()
    } else if name.len() > MAX_CLUSTER_NAME {
        format!("is {} characters long; shorten it to {MAX_CLUSTER_NAME}", name.len())
    } else if !is_subdomain(name) {
        format!("{} is not a DNS name; {SYNTAX}", Quoted(name))
    } else {
        return true;
    };
    report.deny(field, problem);
    false
}

pub fn check_base_domain(field: &str, domain: &str, cluster_name: &str, report: &mut Report) {
    if domain.is_empty() {
        report.deny(field, "is required: name the DNS domain that the cluster goes under");
    } else if !is_domain(domain) {
        report.deny(
            field,
            format!(
                "{} is not a DNS name of up to {MAX_NAME} characters; {SYNTAX}",
                Quoted(domain)
            ),
        );
    } else if cluster_name.len() <= MAX_CLUSTER_NAME
        && cluster_name.len() + 1 + without_root(domain).len() > MAX_NAME
    {
        report.deny(
            field,
            format!(
                "with the cluster's name in front it is over {MAX_NAME} characters; shorten one"
            ),
        );
    }
}
