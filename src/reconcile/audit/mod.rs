//! The `audit` controller: audits the cluster on becoming leader and then at intervals, and
//! publishes the result as metrics, as Events, and as reports where their CRDs exist.

pub mod reports;

use std::collections::HashSet;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use futures::StreamExt;
use jiff::Timestamp;
use kube::api::{DeleteParams, Patch, PatchParams};
use kube::core::Status;
use parking_lot::Mutex;
use serde_json::Value;

use super::controller::{Controller, Dependencies, Requeue};
use super::manager::{LeaderGauge, Manager};
use crate::audit::{Audit, Faulted};
use crate::cluster::api::{self, FIELD_MANAGER};
use crate::cluster::{Backoff, Collection};
use crate::metrics::Gauges;
use crate::model::finding::Severity;
use crate::model::resource::Resource;
use crate::model::{Key, Selection};
use crate::rules::table::RULES;
use crate::snapshot::fingerprint;

const FIRST_RETRY: Duration = Duration::from_secs(5);

pub struct Auditor {
    manager: Arc<Manager>,
    findings: Gauges<2>,
    last_success: LeaderGauge,
    /// A fingerprint of each Event that the last audit called for.
    announced: Mutex<HashSet<u64>>,
}

impl Controller for Auditor {
    /// One pass reads every object that a rule audits.
    const TIME_LIMIT: Duration = Duration::from_hours(1);

    fn backoff(&self) -> Backoff {
        Backoff::new(FIRST_RETRY, self.interval())
    }

    async fn reconcile(&self, _: &Key, _: &mut Dependencies) -> anyhow::Result<Requeue> {
        let manager = &self.manager;
        let audit = Audit::run(&manager.cluster, &manager.pipeline, &manager.config, drop).await?;
        self.export(&audit);
        self.announce(&audit).await;
        for kind in reports::KINDS {
            self.publish(&audit, kind).await.with_context(|| format!("cannot write {kind}"))?;
        }
        self.last_success.0.set(Timestamp::now().as_second());
        Ok(Some(self.interval()))
    }
}

impl Auditor {
    pub fn new(manager: Arc<Manager>) -> Self {
        Self {
            findings: manager
                .metric("audit_findings", "Findings on stored objects, at the last audit"),
            last_success: LeaderGauge(
                manager.metric(
                    "audit_last_success_timestamp_seconds",
                    "When the last audit ended well",
                ),
            ),
            announced: Mutex::default(),
            manager,
        }
    }

    fn interval(&self) -> Duration {
        Duration::from_secs(self.manager.config.audit.interval_seconds.get().into())
    }

    fn export(&self, audit: &Audit) {
        for rule in RULES.iter().filter(|rule| !rule.audits.is_empty()) {
            for severity in [Severity::Deny, Severity::Warn] {
                let of_rule = audit.findings().filter(|reported| reported.rule == rule.name);
                let count =
                    of_rule.filter(|reported| reported.finding.severity == severity).count();
                self.findings
                    .get_or_create(&[("rule", rule.name), ("severity", severity.as_str())])
                    .set(count.try_into().unwrap_or(i64::MAX));
            }
        }
    }

    /// Each Event is published once, so that an audit that finds the same again writes nothing.
    async fn announce(&self, audit: &Audit) {
        let mut due = HashSet::new();
        for Faulted { resource, key, uid, events, .. } in &audit.faulted {
            for event in events {
                let identity = fingerprint((uid, event.reason, &event.note));
                due.insert(identity);
                if self.announced.lock().insert(identity) {
                    self.manager.pace().await;
                    self.manager.cluster.publish(resource.reference(key, uid), event.clone());
                }
            }
        }
        *self.announced.lock() = due;
    }

    async fn publish(&self, audit: &Audit, kind: &Resource) -> anyhow::Result<()> {
        let client = &self.manager.client;
        let ours = Selection { label: Some(reports::LABEL_SELECTOR), ..Selection::default() };
        let mut due = reports::plan(audit, kind);
        let (mut is_installed, mut outdated) = (false, Vec::new());
        let mut pages = pin!(Collection::new(client, &api::api_resource(kind), &ours).pages());
        while let Some(page) = pages.next().await {
            // The API server refuses before it looks, so this says nothing of whether the kind exists.
            if page.as_ref().is_err_and(|error| api::answered(error, Status::is_forbidden)) {
                tracing::warn!("Plimsoll may not list {kind}, so it writes none");
                return Ok(());
            }
            is_installed = true;
            for stored in page?.into_iter().filter(|stored| stored.key.name == reports::NAME) {
                let (namespace, stored) = (stored.key.namespace, stored.json.get());
                match due.get(&namespace) {
                    None => outdated.push(namespace),
                    Some(wanted) if reports::says_the_same(&stored.parse::<Value>()?, wanted) => {
                        due.remove(&namespace);
                    }
                    Some(_) => {}
                }
            }
        }
        if !is_installed {
            return Ok(());
        }

        // One namespace that refuses its report, as a terminating one does, holds up no other.
        let mut result = Ok(());
        let deletions = outdated.into_iter().map(|namespace| (namespace, None));
        let writes = due.into_iter().map(|(namespace, report)| (namespace, Some(report)));
        for (namespace, report) in deletions.chain(writes) {
            self.manager.pace().await;
            let api = api::dynamic(client, kind, &namespace);
            let written = if let Some(report) = report {
                let params = PatchParams::apply(FIELD_MANAGER).force();
                api.patch(reports::NAME, &params, &Patch::Apply(report)).await.map(drop)
            } else {
                api.delete(reports::NAME, &DeleteParams::default()).await.map(drop)
            };
            result = result.and(api::unless_not_found(written).map(drop));
        }
        Ok(result?)
    }
}

/// A former leader exports nothing stale.
impl Drop for Auditor {
    fn drop(&mut self) {
        self.findings.clear();
    }
}
