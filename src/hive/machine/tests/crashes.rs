//! A whole life, interrupted at each point in turn.
//!
//! The life is: a zone, a Job, a failed attempt, a back-off, a good attempt, and deletion.

use jiff::SignedDuration;

use super::hub::{Hub, Interruption, demo};
use crate::model::resource::{CLUSTER_DEPROVISIONS, CLUSTER_PROVISIONS, DNS_ZONES};

/// Something happens: a write, or else another's move, the end of a back-off, or the deletion.
/// Plimsoll starts afresh for each write. Returns false when the ClusterDeployment is gone.
fn step(hub: &mut Hub) -> bool {
    match hub.plan() {
        Ok(action) => assert!(hub.apply(&action), "refused: {action}"),
        Err(_) if !hub.has(&demo()) => return false,
        Err(_) if hub.others_move(1) => {}
        Err(_) if hub.cd()["spec"]["installed"] == true => {
            assert!(hub.cd()["metadata"]["deletionTimestamp"].is_null(), "stuck: {}", hub.cd());
            hub.delete(&demo());
        }
        Err(wake) => hub.now = wake.unwrap_or_else(|| panic!("stuck: {}", hub.cd())),
    }
    let live = |address: &_| hub.get(address)["spec"]["stage"] != "failed";
    let provisions = hub.all(CLUSTER_PROVISIONS);
    let live = provisions.iter().filter(|address| live(address)).count();
    assert!(live <= 1, "two installers at once");
    assert!(
        live == 0 || hub.all(CLUSTER_DEPROVISIONS).is_empty(),
        "building and destroying at once"
    );
    true
}

/// The hub at each point of an undisturbed life.
fn life() -> Vec<Hub> {
    let mut hub = Hub::with("spec: {manageDNS: true}");
    let mut points = vec![hub.clone()];
    while step(&mut hub) {
        points.push(hub.clone());
    }
    points
}

/// Plays the life to its end, and returns the attempts that were made.
fn finish(mut hub: Hub, case: &str) -> Vec<i64> {
    assert!((0..200).any(|_| !step(&mut hub)), "{case}: never ends");
    assert!(hub.cloud.is_empty(), "{case}: {:?} was never destroyed", hub.cloud);
    assert!(hub.all(DNS_ZONES).is_empty(), "{case}: the zone was left");
    hub.attempts
}

/// The hubs that Plimsoll could come back to: the others have made none, some or all of the
/// moves that they can make without it.
fn outages(mut hub: Hub) -> Vec<Hub> {
    let mut hubs = vec![hub.clone()];
    while hub.others_move(1) {
        hubs.push(hub.clone());
    }
    hubs
}

#[test]
fn a_restart_after_every_write_changes_nothing() {
    let restarted = life().pop().unwrap();
    let mut steady = Hub::with("spec: {manageDNS: true}");
    let back_off = steady.play(1).unwrap();
    steady.wait(back_off);
    steady.play(1);
    steady.delete(&demo());
    steady.play(1);
    assert!(!steady.has(&demo()));
    assert_eq!(steady.attempts, [0, 1]);
    assert_eq!((restarted.writes, restarted.events), (steady.writes, steady.events));
}

#[test]
fn an_outage_at_any_point_makes_no_second_provision_and_skips_no_deprovision() {
    for (point, hub) in life().into_iter().enumerate() {
        for (moves, mut hub) in outages(hub).into_iter().enumerate() {
            hub.wait(SignedDuration::from_mins(5));
            let case = format!("killed at {point}, {moves} moves missed");
            assert_eq!(finish(hub, &case), [0, 1], "{case}");
        }
    }
}

#[test]
fn a_deletion_during_an_outage_at_any_point_leaves_nothing_in_the_cloud() {
    for (point, hub) in life().into_iter().enumerate() {
        for (moves, mut hub) in outages(hub).into_iter().enumerate() {
            let before = hub.attempts.clone();
            hub.delete(&demo());
            let case = format!("killed at {point}, {moves} moves missed");
            assert_eq!(finish(hub, &case), before, "{case}");
        }
    }
}

#[test]
fn a_write_that_an_old_leader_sends_late_does_no_harm() {
    for (point, mut hub) in life().into_iter().enumerate() {
        let Ok(late) = hub.plan() else { continue };
        // The new leader does not start from quite the same state.
        hub.annotate("edited", Some("meanwhile"));
        for delay in 1..=3 {
            step(&mut hub);
            let mut hub = hub.clone();
            hub.apply(&late);
            let case = format!("{late}, from {point}, {delay} steps late");
            assert_eq!(finish(hub, &case), [0, 1], "{case}");
        }
    }
}

/// The hubs after one pass, with `happen` coming after each of its reads in turn.
fn interrupted(hub: &Hub, happen: Interruption) -> Vec<Hub> {
    let passes = (0..).map(|reads| {
        let mut hub = hub.clone();
        hub.interruption = Some((reads, happen));
        hub.settle();
        hub
    });
    let passes: Vec<_> = passes.take_while(|hub| hub.interruption.is_none()).collect();
    assert!(passes.len() > 2);
    passes
}

#[test]
fn infrastructure_that_appears_between_two_reads_of_a_deletion_is_destroyed() {
    let mut hub = Hub::with("{}");
    hub.start();
    hub.delete(&demo());
    let build: Interruption = |hub| assert!(hub.others_move(1));
    for (reads, hub) in interrupted(&hub, build).into_iter().enumerate() {
        assert_eq!(finish(hub, &format!("after {reads} reads")), [0]);
    }
}

#[test]
fn an_attempt_that_vanishes_between_two_reads_is_counted_once() {
    let mut hub = Hub::with("{}");
    hub.start();
    for mut hub in interrupted(&hub, |hub| hub.delete(&hub.current())) {
        hub.settle();
        assert_eq!(hub.attempts, [0, 1]);
    }
}
