//! The snapshot controller and its CRDs, which many drivers ship and a cluster has once.

use serde_json::{Value, json};

use super::*;
use crate::harness::{assert_mentions, fixture};

const SNAPSHOTS: &str = "/apis/apps/v1/namespaces/kube-system/deployments/snapshot-controller";
const ITS_ROLE: &str = "/apis/rbac.authorization.k8s.io/v1/clusterroles/snapshot-controller";
const CRD: &str = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions/volumesnapshotclasses.snapshot.storage.k8s.io";
const WHOLE: [&str; 4] = [
    SNAPSHOTS,
    ITS_ROLE,
    "/apis/rbac.authorization.k8s.io/v1/clusterrolebindings/snapshot-controller",
    "/api/v1/namespaces/kube-system/serviceaccounts/snapshot-controller",
];

/// Each version has a right of its own, and a field more than the one before.
fn release(version: u32) -> String {
    let fields: Vec<_> = (1..=version).map(|n| format!("since{n}: {{type: string}}")).collect();
    fixture("drivers/snapshot-controller.yaml")
        .replace("VERSION", &format!("v{version}.0.0"))
        .replace("RESOURCE", &format!("things{version}"))
        .replace("# NEWER_FIELDS", &fields.join("\n            "))
}

fn path(driver: &str) -> String {
    format!("/apis/plimsoll.dev/v1alpha1/manageddrivers/{driver}")
}

/// Installs or upgrades a driver that ships these manifests too, and returns what it left alone.
fn ship(cluster: &Cluster, driver: &str, manifests: &str) -> String {
    let own = text(&small_driver(driver)[0]["data"]["driver.yaml"]).to_owned();
    let package = cluster.pipe_to_plimsoll(&format!("{own}---\n{manifests}"), "package -");
    cluster.apply(package.succeeds().stdout);
    wait_for_condition(cluster, &path(driver), "Degraded", "False");
    left_alone(&find(cluster, &path(driver)))
}

fn remove(cluster: &Cluster, driver: &str) {
    cluster.kubectl("delete manageddriver --timeout=2m").arg(driver).succeeds();
}

fn uids(cluster: &Cluster) -> [Value; 4] {
    WHOLE.map(|path| find(cluster, path)["metadata"]["uid"].take())
}

#[test]
fn the_clusters_own_snapshot_controller_is_neither_adopted_nor_doubled() {
    let cluster = Cluster::start();
    cluster.apply_crds(&release(8));
    let plimsoll = cluster.plimsoll(CONFIG);
    let stored = || [SNAPSHOTS, ITS_ROLE, CRD].map(|path| find(&cluster, path));
    let before = stored();

    assert_mentions(
        &ship(&cluster, "older", &release(6)),
        &[
            "Deployment snapshot-controller: the cluster has its own",
            "ClusterRole snapshot-controller",
            "limits its v1 field .since7",
        ],
    );
    let elsewhere = release(8).replace("kube-system", "default");
    assert_mentions(
        &ship(&cluster, "elsewhere", &elsewhere),
        &["the cluster runs Deployment kube-system/snapshot-controller"],
    );
    assert!(!cluster.exists("deployment snapshot-controller"));
    assert_converges(&cluster, &plimsoll, &path("elsewhere"));
    let older = release(6);
    let (only_its_rights, _) = older.rsplit_once("---").unwrap();
    assert_mentions(
        &ship(&cluster, "older", only_its_rights),
        &["ClusterRole snapshot-controller"],
    );
    remove(&cluster, "older");
    assert_eq!(stored(), before);

    delete(&cluster, SNAPSHOTS);
    resync(&cluster, &plimsoll, &path("elsewhere"));
    wait_until("the driver's own takes its place", || {
        cluster.exists("deployment snapshot-controller")
    });
}

#[test]
fn two_drivers_share_a_snapshot_controller_until_the_last_has_gone() {
    let cluster = Cluster::start();
    let plimsoll = cluster.plimsoll(CONFIG);
    let version = || image(&find(&cluster, SNAPSHOTS)).rsplit(':').next().unwrap().to_owned();
    assert_eq!(ship(&cluster, "first", &release(7)), "");
    let made = uids(&cluster);
    assert_mentions(&ship(&cluster, "second", &release(9)), &["it belongs to ManagedDriver first"]);
    assert_mentions(&find(&cluster, CRD)["spec"].to_string(), &["since9"]);
    assert_eq!(version(), "v7.0.0");

    assert_mentions(
        &ship(&cluster, "first", &release(6)),
        &["v6.0.0 is not known to follow v7.0.0"],
    );
    assert_eq!(version(), "v7.0.0");
    ship(&cluster, "first", &release(8));
    assert_eq!(version(), "v8.0.0");
    assert_mentions(&find(&cluster, ITS_ROLE)["rules"].to_string(), &["things7", "things8"]);
    assert_mentions(&find(&cluster, CRD)["spec"].to_string(), &["since9"]);
    assert_converges(&cluster, &plimsoll, &path("first"));
    assert_mentions(
        &ship(&cluster, "first", ""),
        &["Deployment snapshot-controller: others need it"],
    );

    remove(&cluster, "first");
    resync(&cluster, &plimsoll, &path("second"));
    wait_for(&cluster, &path("second"), "it takes over", |driver| left_alone(driver).is_empty());
    assert_eq!((version(), uids(&cluster)), ("v9.0.0".to_owned(), made));
    remove(&cluster, "second");
    assert_eq!(uids(&cluster), [const { Value::Null }; 4]);
    assert!(find(&cluster, CRD).is_object());
}

#[test]
fn a_snapshot_controller_outlasts_its_driver_if_it_came_first_or_serves_another() {
    let cluster = Cluster::start();
    cluster.apply_crds(&release(8));
    let made = uids(&cluster);
    let _plimsoll = cluster.plimsoll(CONFIG);

    // As an earlier release adopted it: labelled, and listed in the status.
    let created = find(&cluster, SNAPSHOTS)["metadata"]["creationTimestamp"].take();
    let created: jiff::Timestamp = text(&created).parse().unwrap();
    wait_until("the driver will be younger", || {
        jiff::Timestamp::now().as_second() > created.as_second()
    });
    ship(&cluster, "adopter", &release(8));
    let labels =
        json!({"plimsoll.dev/driver": "adopter", "plimsoll.dev/driver-kind": "ManagedDriver"});
    for path in WHOLE {
        patch(&cluster, path, &json!({"metadata": {"labels": labels}}));
    }
    ship(&cluster, "adopter", &release(9));
    assert!(image(&find(&cluster, SNAPSHOTS)).ends_with("v9.0.0"));
    patch(&cluster, &path("adopter"), &json!({"spec": {"managementState": "Removed"}}));
    wait_for(&cluster, &path("adopter"), "it is removed, and says what stays", |driver| {
        condition(driver, "Available")["reason"] == "Removed"
            && left_alone(driver).lines().count() == 4
    });
    assert_eq!(uids(&cluster), made);
    assert!(find(&cluster, SNAPSHOTS)["metadata"]["labels"].is_null());

    for path in WHOLE {
        delete(&cluster, path);
    }
    ship(&cluster, "maker", &release(9));
    let made = uids(&cluster);
    cluster.apply(json!({"apiVersion": "snapshot.storage.k8s.io/v1", "kind": "VolumeSnapshotClass", "metadata": {"name": "a"}, "driver": "unmanaged.example.com"}));
    remove(&cluster, "maker");
    assert!(made.iter().all(Value::is_string) && uids(&cluster) == made);
}
