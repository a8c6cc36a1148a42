//! Finds the stored objects that break the rules: those that are older than a rule, or got in
//! while Plimsoll was down or only warning.
//!
//! Objects are read a page at a time, and only those with findings are kept.

pub mod addresses;

use std::collections::BTreeMap;
use std::pin::pin;
use std::time::Duration;

use futures::TryStreamExt;
use serde_json::value::RawValue;
use tokio::time::Instant;

use crate::admission::{Decision, Pipeline, Reported};
use crate::cluster::Cluster;
use crate::config::{Config, Mode};
use crate::model::event::Event;
use crate::model::finding::Finding;
use crate::model::meta::MetaOnly;
use crate::model::resource::{CLUSTER_DEPLOYMENTS, Resource};
use crate::model::{Key, json};
use crate::rules::Request;
use crate::rules::table::{AuditScope, Check, RULES, Rule};

/// For what one object needs fetched, such as a signature.
const PATIENCE: Duration = Duration::from_secs(20);

type Checks = Vec<(&'static Rule, Check)>;

#[derive(Debug, Default)]
pub struct Audit {
    pub examined: usize,
    /// By resource, then namespace and name.
    pub faulted: Vec<Faulted>,
    /// By namespace; the cluster's own objects are under the empty name.
    pub tallies: BTreeMap<String, Tally>,
}

/// The checks, each of one object by one rule, that led to no finding.
#[derive(Clone, Copy, Debug, Default)]
pub struct Tally {
    pub passed: usize,
    /// The namespace is exempt, or the object is being deleted.
    pub skipped: usize,
}

/// A stored object that some rule has something to say about.
#[derive(Debug)]
pub struct Faulted {
    pub resource: &'static Resource,
    pub key: Key,
    pub uid: String,
    pub findings: Vec<Reported>,
    /// The rules that reached no verdict. The finding of each says why.
    pub undecided: Vec<&'static str>,
    /// What the object's owner should be told, as no webhook has.
    pub events: Vec<Event>,
}

/// How far the audit of one resource has come.
pub struct Progress {
    pub resource: &'static Resource,
    pub done: usize,
    pub total: usize,
}

impl Audit {
    pub async fn run(
        cluster: &Cluster,
        pipeline: &Pipeline,
        config: &Config,
        report: impl Fn(Progress),
    ) -> anyhow::Result<Self> {
        let mut audit = Self::default();
        for (stored, checks) in plan(config) {
            let (resource, selection) = (stored.resource, stored.selection());
            let mut pages = pin!(cluster.pages_or_explain(resource, &selection));
            let mut done = 0;
            while let Some(page) = pages.try_next().await? {
                let total = done + page.objects.len() + page.remaining.unwrap_or(0);
                for (key, object) in page.objects {
                    audit.examine(pipeline, config, resource, key, &object, &checks).await;
                    done += 1;
                    report(Progress { resource, done, total });
                    // Most checks never wait, and this task also renews the leader's Lease.
                    tokio::task::yield_now().await;
                }
            }
            audit.examined += done;
        }
        for ((key, uid), findings) in addresses::shared(cluster, config).await? {
            let resource = CLUSTER_DEPLOYMENTS;
            let (undecided, events) = Default::default();
            audit.faulted.push(Faulted { resource, key, uid, findings, undecided, events });
        }
        audit.faulted.sort_by(|a, b| (a.resource, &a.key).cmp(&(b.resource, &b.key)));
        audit.faulted.dedup_by(|later, first| {
            let is_same = (later.resource, &later.key) == (first.resource, &first.key);
            if is_same {
                first.findings.append(&mut later.findings);
            }
            is_same
        });
        Ok(audit)
    }

    async fn examine(
        &mut self,
        pipeline: &Pipeline,
        config: &Config,
        resource: &'static Resource,
        key: Key,
        object: &RawValue,
        checks: &Checks,
    ) {
        let MetaOnly { metadata } = json::decode(object).unwrap_or_default();
        let tally = self.tallies.entry(key.namespace.clone()).or_default();
        let request = Request::create(resource, &key, object);
        let mut evaluation = pipeline.begin(&request, Instant::now() + PATIENCE);
        let (mut decision, mut undecided, mut events) = <(Decision, Vec<_>, Vec<_>)>::default();
        for &(rule, check) in checks {
            let mode = rule.mode(config, &key.namespace, None);
            if mode == Mode::Off || metadata.deletion_timestamp.is_some() {
                tally.skipped += 1;
                continue;
            }
            let verdict = evaluation.run(check).await.unwrap_or_else(|failure| {
                undecided.push(rule.name);
                Finding::warn("", format!("could not be checked: {failure}")).into()
            });
            if mode >= Mode::Warn {
                events.extend(event(rule, &verdict.findings));
            }
            let before = decision.findings.len();
            // A report is where a rule in audit mode is meant to be heard.
            decision.add(rule, mode.max(Mode::Warn), verdict);
            tally.passed += usize::from(decision.findings.len() == before);
        }
        let Decision { findings, .. } = decision;
        if !findings.is_empty() {
            self.faulted.push(Faulted {
                resource,
                key,
                uid: metadata.uid,
                findings,
                undecided,
                events,
            });
        }
    }

    pub fn findings(&self) -> impl Iterator<Item = &Reported> {
        self.faulted.iter().flat_map(|faulted| &faulted.findings)
    }
}

/// What to list, and for which rules. Nothing is listed for a rule that is off.
pub fn plan(config: &Config) -> BTreeMap<AuditScope, Checks> {
    let mut plan = BTreeMap::<_, Checks>::new();
    for &rule in RULES.iter().filter(|rule| rule.mode(config, "", None) != Mode::Off) {
        for &(stored, check) in rule.audits {
            plan.entry(stored).or_default().push((rule, check));
        }
    }
    plan
}

fn event(rule: &Rule, findings: &[Finding]) -> Option<Event> {
    let reason = rule.audit_event?;
    let denials = findings.iter().filter(|finding| finding.denies());
    let details: Vec<_> =
        denials.map(|finding| Reported::new(rule.name, finding).detail()).collect();
    (!details.is_empty()).then(|| Event::warning(reason, details.join(". ")))
}
