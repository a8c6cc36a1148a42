//! From assets to a running driver, and what a broken asset does to one.

use serde_json::{Value, json};

use super::*;
use crate::harness::{assert_mentions, in_conformance};

#[test]
fn a_driver_turns_available_with_its_pods_and_outlives_broken_assets() {
    let cluster = cluster_with_a_node();
    let plimsoll = cluster.plimsoll(CONFIG);
    install_example(&cluster);
    becomes_available(&cluster, RESOURCE, "example-csi");
    assert_mentions(
        &cluster.kubectl("get manageddrivers").succeeds().stdout,
        &["AVAILABLE", "DEGRADED", "True"],
    );
    wait_for_event(&cluster, "Created", "ServiceAccount example-csi/controller");
    wait_for_event(&cluster, "Available", "every workload has an available pod");
    assert_eq!(
        find(&cluster, CLASS)["parameters"],
        json!({"tier": "standard", "encrypted": "true"})
    );

    assert_eq!(find(&cluster, RESOURCE)["status"]["waiting"][0]["kind"], "VolumeSnapshotClass");
    cluster.apply_crds(&crd(
        "snapshot.storage.k8s.io",
        "VolumeSnapshotClass",
        "volumesnapshotclasses",
        "Cluster",
    ));
    wait_for(&cluster, RESOURCE, "nothing waits", |driver| {
        driver["status"]["waiting"] == json!([])
    });
    assert!(cluster.exists("volumesnapshotclass example-snapshots"));

    // Each fault comes with a valid change, which must not be applied without it.
    let versions = || {
        [CONTROLLER, NODE, ROLE, CLASS]
            .map(|path| find(&cluster, path)["metadata"]["resourceVersion"].clone())
    };
    let before = versions();
    let (node, rbac) = (example("assets/node.yaml"), example("assets/rbac.yaml"));
    for (broken, cause) in [
        ("kind: [DaemonSet".to_owned(), "line 1"),
        (node.replace("${DRIVER_IMAGE}", "${NEW_IMAGE}"), "${NEW_IMAGE} has no value"),
        (node.replace("kind: DaemonSet", "kind: DeamonSet"), "apps/v1 has no kind DeamonSet"),
        (node.replace("name: registrar", "name: Not_A_Name"), "containers[1].name: invalid value"),
        (String::new(), "holds no manifests"),
        (
            "{apiVersion: storage.k8s.io/v1, kind: Storageclass, metadata: {name: a}}".to_owned(),
            "no kind Storageclass; write StorageClass",
        ),
        (node.replace("privileged: true", "privileged: hunter2"), "expected true or false"),
        (node.replace("app: node", "app: hunter2"), "spec.selector: field is immutable"),
    ] {
        patch(
            &cluster,
            ASSETS,
            &json!({"data": {"node.yaml": broken, "rbac.yaml": rbac.replace("[nodes]", "[nodes, pods]")}}),
        );
        let message = |driver: &Value| text(&condition(driver, "Degraded")["message"]).to_owned();
        let driver = wait_for(&cluster, RESOURCE, cause, |driver| message(driver).contains(cause));
        assert_mentions(&message(&driver), &["node.yaml"]);
        assert_eq!(
            ["Degraded", "Available"].map(|kind| &condition(&driver, kind)["status"]),
            ["True"; 2]
        );
        assert_eq!(versions(), before, "{cause}");
    }
    // The last fault holds the upgrade back, but not the repair of what it leaves unchanged.
    patch(&cluster, ASSETS, &json!({"data": {"rbac.yaml": rbac}}));
    resync(&cluster, &plimsoll, RESOURCE);
    let rules = find(&cluster, ROLE)["rules"].take();
    patch(&cluster, ROLE, &json!({"rules": []}));
    wait_for(&cluster, ROLE, "the role is repaired", |role| role["rules"] == rules);
    delete(&cluster, ROLE);
    wait_for(&cluster, ROLE, "the role is restored", |role| role["rules"] == rules);
    wait_for_condition(&cluster, RESOURCE, "Degraded", "True");

    let before = versions();
    delete(&cluster, ASSETS);
    wait_for(&cluster, RESOURCE, "the ConfigMap is missed", |driver| {
        text(&condition(driver, "Degraded")["message"])
            .contains("plimsoll-system/example-csi does not exist")
    });
    assert_eq!(versions(), before);
    install_example(&cluster);

    let secret =
        "create secret generic storage-credentials -n example-csi --from-literal=key=hunter2";
    cluster.kubectl(secret).succeeds();
    let observe = || {
        cluster.mark_pods_ready("example-csi");
        find(&cluster, NODE)
    };
    let node = eventually("the Secret rolls the pods", observe, |node| {
        node["metadata"]["generation"] == 2
    });
    assert_mentions(
        &node["spec"]["template"]["metadata"].to_string(),
        &["operator.openshift.io/dep-"],
    );
    assert!(!plimsoll.log().contains("hunter2"));
}

