//! What a user waits for: the time of a create through the real API server.

use std::time::Instant;

use base64::prelude::{BASE64_STANDARD, Engine};
use http::Method;
use serde_json::{Value, json};

use crate::harness::Cluster;
use crate::support::{documents, read, send};
use crate::work::Work;
use crate::{ROUNDS, floor, median_and_range, percentile, table};

const PATH: &str = "/apis/apps/v1/namespaces/default/deployments";
const CREATES: usize = 150;

pub fn run() {
    let cluster = Cluster::start();
    let work = Work::own(&cluster);
    let state = work.folder.join("state.yaml");
    let plimsoll = cluster.plimsoll_with("controllers: []").arg("--state").arg(state).start();
    let floor = floor::start(&cluster.sandbox, &plimsoll.certs());
    let workload = documents(&read(work.folder.join("workload.yaml"))).remove(0);

    // Two controls tell what the API server spends on any patch, and on this one.
    let label = json!([{"op": "add", "path": "/metadata/labels/one", "value": "label"}]);
    cluster.sandbox.write("label", BASE64_STANDARD.encode(label.to_string()));
    let client = plimsoll.replicas[0].client_builder().build().unwrap();
    let answer = send(client.post(plimsoll.url("/mutate")).json(&work.review)).unwrap().json();
    cluster.sandbox.write("recorded", answer["response"]["patch"].as_str().unwrap());

    let unregister = || {
        let delete = "delete mutatingwebhookconfiguration,validatingwebhookconfiguration plimsoll";
        cluster.kubectl(delete).succeeds();
        cluster.wait_for_webhooks();
    };
    let register_floor = |mutating_path: &str| {
        plimsoll.register_with(|webhook| {
            let url = &mut webhook["clientConfig"]["url"];
            let is_mutating = url.as_str().unwrap().ends_with("/mutate");
            *url = format!("{floor}/{}", if is_mutating { mutating_path } else { "allow" }).into();
        });
    };
    let setups: [(&str, &dyn Fn(), i64); 5] = [
        ("No webhook", &unregister, 1),
        ("Webhooks that do nothing", &|| register_floor("allow"), 1),
        ("The same, but for adding one label", &|| register_floor("patch/label"), 1),
        ("The same, but for replaying Plimsoll's patch", &|| register_floor("patch/recorded"), 2),
        ("Plimsoll", &|| plimsoll.register(), 2),
    ];
    let round = |_| {
        setups.each_ref().map(|(_, set_up, replicas)| -> Vec<f64> {
            set_up();
            (0..CREATES).map(|_| create(&cluster, &workload, *replicas)).collect()
        })
    };
    let rounds: Vec<_> = (0..ROUNDS).map(round).collect();

    let columns = ["Admission", "p50, ms", "p99, ms", "Times the second row"];
    table("A create through the API server", &columns);
    let median = |times: &[f64]| percentile(times.iter().copied(), 50);
    for (row, (name, ..)) in setups.iter().enumerate() {
        let all = || rounds.iter().flat_map(|round| round[row].iter().copied());
        let [p50, p99] = [50, 99].map(|percent| percentile(all(), percent));
        let times = median_and_range(rounds.iter().map(|it| median(&it[row]) / median(&it[1])));
        println!("| {name} | {p50:.1} | {p99:.1} | {times} |");
    }
}

/// In milliseconds. The number of replicas shows whether the hooks ran.
fn create(cluster: &Cluster, workload: &Value, replicas: i64) -> f64 {
    let start = Instant::now();
    let stored = cluster.request(Method::POST, PATH, workload).unwrap();
    let time = start.elapsed();
    assert_eq!(stored["spec"]["replicas"], replicas);
    cluster.request(Method::DELETE, PATH, &Value::Null).unwrap();
    time.as_secs_f64() * 1000.0
}
