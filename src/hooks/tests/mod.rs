//! The hooks, driven through the pipeline as the API server drives them.

mod properties;

use serde_json::{Value, json};

use super::RECORD;
use crate::admission::testing::Bench;
use crate::model::Key;

const CONTAINER: &str = "/spec/template/spec/containers/0";
const SECRET_HASH: &str = "operator.openshift.io/dep-csi.cloud.secret";
const PROXIED: &str = "cluster: {proxy: {httpProxy: 'http://me:hunter2@proxy', noProxy: .svc}}";

fn deployment(annotations: &Value, container: &Value) -> Value {
    let mut driver = json!({"name": "driver", "image": "driver:v1"});
    json_patch::merge(&mut driver, container);
    json!({
        "apiVersion": "apps/v1",
        "kind": "Deployment",
        "metadata": {"name": "controller", "namespace": "csi", "labels": {"plimsoll.dev/hooks": "true"}, "annotations": annotations},
        "spec": {"replicas": 1, "template": {"spec": {"containers": [driver]}}},
    })
}

fn source(kind: &str, name: &str, data: &Value) -> Value {
    json!({"apiVersion": "v1", "kind": kind, "metadata": {"name": name, "namespace": "csi"}, "data": data})
}

fn driver<'a>(workload: &'a mut Value, field: &str) -> &'a mut Value {
    &mut workload.pointer_mut(CONTAINER).unwrap()[field]
}

/// What the controller's empty patch makes of a stored workload.
fn refreshed(config: &str, state: &[Value], stored: &Value) -> Value {
    Bench::new(config, state).update(stored, stored).object
}

