//! A ClusterDeployment: the request for one OpenShift cluster, and its progress.

use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::platform::Platform;
use super::{Condition, NameRef, keys, name_of, truthy};
use crate::config::hive::ClusterInstallKind;
use crate::model::resource::CLUSTER_DEPLOYMENTS;

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct ClusterDeployment {
    pub metadata: ObjectMeta,
    pub spec: Spec,
    pub status: Status,
}

impl k8s_openapi::Resource for ClusterDeployment {
    const API_VERSION: &str = "hive.openshift.io/v1";
    const GROUP: &str = CLUSTER_DEPLOYMENTS.group;
    const VERSION: &str = CLUSTER_DEPLOYMENTS.version;
    const KIND: &str = CLUSTER_DEPLOYMENTS.kind;
    const URL_PATH_SEGMENT: &str = CLUSTER_DEPLOYMENTS.plural;
    type Scope = k8s_openapi::NamespaceResourceScope;
}

impl k8s_openapi::Metadata for ClusterDeployment {
    type Ty = ObjectMeta;

    fn metadata(&self) -> &ObjectMeta {
        &self.metadata
    }

    fn metadata_mut(&mut self) -> &mut ObjectMeta {
        &mut self.metadata
    }
}

impl ClusterDeployment {
    pub fn name(&self) -> &str {
        self.metadata.name.as_deref().unwrap_or_default()
    }

    pub fn namespace(&self) -> &str {
        self.metadata.namespace.as_deref().unwrap_or_default()
    }

    pub fn label(&self, key: &str) -> Option<&str> {
        self.metadata.labels.as_ref()?.get(key).map(String::as_str)
    }

    pub fn annotation(&self, key: &str) -> Option<&str> {
        let annotations = self.metadata.annotations.as_ref()?;
        annotations.get(key).map(String::as_str)
    }

    /// Whether the annotation `key` is present and truthy.
    pub fn flag(&self, key: &str) -> bool {
        self.annotation(key).is_some_and(truthy)
    }

    /// The platform and region labels that are missing or wrong, with their right values.
    pub fn missing_labels(&self) -> impl Iterator<Item = (&'static str, &str)> {
        let platform = &self.spec.platform;
        let region = platform.region_label();
        [(keys::PLATFORM_LABEL, platform.label())]
            .into_iter()
            .chain(region.map(|region| (keys::REGION_LABEL, region)))
            .filter(|(key, value)| self.label(key).unwrap_or_default() != *value)
    }

    /// The name of the Secret that holds the install-config.
    pub fn install_config_secret(&self) -> Option<&str> {
        let provisioning = self.spec.provisioning.as_ref()?;
        name_of(provisioning.install_config_secret_ref.as_ref())
    }

    /// The release image, if it is given directly. It wins over [`Self::image_set`].
    pub fn release_image(&self) -> Option<&str> {
        let image = &self.spec.provisioning.as_ref()?.release_image;
        (!image.is_empty()).then_some(image)
    }

    /// The name of the ClusterImageSet that `spec.provisioning` refers to.
    pub fn image_set(&self) -> Option<&str> {
        name_of(self.spec.provisioning.as_ref()?.image_set_ref.as_ref())
    }
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Spec {
    pub cluster_name: String,
    pub base_domain: String,
    pub platform: Platform,
    pub pull_secret_ref: Option<NameRef>,
    pub preserve_on_delete: bool,
    pub ingress: Vec<Ingress>,
    pub certificate_bundles: Vec<CertificateBundle>,
    #[serde(rename = "manageDNS")]
    pub manage_dns: bool,
    pub cluster_metadata: Option<ClusterMetadata>,
    pub installed: bool,
    pub provisioning: Option<Provisioning>,
    pub cluster_install_ref: Option<ClusterInstallRef>,
    pub cluster_pool_ref: Option<ClusterPoolRef>,
    pub install_attempts_limit: Option<i64>,
    pub bound_service_account_signing_key_secret_ref: Option<NameRef>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Ingress {
    pub name: String,
    pub domain: String,
    pub serving_certificate: String,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct CertificateBundle {
    pub name: String,
    pub certificate_secret_ref: NameRef,
}

/// How to install the cluster with OpenShift's own installer.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Provisioning {
    pub install_config_secret_ref: Option<NameRef>,
    pub release_image: String,
    pub installer_image_override: String,
    pub image_set_ref: Option<NameRef>,
    pub manifests_config_map_ref: Option<NameRef>,
    pub manifests_secret_ref: Option<NameRef>,
    pub customization_ref: Option<NameRef>,
    pub ssh_private_key_secret_ref: Option<NameRef>,
    pub ssh_known_hosts: Vec<String>,
    /// Environment variables, passed to the installer pod as they are.
    pub installer_env: Vec<Value>,
}

/// An object of another controller that installs the cluster instead.
#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(default)]
pub struct ClusterInstallRef {
    pub group: String,
    pub version: String,
    pub kind: String,
    pub name: String,
}

impl ClusterInstallRef {
    pub fn is_of(&self, kind: &ClusterInstallKind) -> bool {
        self.group == kind.group && self.version == kind.version && self.kind == kind.kind
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ClusterPoolRef {
    pub namespace: String,
    pub pool_name: String,
    pub claim_name: String,
    pub cluster_deployment_customization: Option<NameRef>,
}

/// What identifies an installed, or half-installed, cluster.
#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ClusterMetadata {
    #[serde(rename = "clusterID")]
    pub cluster_id: String,
    #[serde(rename = "infraID")]
    pub infra_id: String,
    pub admin_kubeconfig_secret_ref: NameRef,
    pub admin_password_secret_ref: Option<NameRef>,
    #[serde(rename = "metadataJSONSecretRef")]
    pub metadata_json_secret_ref: Option<NameRef>,
    pub platform: Option<PlatformMetadata>,
}

/// What a deprovision must know. An empty string is an answer; `None` is "not known yet".
#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize, Serialize)]
#[serde(default)]
pub struct PlatformMetadata {
    pub aws: Option<AwsMetadata>,
    pub azure: Option<AzureMetadata>,
    pub gcp: Option<GcpMetadata>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub struct AwsMetadata {
    pub hosted_zone_role: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub struct AzureMetadata {
    pub resource_group_name: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize, Serialize)]
#[serde(default)]
pub struct GcpMetadata {
    #[serde(rename = "networkProjectID")]
    pub network_project_id: Option<String>,
}

impl ClusterMetadata {
    pub fn hosted_zone_role(&self) -> Option<&str> {
        let aws = self.platform.as_ref()?.aws.as_ref()?;
        aws.hosted_zone_role.as_deref()
    }

    pub fn resource_group_name(&self) -> Option<&str> {
        let azure = self.platform.as_ref()?.azure.as_ref()?;
        azure.resource_group_name.as_deref()
    }

    pub fn network_project_id(&self) -> Option<&str> {
        let gcp = self.platform.as_ref()?.gcp.as_ref()?;
        gcp.network_project_id.as_deref()
    }
}

/// The part of the status that the `hive` controller reads or writes.
#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Status {
    pub conditions: Vec<Condition>,
    pub install_restarts: i64,
    pub provision_ref: Option<NameRef>,
    pub installer_image: Option<String>,
    pub cli_image: Option<String>,
    pub install_started_timestamp: Option<Timestamp>,
    pub installed_timestamp: Option<Timestamp>,
    #[serde(rename = "apiURL")]
    pub api_url: Option<String>,
}
