use std::collections::BTreeSet;

use serde_json::{Value, json};

use super::class::{self, Replacement};
use super::displaced::displaced;
use super::removal::{still_needed, surplus};
use super::{drift, fields, writes};
use crate::driver::object::{LiveExt, stored};
use crate::driver::owner::{DriverKind, Owner};
use crate::model::json::{self, ANNOTATIONS};
use crate::model::storage_class::{CHOICE, IS_DEFAULT, IS_DEFAULT_BETA, REPLACES};
use crate::model::{Key, ObjectId};

fn owner() -> Owner {
    Owner { kind: DriverKind::Managed, key: Key::cluster("csi.example.com") }
}

fn annotated(key: &str, value: &Value) -> Value {
    let annotations: Value = value.as_str().map(|value| (key, value)).into_iter().collect();
    json!({"metadata": {"annotations": annotations}})
}

fn applied_default(mut class: Value, live: &Value, other_default: bool, key: &str) -> Value {
    let live = (!live.is_null()).then(|| stored(live));
    let other_default = other_default && class::asks_for_default(&class, live.as_ref());
    class::choose_default(&mut class, live.as_ref(), other_default);
    json!(json::entry(&class, ANNOTATIONS, key))
}

#[test]
#[ignore = "needs PLIMSOLL_CONFORMANCE_DIR"]
fn conformance_the_default_annotation_is_the_recorded_one() {
    let directory = std::env::var("PLIMSOLL_CONFORMANCE_DIR").unwrap();
    let recorded = std::fs::read(format!("{directory}/expected/default-class.json")).unwrap();
    let cases: Vec<Value> = serde_json::from_slice(&recorded).unwrap();
    assert!(!cases.is_empty());
    for case in &cases {
        for key in [IS_DEFAULT, IS_DEFAULT_BETA] {
            let stored = if case["classExists"] == true {
                annotated(key, &case["stored"])
            } else {
                Value::Null
            };
            let class = annotated(key, &case["manifest"]);
            assert_eq!(
                applied_default(class, &stored, case["otherDefault"] == true, key),
                case["result"],
                "{case}"
            );
        }
    }
}

#[test]
fn a_class_is_default_only_if_nobody_has_decided_otherwise() {
    let asks = || annotated(IS_DEFAULT, &json!("true"));
    for (stored, other_default, expected) in [
        (Value::Null, false, json!("true")),
        (Value::Null, true, json!("false")),
        (annotated(IS_DEFAULT, &json!("false")), false, json!("false")),
        (annotated(IS_DEFAULT_BETA, &json!("false")), false, Value::Null),
        (annotated(CHOICE, &json!("false")), false, json!("false")),
    ] {
        assert_eq!(
            applied_default(asks(), &stored, other_default, IS_DEFAULT),
            expected,
            "{stored}"
        );
    }
}

#[test]
fn a_replacement_keeps_what_others_set_and_not_what_left_the_manifest() {
    let ours = json!({"f:allowVolumeExpansion": {}, "f:metadata": {"f:labels": {"f:old": {}}}});
    let old = json!({
        "metadata": {
            "name": "fast",
            "uid": "u",
            "labels": {"old": "1", "team": "blue"},
            "annotations": {IS_DEFAULT: "false"},
            "managedFields": [{"manager": fields::MANAGER, "operation": "Apply", "fieldsV1": ours}],
        },
        "parameters": {"tier": "1"},
        "allowVolumeExpansion": true,
        "mountOptions": ["noatime"],
    });
    let manifest = json!({"metadata": {"name": "fast", "annotations": {IS_DEFAULT: "true"}}, "parameters": {"speed": "2"}});
    assert_eq!(
        Replacement::of(&stored(&old), BTreeSet::new()).restore(&manifest, &BTreeSet::new()),
        json!({
            "metadata": {"name": "fast", "labels": {"team": "blue"}, "annotations": {IS_DEFAULT: "false", REPLACES: "u"}},
            "parameters": {"speed": "2"},
            "mountOptions": ["noatime"],
        })
    );
}

