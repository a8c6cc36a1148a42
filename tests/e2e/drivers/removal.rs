//! Removal waits for volumes, and takes only what is the driver's.

use serde_json::{Value, json};

use super::*;
use crate::harness::assert_mentions;

const ACCOUNT: &str = "/api/v1/namespaces/example-csi/serviceaccounts/controller";
const BINDING: &str =
    "/apis/rbac.authorization.k8s.io/v1/clusterrolebindings/example-csi-provisioner";
const EVERYTHING: [&str; 7] = [CLASS, CONTROLLER, NODE, CSI_DRIVER, ROLE, BINDING, ACCOUNT];

#[test]
fn a_deleted_driver_runs_until_its_volumes_are_gone_and_takes_nothing_else_along() {
    let cluster = Cluster::start();
    cluster.start_controller_manager();
    let plimsoll = cluster.plimsoll(CONFIG);
    install_example(&cluster);
    let uids = || EVERYTHING.map(|path| find(&cluster, path)["metadata"]["uid"].clone());
    cluster.apply(volume("data", DRIVER));
    cluster.apply(volume("unrelated", "csi.example.com"));
    let spec = json!({"containers": [{"name": "c", "image": "c"}], "volumes": [{"name": "v", "csi": {"driver": DRIVER}}]});
    cluster.apply(
        json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "inline"}, "spec": spec}),
    );
    let labels = find(&cluster, ROLE)["metadata"]["labels"].take();
    cluster.apply(json!({"apiVersion": "rbac.authorization.k8s.io/v1", "kind": "ClusterRole", "metadata": {"name": "copy", "labels": labels}}));

    // Pruning waits as removal does, but only for what the volumes need.
    let before = uids();
    patch(&cluster, ASSETS, &json!({"data": {"node.yaml": null, "classes.yaml": null}}));
    assert_mentions(
        &wait_for_condition(&cluster, RESOURCE, "RemovalBlocked", "True"),
        &["PersistentVolume data"],
    );
    assert!(find(&cluster, CLASS).is_null());
    assert_eq!(uids()[1..], before[1..]);
    patch(
        &cluster,
        ASSETS,
        &json!({"data": {"node.yaml": example("assets/node.yaml"), "classes.yaml": example("assets/classes.yaml")}}),
    );
    wait_for_condition(&cluster, RESOURCE, "RemovalBlocked", "False");

    let before = uids();
    patch(&cluster, ASSETS, &json!({"data": {"rbac.yaml": null}}));
    wait_for_condition(&cluster, RESOURCE, "RemovalBlocked", "True");
    assert_eq!(uids(), before, "the controller keeps its account and its rights");
    patch(&cluster, ASSETS, &json!({"data": {"rbac.yaml": example("assets/rbac.yaml")}}));
    wait_for_condition(&cluster, RESOURCE, "RemovalBlocked", "False");

    let deletion = cluster
        .kubectl("delete manageddriver --cascade=foreground --wait=false")
        .arg(DRIVER)
        .succeeds();
    let blockers = ["PersistentVolume data", "Pod default/inline"];
    assert_mentions(&deletion.warnings(), &blockers);
    let message = wait_for_condition(&cluster, RESOURCE, "RemovalBlocked", "True");
    assert_mentions(&message, &blockers);
    assert!(!message.contains("unrelated"), "{message}");
    wait_for(&cluster, RESOURCE, "the garbage collector is done with it", |driver| {
        driver["metadata"]["finalizers"] == json!(["plimsoll.dev/driver"])
    });
    resync(&cluster, &plimsoll, RESOURCE);
    assert_eq!(uids(), before);
    delete(&cluster, ROLE);
    wait_for(&cluster, ROLE, "it is still kept in repair", Value::is_object);

    cluster.kubectl("delete persistentvolume data").succeeds();
    wait_for(&cluster, RESOURCE, "only the pod is named", |driver| {
        !condition(driver, "RemovalBlocked").to_string().contains(blockers[0])
    });
    assert!(uids().iter().all(Value::is_string));
    // Removal needs no assets, which are often deleted along with the resource.
    delete(&cluster, ASSETS);
    cluster.set_status("pod inline", &json!({"phase": "Failed"}));
    wait_for(&cluster, RESOURCE, "the resource is gone", Value::is_null);
    assert_eq!(uids(), [const { Value::Null }; 7]);
    for kept in ["namespace example-csi", "clusterrole copy", "persistentvolume unrelated"] {
        assert!(cluster.exists(kept), "{kept}");
    }
    let writes = cluster.writes_by_plimsoll();
    let last = |path: &str| {
        writes.iter().rposition(|write| write.starts_with(&format!("delete {path}"))).unwrap()
    };
    assert!([CLASS, NODE, CONTROLLER, ROLE].map(last).is_sorted(), "{writes:#?}");
}

