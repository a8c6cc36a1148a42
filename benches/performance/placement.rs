//! Where pods end up under the real scheduler: as stock, with Plimsoll, and with its extender too.

use std::time::Duration;

use crate::harness::{Cluster, at_once};
use crate::scenarios::{EIGHT, GATED, Node, SHORT_GIVE_WAY, SMALL, Scenario, favourite, node};
use crate::stage::{Ending, Setup, Stage};
use crate::{percentile, table};

const SETUPS: [Setup; 3] = [Setup::Stock, Setup::Plimsoll, Setup::Extender];
const RUNS: usize = 3;
/// How much longer than stock a scenario may take; on a thin pool, for each pool-full.
const GRACE: Duration = Duration::from_secs(15);
const THIN_POOL_FULLS: u32 = 2;

const BURST: Scenario = Scenario {
    title: "300 × 10Gi on 20 nodes of 200Gi, skew",
    nodes: &{
        let mut nodes: [Node; 20] = [node(200); 20];
        nodes[0] = favourite(200);
        nodes
    },
    script: |trial| drop(trial.start(&[&[10_i64][..]; 300])),
    ..EIGHT
};

/// For each scenario, how each run ended.
type Runs = Vec<Vec<Ending>>;

pub fn run() {
    table(&format!("Placement, over {RUNS} runs"), &["Scenario", "Stock", "Plimsoll", "Extender"]);
    // These mostly wait, so their clusters can share the machine.
    let side_by_side =
        |scenarios, config| at_once(SETUPS.len(), |index| play(SETUPS[index], scenarios, config));
    let faults = [
        report(&SMALL, &side_by_side(&SMALL, "")),
        report(&[GATED], &side_by_side(&[GATED], SHORT_GIVE_WAY)),
        report(&[BURST], &SETUPS.map(|setup| play(setup, &[BURST], ""))),
    ];
    assert_eq!(faults.concat(), [""; 0]);
}

fn play(setup: Setup, scenarios: &[Scenario], config: &str) -> Runs {
    let cluster = Cluster::start();
    let stage = Stage::new(&cluster, setup, config);
    scenarios.iter().map(|scenario| (0..RUNS).map(|_| stage.play(scenario)).collect()).collect()
}

/// Prints the rows of these scenarios, and returns the targets that Plimsoll missed.
fn report(scenarios: &[Scenario], by_setup: &[Runs]) -> Vec<String> {
    let mut faults = Vec::new();
    for (index, scenario) in scenarios.iter().enumerate() {
        let endings: Vec<&[Ending]> = by_setup.iter().map(|runs| &*runs[index]).collect();
        let cells: Vec<String> = endings.iter().map(|runs| outcome(runs)).collect();
        println!("| {} | {} |", scenario.title, cells.join(" | "));
        for (setup, runs) in SETUPS.iter().zip(&endings).skip(1) {
            let fault = fault(scenario, endings[0], runs);
            faults.extend(fault.map(|fault| format!("{}, {setup:?}: {fault}", scenario.title)));
        }
    }
    faults
}

/// `9–10 s`, or `10–11 of 16 placed, 22–24 failed, 6–7 stranded`.
fn outcome(runs: &[Ending]) -> String {
    let range = |figure: fn(&Ending) -> f64| {
        let [least, most] =
            [0, 100].map(|it| format!("{:.0}", percentile(runs.iter().map(figure), it)));
        if least == most { least } else { format!("{least}–{most}") }
    };
    let mut cell = if completes(runs) {
        format!("{} s", range(|run| run.time.as_secs_f64()))
    } else {
        format!("{} of {} placed", range(|run| run.placed as f64), runs[0].pods)
    };
    let failed = (range(|run| run.failed_provisions as f64), "failed");
    for (count, what) in [failed, (range(|run| run.stranded as f64), "stranded")] {
        if count != "0" {
            cell = format!("{cell}, {count} {what}");
        }
    }
    cell
}

fn completes(runs: &[Ending]) -> bool {
    runs.iter().all(|run| run.placed == run.pods)
}

fn fault(scenario: &Scenario, stock: &[Ending], runs: &[Ending]) -> Option<&'static str> {
    let median = |runs: &[Ending]| percentile(runs.iter().map(|run| run.time.as_secs_f64()), 50);
    let grace = GRACE * if scenario.thin { THIN_POOL_FULLS } else { 1 };
    if runs.iter().any(|run| run.failed_provisions + run.stranded > 0) {
        Some("a provision failed")
    } else if !scenario.is_known_total && !runs.iter().all(Ending::is_clean) {
        Some("a pod was left waiting")
    } else if completes(stock) && median(runs) > median(stock) + grace.as_secs_f64() {
        Some("it took too much longer than stock")
    } else {
        None
    }
}
