//! A driver as vendors ship theirs, from `plimsoll package` to its removal.

use serde_json::{Value, json};

use super::*;
use crate::harness::{assert_mentions, fixture};

pub const VENDOR: &str = "/apis/plimsoll.dev/v1alpha1/manageddrivers/vendor.csi.example.com";
pub const ITS_CONTROLLER: &str = "/apis/apps/v1/namespaces/vendor/deployments/controller";
pub const ITS_NODE: &str = "/apis/apps/v1/namespaces/vendor/daemonsets/node";
const FILES: [&str; 6] = [
    "controller.yaml",
    "driver.yaml",
    "helpers.yaml",
    "hooks/jobs.yaml",
    "node.yaml",
    "rbac/account.yaml",
];

/// The package of the vendor's files, with more `flags`, after an `edit` of each by name and text.
pub fn package(cluster: &Cluster, flags: &str, edit: impl Fn(&str, String) -> String) -> String {
    let files = FILES.map(|file| edit(file, fixture(&format!("drivers/vendor/{file}"))));
    let values = "--set ATTACH=false --set PASSWORD=hunter2 --set PORT=9808 --set REPLICAS=1 --set VERSION=v1";
    let words = format!("package - --driver-namespace vendor {values} {flags}");
    cluster.pipe_to_plimsoll(&files.join("\n---\n"), &words).succeeds().stdout
}

pub fn unedited(_: &str, text: String) -> String {
    text
}

#[test]
fn a_vendors_files_install_unedited_and_keep_what_volumes_need() {
    let cluster = cluster_with_a_node();
    let plimsoll = cluster.plimsoll(CONFIG);
    let packaged = package(&cluster, "", unedited);
    cluster.apply(&packaged);
    finish_rollout(&cluster, VENDOR, "vendor");

    let controller = find(&cluster, ITS_CONTROLLER);
    let container = &pod(&controller)["containers"][0];
    assert_eq!(container["livenessProbe"]["httpGet"]["port"], 9808);
    assert_eq!(container["env"][0]["value"], "1");
    assert_eq!(cluster.get("csidriver vendor.csi.example.com")["spec"]["attachRequired"], false);
    let driver = find(&cluster, VENDOR);
    assert_mentions(
        &left_alone(&driver),
        &[
            "Job uninstall: it is a Helm hook for pre-delete",
            "Pod migrate",
            "ConfigMap test-script",
        ],
    );
    assert_eq!(cluster.list("jobs -n vendor"), Vec::<Value>::new());
    let [warning] = elements(&driver["status"]["warnings"]) else { panic!("{driver}") };
    wait_for_event(&cluster, "DoubtfulAssets", "volumes[0].emptydir is dropped");
    let [offline, live] = ["render -", "render - --live"]
        .map(|words| cluster.pipe_to_plimsoll(&packaged, words).succeeds());
    assert_mentions(&offline.stderr, &[text(warning)]);
    assert_eq!(offline.stderr, live.stderr);
    assert_converges(&cluster, &plimsoll, VENDOR);

    // The helpers that stay do not stand in for the controller and the node plugin.
    cluster.apply(volume("data", "vendor.csi.example.com"));
    let dropped = ["controller.yaml", "node.yaml"];
    cluster.apply(package(&cluster, "", |file, text| {
        if dropped.contains(&file) { String::new() } else { text }
    }));
    wait_for_condition(&cluster, VENDOR, "RemovalBlocked", "True");
    assert_mentions(
        &left_alone(&find(&cluster, VENDOR)),
        &["Deployment controller: it has left", "DaemonSet node"],
    );
    assert_eq!(uid(&find(&cluster, ITS_CONTROLLER)), uid(&controller));
    assert!(find(&cluster, ITS_NODE).is_object());

    // A controller of another name does, once it runs.
    let renamed = package(&cluster, "", |file, text| match file {
        "controller.yaml" => text.replace("name: controller\n  ann", "name: next\n  ann"),
        _ => text,
    });
    let prune = "apply --prune --selector=plimsoll.dev/package=vendor.csi.example.com --prune-allowlist=core/v1/ConfigMap";
    cluster.kubectl(prune).manifest(renamed).succeeds();
    wait_for_condition(&cluster, VENDOR, "RemovalBlocked", "True");
    assert!(find(&cluster, ITS_CONTROLLER).is_object());
    finish_rollout(&cluster, VENDOR, "vendor");
    wait_for(&cluster, ITS_CONTROLLER, "the old controller goes", Value::is_null);
    assert_eq!(
        cluster.list(&format!("configmaps -n {NAMESPACE} -l plimsoll.dev/package")).len(),
        1
    );

    cluster.kubectl("delete persistentvolume data").succeeds();
    cluster.kubectl("delete manageddrivers --all --timeout=2m").succeeds();
    let kinds =
        "configmaps,secrets,serviceaccounts,deployments,daemonsets,storageclasses,csidrivers";
    assert_eq!(cluster.list(&format!("{kinds} -A -l plimsoll.dev/driver")), Vec::<Value>::new());
    assert!(cluster.exists("configmap history -n vendor"), "its chart says to keep it");
    assert!(!plimsoll.log().contains("hunter2"));
}

