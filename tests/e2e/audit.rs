//! What gets in while Plimsoll is down is reported on its return.

use std::time::Duration;

use serde_json::{Value, json};

use crate::capacity::manifests::{claim, with};
use crate::harness::{Cluster, assert_mentions, elements, eventually, fixture, wait_until};
use crate::storage_classes::class;

const REPORTS: &str = "/apis/wgpolicyk8s.io/v1alpha2/policyreports";
const CLUSTER_REPORTS: &str = "/apis/wgpolicyk8s.io/v1alpha2/clusterpolicyreports";

/// `NAME POLICY RESULT` for each result of each report.
fn results(cluster: &Cluster, path: &str) -> Vec<String> {
    let reports = cluster.fetch(path);
    let results =
        elements(&reports["items"]).iter().flat_map(|report| elements(&report["results"]));
    let line =
        |it: &Value| format!("{} {} {}", it["resources"][0]["name"], it["policy"], it["result"]);
    results.map(|result| line(result).replace('"', "")).collect()
}

#[test]
fn what_got_in_is_counted_then_reported_once_the_crds_exist_and_forgotten_when_mended() {
    let cluster = Cluster::start();
    let mut plimsoll =
        cluster.plimsoll("{audit: {intervalSeconds: 1}, rules: {claim-class: enforce}}");
    cluster.apply(class("first", true));
    cluster.apply(class("own", false));
    cluster.kubectl("annotate namespace default plimsoll.dev/default-storage-class=own").succeeds();

    plimsoll.replicas[0].terminate();
    cluster.apply(class("second", true));
    cluster.apply(claim("typo", "frist", 1));
    cluster.apply(with(claim("unnamed", "", 1), &json!({"spec": {"storageClassName": null}})));
    plimsoll.restart();

    let counted = |rule, severity| {
        plimsoll.metric("plimsoll_audit_findings", &[("rule", rule), ("severity", severity)])
    };
    eventually("both defaults are counted", || counted("default-class", "warn"), |n| *n == 2);
    assert_eq!(counted("claim-class", "deny"), 1);
    wait_until("the pass has ended well with no CRD", || {
        plimsoll.metric("plimsoll_audit_last_success_timestamp_seconds", &[]) > 0
    });
    let printed = cluster.run_plimsoll("audit").succeeds().stdout;
    assert_mentions(
        &printed,
        &["PersistentVolumeClaim default/typo", "did you mean", "4 with findings"],
    );

    let installed = cluster.kubectl("create configmap plimsoll -n plimsoll-system");
    installed.arg("--from-literal=config.yaml=rules: {claim-class: enforce}").succeeds();
    assert_mentions(&cluster.run_plimsoll("audit").exits_with(1).stdout, &["deny claim-class"]);

    cluster.apply_crds(&fixture("policy-reports.yaml"));
    let expected = ["typo claim-class fail", "unnamed namespace-default-class warn"];
    eventually("the claims are reported", || results(&cluster, REPORTS), |seen| *seen == expected);
    let expected = ["first default-class warn", "second default-class warn"];
    eventually("the classes are", || results(&cluster, CLUSTER_REPORTS), |seen| *seen == expected);
    let summary = json!({"pass": 6, "fail": 1, "warn": 1, "error": 0, "skip": 0});
    assert_eq!(cluster.get("policyreport plimsoll")["summary"], summary);

    let renames = [
        ("wgpolicyk8s.io", "openreports.io"),
        ("v1alpha2", "v1alpha1"),
        ("Policy", ""),
        ("policyreports", "reports"),
    ];
    let open = |text: &str| {
        renames.iter().fold(text.to_owned(), |text, (old, new)| text.replace(old, new))
    };
    cluster.apply_crds(&open(&fixture("policy-reports.yaml")));
    for path in [REPORTS, CLUSTER_REPORTS] {
        let expected = results(&cluster, path);
        eventually(
            "OpenReports has the same",
            || results(&cluster, &open(path)),
            |seen| *seen == expected,
        );
    }
    assert_eq!(cluster.get("report plimsoll")["summary"], summary);
    let events = || cluster.fetch("/api/v1/namespaces/default/events").to_string();
    eventually("the two defaults have their Event", events, |seen| {
        seen.contains("SeveralDefaults")
    });
    cluster.assert_plimsoll_rests(Duration::from_secs(3));

    cluster.apply(class("second", false));
    cluster.kubectl("delete pvc typo --wait=false").succeeds();
    wait_until("the cluster's report is gone", || !cluster.exists("clusterpolicyreport plimsoll"));
    eventually("one claim is left", || results(&cluster, REPORTS), |seen| seen.len() == 1);
}

#[test]
fn roles_that_know_nothing_of_openreports_still_get_their_audit_and_policy_reports() {
    let cluster = Cluster::start();
    cluster.apply_crds(&fixture("policy-reports.yaml"));
    cluster.apply(claim("typo", "absent", 1));
    let plimsoll = cluster.plimsoll_with("audit: {intervalSeconds: 1}").lacking_rights();
    for mut role in cluster.list("clusterroles -l app.kubernetes.io/name=plimsoll") {
        let rules = role["rules"].as_array_mut().unwrap();
        rules.retain(|rule| rule["apiGroups"] != json!(["openreports.io"]));
        cluster.kubectl("replace").manifest(role).succeeds();
    }
    let plimsoll = plimsoll.start_unregistered();

    wait_until("it is logged", || plimsoll.log().contains("may not list reports.openreports.io"));
    wait_until("the audit has ended well", || {
        plimsoll.metric("plimsoll_audit_last_success_timestamp_seconds", &[]) > 0
    });
    assert_eq!(results(&cluster, REPORTS), ["typo claim-class warn"]);
}