#[test]
fn a_default_that_is_spelt_out_is_no_reason_to_replace_a_class() {
    let stored = stored(
        &json!({"provisioner": "p", "reclaimPolicy": "Delete", "volumeBindingMode": "Immediate"}),
    );
    assert!(!class::needs_replacing(&json!({"provisioner": "p", "parameters": {}}), &stored));
    assert!(class::needs_replacing(
        &json!({"provisioner": "p", "reclaimPolicy": "Retain"}),
        &stored
    ));
}

#[test]
fn additions_are_not_drift_unless_they_grant_access_or_change_a_command() {
    let wanted =
        json!({"env": [{"name": "A", "value": ""}], "args": ["a"], "subjects": [{"name": "s"}]});
    let with = |change: Value| {
        let mut live = wanted.clone();
        json_patch::merge(&mut live, &change);
        drift::holds(&live, &wanted)
    };
    assert!(with(json!({"env": [{"name": "B"}, {"name": "A"}], "other": 1})));
    assert!(!with(json!({"env": [{"name": "A", "value": "x"}]})));
    assert!(!with(json!({"args": ["a", "b"]})));
    assert!(!with(json!({"subjects": [{"name": "s"}, {"name": "t"}]})));
}

#[test]
fn an_applied_object_needs_nothing_until_a_field_leaves_its_manifest() {
    let manifest = json!({"metadata": {"name": "a"}, "data": {"one": "1", "two": "2"}});
    let live = stored(&writes(&owner(), &manifest, None).unwrap().body);
    assert!(owner().owns(&live));
    assert_eq!(writes(&owner(), &manifest, Some(&live)), None);
    assert!(
        writes(&owner(), &json!({"metadata": {"name": "a"}, "data": {"one": "1"}}), Some(&live))
            .is_some()
    );
}

#[test]
fn adoption_strips_only_the_reference_to_the_driver_and_the_hooks_label() {
    let reference = |name| json!({"apiVersion": "plimsoll.dev/v1alpha1", "kind": "ManagedDriver", "name": name, "uid": "u"});
    let live = json!({"metadata": {
        "labels": {"plimsoll.dev/hooks": "true"},
        "ownerReferences": [reference("csi.example.com"), reference("other")],
    }});
    assert_eq!(
        writes(&owner(), &json!({}), Some(&stored(&live))).unwrap().takeover,
        Some(
            json!({"metadata": {"ownerReferences": [reference("other")], "labels": {"plimsoll.dev/hooks": null}}})
        )
    );
}

fn ids(kinds: &[&str]) -> Vec<ObjectId> {
    let id = |kind: &&str| {
        let api_version = match *kind {
            "Deployment" | "StatefulSet" | "DaemonSet" => "apps/v1",
            "StorageClass" | "CSIDriver" => "storage.k8s.io/v1",
            _ => "v1",
        };
        ObjectId::new(api_version, kind, "", "a")
    };
    kinds.iter().map(id).collect()
}

#[test]
fn classes_go_first_and_data_never() {
    let owned = BTreeSet::from_iter(ids(&[
        "ConfigMap",
        "Namespace",
        "PersistentVolume",
        "Deployment",
        "StorageClass",
        "Service",
    ]));
    let awaited = [ObjectId::new("example.com/v2", "Service", "elsewhere", "a")];
    assert_eq!(surplus(&owned, &[], &awaited), ids(&["StorageClass", "Deployment", "ConfigMap"]));
}

/// A workload that runs `containers`, each of an image of that name.
fn workload(kind: &str, name: &str, containers: &[&str]) -> Value {
    let container = |name: &&str| match name.strip_prefix("registrar of ") {
        Some(path) => json!({"args": [format!("--kubelet-registration-path={path}")]}),
        None => json!({"name": "c", "image": format!("example.com/{name}:1")}),
    };
    let pod = json!({"containers": containers.iter().map(container).collect::<Value>()});
    json!({"apiVersion": "apps/v1", "kind": kind, "metadata": {"name": name}, "spec": {"template": {"spec": pod}}})
}

