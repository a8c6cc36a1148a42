//! `pool-overcommit`.

use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};

use crate::admission::testing::{Admitted, Bench};
use crate::capacity::denial;
use crate::capacity::fuel::Fuel;
use crate::capacity::manifests::{
    SELECTED_NODE, annotated, claim, class, driver, named_volume, node, pod, pod_with_two, pool,
    with,
};
use crate::config::Config;
use crate::input::manifests::Manifest;
use crate::model::Key;
use crate::model::json::raw;
use crate::model::reservation::{MARK, Reservation};
use crate::model::resource::{CLAIMS, PODS};
use crate::model::storage_class::{IS_DEFAULT, NAMESPACE_DEFAULT};
use crate::rules::capacity::{Moment, pool_overcommit};
use crate::rules::table::NAMES;
use crate::rules::{Answer, Answers, Context, Halt, Lookup, Request};

/// Node `a` has 100Gi and node `b` this much.
fn bench(free_on_b: i64, more: &[Value]) -> Bench {
    let state = [
        driver(),
        class("local"),
        node("a"),
        node("b"),
        pool("local", "a", 100),
        pool("local", "b", free_on_b),
    ];
    Bench::new("rules: {claims-fit-together: off}", &[&state, more].concat())
        .by("system:kube-scheduler")
}

fn give_node_a(bench: &Bench, claim: &Value) -> Admitted {
    bench.update(claim, &annotated(claim.clone(), SELECTED_NODE, "a"))
}

/// Two claims of 60Gi and their pod.
fn pair() -> [Value; 3] {
    [
        claim("data", "local", 60),
        claim("logs", "local", 60),
        pod("db", &[named_volume("data"), named_volume("logs")]),
    ]
}

#[test]
fn claims_that_would_fit_another_node_are_denied_at_the_first() {
    let state = pair();
    give_node_a(&bench(120, &state), &state[0])
        .denied("120Gi in 2 claims")
        .denied("node a has no room")
        .denied("would fit node b");
}

#[test]
fn claims_that_fit_nowhere_are_left_to_fail_as_they_would_without_plimsoll() {
    let state = pair();
    give_node_a(&bench(119, &state), &state[0]).warned("let through as it fits no node");
}

#[test]
fn a_first_claim_of_an_untracked_class_is_denied_too_as_its_volume_would_be_stranded() {
    let first = claim("first", "other", 1);
    let state = [
        first.clone(),
        claim("data", "local", 120),
        pod("db", &[named_volume("first"), named_volume("data")]),
    ];
    give_node_a(&bench(120, &state), &first).denied("would fit node b");
}

#[test]
fn a_pod_that_is_tied_to_the_node_is_not_sent_elsewhere() {
    let mut state = pair();
    state[0] = annotated(state[0].clone(), SELECTED_NODE, "a");
    give_node_a(&bench(120, &state), &state[1]).warned("let through as it fits no node");
}

#[test]
fn a_claim_waits_for_those_that_were_placed_before_it() {
    let (bench, first, second) =
        (bench(0, &[]), claim("first", "local", 60), claim("second", "local", 60));
    give_node_a(&bench, &first).silent();
    give_node_a(&bench, &first).silent();
    give_node_a(&bench, &second).denied("60Gi promised").denied("without those other claims");
}

#[test]
fn an_update_that_keeps_the_node_is_not_judged() {
    let placed = annotated(claim("data", "local", 120), SELECTED_NODE, "a");
    bench(120, &[]).update(&placed, &annotated(placed.clone(), "team", "db")).silent();
}

#[test]
fn a_new_claim_that_names_its_node_and_has_no_pod_is_only_warned() {
    let placed = annotated(claim("data", "local", 120), SELECTED_NODE, "a");
    bench(120, &[]).create(&placed).warned("would fit node b");
}

