//! The networks that an install-config asks for, after old spellings and defaults.

use std::fmt;
use std::net::{IpAddr, Ipv4Addr};

use ipnet::{IpNet, Ipv4Net};

use super::document::{ClusterNetwork, InstallConfig, Networking};
use super::syntax::{overlap, parse_cidr};
use crate::hive::report::{Quoted, Report};

/// An IPv4 network that is known to be well-formed.
pub const fn ipv4(first: u8, second: u8, prefix: u8) -> IpNet {
    IpNet::V4(Ipv4Net::new_assert(Ipv4Addr::new(first, second, 0, 0), prefix))
}

/// What a network is for, in the order in which the installer lays blame: the later of two that overlap.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Role {
    Machine,
    Service,
    Cluster,
    Join,
}

impl Role {
    /// The roles that have a list under `networking`.
    pub const LISTS: [Self; 3] = [Self::Machine, Self::Service, Self::Cluster];

    pub fn field(self) -> &'static str {
        match self {
            Self::Machine => "networking.machineNetwork",
            Self::Service => "networking.serviceNetwork",
            Self::Cluster => "networking.clusterNetwork",
            Self::Join => "networking.ovnKubernetesConfig.ipv4.internalJoinSubnet",
        }
    }

    fn field_at(self, index: usize) -> String {
        match self {
            Self::Machine | Self::Service => format!("{}[{index}]", self.field()),
            Self::Cluster => format!("{}[{index}].cidr", self.field()),
            Self::Join => self.field().to_owned(),
        }
    }
}

pub struct Network {
    pub role: Role,
    pub index: usize,
    pub cidr: IpNet,
    /// The size of each node's share of a cluster network; 0 if not set.
    pub host_prefix: i32,
    /// Whether the installer supplies it, which a message must say or the user will not find it.
    pub is_default: bool,
}

impl Network {
    pub fn field(&self) -> String {
        self.role.field_at(self.index)
    }

    pub fn is_ipv4(&self) -> bool {
        self.cidr.addr().is_ipv4()
    }

    pub fn overlaps(&self, other: IpNet) -> bool {
        overlap(self.cidr, other)
    }

    /// How many nodes get a subnet from this cluster network, if its `hostPrefix` makes sense.
    fn node_capacity(&self) -> Option<u128> {
        let host_prefix = u8::try_from(self.host_prefix)
            .ok()
            .filter(|&bits| bits <= self.cidr.max_prefix_len())?;
        1u128.checked_shl(host_prefix.checked_sub(self.cidr.prefix_len())?.into())
    }
}

impl fmt::Display for Network {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let default = if self.is_default { "default " } else { "" };
        let role = match self.role {
            Role::Machine => "machine",
            Role::Service => "service",
            Role::Cluster => "cluster",
            Role::Join => "join",
        };
        write!(f, "{default}{role} network {}", self.cidr)
    }
}

/// Every well-formed network, in the order of [`Role`].
#[derive(Default)]
pub struct Networks {
    all: Vec<Network>,
    /// The roles with an entry that was refused, about whose whole list nothing can be said.
    incomplete: Vec<Role>,
}

impl Networks {
    /// Reads the networks, denying those that are not network addresses.
    pub fn resolve(config: &InstallConfig, report: &mut Report) -> Self {
        let Networking { machine_network, service_network, cluster_network, .. } =
            &config.networking;
        let written = &config.networking;
        let mut networks = Self::default();

        let machine = machine_network.iter().map(|entry| &entry.cidr);
        let old = if machine_network.is_empty() { &written.old_machine_network } else { &None };
        // PowerVS draws a /24 from 192.168.0.0/16 at random; the first stands in for it.
        let default =
            if config.platform.powervs.is_some() { ipv4(192, 168, 24) } else { ipv4(10, 0, 16) };
        networks.add_list(Role::Machine, machine.chain(old).map(|cidr| (cidr, 0)), default, report);

        let old = if service_network.is_empty() { &written.old_service_network } else { &None };
        let service = service_network.iter().chain(old).map(|cidr| (cidr, 0));
        networks.add_list(Role::Service, service, ipv4(172, 30, 16), report);

        let cluster =
            if cluster_network.is_empty() { &written.old_cluster_network } else { cluster_network };
        let cluster = cluster.iter().map(|entry| (&entry.cidr, host_prefix(entry)));
        networks.add_list(Role::Cluster, cluster, ipv4(10, 128, 14), report);

        let ovn = written.ovn_kubernetes_config.as_ref();
        if let Some(join) = ovn.and_then(|ovn| ovn.ipv4.internal_join_subnet.as_ref()) {
            networks.add(Role::Join, 0, join, 0, report);
        }
        networks
    }

