//! What the rules know of the cluster.

use std::collections::BTreeSet;
use std::sync::Arc;

use crate::capacity::Ledger;
use crate::capacity::consumers::Pod;
use crate::capacity::demand::{Demand, Fresh};
use crate::hooks::{ClusterInfo, Digest, Source, SourceKind};
use crate::model::Key;
use crate::model::change::Table;
use crate::model::storage_class::{Class, in_effect};
use crate::signature;

/// Small indexes, each holding only the fields that rules read. Watches or files fill them.
#[derive(Debug, Default)]
pub struct Snapshot {
    /// The state comes from files, so it is complete and nothing is on its way into it.
    pub from_files: bool,
    pub classes: Table<Class>,
    /// Every Namespace, with its own default class if it has one.
    pub namespace_defaults: Table<Option<String>>,
    pub ledger: Ledger,
    pub cluster_info: ClusterInfo,
    /// The Nodes with a topology label of IBM's driver.
    pub ibm_topology_nodes: BTreeSet<Key>,
    /// What each workload that opts in to hooks refers to.
    pub hooked_deployments: Table<Vec<Source>>,
    pub hooked_daemon_sets: Table<Vec<Source>>,
    /// The ConfigMaps and Secrets that those workloads refer to.
    pub config_maps: Table<Arc<Digest>>,
    pub secrets: Table<Arc<Digest>>,
    /// The ConfigMap that `releaseVerification` names.
    pub verifiers: Table<signature::Loaded>,
}

impl Snapshot {
    pub fn of_files() -> Self {
        Self { from_files: true, ledger: Ledger::trusting(), ..Self::default() }
    }

    /// The class that a new claim in this namespace gets if it names none.
    pub fn default_for_namespace(&self, namespace: &str) -> Option<&str> {
        let own = self.namespace_defaults.get(&Key::cluster(namespace)).and_then(Option::as_deref);
        let own = own.filter(|name| self.classes.contains_key(&Key::cluster(*name)));
        own.or_else(|| in_effect(self.classes.values()).map(|class| class.name.as_str()))
    }

    /// The demand of a pod's claims, with those that name no class in the one that they will get.
    pub fn demand_of_pod<'a>(
        &'a self,
        namespace: &'a str,
        pod: &'a Pod,
        fresh: &'a Fresh,
    ) -> Demand<'a> {
        self.ledger.demand_of_pod(namespace, pod, fresh, self.default_for_namespace(namespace))
    }

    pub fn digest(&self, source: &Source) -> Option<&Arc<Digest>> {
        match source.kind {
            SourceKind::ConfigMap => self.config_maps.get(&source.key),
            SourceKind::Secret => self.secrets.get(&source.key),
        }
    }
}
