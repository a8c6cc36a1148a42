//! Which nodes reach which pools.
//!
//! Both sides are indexed by label, so a change costs about as much as the links that it makes or
//! breaks, however large the cluster.

use std::cmp::Reverse;
use std::collections::{BTreeSet, HashMap};
use std::fmt;
use std::sync::Arc;

use super::book;
use super::constraints::{NodeSelector, NodeTraits};
use super::multimap::MultiMap;
use super::storage::{Node, Published};
use crate::model::Key;
use crate::model::quantity::Quantity;
use crate::model::selector::{Label, Selector};

pub type PoolId = Arc<Key>;
type NodeName = Arc<str>;

/// One CSIStorageCapacity and the nodes that reach it.
#[derive(Debug)]
pub struct Pool {
    pub key: PoolId,
    pub published: Published,
    pub nodes: BTreeSet<NodeName>,
    /// The name of its book of reservations.
    pub book: String,
    /// The label that it is filed under in [`Topology::pools_by_anchor`].
    anchor: Option<Label>,
}

impl Pool {
    /// Its nodes, as a selector or in words.
    pub fn reach(&self) -> String {
        match &self.published.topology {
            None => "no node".to_owned(),
            Some(selector) if *selector == Selector::default() => "every node".to_owned(),
            Some(selector) => selector.to_string(),
        }
    }

    /// Its places in the orders by free space and by volume limit, highest first. A figure that is
    /// unset limits nothing.
    fn ranks(&self) -> [Rank; 2] {
        let free = if self.published.is_thin() { None } else { self.published.reading.free };
        [free, self.published.volume_limit]
            .map(|figure| (Reverse(figure.unwrap_or(Quantity::MAX)), self.key.clone()))
    }
}

impl fmt::Display for Pool {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} ({})", self.key, self.reach())
    }
}

type Rank = (Reverse<Quantity>, PoolId);

#[derive(Debug)]
struct Member {
    traits: NodeTraits,
    pools: Vec<PoolId>,
}

impl Member {
    fn is_selected_by(&self, selector: &Selector) -> bool {
        selector.matches(|key| self.traits.label(key))
    }
}

/// Nodes, pools and the links between them.
#[derive(Debug, Default)]
pub struct Topology {
    nodes: HashMap<NodeName, Member>,
    pools: HashMap<PoolId, Box<Pool>>,
    nodes_by_label: MultiMap<Arc<Label>, NodeName>,
    /// Each pool under one label that its nodes must have, or under `None` if there is no such.
    pools_by_anchor: MultiMap<Option<Label>, PoolId>,
    /// By class. These two leave out the pools that have no selector, and so can hold nothing.
    pools_by_free: MultiMap<String, Rank>,
    pools_by_volume_limit: MultiMap<String, Rank>,
}

impl Topology {
    pub fn pool(&self, key: &Key) -> Option<&Pool> {
        self.pools.get(key).map(AsRef::as_ref)
    }

    pub fn pools(&self) -> impl Iterator<Item = &Pool> {
        self.pools.values().map(AsRef::as_ref)
    }

    pub fn node_names(&self) -> impl Iterator<Item = &str> {
        self.nodes.keys().map(AsRef::as_ref)
    }

    pub fn node(&self, name: &str) -> Option<&NodeTraits> {
        self.nodes.get(name).map(|member| &member.traits)
    }

    pub fn selected_by<'a>(&'a self, selector: &'a NodeSelector) -> impl Iterator<Item = &'a str> {
        let rarest = selector.required_labels().min_by_key(|it| self.nodes_by_label.count(it));
        let all = rarest.is_none().then(|| self.nodes.keys());
        let labelled = rarest.map(|label| self.nodes_by_label.get(&label));
        let candidates = labelled.into_iter().flatten().chain(all.into_iter().flatten());
        candidates
            .map(AsRef::as_ref)
            .filter(|name| self.node(name).is_some_and(|node| selector.matches(name, node)))
    }