/// The names of what must stay. A workload called `stuck` has not rolled out.
fn kept(surplus: &[&Value], staying: &[&Value]) -> Vec<String> {
    let [surplus, staying] =
        [surplus, staying].map(|all| all.iter().map(|it| stored(it)).collect::<Vec<_>>());
    let [surplus, staying] = [&surplus, &staying].map(Vec::from_iter);
    let needed = still_needed(&surplus, &staying, |live| live.id().name != "stuck");
    needed.into_iter().map(|id| id.name).collect()
}

#[test]
fn a_workload_stays_until_others_have_all_of_its_duties() {
    let controller = workload("Deployment", "old", &["driver", "csi-provisioner", "csi-resizer"]);
    let node = workload("DaemonSet", "old", &["driver", "registrar of a"]);
    let helper = workload("DaemonSet", "old", &["lvmd"]);
    let placed = |name, field: &str, value| {
        let mut node = workload("DaemonSet", name, &["registrar of a"]);
        node["spec"]["template"]["spec"][field] = value;
        node
    };
    let pool = json!({"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": {}}});
    let tolerant = placed("old", "tolerations", json!([{"key": "gpu", "operator": "Exists"}]));
    for (old, new, stays) in [
        (&controller, workload("StatefulSet", "new", &["csi-resizer", "csi-provisioner"]), false),
        (&controller, workload("Deployment", "stuck", &["csi-resizer", "csi-provisioner"]), true),
        (&controller, workload("Deployment", "new", &["driver", "csi-provisioner"]), true),
        (&controller, workload("Deployment", "new", &["snapshot-controller"]), true),
        (&node, workload("DaemonSet", "stuck", &["registrar of a"]), false),
        (&node, workload("DaemonSet", "new", &["driver", "registrar of b"]), true),
        (&node, workload("DaemonSet", "new", &["lvmd"]), true),
        (&node, placed("new", "nodeSelector", json!({"kubernetes.io/os": "windows"})), true),
        (&node, placed("new", "affinity", pool), true),
        (&tolerant, placed("new", "tolerations", json!([])), true),
        (&tolerant, placed("new", "tolerations", json!([{"operator": "Exists"}])), false),
        (&helper, workload("DaemonSet", "new", &["lvmd"]), false),
        (&helper, workload("DaemonSet", "new", &["registrar of a"]), true),
    ] {
        assert_eq!(!kept(&[old], &[&new]).is_empty(), stays, "{old} beside {new}");
    }
}

#[test]
fn the_registration_is_still_needed_and_a_kept_workload_keeps_all_but_classes() {
    let [class, registration, config_map] = ["StorageClass", "CSIDriver", "ConfigMap"].map(|kind| {
        json!({"apiVersion": ids(&[kind])[0].api_version, "kind": kind, "metadata": {"name": kind}})
    });
    assert_eq!(kept(&[&class, &registration, &config_map], &[]), ["CSIDriver"]);
    let node = workload("DaemonSet", "node", &["registrar of a"]);
    assert_eq!(kept(&[&class, &node, &config_map], &[]), ["node", "ConfigMap"]);
}

