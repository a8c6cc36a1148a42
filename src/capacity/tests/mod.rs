//! A replica's ledger, fed with the JSON that a watch would deliver.

mod fitting;
mod properties;
mod random_clusters;
mod reserving;
mod sampling;
mod searching;
mod sharing;

use std::collections::HashMap;

use jiff::{SignedDuration, Timestamp};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::Ledger;
use super::book::{self, Book};
use super::consumers::{Claim, Pod, SELECTED_NODE};
use super::demand::Fresh;
use super::fit::WhatIf;
use super::fold::Fold;
use super::fuel::Fuel;
use super::load::Load;
use super::manifests::with;
use super::placement::Placement;
use super::storage::{Class, Driver, Node, Published};
use crate::model::Key;
use crate::model::change::Change;
use crate::model::quantity::Quantity;

const NS: &str = "apps";

fn gi(size: i64) -> Quantity {
    format!("{size}Gi").parse().unwrap()
}

fn class() -> Value {
    json!({"provisioner": "lvm", "volumeBindingMode": "WaitForFirstConsumer"})
}

fn on_other_disks() -> Value {
    with(class(), &json!({"parameters": {"group": "other"}}))
}

/// A pool or a claim, of another class than `local`.
fn in_class(class: &str, mut object: Value) -> Value {
    let holder = if object["spec"].is_object() { &mut object["spec"] } else { &mut object };
    holder["storageClassName"] = class.into();
    object
}

fn pool(node: &str, free: i64) -> Value {
    json!({"storageClassName": "local", "nodeTopology": {"matchLabels": {"host": node}}, "capacity": gi(free)})
}

fn claim(size: i64) -> Value {
    json!({"spec": {"storageClassName": "local", "resources": {"requests": {"storage": gi(size)}}}})
}

fn placed(size: i64, node: &str) -> Value {
    with(claim(size), &json!({"metadata": {"annotations": {SELECTED_NODE: node}}}))
}

fn bound(size: i64, node: &str) -> Value {
    with(placed(size, node), &json!({"spec": {"volumeName": "volume"}}))
}

fn pod(claims: &[&str]) -> Value {
    let volume =
        |name: &&str| json!({"name": "data", "persistentVolumeClaim": {"claimName": name}});
    json!({"spec": {"volumes": claims.iter().map(volume).collect::<Vec<_>>()}})
}

/// The books as the API server holds them.
type Stored = HashMap<String, Book>;

fn one_pool() -> (Replica, Stored) {
    (Replica::new(Ledger::default(), &[("a", 100)]), Stored::new())
}

struct Replica {
    ledger: Ledger,
    now: Timestamp,
    version: u64,
    fuel: Fuel,
}

impl Replica {
    /// A tracked class `local`, and for each entry a node with a pool of its own name.
    fn new(ledger: Ledger, pools: &[(&str, i64)]) -> Self {
        let mut replica =
            Self { ledger, now: Timestamp::UNIX_EPOCH, version: 0, fuel: Fuel::unlimited() };
        replica.set::<Class>("local", class());
        replica.set::<Driver>("lvm", json!({"spec": {"storageCapacity": true}}));
        for (name, free) in pools {
            replica.set::<Node>(name, json!({"metadata": {"labels": {"host": name}}}));
            replica.set::<Published>(name, pool(name, *free));
        }
        replica
    }

    fn set<V: Fold + DeserializeOwned>(&mut self, name: &str, object: Value) {
        self.version += 1;
        let metadata =
            json!({"metadata": {"name": name, "resourceVersion": self.version.to_string()}});
        let view = serde_json::from_value(with(object, &metadata)).unwrap();
        self.ledger.fold::<V>(Change::Apply(&Key::new(NS, name), view), self.now);
    }

    fn delete<V: Fold>(&mut self, name: &str) {
        self.ledger.fold::<V>(Change::Delete(&Key::new(NS, name)), self.now);
    }

    /// A claim, and a pod of the same name that uses it.
    fn start(&mut self, name: &str, size: i64) {
        self.set::<Claim>(name, claim(size));
        self.set::<Pod>(name, pod(&[name]));
    }

    fn wait(&mut self, seconds: i64) {
        self.now += SignedDuration::from_secs(seconds);
    }

    fn what_if(&self) -> WhatIf<'_> {
        WhatIf { ledger: &self.ledger, now: self.now, fuel: &self.fuel }
    }

    fn load(&self, pool: &str) -> Load {
        self.ledger.load(self.ledger.topology.pool(&Key::new(NS, pool)).unwrap(), self.now).unwrap()
    }

    /// The nodes that a pod with these claims fits.
    fn nodes_for(&mut self, claims: &[Value]) -> Vec<String> {
        let names: Vec<String> = (0..claims.len()).map(|n| format!("asked-{n}")).collect();
        for (name, claim) in names.iter().zip(claims) {
            self.set::<Claim>(name, claim.clone());
        }
        let names: Vec<&str> = names.iter().map(String::as_str).collect();
        let (pod, fresh) = (serde_json::from_value(pod(&names)).unwrap(), Fresh::new());
        let demand = self.ledger.demand_of_pod(NS, &pod, &fresh, None);
        let mut nodes: Vec<_> = self.what_if().fitting_nodes(&demand).map(str::to_owned).collect();
        nodes.sort();
        nodes.dedup();
        assert_eq!(self.what_if().nowhere(&demand).is_some(), nodes.is_empty());
        nodes
    }

    fn watch_books(&mut self, stored: &Stored) {
        for (name, book) in stored {
            let book = serde_json::from_str(&serde_json::to_string(book).unwrap()).unwrap();
            Book::set(&mut self.ledger, &Key::cluster(name), Some(book), self.now);
        }
    }

    /// Asks for `node` on behalf of a claim of `pod`, and stores the books if it fits.
    fn reserve(&self, stored: &mut Stored, pod: &str, claim: &str, node: &str) -> bool {
        let (pod, fresh) = (self.ledger.pod(&Key::new(NS, pod)).unwrap(), Fresh::new());
        let demand = self.ledger.demand_of_pod(NS, pod, &fresh, None);
        let placement = Placement { node, claim, demand: &demand, pod: Some(pod) };
        let names = self.what_if().books_of(&placement).into_iter();
        let read = names.filter_map(|name| Some((name, stored.get(name)?.clone()))).collect();
        let outcome = self.what_if().place(&placement, read);
        if outcome.shortfall.is_none() {
            stored.extend(outcome.books.into_iter().map(|(name, book)| (name.to_owned(), book)));
        }
        outcome.shortfall.is_none()
    }

    /// Starts a pod with one claim, and sees that claim reserved and given `node`.
    fn schedule(&mut self, stored: &mut Stored, name: &str, size: i64, node: &str) {
        self.start(name, size);
        assert!(self.reserve(stored, name, name, node), "{name} should fit {node}");
        self.watch_books(stored);
        self.set::<Claim>(name, placed(size, node));
    }
}