#[test]
fn assets_beyond_one_config_map_install_and_a_missing_part_prunes_nothing() {
    let cluster = Cluster::start();
    let _plimsoll = cluster.plimsoll(CONFIG);
    let data = json!({"page": "<a b=\"c\">\n".repeat(5000)});
    let config_map = |n| json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": format!("part-{n}")}, "data": data});
    let input = stream(&(0..18).map(config_map).collect::<Vec<_>>());
    assert!(input.len() > 1 << 20);
    let words = "package - --name vendor.csi.example.com --driver-namespace default";
    cluster.apply(cluster.pipe_to_plimsoll(&input, words).succeeds().stdout);
    wait_for_condition(&cluster, VENDOR, "Degraded", "False");
    let parts = || cluster.list("configmaps -l plimsoll.dev/driver");
    assert_eq!(parts().iter().filter(|part| part["data"] == data).count(), 18);

    let name = find(&cluster, VENDOR)["spec"]["moreAssetsConfigMaps"][0].take();
    cluster.kubectl(&format!("delete configmap -n {NAMESPACE}")).arg(text(&name)).succeeds();
    assert_mentions(&wait_for_condition(&cluster, VENDOR, "Degraded", "True"), &[text(&name)]);
    assert_eq!(parts().len(), 18);
}

#[test]
fn workloads_that_show_no_duty_stay_while_there_is_a_volume() {
    const RESOURCE: &str = "/apis/plimsoll.dev/v1alpha1/manageddrivers/a.example.com";
    let cluster = Cluster::start();
    let _plimsoll = cluster.plimsoll(CONFIG);
    cluster.apply(fixture("drivers/cases/last-controller.yaml"));
    cluster.apply(volume("data", "a.example.com"));
    wait_for_condition(&cluster, RESOURCE, "Degraded", "False");
    let assets = format!("/api/v1/namespaces/{NAMESPACE}/configmaps/a.example.com");
    patch(&cluster, &assets, &json!({"data": {"controller.yaml": null, "node.yaml": null}}));
    wait_for_condition(&cluster, RESOURCE, "RemovalBlocked", "True");
    assert_eq!(cluster.list("deployments,daemonsets").len(), 4);
    cluster
        .kubectl("patch persistentvolume data --type=merge")
        .arg(r#"--patch={"metadata":{"finalizers":null}}"#)
        .succeeds();
    cluster.kubectl("delete persistentvolume data").succeeds();
    wait_for_condition(&cluster, RESOURCE, "RemovalBlocked", "False");
    assert_eq!(cluster.list("deployments,daemonsets").len(), 2);
}

#[test]
fn a_hook_that_was_installed_before_is_neither_deleted_nor_made_again() {
    let cluster = Cluster::start();
    let plimsoll = cluster.plimsoll(CONFIG);
    let unhooked = |_: &str, text: String| text.replace("helm.sh/hook: test", "");
    cluster.apply(package(&cluster, "", unhooked));
    wait_for_condition(&cluster, VENDOR, "Degraded", "False");
    cluster.apply(package(&cluster, "", unedited));
    wait_for_condition(&cluster, VENDOR, "Degraded", "False");
    cluster.kubectl("delete configmap test-script -n vendor").succeeds();
    resync(&cluster, &plimsoll, VENDOR);
    assert!(!cluster.exists("configmap test-script -n vendor"));
}
