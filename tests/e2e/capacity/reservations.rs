//! Reservations across replicas and restarts. The test plays the scheduler.

use http::Method;
use serde_json::{Value, json};

use super::manifests::{SELECTED_NODE, claim, gi, named_volume, pod};
use super::{
    CLAIMS, add_class, cluster_with_nodes, create, events, leases, select_node, wait_for_pools,
};
use crate::harness::{Cluster, NAMESPACE, assert_mentions, at_once, eventually, wait_until};

/// A claim, and a pod of the same name that uses it.
fn start(cluster: &Cluster, name: &str, size: i64) {
    create(cluster, &claim(name, "local", size));
    create(cluster, &pod(name, &[named_volume(name)]));
}

fn books(cluster: &Cluster) -> Vec<Value> {
    leases(cluster, "pool-")
}

fn report(cluster: &Cluster) -> Value {
    cluster.run_plimsoll(&format!("capacity --namespace {NAMESPACE} -o json")).succeeds().json()
}

#[test]
fn of_fifty_claims_through_two_replicas_exactly_the_ten_that_fit_are_admitted() {
    let cluster = cluster_with_nodes();
    add_class(&cluster, "local", &[("a", 100)]);
    (0..50).for_each(|index| start(&cluster, &format!("db-{index}"), 10));
    let plimsoll = cluster.plimsoll_with("").replicas(2).start_unregistered();
    // A call that timed out would then show as an error of another kind, not as an admission.
    plimsoll.register_with(|webhook| webhook["failurePolicy"] = "Fail".into());

    let replies = at_once(50, |index| select_node(&cluster, &format!("db-{index}"), "a", ""));
    let denials: Vec<_> = replies.into_iter().filter_map(Result::err).collect();
    assert_eq!(denials.len(), 40);
    for denial in &denials {
        assert_mentions(denial, &["pool-overcommit", "node a has no room", "100Gi promised"]);
    }
    for replica in &plimsoll.replicas {
        let metrics = replica.metrics();
        assert!(
            metrics.count("plimsoll_findings_total", &[("rule", "pool-overcommit")]) > 0,
            "both replicas answered"
        );
        assert_eq!(metrics.count("plimsoll_rule_failures_total", &[]), 0);
    }
    assert_eq!(report(&cluster)["pools"][0]["pending"], gi(100));
}

#[test]
fn only_a_schedulers_real_update_reserves_and_a_restart_forgets_nothing() {
    let cluster = cluster_with_nodes();
    add_class(&cluster, "local", &[("a", 100)]);
    let mut plimsoll = cluster.plimsoll("capacity: {schedulers: [batch-scheduler]}");
    for name in ["tenant", "rehearsal", "first", "second"] {
        start(&cluster, name, 100);
    }
    let annotate =
        |claim: &str| cluster.kubectl(&format!("annotate pvc {claim} {SELECTED_NODE}=a"));

    annotate("tenant").arg("--field-manager=kube-scheduler").as_user("alice").succeeds();
    select_node(&cluster, "rehearsal", "a", "?dryRun=All").unwrap();
    assert_eq!(books(&cluster), [] as [Value; 0]);
    plimsoll.restart();
    assert_mentions(&report(&cluster)["notes"].to_string(), &["default/tenant"]);

    annotate("first").as_user("batch-scheduler").succeeds();
    plimsoll.restart();
    assert_mentions(
        &select_node(&cluster, "second", "a", "").unwrap_err(),
        &["pool-overcommit", "100Gi promised"],
    );

    // The provisioner gives up on the first, which frees its space at once.
    cluster.kubectl(&format!("annotate pvc first {SELECTED_NODE}-")).succeeds();
    eventually(
        "the second is admitted",
        || select_node(&cluster, "second", "a", ""),
        Result::is_ok,
    )
    .unwrap();
}

#[test]
fn a_reservation_whose_update_never_lands_expires_and_is_cleared() {
    let cluster = cluster_with_nodes();
    add_class(&cluster, "local", &[("a", 100)]);
    // Another webhook, which refuses the update while Plimsoll admits it.
    let refuser = json!({
        "metadata": {"name": "refuser"},
        "webhooks": [{
            "name": "refuser.example.com", "admissionReviewVersions": ["v1"], "sideEffects": "None",
            "clientConfig": {"service": {"namespace": "default", "name": "absent"}}, "failurePolicy": "Fail",
            "rules": [{"apiGroups": [""], "apiVersions": ["v1"], "operations": ["UPDATE"], "resources": ["persistentvolumeclaims"]}],
            "matchConditions": [{"name": "doomed", "expression": "object.metadata.name == 'doomed'"}],
        }],
    });
    let configurations = "/apis/admissionregistration.k8s.io/v1/validatingwebhookconfigurations";
    cluster.request(Method::POST, configurations, &refuser).unwrap();
    let _plimsoll = cluster.plimsoll("");
    start(&cluster, "doomed", 100);
    start(&cluster, "next", 100);

    assert_mentions(
        &select_node(&cluster, "doomed", "a", "").unwrap_err(),
        &["refuser.example.com"],
    );
    assert!(
        cluster.fetch(&format!("{CLAIMS}/doomed"))["metadata"]["annotations"][SELECTED_NODE]
            .is_null()
    );
    assert_mentions(&select_node(&cluster, "next", "a", "").unwrap_err(), &["pool-overcommit"]);
    assert_eq!(books(&cluster).len(), 1);

    wait_until("the controller clears the reservation", || books(&cluster).is_empty());
    select_node(&cluster, "next", "a", "").unwrap();
}

