//! An audit as reports: one for each namespace with findings, and one for the cluster.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use crate::admission::Reported;
use crate::audit::{Audit, Faulted, Tally};
use crate::model::resource::Resource;

/// The Policy working group's, and those of OpenReports, which succeeds it with the same fields.
pub const KINDS: [&Resource; 4] = [
    &Resource::namespaced("wgpolicyk8s.io", "v1alpha2", "PolicyReport", "policyreports"),
    &Resource::cluster("wgpolicyk8s.io", "v1alpha2", "ClusterPolicyReport", "clusterpolicyreports"),
    &Resource::namespaced("openreports.io", "v1alpha1", "Report", "reports"),
    &Resource::cluster("openreports.io", "v1alpha1", "ClusterReport", "clusterreports"),
];

/// The name of every report, and the source of its results.
pub const NAME: &str = "plimsoll";
const MANAGED_BY: &str = "app.kubernetes.io/managed-by";
pub const LABEL_SELECTOR: &str = "app.kubernetes.io/managed-by=plimsoll";

/// Keeps a report within etcd's 1.5 MiB. Its summary counts every finding all the same.
const MAX_RESULTS: usize = 500;

/// The reports of one kind, by namespace. They hold no time, so an audit that finds
/// the same again changes nothing.
pub fn plan(audit: &Audit, kind: &Resource) -> BTreeMap<String, Value> {
    let mut by_namespace = BTreeMap::<_, Vec<_>>::new();
    for object in audit.faulted.iter().filter(|found| found.resource.namespaced == kind.namespaced)
    {
        let findings = object.findings.iter().map(|reported| (object, reported));
        by_namespace.entry(object.key.namespace.clone()).or_default().extend(findings);
    }
    let reports = by_namespace.into_iter().map(|(namespace, found)| {
        let tally = audit.tallies.get(&namespace).copied().unwrap_or_default();
        (namespace, report(kind, found, tally))
    });
    reports.collect()
}

pub fn says_the_same(stored: &Value, wanted: &Value) -> bool {
    ["results", "summary"].iter().all(|part| stored.get(part) == wanted.get(part))
}

fn report(kind: &Resource, mut found: Vec<(&Faulted, &Reported)>, tally: Tally) -> Value {
    found.sort_by_key(|(_, reported)| !reported.finding.denies());
    let count = |wanted| found.iter().filter(|(object, it)| outcome(object, it) == wanted).count();
    let results = found.iter().take(MAX_RESULTS).map(|(object, reported)| result(object, reported));
    json!({
        "apiVersion": kind.api_version(),
        "kind": kind.kind,
        "metadata": {"name": NAME, "labels": {MANAGED_BY: NAME}},
        "summary": {
            "pass": tally.passed,
            "fail": count("fail"),
            "warn": count("warn"),
            "error": count("error"),
            "skip": tally.skipped,
        },
        "results": results.collect::<Value>(),
    })
}

fn outcome(object: &Faulted, reported: &Reported) -> &'static str {
    if object.undecided.contains(&reported.rule) {
        "error"
    } else if reported.finding.denies() {
        "fail"
    } else {
        "warn"
    }
}

fn result(object: &Faulted, reported: &Reported) -> Value {
    json!({
        "source": NAME,
        "policy": reported.rule,
        "result": outcome(object, reported),
        "message": reported.detail(),
        "resources": [{
            "apiVersion": object.resource.api_version(),
            "kind": object.resource.kind,
            "namespace": object.key.namespace,
            "name": object.key.name,
            "uid": object.uid,
        }],
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::Key;
    use crate::model::finding::Finding;
    use crate::model::resource::CLAIMS;

    #[test]
    fn a_full_report_keeps_its_failures_and_counts_the_rest() {
        let faulted = |finding: Finding| Faulted {
            resource: CLAIMS,
            key: Key::new("shop", "data"),
            uid: String::new(),
            findings: vec![Reported::new("rule", &finding)],
            undecided: Vec::from_iter((finding.message == "unchecked").then_some("rule")),
            events: Vec::new(),
        };
        let findings = std::iter::repeat_n(Finding::warn("", "hm"), MAX_RESULTS);
        let findings =
            findings.chain([Finding::deny("spec", "no"), Finding::warn("", "unchecked")]);
        let tallies = [("shop".to_owned(), Tally { passed: 7, skipped: 2 })].into();
        let audit = Audit { examined: 0, faulted: findings.map(faulted).collect(), tallies };

        let report = &plan(&audit, KINDS[0])["shop"];
        assert_eq!(
            report["summary"],
            json!({"pass": 7, "fail": 1, "warn": MAX_RESULTS, "error": 1, "skip": 2})
        );
        assert_eq!(report["results"].as_array().unwrap().len(), MAX_RESULTS);
        assert_eq!(report["results"][0]["message"], "spec: no");
        assert!(plan(&audit, KINDS[1]).is_empty());
    }
}
