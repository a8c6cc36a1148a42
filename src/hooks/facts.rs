//! What the hooks need to know about the cluster: what it reports, unless configured otherwise.

use std::collections::BTreeSet;

use serde::Deserialize;

use super::tls::{ApiServer, TlsSettings};
use crate::config::cluster::{ClusterOverrides, LogLevel, Proxy, TlsProfile, Topology};
use crate::model::Key;
use crate::model::change::Change;
use crate::model::meta::{MetaOnly, null_as_default};

/// The labels that mark a control-plane Node.
pub const ROLE_LABELS: [&str; 2] =
    ["node-role.kubernetes.io/master", "node-role.kubernetes.io/control-plane"];

/// OpenShift's Proxy. Its `status` is the validated form of its `spec`.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct ProxyObject {
    #[serde(deserialize_with = "null_as_default")]
    status: ProxyStatus,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct ProxyStatus {
    #[serde(rename = "httpProxy")]
    http: String,
    #[serde(rename = "httpsProxy")]
    https: String,
    #[serde(rename = "noProxy")]
    except: String,
}

/// OpenShift's Infrastructure.
#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub struct Infrastructure {
    #[serde(deserialize_with = "null_as_default")]
    status: InfrastructureStatus,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct InfrastructureStatus {
    infrastructure_name: String,
    control_plane_topology: String,
}

/// The index of what the cluster says about itself.
#[derive(Debug, Default)]
pub struct ClusterInfo {
    infrastructure: Option<InfrastructureStatus>,
    proxy: Option<Proxy>,
    tls: Option<TlsSettings>,
    nodes: BTreeSet<Key>,
    control_plane_nodes: BTreeSet<Key>,
}

impl ClusterInfo {
    /// The name of each of OpenShift's cluster-wide settings.
    pub const SINGLETON: &str = "cluster";

    pub fn update_infrastructure(&mut self, change: Change<Infrastructure>) {
        update_singleton(&mut self.infrastructure, change.map(|object| object.status));
    }

    pub fn update_proxy(&mut self, change: Change<ProxyObject>) {
        let proxy = |ProxyObject { status: ProxyStatus { http, https, except } }| Proxy {
            http,
            https,
            except,
        };
        update_singleton(&mut self.proxy, change.map(proxy));
    }

    pub fn update_api_server(&mut self, change: Change<ApiServer>) {
        update_singleton(&mut self.tls, change.map(ApiServer::into_settings));
    }

    pub fn update_node(&mut self, change: Change<MetaOnly>) {
        let change = change
            .map(|node| ROLE_LABELS.iter().any(|role| node.metadata.labels.contains_key(*role)));
        change.fold_keys_into(&mut self.nodes);
        change
            .filter_map(|has_role| has_role.then_some(()))
            .fold_keys_into(&mut self.control_plane_nodes);
    }

    /// `None` if no such Node is known.
    pub fn node_count(&self, control_plane_only: bool) -> Option<usize> {
        let nodes = if control_plane_only { &self.control_plane_nodes } else { &self.nodes };
        (!nodes.is_empty()).then_some(nodes.len())
    }

    fn topology(&self) -> Option<Topology> {
        match self.infrastructure.as_ref().map_or("", |status| &status.control_plane_topology) {
            "HighlyAvailable" => Some(Topology::HighlyAvailable),
            "HighlyAvailableArbiter" => Some(Topology::HighlyAvailableArbiter),
            "DualReplica" => Some(Topology::DualReplica),
            "External" => Some(Topology::External),
            "" if self.nodes.is_empty() => None,
            "" if self.control_plane_nodes.is_empty() => Some(Topology::External),
            "" if self.control_plane_nodes.len() > 1 => Some(Topology::HighlyAvailable),
            // As in library-go, a topology that is newer than this code gets one replica.
            _ => Some(Topology::SingleReplica),
        }
    }
}

fn update_singleton<T>(slot: &mut Option<T>, change: Change<T>) {
    let singleton = Key::cluster(ClusterInfo::SINGLETON);
    match change {
        Change::Apply(key, value) if *key == singleton => *slot = Some(value),
        Change::Delete(key) if *key == singleton => *slot = None,
        Change::Retain(keep) if !keep(&singleton) => *slot = None,
        _ => {}
    }
}

/// The facts in force.
#[derive(Clone, Copy, Debug, Hash)]
pub struct Facts<'a> {
    pub id: Option<&'a str>,
    pub topology: Option<Topology>,
    pub proxy: Option<&'a Proxy>,
    pub tls: &'a TlsSettings,
    pub log_level: LogLevel,
}

impl<'a> Facts<'a> {
    pub fn new(reported: &'a ClusterInfo, overrides: &'a ClusterOverrides) -> Self {
        let reported_id =
            reported.infrastructure.as_ref().map(|status| status.infrastructure_name.as_str());
        let tls = overrides.tls_profile.map(TlsProfile::settings).or(reported.tls.as_ref());
        Self {
            id: overrides.id.as_deref().or(reported_id).filter(|id| !id.is_empty()),
            topology: overrides.topology.or_else(|| reported.topology()),
            proxy: overrides.proxy.as_ref().or(reported.proxy.as_ref()),
            tls: tls.unwrap_or_else(|| TlsProfile::Intermediate.settings()),
            log_level: overrides.log_level,
        }
    }
}
