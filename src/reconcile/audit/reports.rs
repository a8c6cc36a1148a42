//! An audit as PolicyReports: one for each namespace with findings, and one for the cluster.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use crate::admission::Reported;
use crate::audit::{Audit, Faulted};
use crate::model::resource::Resource;

const GROUP: &str = "wgpolicyk8s.io";
pub const NAMESPACED: &Resource =
    &Resource::namespaced(GROUP, "v1alpha2", "PolicyReport", "policyreports");
pub const CLUSTER_WIDE: &Resource =
    &Resource::cluster(GROUP, "v1alpha2", "ClusterPolicyReport", "clusterpolicyreports");

/// The name of every report, and the source of its results.
pub const NAME: &str = "plimsoll";
const MANAGED_BY: &str = "app.kubernetes.io/managed-by";
pub const LABEL_SELECTOR: &str = "app.kubernetes.io/managed-by=plimsoll";

/// Keeps a report within etcd's 1.5 MiB. Its summary counts every finding all the same.
const MAX_RESULTS: usize = 500;

/// The reports of one of the two kinds, by namespace. They hold no time, so an audit that finds
/// the same again changes nothing.
pub fn plan(audit: &Audit, kind: &Resource) -> BTreeMap<String, Value> {
    let mut by_namespace = BTreeMap::<_, Vec<_>>::new();
    for object in audit.faulted.iter().filter(|found| found.resource.namespaced == kind.namespaced)
    {
        let findings = object.findings.iter().map(|reported| (object, reported));
        by_namespace.entry(object.key.namespace.clone()).or_default().extend(findings);
    }
    by_namespace.into_iter().map(|(namespace, found)| (namespace, report(kind, found))).collect()
}

pub fn says_the_same(stored: &Value, wanted: &Value) -> bool {
    ["results", "summary"].iter().all(|part| stored.get(part) == wanted.get(part))
}

fn report(kind: &Resource, mut found: Vec<(&Faulted, &Reported)>) -> Value {
    found.sort_by_key(|(_, reported)| !reported.finding.denies());
    let fail = found.partition_point(|(_, reported)| reported.finding.denies());
    let results = found.iter().take(MAX_RESULTS).map(|(object, reported)| result(object, reported));
    json!({
        "apiVersion": kind.api_version(),
        "kind": kind.kind,
        "metadata": {"name": NAME, "labels": {MANAGED_BY: NAME}},
        "summary": {"fail": fail, "warn": found.len() - fail},
        "results": results.collect::<Value>(),
    })
}

fn result(object: &Faulted, reported: &Reported) -> Value {
    json!({
        "source": NAME,
        "policy": reported.rule,
        "result": if reported.finding.denies() { "fail" } else { "warn" },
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
            events: Vec::new(),
        };
        let findings = std::iter::repeat_n(Finding::warn("", "hm"), MAX_RESULTS);
        let findings = findings.chain([Finding::deny("spec", "no")]);
        let audit = Audit { examined: 0, faulted: findings.map(faulted).collect() };

        let report = &plan(&audit, NAMESPACED)["shop"];
        assert_eq!(report["summary"], json!({"fail": 1, "warn": MAX_RESULTS}));
        assert_eq!(report["results"].as_array().unwrap().len(), MAX_RESULTS);
        assert_eq!(report["results"][0]["message"], "spec: no");
        assert!(plan(&audit, CLUSTER_WIDE).is_empty());
    }
}