    fn add_list<'a>(
        &mut self,
        role: Role,
        entries: impl Iterator<Item = (&'a String, i32)>,
        default: IpNet,
        report: &mut Report,
    ) {
        let mut entries = entries.enumerate().peekable();
        if entries.peek().is_none() {
            let host_prefix = if role == Role::Cluster { 23 } else { 0 };
            self.all.push(Network { role, index: 0, cidr: default, host_prefix, is_default: true });
        }
        for (index, (text, host_prefix)) in entries {
            self.add(role, index, text, host_prefix, report);
        }
    }

    fn add(&mut self, role: Role, index: usize, text: &str, host_prefix: i32, report: &mut Report) {
        let problem = match parse_cidr(text) {
            None if text.is_empty() => "is required: give a network such as 10.0.0.0/16".to_owned(),
            None => format!(
                "{} is not a network; write address/length, such as 10.0.0.0/16",
                Quoted(text)
            ),
            Some(cidr) if cidr.addr().is_unspecified() => {
                format!("{cidr} has no address; name a real network")
            }
            Some(cidr) if cidr != cidr.trunc() => {
                format!("{cidr} has host bits set; write {}", cidr.trunc())
            }
            Some(cidr) => {
                return self.all.push(Network {
                    role,
                    index,
                    cidr,
                    host_prefix,
                    is_default: false,
                });
            }
        };
        report.deny(role.field_at(index), problem);
        if self.is_complete(role) {
            self.incomplete.push(role);
        }
    }

    /// The machine, service and cluster networks.
    pub fn listed(&self) -> impl Iterator<Item = &Network> {
        self.all.iter().filter(|network| network.role != Role::Join)
    }

    pub fn of(&self, role: Role) -> impl Iterator<Item = &Network> {
        self.all.iter().filter(move |network| network.role == role)
    }

    pub fn is_complete(&self, role: Role) -> bool {
        !self.incomplete.contains(&role)
    }

    /// Whether the role's list has an IPv4 entry, and whether it has an IPv6 one.
    pub fn families(&self, role: Role) -> (bool, bool) {
        (self.of(role).any(Network::is_ipv4), !self.of(role).all(Network::is_ipv4))
    }

    pub fn containing(&self, role: Role, address: IpAddr) -> Option<&Network> {
        self.of(role).find(|network| network.cidr.contains(&address))
    }

    /// How many nodes the cluster networks of one family have subnets for, if that can be told.
    pub fn node_capacity(&self, ipv4: bool) -> Option<u128> {
        let family = self.of(Role::Cluster).filter(|network| network.is_ipv4() == ipv4);
        let total = family
            .map(Network::node_capacity)
            .try_fold(0u128, |sum, nodes| Some(sum.saturating_add(nodes?)));
        total.filter(|&total| total > 0 && self.is_complete(Role::Cluster))
    }
}

/// `hostPrefix`, or what the old `hostSubnetLength` comes to.
fn host_prefix(entry: &ClusterNetwork) -> i32 {
    if entry.host_prefix != 0 || entry.host_subnet_length == 0 {
        return entry.host_prefix;
    }
    let address_bits: i32 = if entry.cidr.contains(':') { 128 } else { 32 };
    address_bits.saturating_sub(entry.host_subnet_length)
}
