//! VMware vSphere.

mod failure_domain;
mod pool;

use std::collections::HashMap;

use serde::Deserialize;

use self::failure_domain::FailureDomain;
pub use self::pool::Pool;
use super::cluster::{Cluster, Machines};
use super::on_premises::Endpoints;
use crate::hive::install_config::field::{Field, List, Text, Texts};
use crate::hive::install_config::forms::{
    Faults, Names, at_most, each, excludes, fault, matches, one_of, range, refers_to, required,
    spelt, table, unique, unique_by,
};
use crate::hive::install_config::syntax::{CIDR, HOST, IP};

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct VSphere {
    #[serde(rename = "..")]
    pub endpoints: Endpoints,
    pub vcenters: List<VCenter>,
    pub default_machine_platform: Field<Pool>,
    failure_domains: List<FailureDomain>,
    disk_type: Text,
    #[serde(rename = "clusterOSImage")]
    image: Text,
    node_networking: Field<NodeNetworking>,
    hosts: List<Host>,
    // From before `vcenters`.
    v_center: Text,
    username: Text,
    password: Text,
    // From before `failureDomains`.
    datacenter: Text,
    default_datastore: Text,
    folder: Text,
    cluster: Text,
    resource_pool: Text,
    network: Text,
}

#[derive(Deserialize)]
pub struct VCenter {
    pub user: Text,
    pub password: Text,
    server: Text,
    port: Field<i32>,
    datacenters: Texts,
}

