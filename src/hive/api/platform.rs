//! Where a ClusterDeployment runs: `spec.platform`, and the labels that follow from it.

use std::collections::BTreeMap;

use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize};

use super::NameRef;

/// One block should be present; the schema allows any number.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct Platform {
    pub aws: Option<Aws>,
    pub azure: Option<Azure>,
    pub gcp: Option<Gcp>,
    pub openstack: Option<OpenStack>,
    pub vsphere: Option<VSphere>,
    pub baremetal: Option<BareMetal>,
    #[serde(rename = "agentBareMetal")]
    pub agent_bare_metal: Option<IgnoredAny>,
    pub ibmcloud: Option<IbmCloud>,
    pub none: Option<IgnoredAny>,
    pub nutanix: Option<Nutanix>,
}

/// One block of a [`Platform`].
#[derive(Clone, Copy, Debug)]
pub enum Provider<'a> {
    Aws(&'a Aws),
    Azure(&'a Azure),
    Gcp(&'a Gcp),
    OpenStack(&'a OpenStack),
    VSphere(&'a VSphere),
    BareMetal(&'a BareMetal),
    AgentBareMetal,
    IbmCloud(&'a IbmCloud),
    None,
    Nutanix(&'a Nutanix),
}

impl Platform {
    /// Every block that is present, in Hive's order of precedence.
    pub fn providers(&self) -> impl Iterator<Item = Provider<'_>> {
        [
            self.aws.as_ref().map(Provider::Aws),
            self.azure.as_ref().map(Provider::Azure),
            self.gcp.as_ref().map(Provider::Gcp),
            self.openstack.as_ref().map(Provider::OpenStack),
            self.vsphere.as_ref().map(Provider::VSphere),
            self.baremetal.as_ref().map(Provider::BareMetal),
            self.agent_bare_metal.map(|_| Provider::AgentBareMetal),
            self.ibmcloud.as_ref().map(Provider::IbmCloud),
            self.none.map(|_| Provider::None),
            self.nutanix.as_ref().map(Provider::Nutanix),
        ]
        .into_iter()
        .flatten()
    }

    /// The block that counts.
    pub fn provider(&self) -> Option<Provider<'_>> {
        self.providers().next()
    }

    /// The value of the platform label.
    pub fn label(&self) -> &'static str {
        match self.provider() {
            Some(Provider::AgentBareMetal) => "agent-baremetal",
            Some(Provider::None) => "none-platform",
            Some(provider) => provider.key(),
            None => "unknown",
        }
    }

    /// The value of the region label, on the platforms that get one.
    pub fn region_label(&self) -> Option<&str> {
        match self.provider() {
            Some(
                Provider::BareMetal(_)
                | Provider::AgentBareMetal
                | Provider::None
                | Provider::Nutanix(_),
            ) => None,
            provider => Some(provider.and_then(Provider::region).unwrap_or("unknown")),
        }
    }
}

impl<'a> Provider<'a> {
    /// The block's key under `spec.platform`.
    pub fn key(self) -> &'static str {
        match self {
            Self::Aws(_) => "aws",
            Self::Azure(_) => "azure",
            Self::Gcp(_) => "gcp",
            Self::OpenStack(_) => "openstack",
            Self::VSphere(_) => "vsphere",
            Self::BareMetal(_) => "baremetal",
            Self::AgentBareMetal => "agentBareMetal",
            Self::IbmCloud(_) => "ibmcloud",
            Self::None => "none",
            Self::Nutanix(_) => "nutanix",
        }
    }

    /// The region, on the clouds that have regions.
    pub fn region(self) -> Option<&'a str> {
        match self {
            Self::Aws(Aws { region, .. })
            | Self::Azure(Azure { region, .. })
            | Self::Gcp(Gcp { region, .. })
            | Self::IbmCloud(IbmCloud { region, .. }) => Some(region),
            _ => None,
        }
    }
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Aws {
    pub region: String,
    pub credentials_secret_ref: NameRef,
    pub credentials_assume_role: Option<AssumeRole>,
    pub private_link: Option<PrivateLink>,
    pub user_tags: BTreeMap<String, String>,
}

#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[serde(default)]
pub struct AssumeRole {
    #[serde(rename = "roleARN")]
    pub role_arn: String,
    #[serde(rename = "externalID", skip_serializing_if = "String::is_empty")]
    pub external_id: String,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct PrivateLink {
    pub enabled: bool,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Azure {
    pub region: String,
    pub credentials_secret_ref: NameRef,
    pub base_domain_resource_group_name: String,
    pub cloud_name: String,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Gcp {
    pub region: String,
    pub credentials_secret_ref: NameRef,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct IbmCloud {
    pub region: String,
    pub credentials_secret_ref: NameRef,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct OpenStack {
    pub cloud: String,
    pub credentials_secret_ref: NameRef,
    pub certificates_secret_ref: Option<NameRef>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct BareMetal {
    #[serde(rename = "libvirtSSHPrivateKeySecretRef")]
    pub libvirt_ssh_private_key_secret_ref: NameRef,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Nutanix {
    pub prism_central: PrismEndpoint,
    pub credentials_secret_ref: NameRef,
    pub certificates_secret_ref: NameRef,
}

#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[serde(default)]
pub struct PrismEndpoint {
    pub address: String,
    pub port: i64,
}

/// `infrastructure` replaces the fields from `v_center` on.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct VSphere {
    pub credentials_secret_ref: NameRef,
    pub certificates_secret_ref: NameRef,
    pub infrastructure: Option<Infrastructure>,
    pub v_center: String,
    pub datacenter: String,
    pub default_datastore: String,
    pub folder: String,
    pub cluster: String,
    pub network: String,
}

impl VSphere {
    /// The names of the vCenters, in either spelling.
    pub fn servers(&self) -> Vec<&str> {
        match &self.infrastructure {
            Some(Infrastructure { vcenters, .. }) if !vcenters.is_empty() => {
                vcenters.iter().map(|one| one.server.as_str()).collect()
            }
            _ => vec![&self.v_center],
        }
    }
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct Infrastructure {
    pub password: Password,
    pub vcenters: Vec<VCenter>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct VCenter {
    pub server: String,
    pub password: Password,
}

/// Whether a password was given. The password itself is not kept, so it cannot be printed.
#[derive(Clone, Copy, Debug, Default, Deserialize)]
#[serde(from = "serde_json::Value")]
pub struct Password {
    pub is_set: bool,
}

impl From<serde_json::Value> for Password {
    fn from(password: serde_json::Value) -> Self {
        let is_set = !password.is_null() && password != "";
        Self { is_set }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn each_platform_has_its_labels() {
        let cases = [
            ("aws", "aws", Some("north")),
            ("azure", "azure", Some("north")),
            ("gcp", "gcp", Some("north")),
            ("ibmcloud", "ibmcloud", Some("north")),
            ("openstack", "openstack", Some("unknown")),
            ("vsphere", "vsphere", Some("unknown")),
            ("baremetal", "baremetal", None),
            ("agentBareMetal", "agent-baremetal", None),
            ("none", "none-platform", None),
            ("nutanix", "nutanix", None),
            ("mainframe", "unknown", Some("unknown")),
        ];
        for (key, label, region) in cases {
            let platform = Platform::deserialize(json!({key: {"region": "north"}})).unwrap();
            assert_eq!((platform.label(), platform.region_label()), (label, region));
        }
    }
}
