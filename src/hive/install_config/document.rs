//! An install-config as written, but for its platforms' blocks.
//!
//! As in the installer, an empty string or a zero means "not set". Nothing here is `Debug`, since
//! the document holds passwords.

use serde::Deserialize;
use serde::de::IgnoredAny;

use super::field::{Field, List, Text, Texts};
use super::platform::{Platform, PoolPlatform};
use super::platforms::cluster::{Gates, Replicas};

const DEFAULT_REPLICAS: usize = 3;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct InstallConfig {
    pub api_version: Text,
    pub metadata: Metadata,
    pub base_domain: String,
    pub networking: Networking,
    pub control_plane: Field<Pool>,
    pub arbiter: Option<Field<Pool>>,
    pub compute: List<Pool>,
    pub platform: Platform,
    pub proxy: Option<Proxy>,
    pub ssh_key: String,
    pub fips: bool,
    pub additional_trust_bundle: String,
    pub additional_trust_bundle_policy: Text,
    pub image_content_sources: Vec<MirrorSet>,
    pub image_digest_sources: Vec<MirrorSet>,
    pub publish: Text,
    pub operator_publishing_strategy: Option<OperatorPublishing>,
    pub credentials_mode: Text,
    pub feature_set: Text,
    pub feature_gates: Texts,
    pub capabilities: Field<Capabilities>,
    pub cpu_partitioning_mode: Text,
    pub os_image_stream: Text,
    pub bootstrap_in_place: Field<BootstrapInPlace>,
    pub pki: Field<Pki>,
    _kind: String,
    _pull_secret: String,
}

impl InstallConfig {
    pub fn gates(&self) -> Gates<'_> {
        Gates { feature_set: &self.feature_set, feature_gates: &self.feature_gates }
    }

    /// If not, the installer adds the pool.
    pub fn lists_workers(&self) -> bool {
        self.compute.iter().any(|pool| pool.name.is("worker"))
    }

    pub fn replicas(&self) -> Replicas {
        let count = |pool: &Pool, default| {
            if pool.replicas.is_written {
                usize::try_from(*pool.replicas).unwrap_or(0)
            } else {
                default
            }
        };
        let compute = self
            .compute
            .iter()
            .map(|pool| count(pool, if pool.name.is("edge") { 0 } else { DEFAULT_REPLICAS }));
        let added = if self.lists_workers() { 0 } else { DEFAULT_REPLICAS };
        Replicas {
            control_plane: count(&self.control_plane, DEFAULT_REPLICAS),
            arbiter: self.arbiter.as_ref().map_or(0, |pool| count(pool, 0)),
            compute: compute.fold(added, usize::saturating_add),
        }
    }
}

#[derive(Deserialize)]
pub struct Metadata {
    pub name: String,
    #[serde(rename = "*")]
    _others: IgnoredAny,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Networking {
    pub network_type: String,
    pub machine_network: Vec<MachineNetwork>,
    pub service_network: Vec<String>,
    pub cluster_network: Vec<ClusterNetwork>,
    #[serde(rename = "clusterNetworkMTU")]
    pub cluster_network_mtu: Field<u32>,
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

#[derive(Deserialize)]
pub struct MachineNetwork {
    pub cidr: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ClusterNetwork {
    pub cidr: String,
    pub host_prefix: i32,
    pub host_subnet_length: i32,
}

#[derive(Deserialize)]
pub struct OvnConfig {
    pub ipv4: OvnIpv4,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct OvnIpv4 {
    pub internal_join_subnet: Option<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Pool {
    pub name: Text,
    pub replicas: Field<i64>,
    pub platform: Field<PoolPlatform>,
    pub hyperthreading: Text,
    pub architecture: Text,
    pub fencing: Field<Fencing>,
    pub disk_setup: List<Disk>,
    pub management: Text,
}

#[derive(Deserialize)]
pub struct Fencing {
    pub credentials: List<FencingCredential>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct FencingCredential {
    pub host_name: Text,
    pub mac_address: Text,
    pub username: Text,
    pub password: Text,
    pub address: Text,
    pub certificate_verification: Text,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Disk {
    pub r#type: Text,
    pub etcd: Field<DiskUse>,
    pub swap: Field<DiskUse>,
    pub user_defined: Field<DiskUse>,
}

impl Disk {
    /// The name of the platform's disk that this is about.
    pub fn id(&self) -> Option<&Text> {
        let uses =
            [("etcd", &self.etcd), ("swap", &self.swap), ("user-defined", &self.user_defined)];
        uses.into_iter().find(|(kind, _)| self.r#type.is(kind)).map(|(_, block)| &block.id)
    }
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct DiskUse {
    #[serde(rename = "platformDiskID")]
    pub id: Text,
    _mount_path: String,
}

#[derive(Deserialize)]
pub struct Proxy {
    #[serde(rename = "httpProxy")]
    pub http: String,
    #[serde(rename = "httpsProxy")]
    pub https: String,
    #[serde(rename = "noProxy")]
    pub bypass: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct MirrorSet {
    pub source: String,
    pub mirrors: Vec<String>,
    pub source_policy: Text,
}

#[derive(Deserialize)]
pub struct OperatorPublishing {
    pub apiserver: Text,
    pub ingress: Text,
}

#[derive(Deserialize)]
pub struct Capabilities {
    #[serde(rename = "baselineCapabilitySet")]
    pub baseline: Text,
    #[serde(rename = "additionalEnabledCapabilities")]
    pub additional: Texts,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct BootstrapInPlace {
    _installation_disk: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Pki {
    pub signer_certificates: Certificates,
}

#[derive(Deserialize)]
pub struct Certificates {
    pub key: SignerKey,
}

#[derive(Deserialize)]
pub struct SignerKey {
    pub algorithm: Text,
    pub rsa: Field<Rsa>,
    pub ecdsa: Field<Ecdsa>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Rsa {
    pub key_size: Field<i32>,
}

#[derive(Deserialize)]
pub struct Ecdsa {
    pub curve: Text,
}
