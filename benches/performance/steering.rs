//! The CPU that steering takes, as the pools that each node reaches grow tenfold.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use crate::machine::cpu_micros_each;
use crate::manifests::{class, driver, node, pod_with_two, pool, with};
use crate::support::{Launch, Sandbox, Server, elements, send, stream};
use crate::work::review;
use crate::{percentile, table};

const NODES: usize = 200;
const REVIEWS: usize = 15;
const MAX_RATIO: f64 = 15.0;

pub fn run() {
    let [few, many] = [100, 1000].map(cpu_millis);
    table(
        &format!("Steering a pod with two claims, over {NODES} nodes that reach the same pools"),
        &["Figure", "100 pools", "1,000 pools", "Ratio"],
    );
    println!("| CPU for a review, ms | {few:.1} | {many:.1} | {:.1} |", many / few);
    assert!(many / few <= MAX_RATIO, "steering is not linear in the pools of a node");
}

/// The median for one review.
fn cpu_millis(pools: usize) -> f64 {
    let sandbox = Sandbox::new();
    let args = vec!["--state".into(), sandbox.write("state.yaml", stream(&state(pools))).into()];
    let server = Server::start(Launch { certs: sandbox.path("certs"), args, env: Vec::new() });
    let client = server.client_builder().build().unwrap();
    let review = review("", "pods", &pod_with_two("database", "local", 60));

    let steer = || {
        let answer = send(client.post(server.url("/mutate")).json(&review)).unwrap().json();
        let patch = answer["response"]["patch"].as_str().unwrap_or_else(|| panic!("{answer}"));
        let patch: Value = serde_json::from_slice(&BASE64_STANDARD.decode(patch).unwrap()).unwrap();
        assert_eq!(elements(&patch)[0]["path"], "/spec/affinity");
        1.0
    };
    percentile((0..REVIEWS).map(|_| cpu_micros_each(server.pid(), steer) / 1000.0), 50)
}

/// Half of the shared pools are too small, so each node must be shown to have another. One more
/// node has only the roomiest of the small pools, so the search gets to it last, and then steers.
fn state(pools: usize) -> Vec<Value> {
    let zone = json!({"zone": "shared"});
    let nodes = (0..NODES)
        .map(|index| with(node(&format!("node-{index}")), &json!({"metadata": {"labels": zone}})));
    let shared = (0..pools).map(|index| {
        let mut pool = pool("local", &index.to_string(), [50, 500][index % 2]);
        pool["nodeTopology"]["matchLabels"] = zone.clone();
        pool
    });
    let rest = [driver(), class("local"), node("lone"), pool("local", "lone", 100)];
    nodes.chain(shared).chain(rest).collect()
}
