//! The hooks, driven through the pipeline as the API server drives them.

mod properties;
mod replicas;

use serde_json::{Value, json};
use tokio::time::Instant;

use super::RECORD;
use crate::admission::testing::{Bench, PATIENCE, answer, review_of};
use crate::input::manifests::Manifest;
use crate::model::Key;
use crate::rules::{Operation, Phase, Request, workload};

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

/// One call of the mutating webhook.
fn call(bench: &Bench, sent: &Value, stored: Option<&Value>, field_manager: Option<&str>) -> Value {
    let operation = if stored.is_some() { Operation::Update } else { Operation::Create };
    // The API server has given what the client sent its field manager.
    let mut review: Value = review_of(operation, sent, stored, "alice").parse().unwrap();
    review["request"]["object"]["metadata"]["managedFields"] =
        json!([{"fieldsV1": {"f:spec": {}}}]);
    review["request"]["options"] = json!({"fieldManager": field_manager});
    let decision =
        bench.runtime.block_on(answer(&bench.pipeline, Phase::Mutate, &review.to_string()));
    let mut object = sent.clone();
    decision.patch.apply_to(&mut object).unwrap();
    object
}

fn leaders_field_manager(leader: &Bench, stored: &Value) -> String {
    let manifest = Manifest::new(stored).unwrap();
    let (resource, key) = manifest.identify();
    let request = Request::create(resource.unwrap(), &key, &manifest.json);
    let mut evaluation = leader.pipeline.begin(&request, Instant::now() + PATIENCE);
    leader.runtime.block_on(evaluation.ask(workload::refreshed)).unwrap().field_manager
}

