//! A ManagedDriver's status, and the labels and annotations of its objects.

use http::Method;
use serde_json::{Value, json};

use super::{assert_left_alone, config, load_all, patch, path};
use crate::harness::{Cluster, NAMESPACE, eventually, wait_until};
use crate::storage_classes::defaults;

#[test]
fn a_stored_driver_is_left_running_and_is_pruned_repaired_and_removed_from_its_stored_status() {
    let cluster = Cluster::start();
    // With no replica, this only installs the CRD.
    drop(cluster.plimsoll_with(&config()).replicas(0).start_unregistered());
    let loaded = load_all(&cluster, "driver.yaml");
    let mut plimsoll = cluster.plimsoll(&config());
    assert_left_alone(&cluster, &plimsoll, &["drivers"], &loaded);

    let of_kind = |kind: &str| path(loaded.iter().find(|object| object["kind"] == kind).unwrap());
    let remaining = || {
        let exists = |it: &&Value| cluster.request(Method::GET, &path(it), &Value::Null).is_ok();
        loaded.iter().filter(exists).map(|it| it["kind"].as_str().unwrap()).collect::<Vec<_>>()
    };

    // The next process never sees the asset, so only the stored status tells it of the binding.
    plimsoll.kill();
    patch(&cluster, &of_kind("ConfigMap"), &json!({"data": {"metrics.yaml": null}}));
    let [_, interrupted] = load_all(&cluster, "driver-replacing-a-class.yaml").try_into().unwrap();
    cluster.kubectl(&format!("delete lease plimsoll-leader -n {NAMESPACE}")).succeeds();
    plimsoll.restart();
    let left = eventually("the binding is pruned", remaining, |it| !it.contains(&"RoleBinding"));
    assert_eq!(left.len(), loaded.len() - 1, "{left:?}");

    wait_until("the replacement of the class is finished", || {
        cluster.fetch(&path(&interrupted))["status"]["replacing"] == json!([])
    });
    let class = cluster.get("storageclass files");
    let annotations = &class["metadata"]["annotations"];
    assert_eq!(class["parameters"]["tier"], "fast");
    assert_eq!(class["mountOptions"], json!(["noatime"]));
    assert_eq!(class["metadata"]["labels"]["team"], "blue");
    assert_eq!(annotations["plimsoll.dev/default-choice"], "true");
    assert_eq!(annotations["plimsoll.dev/replaces"], interrupted["status"]["replacing"][0]["uid"]);
    // The other was default before the replacement began, so this one does not yield to it.
    assert_eq!(defaults(&cluster), ["example-standard", "files"]);

    // Only an apply by the stored field manager takes away what has left an asset.
    let assets = cluster.fetch(&of_kind("ConfigMap"));
    let controller = assets["data"]["controller.yaml"].as_str().unwrap();
    let intolerant = controller.replace("      tolerations:\n", "");
    let intolerant =
        intolerant.replace("        - {key: CriticalAddonsOnly, operator: Exists}\n", "");
    assert_ne!(intolerant, controller);
    patch(&cluster, &of_kind("ConfigMap"), &json!({"data": {"controller.yaml": intolerant}}));
    eventually(
        "the toleration is gone",
        || cluster.fetch(&of_kind("Deployment"))["spec"]["template"]["spec"]["tolerations"].take(),
        Value::is_null,
    );

    cluster.kubectl("delete manageddriver block.csi.example.com --timeout=2m").succeeds();
    assert_eq!(remaining(), ["ConfigMap", "Namespace", "Secret"]);
}
