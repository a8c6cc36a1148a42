//! The `cluster` block: facts about the cluster, in place of those that it reports.

use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// Each key overrides what the cluster reports.
#[derive(Clone, Debug, Default, Hash, Deserialize)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
pub struct ClusterOverrides {
    pub id: Option<String>,
    pub topology: Option<Topology>,
    pub tls_profile: Option<TlsProfile>,
    pub log_level: LogLevel,
    pub proxy: Option<Proxy>,
}

/// The named profiles, from the most lenient to the strictest.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Deserialize)]
pub enum TlsProfile {
    Old,
    Intermediate,
    Modern,
}

/// The shape of the control plane, in OpenShift's terms.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Deserialize)]
pub enum Topology {
    HighlyAvailable,
    HighlyAvailableArbiter,
    DualReplica,
    SingleReplica,
    External,
}

/// How much a driver logs.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Deserialize, Serialize, JsonSchema)]
pub enum LogLevel {
    #[default]
    Normal,
    Debug,
    Trace,
    TraceAll,
}

impl LogLevel {
    /// The value of klog's `--v`.
    pub fn verbosity(self) -> &'static str {
        match self {
            Self::Normal => "2",
            Self::Debug => "4",
            Self::Trace => "6",
            Self::TraceAll => "8",
        }
    }
}

/// The cluster's proxy. An empty value is not set.
#[derive(Clone, Default, PartialEq, Eq, Hash, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Proxy {
    #[serde(rename = "httpProxy")]
    pub http: String,
    #[serde(rename = "httpsProxy")]
    pub https: String,
    #[serde(rename = "noProxy")]
    pub except: String,
}

/// A proxy URL may hold a password.
impl fmt::Debug for Proxy {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Proxy").finish_non_exhaustive()
    }
}
