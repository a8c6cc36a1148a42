//! Capacity accounting under the real API server, controller manager and scheduler.

mod admission;
pub mod manifests;
mod provisioner;
mod reservations;
mod scenarios;
mod scheduling;
mod stage;

use http::Method;
use serde_json::{Value, json};

use self::manifests::{SELECTED_NODE, class, driver, pool};
use self::stage::{CLAIMS, PODS};
use crate::harness::{Cluster, NAMESPACE, Plimsoll, elements, wait_until};

const POOLS: &str = "/apis/storage.k8s.io/v1/namespaces/default/csistoragecapacities";

/// Creates an object without the cost of starting kubectl.
#[track_caller]
fn create(cluster: &Cluster, object: &Value) -> Value {
    let path = match object["kind"].as_str().unwrap() {
        "CSIDriver" => "/apis/storage.k8s.io/v1/csidrivers",
        "CSIStorageCapacity" => POOLS,
        "PersistentVolume" => "/api/v1/persistentvolumes",
        "PersistentVolumeClaim" => CLAIMS,
        "Pod" => PODS,
        "StorageClass" => "/apis/storage.k8s.io/v1/storageclasses",
        other => panic!("no path for {other}"),
    };
    cluster.request(Method::POST, path, object).unwrap()
}

/// Two nodes and the driver.
fn cluster_with_nodes() -> Cluster {
    let cluster = Cluster::start();
    cluster.add_node("a", &[]);
    cluster.add_node("b", &[]);
    create(&cluster, &driver());
    cluster
}

/// A tracked class, with a pool on each of these nodes.
fn add_class(cluster: &Cluster, name: &str, pools: &[(&str, i64)]) {
    create(cluster, &class(name));
    for (node, free) in pools {
        create(cluster, &pool(name, node, *free));
    }
}

/// Waits until every replica counts this many pools of the class.
fn wait_for_pools(plimsoll: &Plimsoll, class: &str, count: usize) {
    wait_until("Plimsoll sees the pools", || {
        plimsoll.replicas.iter().all(|replica| {
            replica.metrics().count("plimsoll_capacity_pools", &[("class", class)]) == count as u64
        })
    });
}

/// Gives a claim its node as an administrator, who counts as a scheduler. `query` follows the name.
fn select_node(cluster: &Cluster, claim: &str, node: &str, query: &str) -> Result<(), String> {
    let patch = json!({"metadata": {"annotations": {SELECTED_NODE: node}}});
    let reply = cluster.request(Method::PATCH, &format!("{CLAIMS}/{claim}{query}"), &patch);
    reply.map(drop).map_err(|error| error.to_string())
}

fn items(cluster: &Cluster, path: &str) -> Vec<Value> {
    elements(&cluster.fetch(path)["items"]).to_vec()
}

/// Plimsoll's Leases whose names start so.
fn leases(cluster: &Cluster, prefix: &str) -> Vec<Value> {
    let path = format!("/apis/coordination.k8s.io/v1/namespaces/{NAMESPACE}/leases");
    items(cluster, &path).into_iter().filter(|lease| name_of(lease).starts_with(prefix)).collect()
}

fn name_of(object: &Value) -> &str {
    object["metadata"]["name"].as_str().unwrap()
}

/// The messages of the Events with this reason on a pod.
fn events(cluster: &Cluster, pod: &str, reason: &str) -> Vec<String> {
    let path = format!(
        "/api/v1/namespaces/default/events?fieldSelector=involvedObject.name={pod},reason={reason}"
    );
    items(cluster, &path)
        .iter()
        .map(|event| event["message"].as_str().unwrap().to_owned())
        .collect()
}
