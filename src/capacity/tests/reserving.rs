//! When a reservation starts to count, and when it stops.

use super::*;

#[test]
fn an_annotation_without_a_reservation_counts_for_nothing() {
    let (mut replica, _) = one_pool();
    replica.start("tenant", 100);
    replica.set::<Claim>("tenant", placed(100, "a"));
    assert_eq!(replica.load("a").pending, gi(0));
    let pool = replica.ledger.topology.pool(&Key::new(NS, "a")).unwrap();
    assert_eq!(replica.ledger.unvouched(pool).collect::<Vec<_>>(), [&Key::new(NS, "tenant")]);
}

#[test]
fn a_reservation_whose_update_never_lands_expires() {
    let (mut replica, mut stored) = one_pool();
    replica.start("first", 60);
    replica.start("second", 60);
    assert!(replica.reserve(&mut stored, "first", "first", "a"));
    replica.watch_books(&stored);
    replica.wait(29);
    assert!(!replica.reserve(&mut stored, "second", "second", "a"));
    assert_eq!(replica.ledger.stale_books(replica.now).count(), 0);
    replica.wait(1);
    assert_eq!(replica.ledger.stale_books(replica.now).count(), 1);
    assert!(replica.reserve(&mut stored, "second", "second", "a"));
}

#[test]
fn a_claim_stops_counting_when_it_or_its_node_or_its_pod_goes_or_its_time_is_up() {
    type Ending = fn(&mut Replica);
    let endings: [(&str, Ending); 6] = [
        ("deleted", |replica| replica.delete::<Claim>("db")),
        ("annotation removed", |replica| replica.set::<Claim>("db", claim(60))),
        ("pod deleted", |replica| replica.delete::<Pod>("db")),
        ("pod finished", |replica| {
            replica.set::<Pod>("db", with(pod(&["db"]), &json!({"status": {"phase": "Failed"}})));
        }),
        ("bound five seconds ago", |replica| {
            replica.set::<Claim>("db", bound(60, "a"));
            replica.wait(4);
            replica.set::<Claim>("db", bound(60, "a"));
            assert_eq!(replica.load("a").pending, gi(60));
            replica.wait(1);
        }),
        ("unbound for ten minutes", |replica| {
            replica.wait(599);
            assert_eq!(replica.load("a").pending, gi(60));
            replica.wait(1);
        }),
    ];
    for (name, end) in endings {
        let (mut replica, mut stored) = one_pool();
        replica.schedule(&mut stored, "db", 60, "a");
        assert_eq!(replica.load("a").pending, gi(60), "{name}");
        end(&mut replica);
        assert_eq!(replica.load("a").pending, gi(0), "{name}");
    }
}

#[test]
fn a_reservation_counts_on_a_replica_that_has_seen_neither_claim_nor_pod() {
    let ((mut ahead, mut stored), (mut behind, _)) = (one_pool(), one_pool());
    ahead.schedule(&mut stored, "db", 60, "a");
    behind.watch_books(&stored);
    assert_eq!(behind.load("a").pending, gi(60));
}

#[test]
fn a_fall_pays_off_the_oldest_claim_and_the_payment_stays_with_it() {
    let (mut replica, mut stored) = one_pool();
    replica.schedule(&mut stored, "older", 30, "a");
    replica.schedule(&mut stored, "newer", 50, "a");
    replica.set::<Published>("a", pool("a", 60));
    assert_eq!((replica.load("a").pending, replica.load("a").allocatable), (gi(40), Some(gi(20))));
    replica.delete::<Claim>("older");
    replica.watch_books(&stored);
    assert_eq!(replica.load("a").pending, gi(40));
}

#[test]
fn a_fall_after_a_rise_still_pays() {
    let (mut replica, mut stored) = one_pool();
    replica.schedule(&mut stored, "db", 50, "a");
    replica.set::<Published>("a", pool("a", 150));
    replica.set::<Published>("a", pool("a", 100));
    replica.start("next", 100);
    assert!(replica.reserve(&mut stored, "next", "next", "a"));
}

#[test]
fn a_restarted_replica_counts_what_was_promised_and_not_what_was_paid() {
    let (mut before, mut stored) = one_pool();
    before.schedule(&mut stored, "made", 30, "a");
    before.schedule(&mut stored, "slow", 50, "a");

    let (mut after, _) = one_pool();
    after.version = before.version;
    after.wait(120);
    after.watch_books(&stored);
    after.set::<Published>("a", pool("a", 70));
    after.set::<Claim>("made", bound(30, "a"));
    after.set::<Claim>("slow", placed(50, "a"));
    after.set::<Pod>("both", pod(&["made", "slow"]));
    assert_eq!(after.load("a").pending, gi(50));
}

#[test]
fn all_of_a_pods_claims_are_reserved_at_the_first_and_the_next_is_let_through() {
    let (mut replica, mut stored) = one_pool();
    replica.set::<Claim>("data", claim(40));
    replica.set::<Claim>("logs", claim(40));
    replica.set::<Pod>("db", pod(&["data", "logs"]));
    replica.start("other", 40);
    assert!(replica.reserve(&mut stored, "db", "data", "a"));
    assert!(!replica.reserve(&mut stored, "other", "other", "a"));

    replica.set::<Claim>("data", placed(40, "a"));
    replica.set::<Published>("a", pool("a", 60));
    assert!(replica.reserve(&mut stored, "db", "logs", "a"));
    replica.watch_books(&stored);
    assert_eq!(replica.load("a").allocatable, Some(gi(20)));
}

#[test]
fn a_claim_that_failed_to_provision_is_checked_again() {
    let (mut replica, mut stored) = one_pool();
    replica.schedule(&mut stored, "db", 60, "a");
    replica.set::<Published>("a", pool("a", 40));
    replica.set::<Claim>("db", claim(60));
    assert!(!replica.reserve(&mut stored, "db", "db", "a"));
}

#[test]
fn a_book_always_fits_in_an_annotation() {
    let (mut replica, mut stored) = one_pool();
    let names: Vec<String> = (0..900).map(|n| format!("{n:0253}")).collect();
    for name in &names {
        replica.set::<Claim>(name, claim(0));
    }
    replica.set::<Pod>("many", pod(&names.iter().map(String::as_str).collect::<Vec<_>>()));
    assert!(replica.reserve(&mut stored, "many", &names[0], "a"));
    let book = stored.values().next().unwrap();
    assert!(book.entries.len() > 400);
    assert!(serde_json::to_string(book).unwrap().len() < 256 * 1024);
}
