//! What the control-plane, arbiter and compute pools have on every platform.

use crate::hive::install_config::document::{Disk, InstallConfig, Pool};
use crate::hive::install_config::field::Field;
use crate::hive::install_config::forms::{
    Faults, each, fault, needs, one_of, one_of_so_far, only_with, required, table, unique,
};
use crate::hive::install_config::networks::{Networks, Role};
use crate::hive::install_config::platform::Kind;
use crate::hive::install_config::platforms::cluster::{Replicas, SWITCH};

/// The names of the control plane and the arbiter are not checked, as the installer overwrites them.
pub fn check(config: &InstallConfig, networks: &Networks) -> Faults {
    let control_plane = &config.control_plane;
    let (replicas, management) = (&control_plane.replicas, &control_plane.management);
    let names: &[&str] = if config.platform.kind().is_none_or(|kind| kind == Kind::Aws) {
        &["worker", "edge"]
    } else {
        &["worker"]
    };
    let compute_names = config.compute.iter().map(|pool| &pool.name);
    table([
        fault(&replicas.path, "must be at least 1").when(replicas.is_written && !replicas.is_set),
        only_with(management, !management.is("ClusterAPI"), "compute pools").warn(),
        any_pool(control_plane, config),
        table(
            config.arbiter.iter().map(|pool| table([any_pool(pool, config), no_etcd_disk(pool)])),
        ),
        each(&config.compute, |pool| {
            table([
                required(&pool.name, "the pool \"worker\""),
                one_of(&pool.name, names),
                any_pool(pool, config),
                no_etcd_disk(pool),
                other_architecture(pool, config).warn(),
            ])
        }),
        unique(compute_names.filter(|name| names.contains(&name.as_str()))),
        room_for_nodes(config.replicas(), networks).warn(),
    ])
}

fn any_pool(pool: &Pool, config: &InstallConfig) -> Faults {
    let Pool { management, disk_setup: disks, .. } = pool;
    let kind = config.platform.kind();
    let architectures: &[&str] = if kind == Some(Kind::Aws) {
        &["amd64", "arm64"]
    } else {
        &["amd64", "arm64", "s390x", "ppc64le"]
    };
    let foreign_blocks = kind.into_iter().flat_map(|kind| {
        let fits = move |other| other == kind || (kind, other) == (Kind::PowerVc, Kind::OpenStack);
        pool.platform.kinds().filter(move |&other| !fits(other)).map(move |other| {
            let message = format!("the cluster's platform is {kind}; remove this block");
            // The installer overlooks these two.
            fault(&format!("{}.{other}", pool.platform.path), message)
                .warn_if(matches!(other, Kind::Nutanix | Kind::PowerVc))
        })
    });
    table([
        fault(&pool.replicas.path, "must not be negative").when(*pool.replicas < 0),
        one_of(&pool.hyperthreading, SWITCH),
        one_of(&pool.architecture, architectures),
        table(foreign_blocks),
        one_of_so_far(management, &["MachineAPI", "ClusterAPI"]).warn(),
        only_with(management, kind == Some(Kind::Aws), "platform aws")
            .or(config.gates().preview(management, "ClusterAPIMachineManagementAWS"))
            .when(management.is("ClusterAPI"))
            .warn(),
        config.gates().preview(disks, "MultiDiskSetup"),
        each(disks, |it| disk(it)),
        unique(disks.iter().map(|disk| &disk.r#type).filter(|it| it.is("etcd") || it.is("swap"))),
    ])
}

fn disk(Disk { r#type: kind, etcd, swap, user_defined }: &Disk) -> Faults {
    table([
        one_of_so_far(kind, &["etcd", "swap", "user-defined"]).warn(),
        needs(kind, etcd).when(kind.is("etcd")),
        needs(kind, swap).when(kind.is("swap")),
        needs(kind, user_defined).when(kind.is("user-defined")),
        fault(&user_defined.id.path, "is over 12 characters; shorten it")
            .when(user_defined.id.len() > 12)
            .warn(),
    ])
}

fn no_etcd_disk(pool: &Pool) -> Faults {
    each(&pool.disk_setup, |disk| {
        only_with(&disk.r#type, !disk.r#type.is("etcd"), "controlPlane").warn()
    })
}

fn other_architecture(pool: &Field<Pool>, config: &InstallConfig) -> Faults {
    let Some(kind) = config.platform.kind() else { return Faults::default() };
    let (control_plane, own) = (architecture(&config.control_plane), architecture(pool));
    let may_differ = match kind {
        Kind::Aws | Kind::Gcp => true,
        Kind::BareMetal => (control_plane, own) == ("amd64", "arm64"),
        _ => false,
    };
    fault(&pool.architecture.path, format!("must match the control plane's on platform {kind}"))
        .when(own != control_plane && !may_differ)
}

fn architecture(pool: &Pool) -> &str {
    if pool.architecture.is_set { &pool.architecture } else { "amd64" }
}

fn room_for_nodes(
    Replicas { control_plane, arbiter, compute }: Replicas,
    networks: &Networks,
) -> Faults {
    let nodes: u128 =
        [control_plane, arbiter, compute].into_iter().map(|count| count as u128).sum();
    let room = [true, false].into_iter().filter_map(|ipv4| networks.node_capacity(ipv4)).min();
    table(room.filter(|&room| room < nodes).map(|room| {
        fault(
            Role::Cluster.field(),
            format!("has subnets for {room} of {nodes} nodes; widen it or raise hostPrefix"),
        )
    }))
}
