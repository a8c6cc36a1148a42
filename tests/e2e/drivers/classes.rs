//! A driver's storage classes: the user's choices, immutable fields, and the three states.

use serde_json::{Value, json};

use super::*;
use crate::harness::{Crds, assert_mentions};

const IS_DEFAULT: &str = "storageclass.kubernetes.io/is-default-class";
const OVERRIDES: &str = "/apis/operator.openshift.io/v1/clustercsidrivers/csi.kubevirt.io";

fn is_default(class: &Value) -> &str {
    text(&class["metadata"]["annotations"][IS_DEFAULT])
}

fn set_tier(cluster: &Cluster, tier: &str) {
    patch(cluster, RESOURCE, &json!({"spec": {"storageClassParameters": {"tier": tier}}}));
}

#[track_caller]
fn wait_for_tier(cluster: &Cluster, tier: &str) -> Value {
    wait_for(cluster, CLASS, "the class has the new parameter", |class| {
        class["parameters"]["tier"] == tier
    });
    wait_for_condition(cluster, RESOURCE, "StorageClassControllerDegraded", "False");
    find(cluster, CLASS)
}

#[test]
fn what_a_user_set_on_a_class_survives_its_replacement_and_a_crash() {
    let cluster = Cluster::start();
    let mut plimsoll = cluster.plimsoll(CONFIG);
    install_example(&cluster);
    let first = find(&cluster, CLASS);
    assert_eq!(is_default(&first), "true");

    // Another default, as in the middle of a switch, is no reason to demote the new class.
    cluster.apply(json!({"apiVersion": "storage.k8s.io/v1", "kind": "StorageClass", "metadata": {"name": "other"}, "provisioner": "example.com/other"}));
    cluster.kubectl(&format!("annotate storageclass other {IS_DEFAULT}=true")).succeeds();
    set_tier(&cluster, "fast");
    let second = wait_for_tier(&cluster, "fast");
    assert_ne!(uid(&second), uid(&first));
    assert_eq!(is_default(&second), "true");
    cluster.kubectl("delete storageclass other").succeeds();

    let theirs =
        json!({"labels": {"team": "blue"}, "annotations": {IS_DEFAULT: "false", "note": "mine"}});
    patch(&cluster, CLASS, &json!({"metadata": theirs, "mountOptions": ["noatime"]}));
    let assert_theirs = |class: &Value| {
        let kept = [
            &class["metadata"]["labels"]["team"],
            &class["metadata"]["annotations"]["note"],
            &class["mountOptions"][0],
        ];
        assert_eq!((is_default(class), kept.map(text)), ("false", ["blue", "mine", "noatime"]));
    };
    assert_converges(&cluster, &plimsoll, RESOURCE);
    assert_theirs(&find(&cluster, CLASS));

    let expandable = example("assets/classes.yaml")
        .replace("parameters:", "allowVolumeExpansion: true\nparameters:");
    patch(&cluster, ASSETS, &json!({"data": {"classes.yaml": expandable}}));
    let edited = wait_for(&cluster, CLASS, "a mutable field changes", |class| {
        class["allowVolumeExpansion"] == true
    });
    assert_eq!(uid(&edited), uid(&second));
    assert_theirs(&edited);

    patch(
        &cluster,
        ASSETS,
        &json!({"data": {"classes.yaml": expandable.replace("WaitForFirstConsumer", "Never")}}),
    );
    let message = wait_for_condition(&cluster, RESOURCE, "StorageClassControllerDegraded", "True");
    assert_mentions(&message, &["classes.yaml", "volumeBindingMode"]);
    assert_eq!(
        uid(&find(&cluster, CLASS)),
        uid(&second),
        "a class is not deleted for an invalid one"
    );
    patch(&cluster, ASSETS, &json!({"data": {"classes.yaml": expandable}}));

    // The finalizer holds Plimsoll between its delete and its create.
    patch(&cluster, CLASS, &json!({"metadata": {"finalizers": ["example.com/hold"]}}));
    set_tier(&cluster, "archive");
    wait_for(&cluster, CLASS, "the class is deleted", |class| {
        class["metadata"]["deletionTimestamp"].is_string()
    });
    plimsoll.kill();
    patch(&cluster, CLASS, &json!({"metadata": {"finalizers": null}}));
    assert!(find(&cluster, CLASS).is_null());
    plimsoll.restart();
    wait_for_tier(&cluster, "archive");
    assert_converges(&cluster, &plimsoll, RESOURCE);
    assert_theirs(&find(&cluster, CLASS));
    assert_eq!(find(&cluster, RESOURCE)["status"]["replacing"], json!([]));

    // A repair knows nothing of the class that was deleted, but the webhook does.
    let deleted = find(&cluster, CLASS);
    delete(&cluster, CLASS);
    let repaired = wait_for(&cluster, CLASS, "the class is repaired", |class| {
        !class.is_null() && uid(class) != uid(&deleted)
    });
    assert_eq!(is_default(&repaired), "false");
    assert_converges(&cluster, &plimsoll, RESOURCE);
    patch(&cluster, CLASS, &json!({"metadata": theirs, "mountOptions": ["noatime"]}));

    set_tier(&cluster, "standard");
    assert_theirs(&wait_for_tier(&cluster, "standard"));

    // A default that is chosen between the delete and the create stays the only one.
    let held = json!({"annotations": {IS_DEFAULT: "true"}, "finalizers": ["example.com/hold"]});
    patch(&cluster, CLASS, &json!({"metadata": held}));
    set_tier(&cluster, "cold");
    wait_for(&cluster, CLASS, "the class is deleted", |class| {
        class["metadata"]["deletionTimestamp"].is_string()
    });
    plimsoll.kill();
    patch(&cluster, CLASS, &json!({"metadata": {"finalizers": null}}));
    cluster.apply(json!({"apiVersion": "storage.k8s.io/v1", "kind": "StorageClass", "metadata": {"name": "chosen", "annotations": {IS_DEFAULT: "true"}}, "provisioner": "example.com/other"}));
    plimsoll.restart();
    wait_for_tier(&cluster, "cold");
    wait_for_event(&cluster, "DefaultYielded", "chosen was made default");
    resync(&cluster, &plimsoll, RESOURCE);
    let classes = [find(&cluster, CLASS), cluster.get("storageclass chosen")];
    assert_eq!(classes.each_ref().map(is_default), ["false", "true"]);
}

