//! Hands each platform's block, and its pools' blocks, to that platform's checks.

use super::capabilities;
use crate::hive::install_config::document::{InstallConfig, Pool};
use crate::hive::install_config::field::Field;
use crate::hive::install_config::forms::{Faults, one_of_so_far};
use crate::hive::install_config::networks::{self, Networks};
use crate::hive::install_config::platform::{Platform, PoolPlatform};
use crate::hive::install_config::platforms::cluster::{Cluster, Machines, Role};
use crate::hive::install_config::platforms::{
    aws, azure, baremetal, gcp, ibmcloud, nutanix, openstack, vsphere,
};

/// Only two names are valid, so a longer list is refused anyway. Each pool goes through the default.
const MAX_COMPUTE_POOLS: usize = 8;

pub fn check(config: &InstallConfig, networks: &Networks, is_bare: bool) -> Faults {
    if config.platform.kind().is_none() {
        return Faults::default();
    }
    let cluster = &cluster(config, networks, is_bare);
    match &config.platform {
        Platform { aws: Some(it), .. } => {
            aws::check(it, &pools(config, &it.default_machine_platform, |p| &p.aws), cluster)
        }
        Platform { azure: Some(it), .. } => {
            azure::check(it, &pools(config, &it.default_machine_platform, |p| &p.azure), cluster)
        }
        Platform { gcp: Some(it), .. } => {
            gcp::check(it, &pools(config, &it.default_machine_platform, |p| &p.gcp), cluster)
        }
        Platform { ibmcloud: Some(it), .. } => {
            ibmcloud::check(it, &pools(config, &it.default_machine_platform, |p| &p.ibmcloud))
        }
        Platform { nutanix: Some(it), .. } => nutanix::check(
            it,
            &pools(config, &it.default_machine_platform, |p| &p.nutanix),
            cluster,
        ),
        Platform { openstack: Some(it), .. } => openstack::check(
            it,
            &pools(config, &it.default_machine_platform, |p| &p.openstack),
            cluster,
        ),
        Platform { vsphere: Some(it), .. } => vsphere::check(
            it,
            &pools(config, &it.default_machine_platform, |p| &p.vsphere),
            cluster,
        ),
        Platform { baremetal: Some(it), .. } => baremetal::check(it, cluster),
        Platform { external: Some(it), .. } => {
            one_of_so_far(&it.cloud_controller_manager, &["External", "None"]).warn()
        }
        _ => Faults::default(),
    }
}

fn cluster<'a>(config: &'a InstallConfig, networks: &Networks, is_bare: bool) -> Cluster<'a> {
    let machine = networks::Role::Machine;
    let mut strategy = config.operator_publishing_strategy.iter();
    Cluster {
        is_bare,
        publish: &config.publish,
        has_private_ingress: config.publish.is("Internal")
            || strategy.any(|it| it.ingress.is("Internal")),
        credentials_mode: &config.credentials_mode,
        machine_networks: networks
            .is_complete(machine)
            .then(|| networks.of(machine).map(|it| it.cidr).collect()),
        replicas: config.replicas(),
        has_machine_api: capabilities::has(config, "MachineAPI"),
        gates: config.gates(),
    }
}

/// The default, and every pool that there will be.
fn pools<'a, P>(
    config: &'a InstallConfig,
    default: &'a Field<P>,
    block: impl Fn(&'a PoolPlatform) -> &'a Option<Field<P>>,
) -> Vec<Machines<'a, P>> {
    let machines = |role, pool: Option<&'a Field<Pool>>| {
        let disks = pool.into_iter().flat_map(|pool| pool.disk_setup.iter());
        Machines {
            role,
            own: pool.and_then(|pool| block(&pool.platform).as_ref()).unwrap_or(default),
            default,
            disk_ids: disks.map(|disk| disk.id()).collect(),
        }
    };
    let mut all = vec![
        machines(Role::Default, None),
        machines(Role::ControlPlane, Some(&config.control_plane)),
    ];
    all.extend(config.arbiter.iter().map(|pool| machines(Role::Arbiter, Some(pool))));
    all.extend(config.compute.iter().take(MAX_COMPUTE_POOLS).map(|pool| {
        machines(if pool.name.is("edge") { Role::Edge } else { Role::Worker }, Some(pool))
    }));
    if !config.lists_workers() {
        all.push(machines(Role::Worker, None));
    }
    all
}
