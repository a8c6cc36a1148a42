//! Capacity accounting on state from files: `capacity`, `check` and the extender.

#[path = "../e2e/capacity/manifests.rs"]
pub mod manifests;

use serde_json::{Value, json};

use self::manifests::{
    HOST, SELECTED_NODE, annotated, claim, class, driver, ephemeral_volume, gi, named_volume, node,
    pod, pod_with_two, pool, stateful_set, with,
};
use crate::support::{
    Launch, Output, Sandbox, Server, assert_mentions, elements, in_repository, plimsoll_command,
    run, send, stream,
};

/// The class `local`, with a node and a pool for each entry.
fn cluster(pools: &[(&str, i64)]) -> Vec<Value> {
    let nodes = pools.iter().flat_map(|(name, free)| [node(name), pool("local", name, *free)]);
    [driver(), class("local")].into_iter().chain(nodes).collect()
}

fn on_state(state: &[Value], words: &str, input: &[Value]) -> Output {
    let sandbox = Sandbox::new();
    let mut command = plimsoll_command();
    command
        .args(words.split_whitespace())
        .arg("--state")
        .arg(sandbox.write("state.yaml", stream(state)));
    run(&mut command, stream(input))
}

fn on_example(words: &str) -> String {
    let mut command = plimsoll_command();
    command.current_dir(in_repository("examples/capacity")).args(words.split_whitespace());
    run(command.args(["--state", "cluster.yaml"]), "").succeeds().stdout
}

fn check(state: &[Value], object: Value) -> Value {
    on_state(state, "check - -o json", &[object]).succeeds().json()["results"][0].take()
}

/// The field and message of each finding of a rule.
fn said(result: &Value, rule: &str) -> String {
    let findings = elements(&result["findings"]).iter().filter(|finding| finding["rule"] == rule);
    findings
        .flat_map(|finding| [&finding["field"], &finding["message"]])
        .filter_map(Value::as_str)
        .collect::<Vec<_>>()
        .join(" ")
}

fn preferences(result: &Value) -> &[Value] {
    elements(
        &result["object"]["spec"]["affinity"]["nodeAffinity"]["preferredDuringSchedulingIgnoredDuringExecution"],
    )
}

fn preferred_hosts(result: &Value) -> Vec<&str> {
    preferences(result)
        .iter()
        .filter_map(|term| term["preference"]["matchExpressions"][0]["values"][0].as_str())
        .collect()
}

#[test]
fn the_report_has_a_row_and_a_bar_for_each_pool() {
    let expected = "\
CLASS  POOL        TOPOLOGY  FREE   PENDING  RELEASING  ALLOCATABLE  LOAD
local  lvm/disk-a  node=a    100Gi  70Gi     0          30Gi         ███████░░░··········
local  lvm/disk-b  node=b    100Gi  0        40Gi       100Gi        ░░░░░░░░░░▒▒▒▒······
local  lvm/disk-c  node=c    200Gi  0        0          200Gi        ░░░░░░░░░░░░░░░░░░░░
";
    assert_mentions(&on_example("capacity"), &[expected]);
    let report: Value = serde_json::from_str(&on_example("capacity -o json")).unwrap();
    assert_eq!(
        report["pools"][0],
        json!({
            "pool": "lvm/disk-a", "class": "local", "topology": "node=a", "nodes": 1, "maximumVolumeSize": null,
            "free": gi(100), "pending": gi(70), "releasing": 0, "allocatable": gi(30),
        }),
    );
}

#[test]
fn a_claim_for_more_than_there_is_does_not_flatten_the_bars_of_usage() {
    let state = [cluster(&[("a", 100)]), vec![claim("huge", "local", 1 << 20)]].concat();
    let report = on_state(&state, "usage --by node", &[]).succeeds().stdout;
    assert_mentions(&report, &[&"▒".repeat(20), &"░".repeat(20)]);
}