#[derive(Deserialize)]
struct NodeNetworking {
    internal: NodeNetwork,
    external: NodeNetwork,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct NodeNetwork {
    network: Text,
    network_subnet_cidr: Texts,
    exclude_network_subnet_cidr: Texts,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Host {
    role: Text,
    failure_domain: Text,
    network_device: NetworkDevice,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct NetworkDevice {
    ip_addrs: Texts,
    gateway: Text,
    nameservers: Texts,
}

impl VSphere {
    pub fn has_old_credentials(&self) -> bool {
        self.username.is_set && self.password.is_set
    }

    /// An old file for machines that the user provisions names no cluster and no network.
    fn is_old_user_provisioned(&self) -> bool {
        self.v_center.is_set && !self.cluster.is_set && !self.network.is_set
    }
}

pub fn check(vsphere: &VSphere, pools: &[Machines<Pool>], cluster: &Cluster) -> Faults {
    let domains = &vsphere.failure_domains;
    let names = Names::of(&domains.path, domains.iter().map(|domain| &domain.name));
    let old_keys = [&vsphere.v_center, &vsphere.username, &vsphere.password, &vsphere.datacenter];
    let names_a_vcenter = vsphere.vcenters.is_set || old_keys.iter().any(|key| key.is_set);
    let inventory = if names_a_vcenter || domains.is_set {
        table([vcenters(vsphere, cluster), failure_domains(vsphere, cluster)])
    } else {
        required(&vsphere.vcenters, "a vCenter, unless this is for the agent-based installer")
            .warn_if(cluster.is_bare)
    };
    table([
        vsphere.endpoints.check(cluster),
        one_of(&vsphere.disk_type, &["thin", "thick", "eagerZeroedThick"]),
        inventory,
        node_networking(vsphere, cluster),
        // The agent-based installer does not look at these.
        hosts(&vsphere.hosts, &names, cluster).when(vsphere.hosts.is_set).warn_if(cluster.is_bare),
        table(pools.iter().map(|it| pool::check(it, &names, cluster))),
    ])
}

fn vcenters(vsphere: &VSphere, cluster: &Cluster) -> Faults {
    // With a ClusterDeployment, Hive's own check has spoken if there are none.
    let login = |user, password| {
        table([required(user, "the vCenter's user"), required(password, "that user's password")])
            .when(cluster.is_bare || vsphere.has_old_credentials())
    };
    if !vsphere.vcenters.is_set {
        return table([
            spelt(&vsphere.v_center, &HOST),
            login(&vsphere.username, &vsphere.password),
        ]);
    }
    each(&vsphere.vcenters, |vcenter| {
        table([
            spelt(&vcenter.server, &HOST),
            range(&vcenter.port, 0..=65_535).warn(),
            login(&vcenter.user, &vcenter.password),
            required(&vcenter.datacenters, "the datacenters that the failure domains are in"),
        ])
    })
}

fn failure_domains(vsphere: &VSphere, cluster: &Cluster) -> Faults {
    let VSphere { vcenters, failure_domains: domains, datacenter, .. } = vsphere;
    let mut datacenters = HashMap::new();
    for vcenter in vcenters.iter().filter(|vcenter| vcenter.datacenters.is_set) {
        let list = &vcenter.datacenters;
        datacenters
            .entry(vcenter.server.as_str())
            .or_insert_with(|| Names::of(&list.path, list.iter()));
    }
    // Only recent releases compare the two.
    let inventory = |server: &Text, datacenter: &Text| {
        table(datacenters.get(server.as_str()).map(|known| refers_to(datacenter, known))).warn()
    };

    if !domains.is_set {
        let paths = failure_domain::Paths {
            datacenter,
            compute_cluster: &vsphere.cluster,
            datastore: &vsphere.default_datastore,
            folder: &vsphere.folder,
            resource_pool: &vsphere.resource_pool,
        };
        let old_topology = table([
            paths.are_given(vsphere.is_old_user_provisioned()),
            paths.agree(),
            table(vcenters.first().map(|first| inventory(&first.server, datacenter))),
        ]);
        // The agent-based installer does not look at these.
        return required(domains, "the datacenter, cluster, datastore and network to install in")
            .when(vcenters.is_set && !datacenter.is_set)
            .or(old_topology)
            .warn_if(cluster.is_bare);
    }

    let (list, servers): (_, Vec<_>) = if vcenters.is_set {
        (&vcenters.path, vcenters.iter().map(|vcenter| &vcenter.server).collect())
    } else {
        (&vsphere.v_center.path, vec![&vsphere.v_center])
    };
    let servers = Names::of(list, servers);
    let zones = domains.iter().filter(|domain| domain.zone.is_set);
    table([
        unique(domains.iter().map(|domain| &domain.name)),
        unique_by(zones.map(|it| (&it.zone, (it.region.as_str(), it.zone.as_str())))).warn(),
        each(domains, |domain| {
            let topology = &domain.topology;
            table([
                required(&domain.server, "one of vcenters")
                    .when(vcenters.is_set)
                    .warn_if(vsphere.v_center.is_set),
                refers_to(&domain.server, &servers),
                inventory(&domain.server, &topology.datacenter),
                domain.check(vsphere, cluster),
                excludes(&topology.template, &vsphere.image).warn(),
            ])
        }),
    ])
}

fn node_networking(vsphere: &VSphere, cluster: &Cluster) -> Faults {
    let networking = &vsphere.node_networking;
    let networks =
        vsphere.failure_domains.iter().flat_map(|domain| domain.topology.networks.iter());
    let old_network = vsphere.network.is_set.then_some(&vsphere.network);
    let networks = Names::of("the networks of any failure domain", networks.chain(old_network));
    let sides = [&networking.internal, &networking.external].map(|side| {
        table([
            refers_to(&side.network, &networks),
            each(&side.network_subnet_cidr, |cidr| spelt(cidr, &CIDR)),
            each(&side.exclude_network_subnet_cidr, |cidr| spelt(cidr, &CIDR)),
        ])
    });
    table([cluster.gates.released(networking, "VSphereMultiNetworks"), table(sides)])
}

fn hosts(hosts: &List<Host>, domains: &Names, cluster: &Cluster) -> Faults {
    let replicas = cluster.replicas;
    let roles = [
        ("bootstrap", 1),
        ("control-plane", replicas.control_plane),
        ("compute", replicas.compute),
    ];
    let counts = roles.map(|(role, wanted)| {
        let count = hosts.iter().filter(|host| host.role.is(role)).count();
        // Older releases let spare hosts pass.
        fault(
            &hosts.path,
            format!("has {count} with the role {role}; list {wanted}, one for each machine"),
        )
        .when(count != wanted)
        .warn_if(count > wanted)
    });
    let settings = each(hosts, |host| {
        let NetworkDevice { ip_addrs, gateway, nameservers } = &host.network_device;
        table([
            required(&host.role, "bootstrap, control-plane or compute"),
            one_of(&host.role, &roles.map(|(role, _)| role)),
            failure_domain::named_by(&host.failure_domain, domains),
            required(ip_addrs, "the host's addresses"),
            each(ip_addrs, |address| spelt(address, &CIDR)),
            matches(gateway, &IP),
            at_most(nameservers, 3),
            each(nameservers, |address| matches(address, &IP)),
        ])
    });
    table([table(counts), settings])
}
