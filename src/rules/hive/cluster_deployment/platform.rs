//! What each block of `spec.platform` needs.

use crate::hive::api::NameRef;
use crate::hive::api::cluster_deployment::Spec;
use crate::hive::api::platform::{Provider, VSphere};
use crate::hive::report::Report;

pub fn check(spec: &Spec, report: &mut Report) {
    let keys: Vec<_> = spec.platform.providers().map(Provider::key).collect();
    match keys.len() {
        0 => report.deny("spec.platform", "is required: add the block of one platform"),
        1 => {}
        _ => report.deny("spec.platform", format!("has {}; keep one", keys.join(" and "))),
    }
    for provider in spec.platform.providers() {
        Block { key: provider.key(), report }.check(provider, spec.manage_dns);
    }
}

/// Reports on fields of one platform's block.
struct Block<'a> {
    key: &'static str,
    report: &'a mut Report,
}

impl Block<'_> {
    fn check(&mut self, provider: Provider, manage_dns: bool) {
        if let Some(region) = provider.region() {
            self.require("region", region, "the cluster's region");
        }
        match provider {
            Provider::Aws(aws) if aws.credentials_assume_role.is_none() => {
                self.credentials(&aws.credentials_secret_ref);
            }
            Provider::Aws(aws) => {
                if !aws.credentials_secret_ref.name.is_empty() {
                    self.deny(
                        "credentialsAssumeRole",
                        "cannot go with credentialsSecretRef; keep one",
                    );
                }
            }
            Provider::Azure(azure) => {
                self.credentials(&azure.credentials_secret_ref);
                if manage_dns {
                    let group = &azure.base_domain_resource_group_name;
                    self.require(
                        "baseDomainResourceGroupName",
                        group,
                        "the resource group for the managed DNS zone",
                    );
                }
            }
            Provider::Gcp(gcp) => self.credentials(&gcp.credentials_secret_ref),
            Provider::IbmCloud(ibm) => self.credentials(&ibm.credentials_secret_ref),
            Provider::OpenStack(openstack) => {
                self.credentials(&openstack.credentials_secret_ref);
                self.require("cloud", &openstack.cloud, "an entry of the credentials' clouds.yaml");
                if let Some(secret) = &openstack.certificates_secret_ref {
                    self.certificates(secret);
                }
            }
            Provider::VSphere(vsphere) => self.vsphere(vsphere),
            Provider::Nutanix(nutanix) => {
                self.credentials(&nutanix.credentials_secret_ref);
                self.require(
                    "prismCentral.address",
                    &nutanix.prism_central.address,
                    "Prism Central's host",
                );
                if nutanix.prism_central.port == 0 {
                    self.deny("prismCentral.port", "is required: it is usually 9440");
                }
            }
            Provider::BareMetal(_) | Provider::AgentBareMetal | Provider::None => {}
        }
    }

    fn vsphere(&mut self, vsphere: &VSphere) {
        const IN_THE_OPEN: &str =
            "must be empty: keep passwords in the Secret of credentialsSecretRef";
        self.credentials(&vsphere.credentials_secret_ref);
        self.certificates(&vsphere.certificates_secret_ref);
        let infrastructure = vsphere.infrastructure.as_ref();
        let vcenters = infrastructure
            .map(|infrastructure| infrastructure.vcenters.as_slice())
            .unwrap_or_default();
        if vcenters.is_empty() && vsphere.v_center.is_empty() {
            self.deny("infrastructure.vcenters[0]", "is required: list at least one vCenter");
        }
        if infrastructure.is_some_and(|infrastructure| infrastructure.password.is_set) {
            self.deny("infrastructure.password", IN_THE_OPEN);
        }
        for (index, _) in vcenters.iter().enumerate().filter(|(_, vcenter)| vcenter.password.is_set)
        {
            self.deny(&format!("infrastructure.vcenters[{index}].password"), IN_THE_OPEN);
        }
    }

    fn credentials(&mut self, secret: &NameRef) {
        self.require(
            "credentialsSecretRef.name",
            &secret.name,
            "the Secret with the platform's credentials",
        );
    }

    fn certificates(&mut self, secret: &NameRef) {
        self.require(
            "certificatesSecretRef.name",
            &secret.name,
            "the Secret with the platform's CA certificates",
        );
    }

    fn require(&mut self, field: &str, value: &str, what: &str) {
        self.report.require(format!("spec.platform.{}.{field}", self.key), value, what);
    }

    fn deny(&mut self, field: &str, message: &str) {
        self.report.deny(format!("spec.platform.{}.{field}", self.key), message);
    }
}
