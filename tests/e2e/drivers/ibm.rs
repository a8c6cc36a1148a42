//! IBMBlockCSI and HostDefiner, on IBM's CRDs.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value, json};

use super::*;
use crate::harness::{Crds, assert_mentions, comparable, stream};

const BLOCK_CSI: &str = "/apis/csi.ibm.com/v1/namespaces/default/ibmblockcsis/ibm-block-csi";
const DEFINER: &str = "/apis/csi.ibm.com/v1/namespaces/default/hostdefiners/host-definer";
const CONTROLLER: &str = "/apis/apps/v1/namespaces/default/statefulsets/ibm-block-csi-controller";
const NODE: &str = "/apis/apps/v1/namespaces/default/daemonsets/ibm-block-csi-node";
const PODS: &str = "/api/v1/namespaces/default/pods";
const KINDS: &str = "csidrivers,clusterroles,clusterrolebindings,serviceaccounts,statefulsets,daemonsets,deployments";

/// What newer sidecars need and the operator does not grant: the role, the resource and the verbs.
const ADDED_RIGHTS: [(&str, &str, &[&str]); 3] = [
    ("provisioner", "persistentvolumes", &["patch"]),
    ("provisioner", "volumesnapshots", &["watch", "update"]),
    ("resizer", "volumeattributesclasses", &["get", "list", "watch"]),
];

/// Whether each role has its [`ADDED_RIGHTS`].
fn may_run_newer_sidecars(cluster: &Cluster) -> [bool; 3] {
    ADDED_RIGHTS.map(|(role, resource, verbs)| {
        let role = cluster.get(&format!("clusterrole ibm-block-csi-external-{role}-clusterrole"));
        elements(&role["rules"]).iter().any(|rule| {
            rule["resources"][0] == resource
                && verbs.iter().all(|verb| elements(&rule["verbs"]).contains(&json!(verb)))
        })
    })
}

/// IBM's objects, by kind and name.
fn objects(cluster: &Cluster) -> BTreeMap<String, Value> {
    let named = cluster.list(KINDS).into_iter().map(|object| {
        (format!("{} {}", text(&object["kind"]), text(&object["metadata"]["name"])), object)
    });
    let prefixes = [" ibm-block-csi", " host-definer", " block.csi.ibm.com"];
    named.filter(|(name, _)| prefixes.iter().any(|prefix| name.contains(prefix))).collect()
}

/// What an object says, apart from what the API server and Plimsoll note on it, and [`ADDED_RIGHTS`].
fn content(object: &Value) -> Value {
    fn strip(value: &mut Value) {
        if let Some(map) = value.as_object_mut() {
            map.retain(|key, _| {
                !key.starts_with("plimsoll.dev/")
                    && !key.contains(".kubernetes.io/revision")
                    && !key.starts_with("deprecated.")
            });
            map.values_mut().for_each(strip);
        }
    }
    let mut content = object.clone();
    content["metadata"] = json!({"labels": object["metadata"]["labels"], "annotations": object["metadata"]["annotations"]});
    content["status"].take();
    strip(&mut content);
    for (role, resource, verbs) in ADDED_RIGHTS {
        if text(&object["metadata"]["name"]).contains(role)
            && let Some(rules) = content.get_mut("rules").and_then(Value::as_array_mut)
        {
            rules.retain_mut(|rule| {
                let is_widened = rule["resources"][0] == resource;
                let granted = rule["verbs"].as_array_mut().unwrap();
                granted.retain(|verb| !is_widened || !verbs.contains(&text(verb)));
                !granted.is_empty()
            });
        }
    }
    comparable(&content)
}

fn pod_uids(cluster: &Cluster) -> BTreeSet<String> {
    elements(&cluster.fetch(PODS)["items"]).iter().map(|pod| uid(pod).to_owned()).collect()
}

#[track_caller]
fn run_pods(cluster: &Cluster) {
    let statuses = || {
        cluster.mark_pods_ready("default");
        [BLOCK_CSI, DEFINER].map(|path| find(cluster, path)["status"].take())
    };
    eventually("both are running", statuses, |statuses| {
        statuses.iter().all(|status| status["phase"] == "Running")
    });
}

#[track_caller]
fn wait_for_health_port(cluster: &Cluster, port: u16) {
    wait_for(cluster, CONTROLLER, "the operator's port is replaced", |set| {
        pod(set)["containers"][0]["ports"]
            == json!([{"name": "healthz", "containerPort": port, "protocol": "TCP"}])
    });
}

fn cluster_for_ibm() -> Cluster {
    let cluster = cluster_with_a_node();
    cluster.install_crds(Crds::Ibm);
    cluster
}