/// Records that the claim `data` was first denied so many minutes ago.
fn denied_since(bench: &Bench, minutes: i64) {
    let at = Timestamp::now() - SignedDuration::from_mins(minutes);
    let record = json!({"namespace": "default", "claim": "data", "uid": 0, "at": at});
    let lease = json!({
        "apiVersion": "coordination.k8s.io/v1", "kind": "Lease",
        "metadata": {
            "name": denial::name(&Key::new("default", "data")), "namespace": "plimsoll-system",
            "annotations": {MARK: record.to_string()},
        },
    });
    bench.cluster.store(&Manifest::new(&lease).unwrap()).unwrap();
}

#[test]
fn it_gives_way_ten_minutes_after_the_first_denial_however_old_the_pod_is() {
    let mut state = pair();
    state[2]["metadata"]["creationTimestamp"] = json!(Timestamp::UNIX_EPOCH);
    let bench = bench(120, &state);
    let name = denial::name(&Key::new("default", "data"));
    let recorded = || bench.cluster.snapshot().ledger.first_denial(&name).unwrap().at;

    give_node_a(&bench, &state[0]).denied("would fit node b");
    let first = recorded();
    give_node_a(&bench, &state[0]).denied("would fit node b");
    assert_eq!(recorded(), first);

    denied_since(&bench, -60);
    give_node_a(&bench, &state[0]).denied("would fit node b");
    assert!(recorded() <= Timestamp::now(), "a date in the future is replaced");
    denied_since(&bench, 9);
    give_node_a(&bench, &state[0]).denied("would fit node b");
    denied_since(&bench, 10);
    give_node_a(&bench, &state[0]).warned("let through after waiting 10m");
}

#[test]
fn on_a_total_class_several_claims_that_fit_nowhere_are_held_past_give_way_and_one_is_not() {
    let total = annotated(class("local"), "plimsoll.dev/capacity", "total");
    let (state, alone) = (pair(), claim("alone", "local", 120));
    let bench = bench(119, &[&state[..], &[total]].concat());
    denied_since(&bench, 60);
    give_node_a(&bench, &state[0]).denied("a first volume would tie the pod");
    give_node_a(&bench, &alone).warned("let through as it fits no node");

    bench.cluster.store(&Manifest::new(&pool("local", "b", 120)).unwrap()).unwrap();
    give_node_a(&bench, &state[0]).denied("would fit node b");
}

#[test]
fn a_claim_is_not_held_for_the_sake_of_another_pod_that_shares_it() {
    let total = annotated(class("local"), "plimsoll.dev/capacity", "total");
    let restore = pod("restore", &[named_volume("data")]);
    let mut state = [&pair()[..], &[total, restore]].concat();
    give_node_a(&bench(119, &state), &state[0]).warned("let through as it fits no node");
    state[2]["spec"]["schedulingGates"] = json!([{"name": "queue"}]);
    give_node_a(&bench(119, &state), &state[0]).silent();
}

#[test]
fn a_node_that_the_pod_cannot_use_is_no_reason_to_deny() {
    let (state, cordoned) = (pair(), with(node("b"), &json!({"spec": {"unschedulable": true}})));
    give_node_a(&bench(120, &[&state[..], &[cordoned]].concat()), &state[0])
        .warned("let through as it fits no node that its pod can use");
}

