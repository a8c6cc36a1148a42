//! vSphere's machine pools.

use serde::Deserialize;

use super::failure_domain;
use crate::hive::dns;
use crate::hive::install_config::field::{Field, List, Text, Texts};
use crate::hive::install_config::forms::{
    Faults, Names, at_most, each, fault, one_of_so_far, range, required, spelt, table, unique,
};
use crate::hive::install_config::platforms::cluster::{Cluster, Machines, Role};
use crate::hive::install_config::syntax::Syntax;

/// Of both `cpus` and `coresPerSocket`.
const DEFAULT_CORES: i32 = 4;

static ZONE: Syntax =
    Syntax::new("a DNS name of up to 54 characters, with a letter first", |text| {
        text.len() <= 54
            && text.starts_with(|c: char| c.is_ascii_lowercase())
            && dns::is_subdomain(text)
    });
static DISK_NAME: Syntax = Syntax::pattern(
    "a name of up to 80 letters, digits, _ and -, with a letter or digit at each end",
    r"[a-zA-Z0-9]([\w-]{0,78}[a-zA-Z0-9])?",
);

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Pool {
    cpus: Field<i32>,
    cores_per_socket: Field<i32>,
    #[serde(rename = "memoryMB")]
    memory: Field<i64>,
    os_disk: OsDisk,
    data_disks: List<DataDisk>,
    zones: Texts,
}

#[derive(Deserialize)]
struct OsDisk {
    #[serde(rename = "diskSizeGB")]
    size: Field<i32>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct DataDisk {
    name: Text,
    #[serde(rename = "sizeGiB")]
    size: Field<i32>,
    provisioning_mode: Text,
}

pub fn check(machines: &Machines<Pool>, domains: &Names, cluster: &Cluster) -> Faults {
    let pool = machines.own;
    let Pool { cpus, cores_per_socket, data_disks: disks, zones, .. } = &**pool;
    let or_default = |count: &Field<i32>| if **count > 0 { **count } else { DEFAULT_CORES };
    let (total, per_socket) = (or_default(cpus), or_default(cores_per_socket));
    let uneven = format!(
        "{total} is no multiple of coresPerSocket, {per_socket}; change one (each is {DEFAULT_CORES} by default)"
    );
    let zone = |it: &Text| failure_domain::named_by(it, domains).or(spelt(it, &ZONE));
    table([
        range(cpus, 0..),
        range(cores_per_socket, 0..),
        range(&pool.memory, 0..),
        range(&pool.os_disk.size, 0..),
        // The defaults have changed between releases.
        fault(&cpus.path, uneven)
            .when(total % per_socket != 0)
            .warn_if(!cpus.is_set || !cores_per_socket.is_set),
        cluster.gates.released(disks, "VSphereMultiDisk"),
        at_most(disks, 29),
        each(disks, |disk| {
            table([
                spelt(&disk.name, &DISK_NAME),
                required(&disk.size, "its size").or(range(&disk.size, 1..=16_384).warn()),
                one_of_so_far(&disk.provisioning_mode, &["Thin", "Thick", "EagerlyZeroed"]),
            ])
        }),
        each(zones, zone),
        unique(zones.iter()).warn(),
    ])
    // The installer does not look at the default until it makes the machines.
    .warn_if(machines.role == Role::Default || std::ptr::eq(machines.own, machines.default))
}
