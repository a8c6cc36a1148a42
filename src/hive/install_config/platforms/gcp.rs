//! Google Cloud.

use serde::Deserialize;

use super::cluster::{Cluster, Machines, Role, SWITCH};
use crate::hive::install_config::field::{Field, List, Text, Texts};
use crate::hive::install_config::forms::{
    Faults, at_most, each, excludes, fault, known_region, needs, one_of_so_far, range, required,
    spelt, table, zones_in,
};
use crate::hive::install_config::syntax::Syntax;

const REGIONS: &str = "africa-south1 asia-east1 asia-east2 asia-northeast1 asia-northeast2 \
    asia-northeast3 asia-south1 asia-south2 asia-southeast1 asia-southeast2 australia-southeast1 \
    australia-southeast2 europe-central2 europe-north1 europe-north2 europe-southwest1 europe-west1 \
    europe-west2 europe-west3 europe-west4 europe-west6 europe-west8 europe-west9 europe-west10 \
    europe-west12 me-central1 me-central2 me-west1 northamerica-northeast1 northamerica-northeast2 \
    northamerica-south1 southamerica-east1 southamerica-west1 us-central1 us-east1 us-east4 us-east5 \
    us-south1 us-west1 us-west2 us-west3 us-west4";
const DISK_TYPES: [&str; 4] = ["hyperdisk-balanced", "pd-balanced", "pd-ssd", "pd-standard"];
const CONFIDENTIAL_COMPUTE: [&str; 5] = [
    "Disabled",
    "Enabled",
    "AMDEncryptedVirtualization",
    "AMDEncryptedVirtualizationNestedPaging",
    "IntelTrustedDomainExtensions",
];
/// How the ID of a project in the European sovereign cloud starts.
const SOVEREIGN: &str = "eu0:";

static LABEL_KEY: Syntax = Syntax::pattern(
    "a label key: up to 63 lower-case letters, digits, _ and -, with a letter first",
    "[a-z][a-z0-9_-]{0,62}",
);
static LABEL_VALUE: Syntax = Syntax::pattern(
    "a label value: up to 63 lower-case letters, digits, _ and -",
    "[a-z0-9_-]{1,63}",
);
static NETWORK_TAG: Syntax = Syntax::pattern(
    "a network tag: up to 63 lower-case letters, digits and -, from a letter to a letter or digit",
    "[a-z]([a-z0-9-]{0,61}[a-z0-9])?",
);

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Gcp {
    pub region: Text,
    pub default_machine_platform: Field<Pool>,
    #[serde(rename = "projectID")]
    project: Text,
    network: Text,
    #[serde(rename = "networkProjectID")]
    network_project: Text,
    control_plane_subnet: Text,
    compute_subnet: Text,
    user_labels: List<Label>,
    #[serde(rename = "userProvisionedDNS")]
    user_provisioned_dns: Text,
    endpoint: Field<Endpoint>,
    dns: Dns,
    firewall_rules_management: Text,
    _user_tags: Vec<Tag>,
}

#[derive(Deserialize)]
struct Label {
    key: Text,
    value: Text,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Tag {
    #[serde(rename = "parentID")]
    _parent: String,
    _key: String,
    _value: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Endpoint {
    name: Text,
    _cluster_use_only: bool,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Dns {
    private_zone: Field<DnsZone>,
}

#[derive(Deserialize)]
struct DnsZone {
    name: Text,
    #[serde(rename = "projectID")]
    _project: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Pool {
    zones: Texts,
    os_disk: OsDisk,
    os_image: Field<OsImage>,
    tags: Texts,
    secure_boot: Text,
    on_host_maintenance: Text,
    confidential_compute: Text,
    _type: String,
    _service_account: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct OsDisk {
    disk_type: Text,
    #[serde(rename = "diskSizeGB")]
    size: Field<i64>,
    _encryption_key: EncryptionKey,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct EncryptionKey {
    _kms_key: KmsKey,
    _kms_key_service_account: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct KmsKey {
    _name: String,
    _key_ring: String,
    #[serde(rename = "projectID")]
    _project: String,
    _location: String,
}

#[derive(Deserialize)]
struct OsImage {
    name: Text,
    project: Text,
}

pub fn check(gcp: &Gcp, pools: &[Machines<Pool>], cluster: &Cluster) -> Faults {
    let (zone, own_dns) = (&gcp.dns.private_zone, &gcp.user_provisioned_dns);
    let existing = [&gcp.network, &gcp.compute_subnet, &gcp.control_plane_subnet];
    let together = "network, computeSubnet and controlPlaneSubnet together, or none of them";
    table([
        required(&gcp.region, "the region to install in"),
        known_region(&gcp.region, REGIONS).when(!gcp.project.starts_with(SOVEREIGN)),
        table(existing.map(|field| required(field, together)))
            .when(existing.iter().any(|field| field.is_set))
            .or(needs(&gcp.network_project, &gcp.network))
            .or(needs(&gcp.endpoint, &gcp.network)),
        cluster.needs_given_credentials(&gcp.network_project).warn(),
        needs(zone, &gcp.network_project).warn(),
        needs(zone, &zone.name),
        needs(&gcp.endpoint, &gcp.endpoint.name),
        one_of_so_far(own_dns, SWITCH).warn(),
        excludes(own_dns, &gcp.endpoint).when(own_dns.is("Enabled")).warn(),
        one_of_so_far(&gcp.firewall_rules_management, &["Managed", "Unmanaged"]),
        at_most(&gcp.user_labels, 32).warn(),
        each(&gcp.user_labels, |it| label(it)),
        table(pools.iter().map(|pool| machine_pool(gcp, pool))),
    ])
}

fn label(Label { key, value }: &Label) -> Faults {
    table([
        spelt(key, &LABEL_KEY),
        fault(
            &key.path,
            "starts with kubernetes-io or openshift-io, which are reserved; rename it",
        )
        .when(key.starts_with("kubernetes-io") || key.starts_with("openshift-io")),
        spelt(value, &LABEL_VALUE),
    ])
}

fn machine_pool(gcp: &Gcp, machines: &Machines<Pool>) -> Faults {
    let pool = machines.own;
    let OsDisk { disk_type, size, .. } = &pool.os_disk;
    let image = machines.get(|pool| &pool.os_image);
    table([
        zones_in(&pool.zones, &gcp.region),
        // The installer passes over a negative size, except in the default.
        range(size, 16..=65_536).when(size.is_set).warn_if(**size < 0),
        one_of_so_far(disk_type, &DISK_TYPES),
        fault(&disk_type.path, "pd-standard is too slow for the control plane; use pd-ssd")
            .when(disk_type.is("pd-standard") && machines.role.reaches_control_plane()),
        each(&pool.tags, |tag| spelt(tag, &NETWORK_TAG)),
        one_of_so_far(&pool.secure_boot, SWITCH).warn(),
        one_of_so_far(&pool.on_host_maintenance, &["Migrate", "Terminate"]).warn(),
        one_of_so_far(&pool.confidential_compute, &CONFIDENTIAL_COMPUTE).warn(),
        table(
            [&image.name, &image.project]
                .map(|it| required(it, "your own image in a sovereign cloud")),
        )
        .when(gcp.project.starts_with(SOVEREIGN) && machines.role != Role::Default)
        .warn(),
    ])
}