#[test]
fn a_live_install_is_taken_over_without_a_restart_and_removed_without_a_trace() {
    let cluster = cluster_for_ibm();
    cluster.kubectl("create").manifest(stream(&operator::resources())).succeeds();
    let [driver, definer] =
        [(BLOCK_CSI, "ibmblockcsi"), (DEFINER, "hostdefiner")].map(|(path, kind)| {
            patch(
                &cluster,
                path,
                &json!({"metadata": {"finalizers": [format!("{kind}.csi.ibm.com")]}}),
            )
        });
    cluster.kubectl("create").manifest(stream(&operator::objects(&driver, &definer))).succeeds();
    let pods = eventually("each workload has a pod", || pod_uids(&cluster), |pods| pods.len() == 3);
    let before = objects(&cluster);
    assert_eq!(before.len(), 21 + 4);
    assert_eq!(may_run_newer_sidecars(&cluster), [false; 3]);

    let plimsoll = cluster.plimsoll(CONFIG);
    run_pods(&cluster);
    patch(&cluster, BLOCK_CSI, &json!({"metadata": {"labels": {"team": "storage"}}}));
    wait_for(&cluster, NODE, "the label reaches the workload", |node| {
        node["metadata"]["labels"]["team"] == "storage"
    });
    patch(&cluster, BLOCK_CSI, &json!({"metadata": {"labels": {"team": null}}}));
    assert_converges(&cluster, &plimsoll, BLOCK_CSI);
    for (name, adopted) in objects(&cluster) {
        assert_eq!(
            (uid(&adopted), &adopted["spec"]),
            (uid(&before[&name]), &before[&name]["spec"]),
            "{name}"
        );
        assert_eq!(content(&adopted), content(&before[&name]), "{name}");
        assert!(
            adopted["metadata"]["ownerReferences"].is_null()
                && adopted["metadata"]["labels"]["plimsoll.dev/driver"].is_string(),
            "{adopted}"
        );
    }
    assert_eq!(pod_uids(&cluster), pods);
    assert_eq!(may_run_newer_sidecars(&cluster), [true; 3]);
    let stored = find(&cluster, BLOCK_CSI);
    assert_eq!(stored["spec"], driver["spec"]);
    assert_eq!(
        stored["status"],
        json!({"phase": "Running", "controllerReady": true, "nodeReady": true, "version": "1.12.3"})
    );

    // The first real rollout removes what the operator had set, and brings the fixes that waited.
    patch(&cluster, BLOCK_CSI, &json!({"spec": {"node": {"affinity": null}}}));
    let node =
        wait_for(&cluster, NODE, "the affinity goes", |node| pod(node)["affinity"].is_null());
    assert!(pod(&node)["containers"][1]["lifecycle"].is_null(), "{node}");

    patch(&cluster, BLOCK_CSI, &json!({"spec": {"healthPort": 9900}}));
    wait_for_health_port(&cluster, 9900);

    cluster.apply(volume("data", "block.csi.ibm.com"));
    cluster
        .kubectl("delete ibmblockcsi,hostdefiner --all --cascade=foreground --wait=false")
        .succeeds();
    wait_for(&cluster, DEFINER, "the host definer is gone", Value::is_null);
    wait_for(&cluster, BLOCK_CSI, "the volume is named", |driver| {
        driver["metadata"]["annotations"]["plimsoll.dev/removal-blocked-by"]
            == "PersistentVolume data"
            && driver["metadata"]["finalizers"] == json!(["ibmblockcsi.csi.ibm.com"])
    });
    wait_for_event(&cluster, "RemovalBlocked", "PersistentVolume data");
    assert_eq!(
        (objects(&cluster).len(), uid(&find(&cluster, CONTROLLER))),
        (21, uid(&before["StatefulSet ibm-block-csi-controller"]))
    );
    cluster.kubectl("delete persistentvolume data").succeeds();
    wait_for(&cluster, BLOCK_CSI, "the driver is gone", Value::is_null);
    assert_eq!(objects(&cluster), BTreeMap::new());
}

