//! The dashboard, the alerts and the reference, against the metrics that are really served.

use std::collections::{BTreeMap, BTreeSet};

use regex_lite::Regex;
use serde_json::{Value, json};

use super::demotes;
use crate::capacity::manifests::{self, claim, driver, pool};
use crate::harness::{
    Cluster, NAMESPACE, documents, elements, eventually, in_repository, read, send, stream,
};
use crate::storage_classes::class;

/// Each metric's name, and the names of its labels.
type Series = BTreeMap<String, BTreeSet<String>>;

fn captures(pattern: &str, text: &str) -> BTreeSet<String> {
    let pattern = Regex::new(pattern).unwrap();
    pattern.captures_iter(text).map(|found| found[1].to_owned()).collect()
}

fn served(scrape: &str) -> Series {
    let samples = scrape.lines().filter(|line| !line.starts_with('#'));
    let series = |line: &str| {
        (line.split(['{', ' ']).next().unwrap().to_owned(), captures(r#"(\w+)=""#, line))
    };
    samples.map(series).collect()
}

/// The rows of the tables in docs/reference/metrics.md, with a histogram as its three series.
fn documented() -> Series {
    let mut series = Series::new();
    for row in read(in_repository("docs/reference/metrics.md")).lines() {
        let cells: Vec<_> = row.split('|').map(str::trim).collect();
        let ["", names, kind, labels, ..] = cells[..] else { continue };
        for name in captures(r"`(plimsoll_\w+)`", names) {
            let mut labels = captures(r"`(\w+)`", labels);
            if kind == "histogram" {
                series.extend(["_sum", "_count"].map(|end| (name.clone() + end, labels.clone())));
                labels.insert("le".to_owned());
                series.insert(name + "_bucket", labels);
            } else {
                series.insert(name, labels);
            }
        }
    }
    series
}

/// Each PromQL expression, with the text that shows its result.
fn queries() -> Vec<(String, String)> {
    let file =
        |name| documents(&read(in_repository("deploy/chart/monitoring").join(name))).remove(0);
    let (alerts, dashboard) = (file("alerts.yaml"), file("dashboard.json"));
    let alerts = elements(&alerts["groups"]).iter().flat_map(|group| elements(&group["rules"]));
    let targets =
        elements(&dashboard["panels"]).iter().flat_map(|panel| elements(&panel["targets"]));
    let query = |query: &Value, text: &str| {
        (query["expr"].as_str().unwrap().to_owned(), query[text].to_string())
    };
    let alerts = alerts.map(|alert| query(alert, "annotations"));
    alerts.chain(targets.map(|target| query(target, "legendFormat"))).collect()
}

#[test]
fn the_reference_the_dashboard_and_the_alerts_match_what_is_served() {
    let cluster = Cluster::start();
    cluster.add_node("a", &[]);
    cluster.apply(stream(&[
        class("standard", true),
        driver(),
        manifests::class("local"),
        pool("local", "a", 100),
        claim("stray", "absent", 1),
        json!({
            "apiVersion": "coordination.k8s.io/v1",
            "kind": "Lease",
            "metadata": {
                "name": "pool-garbled",
                "namespace": NAMESPACE,
                "labels": {"plimsoll.dev/reservation": "true"},
                "annotations": {"plimsoll.dev/reservation": "["},
            },
        }),
    ]));
    let release = cluster.install("{replicas: 1, capacity: {poolMetrics: true}}").start();

    // A counter with labels has no series until it has counted something.
    assert_eq!(demotes(&cluster), Ok(true));
    let client = release.client_builder().build().unwrap();
    let url = release.url(&format!("/token/{}/mutate", release.secret("token")));
    let mut unreadable = documents(&read(in_repository("examples/review.json"))).remove(0);
    unreadable["request"]["object"] = 7.into();
    for review in [json!({}), unreadable] {
        send(client.post(&url).json(&review)).unwrap();
    }
    cluster.restart_api_server();

    let documented = documented();
    let scrape = || served(&release.replicas[0].metrics().0);
    let differences = || {
        let served = scrape();
        let names = served.keys().chain(documented.keys());
        names.filter(|name| served.get(*name) != documented.get(*name)).cloned().collect()
    };
    eventually(
        "docs/reference/metrics.md lists what is served",
        differences,
        Vec::<String>::is_empty,
    );

    let queries = queries();
    assert!(!queries.is_empty());
    for (query, text) in queries {
        let names = captures(r"(plimsoll_\w+)", &query);
        assert!(!names.is_empty(), "{query}");
        let grouped: BTreeSet<_> = captures(r"by \((.*?)\)", &query)
            .iter()
            .flat_map(|list| captures(r"(\w+)", list))
            .collect();
        let used = &grouped | &captures(r#"(\w+)[=!]~?""#, &query);
        for name in names {
            assert!(documented.get(&name).is_some_and(|labels| used.is_subset(labels)), "{query}");
        }
        let shown = captures(r"\{\{(?: \$labels\.)?(\w+) ?\}\}", &text);
        assert!(shown.is_subset(&grouped), "{text} shows a label that {query} drops");
    }
}
