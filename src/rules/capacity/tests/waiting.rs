//! The hints for pods that were refused.

use jiff::Timestamp;
use serde_json::{Value, json};

use crate::admission::testing::Bench;
use crate::capacity::manifests::{class, driver, node, pod_with_two, pool, with};
use crate::capacity::nomination::Nominated;
use crate::config::Config;
use crate::input::manifests::Manifest;
use crate::rules::capacity::{Hint, Hints, Moment};
use crate::rules::table::NAMES;

const DENIED: &str = "admission webhook denied the request: pool-overcommit: no room";
const FILTERED: &str = "0/3 nodes are available: 3 plimsoll: no room";

/// Nodes `a`, `b` and `c` have 100Gi, 200Gi and 150Gi, and each pod needs 120Gi.
struct Controller {
    bench: Bench,
    config: Config,
    hints: Hints,
    version: u64,
}

impl Controller {
    fn new(config: &str) -> Self {
        let pools = [("a", 100), ("b", 200), ("c", 150)];
        let nodes =
            pools.into_iter().flat_map(|(name, free)| [node(name), pool("local", name, free)]);
        let state: Vec<Value> = [driver(), class("local")].into_iter().chain(nodes).collect();
        Self {
            bench: Bench::new(config, &state),
            config: Config::parse(config.as_bytes(), &NAMES).unwrap(),
            hints: Hints::default(),
            version: 0,
        }
    }

    fn store(&mut self, object: Value) {
        self.version += 1;
        let version = json!({"metadata": {"resourceVersion": self.version.to_string()}});
        self.bench.cluster.store(&Manifest::new(&with(object, &version)).unwrap()).unwrap();
    }

    fn refuse(&mut self, pod: &str, message: &str, nominated: &str) {
        let conditions = json!([{"type": "PodScheduled", "message": message}]);
        let status = json!({"status": {"conditions": conditions, "nominatedNodeName": nominated}});
        self.store(with(pod_with_two(pod, "local", 60), &status));
    }

    /// One pass in which every write succeeds. A hint is a node, or the count of retries.
    fn pass(&mut self) -> Vec<String> {
        let snapshot = &self.bench.cluster.snapshot();
        let moment = Moment { snapshot, config: &self.config, now: Timestamp::now() };
        let (refused, mut nominated) = (self.hints.refused(snapshot), Nominated::default());
        for key in &refused {
            self.hints.count(moment, key, &mut nominated);
        }
        let mut written = Vec::new();
        for key in &refused {
            let Some(planned) = self.hints.plan(moment, key, &mut nominated) else { continue };
            written.push(match &planned.hint {
                Hint::Nominate(node) => node.clone(),
                Hint::Wake(retries) => retries.to_string(),
            });
            self.hints.given(key, planned);
        }
        written
    }
}

#[test]
fn each_denial_gets_one_nomination_and_the_nodes_with_room_take_turns() {
    let mut controller = Controller::new("");
    for node in ["b", "c", "b"] {
        controller.refuse("db", DENIED, "");
        assert_eq!(controller.pass(), [node]);
        assert_eq!(controller.pass(), [""; 0], "the watch has yet to show it");
        controller.refuse("db", DENIED, node);
        assert_eq!(controller.pass(), [""; 0]);
    }
}

#[test]
fn waiting_pods_spread_whether_or_not_the_watch_shows_the_first_nomination() {
    for (passes_between, shown) in [(false, ""), (true, ""), (false, "b")] {
        let mut controller = Controller::new("");
        controller.refuse("first", DENIED, shown);
        if passes_between {
            controller.pass();
        }
        controller.refuse("second", DENIED, "");
        assert_eq!(controller.pass().last().unwrap(), "c");
    }
}

#[test]
fn nomination_follows_its_switch_and_the_mode_of_steering_and_needs_a_denial() {
    for (config, message) in [
        ("capacity: {nominate: false}", DENIED),
        ("rules: {capacity-steering: warn}", DENIED),
        ("mode: warn", DENIED),
        ("exempt: {namespaces: [default]}", DENIED),
        ("", "0/3 nodes are available: 3 Insufficient cpu"),
    ] {
        let mut controller = Controller::new(config);
        controller.refuse("db", message, "");
        assert_eq!(controller.pass(), [""; 0], "{config}");
    }
}

#[test]
fn a_pod_that_never_preempts_is_not_nominated_as_nothing_would_clear_that() {
    let mut controller = Controller::new("");
    let conditions = json!([{"type": "PodScheduled", "message": DENIED}]);
    let polite =
        json!({"spec": {"preemptionPolicy": "Never"}, "status": {"conditions": conditions}});
    controller.store(with(pod_with_two("db", "local", 60), &polite));
    assert_eq!(controller.pass(), [""; 0]);
}

#[test]
fn a_pod_that_the_extender_turned_away_is_woken_only_when_another_node_has_room() {
    let mut controller = Controller::new("");
    controller.store(pool("local", "b", 0));
    controller.store(pool("local", "c", 0));
    for (free_on_a, wakes) in [(100, 0), (120, 1), (130, 0), (0, 0), (120, 1)] {
        controller.refuse("db", FILTERED, "");
        controller.store(pool("local", "a", free_on_a));
        assert_eq!(controller.pass(), vec!["1"; wakes], "{free_on_a}Gi");
    }
    controller.refuse("db", FILTERED, "");
    controller.store(pool("local", "a", 0));
    controller.store(pool("local", "b", 120));
    assert_eq!(controller.pass(), ["1"], "as many nodes as before, but another");
}