#[test]
fn a_dry_run_loses_the_fields_that_only_a_former_owner_keeps() {
    let with = |ours: Value| {
        let entry = json!({"manager": fields::MANAGER, "operation": "Apply", "fieldsV1": ours});
        let env = ["A", "B", "THEIRS"].map(|name| json!({"name": name}));
        stored(&json!({"metadata": {"managedFields": [entry]}, "paused": true, "env": env}))
    };
    let live =
        with(json!({"f:paused": {}, "f:env": {r#"k:{"name":"A"}"#: {}, r#"k:{"name":"B"}"#: {}}}));
    let applied = with(json!({"f:env": {r#"k:{"name":"A"}"#: {}}}));
    assert_eq!(
        fields::without_abandoned(&live, applied).data,
        json!({"env": [{"name": "A"}, {"name": "THEIRS"}]})
    );
}

#[test]
fn a_misspelt_kind_or_group_keeps_the_object_of_that_name() {
    let owned = BTreeSet::from_iter(ids(&["StorageClass", "ConfigMap"]));
    for (api_version, kind) in
        [("storage.k8s.io/v1", "StorageClas"), ("storage.k8.io/v1", "Storageclass")]
    {
        let awaited = [ObjectId::new(api_version, kind, "", "a")];
        assert_eq!(surplus(&owned, &[], &awaited), ids(&["ConfigMap"]));
    }
}

#[test]
fn what_a_staying_workload_needs_is_needed_but_a_binding_may_be_replaced() {
    let object = |api_version: &str, kind: &str, name: &str| json!({"apiVersion": api_version, "kind": kind, "metadata": {"name": name}});
    let rbac = "rbac.authorization.k8s.io/v1";
    let binding = |name| {
        let mut binding = object(rbac, "ClusterRoleBinding", name);
        binding["roleRef"] = json!({"kind": "ClusterRole", "name": "role"});
        binding["subjects"] = json!([{"kind": "ServiceAccount", "name": "account"}]);
        binding
    };
    let mut workload = object("apps/v1", "Deployment", "workload");
    workload["spec"]["template"]["spec"] = json!({"serviceAccountName": "account", "volumes": [{"secret": {"secretName": "mounted"}}]});
    let objects = [
        workload,
        object("v1", "ServiceAccount", "account"),
        object(rbac, "ClusterRole", "role"),
        binding("old"),
        binding("new"),
        object("v1", "Secret", "mounted"),
        object("v1", "Secret", "unused"),
    ];
    let kept = |leaving: &[&str]| {
        let (surplus, staying): (Vec<_>, Vec<_>) =
            objects.iter().partition(|it| leaving.contains(&json::text(it, "/metadata/name")));
        kept(&surplus, &staying)
    };
    assert_eq!(kept(&["account", "old", "mounted", "unused"]), ["account", "old", "mounted"]);
    assert_eq!(kept(&["role", "old", "new"]), ["role", "old", "new"]);
    assert_eq!(kept(&["role", "old"]), ["role"]);
}

#[test]
fn a_restored_default_yields_only_to_one_that_was_chosen_meanwhile() {
    let class = annotated(IS_DEFAULT, &json!("true"));
    let old = json!({"metadata": {"annotations": {IS_DEFAULT: "true", CHOICE: "true"}}});
    let replacement = Replacement::of(&stored(&old), ["earlier".to_owned()].into());
    let standing = |rival: &str| {
        let restored = replacement.restore(&class, &[rival.to_owned()].into());
        json!([IS_DEFAULT, CHOICE].map(|key| json::entry(&restored, ANNOTATIONS, key)))
    };
    assert_eq!(standing("earlier"), json!(["true", "true"]));
    assert_eq!(standing("later"), json!(["false", null]));
}

#[test]
fn an_empty_object_must_be_there_unless_the_api_server_drops_it() {
    assert!(!drift::holds(&json!({"hostPath": {"path": "/"}}), &json!({"emptyDir": {}})));
    assert!(drift::holds(&json!({}), &json!({"nodeSelector": {}})));
}

#[test]
fn only_what_cannot_stand_beside_the_manifest_is_displaced() {
    let workload =
        |container: Value| json!({"spec": {"template": {"spec": {"containers": [container]}}}});
    let wanted = workload(json!({
        "name": "c",
        "env": [{"name": "A", "valueFrom": {"fieldRef": {}}}],
        "livenessProbe": {"httpGet": {}},
        "ports": [{"name": "health", "containerPort": 2}],
    }));
    let live = workload(json!({
        "name": "c",
        "env": [{"name": "A", "value": "a"}, {"name": "B", "value": "b"}],
        "livenessProbe": {"exec": {}, "periodSeconds": 10},
        "readinessProbe": {"exec": {}},
        "ports": [{"name": "health", "containerPort": 1, "protocol": "TCP"}, {"containerPort": 3}],
    }));
    let paths: Vec<_> = displaced(&live, &wanted).iter().map(|path| path[5..].join(" ")).collect();
    assert_eq!(
        paths,
        [
            r#"f:env k:{"name":"A"} f:value"#,
            "f:livenessProbe f:exec",
            r#"f:ports k:{"containerPort":1,"protocol":"TCP"}"#,
        ]
    );
    assert!(displaced(&wanted, &wanted).is_empty());
}
