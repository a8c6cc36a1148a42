//! The objects around a ClusterDeployment, which share one shape: metadata, a spec, conditions.

use std::collections::BTreeMap;

use base64::prelude::{BASE64_STANDARD, Engine};
use k8s_openapi::ByteString;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use serde::Deserialize;
use serde::de::IgnoredAny;

use super::cluster_deployment::ClusterMetadata;
use super::{Condition, ConditionStatus, NameRef};

/// Any object. It may be a Secret, so it cannot be printed.
#[derive(Clone, Default, Deserialize)]
#[serde(default)]
pub struct Object<Spec: Default = IgnoredAny> {
    pub metadata: ObjectMeta,
    pub spec: Spec,
    pub status: ObjectStatus,
    pub data: BTreeMap<String, String>,
}

impl<Spec: Default> Object<Spec> {
    pub fn name(&self) -> &str {
        self.metadata.name.as_deref().unwrap_or_default()
    }

    pub fn is_terminating(&self) -> bool {
        self.metadata.deletion_timestamp.is_some()
    }

    pub fn condition(&self, kind: &str) -> Option<&Condition> {
        self.status.conditions.iter().find(|c| c.kind == kind)
    }

    /// The condition `kind`, if it is true.
    pub fn holds(&self, kind: &str) -> Option<&Condition> {
        self.condition(kind).filter(|condition| condition.status == ConditionStatus::True)
    }

    /// One value of a Secret, decoded.
    pub fn secret_value(&self, key: &str) -> Option<Vec<u8>> {
        BASE64_STANDARD.decode(self.data.get(key)?).ok()
    }
}

#[derive(Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ObjectStatus {
    pub conditions: Vec<Condition>,
    /// Of a ClusterDeprovision.
    pub completed: bool,
    /// Of a ClusterInstall.
    pub install_restarts: i64,
    /// Of a ClusterDeploymentCustomization.
    pub cluster_deployment_ref: Option<NameRef>,
}

/// A ClusterProvision: one attempt to install a cluster.
pub type Provision = Object<ProvisionSpec>;

#[derive(Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ProvisionSpec {
    pub attempt: i64,
    pub stage: Stage,
    #[serde(rename = "clusterID")]
    pub cluster_id: Option<String>,
    #[serde(rename = "infraID")]
    pub infra_id: Option<String>,
    #[serde(rename = "metadataJSON")]
    pub metadata_json: ByteString,
    pub admin_kubeconfig_secret_ref: Option<NameRef>,
    pub admin_password_secret_ref: Option<NameRef>,
    #[serde(rename = "prevClusterID")]
    pub prev_cluster_id: Option<String>,
    #[serde(rename = "prevInfraID")]
    pub prev_infra_id: Option<String>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Stage {
    Initializing,
    Provisioning,
    Complete,
    Failed,
    #[default]
    #[serde(other)]
    Unknown,
}

/// A ClusterDeprovision: the request to destroy a cluster's cloud resources.
pub type Deprovision = Object<DeprovisionSpec>;

#[derive(Clone, Default, Deserialize)]
#[serde(default)]
pub struct DeprovisionSpec {
    #[serde(rename = "infraID")]
    pub infra_id: String,
}

/// Any implementation of Hive's ClusterInstall contract.
pub type ClusterInstall = Object<ClusterInstallSpec>;

#[derive(Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ClusterInstallSpec {
    pub image_set_ref: Option<NameRef>,
    pub cluster_metadata: Option<ClusterMetadata>,
}

/// A DNSZone.
pub type Zone = Object<ZoneSpec>;

#[derive(Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ZoneSpec {
    pub preserve_on_delete: bool,
}
