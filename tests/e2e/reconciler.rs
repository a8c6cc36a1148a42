//! The `workload-hooks` and `default-class` controllers, and the election of the replica that runs them.

use std::time::Duration;

use serde_json::{Value, json};

use crate::harness::{Cluster, NAMESPACE, assert_mentions, consistently, elements, eventually};
use crate::storage_classes::{class, class_events, defaults};
use crate::workload_hooks::{CONTROLLER, controller, driver, environment, openshift};

const CONFIG: &str = "variables: {PROVISIONER_IMAGE: p}";

/// Long enough for a controller that was going to act to have done so.
const QUIET: Duration = Duration::from_secs(3);

fn replica_sets(cluster: &Cluster) -> usize {
    elements(&cluster.fetch("/apis/apps/v1/namespaces/csi/replicasets")["items"]).len()
}

#[track_caller]
fn assert_rollouts_settle_at(cluster: &Cluster, count: usize) {
    eventually(
        &format!("there are {count} ReplicaSets"),
        || replica_sets(cluster),
        |seen| *seen >= count,
    );
    consistently(
        &format!("there are {count} ReplicaSets"),
        QUIET,
        || replica_sets(cluster),
        |seen| *seen == count,
    );
}

fn rotate_secret(cluster: &Cluster, password: &str) {
    let patch = json!({"stringData": {"password": password}});
    cluster.kubectl("patch secret credentials -n csi -p").arg(patch).succeeds();
}

#[test]
fn a_rotated_secret_rolls_a_workload_once_and_nothing_else_does() {
    let cluster = openshift();
    cluster.start_controllers(&["deployment"]);
    let mut plimsoll = cluster.plimsoll(CONFIG);
    cluster.apply(controller());
    assert_rollouts_settle_at(&cluster, 1);

    rotate_secret(&cluster, "rotated-once");
    assert_rollouts_settle_at(&cluster, 2);

    plimsoll.kill();
    rotate_secret(&cluster, "rotated-while-down");
    plimsoll.restart();
    assert_rollouts_settle_at(&cluster, 3);

    assert!(plimsoll.replicas[0].terminate().success());
    plimsoll.restart();
    cluster.kubectl("label secret credentials -n csi team=storage").succeeds();
    assert_rollouts_settle_at(&cluster, 3);
    cluster.kubectl("delete secret credentials -n csi").succeeds();
    cluster.apply(controller());
    cluster.kubectl("replace").manifest(controller()).succeeds();
    assert_rollouts_settle_at(&cluster, 3);

    let events = cluster.fetch("/api/v1/events").to_string();
    let shown = [plimsoll.log(), plimsoll.replicas[0].metrics().0, events].concat();
    for secret in ["rotated-once", "cm90YXRlZC1vbmNl", "hunter2"] {
        assert!(!shown.contains(secret), "{secret} is in the log, the metrics or an Event");
    }
}

#[test]
fn a_secret_created_just_before_its_workload_causes_no_second_rollout() {
    let cluster = openshift();
    cluster.start_controllers(&["deployment"]);
    let _plimsoll = cluster.plimsoll(CONFIG);
    for index in 0..5 {
        let name = format!("driver-{index}");
        let secret = json!({"metadata": {"name": name}, "stringData": {"password": name}});
        let mut workload = controller();
        workload["metadata"]["name"] = name.as_str().into();
        workload["metadata"]["annotations"]["plimsoll.dev/roll-on-secrets"] = name.as_str().into();
        cluster.request(http::Method::POST, "/api/v1/namespaces/csi/secrets", &secret).unwrap();
        let stored = cluster
            .request(http::Method::POST, "/apis/apps/v1/namespaces/csi/deployments", &workload)
            .unwrap();
        assert_mentions(
            &stored["spec"]["template"]["metadata"].to_string(),
            &[&format!("dep-csi.{name}.secret")],
        );
    }
    assert_rollouts_settle_at(&cluster, 5);
}

#[test]
fn each_change_of_a_fact_or_variable_rolls_once_and_leaves_the_users_apply_without_conflict() {
    let cluster = openshift();
    cluster.start_controllers(&["deployment"]);
    let plimsoll = cluster.plimsoll(CONFIG);
    let apply = || cluster.kubectl("apply --server-side").manifest(controller()).succeeds();
    let patch = |object: &str, patch: Value| {
        cluster.kubectl(&format!("patch {object} --type=merge -p")).arg(patch).succeeds()
    };
    let mut rollouts = 0;
    let mut rolls = |description, is_done: &dyn Fn(&Value) -> bool| {
        rollouts += 1;
        let rolled = eventually(description, || cluster.fetch(CONTROLLER), is_done);
        eventually("it rolls out", || replica_sets(&cluster), |seen| *seen == rollouts);
        apply();
        assert_eq!(cluster.fetch(CONTROLLER)["spec"], rolled["spec"], "after {description}");
    };
    apply();
    rolls("it is rendered", &|it| environment(it).len() == 3);

    patch("configmap variables -n csi", json!({"data": {"DRIVER_IMAGE": "driver:v2"}}));
    rolls("the ConfigMap's variable is used", &|it| driver(it)["image"] == "driver:v2");
    plimsoll.set_config("variables: {PROVISIONER_IMAGE: q}");
    rolls("the file's variable is used", &|it| {
        it["spec"]["template"]["spec"]["containers"][1]["image"] == "q"
    });
    patch(
        "apiserver cluster",
        json!({"spec": {"tlsSecurityProfile": {"type": "Old", "old": {}, "modern": null}}}),
    );
    rolls("the TLS profile is used", &|it| driver(it)["args"][1] == "--tls=VersionTLS10");
    cluster.set_status("infrastructure cluster", &json!({"controlPlaneTopology": "External"}));
    rolls("the topology is used", &|it| it["spec"]["replicas"] == 1);
    cluster.kubectl("delete proxy cluster").succeeds();
    rolls("the proxy's variables are gone", &|it| environment(it) == ["ZONE=a"]);
    patch("configmap trusted-ca -n csi", json!({"data": {"ca-bundle.crt": null}}));
    rolls("the CA bundle is gone", &|it| driver(it)["volumeMounts"].is_null());
    assert_rollouts_settle_at(&cluster, 7);
    let events = cluster.fetch("/api/v1/events?fieldSelector=reason%3DHooksApplied").to_string();
    assert_mentions(&events, &["/containers/0/image", "/containers/1/image", "/spec/replicas"]);

    let undo =
        cluster.kubectl("rollout undo deployment/controller -n csi --to-revision=1").succeeds();
    assert_mentions(&undo.warnings(), &["a rollback reverts no hook value", "${DRIVER_IMAGE}"]);
    assert_eq!(driver(&cluster.fetch(CONTROLLER))["image"], "driver:v2");
}

