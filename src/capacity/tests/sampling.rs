//! What a published figure does not show: cancelled changes, growth, and claims that get nowhere.

use super::*;
use crate::capacity::volumes::Volume;

fn volume(size: i64, node: &str, phase: &str) -> Value {
    let on_node =
        json!({"matchExpressions": [{"key": "host", "operator": "In", "values": [node]}]});
    json!({
        "spec": {
            "storageClassName": "local", "capacity": {"storage": gi(size)}, "claimRef": {},
            "persistentVolumeReclaimPolicy": "Delete",
            "nodeAffinity": {"required": {"nodeSelectorTerms": [on_node]}},
        },
        "status": {"phase": phase},
    })
}

#[test]
fn a_deletion_cancels_a_volume_that_was_made_unless_a_rise_has_shown_it() {
    for (rise, pending) in [(0, 0), (30, 30)] {
        let (mut replica, mut stored) = one_pool();
        replica.set::<Volume>("old", volume(30, "a", "Released"));
        replica.schedule(&mut stored, "new", 30, "a");
        replica.set::<Published>("a", pool("a", 100 + rise));
        replica.delete::<Volume>("old");
        assert_eq!(replica.load("a").pending, gi(30), "its volume has yet to be made");
        replica.set::<Claim>("new", bound(30, "a"));
        assert_eq!(replica.load("a").pending, gi(pending));
    }
}

#[test]
fn a_bound_claim_counts_for_as_long_as_its_provisioner_is_catching_up() {
    let mut replica = Replica::new(Ledger::default(), &[("a", 100), ("b", 100)]);
    let mut stored = Stored::new();
    for node in ["a", "b"] {
        replica.schedule(&mut stored, node, 60, node);
        replica.set::<Claim>(node, bound(60, node));
    }
    replica.wait(4);
    replica.set::<Published>("b", pool("b", 40));
    replica.wait(4);
    assert_eq!(replica.load("a").pending, gi(60));
    replica.wait(1);
    assert_eq!(replica.load("a").pending, gi(0));
}

#[test]
fn an_old_deletion_is_not_credited_again_when_the_provisioner_gets_busy() {
    let mut replica = Replica::new(Ledger::default(), &[("a", 100), ("b", 100)]);
    let mut stored = Stored::new();
    replica.set::<Volume>("old", volume(30, "a", "Released"));
    replica.delete::<Volume>("old");
    replica.wait(10);
    for node in ["a", "b"] {
        replica.schedule(&mut stored, node, 30, node);
        replica.set::<Claim>(node, bound(30, node));
    }
    replica.set::<Published>("b", pool("b", 70));
    assert_eq!(replica.load("a").pending, gi(30));
}

#[test]
fn growth_is_pending_on_the_node_of_its_volume_until_it_is_done() {
    let mut replica = Replica::new(Ledger::default(), &[("a", 100), ("b", 100)]);
    let restored = |size, granted| {
        let state =
            json!({"spec": {"volumeName": "pv"}, "status": {"capacity": {"storage": gi(granted)}}});
        with(claim(size), &state)
    };
    replica.set::<Volume>("pv", volume(10, "b", "Bound"));
    for (size, granted, pending) in [(10, 10, 0), (50, 10, 40), (500, 10, 0), (50, 50, 0)] {
        replica.set::<Claim>("db", restored(size, granted));
        assert_eq!([replica.load("a").pending, replica.load("b").pending], [gi(0), gi(pending)]);
    }
    for size in [60, 61] {
        replica.set::<Claim>("db", restored(size, 50));
        replica.wait(300);
    }
    assert_eq!(replica.load("b").pending, gi(0), "asking for more does not renew it");
}

#[test]
fn a_claim_that_gets_nowhere_holds_up_only_its_own_namespace_for_long() {
    let (mut replica, mut stored) = one_pool();
    replica.schedule(&mut stored, "stuck", 100, "a");
    let fits = |replica: &Replica, namespace| {
        let asked = serde_json::from_value(claim(10)).unwrap();
        let demand = replica.ledger.demand_of_claim(namespace, "asked", &asked, None);
        replica.what_if().on_node("a", &demand).fits()
    };
    replica.wait(104);
    assert!(!fits(&replica, "other"));
    replica.wait(1);
    assert!(fits(&replica, "other") && !fits(&replica, NS));
}

#[test]
fn an_entry_dated_in_the_future_does_not_outlive_its_limit() {
    let (mut replica, mut stored) = one_pool();
    replica.schedule(&mut stored, "db", 60, "a");
    for (ahead, pending) in [(30, 60), (31, 0)] {
        let book = stored.values_mut().next().unwrap();
        book.entries[0].at = replica.now + SignedDuration::from_secs(ahead);
        replica.watch_books(&stored);
        assert_eq!(replica.load("a").pending, gi(pending));
    }
}

#[test]
fn a_populators_second_claim_is_not_counted_beside_its_target() {
    let mut replica = Replica::new(Ledger::trusting(), &[("a", 100)]);
    let import = json!({"metadata": {"uid": "1234"}, "spec": {"dataSourceRef": {"kind": "Import", "name": "image"}}});
    replica.set::<Claim>("disk", with(placed(60, "a"), &import));
    replica.set::<Claim>("prime-1234", placed(60, "a"));
    replica.set::<Pod>("vm", pod(&["disk"]));
    replica.set::<Pod>("importer", pod(&["prime-1234"]));
    assert_eq!(replica.load("a").pending, gi(60));
    let prime = replica.ledger.claim(NS, "prime-1234").unwrap();
    assert!(replica.ledger.demand_of_claim(NS, "prime-1234", prime, None).groups.is_empty());
}

#[test]
fn a_restore_is_sent_only_to_the_node_of_its_snapshots_source() {
    let mut replica = Replica::new(Ledger::default(), &[("a", 100), ("b", 50)]);
    replica.set::<Volume>("volume", volume(10, "b", "Bound"));
    replica.set::<Claim>("source", bound(10, "b"));
    let of_source = json!({"spec": {"source": {"persistentVolumeClaimName": "source"}}});
    replica.set::<crate::capacity::volumes::VolumeSnapshot>("nightly", of_source);
    let source = json!({"spec": {"dataSource": {"kind": "VolumeSnapshot", "name": "nightly"}}});
    let asked = serde_json::from_value(with(claim(10), &source)).unwrap();
    let demand = replica.ledger.demand_of_claim(NS, "restore", &asked, None);
    assert_eq!(replica.what_if().destinations(&demand).collect::<Vec<_>>(), ["b"]);
    assert!(replica.what_if().usable_source(&demand).is_some());

    replica.set::<Claim>("restore", with(claim(10), &source));
    let elsewhere = with(pod(&["restore"]), &json!({"spec": {"nodeSelector": {"host": "a"}}}));
    let (elsewhere, fresh) = (serde_json::from_value(elsewhere).unwrap(), Fresh::new());
    let demand = replica.ledger.demand_of_pod(NS, &elsewhere, &fresh, None);
    assert!(replica.what_if().usable_source(&demand).is_none());
}