#[test]
fn a_foreground_deletion_before_the_first_pass_takes_no_workload_that_volumes_need() {
    const DELETE: &str = "delete ibmblockcsi --all --cascade=foreground --wait=false";
    let cluster = cluster_for_ibm();
    cluster.kubectl("create").manifest(stream(&operator::resources())).succeeds();
    let finalizers = json!({"metadata": {"finalizers": ["ibmblockcsi.csi.ibm.com"]}});
    let installed =
        operator::objects(&patch(&cluster, BLOCK_CSI, &finalizers), &find(&cluster, DEFINER));
    cluster.kubectl("create").manifest(stream(&installed)).succeeds();
    cluster.apply(volume("data", "block.csi.ibm.com"));
    let workloads =
        || [CONTROLLER, NODE].map(|path| find(&cluster, path)["metadata"]["uid"].take());
    let before = workloads();

    // While another holds the lease, the webhook answers and no pass is made.
    let lease = json!({"holderIdentity": "another", "leaseDurationSeconds": 3600, "renewTime": "2100-01-01T00:00:00.000000Z"});
    let metadata = json!({"name": "plimsoll-leader", "namespace": NAMESPACE});
    cluster.apply(json!({"apiVersion": "coordination.k8s.io/v1", "kind": "Lease", "metadata": metadata, "spec": lease}));
    let plimsoll = cluster.plimsoll(CONFIG);
    let refusal = cluster.kubectl(DELETE).fails_with("has not taken the driver over yet");
    assert_mentions(
        &refusal.stderr,
        &["driver-cascade", "ibm-block-csi-node", "PersistentVolume data"],
    );

    let lease =
        format!("/apis/coordination.k8s.io/v1/namespaces/{NAMESPACE}/leases/plimsoll-leader");
    patch(&cluster, &lease, &json!({"spec": {"holderIdentity": ""}}));
    wait_until("the deletion is let through", || cluster.kubectl(DELETE).run().is_success());
    wait_for(&cluster, BLOCK_CSI, "the garbage collector is done with it", |driver| {
        driver["metadata"]["finalizers"] == json!(["ibmblockcsi.csi.ibm.com"])
    });
    resync(&cluster, &plimsoll, BLOCK_CSI);
    assert_eq!(workloads(), before);
}

