//! Runs the rules for a request. Modes, exemptions, lookups, reservations and metrics are dealt
//! with here, once.

mod evaluation;
mod failure;
#[cfg(test)]
mod tests;

use std::sync::Arc;
use std::time::Duration;

use serde_json::value::RawValue;
use tokio::sync::Semaphore;
use tokio::time::Instant;

pub use self::evaluation::Evaluation;
pub use self::failure::Failure;
use super::{Decision, probe};
use crate::cluster::Cluster;
use crate::config::Mode;
use crate::config::reload::Live;
use crate::metrics::{Counters, Metrics};
use crate::model::Key;
use crate::model::resource::Resource;
use crate::rules::table::{RULES, Rule};
use crate::rules::{Context, Halt, Phase, Request, Verdict};
use crate::trace::Span;

/// Bounds the cores and the memory that rules' deferred work can take.
const DEFERRED_AT_ONCE: usize = 2;
const TIME_FOR_A_QUESTION: Duration = Duration::from_secs(30);

pub struct Pipeline {
    rules: &'static [&'static Rule],
    cluster: Arc<Cluster>,
    config: Live,
    slots: Arc<Semaphore>,
    findings: Counters<3>,
    patches: Counters<2>,
    failures: Counters<2>,
}

impl Pipeline {
    pub fn new(cluster: Arc<Cluster>, config: Live, metrics: &Metrics) -> Self {
        Self {
            rules: RULES,
            cluster,
            config,
            slots: Arc::new(Semaphore::new(DEFERRED_AT_ONCE)),
            findings: metrics
                .add("findings", "Findings, with the severity that they have when enforced"),
            patches: metrics
                .add("patches", "Patches that rules made, or in another mode would have made"),
            failures: metrics.add("rule_failures", "Requests on which a rule reached no verdict"),
        }
    }

    /// For putting a question to the cluster's state outside a review.
    pub fn begin<'a>(&'a self, request: &'a Request<'a>, deadline: Instant) -> Evaluation<'a> {
        Evaluation::new(self, request, deadline)
    }

    /// Puts a question about one object, which the function is to fetch for itself.
    pub async fn ask_about<T>(
        &self,
        resource: &Resource,
        key: &Key,
        function: impl Fn(&Context) -> Result<T, Halt>,
    ) -> Result<T, Failure> {
        let request = Request::create(resource, key, RawValue::NULL);
        self.begin(&request, Instant::now() + TIME_FOR_A_QUESTION).ask(function).await
    }

    pub async fn review(
        &self,
        phase: Phase,
        request: &Request<'_>,
        deadline: Instant,
        span: &Span,
    ) -> Decision {
        let mut decision = Decision::default();
        let mut evaluation = self.begin(request, deadline);
        for rule in self.rules {
            let Some((mode, check)) = evaluation.applicable(rule, phase) else { continue };
            evaluation.turn_to(rule, span);
            evaluation.span.set("plimsoll.rule.mode", || mode.as_str());
            let verdict = evaluation.decide(check, mode, decision.allowed()).await.unwrap_or_else(
                |failure| {
                    self.record_failure(rule, &evaluation, &failure);
                    let verdict = failure.verdict(rule);
                    if let Failure::Unreadable(error) = failure {
                        decision.unreadable = Some(error);
                    }
                    verdict
                },
            );
            self.count(rule, mode, &verdict);
            decision.add(rule, mode, verdict);
        }
        decision.findings.extend(probe::answer(phase, request));
        decision
    }

    pub fn record_failure(&self, rule: &Rule, evaluation: &Evaluation, failure: &Failure) {
        self.failures.get_or_create(&[("rule", rule.name), ("cause", failure.label())]).inc();
        evaluation.span.fail(failure.label());
    }

    fn count(&self, rule: &Rule, mode: Mode, verdict: &Verdict) {
        let (rule, mode) = (("rule", rule.name), ("mode", mode.as_str()));
        for finding in &verdict.findings {
            self.findings
                .get_or_create(&[rule, ("severity", finding.severity.as_str()), mode])
                .inc();
        }
        if !verdict.patch.is_empty() {
            self.patches.get_or_create(&[rule, mode]).inc();
        }
    }
}
