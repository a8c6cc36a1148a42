//! How much work a question takes, counted in steps.

use super::*;
use crate::capacity::demand::Demand;

const NODES: [&str; 4] = ["a", "b", "c", "d"];

/// Every node reaches the same pools of `local`, of 10Gi and 100Gi by halves. Its own pool of `fast`
/// has 10Gi, so a search that starts from `local` can be led to every node and find none.
fn sharing(pools: i64) -> Replica {
    let mut replica = Replica::new(Ledger::default(), &[]);
    let fast = json!({"storageClassName": "fast"});
    replica.set::<Class>("fast", on_other_disks());
    for node in NODES {
        replica.set::<Node>(node, json!({"metadata": {"labels": {"host": node}}}));
        replica.set::<Published>(node, with(pool(node, 10), &fast));
    }
    for index in 0..pools {
        let free = gi(if index % 2 == 0 { 10 } else { 100 });
        let shared = json!({"storageClassName": "local", "nodeTopology": {}, "capacity": free});
        replica.set::<Published>(&format!("shared-{index}"), shared);
    }
    replica.set::<Claim>("data", claim(50));
    replica.set::<Claim>("logs", with(claim(50), &json!({"spec": fast})));
    replica.set::<Pod>("db", pod(&["data", "logs"]));
    replica
}

type Question = for<'a> fn(WhatIf<'a>, &'a Demand<'a>);

#[test]
fn ten_times_the_pools_on_a_node_take_at_most_ten_times_the_steps() {
    let questions: [Question; 5] = [
        |what_if, demand| assert!(!what_if.is_short_somewhere(&demand.groups[0], &demand.usable)),
        |what_if, demand| assert!(what_if.roomiest_for(&demand.groups[0], demand, 64).is_empty()),
        |what_if, demand| assert_eq!(what_if.fitting_nodes(demand).next(), None),
        |what_if, demand| assert!(what_if.no_node(demand).unwrap().contains(r#"class "fast""#)),
        |what_if, demand| {
            let placement = Placement { node: "a", claim: "data", demand, pod: None };
            let short = what_if.place(&placement, HashMap::new()).shortfall.unwrap();
            assert_eq!(short.group.class_name, "fast");
        },
    ];
    let replicas = [sharing(20), sharing(200)];
    for (index, question) in questions.into_iter().enumerate() {
        let [few, many] = replicas.each_ref().map(|replica| {
            let (pod, fresh) = (replica.ledger.pod(&Key::new(NS, "db")).unwrap(), Fresh::new());
            let before = replica.fuel.left();
            question(replica.what_if(), &replica.ledger.demand_of_pod(NS, pod, &fresh, None));
            before - replica.fuel.left()
        });
        assert!(few > 0 && many <= 10 * few, "question {index}: {few} and {many} steps");
    }
}

#[test]
fn a_search_that_runs_out_of_fuel_stops_and_gives_no_answer() {
    let replica = sharing(20);
    let (asked, ledger) = (serde_json::from_value(claim(50)).unwrap(), &replica.ledger);
    let demand = ledger.demand_of_claim(NS, "asked", &asked, None);
    let answer = Fuel::ration(|fuel| {
        let what_if = WhatIf { fuel, ..replica.what_if() };
        assert!(what_if.fitting_nodes(&demand).next().is_some());
        fuel.burn(fuel.left() - 2);
        assert_eq!(what_if.fitting_nodes(&demand).next(), None);
    });
    assert!(answer.is_err());
}
