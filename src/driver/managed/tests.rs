use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};

use super::status::Status;
use super::{Renderer, Settings, Spec, State, Surroundings, assets};
use crate::config::Config;
use crate::driver::health::Health;
use crate::driver::object::{Rendering, stored};
use crate::driver::observation::Observation;
use crate::driver::plan::Inventory;
use crate::driver::schema::built_in;
use crate::hooks::{ClusterInfo, Facts};
use crate::model::{Key, ObjectId};

const DEPLOYMENT: &str = "
apiVersion: apps/v1
kind: Deployment
metadata: {name: controller}
spec: {template: {spec: {containers: [{name: c, image: '${IMAGE}', args: ['${A}', '${HOME}', '${TLS_MIN_VERSION}']}]}}}";

fn render(asset: &str, variables: &Value, overrides: Option<&Value>) -> Result<Vec<Value>, String> {
    let manifests = rendering(asset, variables, overrides)?.manifests;
    Ok(manifests.into_iter().map(|manifest| manifest.body).collect())
}

fn rendering(
    asset: &str,
    variables: &Value,
    overrides: Option<&Value>,
) -> Result<Rendering, String> {
    let spec: Spec =
        serde_json::from_value(json!({"assetsConfigMap": "assets", "variables": variables}))
            .unwrap();
    let (config, reported) = (Config::default(), ClusterInfo::default());
    let renderer = Renderer {
        spec: &spec,
        settings: &Settings::new(&spec, overrides).map_err(|finding| finding.field)?,
        cluster: Facts::new(&reported, &config.cluster),
        config: &config,
        namespace: "own",
    };
    let files = assets(&Key::new("own", "assets"), Some(&json!({"data": {"a.yaml": asset}})))?;
    let schemas = ["v1", "apps/v1"].map(|it| (it.to_owned(), built_in(it).unwrap().into())).into();
    let surroundings = Surroundings { schemas, ..Surroundings::default() };
    renderer.finish(renderer.draft(files)?, &surroundings, &["docker.io".to_owned()])
}

#[test]
fn every_unset_variable_is_named_at_once() {
    let typed = DEPLOYMENT.replace("spec: {template", "spec: {replicas: '${N}', template");
    let named = typed.replace("name: controller", "name: '${NAME}'");
    for (asset, variables, names) in [
        (&named, json!({}), "${A}, ${HOME}, ${IMAGE}, ${N}, ${NAME}"),
        (&typed, json!({"IMAGE": "a"}), "${A}, ${HOME}, ${N}"),
    ] {
        assert_eq!(
            render(asset, &variables, None).unwrap_err(),
            format!("a.yaml: {names} have no value; set them in spec.variables")
        );
    }
    let error = render(&typed, &json!({"IMAGE": "a", "N": "hunter2"}), None).unwrap_err();
    assert_eq!(error, "a.yaml: Deployment own/controller: spec.replicas: expected an integer");
}

#[test]
fn an_unset_variable_is_a_warning_unless_it_is_a_shells() {
    let container = json!({
        "name": "c",
        "command": ["nsenter", "/bin/bash", "-c"],
        "args": ["echo ${A}"],
        "env": [{"name": "B", "value": "${B}"}],
        "livenessProbe": {"exec": {"command": ["sh", "-c", "test ${C}"]}},
        "readinessProbe": {"exec": {"command": ["test", "${D}"]}},
    });
    let data =
        json!({"run.sh": "${E}", "run": "#!/bin/sh\n${F}", "run.conf": "${G}", "set": "${H}"});
    let asset = format!(
        "{}\n{}",
        json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "a"}, "spec": {"containers": [container]}}),
        json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "a"}, "data": data}),
    );
    assert_eq!(
        rendering(&asset, &json!({"H": "${I}"}), None).unwrap().warnings,
        ["a.yaml: ${B}, ${D}, ${G} have no value, so the placeholder stays as text"]
    );
}

#[test]
fn a_value_is_text_and_is_not_scanned_again() {
    let asset = format!(
        "{DEPLOYMENT}\n---\n{{apiVersion: v1, kind: ConfigMap, metadata: {{name: c}}, data: {{key: '${{A}}'}}}}"
    );
    let value = "x\nkind: Secret ${IMAGE}";
    let objects = render(&asset, &json!({"IMAGE": "a/b:1", "A": value}), None).unwrap();
    assert_eq!(objects[0]["data"], json!({"key": value}));
    assert_eq!(
        objects[1]["spec"]["template"]["spec"]["containers"][0]["args"],
        json!([value, "${HOME}", "VersionTLS12"])
    );
    assert_eq!(objects[1]["metadata"]["namespace"], "own");
}

