//! What a platform's checks need to know of the rest of the install-config.

use ipnet::IpNet;

use crate::hive::install_config::field::{Field, Text, Texts};
use crate::hive::install_config::forms::{Faults, fault};

pub const IP_FAMILIES: &[&str] = &["IPv4", "DualStackIPv4Primary", "DualStackIPv6Primary"];
pub const SWITCH: &[&str] = &["Enabled", "Disabled"];

/// What Go's `strconv.ParseBool` takes.
pub const TRUE: [&str; 6] = ["1", "t", "T", "true", "TRUE", "True"];
pub const FALSE: [&str; 6] = ["0", "f", "F", "false", "FALSE", "False"];

pub struct Cluster<'a> {
    /// No ClusterDeployment goes with the file, so it may be for the agent-based installer.
    pub is_bare: bool,
    pub publish: &'a str,
    pub has_private_ingress: bool,
    pub credentials_mode: &'a str,
    /// `None` if one of them is malformed.
    pub machine_networks: Option<Vec<IpNet>>,
    pub replicas: Replicas,
    pub has_machine_api: bool,
    pub gates: Gates<'a>,
}

impl Cluster<'_> {
    /// `field` reaches into another account, for which no credentials can be minted.
    pub fn needs_given_credentials(&self, field: &Text) -> Faults {
        fault("credentialsMode", format!("must be Manual or Passthrough with {}", field.path))
            .when(field.is_set && !matches!(self.credentials_mode, "Manual" | "Passthrough"))
    }
}

pub fn is_dual_stack(ip_family: &Text) -> bool {
    ip_family.is("DualStackIPv4Primary") || ip_family.is("DualStackIPv6Primary")
}

/// How many machines there will be, after defaults.
#[derive(Clone, Copy)]
pub struct Replicas {
    pub control_plane: usize,
    pub arbiter: usize,
    pub compute: usize,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Role {
    ControlPlane,
    Arbiter,
    Worker,
    Edge,
    /// `defaultMachinePlatform`, which also applies to the control plane.
    Default,
}

impl Role {
    pub fn reaches_control_plane(self) -> bool {
        matches!(self, Self::ControlPlane | Self::Default)
    }
}

/// One pool's block for the platform.
pub struct Machines<'a, P> {
    pub role: Role,
    /// If the pool has none, this is `default` too.
    pub own: &'a Field<P>,
    pub default: &'a Field<P>,
    /// The `platformDiskID` of each entry of the pool's `diskSetup`, if its type is known.
    pub disk_ids: Vec<Option<&'a Text>>,
}

impl<'a, P> Machines<'a, P> {
    /// The pool's own setting, or else the one that it inherits.
    pub fn get<T>(&self, setting: impl Fn(&'a P) -> &'a Field<T>) -> &'a Field<T> {
        setting(self.own).or(setting(self.default))
    }
}

#[derive(Clone, Copy)]
pub struct Gates<'a> {
    pub feature_set: &'a Text,
    pub feature_gates: &'a Texts,
}

impl Gates<'_> {
    /// A field that is still a preview. It will not stay one, so this only warns.
    pub fn preview<T>(self, field: &Field<T>, gate: &str) -> Faults {
        let is_preview_set = self.feature_set.is("TechPreviewNoUpgrade")
            || self.feature_set.is("DevPreviewNoUpgrade");
        let message = format!(
            "needs the feature gate {gate} in recent releases; set featureSet: TechPreviewNoUpgrade"
        );
        fault(&field.path, message)
            .when(field.is_set && !is_preview_set && !self.lists(gate))
            .warn()
    }

    /// A field whose gate is on by default. A custom feature set has on only what it lists.
    pub fn released<T>(self, field: &Field<T>, gate: &str) -> Faults {
        let message =
            format!("with CustomNoUpgrade, recent releases need {gate}=true in featureGates");
        fault(&field.path, message)
            .when(field.is_set && self.feature_set.is("CustomNoUpgrade") && !self.lists(gate))
            .warn()
    }

    fn lists(self, gate: &str) -> bool {
        // Several times what OpenShift has. The list is read once for each gated field.
        const MAX_GATES: usize = 500;
        let entries = self.feature_gates.iter().take(MAX_GATES);
        let mut settings = entries.filter_map(|entry| entry.split_once('='));
        self.feature_set.is("CustomNoUpgrade")
            && settings.any(|(name, value)| name == gate && TRUE.contains(&value))
    }
}
