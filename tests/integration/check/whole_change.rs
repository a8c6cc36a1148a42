//! Pod templates, and the sum of an input's new claims.

use serde_json::{Value, json};

use super::{check_files, results};
use crate::capacity::manifests::{
    annotated, claim, class, driver, ephemeral_volume, named_volume, node, pod, pool, stateful_set,
    with,
};
use crate::support::{elements, stream};

/// `NAME RULE FIELD` for each finding, on two nodes with 100Gi each that `local` and `twin` share.
fn findings(more_state: &[Value], input: &[Value]) -> Vec<String> {
    let twin = with(class("twin"), &json!({"parameters": {"disk": "local"}}));
    let mut state = vec![driver(), class("local"), twin, node("a"), node("b")];
    state.extend(
        ["local", "twin"].iter().flat_map(|class| ["a", "b"].map(|node| pool(class, node, 100))),
    );
    state.extend_from_slice(more_state);
    let files = [("state.yaml", &*stream(&state)), ("input.yaml", &*stream(input))];
    let results = results(&check_files(&files, "-o json --state state.yaml input.yaml").succeeds());
    let lines = results.iter().flat_map(|result| {
        let name = &result["object"]["metadata"]["name"];
        elements(&result["findings"])
            .iter()
            .map(move |it| format!("{name} {} {}", it["rule"], it["field"]))
    });
    lines.map(|line| line.replace('"', "")).collect()
}

fn workload(kind: &str, replicas: u32, volumes: &[Value]) -> Value {
    let template = json!({"spec": pod("", volumes)["spec"]});
    let (api_version, spec) = match kind {
        "Deployment" => ("apps/v1", json!({"replicas": replicas, "template": template})),
        "Job" => ("batch/v1", json!({"template": template})),
        _ => ("batch/v1", json!({"jobTemplate": {"spec": {"template": template}}})),
    };
    json!({"apiVersion": api_version, "kind": kind, "metadata": {"name": "app"}, "spec": spec})
}

const NONE: [&str; 0] = [];
const THIRD: [&str; 1] = ["c claim-fits spec.resources.requests.storage"];

#[test]
fn a_pod_template_is_judged_with_claims_that_come_after_it() {
    let volumes = [named_volume("a"), named_volume("b")];
    let input = |kind, replicas| {
        [workload(kind, replicas, &volumes), claim("a", "local", 60), claim("b", "local", 60)]
    };
    for (kind, template) in [
        ("Deployment", "spec.template"),
        ("Job", "spec.template"),
        ("CronJob", "spec.jobTemplate.spec.template"),
    ] {
        assert_eq!(
            findings(&[], &input(kind, 1)),
            [format!("app claims-fit-together {template}.spec.volumes")]
        );
        assert_eq!(findings(&input(kind, 1), &input(kind, 1)), NONE, "{kind}, unchanged");
    }
    assert_eq!(findings(&[], &input("Deployment", 0)), NONE);
}

#[test]
fn pods_that_run_already_are_not_judged_again() {
    let web =
        |replicas| workload("Deployment", replicas, &[ephemeral_volume("data", "local", 150)]);
    assert_eq!(findings(&[web(3)], &[web(2)]), NONE);
    assert_eq!(findings(&[web(3)], &[annotated(web(3), "a", "b")]), NONE);
    assert_eq!(
        findings(&[web(3)], &[web(4)]),
        ["app claims-fit-together spec.template.spec.volumes"]
    );
}

#[test]
fn the_first_claim_that_is_too_many_is_named_whichever_class_of_the_disk_it_has() {
    let claims = |last, size| {
        [
            claim("a", "local", 60),
            claim("b", "local", 60),
            claim("c", last, size),
            claim("d", "local", 1),
        ]
    };
    assert_eq!(findings(&[], &claims("local", 39)), NONE);
    assert_eq!(findings(&[], &claims("local", 60)), THIRD);
    assert_eq!(findings(&[], &claims("twin", 60)), THIRD);
}

#[test]
fn what_exists_or_could_be_served_otherwise_is_not_added() {
    let claims = ["a", "b", "c"].map(|name| claim(name, "local", 60));
    let spare = json!({
        "apiVersion": "v1", "kind": "PersistentVolume", "metadata": {"name": "spare"},
        "spec": {"storageClassName": "local", "capacity": {"storage": "60Gi"}},
    });
    assert_eq!(findings(&claims[..1], &claims), NONE);
    assert_eq!(findings(&[spare], &claims), NONE);
    assert_eq!(
        findings(&[annotated(class("local"), "plimsoll.dev/capacity", "largest")], &claims),
        NONE
    );
    assert_eq!(findings(&[], &[claims[0].clone(), claims[0].clone(), claims[1].clone()]), NONE);
}

#[test]
fn new_replicas_count_and_those_that_run_do_not() {
    let set = |replicas| stateful_set("db", replicas, &[claim("data", "local", 60)]);
    let web = |replicas| workload("Deployment", replicas, &[ephemeral_volume("data", "local", 60)]);
    let last = claim("c", "local", 60);
    for scaled in [&set as &dyn Fn(u32) -> Value, &web] {
        assert_eq!(findings(&[], &[scaled(2), last.clone()]), THIRD);
        assert_eq!(findings(&[scaled(0)], &[scaled(1), last.clone()]), NONE);
    }
    assert_eq!(findings(&[web(5)], &[web(6), last]), NONE);
    assert_eq!(findings(&[], &[web(3)]), ["app claim-fits spec.template.spec.volumes"]);
}