/// What the controller's empty patch makes of a stored workload.
fn refreshed(config: &str, state: &[Value], stored: &Value) -> Value {
    let bench = Bench::new(config, state);
    call(&bench, stored, Some(stored), Some(&leaders_field_manager(&bench, stored)))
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
        let edited = Bench::new("variables: {N: 2}", &[]).update(&stored, &edited).object;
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
    let current = refreshed("variables: {I: v2}", &[], &old);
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

#[test]
fn a_label_edit_rolls_nothing_whatever_is_due() {
    let annotations = json!({"plimsoll.dev/roll-on-secrets": "cloud", "config.openshift.io/inject-proxy": "driver"});
    let sent = deployment(&annotations, &json!({"args": ["${A}"]}));
    let secret = |data| [source("Secret", "cloud", &json!({"a": data}))];
    let rendered = Bench::new("variables: {A: 1}", &secret("MQ==")).create(&sent).object;
    let bench = Bench::new(&format!("{PROXIED}\nvariables: {{A: 2}}"), &secret("Mg=="));
    // The second was stored while the rule only warned.
    for stored in [rendered, sent] {
        let mut edited = stored.clone();
        edited["metadata"]["labels"]["team"] = "storage".into();
        assert!(!bench.update(&stored, &edited).patched);
    }
}

#[test]
fn without_the_controller_only_applying_the_manifest_brings_new_values() {
    let sent = deployment(&json!({}), &json!({"image": "${I}"}));
    let stored = Bench::new("variables: {I: v1}", &[]).create(&sent).object;
    let bench = Bench::new("{variables: {I: v2}, controllers: []}", &[]);
    assert!(!bench.update(&stored, &stored).patched);
    assert_eq!(*driver(&mut bench.update(&stored, &sent).object, "image"), "v2");
}

#[test]
fn an_edit_and_a_change_of_its_own_variables_make_one_rollout() {
    let own = |image| [source("ConfigMap", "own", &json!({"I": image}))];
    let sent = |arg| {
        deployment(
            &json!({"plimsoll.dev/variables": "own"}),
            &json!({"image": "${I}", "args": [arg]}),
        )
    };
    let stored = Bench::new("", &own("v1")).create(&sent("a")).object;
    assert_eq!(
        *driver(&mut Bench::new("", &own("v2")).update(&stored, &sent("b")).object, "image"),
        "v2"
    );
}

#[test]
fn a_record_that_an_update_drops_or_damages_is_put_back() {
    let sent = deployment(
        &json!({"config.openshift.io/inject-proxy": "driver"}),
        &json!({"args": ["${LOG_LEVEL}"]}),
    );
    let bench = Bench::new(PROXIED, &[]);
    let stored = bench.create(&sent).object;
    for record in [json!(null), json!("{"), json!(r#"{"v":1}"#)] {
        let mut damaged = stored.clone();
        json_patch::merge(&mut damaged, &json!({"metadata": {"annotations": {RECORD: record}}}));
        let mended = bench.update(&stored, &damaged).silent().object.clone();
        assert_eq!(mended, stored, "{record}");
        assert!(!refreshed("", &[], &mended).to_string().contains("hunter2"));
    }
}

#[test]
fn a_stateful_set_gets_every_hook() {
    let annotations = json!({"config.openshift.io/inject-proxy": "driver", "plimsoll.dev/replicas": "topology", "plimsoll.dev/roll-on-secrets": "cloud"});
    let mut sent = deployment(&annotations, &json!({"args": ["${LOG_LEVEL}"]}));
    sent["spec"]["replicas"] = 3.into();
    sent["spec"]["template"]["spec"]["nodeSelector"] =
        json!({"node-role.kubernetes.io/master": ""});
    let config = "cluster: {topology: External, proxy: {httpProxy: 'http://proxy'}}";
    let bench = Bench::new(config, &[source("Secret", "cloud", &json!({}))]);
    let expected = bench.create(&sent).object["spec"].take();
    sent["kind"] = "StatefulSet".into();
    assert_ne!(expected, sent["spec"]);
    assert_eq!(bench.create(&sent).silent().object["spec"], expected);
}

#[test]
fn taking_the_label_off_warns_of_the_placeholders_in_the_manifest() {
    let bench = Bench::new("variables: {DRIVER_IMAGE: v1}", &[]);
    let unlabel = |container| {
        let stored = bench.create(&deployment(&json!({}), &container)).object;
        let mut sent = stored.clone();
        sent["metadata"]["labels"] = json!({});
        bench.update(&stored, &sent)
    };
    unlabel(json!({"image": "${DRIVER_IMAGE}"})).warned("rolls out ${DRIVER_IMAGE} as written");
    unlabel(json!({})).silent();
}

#[test]
fn a_strategy_that_holds_pods_back_earns_a_warning_even_under_enforce() {
    let bench = Bench::new("rules: {rollout-can-finish: enforce}", &[]);
    let create = |kind: &str, strategy| {
        let mut sent = deployment(&json!({}), &json!({}));
        (sent["kind"], sent["spec"]["updateStrategy"]) = (kind.into(), strategy);
        bench.create(&sent)
    };
    create("DaemonSet", json!({"type": "OnDelete"})).warned("will not roll");
    create("StatefulSet", json!({"type": "OnDelete"})).warned("will not roll");
    create("StatefulSet", json!({"rollingUpdate": {"partition": 2}})).warned("below partition 2");
    create("StatefulSet", json!({"rollingUpdate": {"partition": 0}})).silent();
}

#[test]
fn anti_affinity_is_a_problem_only_when_no_node_is_left_for_the_new_pod() {
    let node = |name: &str| json!({"apiVersion": "v1", "kind": "Node", "metadata": {"name": name}});
    let create = |nodes: &[Value], changes: Value| {
        let term = json!({"labelSelector": {"matchLabels": {"app": "a"}}, "topologyKey": "kubernetes.io/hostname"});
        let affinity =
            json!({"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [term]}});
        let mut sent = deployment(&json!({}), &json!({}));
        let template =
            json!({"metadata": {"labels": {"app": "a"}}, "spec": {"affinity": affinity}});
        json_patch::merge(&mut sent["spec"]["template"], &template);
        json_patch::merge(&mut sent["spec"], &changes);
        Bench::new("cluster: {topology: SingleReplica}", nodes).create(&sent)
    };
    let two = [node("a"), node("b")];
    create(&[], json!({})).warned("the new pod has no node");
    create(&two, json!({"replicas": 2})).warned("the new pod has no node");
    create(&two, json!({})).silent();
    create(&[], json!({"strategy": {"rollingUpdate": {"maxUnavailable": 1}}})).silent();
    create(&[], json!({"template": {"metadata": {"labels": {"app": "b"}}}})).silent();
}
