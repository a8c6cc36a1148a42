//! Nutanix.

use serde::Deserialize;

use super::cluster::{Cluster, Machines, Role};
use super::on_premises::Endpoints;
use crate::hive::install_config::field::{Field, List, Text, Texts};
use crate::hive::install_config::forms::{
    Faults, Names, at_most, each, either, fault, matches, needs, one_of_so_far, only_with, range,
    refers_to, required, spelt, table, unique,
};
use crate::hive::install_config::syntax::{HOST, Syntax};
use crate::model::quantity::Quantity;

static DOMAIN_NAME: Syntax = Syntax::pattern(
    "a name of lower-case letters, digits and -, with a letter or digit at each end",
    "[a-z0-9]([a-z0-9-]*[a-z0-9])?",
);
static QUANTITY: Syntax =
    Syntax::new("a quantity, such as 100Gi", |text| text.parse::<Quantity>().is_ok());
static DISK_SIZE: Syntax = Syntax::new("a size of 1Gi or more", |text| {
    text.parse().is_ok_and(|size: Quantity| size.bytes() >= 1 << 30)
});

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Nutanix {
    #[serde(rename = "..")]
    pub endpoints: Endpoints,
    pub prism_central: PrismCentral,
    pub default_machine_platform: Field<Pool>,
    prism_elements: List<PrismElement>,
    #[serde(rename = "subnetUUIDs")]
    subnets: Texts,
    failure_domains: List<FailureDomain>,
    #[serde(rename = "prismAPICallTimeout")]
    timeout: Field<i64>,
    #[serde(rename = "clusterOSImage")]
    _image: String,
    #[serde(rename = "preloadedOSImageName")]
    _preloaded_image: String,
}

#[derive(Deserialize)]
pub struct PrismCentral {
    pub endpoint: Endpoint,
    username: Text,
    password: Text,
}

