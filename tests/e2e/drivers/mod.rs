//! The driver controllers, with the real controller manager. The tests play the kubelet.

mod classes;
mod diff;
mod ibm;
mod install;
mod interruptions;
mod meddler;
mod operator;
mod removal;
mod repair;
mod sharing;
mod staging;
mod vendor;

use std::time::Duration;

use http::Method;
use serde_json::{Value, json};

use crate::harness::{
    Cluster, NAMESPACE, Plimsoll, documents, elements, entries, eventually, in_repository, read,
    stream, wait_until,
};

const CONFIG: &str = "controllers: [drivers, ibm-block-csi]";

/// The example driver goes by a name that OpenShift's ClusterCSIDriver allows.
const DRIVER: &str = "csi.kubevirt.io";
const RESOURCE: &str = "/apis/plimsoll.dev/v1alpha1/manageddrivers/csi.kubevirt.io";
const ASSETS: &str = "/api/v1/namespaces/plimsoll-system/configmaps/example-csi";
const CONTROLLER: &str = "/apis/apps/v1/namespaces/example-csi/deployments/controller";
const NODE: &str = "/apis/apps/v1/namespaces/example-csi/daemonsets/node";
const ROLE: &str = "/apis/rbac.authorization.k8s.io/v1/clusterroles/example-csi-provisioner";
const CLASS: &str = "/apis/storage.k8s.io/v1/storageclasses/example-standard";
const CSI_DRIVER: &str = "/apis/storage.k8s.io/v1/csidrivers/csi.kubevirt.io";

fn cluster_with_a_node() -> Cluster {
    let cluster = Cluster::start();
    cluster.start_controller_manager();
    cluster.add_node("a", &[("kubernetes.io/arch", "amd64")]);
    cluster
}

fn example(path: &str) -> String {
    read(in_repository("examples/drivers").join(path)).replace("block.csi.example.com", DRIVER)
}

/// Creates the example's assets and ManagedDriver, and waits until all its objects exist.
fn install_example(cluster: &Cluster) {
    let files = entries(in_repository("examples/drivers/assets"));
    let names = files.iter().map(|file| file.file_name().unwrap().to_str().unwrap());
    let data: Value = names.map(|name| (name, example(&format!("assets/{name}")))).collect();
    let metadata = json!({"name": "example-csi", "namespace": NAMESPACE});
    cluster.apply(
        json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": data}),
    );
    cluster.apply(documents(&example("driver.yaml")).remove(0));
    wait_for_condition(cluster, RESOURCE, "Degraded", "False");
}

/// The assets and the ManagedDriver of a driver with a CSIDriver and a ServiceAccount.
pub fn small_driver(name: &str) -> [Value; 2] {
    let registration = json!({"apiVersion": "storage.k8s.io/v1", "kind": "CSIDriver", "metadata": {"name": name}, "spec": {}});
    let account = json!({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": name}});
    let data = json!({"driver.yaml": stream(&[registration, account])});
    [
        json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name, "namespace": NAMESPACE}, "data": data}),
        json!({"apiVersion": "plimsoll.dev/v1alpha1", "kind": "ManagedDriver", "metadata": {"name": name}, "spec": {"assetsConfigMap": name}}),
    ]
}

/// The object at an API path, or null.
fn find(cluster: &Cluster, path: &str) -> Value {
    match cluster.request(Method::GET, path, &Value::Null) {
        Err(kube::Error::Api(status)) if status.code == 404 => Value::Null,
        found => found.expect(path),
    }
}

#[track_caller]
fn wait_for(
    cluster: &Cluster,
    path: &str,
    description: &str,
    accept: impl Fn(&Value) -> bool,
) -> Value {
    let observe = || {
        let mut object = find(cluster, path);
        object.pointer_mut("/metadata/managedFields").map(Value::take);
        object
    };
    eventually(description, observe, accept)
}

#[track_caller]
fn patch(cluster: &Cluster, path: &str, change: &Value) -> Value {
    cluster.request(Method::PATCH, path, change).expect(path)
}

#[track_caller]
fn delete(cluster: &Cluster, path: &str) {
    cluster.request(Method::DELETE, path, &Value::Null).expect(path);
}

