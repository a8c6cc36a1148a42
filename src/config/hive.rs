//! The `hive` block of the configuration: what a HiveConfig tells Hive.

use std::collections::BTreeMap;

use k8s_openapi::api::core::v1::Toleration;
use serde::Deserialize;

/// A list that is absent is not configured, and the check that needs it is skipped. An empty
/// list allows nothing.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
pub struct Hive {
    /// The domains under which `manageDNS` may be used.
    pub managed_domains: Option<Vec<String>>,
    /// The regions of the AWS PrivateLink endpoint VPC inventory.
    pub private_link_regions: Option<Vec<String>>,
    /// The kinds that `clusterInstallRef` may name.
    pub cluster_install_kinds: Option<Vec<ClusterInstallKind>>,

    /// Hive's image, for the pods that the controller describes.
    pub image: Option<String>,
    /// A pull secret, in Plimsoll's namespace, that is merged into every cluster's own.
    pub global_pull_secret: Option<String>,
    /// A Secret, in Plimsoll's namespace, that is needed to pull Hive's image.
    pub image_pull_secret: Option<String>,
    /// A Secret, in Plimsoll's namespace, with the AWS profile that assumes clusters' roles.
    pub aws_service_provider_secret: Option<String>,
    /// PEM certificates that are added to each cluster's admin kubeconfig.
    pub additional_ca: Option<String>,
    /// Where the image-set Job may run.
    pub node_selector: BTreeMap<String, String>,
    /// The taints that the image-set Job tolerates.
    pub tolerations: Vec<Toleration>,
    /// Whether a cluster gets the `protected-delete` annotation once it is installed.
    pub protect_installed: bool,
    /// The only failure reasons after which an install is tried again.
    pub retry_reasons: Option<Vec<String>>,
}

/// An implementation of Hive's ClusterInstall contract.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct ClusterInstallKind {
    pub group: String,
    pub version: String,
    pub kind: String,
    /// Whether the implementation does without the installer and CLI images.
    #[serde(default)]
    pub skip_image_set_job: bool,
}