#[derive(Deserialize)]
pub struct Endpoint {
    pub address: Text,
    pub port: Field<i32>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct PrismElement {
    uuid: Text,
    endpoint: Endpoint,
    _name: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct FailureDomain {
    name: Text,
    prism_element: PrismElement,
    #[serde(rename = "subnetUUIDs")]
    subnets: Texts,
    storage_containers: List<Reference>,
    data_source_images: List<Reference>,
}

#[derive(Deserialize)]
struct Reference {
    #[serde(rename = "referenceName")]
    alias: Text,
    uuid: Text,
    name: Text,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Pool {
    cpus: Field<i64>,
    cores_per_socket: Field<i64>,
    #[serde(rename = "memoryMiB")]
    memory: Field<i64>,
    os_disk: OsDisk,
    boot_type: Text,
    project: Field<Project>,
    gpus: List<Gpu>,
    data_disks: List<DataDisk>,
    failure_domains: Texts,
    _categories: Vec<Category>,
}

#[derive(Deserialize)]
struct OsDisk {
    #[serde(rename = "diskSizeGiB")]
    size: Field<i64>,
}

#[derive(Deserialize)]
struct Project {
    r#type: Text,
    uuid: Text,
    name: Text,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Category {
    _key: String,
    _value: String,
}

#[derive(Deserialize)]
struct Gpu {
    r#type: Text,
    #[serde(rename = "deviceID")]
    device_id: Field<i32>,
    name: Text,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct DataDisk {
    disk_size: Text,
    device_properties: Device,
    storage_config: StorageConfig,
    data_source_image: Field<Reference>,
}

#[derive(Deserialize)]
struct Device {
    #[serde(rename = "deviceType")]
    kind: Text,
    #[serde(rename = "adapterType")]
    adapter: Text,
    #[serde(rename = "deviceIndex")]
    index: Field<i32>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct StorageConfig {
    disk_mode: Text,
    storage_container: Field<Reference>,
}

pub fn check(nutanix: &Nutanix, pools: &[Machines<Pool>], cluster: &Cluster) -> Faults {
    let Nutanix {
        prism_central: central, prism_elements: elements, failure_domains: domains, ..
    } = nutanix;
    let names = Names::of(&domains.path, domains.iter().map(|domain| &domain.name));
    table([
        nutanix.endpoints.check(cluster),
        endpoint(&central.endpoint),
        table([&central.username, &central.password].map(|it| {
            fault(&it.path, "is required, unless Hive is to fill it in").when(!it.is_set)
        }))
        .when(cluster.is_bare)
        .warn(),
        required(elements, "the Prism Element to install on"),
        at_most(elements, 1).warn(),
        each(elements, |it| required(&it.uuid, "the Prism Element by its UUID")),
        each(elements, |it| endpoint(&it.endpoint)),
        subnets(&nutanix.subnets),
        range(&nutanix.timeout, 1..),
        each(domains, |it| failure_domain(it)),
        unique(domains.iter().map(|domain| &domain.name)).warn(),
        table(pools.iter().map(|pool| machine_pool(pool, &names))),
    ])
}

fn endpoint(Endpoint { address, port }: &Endpoint) -> Faults {
    table([
        spelt(address, &HOST),
        required(port, "the port, usually 9440").or(range(port, 1..=65_535)),
    ])
}

fn subnets(uuids: &Texts) -> Faults {
    let first = uuids.first().map(|first| required(first, "a subnet by its UUID"));
    table([
        required(uuids, "a subnet by its UUID"),
        table(first),
        at_most(uuids, 32).warn(),
        unique(uuids.iter()),
    ])
}

fn failure_domain(domain: &FailureDomain) -> Faults {
    let FailureDomain { name, storage_containers: containers, data_source_images: images, .. } =
        domain;
    let alias = |it: &Reference| required(&it.alias, "what machine pools will call it");
    // The installer is content with any name that has a valid one inside.
    let holds_a_name = name.contains(|c: char| c.is_ascii_lowercase() || c.is_ascii_digit());
    table([
        spelt(name, &DOMAIN_NAME).warn_if(holds_a_name),
        required(&domain.prism_element.uuid, "the Prism Element by its UUID"),
        subnets(&domain.subnets),
        each(containers, |it| table([alias(it), required(&it.uuid, "the container by its UUID")])),
        each(images, |it| table([alias(it), either(&it.uuid, &it.name)])),
    ])
}

/// The installer checks these only once it has reached Prism Central, so they only warn.
fn machine_pool(machines: &Machines<Pool>, domains: &Names) -> Faults {
    let pool = machines.own;
    let Pool { cpus, cores_per_socket, project, gpus, data_disks: disks, .. } = &**pool;
    let is_compute = machines.role != Role::ControlPlane;
    let once_online = table([
        table([cpus, cores_per_socket, &pool.memory, &pool.os_disk.size].map(|it| range(it, 0..))),
        range(cores_per_socket, ..=**cpus).when(**cpus > 0),
        one_of_so_far(&pool.boot_type, &["Legacy", "UEFI", "SecureBoot"]),
        needs(project, &project.r#type),
        one_of_so_far(&project.r#type, &["name", "uuid"]),
        needs(&project.r#type, &project.name).when(project.r#type.is("name")),
        needs(&project.r#type, &project.uuid).when(project.r#type.is("uuid")),
        each(&pool.failure_domains, |name| refers_to(name, domains)),
        only_with(gpus, is_compute, "compute pools"),
        each(gpus, |it| gpu(it)),
        only_with(disks, is_compute, "compute pools"),
        each(disks, |it| data_disk(it)),
    ]);
    // Hive cannot decode a malformed quantity.
    table([each(disks, |disk| matches(&disk.disk_size, &QUANTITY)), once_online.warn()])
}

fn gpu(Gpu { r#type: kind, device_id, name }: &Gpu) -> Faults {
    table([
        required(kind, "Name or DeviceID"),
        one_of_so_far(kind, &["Name", "DeviceID"]),
        needs(kind, name).when(kind.is("Name")),
        needs(kind, device_id).when(kind.is("DeviceID") && !device_id.is_written),
    ])
}

fn data_disk(disk: &DataDisk) -> Faults {
    let DataDisk { disk_size: size, device_properties: device, data_source_image: image, .. } =
        disk;
    let container = &disk.storage_config.storage_container;
    let adapters: &[_] = if device.kind.is("CDRom") {
        &["IDE", "SATA"]
    } else {
        &["SCSI", "IDE", "PCI", "SATA", "SPAPR"]
    };
    table([
        spelt(size, &DISK_SIZE).when(!size.is_set || QUANTITY.accepts(size)),
        one_of_so_far(&device.kind, &["Disk", "CDRom"]),
        one_of_so_far(&device.adapter, adapters),
        range(&device.index, 0..),
        one_of_so_far(&disk.storage_config.disk_mode, &["Standard", "Flash"]),
        either(&container.uuid, &container.alias).when(container.is_set),
        fault(&image.path, "needs referenceName, uuid or name; set one")
            .when(image.is_set && !image.alias.or(&image.uuid).or(&image.name).is_set),
    ])
}