#[test]
fn the_report_says_why_a_class_is_left_out() {
    let state =
        [driver(), annotated(class("thin"), "plimsoll.dev/capacity", "off"), pool("thin", "a", 1)];
    assert_mentions(
        &on_state(&state, "capacity", &[]).succeeds().stdout,
        &["No pools", "\"thin\"", "\"off\""],
    );
}

#[test]
fn the_report_on_a_pod_says_which_nodes_fit_and_why_the_others_do_not() {
    let words = "capacity --state database.yaml --pod default/database";
    assert_mentions(
        &on_example(words),
        &["fits 1 of 3 nodes", "70Gi promised", "enough only once 40Gi of old volumes is deleted"],
    );
    let report: Value = serde_json::from_str(&on_example(&format!("{words} -o json"))).unwrap();
    let verdicts: Vec<_> =
        elements(&report["nodes"]).iter().map(|row| json!([row["node"], row["fits"]])).collect();
    assert_eq!(json!(verdicts), json!([["c", true], ["a", false], ["b", false]]));

    on_state(&cluster(&[]), "capacity --pod default/nobody", &[])
        .exits_with(2)
        .fails_with("default/nobody");
    on_state(&cluster(&[]), "capacity --class locl", &[])
        .exits_with(2)
        .fails_with(r#"mean "local""#);
    on_state(&cluster(&[]), "capacity --pod a/b/c", &[]).exits_with(2).fails_with("NAMESPACE/NAME");
}

#[test]
fn a_claim_that_no_pool_can_hold_is_told_the_best_node_and_whether_waiting_would_do() {
    let mut state = cluster(&[("a", 80), ("b", 100)]);
    let owner = json!({"metadata": {"ownerReferences": [{"kind": "Pod", "name": "job"}]}, "spec": {"volumeName": "v"}});
    state.push(with(claim("scratch", "local", 50), &owner));
    state.push(with(
        pod("job", &[named_volume("scratch")]),
        &json!({"spec": {"nodeName": "a"}, "status": {"phase": "Failed"}}),
    ));
    let about = |size| said(&check(&state, claim("data", "local", size)), "claim-fits");

    assert_eq!(about(100), "");
    assert_mentions(
        &about(130),
        &[
            "spec.resources.requests.storage",
            "130Gi",
            "at best node b has 100Gi available",
            "It will fit node a once the volumes of pods that have ended are deleted",
        ],
    );
    assert_mentions(&about(131), &["Ask for less"]);
    let huge = with(
        claim("data", "local", 1),
        &json!({"spec": {"resources": {"requests": {"storage": "100E"}}}}),
    );
    assert_mentions(&said(&check(&state, huge), "claim-fits"), &["100E"]);
}

#[test]
fn each_template_of_a_stateful_set_is_checked_in_the_class_that_it_will_get() {
    let mut state = cluster(&[("a", 100)]);
    state[1] = annotated(class("local"), "storageclass.kubernetes.io/is-default-class", "true");
    let classless = with(claim("large", "", 101), &json!({"spec": {"storageClassName": null}}));
    let set = json!({
        "apiVersion": "apps/v1", "kind": "StatefulSet", "metadata": {"name": "db"},
        "spec": {"volumeClaimTemplates": [claim("small", "local", 100), classless, claim("lost", "gone", 5000)]},
    });
    let result = check(&state, set);
    let findings = said(&result, "claim-fits");
    assert_mentions(&findings, &["volumeClaimTemplates[1]", "101Gi"]);
    assert!(!findings.contains("[0]") && !findings.contains("5000Gi"), "{findings}");
    assert_mentions(&said(&result, "claim-class"), &["[2]", "there is no class \"gone\""]);
}

#[test]
fn a_stateful_set_is_judged_by_the_sum_of_its_templates_and_by_the_replicas_that_lack_claims() {
    let made = |name| with(claim(name, "local", 40), &json!({"spec": {"volumeName": name}}));
    let about = |replicas, sizes: &[i64], existing: &[Value]| {
        let templates = ["data", "logs"].into_iter().zip(sizes);
        let templates: Vec<_> = templates.map(|(name, size)| claim(name, "local", *size)).collect();
        let state = [&cluster(&[("a", 100), ("b", 100)]), existing].concat();
        said(&check(&state, stateful_set("db", replicas, &templates)), "claim-fits")
    };
    assert_eq!(about(2, &[40, 40], &[]), "");
    assert_eq!(about(0, &[500], &[]), "");
    assert_mentions(&about(1, &[60, 60], &[]), &["pod db-0", "120Gi in 2 claims"]);
    assert_mentions(&about(3, &[40, 40], &[]), &["spec.replicas", "3 new replicas", "room for 2"]);
    assert_mentions(&about(2_000_000_000, &[1], &[]), &["2000000000 new", "room for 200"]);
    assert_eq!(about(3, &[40, 40], &[made("data-db-1"), made("logs-db-1")]), "");
    assert_eq!(about(1, &[500], &[made("data-db-0")]), "");
    assert_eq!(about(1, &[60, 60], &[made("data-db-0")]), "");
    assert_mentions(&about(1, &[60, 101], &[made("data-db-0")]), &["pod db-0", "101Gi"]);
}

#[test]
fn a_stateful_sets_classes_are_checked_where_no_class_is_tracked() {
    let set = stateful_set("db", 1, &[claim("data", "locl", 1)]);
    assert_mentions(&said(&check(&[class("local")], set), "claim-class"), &[r#"mean "local""#]);
}

#[test]
fn the_reports_name_a_shared_disk_once_and_say_why_a_pod_cannot_use_a_node() {
    let mut state = cluster(&[("a", 100), ("b", 200)]);
    state.push(with(class("xfs"), &json!({"parameters": {"disk": "local", "fsType": "xfs"}})));
    state.extend([pool("xfs", "a", 100), pool("xfs", "b", 200)]);
    state.push(with(node("b"), &json!({"spec": {"unschedulable": true}})));
    state.push(pod("db", &[ephemeral_volume("x", "local", 60), ephemeral_volume("y", "xfs", 60)]));
    assert_mentions(
        &on_state(&state, "capacity", &[]).succeeds().stdout,
        &["In all: 300Gi free", r#"Classes "local", "xfs" share a disk"#],
    );
    assert_mentions(
        &on_state(&state, "capacity --pod default/db", &[]).succeeds().stdout,
        &[
            r#"needs 120Gi in 2 claims on one disk (classes "local", "xfs"), which fits 0"#,
            "cordoned",
        ],
    );
}

#[test]
fn claims_that_fit_only_apart_are_warned_about_and_not_steered() {
    let state = cluster(&[("a", 100), ("b", 110)]);
    let result = check(&state, pod_with_two("db", "local", 60));
    assert_mentions(
        &said(&result, "claims-fit-together"),
        &["120Gi in 2 claims", "at best node b"],
    );
    assert_eq!(preferences(&result), [] as [Value; 0]);

    let pinned = with(pod_with_two("db", "local", 55), &json!({"spec": {"nodeName": "a"}}));
    let result = check(&state, pinned);
    assert_mentions(&said(&result, "claims-fit-together"), &["node a has no room"]);
    assert_eq!(preferences(&result), [] as [Value; 0]);
}

#[test]
fn a_pod_is_steered_only_when_several_claims_fit_some_nodes_and_not_others() {
    let mut state = cluster(&[("a", 100), ("b", 120), ("c", 200)]);
    state.push(node("has-no-disk"));
    assert_eq!(preferred_hosts(&check(&state, pod_with_two("db", "local", 60))), ["c", "b"]);
    assert_eq!(preferences(&check(&state, pod_with_two("db", "local", 50))), [] as [Value; 0]);
    let single = pod("db", &[ephemeral_volume("data", "local", 150)]);
    assert_eq!(preferences(&check(&state, single)), [] as [Value; 0]);
}

#[test]
fn steering_keeps_the_pods_own_affinity_and_a_second_pass_adds_nothing() {
    let state = cluster(&[("a", 100), ("b", 200)]);
    let own = json!({"weight": 1, "preference": {"matchExpressions": [{"key": HOST, "operator": "In", "values": ["a"]}]}});
    for (affinity, hosts) in [
        (json!({"podAffinity": {}}), &["b"][..]),
        (json!({"nodeAffinity": {"fromTheFuture": 1}}), &["b"]),
        (
            json!({"nodeAffinity": {"preferredDuringSchedulingIgnoredDuringExecution": [own]}}),
            &["a", "b"],
        ),
    ] {
        let owner = json!({"kind": "StatefulSet", "name": "db", "controller": true});
        let changes =
            json!({"metadata": {"ownerReferences": [owner]}, "spec": {"affinity": affinity}});
        let result = check(&state, with(pod_with_two("db", "local", 60), &changes));
        assert_eq!(preferred_hosts(&result), hosts);
        let steered = &result["object"];
        assert_eq!(steered["spec"]["affinity"].get("podAffinity"), affinity.get("podAffinity"));
        assert_eq!(
            steered["spec"]["affinity"]["nodeAffinity"]["fromTheFuture"],
            affinity["nodeAffinity"]["fromTheFuture"]
        );
        assert_eq!(&check(&state, steered.clone())["object"], steered);
    }
}

#[test]
fn steering_names_the_sixty_four_roomiest_pools() {
    let names: Vec<String> = (0..200).map(|free| free.to_string()).collect();
    let pools: Vec<_> = names.iter().map(String::as_str).zip(0..).collect();
    let mut state = cluster(&pools);
    state.push(annotated(claim("busy", "local", 70), SELECTED_NODE, "199"));
    state.push(pod("busy", &[named_volume("busy")]));
    let expected: Vec<_> = names[135..199].iter().rev().collect();
    assert_eq!(preferred_hosts(&check(&state, pod_with_two("db", "local", 10))), expected);
}

#[test]
fn the_extender_drops_nodes_that_are_short_and_keeps_those_that_are_unknown() {
    let sandbox = Sandbox::new();
    let mut state = cluster(&[("a", 100), ("b", 200)]);
    state.push(node("has-no-disk"));
    let args = vec!["--state".into(), sandbox.write("state.yaml", stream(&state)).into()];
    let server = Server::start(Launch { certs: sandbox.path("certs"), args, ..Launch::default() });
    let client = server.client_builder().build().unwrap();
    let filter = |arguments: Value| {
        send(client.post(server.url("/scheduler/filter")).json(&arguments)).unwrap()
    };
    let (db, names) = (pod_with_two("db", "local", 60), ["a", "b", "has-no-disk", "never-seen"]);

    let by_name = filter(json!({"Pod": db, "Nodes": null, "NodeNames": names})).json();
    assert_eq!(by_name["NodeNames"], json!(names[1..]));
    assert_mentions(
        by_name["FailedAndUnresolvableNodes"]["a"].as_str().unwrap(),
        &["120Gi", "node a has 100Gi available"],
    );

    let whole =
        filter(json!({"Pod": db, "Nodes": {"items": names.map(node)}, "NodeNames": null})).json();
    assert_eq!(whole["Nodes"]["items"], json!(names.map(node)[1..]));

    assert_eq!(
        filter(json!({"Pod": pod("web", &[]), "NodeNames": names})).json()["NodeNames"],
        json!(names)
    );
    assert_eq!(filter(json!({"NodeNames": names})).status, 400);
}

#[test]
fn a_malformed_pool_is_named_and_skipped_and_the_rest_go_on() {
    let mut state = cluster(&[("a", 100)]);
    state.insert(0, with(pool("local", "bad-size", 1), &json!({"capacity": "10 GB"})));
    let no_values = json!({"matchExpressions": [{"key": HOST, "operator": "In"}]});
    state.insert(0, with(pool("local", "bad-selector", 1), &json!({"nodeTopology": no_values})));
    let output = on_state(&state, "capacity -o json", &[]).succeeds();
    assert_mentions(&output.stderr, &["capacity: not a quantity", "needs at least one value"]);
    assert_eq!(elements(&output.json()["pools"]).len(), 1);
}
