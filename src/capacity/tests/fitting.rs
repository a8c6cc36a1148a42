//! Tracking, topology, releasing and fit.

use super::*;
use crate::capacity::Untracked;
use crate::capacity::volumes::Volume;

#[test]
fn a_class_is_tracked_only_when_it_waits_and_its_driver_publishes() {
    let mut replica = Replica::new(Ledger::default(), &[]);
    assert!(replica.ledger.tracked("local").is_ok());
    assert_eq!(replica.ledger.tracked("other"), Err(Untracked::Missing));
    for (change, why) in [
        (json!({"volumeBindingMode": null}), Untracked::BindsImmediately),
        (
            json!({"metadata": {"annotations": {"plimsoll.dev/capacity": "off"}}}),
            Untracked::OptedOut,
        ),
        (json!({"provisioner": "nfs"}), Untracked::Unpublished),
    ] {
        replica.set::<Class>("local", with(class(), &change));
        assert_eq!(replica.ledger.tracked("local"), Err(why));
    }
}

#[test]
fn overcommit_multiplies_free_space_and_an_unreadable_factor_is_ignored() {
    let mut replica = Replica::new(Ledger::default(), &[("a", 100)]);
    for (factor, free) in [("2.5", 250), ("0.5", 50), ("lots", 100), ("0", 100), ("-2", 100)] {
        let annotation = json!({"metadata": {"annotations": {"plimsoll.dev/overcommit": factor}}});
        replica.set::<Class>("local", with(class(), &annotation));
        assert_eq!(replica.load("a").free, Some(gi(free)), "{factor}");
    }
}

#[test]
fn claims_are_added_up_and_pools_are_not() {
    let mut replica = Replica::new(Ledger::default(), &[("a", 100), ("b", 120)]);
    replica.set::<Published>("second-of-a", pool("a", 100));
    assert_eq!(replica.nodes_for(&[claim(60)]), ["a", "b"]);
    assert_eq!(replica.nodes_for(&[claim(60), claim(60)]), ["b"]);
    assert!(replica.nodes_for(&[claim(60), claim(61)]).is_empty());
    assert_eq!(replica.nodes_for(&[claim(60), bound(60, "a")]), ["a"]);
}

#[test]
fn an_absent_topology_matches_no_node_and_an_empty_one_every_node() {
    let mut replica = Replica::new(Ledger::default(), &[("a", 10), ("b", 10)]);
    replica.set::<Published>("shared", json!({"storageClassName": "local", "capacity": "1Ti"}));
    assert!(replica.nodes_for(&[claim(50)]).is_empty());
    let everywhere = json!({"storageClassName": "local", "capacity": "1Ti", "nodeTopology": {}});
    replica.set::<Published>("shared", everywhere);
    assert_eq!(replica.nodes_for(&[claim(50)]), ["a", "b"]);
}

#[test]
fn the_volume_limit_applies_to_each_claim_and_stands_alone_without_a_capacity() {
    let mut replica = Replica::new(Ledger::default(), &[("a", 0), ("b", 0), ("c", 0)]);
    replica.set::<Published>("a", with(pool("a", 100), &json!({"maximumVolumeSize": "50Gi"})));
    replica.set::<Published>(
        "b",
        with(pool("b", 0), &json!({"maximumVolumeSize": "50Gi", "capacity": null})),
    );
    replica.set::<Published>("c", with(pool("c", 0), &json!({"capacity": null})));
    assert_eq!(replica.nodes_for(&[claim(50), claim(50)]), ["a", "b"]);
    assert_eq!(replica.nodes_for(&[claim(50), claim(50), claim(50)]), ["b"]);
    assert!(replica.nodes_for(&[claim(51)]).is_empty());
}

#[test]
fn a_pod_must_fit_one_node_in_every_class() {
    let mut replica = Replica::new(Ledger::default(), &[("a", 100), ("b", 10)]);
    let fast = json!({"storageClassName": "fast"});
    replica.set::<Class>("fast", on_other_disks());
    replica.set::<Published>("fast-a", with(pool("a", 10), &fast));
    replica.set::<Published>("fast-b", with(pool("b", 100), &fast));
    let fast_claim = |size| with(claim(size), &json!({"spec": fast}));
    assert_eq!(replica.nodes_for(&[claim(50), fast_claim(10)]), ["a"]);
    assert!(replica.nodes_for(&[claim(50), fast_claim(50)]).is_empty());
}