#[test]
fn each_state_works_from_the_managed_driver_and_from_a_cluster_csi_driver() {
    let cluster = Cluster::start();
    cluster.install_crds(Crds::OpenShift);
    let plimsoll = cluster.plimsoll(CONFIG);
    install_example(&cluster);
    cluster.apply(json!({"apiVersion": "storage.k8s.io/v1", "kind": "StorageClass", "metadata": {"name": "theirs"}, "provisioner": DRIVER}));

    let go_through_the_states = |source: &str, tier: &str| {
        let set =
            |state: &str| patch(&cluster, source, &json!({"spec": {"storageClassState": state}}));
        let before = find(&cluster, CLASS);
        set("Unmanaged");
        set_tier(&cluster, tier);
        resync(&cluster, &plimsoll, RESOURCE);
        assert_eq!(find(&cluster, CLASS), before);

        set("Removed");
        wait_for(&cluster, CLASS, "the class is removed", Value::is_null);
        resync(&cluster, &plimsoll, RESOURCE);
        assert!(find(&cluster, CLASS).is_null() && cluster.exists("storageclass theirs"));

        set("Managed");
        wait_for_tier(&cluster, tier);
    };
    go_through_the_states(RESOURCE, "first");

    // The ClusterCSIDriver wins, even where it is silent.
    patch(&cluster, RESOURCE, &json!({"spec": {"storageClassState": "Removed"}}));
    wait_for(&cluster, CLASS, "the class is removed", Value::is_null);
    let observed =
        json!({"targetcsiconfig": {"proxy": {"HTTPS_PROXY": "http://proxy.example.com"}}});
    let spec = json!({"logLevel": "Trace", "observedConfig": observed});
    cluster.apply(json!({"apiVersion": "operator.openshift.io/v1", "kind": "ClusterCSIDriver", "metadata": {"name": DRIVER}, "spec": spec}));
    wait_for_tier(&cluster, "first");
    assert_mentions(
        &pod(&find(&cluster, CONTROLLER)).to_string(),
        &["--v=6", "http://proxy.example.com"],
    );
    go_through_the_states(OVERRIDES, "second");

    patch(&cluster, OVERRIDES, &json!({"spec": {"managementState": "Unmanaged"}}));
    wait_for(&cluster, RESOURCE, "it is unmanaged", |driver| {
        condition(driver, "Degraded")["reason"] == "Unmanaged"
    });
    delete(&cluster, ROLE);
    resync(&cluster, &plimsoll, RESOURCE);
    assert!(find(&cluster, ROLE).is_null());

    patch(
        &cluster,
        OVERRIDES,
        &json!({"spec": {"managementState": "Removed", "storageClassState": "Unmanaged"}}),
    );
    wait_for(&cluster, RESOURCE, "it is removed", |driver| {
        condition(driver, "Available")["reason"] == "Removed"
    });
    assert_eq!(
        [CONTROLLER, NODE, CSI_DRIVER, CLASS].map(|path| find(&cluster, path).is_null()),
        [true, true, true, false]
    );
}