#[test]
fn one_replica_leads_writes_nothing_at_rest_and_is_replaced_when_killed() {
    let cluster = openshift();
    cluster.apply(class("standard", true));
    let mut plimsoll = cluster
        .plimsoll_with(&format!("{CONFIG}\ndefaultStorageClass: standard"))
        .replicas(2)
        .start();
    cluster.apply(controller());
    let leaders = || {
        let leads =
            |index: &usize| plimsoll.replicas[*index].metrics().count("plimsoll_leader", &[]) == 1;
        (0..2).filter(leads).collect::<Vec<_>>()
    };
    let leader = eventually("one replica leads", leaders, |leaders| leaders.len() == 1)[0];
    cluster.assert_plimsoll_rests(Duration::from_secs(10));

    let lease = || {
        cluster.fetch(&format!(
            "/apis/coordination.k8s.io/v1/namespaces/{NAMESPACE}/leases/plimsoll-leader"
        ))["spec"]
            .take()
    };
    let first_holder = lease()["holderIdentity"].take();
    let before = cluster.fetch(CONTROLLER)["spec"].take();
    plimsoll.replicas[leader].kill();
    rotate_secret(&cluster, "rotated-with-no-leader");
    eventually("the other replica has the lease", lease, |lease| {
        lease["holderIdentity"]
            .as_str()
            .is_some_and(|holder| !holder.is_empty() && holder != first_holder)
    });
    eventually(
        "the new leader rolls the workload",
        || cluster.fetch(CONTROLLER)["spec"].take(),
        |spec| *spec != before,
    );
}

#[test]
fn several_defaults_are_only_reported_until_one_is_pinned() {
    let cluster = Cluster::start();
    for class in [class("a", true), class("b", true), class("c", false)] {
        cluster.apply(class);
    }
    let plimsoll = cluster.plimsoll("");
    let reports =
        eventually("an Event reports them", || class_events(&cluster), |events| !events.is_empty());
    eventually(
        "a metric counts them",
        || plimsoll.metric("plimsoll_default_classes", &[]),
        |count| *count == 2,
    );
    cluster.assert_plimsoll_rests(QUIET);
    assert_eq!(defaults(&cluster), ["a", "b"]);

    plimsoll.set_config("{defaultStorageClass: c, rules: {default-class: warn}}");
    consistently(
        "warn mode changes no class",
        QUIET,
        || defaults(&cluster),
        |defaults| *defaults == ["a", "b"],
    );

    plimsoll.set_config("defaultStorageClass: c");
    eventually(
        "the pinned class is the only default",
        || defaults(&cluster),
        |defaults| *defaults == ["c"],
    );
    eventually(
        "each change has an Event",
        || class_events(&cluster),
        |events| {
            let has_new_event = |name| {
                events.iter().any(|event| event.starts_with(name) && !reports.contains(event))
            };
            ["a:", "b:", "c:"].into_iter().all(has_new_event)
        },
    );
    cluster.assert_plimsoll_rests(QUIET);

    for asked in [class("a", true), class("c", false)] {
        assert_ne!(cluster.kubectl("replace").manifest(asked).succeeds().warnings(), "");
        assert_eq!(defaults(&cluster), ["c"], "the pin holds, whoever asks");
    }

    plimsoll.set_config("defaultStorageClass: ''");
    eventually("no class is default", || defaults(&cluster), Vec::is_empty);
}

#[test]
fn a_default_that_got_in_while_plimsoll_was_down_is_demoted_under_a_pin() {
    let cluster = Cluster::start();
    let mut plimsoll = cluster.plimsoll("defaultStorageClass: pinned");
    cluster.apply(class("pinned", false));
    assert_eq!(defaults(&cluster), ["pinned"]);

    plimsoll.kill();
    cluster.apply(class("intruder", true));
    assert_eq!(defaults(&cluster), ["intruder", "pinned"]);
    plimsoll.restart();
    eventually("the pin is restored", || defaults(&cluster), |defaults| *defaults == ["pinned"]);
}

#[test]
fn a_leader_that_cannot_renew_steps_down_stays_healthy_and_leads_again() {
    let cluster = Cluster::start();
    // An API server that is starting refuses everyone, until it has read its roles.
    let plimsoll = cluster.plimsoll_with("").lacking_rights().start_unregistered();
    let leads = || plimsoll.metric("plimsoll_leader", &[]);
    eventually("it leads", leads, |leads| *leads == 1);

    cluster.stop_api_server();
    eventually("it steps down", leads, |leads| *leads == 0);
    assert_eq!(plimsoll.replicas[0].admin_get("/healthz").status, 200);

    cluster.restart_api_server();
    eventually("it leads again", leads, |leads| *leads == 1);
}