#[test]
fn a_fresh_install_has_the_operators_objects_and_looks_after_its_pods() {
    let cluster = cluster_for_ibm();
    let resources = operator::resources();
    cluster.kubectl("create").manifest(stream(&resources)).succeeds();
    let described =
        stream(&operator::objects(&find(&cluster, BLOCK_CSI), &find(&cluster, DEFINER)));
    let defaulted =
        cluster.kubectl("create --dry-run=server -o json").manifest(described).succeeds().stdout;
    let plimsoll = cluster.plimsoll(&format!("{CONFIG}\ndrivers: {{ibm: {{workers: 8}}}}"));

    let created =
        wait_for(&cluster, BLOCK_CSI, "it has a status", |driver| driver["status"].is_object());
    assert_eq!(
        created["status"],
        json!({"phase": "Creating", "controllerReady": false, "nodeReady": false, "version": "1.12.3"})
    );
    run_pods(&cluster);
    let mut made = objects(&cluster);
    for described in serde_json::Deserializer::from_str(&defaulted).into_iter::<Value>() {
        let mut described = described.unwrap();
        described.pointer_mut("/spec/template/spec/containers/1/lifecycle").map(Value::take);
        let name = format!("{} {}", text(&described["kind"]), text(&described["metadata"]["name"]));
        assert_eq!(made.remove(&name).as_ref().map(content), Some(content(&described)), "{name}");
    }
    assert_eq!(made, BTreeMap::new());
    let generations =
        || [CONTROLLER, NODE].map(|path| find(&cluster, path)["metadata"]["generation"].take());
    assert_eq!(generations(), [1, 1]);

    let mut second = resources[0].clone();
    second["metadata"]["namespace"] = "kube-public".into();
    cluster
        .kubectl("create")
        .manifest(&second)
        .fails_with("IBMBlockCSI default/ibm-block-csi is for the same driver");
    cluster
        .kubectl(r#"patch ibmblockcsi ibm-block-csi --type=merge -p {"spec":{"healthPort":70000}}"#)
        .fails_with("spec.healthPort: 70000 is not a port");

    let controller_pod = format!("{PODS}/ibm-block-csi-controller-0");
    let old = find(&cluster, &controller_pod);
    cluster.kubectl("delete serviceaccount ibm-block-csi-controller-sa").succeeds();
    wait_for(&cluster, &controller_pod, "a new account restarts its pod", |pod| {
        pod.is_object() && uid(pod) != uid(&old)
    });
    run_pods(&cluster);
    assert_eq!(generations(), [2, 1]);

    patch(&cluster, BLOCK_CSI, &json!({"spec": {"imagePullSecrets": ["registry"]}}));
    wait_for(&cluster, NODE, "pull secrets restart the pods", |node| {
        node["metadata"]["generation"] == 2
    });
    assert_eq!(
        cluster.get("serviceaccount ibm-block-csi-node-sa")["imagePullSecrets"],
        json!([{"name": "registry"}])
    );
    cluster.kubectl("label node a topology.block.csi.ibm.com/zone=one").succeeds();
    wait_for(&cluster, CONTROLLER, "topology is turned on", |set| {
        pod(set).to_string().contains("--feature-gates=Topology=true")
    });
    run_pods(&cluster);

    // The pod with the bad tag never turns ready, so its StatefulSet would never replace it.
    for tag in ["bad", "1.12.4"] {
        patch(&cluster, BLOCK_CSI, &json!({"spec": {"controller": {"tag": tag}}}));
        wait_for(&cluster, &controller_pod, "the pod has the tag", |pod| {
            text(&pod["spec"]["containers"][0]["image"]).ends_with(tag)
        });
    }
    wait_for_event(&cluster, "StuckPodDeleted", "ibm-block-csi-controller-0");
    run_pods(&cluster);
    assert_eq!(find(&cluster, BLOCK_CSI)["status"]["version"], "1.12.4");
    assert_converges(&cluster, &plimsoll, BLOCK_CSI);

    // One that got in while the webhook was away fails, and its deletion leaves the first whole.
    cluster.kubectl("delete validatingwebhookconfiguration plimsoll").succeeds();
    cluster.wait_for_webhooks();
    let before = objects(&cluster);
    second["metadata"]["finalizers"] = json!(["ibmblockcsi.csi.ibm.com"]);
    cluster.kubectl("create").manifest(&second).succeeds();
    let failed = wait_for(
        &cluster,
        &BLOCK_CSI.replace("default", "kube-public"),
        "the second fails",
        |second| second["status"]["phase"] == "Failed",
    );
    assert_mentions(
        text(&failed["metadata"]["annotations"]["plimsoll.dev/failure"]),
        &["default/ibm-block-csi already runs this driver"],
    );
    cluster.kubectl("delete ibmblockcsi ibm-block-csi -n kube-public --timeout=2m").succeeds();
    assert_eq!(objects(&cluster), before);
}

#[test]
fn a_resource_that_cannot_run_keeps_its_driver_while_in_use_and_takes_only_its_own() {
    let cluster = cluster_for_ibm();
    cluster.kubectl("create").manifest(stream(&operator::resources())).succeeds();
    let faulty = json!({"metadata": {"finalizers": ["ibmblockcsi.csi.ibm.com"]}, "spec": {"healthPort": 70000}});
    let driver = patch(&cluster, BLOCK_CSI, &faulty);
    let mut installed = operator::objects(&driver, &find(&cluster, DEFINER));
    installed.retain(|object| !text(&object["metadata"]["name"]).starts_with("host-definer"));
    cluster.kubectl("create").manifest(stream(&installed)).succeeds();
    cluster.apply(volume("data", "block.csi.ibm.com"));

    // A tenant's resource, named so that it would have two unrelated objects.
    cluster.kubectl("delete hostdefiner --all").succeeds();
    let mut definer = operator::resources().remove(1);
    definer["metadata"] =
        json!({"name": "x", "namespace": "kube-public", "finalizers": ["hostdefiner.csi.ibm.com"]});
    cluster.kubectl("create").manifest(&definer).succeeds();
    let unrelated =
        ["deployment x-hostdefiner -n kube-public", "clusterrole x-hostdefiner-clusterrole"];
    cluster.kubectl(&format!("create {} --image=other", unrelated[0])).succeeds();
    cluster.kubectl(&format!("create {} --verb=get --resource=nodes", unrelated[1])).succeeds();

    let plimsoll =
        cluster.plimsoll(&format!("{CONFIG}\ndrivers: {{ibm: {{namespaces: [default]}}}}"));
    for (path, cause) in [
        (BLOCK_CSI, "70000 is not a port"),
        (
            "/apis/csi.ibm.com/v1/namespaces/kube-public/hostdefiners/x",
            "kube-public is not in drivers.ibm.namespaces",
        ),
    ] {
        wait_for(&cluster, path, cause, |resource| {
            text(&resource["metadata"]["annotations"]["plimsoll.dev/failure"]).contains(cause)
        });
    }
    assert!(!cluster.exists("clusterrolebinding x-hostdefiner-clusterrolebinding"));
    cluster.kubectl("delete hostdefiner x -n kube-public --timeout=2m").succeeds();
    assert_eq!(unrelated.map(|object| cluster.exists(object)), [true; 2]);

    cluster.kubectl("delete ibmblockcsi --all --cascade=foreground --wait=false").succeeds();
    wait_for(&cluster, BLOCK_CSI, "the garbage collector is done with it", |driver| {
        driver["metadata"]["finalizers"] == json!(["ibmblockcsi.csi.ibm.com"])
    });
    resync(&cluster, &plimsoll, BLOCK_CSI);
    assert_eq!(objects(&cluster).len(), 21);

    // The very first apply replaces a port that only the operator has owned.
    patch(&cluster, BLOCK_CSI, &json!({"spec": {"healthPort": 9900}}));
    wait_for_health_port(&cluster, 9900);
    cluster.kubectl("delete persistentvolume data").succeeds();
    wait_for(&cluster, BLOCK_CSI, "the driver is gone", Value::is_null);
    assert_eq!(objects(&cluster), BTreeMap::new());
}
