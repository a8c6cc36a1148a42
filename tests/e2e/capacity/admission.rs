//! What users are told, and what is left alone.

use std::time::Duration;

use http::Method;
use serde_json::json;

use super::manifests::{
    annotated, claim, class, gi, named_volume, pod, pod_with_two, pool, stateful_set, with,
};
use super::{
    CLAIMS, PODS, add_class, cluster_with_nodes, create, events, select_node, wait_for_pools,
};
use crate::harness::{assert_mentions, eventually, wait_until};

#[test]
fn what_the_ledger_cannot_judge_is_admitted_even_when_every_rule_is_enforced() {
    let cluster = cluster_with_nodes();
    add_class(&cluster, "local", &[("a", 10), ("b", 1000)]);
    add_class(&cluster, "no-pools", &[]);
    create(&cluster, &with(class("untracked"), &json!({"provisioner": "nfs.example.com"})));
    create(&cluster, &annotated(class("thin"), "plimsoll.dev/capacity", "off"));
    for name in ["untracked", "thin"] {
        create(&cluster, &pool(name, "a", 10));
        create(&cluster, &pool(name, "b", 1000));
    }
    let _plimsoll = cluster.plimsoll("rules: {claim-fits: enforce, claims-fit-together: enforce}");

    for name in ["no-pools", "untracked", "thin"] {
        create(&cluster, &claim(name, name, 5000));
        create(&cluster, &pod(name, &[named_volume(name)]));
        select_node(&cluster, name, "a", "").unwrap();
    }
    let refused = cluster.kubectl("create").manifest(claim("large", "local", 5000));
    assert_mentions(&refused.fails_with("claim-fits").stderr, &["5000Gi", "node b has 1000Gi"]);
}

#[test]
fn a_pod_that_waits_for_an_autoscaler_is_admitted_explained_once_and_placed_when_a_node_comes() {
    let cluster = cluster_with_nodes();
    add_class(&cluster, "local", &[("a", 100)]);
    let plimsoll = cluster.plimsoll("capacity: {poolMetrics: true}");
    create(&cluster, &claim("data", "local", 60));
    create(&cluster, &claim("logs", "local", 60));
    let applied = cluster.apply(pod("db", &[named_volume("data"), named_volume("logs")]));
    assert_mentions(&applied.warnings(), &["claims-fit-together", "120Gi", "at best node a"]);

    let notes = eventually(
        "an Event",
        || events(&cluster, "db", "ClaimsDoNotFit"),
        |notes| !notes.is_empty(),
    );
    assert_mentions(&notes[0], &["120Gi", "node a"]);
    cluster.assert_plimsoll_rests(Duration::from_secs(12));
    assert_mentions(
        &cluster.run_plimsoll("capacity --pod default/db").succeeds().stdout,
        &["120Gi"],
    );

    cluster.add_node("new", &[]);
    create(&cluster, &pool("local", "new", 200));
    wait_for_pools(&plimsoll, "local", 2);
    select_node(&cluster, "data", "new", "").unwrap();
    let figure = |name, labels| plimsoll.metric(name, labels).cast_signed();
    wait_until("the metrics show both claims", || {
        figure("plimsoll_capacity_pending_bytes", &[("class", "local")]) == gi(120)
            && figure("plimsoll_capacity_pool_allocatable_bytes", &[("pool", "default/local-new")])
                == gi(80)
    });
}

#[test]
fn a_steered_pod_is_stored_with_preferred_affinity_and_growth_is_checked_against_its_own_pool() {
    let cluster = cluster_with_nodes();
    create(&cluster, &with(class("local"), &json!({"allowVolumeExpansion": true})));
    create(&cluster, &pool("local", "a", 100));
    create(&cluster, &pool("local", "b", 500));
    let _plimsoll = cluster.plimsoll("");

    let nameless = with(
        pod_with_two("", "local", 60),
        &json!({"metadata": {"name": null, "generateName": "db-"}}),
    );
    let term = json!({"matchExpressions": [{"key": "kubernetes.io/hostname", "operator": "In", "values": ["b"]}]});
    assert_eq!(
        create(&cluster, &nameless)["spec"]["affinity"],
        json!({"nodeAffinity": {"preferredDuringSchedulingIgnoredDuringExecution": [{"weight": 100, "preference": term}]}}),
    );

    let made = with(claim("made", "local", 300), &json!({"spec": {"volumeName": "made"}}));
    create(&cluster, &annotated(made, super::SELECTED_NODE, "a"));
    let status = json!({"status": {"phase": "Bound", "capacity": {"storage": "300Gi"}}});
    cluster.request(Method::PATCH, &format!("{CLAIMS}/made/status"), &status).unwrap();
    let grow = |size: &str| {
        let patch = json!({"spec": {"resources": {"requests": {"storage": size}}}});
        cluster.kubectl("patch pvc made --dry-run=server --patch").arg(patch).succeeds().warnings()
    };
    assert_eq!(grow("400Gi"), "");
    assert_mentions(&grow("401Gi"), &["claim-fits", "101Gi", "node a has no room"]);

    // A request that was never met is not what the volume grows from.
    let resize = json!({"spec": {"resources": {"requests": {"storage": "5000Gi"}}}});
    cluster.request(Method::PATCH, &format!("{CLAIMS}/made"), &resize).unwrap();
    assert_mentions(&grow("5001Gi"), &["claim-fits", "4701Gi more"]);
}