#[test]
fn a_denial_for_a_volume_that_the_figure_does_not_show_says_what_to_do_about_a_thin_pool() {
    let (first, second) = (claim("first", "local", 60), claim("second", "local", 60));
    let bench = bench(0, &[first.clone(), pod("first", &[named_volume("first")])]);
    give_node_a(&bench, &first).silent();
    assert!(!give_node_a(&bench, &second).denied("60Gi promised").denials[0].contains("thin"));
    let bound = with(annotated(first, SELECTED_NODE, "a"), &json!({"spec": {"volumeName": "pv"}}));
    bench.cluster.store(&Manifest::new(&bound).unwrap()).unwrap();
    give_node_a(&bench, &second)
        .denied("plimsoll.dev/overcommit")
        .denied(r#"plimsoll.dev/capacity: "off""#);
}

#[test]
fn a_pod_and_its_other_claim_are_fetched_when_the_watch_lacks_them() {
    let [data, logs, db] = pair();
    let owner = json!({"metadata": {"ownerReferences": [{"kind": "Pod", "name": "db"}]}});
    for (data, lists) in [(with(data.clone(), &owner), false), (data, true)] {
        let (stored, placed) = (raw(&data), raw(&annotated(data, SELECTED_NODE, "a")));
        let mut request =
            Request::create(CLAIMS, &Key::new("default", "data"), &placed).updating(&stored);
        request.user.groups.push("system:masters".to_owned());
        let (bench, config, mut answers) = (bench(120, &[]), Config::default(), Answers::new());
        let snapshot = &bench.cluster.snapshot();
        let verdict = loop {
            let (request, config, now) = (&request, &config, Timestamp::now());
            let lookups = match pool_overcommit(&Context {
                request,
                stored: None,
                snapshot,
                config,
                now,
                answers: &answers,
                fuel: &Fuel::unlimited(),
            }) {
                Err(Halt::Needs(lookups)) => lookups,
                outcome => break outcome.unwrap(),
            };
            for lookup in lookups {
                let answer = match &lookup {
                    Lookup::List(PODS, _) if lists => {
                        Answer::Objects(vec![raw(&pod("web", &[])), raw(&db)])
                    }
                    Lookup::Object(PODS, key) if key.name == "db" => {
                        Answer::Objects(vec![raw(&db)])
                    }
                    Lookup::Object(CLAIMS, key) if key.name == "logs" => {
                        Answer::Objects(vec![raw(&logs)])
                    }
                    Lookup::PodOfClaim(_) if lists => Answer::Waited,
                    Lookup::Reservation(_) => Answer::Reservation(Reservation::default()),
                    other => panic!("needless lookup: {other:?}"),
                };
                answers.insert(lookup, answer);
            }
        };
        assert!(verdict.findings[0].message.contains("120Gi in 2 claims"), "{verdict:?}");
    }
}

#[test]
fn the_namespaces_class_is_assumed_only_where_claims_are_given_it() {
    let mut db = pod_with_two("db", "", 60);
    for volume in db["spec"]["volumes"].as_array_mut().unwrap() {
        volume["ephemeral"]["volumeClaimTemplate"]["spec"]["storageClassName"].take();
    }
    let namespace =
        json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "default"}});
    let state = [
        driver(),
        node("a"),
        annotated(namespace, NAMESPACE_DEFAULT, "own"),
        annotated(class("usual"), IS_DEFAULT, "true"),
        class("own"),
        pool("usual", "a", 100),
        pool("own", "a", 100),
        db.clone(),
    ];
    let bench = |config| Bench::new(config, &state);
    let assert_waits_for = |class: &str, config| {
        let parsed = Config::parse(str::as_bytes(config), &NAMES).unwrap();
        let (bench, key) = (bench(config), Key::new("default", "db"));
        let note =
            Moment { snapshot: &bench.cluster.snapshot(), config: &parsed, now: Timestamp::now() }
                .ask(&key, |what_if, demand| what_if.no_node(demand));
        assert!(note.unwrap().contains(&format!("of class {class:?}")), "{config}");
    };
    for (config, class) in [
        ("", "own"),
        ("rules: {namespace-default-class: off}", "usual"),
        ("rules: {namespace-default-class: audit}", "usual"),
        ("mode: warn", "usual"),
    ] {
        bench(config).create(&db).warned(&format!("120Gi in 2 claims of class {class:?}"));
        assert_waits_for(class, config);
    }
    assert_waits_for("usual", "exempt: {namespaces: [default]}");
}

#[test]
fn a_pod_with_more_claims_than_can_be_weighed_is_let_through_as_undecided() {
    let first = claim("first", "local", 1);
    let mut volumes = vec![named_volume("first")];
    let mut state = vec![first.clone()];
    for index in 0..1500 {
        let name = format!("data-{index}");
        volumes.push(named_volume(&name));
        state.push(claim(&name, "local", 1));
    }
    state.push(pod("db", &volumes));
    give_node_a(&bench(2000, &state), &first).warned("nothing was checked: there are too many");
}
