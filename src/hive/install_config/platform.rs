//! The `platform` block of an install-config, as written.

use std::fmt;

use serde::Deserialize;

use super::document::Block;

/// A platform that the installer knows.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    Aws,
    Azure,
    BareMetal,
    External,
    Gcp,
    IbmCloud,
    None,
    Nutanix,
    OpenStack,
    Ovirt,
    PowerVc,
    PowerVs,
    VSphere,
}

impl Kind {
    pub const ALL: [Self; 13] = [
        Self::Aws,
        Self::Azure,
        Self::BareMetal,
        Self::External,
        Self::Gcp,
        Self::IbmCloud,
        Self::None,
        Self::Nutanix,
        Self::OpenStack,
        Self::Ovirt,
        Self::PowerVc,
        Self::PowerVs,
        Self::VSphere,
    ];

    /// Its key under `platform`.
    pub fn key(self) -> &'static str {
        match self {
            Self::Aws => "aws",
            Self::Azure => "azure",
            Self::BareMetal => "baremetal",
            Self::External => "external",
            Self::Gcp => "gcp",
            Self::IbmCloud => "ibmcloud",
            Self::None => "none",
            Self::Nutanix => "nutanix",
            Self::OpenStack => "openstack",
            Self::Ovirt => "ovirt",
            Self::PowerVc => "powervc",
            Self::PowerVs => "powervs",
            Self::VSphere => "vsphere",
        }
    }

    pub fn is_public_cloud(self) -> bool {
        matches!(self, Self::Aws | Self::Azure | Self::Gcp | Self::IbmCloud | Self::PowerVs)
    }
}

impl fmt::Display for Kind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.key())
    }
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Platform {
    pub aws: Option<Cloud>,
    pub azure: Option<Cloud>,
    pub gcp: Option<Cloud>,
    pub ibmcloud: Option<Cloud>,
    pub powervs: Option<Cloud>,
    pub baremetal: Option<OnPremises>,
    pub nutanix: Option<OnPremises>,
    pub openstack: Option<OnPremises>,
    pub powervc: Option<OnPremises>,
    pub vsphere: Option<OnPremises>,
    pub ovirt: Option<Ovirt>,
    pub external: Option<Block>,
    pub none: Option<Block>,
}

impl Platform {
    pub fn has(&self, kind: Kind) -> bool {
        match kind {
            Kind::Ovirt => self.ovirt.is_some(),
            Kind::External => self.external.is_some(),
            Kind::None => self.none.is_some(),
            _ => self.cloud(kind).is_some() || self.on_premises(kind).is_some(),
        }
    }

    /// Every platform that has a block. PowerVC is built on OpenStack and may have its block too.
    pub fn kinds(&self) -> Vec<Kind> {
        let implied = |kind| kind == Kind::OpenStack && self.powervc.is_some();
        Kind::ALL.into_iter().filter(|&kind| self.has(kind) && !implied(kind)).collect()
    }

    /// The platform, if there is exactly one. Checks that depend on it wait until there is.
    pub fn kind(&self) -> Option<Kind> {
        match self.kinds().as_slice() {
            [only] => Some(*only),
            _ => None,
        }
    }

    pub fn cloud(&self, kind: Kind) -> Option<&Cloud> {
        match kind {
            Kind::Aws => self.aws.as_ref(),
            Kind::Azure => self.azure.as_ref(),
            Kind::Gcp => self.gcp.as_ref(),
            Kind::IbmCloud => self.ibmcloud.as_ref(),
            Kind::PowerVs => self.powervs.as_ref(),
            _ => None,
        }
    }

    pub fn on_premises(&self, kind: Kind) -> Option<&OnPremises> {
        match kind {
            Kind::BareMetal => self.baremetal.as_ref(),
            Kind::Nutanix => self.nutanix.as_ref(),
            Kind::OpenStack => self.openstack.as_ref(),
            Kind::PowerVc => self.powervc.as_ref(),
            Kind::VSphere => self.vsphere.as_ref(),
            _ => None,
        }
    }
}

/// What the checks read from any public cloud's block.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Cloud {
    pub region: String,
    /// AWS and Azure.
    pub ip_family: String,
    /// Azure.
    #[serde(rename = "cloudName")]
    pub environment: String,
    /// Azure.
    pub base_domain_resource_group_name: String,
    /// GCP.
    pub network: String,
    /// GCP.
    pub compute_subnet: String,
    /// GCP.
    pub control_plane_subnet: String,
}

/// What the checks read from the block of any platform that has virtual IPs.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct OnPremises {
    #[serde(rename = "apiVIPs")]
    pub api_vips: Vec<String>,
    #[serde(rename = "ingressVIPs")]
    pub ingress_vips: Vec<String>,
    #[serde(rename = "apiVIP")]
    pub api_vip: String,
    #[serde(rename = "ingressVIP")]
    pub ingress_vip: String,
    pub load_balancer: LoadBalancer,
    /// vSphere.
    pub username: String,
    /// vSphere.
    pub password: String,
    /// vSphere.
    pub vcenters: Vec<VCenter>,
    /// Nutanix.
    pub prism_central: PrismCentral,
}

/// oVirt spells its virtual IPs differently.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Ovirt {
    pub api_vips: Vec<String>,
    pub ingress_vips: Vec<String>,
    pub api_vip: String,
    pub ingress_vip: String,
    #[serde(rename = "loadBalancer")]
    pub load_balancer: LoadBalancer,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct LoadBalancer {
    pub r#type: String,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct VCenter {
    pub user: String,
    pub password: String,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct PrismCentral {
    pub endpoint: Endpoint,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Endpoint {
    pub address: String,
    pub port: i32,
}
