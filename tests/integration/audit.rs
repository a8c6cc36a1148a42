//! `plimsoll audit` on state from files.

use serde_json::{Value, json};

use crate::capacity::manifests::{
    SELECTED_NODE, annotated, claim, class, driver, node, pod_with_two, pool, with,
};
use crate::reviews::DEFAULT_CLASS;
use crate::support::hive_fixtures::{PASSWORD, config_secret, deployment, faulty_install_config};
use crate::support::{Output, Sandbox, assert_mentions, elements, plimsoll_command, run, stream};

fn audit(config: &str, objects: &[Value], format: &str) -> Output {
    let sandbox = Sandbox::new();
    sandbox.write("config.yaml", config);
    sandbox.write("state.yaml", stream(objects));
    let args = ["audit", "--config", "config.yaml", "--state", "state.yaml", "-o", format];
    run(sandbox.adopt(plimsoll_command().args(args)), "")
}

/// `NAME SEVERITY RULE` for each finding.
fn findings(output: &Output) -> Vec<String> {
    let report = output.json();
    let lines = elements(&report["results"]).iter().flat_map(|result| {
        let line = |it: &Value| format!("{} {} {}", result["name"], it["severity"], it["rule"]);
        elements(&result["findings"]).iter().map(move |finding| line(finding).replace('"', ""))
    });
    lines.collect()
}

fn default_class(name: &str) -> Value {
    annotated(class(name), DEFAULT_CLASS, "true")
}

fn storage() -> Vec<Value> {
    vec![driver(), class("local"), node("a"), pool("local", "a", 100)]
}

#[test]
fn what_waits_in_vain_is_found_and_what_has_its_volume_is_not() {
    let with_spec = |object, spec: Value| with(object, &json!({"spec": spec}));
    let leaving = json!({"metadata": {"deletionTimestamp": "2030-01-01T00:00:00Z"}});
    let objects = vec![
        claim("huge", "local", 500),
        claim("typo", "locl", 1),
        with_spec(claim("bound", "local", 500), json!({"volumeName": "volume"})),
        annotated(claim("provisioning", "local", 500), SELECTED_NODE, "a"),
        with(claim("leaving", "local", 500), &leaving),
        pod_with_two("waiting", "local", 60),
        with_spec(pod_with_two("placed", "local", 60), json!({"nodeName": "a"})),
        with(pod_with_two("failed", "local", 60), &json!({"status": {"phase": "Failed"}})),
    ];
    let objects = [storage(), objects].concat();

    let expected =
        ["huge warn claim-fits", "typo warn claim-class", "waiting warn claims-fit-together"];
    assert_eq!(findings(&audit("", &objects, "json").succeeds()), expected);

    let config = "rules: {claim-fits: enforce, claim-class: audit, claims-fit-together: 'off'}";
    let output = audit(config, &objects, "json").exits_with(1);
    assert_eq!(findings(&output), ["huge deny claim-fits", "typo warn claim-class"]);

    let output = audit("exempt: {namespaces: [default]}", &objects, "text").succeeds();
    assert_eq!(output.stdout, "8 objects examined, 0 with findings\n");
}

#[test]
fn a_mistyped_pin_or_namespace_class_and_annotations_that_disagree_are_found() {
    let beta = "storageclass.beta.kubernetes.io/is-default-class";
    let metadata =
        json!({"name": "team", "annotations": {"plimsoll.dev/default-storage-class": "slwo"}});
    let objects = [
        annotated(default_class("fast"), beta, "false"),
        class("slow"),
        json!({"apiVersion": "v1", "kind": "Namespace", "metadata": metadata}),
    ];
    assert_mentions(
        &audit("defaultStorageClass: fsat", &objects, "text").succeeds().stdout,
        &[
            r#""fsat"; did you mean "fast"?"#,
            r#""slwo"; did you mean "slow"?"#,
            "give both the same value",
        ],
    );
    let exempt = audit("exempt: {namespaces: [team]}", &objects, "json").succeeds();
    assert_eq!(findings(&exempt), ["fast warn default-class"]);
}

#[test]
fn several_defaults_a_near_miss_and_a_broken_pin_are_found() {
    let classes =
        [default_class("a"), default_class("b"), annotated(class("c"), DEFAULT_CLASS, "True")];
    let output = audit("", &classes, "text").succeeds();
    assert_mentions(&output.stdout, &["StorageClass b\n", "one of 2 defaults", "\"True\""]);

    let output = audit("defaultStorageClass: c", &classes, "text").succeeds();
    assert_eq!(output.stdout.matches("is default, but").count(), 2, "{}", output.stdout);
    assert_mentions(&output.stdout, &["is not default, but", "pinned to \"c\""]);

    assert!(findings(&audit("", &classes[..1], "json")).is_empty());
}

#[test]
fn a_workload_that_was_never_rendered_is_found_and_no_value_is_shown() {
    let workload = json!({
        "apiVersion": "apps/v1", "kind": "DaemonSet",
        "metadata": {"name": "node", "labels": {"plimsoll.dev/hooks": "true"}},
        "spec": {"template": {"spec": {"containers": [{"name": "a", "image": "${DRIVER_IMAGE}"}]}}},
    });
    let output = audit("variables: {DRIVER_IMAGE: hunter2}", &[workload], "json").exits_with(1);
    assert_eq!(findings(&output), ["node warn workload-hooks", "node deny unresolved-placeholder"]);
    assert_mentions(
        &output.stdout,
        &["/spec/template/spec/containers/0/image", "was stored as it is"],
    );
    assert!(!output.stdout.contains("hunter2"));
}

#[test]
fn a_bad_install_config_is_found_and_a_cluster_claimed_since_is_no_fault() {
    let claimed = "spec: {clusterPoolRef: {namespace: a, poolName: b, claimName: c}}";
    let objects = [config_secret(&faulty_install_config()), deployment(claimed)];
    let output = audit("", &objects, "text").exits_with(1);
    assert_mentions(&output.stdout, &["deny install-config", "region", "overlap"]);
    assert!(!output.stdout.contains("cluster-deployment:"), "{}", output.stdout);
    assert!(!output.stdout.contains(PASSWORD));
}
