//! OpenStack.

use std::collections::BTreeMap;

use serde::Deserialize;

use super::cluster::{Cluster, Machines};
use super::on_premises::Endpoints;
use crate::hive::install_config::field::{Field, List, Text, Texts};
use crate::hive::install_config::forms::{
    Faults, at_most, each, either, excludes, fault, matches, needs, old_spelling, one_of, spelt,
    table,
};
use crate::hive::install_config::syntax::{IP, Syntax};

const SERVER_GROUP_POLICIES: [&str; 4] =
    ["affinity", "anti-affinity", "soft-affinity", "soft-anti-affinity"];

static UUID: Syntax = Syntax::pattern(
    "an ID, which is a version 4 UUID; a name goes under the key name",
    r"(?i)(urn:uuid:|\{)?[0-9a-f]{8}-?[0-9a-f]{4}-?4[0-9a-f]{3}-?[0-9a-f]{4}-?[0-9a-f]{12}\}?",
);

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct OpenStack {
    #[serde(rename = "..")]
    pub endpoints: Endpoints,
    pub default_machine_platform: Field<Pool>,
    compute_flavor: Text,
    #[serde(rename = "lbFloatingIP")]
    lb_floating_ip: Text,
    #[serde(rename = "apiFloatingIP")]
    api_floating_ip: Text,
    #[serde(rename = "ingressFloatingIP")]
    ingress_floating_ip: Text,
    #[serde(rename = "externalDNS")]
    external_dns: Texts,
    machines_subnet: Text,
    control_plane_port: Field<Port>,
    _cloud: String,
    _region: String,
    _external_network: String,
    _trunk_support: String,
    _octavia_support: String,
    #[serde(rename = "clusterOSImage")]
    _image: String,
    #[serde(rename = "clusterOSImageProperties")]
    _image_properties: BTreeMap<String, String>,
}

#[derive(Deserialize)]
struct Port {
    network: Filter,
    #[serde(rename = "fixedIPs")]
    fixed_ips: List<FixedIp>,
}

#[derive(Deserialize)]
struct FixedIp {
    subnet: Filter,
}

#[derive(Deserialize)]
struct Filter {
    id: Text,
    name: Text,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Pool {
    r#type: Text,
    root_volume: Field<RootVolume>,
    server_group_policy: Text,
    zones: Texts,
    #[serde(rename = "additionalNetworkIDs")]
    _networks: Vec<String>,
    #[serde(rename = "additionalSecurityGroupIDs")]
    _security_groups: Vec<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct RootVolume {
    r#type: Text,
    types: Texts,
    zones: Texts,
    _size: i64,
}

pub fn check(openstack: &OpenStack, pools: &[Machines<Pool>], cluster: &Cluster) -> Faults {
    let OpenStack { control_plane_port: port, machines_subnet: old_subnet, .. } = openstack;
    let repeats_old_subnet =
        matches!(port.fixed_ips.as_slice(), [only] if only.subnet.id.is(old_subnet));
    table([
        openstack.endpoints.check(cluster),
        each(&openstack.external_dns, |address| spelt(address, &IP)),
        old_spelling(&openstack.lb_floating_ip, &openstack.api_floating_ip),
        old_spelling(&openstack.compute_flavor, &openstack.default_machine_platform.r#type),
        matches(openstack.api_floating_ip.or(&openstack.lb_floating_ip), &IP).warn(),
        matches(&openstack.ingress_floating_ip, &IP).warn(),
        matches(old_subnet, &UUID),
        excludes(old_subnet, port).when(!repeats_old_subnet),
        matches(&port.network.id, &UUID),
        needs(port, &port.fixed_ips),
        at_most(&port.fixed_ips, 2),
        each(&port.fixed_ips, |it| either(&it.subnet.id, &it.subnet.name)),
        each(&port.fixed_ips, |it| matches(&it.subnet.id, &UUID)),
        table(pools.iter().map(|pool| machine_pool(pool.own))),
    ])
}

fn machine_pool(pool: &Pool) -> Faults {
    let Pool { root_volume: volume, zones, .. } = pool;
    let (types, count) = (&volume.types, zones.len());
    let if_volume = table([
        // Older releases leave the choice to Cinder.
        needs(zones, &volume.zones).warn(),
        either(types, &volume.r#type),
        excludes(&volume.r#type, types),
        fault(
            &types.path,
            format!("has {} for {count} zones; give one, or one for each", types.len()),
        )
        .when(count > 1 && types.len() > 1 && types.len() != count),
    ]);
    table([
        one_of(&pool.server_group_policy, &SERVER_GROUP_POLICIES),
        if_volume.when(volume.is_set),
    ])
}
