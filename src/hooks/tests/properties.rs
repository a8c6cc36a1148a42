//! What holds for any workload in any cluster.

use proptest::prelude::*;
use proptest::sample::select;
use serde_json::{Value, json};

use super::{refreshed, source};
use crate::admission::testing::{Bench, seeded};

const TEXTS: &[&str] =
    &["plain", "${A}", "-x=${A}/${B}", "${LOG_LEVEL}", "${HOME}", "${", "é\"~/${B}"];

/// An object of the entries that are present.
fn present<const N: usize>(entries: [(&str, Option<Value>); N]) -> Value {
    entries.into_iter().filter_map(|(key, value)| Some((key, value?))).collect()
}

fn maybe(value: impl Strategy<Value = Value>) -> impl Strategy<Value = Option<Value>> {
    prop::option::weighted(0.7, value)
}

fn list(item: impl Strategy<Value = Value>) -> impl Strategy<Value = Option<Value>> {
    maybe(prop::collection::vec(item, 0..4).prop_map(Value::from))
}

fn one_of(texts: &'static [&'static str]) -> impl Strategy<Value = Value> {
    select(texts).prop_map(Value::from)
}

fn container(name: &'static str) -> impl Strategy<Value = Value> {
    let variable = (one_of(&["X", "HTTP_PROXY", "a/b"]), one_of(TEXTS))
        .prop_map(|(name, value)| json!({"name": name, "value": value}));
    let mount = one_of(&["/data", "/etc/pki/ca-trust/extracted/pem/"])
        .prop_map(|path| json!({"name": "own", "mountPath": path}));
    (list(one_of(TEXTS)), list(variable), list(mount)).prop_map(move |(args, env, mounts)| {
        let unknown = Some(json!({"deep": [1.5, null, {"x": false}]}));
        present([
            ("name", Some(name.into())),
            ("args", args),
            ("env", env),
            ("volumeMounts", mounts),
            ("fromTheFuture", unknown),
        ])
    })
}

fn workload() -> impl Strategy<Value = Value> {
    let containers = || maybe(one_of(&["one", "one, two", "two,absent"]));
    let annotations = (
        containers(),
        containers(),
        maybe(one_of(&["ca"])),
        maybe(one_of(&["cloud"])),
        maybe(one_of(&["topology"])),
    );
    let annotations = annotations.prop_map(|(proxy, mounts, ca, secrets, replicas)| {
        present([
            ("config.openshift.io/inject-proxy", proxy),
            ("config.openshift.io/inject-proxy-cabundle", mounts),
            ("plimsoll.dev/ca-bundle", ca),
            ("plimsoll.dev/roll-on-secrets", secrets),
            ("plimsoll.dev/replicas", replicas),
        ])
    });
    let metadata = one_of(TEXTS).prop_map(|text| json!({"annotations": {"a/b~c": text}}));
    let selector = Just(json!({"node-role.kubernetes.io/master": "", "disk": "${A}"}));
    let pod =
        (container("one"), container("two"), maybe(selector), list(Just(json!({"name": "own"}))));
    (maybe(annotations), maybe(metadata), pod, one_of(&["Deployment", "DaemonSet", "StatefulSet"])).prop_map(|(annotations, metadata, pod, kind)| {
        let (one, two, selector, volumes) = pod;
        let pod = present([("initContainers", Some(json!([one]))), ("containers", Some(json!([two]))), ("nodeSelector", selector), ("volumes", volumes)]);
        let labels = Some(json!({"plimsoll.dev/hooks": "true"}));
        json!({
            "apiVersion": "apps/v1",
            "kind": kind,
            "metadata": present([("namespace", Some("csi".into())), ("labels", labels), ("annotations", annotations)]),
            "spec": {"template": present([("metadata", metadata), ("spec", Some(pod))])},
        })
    })
}

/// A configuration and the cluster's objects.
fn world() -> impl Strategy<Value = (String, Vec<Value>)> {
    let url = || one_of(&["", "http://one", "http://${A}"]);
    let topology = one_of(&["External", "HighlyAvailable", "SingleReplica"]);
    let sources = (select(&["ca-bundle.crt", "other"][..]), one_of(&["YQ==", "Yg=="]));
    (one_of(&["", "2", "${B}"]), one_of(&["2", "b"]), url(), url(), topology, sources).prop_map(
        |(a, b, http, https, topology, (ca_key, secret))| {
            let cluster =
                json!({"topology": topology, "proxy": {"httpProxy": http, "httpsProxy": https}});
            let state = vec![
                source("ConfigMap", "ca", &json!({ca_key: "x"})),
                source("Secret", "cloud", &json!({"key": secret})),
            ];
            (json!({"variables": {"A": a, "B": b}, "cluster": cluster}).to_string(), state)
        },
    )
}

/// As the API server compares objects: empty is the same as absent.
fn pruned(value: &Value) -> Value {
    let is_empty = |value: &Value| {
        value.as_array().is_some_and(Vec::is_empty)
            || value.as_object().is_some_and(serde_json::Map::is_empty)
    };
    match value {
        Value::Object(map) => map
            .iter()
            .map(|(key, value)| (key, pruned(value)))
            .filter(|(_, value)| !is_empty(value))
            .collect(),
        Value::Array(items) => items.iter().map(pruned).collect(),
        scalar => scalar.clone(),
    }
}

proptest! {
    #![proptest_config(seeded(256))]

    #[test]
    fn a_patch_applies_once_and_keeps_unknown_fields(sent in workload(), (config, state) in world()) {
        let bench = Bench::new(&config, &state);
        let stored = bench.create(&sent).object;
        let unknown = "/spec/template/spec/containers/0/fromTheFuture";
        prop_assert_eq!(stored.pointer(unknown), sent.pointer(unknown));
        prop_assert!(!bench.create(&stored).patched);
        prop_assert!(!bench.update(&stored, &stored).patched);
        prop_assert_eq!(&bench.update(&stored, &sent).object, &stored);
    }

    #[test]
    fn following_a_change_ends_where_a_fresh_rendering_does(sent in workload(), before in world(), after in world()) {
        let stored = Bench::new(&before.0, &before.1).create(&sent).object;
        let bench = Bench::new(&after.0, &after.1);
        prop_assert_eq!(pruned(&refreshed(&after.0, &after.1, &stored)), pruned(&bench.create(&sent).object));
    }
}
