//! Bare metal.

mod host;

use std::net::IpAddr;

use ipnet::IpNet;
use serde::Deserialize;
use url::Url;

pub use self::host::{Host, bmc_endpoint};
use super::cluster::Cluster;
use super::on_premises::Endpoints;
use crate::hive::dns;
use crate::hive::install_config::field::{List, Text, Texts};
use crate::hive::install_config::forms::{
    Faults, each, fault, matches, old_spelling, one_of, spelt, table,
};
use crate::hive::install_config::syntax::{
    CIDR, IP, MAC, Syntax, overlap, parse_cidr, parse_ip, parse_mac,
};

const DEFAULT_PROVISIONING_NETWORK: &str = "172.22.0.0/24";

static URI: Syntax = Syntax::new("a URI, such as qemu:///system", |text| Url::parse(text).is_ok());
static IMAGE_URL: Syntax =
    Syntax::new("an http or https URL with ?sha256= and the image's checksum", |text| {
        Url::parse(text).is_ok_and(|url| {
            let checksum = url.query_pairs().find(|(key, _)| key == "sha256");
            matches!(url.scheme(), "http" | "https")
                && checksum.is_some_and(|(_, sum)| sum.len() == 64)
        })
    });
static NTP_SERVER: Syntax = Syntax::new("a lower-case host name or an IP address", |text| {
    IP.accepts(text) || dns::is_domain(text)
});

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct BareMetal {
    #[serde(rename = "..")]
    pub endpoints: Endpoints,
    pub hosts: List<Host>,
    provisioning_network: Text,
    #[serde(rename = "provisioningNetworkCIDR")]
    cidr: Text,
    #[serde(rename = "provisioningNetworkGateway")]
    gateway: Text,
    #[serde(rename = "provisioningDHCPRange")]
    dhcp_range: Text,
    #[serde(rename = "provisioningDHCPExternal")]
    has_external_dhcp: bool,
    #[serde(rename = "clusterProvisioningIP")]
    cluster_ip: Text,
    #[serde(rename = "provisioningHostIP")]
    old_cluster_ip: Text,
    #[serde(rename = "bootstrapProvisioningIP")]
    bootstrap_ip: Text,
    #[serde(rename = "externalMACAddress")]
    external_mac: Text,
    #[serde(rename = "provisioningMACAddress")]
    provisioning_mac: Text,
    #[serde(rename = "libvirtURI")]
    libvirt_uri: Text,
    #[serde(rename = "bootstrapOSImage")]
    bootstrap_image: Text,
    #[serde(rename = "clusterOSImage")]
    cluster_image: Text,
    #[serde(rename = "additionalNTPServers")]
    ntp_servers: Texts,
    _external_bridge: String,
    _provisioning_bridge: String,
    _provisioning_network_interface: String,
    _default_machine_platform: Pool,
    #[serde(rename = "bootstrapExternalStaticIP")]
    _static_ip: String,
    _bootstrap_external_static_gateway: String,
    #[serde(rename = "bootstrapExternalStaticDNS")]
    _static_dns: String,
    #[serde(rename = "bmcVerifyCA")]
    _bmc_ca: String,
}

/// It has no settings.
#[derive(Deserialize)]
pub struct Pool {}

pub fn check(metal: &BareMetal, cluster: &Cluster) -> Faults {
    let is_disabled = metal.provisioning_network.is("Disabled");
    let provisioning_mac = parse_mac(&metal.provisioning_mac);
    let before_booting = table([
        if is_disabled {
            on_machine_network(metal, cluster)
        } else {
            provisioning_network(metal, cluster)
        },
        matches(&metal.external_mac, &MAC),
        matches(&metal.provisioning_mac, &MAC),
        fault(&metal.provisioning_mac.path, "is the same as externalMACAddress; change one")
            .when(provisioning_mac.is_some() && provisioning_mac == parse_mac(&metal.external_mac)),
        matches(&metal.libvirt_uri, &URI),
        matches(&metal.bootstrap_image, &IMAGE_URL),
        matches(&metal.cluster_image, &IMAGE_URL),
        each(&metal.ntp_servers, |server| spelt(server, &NTP_SERVER)),
    ]);
    table([
        metal.endpoints.check(cluster),
        one_of(&metal.provisioning_network, &["Managed", "Unmanaged", "Disabled"]),
        matches(&metal.cidr, &CIDR),
        old_spelling(&metal.old_cluster_ip, &metal.cluster_ip),
        table(metal.addresses().map(|address| matches(address, &IP))),
        host::check_all(&metal.hosts, is_disabled, cluster),
        // The installer gets to these in a later stage, which the agent-based one does not have.
        before_booting.warn(),
    ])
}

