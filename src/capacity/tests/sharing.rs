//! Classes on one disk, and what a published figure means.

use super::*;

/// `local` and `xfs` each publish the 100Gi of node `a`.
fn one_disk(xfs: &Value) -> (Replica, Stored) {
    let mut replica = Replica::new(Ledger::default(), &[("a", 100)]);
    replica.set::<Class>("xfs", with(class(), xfs));
    replica.set::<Published>("xfs-a", in_class("xfs", pool("a", 100)));
    (replica, Stored::new())
}

#[test]
fn classes_on_one_disk_share_a_pods_sum_and_count_once_in_the_total() {
    let file_system = json!({"parameters": {"csi.storage.k8s.io/fstype": "xfs"}});
    for (xfs, shared) in [(file_system, true), (json!({"parameters": {"group": "2"}}), false)] {
        let (mut replica, _) = one_disk(&xfs);
        let nodes = replica.nodes_for(&[claim(60), in_class("xfs", claim(60))]);
        assert_eq!(nodes.is_empty(), shared);
        let loads = replica.ledger.topology.pools().map(|it| (it, replica.load(&it.key.name)));
        assert_eq!(replica.ledger.total(loads).free, Some(gi(if shared { 100 } else { 200 })));
    }
}

#[test]
fn a_reservation_counts_in_each_class_of_its_disk_until_that_class_has_published() {
    let (mut replica, mut stored) = one_disk(&json!({}));
    replica.schedule(&mut stored, "first", 60, "a");
    replica.set::<Published>("a", pool("a", 40));
    assert_eq!([replica.load("a").pending, replica.load("xfs-a").pending], [gi(0), gi(60)]);
    replica.set::<Claim>("second", in_class("xfs", claim(60)));
    replica.set::<Pod>("second", pod(&["second"]));
    assert!(!replica.reserve(&mut stored, "second", "second", "a"));
    replica.set::<Published>("xfs-a", in_class("xfs", pool("a", 40)));
    assert_eq!(replica.load("xfs-a").allocatable, Some(gi(40)));
}

#[test]
fn a_book_from_before_disks_were_shared_counts_in_every_class_of_its_disk() {
    let (mut replica, mut stored) = one_disk(&json!({}));
    replica.schedule(&mut stored, "old", 60, "a");
    let twin = book::name(&Key::new(NS, "xfs-a"));
    stored.remove(&twin);
    Book::set(&mut replica.ledger, &Key::cluster(twin), None, replica.now);

    replica.set::<Claim>("new", in_class("xfs", claim(60)));
    replica.set::<Pod>("new", pod(&["new"]));
    assert!(!replica.reserve(&mut stored, "new", "new", "a"));
}

#[test]
fn under_largest_claims_are_neither_added_up_nor_reserved() {
    let (mut replica, mut stored) = one_disk(&json!({}));
    let largest = json!({"metadata": {"annotations": {"plimsoll.dev/capacity": "largest"}}});
    replica.set::<Class>("local", with(class(), &largest));
    assert_eq!(replica.nodes_for(&[claim(80), claim(80)]), ["a"]);
    assert!(replica.nodes_for(&[claim(101)]).is_empty());
    replica.schedule(&mut stored, "first", 80, "a");
    replica.schedule(&mut stored, "second", 80, "a");
    assert!(stored.is_empty());
}

#[test]
fn a_volume_limit_over_the_capacity_is_all_that_counts() {
    let mut replica = Replica::new(Ledger::default(), &[("a", 10)]);
    replica.set::<Published>("a", with(pool("a", 10), &json!({"maximumVolumeSize": "100Gi"})));
    assert_eq!(replica.nodes_for(&[claim(100), claim(100)]), ["a"]);
    assert!(replica.nodes_for(&[claim(101)]).is_empty());
}
