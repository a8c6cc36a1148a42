//! The parts of an install-config that the checks read, as written.
//!
//! As in the installer, an empty string or a zero means "not set". Nothing here is `Debug`, since
//! the document holds passwords.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde::de::IgnoredAny;

use super::platform::Platform;

/// The types that name every key the installer knows, so that any other is probably a typo.
pub const COMPLETE_TYPES: [&str; 8] = [
    "InstallConfig",
    "Networking",
    "MachineNetwork",
    "ClusterNetwork",
    "OvnConfig",
    "OvnIpv4",
    "Proxy",
    "Pool",
];

/// A map whose contents are not checked.
#[derive(Default, Deserialize)]
pub struct Block {}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct InstallConfig {
    pub api_version: String,
    pub metadata: Metadata,
    pub base_domain: String,
    pub networking: Networking,
    pub control_plane: Pool,
    pub arbiter: Option<Pool>,
    pub compute: Vec<Pool>,
    pub platform: Platform,
    pub proxy: Option<Proxy>,
    pub ssh_key: String,
    pub fips: bool,
    pub additional_trust_bundle: String,
    pub additional_trust_bundle_policy: String,
    pub image_content_sources: Vec<MirrorSet>,
    pub image_digest_sources: Vec<MirrorSet>,
    pub publish: String,
    pub operator_publishing_strategy: Option<OperatorPublishing>,
    pub credentials_mode: String,
    pub feature_set: String,
    pub feature_gates: Vec<String>,
    #[serde(rename = "kind")]
    _kind: String,
    #[serde(rename = "pullSecret")]
    _pull_secret: String,
    #[serde(rename = "cpuPartitioningMode")]
    _cpu_partitioning_mode: String,
    #[serde(rename = "osImageStream")]
    _os_image_stream: String,
    #[serde(rename = "bootstrapInPlace")]
    _bootstrap_in_place: Block,
    #[serde(rename = "capabilities")]
    _capabilities: Block,
    #[serde(rename = "pki")]
    _pki: Block,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Metadata {
    pub name: String,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Networking {
    pub network_type: String,
    pub machine_network: Vec<MachineNetwork>,
    pub service_network: Vec<String>,
    pub cluster_network: Vec<ClusterNetwork>,
    #[serde(rename = "clusterNetworkMTU")]
    pub cluster_network_mtu: u32,
    pub ovn_kubernetes_config: Option<OvnConfig>,
    #[serde(rename = "type")]
    pub old_network_type: String,
    #[serde(rename = "machineCIDR")]
    pub old_machine_network: Option<String>,
    #[serde(rename = "serviceCIDR")]
    pub old_service_network: Option<String>,
    #[serde(rename = "clusterNetworks")]
    pub old_cluster_network: Vec<ClusterNetwork>,
}

impl Networking {
    /// The network plug-in, by either spelling or by default.
    pub fn plugin(&self) -> &str {
        [&self.network_type, &self.old_network_type]
            .into_iter()
            .find(|name| !name.is_empty())
            .map_or("OVNKubernetes", String::as_str)
    }

    pub fn is_ovn(&self) -> bool {
        self.plugin().eq_ignore_ascii_case("OVNKubernetes")
    }
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct MachineNetwork {
    pub cidr: String,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ClusterNetwork {
    pub cidr: String,
    pub host_prefix: i32,
    pub host_subnet_length: i32,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct OvnConfig {
    pub ipv4: OvnIpv4,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct OvnIpv4 {
    pub internal_join_subnet: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Pool {
    pub name: String,
    pub replicas: Option<i64>,
    pub platform: BTreeMap<String, Option<IgnoredAny>>,
    pub hyperthreading: String,
    pub architecture: String,
    pub fencing: Fencing,
    #[serde(rename = "diskSetup")]
    _disk_setup: Vec<Block>,
    #[serde(rename = "management")]
    _management: String,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Fencing {
    pub credentials: Vec<Block>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Proxy {
    #[serde(rename = "httpProxy")]
    pub http: String,
    #[serde(rename = "httpsProxy")]
    pub https: String,
    #[serde(rename = "noProxy")]
    pub bypass: String,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct MirrorSet {
    pub source: String,
    pub mirrors: Vec<String>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct OperatorPublishing {
    pub apiserver: String,
    pub ingress: String,
}
