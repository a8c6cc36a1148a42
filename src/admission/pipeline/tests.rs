//! Rules that misbehave, in the real pipeline.

use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use futures::future::join_all;
use futures::join;
use parking_lot::RwLock;
use serde_json::{Value, json};
use tokio::time::advance;

use super::*;
use crate::admission::Reported;
use crate::admission::testing::{PATIENCE, answer, review_of};
use crate::config::{Config, reload};
use crate::model::finding::Finding;
use crate::rules::table::{Check, WORKLOAD_HOOKS};
use crate::rules::{Operation, Outcome};

/// A pipeline in which one check runs on Deployments twice: as `open`, which fails open, and as
/// `closed`, which fails closed.
struct Rig {
    pipeline: Pipeline,
    metrics: Metrics,
}

impl Rig {
    fn new(check: Check) -> Self {
        let steps: &[_] = vec![(WORKLOAD_HOOKS.steps[0].0, check)].leak();
        let rules = [("open", false), ("closed", true)].map(|(name, fails_closed)| {
            &*Box::leak(Box::new(Rule { name, steps, fails_closed, ..WORKLOAD_HOOKS }))
        });
        let metrics = Metrics::new();
        let cluster = Arc::new(Cluster::offline("plimsoll-system".to_owned(), &metrics));
        let pipeline = Pipeline::new(cluster, reload::fixed(Config::default()), &metrics);
        Self { pipeline: Pipeline { rules: rules.to_vec().leak(), ..pipeline }, metrics }
    }

    /// The findings, each as `severity rule: message`.
    async fn review(&self) -> Vec<String> {
        let deployment = json!({
            "apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": "web"},
            "spec": {"paused": false},
        });
        let body = review_of(Operation::Create, &deployment, None, "alice");
        let decision = answer(&self.pipeline, Phase::Mutate, &body).await;
        let line = |it: &Reported| format!("{} {}", it.finding.severity.as_str(), it.line());
        decision.findings.iter().map(line).collect()
    }

    #[track_caller]
    fn assert_counted(&self, cause: &str, times: usize) {
        let metrics = self.metrics.encode().unwrap();
        for rule in ["open", "closed"] {
            let series =
                format!(r#"plimsoll_rule_failures_total{{rule="{rule}",cause="{cause}"}} {times}"#);
            assert!(metrics.lines().any(|line| line == series), "{series} in {metrics}");
        }
    }
}

fn failed(reason: &str) -> [String; 2] {
    [
        format!("warn open: could not decide, so nothing was checked: {reason}"),
        format!("deny closed: could not decide, so the request is refused: {reason}"),
    ]
}

#[tokio::test]
async fn a_rule_can_read_a_workload_through_a_view_of_its_own() {
    fn paused(cx: &Context) -> Outcome {
        assert!(cx.workload()?.root().get("spec").exists());
        Ok(Finding::warn("", cx.object::<Value>()?["spec"].to_string()).into())
    }
    assert_eq!(Rig::new(paused).review().await[0], r#"warn open: {"paused":false}"#);
}

#[tokio::test]
async fn a_panic_fails_its_rule_and_is_not_quoted() {
    let in_the_rule: Check = |_| panic!("hunter2");
    let in_deferred_work: Check = |_| Ok(Verdict::deferring(|| panic!("hunter2")));
    for check in [in_the_rule, in_deferred_work] {
        let rig = Rig::new(check);
        // More panics than slots, so none may take its slot with it.
        for _ in 0..2 {
            assert_eq!(rig.review().await, failed("an internal error occurred"));
        }
        rig.assert_counted("panic", 2);
    }
}

#[tokio::test(start_paused = true)]
async fn a_rule_whose_lookup_never_comes_fails_at_the_deadline() {
    let rig = Rig::new(|cx| cx.reservation::<Value>("pool").map(|_| Verdict::default()));
    let (_held, started) = (rig.pipeline.cluster.lock_reservation("pool").await, Instant::now());

    assert_eq!(rig.review().await, failed("the cluster's state did not arrive in time"));
    assert_eq!(started.elapsed(), PATIENCE);
    rig.assert_counted("timeout", 1);
}

#[tokio::test(start_paused = true)]
#[expect(clippy::await_holding_lock, reason = "the lock is what keeps the work from ending")]
async fn slow_work_runs_two_at_once_and_holds_up_no_review() {
    static GATE: RwLock<()> = RwLock::new(());
    static STARTED: AtomicUsize = AtomicUsize::new(0);
    let rig = Rig::new(|_| {
        Ok(Verdict::deferring(|| {
            STARTED.fetch_add(1, SeqCst);
            drop(GATE.read());
            vec![Finding::warn("", "done")]
        }))
    });
    let shut = GATE.write();

    // A paused clock does not move by itself while blocking work runs.
    let (decisions, ()) = join!(join_all((0..3).map(|_| rig.review())), advance(PATIENCE));
    assert_eq!(decisions, vec![failed("the check did not finish in time"); 3]);
    rig.assert_counted("timeout", 3);

    drop(shut);
    assert_eq!(rig.review().await, ["warn open: done", "warn closed: done"]);
    drop(rig.pipeline.slots.acquire_many(2).await);
    assert_eq!(STARTED.load(SeqCst), 2 + 2, "work that got no slot in time never starts");
}
