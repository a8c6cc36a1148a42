//! What must hold of the mutable fields, at creation and after every change.

use std::collections::HashSet;

use super::annotation_field;
use crate::hive::api::cluster_deployment::Spec;
use crate::hive::api::{ClusterDeployment, duration, keys};
use crate::hive::dns::without_root;
use crate::hive::report::{Quoted, Report};

pub fn check(deployment: &ClusterDeployment) -> Report {
    let mut report = Report::default();
    let spec = &deployment.spec;
    ingress(spec, &mut report);
    for (index, bundle) in spec.certificate_bundles.iter().enumerate() {
        let field = format!("spec.certificateBundles[{index}]");
        report.require(format!("{field}.name"), &bundle.name, "the bundle");
        let secret = &bundle.certificate_secret_ref.name;
        report.require(
            format!("{field}.certificateSecretRef.name"),
            secret,
            "the Secret with its certificate",
        );
    }
    if spec.installed && spec.cluster_metadata.is_none() {
        report.deny(
            "spec.clusterMetadata",
            "is required for an installed cluster: give its IDs and admin kubeconfig",
        );
    }
    if let Some(text) = deployment.annotation(keys::DELETE_AFTER)
        && let Err(error) = duration::parse(text)
    {
        report.deny(
            annotation_field(keys::DELETE_AFTER),
            format!("{} is not a duration: {error}", Quoted(text)),
        );
    }
    report
}

fn ingress(spec: &Spec, report: &mut Report) {
    if !spec.ingress.is_empty() && !spec.ingress.iter().any(|ingress| ingress.name == "default") {
        report.deny("spec.ingress", "needs an entry named \"default\"");
    }
    let suffix =
        format!(".{}.{}", spec.cluster_name, without_root(&spec.base_domain)).to_ascii_lowercase();
    let bundles: HashSet<_> = spec.certificate_bundles.iter().map(|bundle| &bundle.name).collect();
    for (index, ingress) in spec.ingress.iter().enumerate() {
        let field = format!("spec.ingress[{index}]");
        let domain = Quoted(&ingress.domain);
        if ingress.domain.starts_with('*') {
            report.deny(
                format!("{field}.domain"),
                format!("{domain} starts with a wildcard; leave out the \"*.\""),
            );
        } else if !without_root(&ingress.domain).to_ascii_lowercase().ends_with(&suffix) {
            report.deny(
                format!("{field}.domain"),
                format!("{domain} must end in {}", Quoted(&suffix)),
            );
        }
        let certificate = &ingress.serving_certificate;
        if !certificate.is_empty() && !bundles.contains(certificate) {
            let message =
                format!("{} is not in spec.certificateBundles; add it there", Quoted(certificate));
            report.deny(format!("{field}.servingCertificate"), message);
        }
    }
}
