//! The DNS domain of each of a hub's clusters.

use std::collections::{BTreeMap, BTreeSet};

use serde::Deserialize;

use super::Key;
use super::change::{Change, Table};
use super::meta::null_as_default;

/// What the index reads of a ClusterDeployment.
#[derive(Deserialize)]
pub struct Named {
    #[serde(default, deserialize_with = "null_as_default")]
    spec: Names,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Names {
    cluster_name: Option<String>,
    base_domain: Option<String>,
}

impl Named {
    /// `NAME.BASE`, in one spelling.
    pub fn domain(&self) -> Option<String> {
        let (name, base) = (self.spec.cluster_name.as_ref()?, self.spec.base_domain.as_ref()?);
        Some(format!("{name}.{}", base.trim_end_matches('.')).to_lowercase())
    }
}

#[derive(Debug, Default)]
pub struct ClusterDomains {
    domains: Table<String>,
    holders: BTreeMap<String, BTreeSet<Key>>,
}

impl ClusterDomains {
    pub fn fold(&mut self, change: Change<Named>) {
        match change.filter_map(|cluster| cluster.domain()) {
            Change::Apply(key, domain) => {
                self.remove(key);
                self.holders.entry(domain.clone()).or_default().insert(key.clone());
                self.domains.insert(key.clone(), domain);
            }
            Change::Delete(key) => self.remove(key),
            Change::Retain(test) => {
                let gone: Vec<_> = self.domains.keys().filter(|key| !test(key)).cloned().collect();
                for key in &gone {
                    self.remove(key);
                }
            }
        }
    }

    fn remove(&mut self, key: &Key) {
        if let Some(domain) = self.domains.remove(key)
            && let Some(holders) = self.holders.get_mut(&domain)
            && holders.remove(key)
            && holders.is_empty()
        {
            self.holders.remove(&domain);
        }
    }

    /// Another ClusterDeployment with this domain, from the same namespace if there is one.
    pub fn other_than(&self, key: &Key, domain: &str) -> Option<&Key> {
        let holders = self.holders.get(domain)?;
        let from_here = holders.range(Key::new(&key.namespace, "")..);
        let neighbours = from_here.take_while(|other| other.namespace == key.namespace);
        neighbours.chain(holders).find(|other| *other != key)
    }
}