#[test]
fn a_demand_counts_each_claim_once_and_sets_aside_what_it_cannot_judge() {
    let mut replica = Replica::new(Ledger::default(), &[("a", 100)]);
    replica.set::<Class>("no-pools", class());
    replica.set::<Claim>("twice", claim(10));
    replica.set::<Claim>("lost", with(claim(10), &json!({"spec": {"storageClassName": "gone"}})));
    replica.set::<Claim>(
        "unknown",
        with(claim(10), &json!({"spec": {"storageClassName": "no-pools"}})),
    );
    let mut wire = pod(&["twice", "twice", "lost", "unknown", "later"]);
    let template = with(claim(5), &json!({"spec": {"storageClassName": null}}));
    let scratch = json!({"name": "scratch", "ephemeral": {"volumeClaimTemplate": template}});
    wire["spec"]["volumes"].as_array_mut().unwrap().push(scratch);
    replica.set::<Pod>("web", wire);

    let (pod, fresh) = (replica.ledger.pod(&Key::new(NS, "web")).unwrap(), Fresh::new());
    let demand = replica.ledger.demand_of_pod(NS, pod, &fresh, Some("local"));
    assert_eq!(
        demand.groups[0].claims.keys().copied().collect::<Vec<_>>(),
        ["twice", "web-scratch"]
    );
    assert_eq!(demand.groups[0].total, gi(15));
    assert_eq!((demand.classless, demand.absent), (vec![("lost", "gone")], vec!["later"]));
}

#[test]
fn a_spare_volume_excuses_one_claim_that_it_could_serve() {
    let mut replica = Replica::new(Ledger::default(), &[("a", 10)]);
    let spare = json!({"spec": {"storageClassName": "local", "capacity": {"storage": "60Gi"}}});
    replica.set::<Volume>("spare", spare.clone());
    replica.set::<Volume>("taken", with(spare, &json!({"spec": {"claimRef": {"name": "other"}}})));
    for (name, size) in [("large", 70), ("medium", 60), ("small", 50)] {
        replica.set::<Claim>(name, claim(size));
    }
    let (pod, fresh) =
        (serde_json::from_value(pod(&["large", "medium", "small"])).unwrap(), Fresh::new());
    let demand =
        replica.ledger.demand_of_pod(NS, &pod, &fresh, None).less_spare_volumes(&replica.ledger);
    assert_eq!(demand.groups[0].claims.keys().copied().collect::<Vec<_>>(), ["large", "small"]);
}

#[test]
fn a_claim_is_releasing_when_its_only_owner_has_ended_and_its_volume_goes_with_it() {
    let mut replica = Replica::new(Ledger::default(), &[("a", 10)]);
    let owner = json!({"kind": "Pod", "name": "job", "uid": "1"});
    let owned_by =
        |owners: Value| with(bound(40, "a"), &json!({"metadata": {"ownerReferences": owners}}));
    let job = |uid, phase| {
        with(pod(&["scratch"]), &json!({"metadata": {"uid": uid}, "status": {"phase": phase}}))
    };

    replica.set::<Claim>("scratch", owned_by(json!([owner])));
    replica.set::<Pod>("job", job("1", "Running"));
    assert_eq!(replica.load("a").releasing, gi(0));
    replica.set::<Pod>("job", job("2", "Succeeded"));
    assert_eq!(replica.load("a").releasing, gi(0), "another pod of the same name");
    replica.set::<Pod>("job", job("1", "Succeeded"));
    assert_eq!(
        (replica.load("a").releasing, replica.load("a").allocatable),
        (gi(40), Some(gi(10)))
    );

    for (size, after_release) in [(50, true), (51, false)] {
        let asked = serde_json::from_value(claim(size)).unwrap();
        let demand = replica.ledger.demand_of_claim(NS, "asked", &asked, None);
        assert_eq!(
            replica.what_if().after_release(&demand.groups[0], &demand.usable).is_some(),
            after_release
        );
    }

    replica.set::<Volume>("volume", json!({"spec": {"persistentVolumeReclaimPolicy": "Retain"}}));
    assert_eq!(replica.load("a").releasing, gi(0));
    replica.delete::<Volume>("volume");
    replica
        .set::<Claim>("scratch", owned_by(json!([owner, {"kind": "StatefulSet", "name": "db"}])));
    assert_eq!(replica.load("a").releasing, gi(0));
}

#[test]
fn in_files_the_annotation_and_a_live_pod_make_a_claim_pending() {
    let mut replica = Replica::new(Ledger::trusting(), &[("a", 100)]);
    replica.set::<Claim>("used", placed(30, "a"));
    replica.set::<Claim>("unused", placed(20, "a"));
    replica.set::<Claim>("made", bound(10, "a"));
    replica.set::<Pod>("web", pod(&["used", "made"]));
    assert_eq!(replica.load("a").pending, gi(30));
    replica.wait(600);
    assert_eq!(replica.load("a").pending, gi(0));
}

#[test]
fn a_name_that_no_pod_can_have_is_not_copied_into_its_claims() {
    let volume = json!({"name": "data", "ephemeral": {"volumeClaimTemplate": claim(1)}});
    let wire =
        json!({"metadata": {"generateName": "x".repeat(254)}, "spec": {"volumes": [volume]}});
    assert_eq!(&*serde_json::from_value::<Pod>(wire).unwrap().claims[0].name, "-data");
}
