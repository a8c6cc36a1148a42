//! Overlaps, sizes, OVN's reserved ranges and IP families.

use std::net::Ipv6Addr;

use ipnet::{IpNet, Ipv6Net};

use crate::hive::install_config::document::InstallConfig;
use crate::hive::install_config::networks::{Network, Networks, Role, ipv4};
use crate::hive::install_config::platform::Kind;
use crate::hive::install_config::platforms::cluster::is_dual_stack;
use crate::hive::report::Report;

const DOCKER_BRIDGE: IpNet = ipv4(172, 17, 16);
const OVN_IPV4_JOIN: IpNet = ipv4(100, 64, 16);
const OVN_RANGES: [(IpNet, &str); 6] = [
    (OVN_IPV4_JOIN, "join"),
    (ipv4(100, 88, 16), "transit"),
    (ipv4(169, 254, 17), "masquerade"),
    (ipv6(0xfd98, 64), "join"),
    (ipv6(0xfd97, 64), "transit"),
    (ipv6(0xfd69, 112), "masquerade"),
];

/// A node's subnet needs four addresses: the network, the gateway, one host and the broadcast.
const MAX_IPV4_HOST_PREFIX: i32 = 30;

const fn ipv6(first: u16, prefix: u8) -> IpNet {
    IpNet::V6(Ipv6Net::new_assert(Ipv6Addr::new(first, 0, 0, 0, 0, 0, 0, 0), prefix))
}

pub fn check(config: &InstallConfig, networks: &Networks, report: &mut Report) {
    overlaps(networks, report);
    service_sizes(networks, report);
    host_prefixes(config, networks, report);
    if config.networking.is_ovn() {
        ovn_ranges(networks, report);
        join_subnet(networks, report);
    }
    if networks.is_complete(Role::Service) {
        family_lists(config, networks, report);
        family_support(config, networks, report);
        family_order(config, networks, report);
    }
    plugin(config, report);
}

fn overlaps(networks: &Networks, report: &mut Report) {
    // Two networks are either nested or apart, so in address order each need only be
    // compared with the widest one still open.
    let mut sorted: Vec<&Network> = networks.listed().collect();
    sorted.sort_by_key(|network| (network.cidr.addr(), network.cidr.prefix_len()));
    let mut widest: Option<&Network> = None;
    for network in sorted {
        let Some(outer) = widest.filter(|outer| outer.overlaps(network.cidr)) else {
            widest = Some(network);
            continue;
        };
        let is_later = (network.role, network.index) > (outer.role, outer.index);
        let (later, earlier) = if is_later { (network, outer) } else { (outer, network) };
        report.deny(later.field(), format!("{later} overlaps {earlier}; move one of them"));
    }
    for network in networks.listed().filter(|network| network.overlaps(DOCKER_BRIDGE)) {
        report.warn(
            network.field(),
            format!("{} overlaps Docker's default bridge, {DOCKER_BRIDGE}", network.cidr),
        );
    }
}

fn service_sizes(networks: &Networks, report: &mut Report) {
    for network in networks.of(Role::Service) {
        let widest = if network.is_ipv4() { 12 } else { 108 };
        if network.cidr.prefix_len() < widest {
            report.warn(
                network.field(),
                format!("{} is too large; recent releases take /{widest} at most", network.cidr),
            );
        }
    }
}

fn host_prefixes(config: &InstallConfig, networks: &Networks, report: &mut Report) {
    let mut first_ipv4 = None;
    for network in networks.of(Role::Cluster) {
        let Network { cidr, host_prefix, index, .. } = *network;
        let field = format!("{}[{index}].hostPrefix", Role::Cluster.field());
        let usual = if network.is_ipv4() { 23 } else { 64 };
        if host_prefix == 0 {
            if config.networking.is_ovn() {
                report.deny(
                    field,
                    format!(
                        "is required with OVNKubernetes: give each node's share, such as {usual}"
                    ),
                );
            }
        } else if host_prefix < cidr.prefix_len().into() {
            report.deny(field, format!("a /{host_prefix} for each node does not fit in {cidr}; raise it or widen the network"));
        } else if !network.is_ipv4() {
            if host_prefix != usual {
                report
                    .deny(field, format!("must be {usual} for an IPv6 network, not {host_prefix}"));
            }
        } else if host_prefix > MAX_IPV4_HOST_PREFIX {
            report.deny(field, format!("/{host_prefix} leaves a node no address for pods; use {MAX_IPV4_HOST_PREFIX} at most"));
        } else if let first = *first_ipv4.get_or_insert(host_prefix)
            && first != host_prefix
        {
            report.warn(field, format!("recent releases need {first}, as in the first IPv4 entry"));
        }
    }
}

