//! A large cluster's objects, about as heavy as real ones. Each node has three pools, ten pods and
//! their ten claims.

use std::ops::Range;

use http::Method;
use serde_json::{Map, Value, json};

use crate::harness::Cluster;
use crate::support::at_once;

pub const CLASSES: [&str; 3] = ["local", "fast", "slow"];
const DRIVER: &str = "local.example.com";
const HOST: &str = "kubernetes.io/hostname";
const NODES_PER_NAMESPACE: usize = 10;
const WRITERS: usize = 8;

pub fn add_classes(cluster: &Cluster) {
    let driver = json!({"metadata": {"name": DRIVER}, "spec": {"storageCapacity": true}});
    create(cluster, "/apis/storage.k8s.io/v1/csidrivers", &driver);
    for name in CLASSES {
        let class = json!({
            "metadata": {"name": name}, "provisioner": DRIVER, "volumeBindingMode": "WaitForFirstConsumer",
        });
        create(cluster, "/apis/storage.k8s.io/v1/storageclasses", &class);
    }
}

pub fn add_nodes(cluster: &Cluster, nodes: Range<usize>) {
    for index in nodes.clone().step_by(NODES_PER_NAMESPACE) {
        create(cluster, "/api/v1/namespaces", &json!({"metadata": {"name": namespace(index)}}));
    }
    side_by_side(nodes, |index| {
        create(cluster, "/api/v1/nodes", &node(index));
        for class in CLASSES {
            create(cluster, POOLS, &pool(class, index));
        }
        let path = |plural| format!("/api/v1/namespaces/{}/{plural}", namespace(index));
        for number in index * 10..(index + 1) * 10 {
            let (name, volume) = (format!("data-database-{number}"), format!("pvc-{number:036}"));
            let mut claim = claim(&name, 10);
            claim["metadata"]["annotations"] =
                json!({"volume.kubernetes.io/selected-node": host(index)});
            claim["spec"]["volumeName"] = volume.into();
            create(cluster, &path("persistentvolumeclaims"), &claim);

            let volumes = json!([{"name": "data", "persistentVolumeClaim": {"claimName": name}}]);
            let mut pod = pod(&format!("database-{number}"), &volumes);
            pod["spec"]["nodeName"] = host(index).into();
            create(cluster, &path("pods"), &pod);
        }
    });
}

/// Half Secrets and half ConfigMaps, of a kilobyte each.
pub fn add_unrelated(cluster: &Cluster, count: usize) {
    side_by_side(0..count, |index| {
        let object = json!({"metadata": {"name": format!("other-{index}")}, "data": {"key": "x".repeat(1024)}});
        let plural = ["secrets", "configmaps"][index % 2];
        create(cluster, &format!("/api/v1/namespaces/default/{plural}"), &object);
    });
}

const POOLS: &str = "/apis/storage.k8s.io/v1/namespaces/default/csistoragecapacities";

/// Changes a pool's free space, as its driver would.
pub fn republish(cluster: &Cluster, class: &str, node: usize, gi: usize) {
    let mut pool = pool(class, node);
    let path = format!("{POOLS}/{}", pool["metadata"]["name"].as_str().unwrap());
    pool["capacity"] = format!("{gi}Gi").into();
    cluster.request(Method::PATCH, &path, &pool).unwrap();
}

pub fn claim(name: &str, gi: usize) -> Value {
    json!({
        "metadata": {"name": name, "labels": {"app": "database"}},
        "spec": {
            "storageClassName": CLASSES[0], "accessModes": ["ReadWriteOnce"],
            "resources": {"requests": {"storage": format!("{gi}Gi")}},
        },
    })
}

pub fn pod(name: &str, volumes: &Value) -> Value {
    let env: Value =
        (0..8).map(|n| json!({"name": format!("SETTING_{n}"), "value": "value"})).collect();
    json!({
        "metadata": {"name": name, "labels": {"app": "database"}},
        "spec": {
            "volumes": volumes,
            "containers": [{
                "name": "database", "image": "registry.example.com/database:v1", "env": env,
                "resources": {"requests": {"cpu": "100m", "memory": "256Mi"}},
            }],
        },
    })
}

fn node(index: usize) -> Value {
    let mut labels: Map<_, _> =
        (0..15).map(|n| (format!("example.com/label-{n}"), "value".into())).collect();
    labels.insert(HOST.to_owned(), host(index).into());
    let image = |n| json!({"names": [format!("registry.example.com/image@sha256:{n:064}")], "sizeBytes": 1 << 28});
    json!({
        "metadata": {"name": host(index), "labels": labels},
        "status": {"images": (0..25).map(image).collect::<Value>()},
    })
}

/// Between 100Gi and 500Gi free.
fn pool(class: &str, node: usize) -> Value {
    json!({
        "metadata": {"name": format!("csisc-{class}-{node}")},
        "storageClassName": class,
        "nodeTopology": {"matchLabels": {HOST: host(node)}},
        "capacity": format!("{}Gi", 100 + node % 400),
    })
}

fn host(index: usize) -> String {
    format!("ip-10-0-{}-{}.eu-west-1.compute.internal", index / 250, index % 250)
}

fn namespace(node: usize) -> String {
    format!("team-{}", node / NODES_PER_NAMESPACE)
}

pub fn create(cluster: &Cluster, path: &str, object: &Value) {
    cluster.request(Method::POST, path, object).unwrap();
}

fn side_by_side(indexes: Range<usize>, job: impl Fn(usize) + Sync) {
    at_once(WRITERS, |writer| indexes.clone().skip(writer).step_by(WRITERS).for_each(&job));
}