#[test]
fn a_pod_that_has_waited_long_enough_is_let_through_with_an_event() {
    let cluster = cluster_with_nodes();
    let mut plimsoll = cluster.plimsoll("");
    add_class(&cluster, "local", &[("a", 100), ("b", 200)]);
    wait_for_pools(&plimsoll, "local", 2);
    start(&cluster, "db", 150);
    assert_mentions(
        &select_node(&cluster, "db", "a", "").unwrap_err(),
        &["pool-overcommit", "would fit node b"],
    );

    // The wait belongs to the claim, so neither a new pod nor a new replica starts it again.
    let denial = leases(&cluster, "wait-");
    cluster.kubectl("delete pod db").succeeds();
    create(&cluster, &pod("db", &[named_volume("db")]));
    plimsoll.restart();
    assert_mentions(&select_node(&cluster, "db", "a", "").unwrap_err(), &["would fit node b"]);
    assert_eq!((denial.len(), &denial), (1, &leases(&cluster, "wait-")));

    plimsoll.set_config("capacity: {giveWayAfterSeconds: 1}");
    eventually("it gives way", || select_node(&cluster, "db", "a", ""), Result::is_ok).unwrap();
    let notes = eventually(
        "an Event",
        || events(&cluster, "db", "PoolOvercommitted"),
        |notes| !notes.is_empty(),
    );
    assert_mentions(&notes[0], &["node a has no room", "150Gi"]);
}

#[test]
fn in_warn_mode_claims_are_admitted_and_still_counted() {
    let cluster = cluster_with_nodes();
    add_class(&cluster, "local", &[("a", 100)]);
    let _plimsoll = cluster.plimsoll("mode: warn");
    start(&cluster, "first", 60);
    start(&cluster, "second", 60);
    select_node(&cluster, "first", "a", "").unwrap();
    let second = cluster.kubectl(&format!("annotate pvc second {SELECTED_NODE}=a")).succeeds();
    assert_mentions(&second.warnings(), &["pool-overcommit", "60Gi promised"]);
    assert_eq!(report(&cluster)["pools"][0]["allocatable"], gi(-20));
}

#[test]
fn a_book_that_someone_has_garbled_is_counted_skipped_and_replaced() {
    let cluster = cluster_with_nodes();
    add_class(&cluster, "local", &[("a", 100)]);
    let plimsoll = cluster.plimsoll("");
    for name in ["first", "second", "third"] {
        start(&cluster, name, 60);
    }
    select_node(&cluster, "first", "a", "").unwrap();
    let book = super::name_of(&books(&cluster)[0]).to_owned();
    cluster
        .kubectl(&format!(
            "annotate lease {book} -n {NAMESPACE} --overwrite plimsoll.dev/reservation=["
        ))
        .succeeds();
    wait_until("it is counted", || {
        plimsoll.metric("plimsoll_skipped_objects_total", &[("resource", "leases")]) == 1
    });

    select_node(&cluster, "second", "a", "").unwrap();
    assert_mentions(&select_node(&cluster, "third", "a", "").unwrap_err(), &["60Gi promised"]);
}

#[test]
fn a_reservation_that_cannot_be_written_lets_the_claim_through_and_is_counted() {
    let cluster = cluster_with_nodes();
    add_class(&cluster, "local", &[("a", 100)]);
    start(&cluster, "db", 10);
    let plimsoll = cluster.plimsoll("");
    cluster
        .kubectl("create quota none -n plimsoll-system --hard=count/leases.coordination.k8s.io=0")
        .succeeds();
    let used = json!({"count/leases.coordination.k8s.io": "0"});
    cluster.set_status("quota none -n plimsoll-system", &json!({"hard": used, "used": used}));
    wait_until("the quota is in force", || {
        let path = format!("/apis/coordination.k8s.io/v1/namespaces/{NAMESPACE}/leases?dryRun=All");
        cluster.request(Method::POST, &path, &json!({"metadata": {"name": "a"}})).is_err()
    });

    let placed = cluster.kubectl(&format!("annotate pvc db {SELECTED_NODE}=a")).succeeds();
    assert_mentions(&placed.warnings(), &["pool-overcommit: could not decide", "quota"]);
    assert_eq!(plimsoll.metric("plimsoll_rule_failures_total", &[("cause", "undecided")]), 1);
}
