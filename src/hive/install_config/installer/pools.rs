//! The control-plane, arbiter and compute pools.

use std::collections::HashSet;

use crate::hive::install_config::document::{InstallConfig, Pool};
use crate::hive::install_config::networks::{Networks, Role};
use crate::hive::install_config::platform::Kind;
use crate::hive::report::{Quoted, Report};

const DEFAULT_REPLICAS: i64 = 3;

pub fn check(config: &InstallConfig, networks: &Networks, report: &mut Report) {
    let kind = config.platform.kind();
    control_plane(config, report);
    any_pool("controlPlane", &config.control_plane, kind, report);
    if let Some(arbiter) = &config.arbiter {
        any_pool("arbiter", arbiter, kind, report);
    }
    compute(config, kind, report);
    room_for_nodes(config, networks, report);
}

/// The pool's name is not checked, because the installer overwrites it.
fn control_plane(config: &InstallConfig, report: &mut Report) {
    const FIELD: &str = "controlPlane.replicas";
    let pool = &config.control_plane;
    match pool.replicas {
        Some(0) => report.deny(FIELD, "must be at least 1"),
        Some(2) if arbiters(config) <= 0 && pool.fencing.credentials.len() != 2 => {
            report.warn(FIELD, "two replicas need an arbiter or exactly two fencing credentials");
        }
        _ => {}
    }
}

fn compute(config: &InstallConfig, kind: Option<Kind>, report: &mut Report) {
    let names: &[&str] =
        if kind.is_none_or(|kind| kind == Kind::Aws) { &["worker", "edge"] } else { &["worker"] };
    let single_architecture =
        kind.filter(|kind| !matches!(kind, Kind::Aws | Kind::Gcp | Kind::BareMetal));
    let mut seen = HashSet::new();
    for (index, pool) in config.compute.iter().enumerate() {
        let path = format!("compute[{index}]");
        let name = format!("{path}.name");
        report.require(&name, &pool.name, "the pool \"worker\"");
        report.one_of(&name, &pool.name, names);
        if names.contains(&pool.name.as_str()) && !seen.insert(&pool.name) {
            report.deny(
                name,
                format!("there is already a pool {}; merge the two", Quoted(&pool.name)),
            );
        }
        any_pool(&path, pool, kind, report);
        if let Some(kind) = single_architecture
            && architecture(pool) != architecture(&config.control_plane)
        {
            report.warn(
                format!("{path}.architecture"),
                format!("must match the control plane's on platform {kind}"),
            );
        }
    }
}

fn any_pool(path: &str, pool: &Pool, kind: Option<Kind>, report: &mut Report) {
    if pool.replicas.is_some_and(i64::is_negative) {
        report.deny(format!("{path}.replicas"), "must not be negative");
    }
    report.one_of(format!("{path}.hyperthreading"), &pool.hyperthreading, &["Enabled", "Disabled"]);
    let architectures: &[&str] = if kind == Some(Kind::Aws) {
        &["amd64", "arm64"]
    } else {
        &["amd64", "arm64", "s390x", "ppc64le"]
    };
    report.one_of(format!("{path}.architecture"), &pool.architecture, architectures);

    let Some(kind) = kind else { return };
    for other in Kind::ALL {
        // `none` and `external` have no pool settings, so the installer does not know them as keys here.
        let fits = other == kind
            || (kind, other) == (Kind::PowerVc, Kind::OpenStack)
            || matches!(other, Kind::None | Kind::External);
        if !fits
            && pool
                .platform
                .iter()
                .any(|(key, block)| block.is_some() && key.eq_ignore_ascii_case(other.key()))
        {
            report.deny(
                format!("{path}.platform.{other}"),
                format!("the cluster's platform is {kind}; remove this block"),
            );
        }
    }
}

fn room_for_nodes(config: &InstallConfig, networks: &Networks, report: &mut Report) {
    let has_workers = config.compute.iter().any(|pool| pool.name == "worker");
    let compute = config.compute.iter().map(|pool| {
        pool.replicas.unwrap_or(if pool.name == "edge" { 0 } else { DEFAULT_REPLICAS })
    });
    let others = [
        config.control_plane.replicas.unwrap_or(DEFAULT_REPLICAS),
        arbiters(config),
        if has_workers { 0 } else { DEFAULT_REPLICAS },
    ];
    let nodes: u128 =
        compute.chain(others).filter_map(|replicas| u128::try_from(replicas).ok()).sum();
    let room = [true, false].into_iter().filter_map(|ipv4| networks.node_capacity(ipv4)).min();
    if let Some(room) = room.filter(|&room| room < nodes) {
        let message =
            format!("has subnets for {room} of {nodes} nodes; widen it or raise hostPrefix");
        report.warn(Role::Cluster.field(), message);
    }
}

fn arbiters(config: &InstallConfig) -> i64 {
    config.arbiter.as_ref().and_then(|pool| pool.replicas).unwrap_or(0)
}

fn architecture(pool: &Pool) -> &str {
    if pool.architecture.is_empty() { "amd64" } else { &pool.architecture }
}
