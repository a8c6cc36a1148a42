//! A ClusterPool, which keeps clusters ready, and a MachinePool, which is part of one cluster.

use std::collections::BTreeMap;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use serde::Deserialize;
use serde::de::IgnoredAny;

use super::NameRef;
use super::platform::Platform;
use crate::model::quantity::Quantity;

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct ClusterPool {
    pub spec: ClusterPoolSpec,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ClusterPoolSpec {
    pub base_domain: String,
    pub platform: Platform,
    pub pull_secret_ref: Option<NameRef>,
    pub install_config_secret_template_ref: Option<NameRef>,
    pub inventory: Vec<IgnoredAny>,
    pub customization_ref: Option<NameRef>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct MachinePool {
    pub metadata: ObjectMeta,
    pub spec: MachinePoolSpec,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct MachinePoolSpec {
    pub cluster_deployment_ref: NameRef,
    pub name: String,
    pub replicas: Option<i64>,
    pub autoscaling: Option<Autoscaling>,
    pub platform: MachinePlatform,
    pub labels: BTreeMap<String, String>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Autoscaling {
    pub min_replicas: i64,
    pub max_replicas: i64,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct MachinePlatform {
    pub aws: Option<Machines>,
    pub azure: Option<Machines>,
    pub gcp: Option<Machines>,
    pub ibmcloud: Option<Machines>,
    pub nutanix: Option<Machines>,
    pub openstack: Option<Machines>,
    pub vsphere: Option<Machines>,
    /// Hive had it until 2025.
    pub ovirt: Option<IgnoredAny>,
}

/// What is read from any platform's block. Each has some of these.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Machines {
    pub r#type: String,
    pub flavor: String,
    pub zones: Vec<String>,
    pub root_volume: RootVolume,
    pub os_disk: OsDisk,
    pub cpus: i64,
    pub cores_per_socket: i64,
    #[serde(rename = "memoryMB")]
    pub memory_mb: i64,
    #[serde(rename = "memoryMiB")]
    pub memory_mib: i64,
    pub data_disks: Vec<DataDisk>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct RootVolume {
    pub r#type: String,
    pub size: i64,
    pub iops: i64,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct OsDisk {
    #[serde(rename = "diskSizeGB")]
    pub size: i64,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct DataDisk {
    pub disk_size: Option<Quantity>,
}