fn condition<'a>(driver: &'a Value, kind: &str) -> &'a Value {
    let mut conditions = elements(&driver["status"]["conditions"]).iter();
    conditions.find(|condition| condition["type"] == kind).unwrap_or(&Value::Null)
}

/// Waits until a ManagedDriver's current generation has the condition, and returns its message.
#[track_caller]
fn wait_for_condition(cluster: &Cluster, path: &str, kind: &str, status: &str) -> String {
    let driver = wait_for(cluster, path, &format!("{kind} is {status}"), |driver| {
        condition(driver, kind)["status"] == status
            && driver["status"]["observedGeneration"] == driver["metadata"]["generation"]
    });
    text(&condition(&driver, kind)["message"]).to_owned()
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

fn uid(object: &Value) -> &str {
    object["metadata"]["uid"].as_str().unwrap()
}

fn pod(workload: &Value) -> &Value {
    &workload["spec"]["template"]["spec"]
}

fn image(workload: &Value) -> &str {
    text(&pod(workload)["containers"][0]["image"])
}

fn volume(name: &str, driver: &str) -> Value {
    json!({
        "apiVersion": "v1",
        "kind": "PersistentVolume",
        "metadata": {"name": name},
        "spec": {"capacity": {"storage": "1Gi"}, "accessModes": ["ReadWriteOnce"], "csi": {"driver": driver, "volumeHandle": name}},
    })
}

/// Plays the kubelet in `namespace` until the ManagedDriver at `path` has rolled out.
#[track_caller]
fn finish_rollout(cluster: &Cluster, path: &str, namespace: &str) {
    let observe = || {
        cluster.mark_pods_ready(namespace);
        find(cluster, path)
    };
    eventually("the driver has rolled out", observe, |driver| {
        driver["status"]["observedGeneration"] == driver["metadata"]["generation"]
            && condition(driver, "Available")["status"] == "True"
            && condition(driver, "Progressing")["status"] == "False"
    });
}

/// What a ManagedDriver's status says was left alone, one `KIND NAME: REASON` a line.
fn left_alone(driver: &Value) -> String {
    let line = |it: &Value| {
        format!("{} {}: {}\n", text(&it["kind"]), text(&it["name"]), text(&it["reason"]))
    };
    elements(&driver["status"]["leftAlone"]).iter().map(line).collect()
}

#[track_caller]
fn wait_for_event(cluster: &Cluster, reason: &str, note: &str) {
    let notes = || {
        let events = cluster.fetch(&format!("/api/v1/events?fieldSelector=reason%3D{reason}"));
        elements(&events["items"]).iter().map(|event| text(&event["message"])).collect::<String>()
    };
    eventually(&format!("there is a {reason} Event"), notes, |notes| notes.contains(note));
}

/// Makes Plimsoll go over the driver resource at `path` again, as a resync does.
fn resync(cluster: &Cluster, plimsoll: &Plimsoll, path: &str) {
    let controller = if path.contains("csi.ibm.com/") { "ibm-block-csi" } else { "drivers" };
    let passes = || plimsoll.metric("plimsoll_reconciles_total", &[("controller", controller)]);
    // Twice, as the first pass to end may have begun before now.
    for _ in 0..2 {
        let before = passes();
        let mark = find(cluster, path)["metadata"]["resourceVersion"].clone();
        patch(cluster, path, &json!({"metadata": {"annotations": {"example.com/resync": mark}}}));
        wait_until("another pass is over", || passes() > before);
    }
}

/// Waits until passes over the driver resource at `path` write nothing, and checks that this lasts.
#[track_caller]
fn assert_converges(cluster: &Cluster, plimsoll: &Plimsoll, path: &str) {
    let writes_of_a_while = || {
        let earlier = cluster.writes_by_plimsoll().len();
        resync(cluster, plimsoll, path);
        resync(cluster, plimsoll, path);
        cluster.writes_by_plimsoll().split_off(earlier)
    };
    eventually("passes write nothing", writes_of_a_while, Vec::is_empty);
    cluster.assert_plimsoll_rests(Duration::from_secs(2));
}