    /// The pools that `node` reaches, of every class.
    pub fn pools_of<'a>(&'a self, node: &str) -> impl Iterator<Item = &'a Pool> + use<'a> {
        let keys = self.nodes.get(node).into_iter().flat_map(|member| &member.pools);
        keys.filter_map(|key| self.pool(key))
    }

    /// The pools of `class`, the one with most free space first.
    pub fn by_free<'a>(
        &'a self,
        class: &str,
    ) -> impl DoubleEndedIterator<Item = &'a Pool> + use<'a> {
        self.pools_by_free.get(class).filter_map(|(_, key)| self.pool(key))
    }

    /// The pool of `class` that allows the largest volume.
    pub fn most_lenient(&self, class: &str) -> Option<&Pool> {
        self.pools_by_volume_limit.get(class).find_map(|(_, key)| self.pool(key))
    }

    pub fn set_node(&mut self, name: &str, node: Node) {
        // Nearly every event on a node is a change of its status.
        if let Some(Member { traits, .. }) = self.nodes.get_mut(name)
            && traits.labels.iter().map(AsRef::as_ref).eq(&node.labels)
        {
            traits.taints = node.taints;
            return;
        }
        self.remove_node(name);

        let name = NodeName::from(name);
        let traits =
            NodeTraits { labels: Vec::with_capacity(node.labels.len()), taints: node.taints };
        let mut member = Member { traits, pools: Vec::new() };
        for label in &node.labels {
            let shared = self.nodes_by_label.stored_key(label).cloned();
            let shared = shared.unwrap_or_else(|| Arc::new(label.clone()));
            self.nodes_by_label.insert(shared.clone(), name.clone());
            member.traits.labels.push(shared);
        }
        for anchor in node.labels.into_iter().map(Some).chain([None]) {
            for key in self.pools_by_anchor.get(&anchor) {
                if let Some(pool) = self.pools.get_mut(key)
                    && pool.published.topology.as_ref().is_some_and(|s| member.is_selected_by(s))
                {
                    pool.nodes.insert(name.clone());
                    member.pools.push(key.clone());
                }
            }
        }
        self.nodes.insert(name, member);
    }

    pub fn remove_node(&mut self, name: &str) {
        let Some((name, member)) = self.nodes.remove_entry(name) else { return };
        for label in &member.traits.labels {
            self.nodes_by_label.remove(label, &name);
        }
        for key in &member.pools {
            if let Some(pool) = self.pools.get_mut(key) {
                pool.nodes.remove(&name);
            }
        }
    }

    pub fn set_pool(&mut self, key: Key, published: Published) {
        // Nearly every event on a pool is a change of its figures, which leaves its links alone.
        if self.pool(&key).is_some_and(|pool| pool.published.topology != published.topology) {
            self.remove_pool(&key);
        }
        let pool = if let Some(mut pool) = self.pools.remove(&key) {
            self.unrank(&pool);
            pool.published = published;
            pool
        } else {
            Box::new(self.link(key, published))
        };
        if pool.published.topology.is_some() {
            let (class, [by_free, by_limit]) = (&pool.published.class, pool.ranks());
            self.pools_by_free.insert(class.clone(), by_free);
            self.pools_by_volume_limit.insert(class.clone(), by_limit);
        }
        self.pools.insert(pool.key.clone(), pool);
    }

    pub fn remove_pool(&mut self, key: &Key) {
        let Some(pool) = self.pools.remove(key) else { return };
        self.unrank(&pool);
        self.pools_by_anchor.remove(&pool.anchor, &pool.key);
        for name in &pool.nodes {
            if let Some(member) = self.nodes.get_mut(name) {
                member.pools.retain(|key| *key != pool.key);
            }
        }
    }

    fn unrank(&mut self, pool: &Pool) {
        let (class, [by_free, by_limit]) = (&pool.published.class, pool.ranks());
        self.pools_by_free.remove(class, &by_free);
        self.pools_by_volume_limit.remove(class, &by_limit);
    }

    /// Makes a pool and joins it to its nodes.
    fn link(&mut self, key: Key, published: Published) -> Pool {
        let book = book::name(&key);
        let mut pool =
            Pool { key: Arc::new(key), published, nodes: BTreeSet::new(), book, anchor: None };
        let Some(selector) = &pool.published.topology else { return pool };

        // Given a zone and a host name, the least used label is the host name, also when the nodes
        // have not been listed yet.
        let required = selector.required_labels().iter();
        let anchors = required.clone().cloned().map(Some);
        pool.anchor = anchors.min_by_key(|anchor| self.pools_by_anchor.count(anchor)).flatten();
        self.pools_by_anchor.insert(pool.anchor.clone(), pool.key.clone());

        let rarest = required.min_by_key(|label| self.nodes_by_label.count(*label));
        let candidates: Vec<NodeName> = match rarest {
            Some(label) => self.nodes_by_label.get(label).cloned().collect(),
            None => self.nodes.keys().cloned().collect(),
        };
        for name in candidates {
            if let Some(member) = self.nodes.get_mut(&name)
                && member.is_selected_by(selector)
            {
                member.pools.push(pool.key.clone());
                pool.nodes.insert(name);
            }
        }
        pool
    }
}
