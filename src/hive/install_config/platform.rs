//! Which platforms there are, and the `platform` blocks of an install-config and of its pools.

use std::fmt;

use serde::Deserialize;
use serde::de::IgnoredAny;

use super::field::{Field, Text, Texts, Unchecked};
use super::platforms::on_premises::{Endpoints, LoadBalancer};
use super::platforms::{aws, azure, baremetal, gcp, ibmcloud, nutanix, openstack, vsphere};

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

#[derive(Deserialize)]
pub struct Platform {
    pub aws: Option<aws::Aws>,
    pub azure: Option<azure::Azure>,
    pub gcp: Option<gcp::Gcp>,
    pub ibmcloud: Option<ibmcloud::IbmCloud>,
    pub baremetal: Option<baremetal::BareMetal>,
    pub nutanix: Option<nutanix::Nutanix>,
    pub openstack: Option<openstack::OpenStack>,
    pub vsphere: Option<vsphere::VSphere>,
    pub external: Option<External>,
    pub none: Option<Unchecked>,
    // Hive does not install on these three, so no more than their virtual IPs is checked.
    pub ovirt: Option<Ovirt>,
    pub powervc: Option<PowerVc>,
    pub powervs: Option<Unchecked>,
}

impl Platform {
    pub fn has(&self, kind: Kind) -> bool {
        match kind {
            Kind::Ovirt => self.ovirt.is_some(),
            Kind::PowerVs => self.powervs.is_some(),
            Kind::External => self.external.is_some(),
            Kind::None => self.none.is_some(),
            _ => self.region(kind).is_some() || self.endpoints(kind).is_some(),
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

    pub fn region(&self, kind: Kind) -> Option<&Text> {
        match kind {
            Kind::Aws => Some(&self.aws.as_ref()?.region),
            Kind::Azure => Some(&self.azure.as_ref()?.region),
            Kind::Gcp => Some(&self.gcp.as_ref()?.region),
            Kind::IbmCloud => Some(&self.ibmcloud.as_ref()?.region),
            _ => None,
        }
    }

    pub fn ip_family(&self) -> Option<&Text> {
        let of_aws = self.aws.as_ref().map(|aws| &aws.ip_family);
        of_aws.or(self.azure.as_ref().map(|azure| &azure.ip_family))
    }

    pub fn endpoints(&self, kind: Kind) -> Option<&Endpoints> {
        match kind {
            Kind::BareMetal => Some(&self.baremetal.as_ref()?.endpoints),
            Kind::Nutanix => Some(&self.nutanix.as_ref()?.endpoints),
            Kind::OpenStack => Some(&self.openstack.as_ref()?.endpoints),
            Kind::PowerVc => Some(&self.powervc.as_ref()?.endpoints),
            Kind::VSphere => Some(&self.vsphere.as_ref()?.endpoints),
            _ => None,
        }
    }
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct External {
    pub cloud_controller_manager: Text,
    _platform_name: String,
}

/// oVirt spells its virtual IPs differently.
#[derive(Deserialize)]
pub struct Ovirt {
    pub api_vips: Texts,
    pub ingress_vips: Texts,
    pub api_vip: Text,
    pub ingress_vip: Text,
    #[serde(rename = "loadBalancer")]
    pub load_balancer: Field<LoadBalancer>,
    #[serde(rename = "*")]
    _others: IgnoredAny,
}

#[derive(Deserialize)]
pub struct PowerVc {
    #[serde(rename = "..")]
    endpoints: Endpoints,
    #[serde(rename = "*")]
    _others: IgnoredAny,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct PoolPlatform {
    pub aws: Option<Field<aws::Pool>>,
    pub azure: Option<Field<azure::Pool>>,
    pub gcp: Option<Field<gcp::Pool>>,
    pub ibmcloud: Option<Field<ibmcloud::Pool>>,
    pub nutanix: Option<Field<nutanix::Pool>>,
    pub openstack: Option<Field<openstack::Pool>>,
    pub vsphere: Option<Field<vsphere::Pool>>,
    baremetal: Option<baremetal::Pool>,
    ovirt: Option<Unchecked>,
    powervc: Option<Unchecked>,
    powervs: Option<Unchecked>,
    // The installer does not know these two, but they say nothing wrong.
    _none: IgnoredAny,
    _external: IgnoredAny,
}

impl PoolPlatform {
    /// Every platform that has a block.
    pub fn kinds(&self) -> impl Iterator<Item = Kind> {
        let blocks = [
            (Kind::Aws, self.aws.is_some()),
            (Kind::Azure, self.azure.is_some()),
            (Kind::BareMetal, self.baremetal.is_some()),
            (Kind::Gcp, self.gcp.is_some()),
            (Kind::IbmCloud, self.ibmcloud.is_some()),
            (Kind::Nutanix, self.nutanix.is_some()),
            (Kind::OpenStack, self.openstack.is_some()),
            (Kind::Ovirt, self.ovirt.is_some()),
            (Kind::PowerVc, self.powervc.is_some()),
            (Kind::PowerVs, self.powervs.is_some()),
            (Kind::VSphere, self.vsphere.is_some()),
        ];
        blocks.into_iter().filter_map(|(kind, is_present)| is_present.then_some(kind))
    }
}
