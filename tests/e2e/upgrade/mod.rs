//! Today's binary, started on what an earlier release stored. See `tests/fixtures/stored-v1`.
//!
//! Each test first shows that nothing is written, and then that the stored content is acted on: a
//! binary that could not read it might write nothing too.

mod certificate;
mod driver;
mod hooks_and_classes;
mod reservations;

use std::time::Duration;

use http::Method;
use serde_json::{Value, json};

use crate::harness::{Cluster, Plimsoll, consistently, documents, fixture, wait_until};

/// Long enough for a controller that was going to act to have done so.
const QUIET: Duration = Duration::from_secs(3);

/// The configuration that the earlier release ran with.
fn config() -> String {
    fixture("stored-v1/config.yaml")
}

fn stored(file: &str) -> Vec<Value> {
    documents(&fixture(&format!("stored-v1/{file}")))
}

/// The API path of the list that `object` is in.
fn collection(object: &Value) -> String {
    let version = object["apiVersion"].as_str().unwrap();
    let root = if version == "v1" { "api" } else { "apis" };
    let namespace = object["metadata"]["namespace"].as_str();
    let scope = namespace.map(|name| format!("/namespaces/{name}")).unwrap_or_default();
    let plural = match object["kind"].as_str().unwrap() {
        "CSIStorageCapacity" => "csistoragecapacities".to_owned(),
        "StorageClass" => "storageclasses".to_owned(),
        kind => kind.to_lowercase() + "s",
    };
    format!("/{root}/{version}{scope}/{plural}")
}

fn path(object: &Value) -> String {
    format!("{}/{}", collection(object), object["metadata"]["name"].as_str().unwrap())
}

#[track_caller]
fn patch(cluster: &Cluster, path: &str, change: &Value) -> Value {
    cluster.request(Method::PATCH, path, change).expect(path)
}

/// Creates an object with its status and its field managers, and returns it. Only its uid, version
/// and time of creation are new.
fn load(cluster: &Cluster, object: &Value) -> Value {
    let mut new = object.clone();
    new["metadata"]["resourceVersion"].take();
    new["metadata"]["uid"].take();
    let path = path(object);
    let create = format!("{}?fieldManager=test", collection(object));
    let created = cluster.request(Method::POST, &create, &new).expect(&path);
    if created["status"] != object["status"] {
        patch(cluster, &format!("{path}/status"), &json!({"status": object["status"]}));
    }
    // The writes above made the test the manager of every field.
    let managers = &object["metadata"]["managedFields"];
    let loaded = patch(cluster, &path, &json!({"metadata": {"managedFields": managers}}));
    assert_eq!(loaded["metadata"]["managedFields"], *managers, "{path}");
    loaded
}

fn load_all(cluster: &Cluster, file: &str) -> Vec<Value> {
    stored(file).iter().map(|object| load(cluster, object)).collect()
}

/// Asserts that these controllers have run, that Plimsoll has written nothing but Leases since it
/// started, and that the `loaded` objects, Leases included, are as they were.
#[track_caller]
fn assert_left_alone(
    cluster: &Cluster,
    plimsoll: &Plimsoll,
    controllers: &[&str],
    loaded: &[Value],
) {
    for controller in controllers {
        let labels = [("controller", *controller), ("result", "ok")];
        wait_until(&format!("{controller} has made a pass"), || {
            plimsoll.metric("plimsoll_reconciles_total", &labels) > 0
        });
    }
    consistently("nothing is written", QUIET, || cluster.writes_by_plimsoll(), Vec::is_empty);
    for object in loaded {
        assert_eq!(cluster.fetch(&path(object)), *object);
    }
    assert_eq!(plimsoll.metric("plimsoll_skipped_objects_total", &[]), 0);
}