#[test]
fn a_value_is_text_and_is_not_scanned_again() {
    let bench = Bench::new(r#"variables: {A: '", "x": ${B}', B: b}"#, &[]);
    let mut stored = bench
        .create(&deployment(&json!({}), &json!({"args": ["${A} ${HOME} ${pvc.name} $(B) $${B}"]})))
        .object;
    assert!(!bench.update(&stored, &stored).patched);
    assert_eq!(driver(&mut stored, "args")[0], r#"", "x": ${B} ${HOME} ${pvc.name} $(B) $b"#);
}

#[test]
fn a_workloads_own_variables_win_over_the_configuration_and_the_built_ins() {
    let bench = Bench::new(
        "variables: {A: config, LOG_LEVEL: 9}",
        &[source("ConfigMap", "own", &json!({"A": "own"}))],
    );
    let sent = deployment(
        &json!({"plimsoll.dev/variables": "own"}),
        &json!({"args": ["${A}", "${LOG_LEVEL}", "${TLS_MIN_VERSION}"]}),
    );
    assert_eq!(
        *driver(&mut bench.create(&sent).object, "args"),
        json!(["own", "9", "VersionTLS12"])
    );
}

#[test]
fn large_variables_are_not_kept_and_still_render() {
    let many: Value = (0..1000).map(|n| (format!("V{n}"), "")).chain([("A".into(), "a")]).collect();
    let sent = deployment(&json!({"plimsoll.dev/variables": "own"}), &json!({"args": ["${A}"]}));
    for (data, is_kept) in [
        (json!({"A": "a"}), true),
        (json!({"A": "a", "B": "b".repeat(9000)}), false),
        (many, false),
    ] {
        let bench = Bench::new("", &[source("ConfigMap", "own", &data)]);
        let kept = bench.cluster.snapshot().config_maps[&Key::new("csi", "own")].clone();
        assert_eq!(kept.variables.is_some(), is_kept);
        assert_eq!(*driver(&mut bench.create(&sent).object, "args"), json!(["a"]));
    }
}

#[test]
fn a_workload_rolls_on_the_hash_of_a_large_config_map_whether_watched_or_fetched() {
    let state = |fill: &str| [source("ConfigMap", "big", &json!({"A": fill.repeat(9000)}))];
    let sent = deployment(&json!({"plimsoll.dev/roll-on-configmaps": "big"}), &json!({}));
    let created = |fill| Bench::new("", &state(fill)).create(&sent).object;
    assert_ne!(created("a"), created("b"));
    assert_eq!(refreshed("", &state("b"), &created("a")), created("b"));
}

#[test]
fn a_rendered_argument_follows_its_variable_when_it_moves_but_not_once_edited() {
    let stored = Bench::new("variables: {N: 2}", &[])
        .create(&deployment(&json!({}), &json!({"args": ["2", "${N}", "-v=${N}"]})))
        .object;
    let after = |args: Value| {
        let mut edited = stored.clone();
        *driver(&mut edited, "args") = args;
        driver(&mut refreshed("variables: {N: 7}", &[], &edited), "args").clone()
    };
    assert_eq!(after(json!(["2", "2", "-v=2"])), json!(["2", "7", "-v=7"]));
    assert_eq!(after(json!(["2", "2", "new", "-v=2"])), json!(["2", "7", "new", "-v=7"]));
    assert_eq!(after(json!(["2", "5", "-v=2"])), json!(["2", "5", "-v=7"]));
}

#[test]
fn a_variable_that_goes_away_leaves_its_last_value() {
    let stored = Bench::new("variables: {I: a}", &[])
        .create(&deployment(&json!({}), &json!({"image": "${I}"})))
        .object;
    assert!(
        !Bench::new("", &[]).update(&stored, &stored).warned("${I} no longer has a value").patched
    );
}

#[test]
fn the_proxy_comes_and_goes_and_a_users_variable_wins() {
    let own = json!({"name": "NO_PROXY", "value": "mine"});
    let sent = deployment(
        &json!({"config.openshift.io/inject-proxy": "driver, drivr"}),
        &json!({"env": [own]}),
    );
    let admitted = Bench::new(PROXIED, &[]).create(&sent);
    let mut stored =
        admitted.warned(r#"no container "drivr"; did you mean "driver"?"#).object.clone();
    assert_eq!(
        *driver(&mut stored, "env"),
        json!([own, {"name": "HTTP_PROXY", "value": "http://me:hunter2@proxy"}])
    );
    assert!(!stored["metadata"].to_string().contains("hunter2"));
    assert_eq!(refreshed("", &[], &stored), sent);
}

#[test]
fn a_hash_and_a_ca_bundle_outlast_their_source_even_through_a_replace() {
    let annotations = json!({"plimsoll.dev/roll-on-secrets": "cloud", "plimsoll.dev/ca-bundle": "ca", "config.openshift.io/inject-proxy-cabundle": "driver"});
    let sent = deployment(&annotations, &json!({}));
    let state = [
        source("Secret", "cloud", &json!({"a": "Yg=="})),
        source("ConfigMap", "ca", &json!({"ca-bundle.crt": "x"})),
    ];
    let mut stored = Bench::new("", &state).create(&sent).object;
    assert_eq!(stored["spec"]["template"]["metadata"]["annotations"][SECRET_HASH], "L8Bn_A==");
    assert_eq!(Bench::new("", &[]).update(&stored, &sent).object, stored);
    assert_eq!(
        driver(&mut stored, "volumeMounts")[0]["mountPath"],
        "/etc/pki/ca-trust/extracted/pem"
    );
}

#[test]
fn a_change_of_binary_data_changes_the_hash() {
    let sent = deployment(&json!({"plimsoll.dev/roll-on-configmaps": "blob"}), &json!({}));
    let rendered = |bytes: &str| {
        let mut blob = source("ConfigMap", "blob", &Value::Null);
        blob["binaryData"] = json!({"key": bytes});
        Bench::new("", &[blob]).create(&sent).object
    };
    assert_ne!(rendered("AA=="), rendered("AQ=="));
}

#[test]
fn the_node_selector_is_restored_when_the_control_plane_has_nodes_again() {
    let mut sent = deployment(&json!({}), &json!({}));
    sent["spec"]["template"]["spec"]["nodeSelector"] =
        json!({"node-role.kubernetes.io/master": "", "disk": "ssd"});
    let node = |labels: Value| json!({"apiVersion": "v1", "kind": "Node", "metadata": {"name": "n", "labels": labels}});
    let stored = Bench::new("", &[node(json!({}))]).create(&sent).object;
    assert_eq!(stored["spec"]["template"]["spec"]["nodeSelector"], json!({"disk": "ssd"}));
    assert_eq!(refreshed("", &[], &stored), stored);
    assert_eq!(
        refreshed("", &[node(json!({"node-role.kubernetes.io/control-plane": ""}))], &stored),
        sent
    );
}

#[test]
fn replicas_follow_the_topology_until_someone_scales() {
    let available = "cluster: {topology: HighlyAvailable}";
    let mut stored = Bench::new(available, &[])
        .create(&deployment(&json!({"plimsoll.dev/replicas": "topology"}), &json!({})))
        .object;
    assert_eq!(stored["spec"]["replicas"], 2);
    assert_eq!(
        refreshed("cluster: {topology: SingleReplica}", &[], &stored)["spec"]["replicas"],
        1
    );
    stored["spec"]["replicas"] = json!(0);
    assert_eq!(refreshed(available, &[], &stored), stored);
}

#[test]
fn a_rollback_is_told_what_it_cannot_revert() {
    let old = Bench::new("variables: {I: v1}", &[])
        .create(&deployment(&json!({}), &json!({"image": "${I}"})))
        .object;
    let bench = Bench::new("variables: {I: v2}", &[]);
    let current = bench.update(&old, &old).silent().object.clone();
    assert_eq!(bench.update(&current, &old).warned("to go back, change ${I}").object, current);
}

#[test]
fn a_forged_or_broken_record_harms_nothing() {
    let clean = deployment(&json!({"mine": "x"}), &json!({"env": [{"name": "PATH", "value": ""}]}));
    let forged = json!({"v": 1, "hashes": {"mine": "x"}, "env": {"driver": {"PATH": 0x811c_9dc5_u32}}, "nodeSelector": {"a": "b"}, "text": [{"at": "/spec", "was": "${LOG_LEVEL}", "is": 0}]});
    for record in [forged.to_string(), "{".to_owned()] {
        let mut sent = clean.clone();
        sent["metadata"]["annotations"][RECORD] = record.into();
        assert_eq!(
            Bench::new("cluster: {topology: SingleReplica}", &[]).create(&sent).object,
            clean
        );
    }
}

#[test]
fn a_first_version_record_is_still_read() {
    let record =
        r#"{"v":1,"text":[{"at":"/spec/containers/driver/image","was":"${I}","is":84696446}]}"#;
    let stored = deployment(&json!({RECORD: record}), &json!({"image": "a"}));
    assert_eq!(*driver(&mut refreshed("variables: {I: b}", &[], &stored), "image"), "b");
}

#[test]
fn values_that_would_blow_up_the_object_are_refused() {
    let bench = Bench::new(&format!("variables: {{BIG: {}}}", "x".repeat(1 << 16)), &[]);
    bench
        .create(&deployment(&json!({}), &json!({"args": ["${BIG}".repeat(100)]})))
        .denied("more than 3 MiB");
    bench
        .create(&deployment(&json!({}), &json!({"args": vec!["${LOG_LEVEL}"; 1001]})))
        .denied("more than 1000 strings");
}

#[test]
fn an_unresolved_placeholder_is_denied_whatever_the_mode_but_only_when_new() {
    let sent = deployment(&json!({}), &json!({"image": "${MISSING}"}));
    for config in ["", "mode: off", "hookNamespaces: [elsewhere]", "exempt: {namespaces: [csi]}"] {
        Bench::new(config, &[])
            .create(&sent)
            .denied("containers[0].image: ${MISSING} has no value");
    }
    Bench::new("", &[])
        .create(&deployment(&json!({}), &json!({"args": ["${CLUSTER_ID}"]})))
        .denied("${CLUSTER_ID} has no value");
    Bench::new("", &[]).update(&sent, &sent).warned("${MISSING} has no value");
}

#[test]
fn a_terminating_workload_is_left_alone_but_a_claim_to_be_one_is_not_believed() {
    let mut sent =
        deployment(&json!({}), &json!({"image": "${MISSING}", "args": ["${LOG_LEVEL}"]}));
    sent["metadata"]["deletionTimestamp"] = json!("2026-01-01T00:00:00Z");
    assert!(!Bench::new("", &[]).update(&sent, &sent).silent().patched);
    Bench::new("", &[]).create(&sent).denied("${MISSING} has no value");
}

#[test]
fn a_host_port_is_a_problem_only_for_a_deployment_that_can_surge() {
    let mut sent =
        deployment(&json!({}), &json!({"ports": [{"containerPort": 80, "hostPort": 8080}]}));
    Bench::new("", &[]).create(&sent).warned("host port 8080");
    for strategy in [
        json!({"type": "Recreate"}),
        json!({"rollingUpdate": {"maxSurge": 0}}),
        json!({"rollingUpdate": {"maxSurge": "0%"}}),
    ] {
        sent["spec"]["strategy"] = strategy;
        Bench::new("", &[]).create(&sent).silent();
    }
}
