//! Peak memory under the largest inputs that a tenant can make.

use serde_json::{Value, json};

use crate::harness::Cluster;
use crate::machine::peak_mib;
use crate::objects::{self, create};
use crate::support::{
    Launch, Sandbox, Server, assert_mentions, at_once, documents, in_repository, read, send,
};
use crate::work::review;
use crate::{scale, table};

const PODS: usize = 250;
const CONFIG_MAPS: usize = 160;
const REVIEWS: usize = 8;
const MEGABYTE: usize = 1_000_000;

pub fn run() {
    table("Memory under large inputs", &["Input", "Peak resident, MiB"]);
    println!("| {PODS} unscheduled pods of 1 MB, through start and an audit | {:.1} |", pods());
    println!(
        "| {CONFIG_MAPS} rolled-on ConfigMaps of 1 MB, through start and an audit | {:.1} |",
        config_maps()
    );
    println!(
        "| {REVIEWS} reviews at once of an install-config of nested anchors | {:.1} |",
        nested_anchors()
    );
}

fn pods() -> f64 {
    let cluster = Cluster::start();
    objects::add_classes(&cluster);
    let volumes = json!([{"name": "data", "persistentVolumeClaim": {"claimName": "data"}}]);
    create(&cluster, &in_default("persistentvolumeclaims"), &objects::claim("data", 1));
    for index in 0..PODS {
        let mut pod = objects::pod(&format!("large-{index}"), &volumes);
        pod["spec"]["containers"][0]["args"] = json!(["x".repeat(MEGABYTE)]);
        create(&cluster, &in_default("pods"), &pod);
    }
    peak_through_an_audit(&cluster)
}

fn config_maps() -> f64 {
    let cluster = Cluster::start();
    for index in 0..CONFIG_MAPS {
        let name = format!("large-{index}");
        let config_map = json!({"metadata": {"name": name}, "data": {"key": "x".repeat(MEGABYTE)}});
        create(&cluster, &in_default("configmaps"), &config_map);
        create(&cluster, "/apis/apps/v1/namespaces/default/deployments", &rolling_on(&name));
    }
    peak_through_an_audit(&cluster)
}

fn rolling_on(config_map: &str) -> Value {
    let pod = objects::pod("", &json!([]));
    json!({
        "metadata": {
            "name": config_map,
            "labels": {"plimsoll.dev/hooks": "true"},
            "annotations": {"plimsoll.dev/roll-on-configmaps": config_map},
        },
        "spec": {"selector": {"matchLabels": pod["metadata"]["labels"]}, "template": pod},
    })
}

/// Of a leader with the default controllers, whose webhooks the API server calls.
fn peak_through_an_audit(cluster: &Cluster) -> f64 {
    let plimsoll = cluster.plimsoll("");
    scale::wait_for_an_audit(&plimsoll);
    peak_mib(plimsoll.replicas[0].pid())
}

fn nested_anchors() -> f64 {
    // Each of 60 anchors encloses the same 20,000 values, in 40 KB.
    let anchors: Vec<String> = (0..60).map(|depth| format!("&a{depth} [")).collect();
    let text = format!("x: {}{}{}\n", anchors.concat(), "0,".repeat(20_000), "]".repeat(60));
    let example = documents(&read(in_repository("examples/manifests/cluster-deployment.yaml")));
    let [mut secret, mut deployment] = example.try_into().unwrap();
    secret["stringData"]["install-config.yaml"] = text.into();
    deployment["metadata"]["namespace"] = "default".into();
    let review = review("hive.openshift.io", "clusterdeployments", &deployment);

    let sandbox = Sandbox::new();
    let args = vec!["--state".into(), sandbox.write("state.json", secret.to_string()).into()];
    let server = Server::start(Launch { certs: sandbox.path("certs"), args, env: Vec::new() });
    let client = server.client_builder().http1_only().build().unwrap();
    let post = |_| send(client.post(server.url("/validate?timeout=30s")).json(&review)).unwrap();
    for reply in at_once(REVIEWS, post) {
        // A Secret that was not found, or a parse that was not waited for, would only warn.
        assert_mentions(&reply.body, &[r#""allowed":false"#, "install-config: "]);
    }
    peak_mib(server.pid())
}

fn in_default(plural: &str) -> String {
    format!("/api/v1/namespaces/default/{plural}")
}