fn ovn_ranges(networks: &Networks, report: &mut Report) {
    let join_is_moved =
        networks.of(Role::Join).next().is_some() || !networks.is_complete(Role::Join);
    for (range, purpose) in OVN_RANGES {
        if range == OVN_IPV4_JOIN && join_is_moved {
            continue;
        }
        for network in networks.listed().filter(|network| network.overlaps(range)) {
            report.warn(
                network.field(),
                format!("{} overlaps OVN's {purpose} subnet {range}; move it", network.cidr),
            );
        }
    }
}

fn join_subnet(networks: &Networks, report: &mut Report) {
    let Some(join) = networks.of(Role::Join).next() else { return };
    for network in networks.listed().filter(|network| network.overlaps(join.cidr)) {
        report.warn(join.field(), format!("overlaps {network}"));
    }
    // The network, broadcast and gateway addresses go to no node, and the installer wants one spare.
    let addresses =
        2u128.saturating_pow((join.cidr.max_prefix_len() - join.cidr.prefix_len()).into());
    if let Some(nodes) =
        networks.node_capacity(true).filter(|&nodes| nodes > addresses.saturating_sub(4))
    {
        report.warn(
            join.field(),
            format!("is too small for the {nodes} nodes that the cluster network allows"),
        );
    }
}

fn family_lists(config: &InstallConfig, networks: &Networks, report: &mut Report) {
    let services = networks.of(Role::Service).count();
    match networks.families(Role::Service) {
        (true, false) if services > 1 => {
            report.deny(Role::Service.field(), "takes one IPv4 network only; remove the others");
        }
        (true, true) => {
            if services != 2 {
                report.deny(
                    Role::Service.field(),
                    "dual stack takes exactly two networks, one IPv4 and one IPv6",
                );
            }
            for role in [Role::Machine, Role::Cluster]
                .into_iter()
                .filter(|&role| networks.is_complete(role))
            {
                let missing = match networks.families(role) {
                    (true, true) => continue,
                    // AWS assigns the VPC's IPv6 range itself.
                    (true, false) if role == Role::Machine && config.platform.aws.is_some() => {
                        continue;
                    }
                    (true, false) => "IPv6",
                    (false, _) => "IPv4",
                };
                report.deny(
                    role.field(),
                    format!("serviceNetwork is dual stack, so add an {missing} network here"),
                );
            }
        }
        _ => {}
    }
}

fn family_support(config: &InstallConfig, networks: &Networks, report: &mut Report) {
    let Some(kind) = config.platform.kind() else { return };
    if !kind.is_public_cloud() {
        return;
    }
    let asks_for_both = config.platform.ip_family().is_some_and(is_dual_stack);
    let problem = match (networks.families(Role::Service), kind) {
        ((false, true), _) => {
            format!("the installer refuses IPv6 alone on {kind}; add IPv4 networks")
        }
        ((true, true), Kind::Aws | Kind::Azure) if asks_for_both => return,
        ((true, true), Kind::Aws | Kind::Azure) => {
            format!(
                "dual stack needs platform.{kind}.ipFamily: DualStackIPv4Primary or DualStackIPv6Primary"
            )
        }
        ((true, true), _) => {
            format!("the installer refuses dual stack on {kind}; remove the IPv6 networks")
        }
        (_, Kind::Aws) if asks_for_both => {
            "platform.aws.ipFamily is dual stack; add IPv6 networks".to_owned()
        }
        _ => return,
    };
    report.warn("networking", problem);
}

fn family_order(config: &InstallConfig, networks: &Networks, report: &mut Report) {
    let Some(kind) = config.platform.kind() else { return };
    let asks_for_ipv6 = config.platform.ip_family().is_some_and(|it| it.is("DualStackIPv6Primary"));
    let is_dual = |role| networks.families(role) == (true, true) && networks.is_complete(role);
    for role in Role::LISTS.into_iter().filter(|&role| is_dual(role) && is_dual(Role::Service)) {
        let wants_ipv4 = match (kind, role) {
            (Kind::Aws, _) => !asks_for_ipv6,
            (Kind::Azure, Role::Service) | (Kind::Nutanix | Kind::Ovirt, _) => true,
            _ => continue,
        };
        if networks.of(role).next().is_some_and(|first| first.is_ipv4() != wants_ipv4) {
            let family = if wants_ipv4 { "IPv4" } else { "IPv6" };
            report.warn(
                role.field(),
                format!("recent releases need the {family} network first here"),
            );
        }
    }
}

fn plugin(config: &InstallConfig, report: &mut Report) {
    let networking = &config.networking;
    let removed = ["Kuryr", "OpenShiftSDN"]
        .into_iter()
        .find(|name| name.eq_ignore_ascii_case(networking.plugin()));
    if let Some(name) = removed {
        report.warn(
            "networking.networkType",
            format!("recent releases refuse {name}; use OVNKubernetes"),
        );
    }
    if networking.ovn_kubernetes_config.is_some() && !networking.is_ovn() {
        report.warn("networking.ovnKubernetesConfig", "goes only with networkType: OVNKubernetes");
    }
}
