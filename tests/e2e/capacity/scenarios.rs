//! The scenarios that the tests and the placement benchmark share. Sizes are in Gi.

use std::thread::sleep;
use std::time::Duration;

use serde_json::json;

use super::stage::Trial;

pub struct Scenario {
    pub title: &'static str,
    pub nodes: &'static [Node],
    /// There is a class for each, on the same disks. A pod's claims take them in turn.
    pub file_systems: &'static [&'static str],
    /// The classes are annotated `plimsoll.dev/capacity: total`.
    pub is_known_total: bool,
    pub thin: bool,
    pub limits_volume_size: bool,
    pub claims: Claims,
    pub script: fn(&mut Trial),
}

#[derive(Clone, Copy)]
pub struct Node {
    /// Each pod asks for one.
    pub cpus: u32,
    pub disk: i64,
    pub tainted: bool,
    pub cordoned: bool,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Claims {
    Named,
    Ephemeral,
    /// Named, and created after their pod, which so cannot be steered.
    Late,
}

pub const fn node(disk: i64) -> Node {
    Node { cpus: 32, disk, tainted: false, cordoned: false }
}

/// It has so many CPUs that the scheduler always prefers it. Scenarios call that skew.
pub const fn favourite(disk: i64) -> Node {
    Node { cpus: 4000, ..node(disk) }
}

pub const EIGHT: Scenario = Scenario {
    title: "8 × 50Gi, skew",
    nodes: &[favourite(100), node(100), node(100), node(100)],
    file_systems: &["ext4"],
    is_known_total: false,
    thin: false,
    limits_volume_size: false,
    claims: Claims::Named,
    script: |trial| drop(trial.start(&[&[50_i64][..]; 8])),
};

pub const EIGHT_ALIKE: Scenario =
    Scenario { title: "8 × 50Gi, identical nodes", nodes: &[node(100); 4], ..EIGHT };

pub const PAIR: Scenario = Scenario {
    title: "One pod with 2 × 60Gi; one node has room",
    nodes: &[favourite(100), node(100), node(100), node(200)],
    script: |trial| drop(trial.start(&[&[60, 60]])),
    ..EIGHT
};

pub const MIXED: Scenario = Scenario {
    title: "16 mixed pods filling 90%, skew",
    nodes: &[favourite(200), node(200), node(200), node(200)],
    is_known_total: true,
    limits_volume_size: true,
    script: |trial| drop(trial.start(&[&[30, 30][..], &[20, 10, 10], &[50], &[20, 10]].repeat(4))),
    ..EIGHT
};

pub const RIVALS: Scenario = Scenario {
    title: "Two pods with 2 × 30Gi, skew",
    script: |trial| drop(trial.start(&[&[30, 30], &[30, 30]])),
    ..EIGHT
};

pub const TWO_FILE_SYSTEMS: Scenario = Scenario {
    title: "60Gi of ext4 and 60Gi of xfs from one disk",
    file_systems: &["ext4", "xfs"],
    ..PAIR
};

pub const TURNOVER: Scenario = Scenario {
    title: "Ten pods go as ten come; then a claim for what is left",
    nodes: &[node(300)],
    script: |trial| {
        let ten = [&[10_i64][..]; 10];
        let old = trial.start(&ten);
        trial.settle();
        trial.restart_clock();
        trial.delete(&old);
        trial.start(&ten);
        trial.settle();
        trial.start(&[&[200]]);
    },
    ..EIGHT
};

pub const THIN: Scenario = Scenario {
    title: "3 × 60Gi on a thin pool of 100Gi",
    nodes: &[node(100)],
    thin: true,
    script: |trial| drop(trial.start(&[&[60], &[60], &[60]])),
    ..EIGHT
};

/// What [`GATED`] must run under, as it waits out the give-way time.
pub const SHORT_GIVE_WAY: &str = "capacity: {giveWayAfterSeconds: 30}";

pub const GATED: Scenario = Scenario {
    title: "8 × 50Gi, skew, gated until after the give-way time",
    script: |trial| {
        let gate = json!({"schedulingGates": [{"name": "example.com/queue"}]});
        let pods = trial.start_with(&[&[50_i64][..]; 8], &gate);
        // Their age is the point.
        sleep(Duration::from_secs(31));
        trial.restart_clock();
        trial.edit(&pods, &json!({"schedulingGates": []}));
    },
    ..EIGHT
};

/// Those that take a few seconds, with the default settings.
pub const SMALL: [Scenario; 8] =
    [EIGHT_ALIKE, EIGHT, PAIR, MIXED, RIVALS, TWO_FILE_SYSTEMS, TURNOVER, THIN];
