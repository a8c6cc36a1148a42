//! The keys that every platform with virtual IPs has.

use serde::Deserialize;

use super::cluster::Cluster;
use crate::hive::install_config::field::{Field, Text, Texts};
use crate::hive::install_config::forms::{Faults, fault, needs, one_of_so_far, table};

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Endpoints {
    #[serde(rename = "apiVIPs")]
    pub api_vips: Texts,
    #[serde(rename = "ingressVIPs")]
    pub ingress_vips: Texts,
    #[serde(rename = "apiVIP")]
    pub api_vip: Text,
    #[serde(rename = "ingressVIP")]
    pub ingress_vip: Text,
    pub load_balancer: Field<LoadBalancer>,
    dns_records_type: Text,
}

#[derive(Deserialize)]
pub struct LoadBalancer {
    r#type: Text,
}

impl LoadBalancer {
    pub fn is_user_managed(&self) -> bool {
        self.r#type.is("UserManaged")
    }
}

impl Endpoints {
    pub fn check(&self, cluster: &Cluster) -> Faults {
        let Self { load_balancer, dns_records_type: records, .. } = self;
        let is_external = records.is("External");
        table([
            needs(load_balancer, &load_balancer.r#type),
            one_of_so_far(&load_balancer.r#type, &["OpenShiftManagedDefault", "UserManaged"]),
            one_of_so_far(records, &["Internal", "External"]).warn(),
            fault(&records.path, "External needs loadBalancer.type: UserManaged; set that")
                .when(is_external && !load_balancer.is_user_managed()),
            cluster.gates.preview(records, "OnPremDNSRecords").when(is_external),
        ])
    }
}
