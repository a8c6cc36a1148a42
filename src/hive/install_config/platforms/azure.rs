//! Microsoft Azure, with Azure Stack Hub.

mod pool;

use std::collections::{BTreeMap, HashSet};

use serde::Deserialize;

pub use self::pool::Pool;
use self::pool::{RESOURCE_GROUP, not_on_stack};
use super::cluster::{Cluster, IP_FAMILIES, Machines, SWITCH, is_dual_stack};
use crate::hive::install_config::field::{Field, List, Text};
use crate::hive::install_config::forms::{
    Faults, at_most, each, fault, needs, one_of_so_far, only_with, required, selected_by, spelt,
    table, unique,
};
use crate::hive::install_config::syntax::Syntax;
use crate::hive::report::Quoted;

const STACK: &str = "AzureStackCloud";
const CLOUDS_WITH_TAGS: [&str; 3] = ["", "AzurePublicCloud", "AzureUSGovernmentCloud"];
const CLOUDS: [&str; 5] =
    ["AzurePublicCloud", "AzureUSGovernmentCloud", "AzureChinaCloud", "AzureGermanCloud", STACK];
const ONE_GATEWAY: &str = "NATGatewaySingleZone";
const GATEWAY_PER_ZONE: &str = "NATGatewayMultiZone";
const OUTBOUND_TYPES: [&str; 4] =
    ["Loadbalancer", "UserDefinedRouting", ONE_GATEWAY, GATEWAY_PER_ZONE];

static TAG_KEY: Syntax = Syntax::pattern(
    "needs a key of up to 128 letters, digits and _ . -, from a letter to a letter, digit or _",
    r"[a-zA-Z]([\w.-]{0,126}\w)?",
);
static TAG_VALUE: Syntax = Syntax::pattern(
    "needs a value of 1 to 256 letters, digits and _ + , - . / : ; < = > ? @",
    r"[\w+-@]{1,256}",
);
static RESERVED_TAG: Syntax = Syntax::pattern(
    "is reserved, as are all that start with kubernetes.io, openshift.io, microsoft, azure or windows; rename it",
    r"(?is)name|(kubernetes\.io|openshift\.io|microsoft|azure|windows).*",
);
static VAULT_SHAPE: Syntax = Syntax::pattern("", "[a-zA-Z](-?[a-zA-Z0-9])+");
static VAULT: Syntax = Syntax::new(
    "a key vault's name: 3 to 24 letters, digits and single dashes, from a letter to a letter or digit",
    |text| (3..=24).contains(&text.len()) && VAULT_SHAPE.accepts(text),
);
static KEY_NAME: Syntax =
    Syntax::pattern("a key's name: up to 127 letters, digits and -", "[a-zA-Z0-9-]{1,127}");
static IDENTITY: Syntax = Syntax::pattern(
    "an identity's name: 3 to 128 letters, digits, _ and -, with a letter or digit first",
    r"[a-zA-Z0-9][\w-]{2,127}",
);

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Azure {
    pub region: Text,
    pub ip_family: Text,
    pub default_machine_platform: Field<Pool>,
    cloud_name: Text,
    arm_endpoint: Text,
    #[serde(rename = "clusterOSImage")]
    cluster_os_image: Text,
    base_domain_resource_group_name: Text,
    allow_shared_key_access: Field<bool>,
    network_resource_group_name: Text,
    virtual_network: Text,
    control_plane_subnet: Text,
    compute_subnet: Text,
    subnets: List<Subnet>,
    outbound_type: Text,
    user_tags: Field<BTreeMap<String, String>>,
    customer_managed_key: Field<CustomerManagedKey>,
    #[serde(rename = "userProvisionedDNS")]
    user_provisioned_dns: Text,
    _resource_group_name: String,
}