#[test]
fn a_cluster_csi_driver_sets_the_tls_version_and_a_state_that_is_unknown_is_an_error() {
    let variables = json!({"IMAGE": "a/b:1"});
    let observed = json!({"targetcsiconfig": {"servingInfo": {"minTLSVersion": "VersionTLS13"}}});
    let overrides = json!({"spec": {"managementState": "Force", "observedConfig": observed}});
    assert!(
        render(DEPLOYMENT, &variables, Some(&overrides)).unwrap()[0]
            .to_string()
            .contains("VersionTLS13")
    );
    let unknown = json!({"spec": {"storageClassState": "Paused"}});
    assert_eq!(
        render(DEPLOYMENT, &variables, Some(&unknown)).unwrap_err(),
        "spec.storageClassState"
    );
}

#[test]
fn a_bad_asset_is_refused_with_its_file_and_the_cause() {
    let config_map =
        |metadata: &str| format!("{{apiVersion: v1, kind: ConfigMap, metadata: {metadata}}}");
    for (asset, cause) in [
        ("# nothing".to_owned(), "holds no manifests"),
        ("{apiVersion: v1, kind: List, items: []}".to_owned(), "holds no manifests"),
        ("just: text".to_owned(), "needs an apiVersion and a kind"),
        (config_map("{name: ../../secrets/a}"), "is not a name"),
        (config_map("{name: a, namespace: Upper}"), "is not a name"),
        (config_map("{name: a, namespace: '${NAMESPACE}'}"), "${NAMESPACE} has no value"),
        (
            "{apiVersion: v1, kind: Pod, metadata: {name: a}, spec: {volumes: [{name: v, image: {reference: example.com/a}}]}}".to_owned(),
            "the image of volume v example.com/a is not in an allowed registry",
        ),
        (config_map("{name: a, labels: {on: true}}"), "must be strings"),
        (config_map("{name: a, annotations: {id: '${CLUSTER_ID}'}}"), "${CLUSTER_ID} has no value"),
        (
            format!(
                "{}\n---\n{}",
                config_map("{name: a}"),
                config_map("{name: a, namespace: own}")
            ),
            "is also in a.yaml",
        ),
        (DEPLOYMENT.to_owned(), "${IMAGE} have no value"),
        (DEPLOYMENT.replace("${IMAGE}", "Not An Image"), "is not an image reference"),
    ] {
        let error = render(&asset, &json!({}), None).unwrap_err();
        assert!(error.starts_with("a.yaml: ") && error.contains(cause), "{error}");
    }
}

#[test]
fn a_rollout_that_lasts_fifteen_minutes_is_degraded() {
    let stuck = Health::of(&ObjectId::new("apps/v1", "DaemonSet", "own", "node"), None);
    let observed = Observation { workloads: vec![stuck], ..Observation::default() };
    let after = |status: &Status, minutes| {
        let now = Timestamp::UNIX_EPOCH + SignedDuration::from_mins(minutes);
        status.after(&observed, Inventory::default(), State::Managed, 1, now)
    };
    let first = after(&Status::default(), 0);
    assert_eq!(after(&first, 14), first);
    let overdue = after(&first, 15);
    let changed: Vec<_> = overdue
        .changed_conditions(&first)
        .map(|new| (&*new.type_, &*new.status, &*new.reason))
        .collect();
    assert_eq!(changed, [("Degraded", "True", "ProgressDeadlineExceeded")]);
}

#[test]
fn a_status_that_cannot_be_read_is_an_error_that_names_the_field() {
    assert_eq!(Status::read(&stored(&json!({}))).unwrap(), Status::default());
    for (status, field) in [
        (json!({"objects": [{"name": 7}]}), "status.objects[0].name"),
        (json!({"replacing": [{"labels": []}]}), "status.replacing[0].labels"),
        (json!({"observedGeneration": "one"}), "status.observedGeneration"),
    ] {
        let error = Status::read(&stored(&json!({"status": status}))).unwrap_err();
        assert_eq!(error.field, field);
    }
}