#[test]
fn objects_have_one_owner_stay_when_unmanaged_and_go_when_forced() {
    let cluster = Cluster::start();
    let _plimsoll = cluster.plimsoll(&format!("{CONFIG}\nrules: {{driver-in-use: enforce}}"));
    install_example(&cluster);
    let before = find(&cluster, CONTROLLER);

    let heir = "/apis/plimsoll.dev/v1alpha1/manageddrivers/heir.example.com";
    cluster.apply(example("driver.yaml").replace(DRIVER, "heir.example.com"));
    let message = wait_for_condition(&cluster, heir, "Degraded", "True");
    assert_mentions(&message, &["rbac.yaml", "belongs to ManagedDriver csi.kubevirt.io"]);
    assert_eq!(find(&cluster, CONTROLLER), before);

    patch(&cluster, RESOURCE, &json!({"spec": {"managementState": "Unmanaged"}}));
    cluster.kubectl("delete manageddriver").arg(DRIVER).succeeds();
    wait_for_condition(&cluster, heir, "Degraded", "False");
    let adopted = find(&cluster, CONTROLLER);
    assert_eq!(adopted["metadata"]["labels"]["plimsoll.dev/driver"], "heir.example.com");
    assert_eq!((uid(&adopted), &adopted["spec"]), (uid(&before), &before["spec"]));

    // The heir is not named after the CSIDriver that it now has.
    cluster.apply(volume("more", DRIVER));
    patch(&cluster, heir, &json!({"spec": {"managementState": "Removed"}}));
    assert_mentions(
        &wait_for_condition(&cluster, heir, "RemovalBlocked", "True"),
        &["PersistentVolume more"],
    );
    patch(&cluster, heir, &json!({"spec": {"managementState": "Managed"}}));

    cluster.apply(volume("data", "heir.example.com"));
    cluster
        .kubectl("delete csidriver")
        .arg(DRIVER)
        .fails_with("still used by PersistentVolume more");
    cluster
        .kubectl("delete manageddriver heir.example.com")
        .fails_with("still used by PersistentVolume data");
    cluster
        .kubectl("annotate manageddriver heir.example.com plimsoll.dev/force-removal=true")
        .succeeds();
    let deletion = cluster.kubectl("delete manageddriver heir.example.com --timeout=2m").succeeds();
    assert_mentions(&deletion.warnings(), &["removal is forced"]);
    assert!(EVERYTHING.iter().all(|path| find(&cluster, path).is_null()));
}

#[test]
fn an_unreadable_status_is_reported_and_nothing_is_written_until_it_is_corrected() {
    const CRD: &str =
        "/apis/apiextensions.k8s.io/v1/customresourcedefinitions/manageddrivers.plimsoll.dev";
    let cluster = Cluster::start();
    let plimsoll = cluster.plimsoll(CONFIG);
    install_example(&cluster);
    assert_converges(&cluster, &plimsoll, RESOURCE);

    // Only another release's schema would let such a status be stored.
    let mut versions = find(&cluster, CRD)["spec"]["versions"].take();
    versions[0]["schema"]["openAPIV3Schema"]["properties"]["status"] =
        json!({"type": "object", "x-kubernetes-preserve-unknown-fields": true});
    patch(&cluster, CRD, &json!({"spec": {"versions": versions}}));
    let set_objects = |objects: &Value| {
        let change = json!({"status": {"objects": objects}});
        cluster.request(Method::PATCH, &format!("{RESOURCE}/status"), &change)
    };
    let objects = find(&cluster, RESOURCE)["status"]["objects"].take();
    let mut broken = objects.clone();
    broken[1]["name"] = json!(7);
    wait_until("the new schema is in force", || set_objects(&broken).is_ok());
    wait_for_event(&cluster, "StatusUnreadable", "status.objects[1].name: expected a string");

    delete(&cluster, RESOURCE);
    resync(&cluster, &plimsoll, RESOURCE);
    assert_eq!(find(&cluster, RESOURCE)["status"]["objects"], broken);
    assert!(EVERYTHING.iter().all(|path| find(&cluster, path).is_object()));

    set_objects(&objects).unwrap();
    wait_for(&cluster, RESOURCE, "the removal goes ahead", Value::is_null);
    assert!(EVERYTHING.iter().all(|path| find(&cluster, path).is_null()));
}