impl BareMetal {
    /// The cluster's, the bootstrap machine's and the gateway's, on the provisioning network.
    fn addresses(&self) -> [&Text; 3] {
        [self.cluster_ip.or(&self.old_cluster_ip), &self.bootstrap_ip, &self.gateway]
    }
}

fn on_machine_network(metal: &BareMetal, cluster: &Cluster) -> Faults {
    let Some(networks) = &cluster.machine_networks else { return Faults::default() };
    let is_outside = |address: IpAddr| !networks.iter().any(|network| network.contains(&address));
    let [cluster_ip, bootstrap_ip, _] = metal.addresses();
    table([cluster_ip, bootstrap_ip].map(|field| {
        fault(&field.path, "with no provisioning network, it must be in a machine network; move it")
            .when(parse_ip(field).is_some_and(is_outside))
    }))
}

fn provisioning_network(metal: &BareMetal, cluster: &Cluster) -> Faults {
    let BareMetal { cidr, gateway, provisioning_network: mode, .. } = metal;
    let Some(network) = parse_cidr(if cidr.is_set { cidr } else { DEFAULT_PROVISIONING_NETWORK })
    else {
        return Faults::default();
    };
    let is_managed = mode.is("Managed") || !mode.is_set && !metal.has_external_dhcp;
    let mut machine_networks = cluster.machine_networks.iter().flatten();
    let overlapping = machine_networks.find(|other| overlap(network, **other));
    let [cluster_ip, ..] = metal.addresses();
    let is_taken = |address| {
        let is_edge = address == network.network() || address == network.broadcast();
        Some(address) == parse_ip(cluster_ip)
            || is_edge && address.is_ipv4() && network.prefix_len() < 31
    };
    table([
        fault(&cidr.path, format!("{network} has host bits set; write {}", network.trunc()))
            .when(network != network.trunc()),
        fault(&cidr.path, format!("{network} is too large for DHCP; use /64 or less of it"))
            .when(is_managed && network.addr().is_ipv6() && network.prefix_len() < 64),
        table(overlapping.map(|other| {
            fault(
                &cidr.path,
                format!("{network} overlaps machine network {other}; move one of them"),
            )
        })),
        table(metal.addresses().map(|field| {
            fault(&field.path, format!("is outside the provisioning network {network}; move it"))
                .when(parse_ip(field).is_some_and(|address| !network.contains(&address)))
        })),
        fault(
            &gateway.path,
            "is the address of the network, its broadcast or the cluster; change it",
        )
        .when(parse_ip(gateway).is_some_and(is_taken)),
        dhcp_range(metal, network).when(metal.dhcp_range.is_set),
    ])
}

fn dhcp_range(metal: &BareMetal, network: IpNet) -> Faults {
    let range = &metal.dhcp_range;
    let inside = |text| parse_ip(text).filter(|address| network.contains(address));
    let ends = range.split_once(',').and_then(|(first, last)| Some(inside(first)?..=inside(last)?));
    let Some(ends) = ends else {
        return fault(
            &range.path,
            format!("must be FIRST,LAST: two addresses in {network}, with no space"),
        );
    };
    table(metal.addresses().map(|field| {
        fault(&field.path, "is inside provisioningDHCPRange; move it out")
            .when(parse_ip(field).is_some_and(|address| ends.contains(&address)))
    }))
}
