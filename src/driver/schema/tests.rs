use serde_json::{Value, json};

use super::{Fitting, Schemas, built_in};
use crate::model::ObjectId;

fn fit(mut manifest: Value) -> (Value, Fitting) {
    let id = ObjectId::of(&manifest);
    let fitting = built_in(&id.api_version).unwrap().fit(&id, &mut manifest);
    (manifest, fitting)
}

fn deployment(replicas: &Value, pod: &Value) -> Value {
    json!({"apiVersion": "apps/v1", "kind": "Deployment", "spec": {"replicas": replicas, "template": {"spec": pod}}})
}

#[test]
fn text_takes_the_type_of_its_field_and_of_no_other() {
    let pod = |flag: Value, port: Value| {
        json!({"hostNetwork": flag, "nodeSelector": {"a": "true"}, "containers": [{
            "env": [{"name": "A", "value": "600"}],
            "resources": {"limits": {"cpu": "1"}},
            "livenessProbe": {"httpGet": {"port": port}},
            "readinessProbe": {"httpGet": {"port": "healthz"}},
        }]})
    };
    let (fitted, fitting) = fit(deployment(&json!("2"), &pod(json!("true"), json!("9808"))));
    assert_eq!(fitted, deployment(&json!(2), &pod(json!(true), json!(9808))));
    assert!(fitting.dropped.is_empty() && fitting.mismatches.is_empty(), "{fitting:?}");
}

#[test]
fn text_never_becomes_structure() {
    let pod = json!({"tolerations": "[{operator: Exists}]", "nodeSelector": "{}", "hostPID": "1"});
    let sent = deployment(&json!("2\nkind: Secret"), &pod);
    let (fitted, fitting) = fit(sent.clone());
    assert_eq!(fitted, sent);
    let fields: Vec<_> = fitting.mismatches.iter().map(|it| it.field.rsplit('.').next()).collect();
    assert_eq!(fields, ["replicas", "tolerations", "nodeSelector", "hostPID"].map(Some));
}

#[test]
fn an_unknown_field_is_dropped_and_named() {
    let with = |volume| deployment(&json!(1), &json!({"volumes": [volume]}));
    let (fitted, fitting) = fit(with(json!({"name": "v", "emptydir": {}})));
    assert_eq!(fitted, with(json!({"name": "v"})));
    assert_eq!(
        fitting.dropped,
        [
            r#"the unknown field spec.template.spec.volumes[0].emptydir is dropped; did you mean "emptyDir"?"#
        ]
    );
}

#[test]
fn a_crds_defaults_and_an_unknown_kind_are_left_alone() {
    let schema = json!({"properties": {"a": {"type": "string", "default": "1", "enum": ["1"]}}});
    let versions = json!([{"schema": {"openAPIV3Schema": schema}}]);
    for sent in [
        json!({"apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition", "spec": {"versions": versions}}),
        json!({"apiVersion": "example.com/v1", "kind": "Deployment", "spec": {"replicas": "1", "a": 1}}),
    ] {
        let (fitted, fitting) = fit(sent.clone());
        assert_eq!(fitted, sent);
        assert!(fitting.mismatches.is_empty(), "{fitting:?}");
    }
}

#[test]
fn a_custom_resource_keeps_what_its_schema_preserves() {
    let size = json!({"size": {"type": "integer"}});
    let schemas: Schemas = serde_json::from_value(json!({"com.example.v1.Pool": {
        "x-kubernetes-group-version-kind": [{"group": "example.com", "version": "v1", "kind": "Pool"}],
        "properties": {
            "open": {"properties": size, "x-kubernetes-preserve-unknown-fields": true},
            "closed": {"properties": size},
        },
    }}))
    .unwrap();
    let pool = |open, closed| json!({"apiVersion": "example.com/v1", "kind": "Pool", "open": open, "closed": closed});
    let mut manifest = pool(json!({"size": "1", "a": "2"}), json!({"size": "1", "a": "2"}));
    schemas.fit(&ObjectId::of(&manifest), &mut manifest);
    assert_eq!(manifest, pool(json!({"size": 1, "a": "2"}), json!({"size": 1})));
}