#[derive(Deserialize)]
struct Subnet {
    name: Text,
    role: Text,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct CustomerManagedKey {
    key_vault: KeyVault,
    user_assigned_identity_key: Text,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct KeyVault {
    name: Text,
    resource_group: Text,
    key_name: Text,
}

impl Azure {
    pub fn is_stack(&self) -> bool {
        self.cloud_name.is(STACK)
    }
}

pub fn check(azure: &Azure, pools: &[Machines<Pool>], cluster: &Cluster) -> Faults {
    let Azure { ip_family, cloud_name, customer_managed_key: key, .. } = azure;
    table([
        required(&azure.region, "the region to install in"),
        required(
            &azure.base_domain_resource_group_name,
            "the resource group of the base domain's DNS zone",
        )
        .when(cluster.publish != "Internal"),
        one_of_so_far(cloud_name, &CLOUDS),
        selected_by(&azure.arm_endpoint, cloud_name, STACK),
        only_with(&azure.cluster_os_image, azure.is_stack(), "cloudName: AzureStackCloud"),
        stack(azure).when(azure.is_stack()),
        network(azure, cluster),
        tags(azure),
        table([
            spelt(&key.key_vault.name, &VAULT),
            spelt(&key.key_vault.resource_group, &RESOURCE_GROUP),
            spelt(&key.key_vault.key_name, &KEY_NAME),
            spelt(&key.user_assigned_identity_key, &IDENTITY),
        ])
        .when(key.is_set),
        one_of_so_far(&azure.user_provisioned_dns, SWITCH).warn(),
        one_of_so_far(ip_family, IP_FAMILIES),
        cluster.gates.preview(ip_family, "AzureDualStackInstall").when(is_dual_stack(ip_family)),
        ipv6(ip_family, cluster).warn(),
        table(pools.iter().map(|it| pool::check(it, azure.is_stack(), cluster))),
    ])
}

fn stack(azure: &Azure) -> Faults {
    let shared_key = &azure.allow_shared_key_access;
    table([
        not_on_stack(&azure.outbound_type).when(!azure.outbound_type.is("Loadbalancer")),
        not_on_stack(&azure.user_provisioned_dns),
        not_on_stack(&azure.customer_managed_key),
        fault(&shared_key.path, "cannot be false on Azure Stack Hub; remove it")
            .when(shared_key.is_written && !shared_key.is_set)
            .warn(),
    ])
}

fn network(azure: &Azure, cluster: &Cluster) -> Faults {
    let Azure { subnets, virtual_network: network, outbound_type: outbound, .. } = azure;
    let (control_plane, compute) = (&azure.control_plane_subnet, &azure.compute_subnet);
    let count = |role, old: &Text| {
        subnets.iter().filter(|subnet| subnet.role.is(role)).count() + usize::from(old.is_set)
    };
    let (control_planes, computes) =
        (count("control-plane", control_plane), count("node", compute));
    let has_gateway = outbound.is(ONE_GATEWAY) || outbound.is(GATEWAY_PER_ZONE);
    table([
        // Older releases let the control plane and compute share one.
        unique(subnets.iter().map(|subnet| &subnet.name).chain([control_plane, compute]))
            .warn_if(!subnets.is_set),
        each(subnets, |subnet| required(&subnet.name, "the subnet").warn()),
        each(subnets, |subnet| required(&subnet.role, "control-plane or node")),
        each(subnets, |subnet| one_of_so_far(&subnet.role, &["control-plane", "node"])),
        fault(&subnets.path, "has several for the control plane; keep one")
            .when(control_planes > 1)
            .warn(),
        required(network, "the network that the subnets are in")
            .when(control_planes + computes > 0),
        required(&azure.network_resource_group_name, "the resource group of the existing network")
            .when(network.is_set || control_planes + computes > 0),
        needs(network, control_plane).when(control_planes == 0),
        needs(network, compute).when(computes == 0),
        one_of_so_far(outbound, &OUTBOUND_TYPES),
        fault(&outbound.path, "UserDefinedRouting needs an existing network; set virtualNetwork")
            .when(outbound.is("UserDefinedRouting") && !network.is_set),
        fault(&outbound.path, "a NAT gateway does not go with Internal ingress; use Loadbalancer")
            .when(has_gateway && cluster.has_private_ingress)
            .warn(),
        fault(&outbound.path, format!("serves one compute subnet; use {GATEWAY_PER_ZONE}"))
            .when(outbound.is(ONE_GATEWAY) && computes > 1),
        fault(&outbound.path, format!("needs several compute subnets; use {ONE_GATEWAY}"))
            .when(outbound.is(GATEWAY_PER_ZONE) && computes == 1),
    ])
}

fn tags(azure: &Azure) -> Faults {
    let tags = &azure.user_tags;
    let mut seen = HashSet::new();
    let each_tag = tags.iter().map(|(key, value)| {
        let refuse = |problem| fault(&tags.path, format!("the tag {} {problem}", Quoted(key)));
        table([
            refuse(TAG_KEY.what).when(!TAG_KEY.accepts(key)),
            refuse(TAG_VALUE.what).when(!TAG_VALUE.accepts(value)),
            refuse(RESERVED_TAG.what).when(RESERVED_TAG.accepts(key)),
            refuse("differs from another only in case; remove one")
                .when(!seen.insert(key.to_lowercase())),
        ])
    });
    let has_tags = CLOUDS_WITH_TAGS.contains(&azure.cloud_name.as_str());
    table([
        only_with(tags, has_tags, "the public or the US government cloud")
            .when(!tags.is_empty())
            .warn(),
        at_most(tags, 10).warn(),
        table(each_tag),
    ])
}

fn ipv6(ip_family: &Text, cluster: &Cluster) -> Faults {
    const FIELD: &str = "networking.machineNetwork";
    let Some(networks) = &cluster.machine_networks else { return Faults::default() };
    let ipv6: Vec<_> = networks.iter().filter(|network| network.addr().is_ipv6()).collect();
    table([
        fault(FIELD, "azure has no IPv6 alone; add an IPv4 network")
            .when(ipv6.len() == networks.len()),
        fault(FIELD, format!("{} is dual stack; add an IPv6 network", ip_family.path))
            .when(is_dual_stack(ip_family) && ipv6.is_empty()),
        table(ipv6.iter().map(|network| {
            let length = network.prefix_len();
            fault(
                FIELD,
                format!(
                    "azure cannot divide {network}; use a multiple of 4 below /64, such as /56"
                ),
            )
            .when(length >= 64 || length % 4 != 0)
        })),
    ])
}
