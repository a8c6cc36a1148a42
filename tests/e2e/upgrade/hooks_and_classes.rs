//! What Plimsoll notes on its users' objects: the hooks' record, and the marks on classes.

use serde_json::json;

use super::{assert_left_alone, config, load_all, patch};
use crate::harness::{Cluster, Plimsoll, assert_mentions, eventually};
use crate::storage_classes::{class, defaults};
use crate::workload_hooks::{CONTROLLER, driver, environment};

const OPERATOR: &str = "system:serviceaccount:csi:operator";

#[test]
fn a_stored_workload_does_not_roll_and_its_record_and_a_persons_choice_of_class_still_hold() {
    let cluster = Cluster::start();
    let loaded = ["hooks.yaml", "classes.yaml"].map(|file| load_all(&cluster, file)).concat();
    let plimsoll = cluster.plimsoll(&config());
    assert_left_alone(&cluster, &plimsoll, &["workload-hooks", "default-class"], &loaded);

    assert_the_marks_on_classes_hold(&cluster);
    assert_each_field_of_the_record_is_used(&cluster, &plimsoll);
}

fn assert_the_marks_on_classes_hold(cluster: &Cluster) {
    for (name, asks, user, warning) in [
        ("standard", true, OPERATOR, "kept as not default, as a person chose"),
        ("fast", false, OPERATOR, "kept as default, as a person chose"),
        // Were it not known as demoted, this would be a person's switch of the default.
        ("latecomer", true, "alice", "stored as not default"),
    ] {
        let replaced = cluster.kubectl("replace").manifest(class(name, asks)).as_user(user);
        assert_mentions(&replaced.succeeds().warnings(), &[warning]);
        assert_eq!(defaults(cluster), ["fast"], "after {name} was applied again");
    }
}

/// The original manifest is never sent, so all that is restored or taken back comes from the record.
fn assert_each_field_of_the_record_is_used(cluster: &Cluster, plimsoll: &Plimsoll) {
    let before = cluster.fetch(CONTROLLER);
    let label =
        cluster.kubectl("label deployment controller -n csi team=storage -o json").succeeds();
    assert_eq!(label.warnings(), "");
    assert_eq!(label.json()["spec"], before["spec"]);
    assert_eq!(label.json()["metadata"]["generation"], 1);

    // Dry runs, so that the next step too starts from the record as it was stored.
    let rehearsal = format!("{CONTROLLER}?dryRun=All");
    // Three is what the manifest said, and so is not taken for someone scaling by hand.
    let scaled = patch(cluster, &rehearsal, &json!({"spec": {"replicas": 3}}));
    assert_eq!(scaled["spec"]["replicas"], 1);

    let fewer_hooks = json!({"metadata": {"annotations": {
        "config.openshift.io/inject-proxy-cabundle": null,
        "plimsoll.dev/ca-bundle": null,
        "plimsoll.dev/roll-on-secrets": null,
    }}});
    let stripped = patch(cluster, &rehearsal, &fewer_hooks);
    let template = &stripped["spec"]["template"];
    assert!(template["spec"]["volumes"].is_null(), "{template:#}");
    assert!(driver(&stripped)["volumeMounts"].is_null(), "{template:#}");
    assert_eq!(
        template["metadata"]["annotations"],
        json!({"operator.openshift.io/dep-csi.settings.configmap": "nRWSlA=="})
    );

    let variables = json!({"data": {"DRIVER_IMAGE": "driver:v2"}});
    patch(cluster, "/api/v1/namespaces/csi/configmaps/variables", &variables);
    plimsoll.set_config(
        "{variables: {PROVISIONER_IMAGE: 'provisioner:v2'}, cluster: {id: second, topology: HighlyAvailable}}",
    );
    let rendered = eventually(
        "it is rendered with the new values",
        || cluster.fetch(CONTROLLER),
        |it| driver(it)["image"] == "driver:v2" && it["spec"]["replicas"] == 2,
    );
    let pod = &rendered["spec"]["template"]["spec"];
    assert_eq!(pod["containers"][1]["image"], "provisioner:v2");
    assert_eq!(
        driver(&rendered)["args"],
        json!(["--cluster=second", "--tls=VersionTLS12", "--home=${HOME}"])
    );
    assert_eq!(environment(&rendered), ["ZONE=a"]);
    assert_eq!(
        pod["nodeSelector"],
        json!({"kubernetes.io/os": "linux", "node-role.kubernetes.io/control-plane": ""})
    );
}