#[test]
#[ignore = "needs PLIMSOLL_CONFORMANCE_DIR"]
fn conformance_the_gcp_pd_assets_install_unchanged() {
    const NAMESPACE: &str = "openshift-cluster-csi-drivers";
    const RESOURCE: &str = "/apis/plimsoll.dev/v1alpha1/manageddrivers/pd.csi.storage.gke.io";
    let cluster = Cluster::start();
    cluster.start_controller_manager();
    cluster.add_node("a", &[("node-role.kubernetes.io/master", "")]);
    cluster.create_namespace(NAMESPACE);
    let plimsoll = cluster.plimsoll(CONFIG);
    let folders = ["", "rbac"].map(|folder| {
        format!("--from-file={}", in_conformance("data/drivers/gcp-pd").join(folder).display())
    });
    cluster
        .kubectl("create configmap gcp-pd -n plimsoll-system")
        .arg(&folders[0])
        .arg(&folders[1])
        .succeeds();
    let images = "DRIVER PROVISIONER ATTACHER RESIZER SNAPSHOTTER LIVENESS_PROBE KUBE_RBAC_PROXY NODE_DRIVER_REGISTRAR";
    let variables: Value = images
        .split(' ')
        .map(|name| (format!("{name}_IMAGE"), format!("example.com/{}:1", name.to_lowercase())))
        .collect();
    cluster.apply(json!({
        "apiVersion": "plimsoll.dev/v1alpha1",
        "kind": "ManagedDriver",
        "metadata": {"name": "pd.csi.storage.gke.io"},
        "spec": {"assetsConfigMap": "gcp-pd", "variables": variables, "hooks": {"caBundle": "gcp-pd-csi-driver-trusted-ca-bundle"}},
    }));

    let degraded = wait_for_condition(&cluster, RESOURCE, "Degraded", "False");
    assert_mentions(
        &degraded,
        &["bound but missing", "ClusterRole openshift-csi-main-attacher-role"],
    );
    becomes_available(&cluster, RESOURCE, NAMESPACE);
    let status = find(&cluster, RESOURCE)["status"].take();
    assert_eq!([&status["objects"], &status["waiting"]].map(|list| elements(list).len()), [27, 3]);
    let workloads = cluster.list(&format!("deployments,daemonsets -n {NAMESPACE}"));
    for workload in &workloads {
        assert!(!workload.to_string().contains("${"), "{workload}");
        assert_eq!(image(workload), "example.com/driver:1");
        assert_eq!(workload["metadata"]["generation"], 1);
    }
    assert_eq!(workloads.len(), 2);

    cluster.apply_crds(&crd(
        "monitoring.coreos.com",
        "ServiceMonitor",
        "servicemonitors",
        "Namespaced",
    ));
    let monitor = format!(
        "/apis/monitoring.coreos.com/v1/namespaces/{NAMESPACE}/servicemonitors/gcp-pd-csi-driver-controller-monitor"
    );
    wait_for(&cluster, &monitor, "the ServiceMonitor appears", Value::is_object);
    cluster
        .kubectl("create clusterrole openshift-csi-main-attacher-role --verb=get --resource=nodes")
        .succeeds();
    wait_for(&cluster, RESOURCE, "the role is no longer missed", |driver| {
        !driver["status"]["missingRoles"].to_string().contains("attacher")
    });
    assert_converges(&cluster, &plimsoll, RESOURCE);
}

#[test]
fn an_asset_follows_its_crd_to_another_scope() {
    let cluster = Cluster::start();
    let _plimsoll = cluster.plimsoll(CONFIG);
    let (group, plural) = ("snapshot.storage.k8s.io", "volumesnapshotclasses");
    install_example(&cluster);
    for (scope, within) in
        [("Cluster", String::new()), ("Namespaced", format!("/namespaces/{NAMESPACE}"))]
    {
        cluster.apply_crds(&crd(group, "VolumeSnapshotClass", plural, scope));
        let class = format!("/apis/{group}/v1{within}/{plural}/example-snapshots");
        wait_for(&cluster, &class, "the snapshot class appears", Value::is_object);
        cluster.kubectl(&format!("delete crd {plural}.{group}")).succeeds();
    }
    wait_for(&cluster, RESOURCE, "the snapshot class waits again", |driver| {
        driver["status"]["waiting"][0]["kind"] == "VolumeSnapshotClass"
    });
}

/// Checks that the driver is not available while its two pods are not ready, and then readies them.
fn becomes_available(cluster: &Cluster, resource: &str, namespace: &str) {
    let pods = format!("/api/v1/namespaces/{namespace}/pods");
    wait_for(cluster, &pods, "both workloads have a pod", |pods| {
        elements(&pods["items"]).len() == 2
    });
    assert_mentions(
        &wait_for_condition(cluster, resource, "Available", "False"),
        &["Deployment", "DaemonSet"],
    );
    wait_for_condition(cluster, resource, "Progressing", "True");
    cluster.mark_pods_ready(namespace);
    cluster.kubectl("wait manageddrivers --all --for=condition=Available --timeout=2m").succeeds();
    wait_for_condition(cluster, resource, "Progressing", "False");
}

fn crd(group: &str, kind: &str, plural: &str, scope: &str) -> String {
    let schema = json!({"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}});
    let crd = json!({
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": format!("{plural}.{group}"), "annotations": {"api-approved.kubernetes.io": "unapproved, a stand-in"}},
        "spec": {
            "group": group,
            "scope": scope,
            "names": {"kind": kind, "plural": plural},
            "versions": [{"name": "v1", "served": true, "storage": true, "schema": schema}],
        },
    });
    crd.to_string()
}
