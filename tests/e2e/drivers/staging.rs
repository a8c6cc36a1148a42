//! Node plugins are upgraded after the controllers, and not at all if those do not come up.

use jiff::Timestamp;
use serde_json::{Value, json};

use super::vendor::{ITS_CONTROLLER, ITS_NODE, VENDOR, package, unedited};
use super::*;
use crate::harness::assert_mentions;

const PODS: &str = "/api/v1/namespaces/vendor/pods";

#[track_caller]
fn wait_until_held(cluster: &Cluster, cause: &str) -> String {
    let driver = wait_for(cluster, VENDOR, cause, |driver| {
        let progressing = condition(driver, "Progressing");
        progressing["reason"] == "WaitingForController"
            && progressing["observedGeneration"] == driver["metadata"]["generation"]
            && text(&progressing["message"]).contains(cause)
    });
    text(&condition(&driver, "Progressing")["message"]).to_owned()
}

/// The name of the controller's pod, once it has one of this version.
#[track_caller]
fn controller_pod(cluster: &Cluster, version: &str) -> String {
    let observe = || {
        let pods = cluster.fetch(&format!("{PODS}?labelSelector=app%3Dcontroller"));
        let has_it = |pod: &&Value| text(&pod["spec"]["containers"][0]["image"]).ends_with(version);
        elements(&pods["items"])
            .iter()
            .find(has_it)
            .map(|pod| text(&pod["metadata"]["name"]).to_owned())
    };
    eventually("the controller has such a pod", observe, Option::is_some).unwrap()
}

fn make_ready(cluster: &Cluster, pod: &str, since: &str) {
    let ready = json!({"type": "Ready", "status": "True", "lastTransitionTime": since});
    patch(
        cluster,
        &format!("{PODS}/{pod}/status"),
        &json!({"status": {"phase": "Running", "conditions": [ready]}}),
    );
}

#[test]
fn node_plugins_follow_a_controller_that_stays_up_and_no_other() {
    let cluster = cluster_with_a_node();
    let plimsoll = cluster.plimsoll(CONFIG);
    cluster.apply(package(&cluster, "", unedited));
    wait_for(&cluster, ITS_NODE, "a first install waits for no controller", Value::is_object);
    finish_rollout(&cluster, VENDOR, "vendor");
    let generation = || find(&cluster, ITS_NODE)["metadata"]["generation"].take();

    // The upgrade also renames a DaemonSet and drops a ConfigMap.
    let upgrade = package(&cluster, "--set VERSION=v2", |_, text| {
        text.replace("{name: agent}", "{name: next}")
            .replace("name: history", "name: other")
            .replace("{name: credentials}", "{name: renamed}")
    });
    cluster.apply(&upgrade);
    assert_mentions(
        &wait_until_held(&cluster, "has 1 old pods left"),
        &[
            "DaemonSet vendor/node",
            "DaemonSet vendor/next",
            "waits for Deployment vendor/controller",
        ],
    );
    resync(&cluster, &plimsoll, VENDOR);
    assert_eq!(image(&find(&cluster, ITS_CONTROLLER)), "example.com/driver:v2");
    assert_eq!(generation(), 1);
    let exist = || {
        ["daemonset agent", "secret credentials", "daemonset next"]
            .map(|it| cluster.exists(&format!("{it} -n vendor")))
    };
    assert_eq!(exist(), [true, true, false]);
    wait_for_condition(&cluster, VENDOR, "Available", "True");

    cluster.apply(package(&cluster, "", unedited));
    finish_rollout(&cluster, VENDOR, "vendor");
    assert_eq!(image(&find(&cluster, ITS_CONTROLLER)), "example.com/driver:v1");
    assert_eq!(generation(), 1);

    // A pod that has only just turned ready may be about to crash.
    cluster.apply(&upgrade);
    let pod = controller_pod(&cluster, "v2");
    make_ready(&cluster, &pod, "2100-01-01T00:00:00Z");
    wait_until_held(&cluster, "has not been ready for 15 s");
    assert_eq!(generation(), 1);
    make_ready(&cluster, &pod, &Timestamp::UNIX_EPOCH.to_string());
    wait_for(&cluster, ITS_NODE, "the node plugin follows", |node| image(node).ends_with("v2"));
    finish_rollout(&cluster, VENDOR, "vendor");
    assert_eq!(exist(), [false, false, true]);

    cluster.apply(package(&cluster, "--set VERSION=v3", unedited));
    wait_until_held(&cluster, "Deployment vendor/controller");
    patch(&cluster, VENDOR, &json!({"spec": {"upgradeStrategy": "AllAtOnce"}}));
    wait_for(&cluster, ITS_NODE, "it no longer waits", |node| image(node).ends_with("v3"));
}

#[test]
fn a_node_plugin_that_is_down_everywhere_does_not_wait_for_a_controller_that_may_need_it() {
    let cluster = cluster_with_a_node();
    let _plimsoll = cluster.plimsoll(CONFIG);
    cluster.apply(package(&cluster, "--set VERSION=broken", unedited));
    wait_for(&cluster, ITS_NODE, "it wants a pod", |node| {
        node["status"]["desiredNumberScheduled"] == 1
    });
    cluster.apply(package(&cluster, "", unedited));
    wait_for(&cluster, ITS_NODE, "it is corrected", |node| image(node).ends_with("v1"));
}

#[test]
fn a_revert_heals_a_stateful_set_that_is_stuck_on_a_broken_pod() {
    let cluster = cluster_with_a_node();
    let _plimsoll = cluster.plimsoll(CONFIG);
    let at = |version: &str| {
        package(&cluster, &format!("--set VERSION={version}"), |file, text| match file {
            "controller.yaml" => text.replace("kind: Deployment", "kind: StatefulSet"),
            _ => text,
        })
    };
    cluster.apply(at("v1"));
    finish_rollout(&cluster, VENDOR, "vendor");
    cluster.apply(at("broken"));
    controller_pod(&cluster, "broken");
    wait_until_held(&cluster, "StatefulSet vendor/controller");

    cluster.apply(at("v1"));
    controller_pod(&cluster, "v1");
    wait_for_event(&cluster, "StuckPodDeleted", "controller-0");
    finish_rollout(&cluster, VENDOR, "vendor");
    assert_eq!(find(&cluster, ITS_NODE)["metadata"]["generation"], 1);
}