#[test]
fn a_pod_can_be_applied_again_whatever_its_manifest_says_of_affinity() {
    let cluster = cluster_with_nodes();
    add_class(&cluster, "local", &[("a", 100), ("b", 200)]);
    let _plimsoll = cluster.plimsoll("");
    let list = "preferredDuringSchedulingIgnoredDuringExecution";
    let term = json!({"matchExpressions": [{"key": "disk", "operator": "Exists"}]});
    let own = json!({"nodeAffinity": {list: [{"weight": 1, "preference": term}]}});
    let cases = [
        ("apply", None, true),
        ("apply", Some(json!({})), true),
        ("apply", Some(own.clone()), false),
        ("apply", Some(json!({"nodeAffinity": {list: []}})), false),
        ("apply", Some(json!({"nodeAffinity": null})), false),
        ("apply", Some(json!(null)), false),
        ("apply --server-side", None, true),
        ("apply --server-side", Some(json!({})), true),
        ("apply --server-side", Some(own), false),
        ("apply --server-side", Some(json!({"nodeAffinity": {list: []}})), false),
        ("apply --server-side", Some(json!({"nodeAffinity": null})), true),
        ("apply --server-side", Some(json!(null)), true),
    ];
    for (index, (apply, affinity, is_steered)) in cases.into_iter().enumerate() {
        let name = format!("db-{index}");
        let mut manifest = pod_with_two(&name, "local", 60);
        if let Some(affinity) = affinity {
            manifest["spec"]["affinity"] = affinity;
        }
        cluster.kubectl(apply).manifest(&manifest).succeeds();
        let stored = cluster.fetch(&format!("{PODS}/{name}"));
        let steered = stored["spec"]["affinity"].to_string().contains("kubernetes.io/hostname");
        assert_eq!(steered, is_steered, "{apply} of {manifest}");
        cluster.kubectl(apply).manifest(&manifest).succeeds();
    }
}

#[test]
fn a_stateful_set_is_judged_when_it_is_created_updated_or_scaled_to_more_replicas() {
    let cluster = cluster_with_nodes();
    add_class(&cluster, "local", &[("a", 100), ("b", 100)]);
    let _plimsoll = cluster.plimsoll("");
    let set = |replicas| stateful_set("db", replicas, &[claim("data", "local", 60)]);
    let scale =
        |to: u32| cluster.kubectl(&format!("scale statefulset db --replicas={to}")).succeeds();
    let too_many = |count| format!("{count} new replicas each need 60Gi of class \"local\"");

    assert_mentions(&cluster.apply(set(3)).warnings(), &[&too_many(3), "room for 2"]);
    assert_eq!(cluster.apply(annotated(set(3), "team", "db")).warnings(), "");
    assert_mentions(&cluster.apply(set(4)).warnings(), &[&too_many(4)]);
    assert_eq!(scale(0).warnings() + &scale(2).warnings(), "");
    assert_mentions(&scale(5).warnings(), &["claim-fits", &too_many(5)]);
}

#[test]
fn a_nomination_that_is_not_plimsolls_is_left_alone() {
    let cluster = cluster_with_nodes();
    add_class(&cluster, "local", &[("a", 100), ("b", 200)]);
    let _plimsoll = cluster.plimsoll("");
    let denied =
        json!([{"type": "PodScheduled", "status": "False", "message": "pool-overcommit: no"}]);
    for (name, nominated) in [("preempts", "a"), ("denied", "")] {
        create(&cluster, &pod_with_two(name, "local", 60));
        let status = json!({"conditions": denied, "nominatedNodeName": nominated});
        cluster.set_status(&format!("pod {name}"), &status);
    }
    let nominated =
        |name| cluster.fetch(&format!("{PODS}/{name}"))["status"]["nominatedNodeName"].take();
    wait_until("the second is nominated", || nominated("denied") == "b");
    cluster.assert_plimsoll_rests(Duration::from_secs(3));
    assert_eq!(nominated("preempts"), "a");
}
