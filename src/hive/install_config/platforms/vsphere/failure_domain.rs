//! A vSphere failure domain, and its paths in the vCenter's inventory.

use serde::Deserialize;

use super::VSphere;
use crate::hive::install_config::field::{Text, Texts};
use crate::hive::install_config::forms::{
    Faults, Names, at_most, each, fault, needs, one_of, refers_to, required, spelt, table,
};
use crate::hive::install_config::platforms::cluster::Cluster;
use crate::hive::install_config::syntax::Syntax;
use crate::hive::report::Quoted;

/// Far beyond a vCenter's names. An inherited path is read once for each failure domain.
const LONGEST_PATH: usize = 1024;

static TAG_ID: Syntax = Syntax::pattern(
    "a tag's ID, of the form urn:vmomi:InventoryServiceTag:UUID:GLOBAL",
    "urn:vmomi:InventoryServiceTag:[[:xdigit:]]{8}(-[[:xdigit:]]{4}){3}-[[:xdigit:]]{12}:[^:]+",
);

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct FailureDomain {
    pub name: Text,
    pub region: Text,
    pub zone: Text,
    pub server: Text,
    pub topology: Topology,
    region_type: Text,
    zone_type: Text,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Topology {
    pub datacenter: Text,
    pub networks: Texts,
    pub template: Text,
    compute_cluster: Text,
    datastore: Text,
    resource_pool: Text,
    folder: Text,
    #[serde(rename = "tagIDs")]
    tag_ids: Texts,
    host_group: Text,
}

impl FailureDomain {
    pub fn check(&self, vsphere: &VSphere, cluster: &Cluster) -> Faults {
        let Self { topology, region_type, zone_type, .. } = self;
        let Topology { datacenter, networks, .. } = topology;
        let old = &vsphere.datacenter;
        let inherits_datacenter = !vsphere.vcenters.is_set && old.len() <= LONGEST_PATH;
        let paths = Paths {
            datacenter: if inherits_datacenter { datacenter.or(old) } else { datacenter },
            compute_cluster: &topology.compute_cluster,
            datastore: &topology.datastore,
            folder: &topology.folder,
            resource_pool: &topology.resource_pool,
        };
        let is_user_provisioned = vsphere.is_old_user_provisioned();
        let complete = table([
            paths.are_given(is_user_provisioned),
            required(networks, "the machines' port group").when(!is_user_provisioned),
        ]);
        table([
            required(&self.name, "the failure domain"),
            required(&self.region, "its tag in the category openshift-region"),
            required(&self.zone, "its tag in the category openshift-zone"),
            needs(region_type, zone_type),
            needs(zone_type, region_type),
            one_of(region_type, &["Datacenter", "ComputeCluster"])
                .warn_if(!region_type.is("HostGroup")),
            one_of(zone_type, &["HostGroup"]).when(region_type.is("ComputeCluster")).or(one_of(
                zone_type,
                &["ComputeCluster", "HostGroup"],
            )
            .warn()),
            needs(zone_type, &topology.host_group).when(zone_type.is("HostGroup")),
            // Release 4.12 takes what is left out from the old keys.
            complete.warn_if(old.is_set),
            paths.agree(),
            at_most(networks, 10).warn(),
            cluster.gates.released(networks, "VSphereMultiNetworks").when(networks.len() > 1),
            at_most(&topology.tag_ids, 10).warn(),
            each(&topology.tag_ids, |id| spelt(id, &TAG_ID)),
        ])
    }
}

/// The installer makes up a failure domain of its own for the old keys.
pub fn named_by(field: &Text, domains: &Names) -> Faults {
    refers_to(field, domains).when(!field.is("generated-failure-domain"))
}

/// Where the machines go. A failure domain says so, or else the old keys do.
pub struct Paths<'a> {
    pub datacenter: &'a Text,
    pub compute_cluster: &'a Text,
    pub datastore: &'a Text,
    pub folder: &'a Text,
    pub resource_pool: &'a Text,
}

impl Paths<'_> {
    pub fn are_given(&self, is_user_provisioned: bool) -> Faults {
        table([
            required(self.datacenter, "the datacenter"),
            required(self.datastore, "the datastore"),
            required(self.compute_cluster, "the compute cluster").when(!is_user_provisioned),
        ])
    }

    pub fn agree(&self) -> Faults {
        let Self { datacenter, compute_cluster: cluster, resource_pool: pool, .. } = *self;
        let (pool_datacenter, in_host) = split(pool, "host").unwrap_or_default();
        let pool_cluster = in_host.split_once('/').map(|(cluster, _)| cluster);
        // A cluster that is only named may be in a folder.
        let is_in_cluster = cluster.contains(pool_cluster.unwrap_or_default())
            || in_host.split('/').any(|step| cluster.is(step));
        table([
            self.in_datacenter(self.datastore, "datastore"),
            self.in_datacenter(self.folder, "vm"),
            self.in_datacenter(cluster, "host"),
            // The installer completes every other path that is only a name.
            fault(&pool.path, "must be a whole path: /DATACENTER/host/CLUSTER/Resources/POOL")
                .when(pool.is_set && pool_cluster.is_none())
                .or(self.elsewhere(pool, "host").when(!datacenter.contains(pool_datacenter)))
                .or(fault(
                    &pool.path,
                    format!("is outside the cluster {}; use one of its pools", Quoted(cluster)),
                )
                .when(cluster.is_set && !is_in_cluster)),
        ])
    }

    /// As loose as the installer, since a datacenter may itself be in a folder.
    fn in_datacenter(&self, path: &Text, folder: &str) -> Faults {
        let is_inside = match split(path, folder) {
            _ if !path.starts_with('/') => true,
            None => false,
            Some((datacenter, _)) if folder == "host" => self.datacenter.contains(datacenter),
            Some(_) => path.contains(self.datacenter.as_str()),
        };
        self.elsewhere(path, folder).when(!is_inside)
    }

    fn elsewhere(&self, path: &Text, folder: &str) -> Faults {
        let name = self.datacenter.trim_matches('/');
        let name = if Quoted(name).is_shown() { name } else { "DATACENTER" };
        let message =
            format!("is not under \"/{name}/{folder}/\"; give its whole path in this datacenter");
        fault(&path.path, message).when(self.datacenter.is_set)
    }
}

/// The parts of `/DATACENTER/folder/REST`.
fn split<'a>(path: &'a str, folder: &str) -> Option<(&'a str, &'a str)> {
    path.strip_prefix('/')?.split_once(&format!("/{folder}/"))
}
