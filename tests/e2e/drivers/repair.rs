//! Drift is repaired, and what others add is not drift.

use std::cell::Cell;

use serde_json::{Value, json};

use super::*;
use crate::harness::Call;
use crate::harness::assert_mentions;

/// More than the resyncs that fit in one wait, so only the watches can bring this many about.
const REPAIRS: usize = 7;
const ABSENT_GROUPS: [&str; 3] = ["openshift.io", "ibm.com", "snapshot.storage.k8s.io"];

#[test]
fn drift_is_repaired_on_the_watch_event_and_additions_stay() {
    let cluster = Cluster::start();
    let _meddler = meddler::start(&cluster);
    let mut plimsoll = cluster.plimsoll(CONFIG);
    install_example(&cluster);
    assert_converges(&cluster, &plimsoll, RESOURCE);
    let controller = find(&cluster, CONTROLLER);
    assert_eq!(controller["metadata"]["generation"], 1);
    assert_eq!(image(&controller), "mirror.example.com/csi/driver:v1.4.0");
    assert_mentions(
        &pod(&controller)["tolerations"].to_string(),
        &["CriticalAddonsOnly", meddler::TOLERATION],
    );

    assert_eq!(find(&cluster, CLASS)["parameters"]["meddled"], "true");

    let repeatedly = |description, is_whole: &dyn Fn() -> bool, damage: &dyn Fn()| {
        let repairs = Cell::new(0);
        wait_until(description, || {
            if is_whole() && repairs.replace(repairs.get() + 1) < REPAIRS {
                damage();
            }
            repairs.get() > REPAIRS
        });
    };
    repeatedly("the ClusterRole is back each time", &|| find(&cluster, ROLE).is_object(), &|| {
        delete(&cluster, ROLE);
    });
    repeatedly(
        "the image is back each time",
        &|| image(&find(&cluster, NODE)) == "registry.example.com/csi/driver:v1.4.0",
        &|| {
            cluster
                .kubectl("set image daemonset/node -n example-csi driver=example.com/other")
                .succeeds();
        },
    );
    let rules = find(&cluster, ROLE)["rules"].take();
    let more: Value = elements(&rules)
        .iter()
        .cloned()
        .chain([json!({"apiGroups": [""], "resources": ["secrets"], "verbs": ["get"]})])
        .collect();
    patch(&cluster, ROLE, &json!({"rules": more}));
    wait_for(&cluster, ROLE, "an added rule is taken out", |role| role["rules"] == rules);

    let volumes = json!([{"name": "socket", "hostPath": {"path": "/tmp"}}]);
    patch(&cluster, CONTROLLER, &json!({"spec": {"template": {"spec": {"volumes": volumes}}}}));
    wait_for(&cluster, CONTROLLER, "the volume has its own source again", |controller| {
        pod(controller)["volumes"] == json!([{"name": "socket", "emptyDir": {}}])
    });

    // An upgrade that drops Plimsoll's own toleration keeps what a person added.
    cluster.kubectl("set env deployment/controller -n example-csi -c driver EXTRA=kept").succeeds();
    let mut tolerations = elements(&pod(&controller)["tolerations"]).to_vec();
    tolerations.push(json!({"key": "by-hand", "operator": "Exists"}));
    patch(
        &cluster,
        CONTROLLER,
        &json!({"spec": {"template": {"spec": {"tolerations": tolerations}}}}),
    );
    let upgraded = example("assets/controller.yaml")
        .replace("        - {key: CriticalAddonsOnly, operator: Exists}\n", "")
        .replace("\nspec:\n", "\nspec:\n  strategy: {type: Recreate}\n");
    patch(&cluster, ASSETS, &json!({"data": {"controller.yaml": upgraded}}));
    wait_for(&cluster, CONTROLLER, "the toleration goes", |controller| {
        !pod(controller).to_string().contains("CriticalAddonsOnly")
    });
    patch(&cluster, RESOURCE, &json!({"spec": {"logLevel": "Debug"}}));
    wait_for(&cluster, CONTROLLER, "the level changes", |controller| {
        pod(controller).to_string().contains("--v=4")
    });
    assert_converges(&cluster, &plimsoll, RESOURCE);
    let controller = find(&cluster, CONTROLLER);
    assert_eq!(controller["spec"]["strategy"], json!({"type": "Recreate"}));
    assert_mentions(&pod(&controller).to_string(), &["EXTRA", "by-hand", meddler::TOLERATION]);

    plimsoll.replicas[0].terminate();
    plimsoll.restart();
    assert_converges(&cluster, &plimsoll, RESOURCE);
    assert_eq!(find(&cluster, CONTROLLER), controller, "a restart changes nothing");
}

#[test]
fn five_drivers_take_no_more_watches_than_one() {
    let cluster = Cluster::start();
    let proxy = cluster.proxy();
    let plimsoll = cluster.plimsoll_with(CONFIG).env("KUBECONFIG", proxy.kubeconfig()).start();
    let install = |name: &str| {
        cluster.apply(stream(&small_driver(name)));
        let path = format!("/apis/plimsoll.dev/v1alpha1/manageddrivers/{name}");
        wait_for_condition(&cluster, &path, "Degraded", "False");
        resync(&cluster, &plimsoll, &path);
    };
    // Each watch begins with one list. Kinds that are not installed are asked for again and again.
    let watches = || {
        let lists = proxy.calls().into_iter().filter(Call::is_list);
        let is_installed = |uri: &String| ABSENT_GROUPS.iter().all(|group| !uri.contains(group));
        lists.map(|call| call.uri).filter(is_installed).collect::<Vec<_>>()
    };
    install("one");
    let of_one = eventually("its objects are watched", watches, |lists| {
        ["serviceaccounts", "csidrivers?&label", "configmaps"]
            .iter()
            .all(|kind| lists.iter().any(|uri| uri.contains(kind)))
    });

    ["two", "three", "four", "five"].into_iter().for_each(install);
    let account = "/api/v1/namespaces/plimsoll-system/serviceaccounts/four";
    delete(&cluster, account);
    wait_for(&cluster, account, "it is repaired", Value::is_object);
    assert_eq!(watches(), of_one);
}
