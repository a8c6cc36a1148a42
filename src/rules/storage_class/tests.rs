use proptest::prelude::*;
use serde_json::{Value, json};

use crate::admission::testing::{Bench, seeded};
use crate::input::manifests::Manifest;
use crate::model::storage_class::{
    CHOICE, CLAIM_CLASS_BETA, DEMOTED, IS_DEFAULT, IS_DEFAULT_BETA, NAMESPACE_DEFAULT, REPLACES,
};

const OPERATOR: &str = "system:serviceaccount:storage:operator";

fn class(name: &str, annotations: &[(&str, &str)]) -> Value {
    let annotations: Value = annotations.iter().copied().collect();
    json!({"apiVersion": "storage.k8s.io/v1", "kind": "StorageClass", "metadata": {"name": name, "annotations": annotations}})
}

fn default(name: &str) -> Value {
    class(name, &[(IS_DEFAULT, "true")])
}

fn claim(spec: &Value) -> Value {
    json!({"apiVersion": "v1", "kind": "PersistentVolumeClaim", "metadata": {"name": "data", "namespace": "team"}, "spec": spec})
}

fn team(default_class: &str) -> Value {
    json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "team", "annotations": {NAMESPACE_DEFAULT: default_class}}})
}

#[test]
fn a_second_default_is_demoted_in_both_annotations() {
    let admitted = Bench::new("", &[default("old")])
        .create(&class("new", &[(IS_DEFAULT, "true"), (IS_DEFAULT_BETA, "true")]));
    admitted.warned(r#"as "old" is the default; to switch"#);
    assert_eq!(
        admitted.object,
        class("new", &[(IS_DEFAULT, "false"), (IS_DEFAULT_BETA, "false"), (DEMOTED, "true")])
    );
}

#[test]
fn a_demoted_class_takes_the_default_only_when_a_person_insists() {
    let stored = class("new", &[(IS_DEFAULT, "false"), (DEMOTED, "true")]);
    let insisting = class("new", &[(IS_DEFAULT, "true"), (DEMOTED, "false")]);
    let bench = Bench::new("", &[default("old"), stored.clone()]);
    assert_eq!(bench.update(&stored, &default("new")).object, stored);
    let chosen = class("new", &[(IS_DEFAULT, "true"), (DEMOTED, "false"), (CHOICE, "true")]);
    assert_eq!(bench.update(&stored, &insisting).warned(r#"unmark "old""#).object, chosen);
    assert_eq!(bench.by(OPERATOR).update(&stored, &insisting).object, stored);
}

#[test]
fn a_controller_neither_overrides_nor_forges_a_choice() {
    for (chosen, asked) in [("true", "false"), ("false", "true")] {
        let stored = class("a", &[(IS_DEFAULT, chosen), (CHOICE, chosen)]);
        let bench = Bench::new("", std::slice::from_ref(&stored)).by(OPERATOR);
        let admitted = bench.update(&stored, &class("a", &[(IS_DEFAULT, asked), (CHOICE, asked)]));
        assert_eq!(admitted.warned("as a person chose").object, stored);
    }
}

#[test]
fn a_stale_choice_makes_no_second_default() {
    let stored = class("a", &[(IS_DEFAULT, "false"), (CHOICE, "true")]);
    assert!(
        !Bench::new("", &[default("b"), stored.clone()])
            .by(OPERATOR)
            .update(&stored, &stored)
            .patched
    );
}

#[test]
fn a_class_that_replaces_another_keeps_its_standing() {
    let successor = class("a", &[(IS_DEFAULT, "true"), (REPLACES, "uid")]);
    assert!(!Bench::new("", &[]).by(OPERATOR).create(&successor).silent().patched);

    let beside_another = || Bench::new("", &[default("b")]);
    assert!(!beside_another().by(OPERATOR).create(&successor).warned(r#"claims get "a""#).patched);
    assert!(beside_another().create(&successor).warned("stored as not default").patched);
}

#[test]
fn a_pin_decides_once_its_class_exists() {
    let bench = Bench::new("defaultStorageClass: pinned", &[]);
    assert!(!bench.create(&default("other")).warned("has no effect").patched);
    assert_eq!(bench.create(&class("pinned", &[])).warned("pinned to").object, default("pinned"));
    let demoted = Bench::new("defaultStorageClass: ''", &[]).create(&default("other"));
    assert_eq!(demoted.object["metadata"]["annotations"][IS_DEFAULT], "false");
}

#[test]
fn a_near_miss_and_the_loss_of_the_last_default_are_pointed_out() {
    let bench = Bench::new("", &[default("a"), class("b", &[(DEMOTED, "true")])]);
    bench.create(&class("c", &[(IS_DEFAULT, "True")])).warned("which Kubernetes ignores");
    bench.create(&class("c", &[(IS_DEFAULT, "false")])).silent();
    bench.update(&default("a"), &class("a", &[])).warned(r#""b" asked to be default"#);
}

#[test]
fn in_warn_mode_nothing_is_patched_and_no_change_is_claimed() {
    let admitted = Bench::new("mode: warn", &[default("old")]).create(&default("new"));
    assert!(!admitted.patched);
    assert!(
        admitted.warnings[0].contains("annotations: would be stored as not default"),
        "{admitted:?}"
    );
    assert!(admitted.warnings[1].contains(r#"is-default-class to "false""#), "{admitted:?}");

    Bench::new("mode: warn", &[default("fast"), team("fast")])
        .create(&claim(&json!({})))
        .warned(r#"would change /spec/storageClassName to "fast""#);
}

#[test]
fn in_warn_mode_a_workloads_rendered_values_are_not_shown() {
    let pod = json!({"spec": {"containers": [{"name": "a", "image": "a", "args": ["${TOKEN}"]}]}});
    let metadata =
        json!({"name": "a", "namespace": "csi", "labels": {"plimsoll.dev/hooks": "true"}});
    let workload = json!({"apiVersion": "apps/v1", "kind": "DaemonSet", "metadata": metadata, "spec": {"template": pod}});
    let warnings = Bench::new("{mode: warn, variables: {TOKEN: hunter2}}", &[])
        .create(&workload)
        .warnings
        .concat();
    assert!(warnings.contains("would change /") && !warnings.contains("hunter2"), "{warnings}");
}

/// The annotations of `new` once `user` has asked for it, `old` is unmarked, and it is nudged.
fn after_a_switch(config: &str, user: &str, new: &Value) -> Value {
    let bench = Bench::new(config, &[default("old")]).by(user);
    let refused = bench.create(new).object;
    store(&bench, &refused);
    store(&bench, &bench.update(&default("old"), &class("old", &[])).object);
    bench.by(OPERATOR).update(&refused, &refused).object["metadata"]["annotations"].take()
}

fn store(bench: &Bench, object: &Value) {
    bench.cluster.store(&Manifest::new(object).unwrap()).unwrap();
}

#[test]
fn a_class_is_promoted_in_the_annotation_that_it_asked_with() {
    for key in [IS_DEFAULT, IS_DEFAULT_BETA] {
        let promoted = after_a_switch("", "alice", &class("new", &[(key, "true")]));
        assert_eq!(promoted, json!({key: "true", CHOICE: "true"}));
    }
}

#[test]
fn no_class_is_promoted_for_a_controller_under_a_pin_or_without_the_controller() {
    for (config, user) in
        [("", OPERATOR), ("defaultStorageClass: absent", "alice"), ("controllers: []", "alice")]
    {
        let annotations = after_a_switch(config, user, &default("new"));
        assert_eq!(annotations, json!({IS_DEFAULT: "false", DEMOTED: "true"}), "{config} {user}");
    }
}

#[test]
fn a_persons_request_comes_before_a_controllers_until_they_take_it_back() {
    let bench = Bench::new("", &[default("old")]);
    let refused = bench.create(&default("new")).object;
    store(&bench, &refused);
    let unmarked = bench.update(&default("old"), &class("old", &[]));
    store(&bench, &unmarked.warned(r#""new" becomes the default, as alice asked"#).object);

    let bench = bench.by(OPERATOR);
    bench.create(&default("other")).warned(r#""new" is just becoming the default"#);
    let bench = bench.by("alice");
    let withdrawn = class("new", &[(IS_DEFAULT, "false"), (DEMOTED, "false")]);
    assert!(!bench.update(&refused, &withdrawn).patched);
    store(&bench, &withdrawn);
    bench.by(OPERATOR).create(&default("other")).silent();
}

#[test]
fn a_choice_that_the_first_release_stored_outlives_its_class_until_a_person_creates_it() {
    let bench = Bench::new("", &[]);
    let unmarked = class("a", &[(IS_DEFAULT, "false"), (CHOICE, "false")]);
    bench.delete(&unmarked).silent();
    let bench = bench.by(OPERATOR);
    assert_eq!(bench.create(&default("a")).warned("as a person chose").object, unmarked);

    let bench = bench.by("alice");
    let copy = class("a", &[(IS_DEFAULT, "true"), (CHOICE, "false")]);
    assert_eq!(bench.create(&copy).silent().object, default("a"));
    bench.by(OPERATOR).create(&default("a")).silent();
}

#[test]
fn aks_does_not_take_back_a_default_that_a_person_moved() {
    let stored = class("default", &[(IS_DEFAULT, "false"), (CHOICE, "false")]);
    let bench = Bench::new("", &[stored.clone(), default("chosen")]).by("aksService");
    let admitted =
        bench.update(&stored, &class("default", &[(IS_DEFAULT, "true"), (CHOICE, "false")]));
    assert_eq!(admitted.warned("as a person chose").object, stored);
}

#[test]
fn a_mistyped_pin_and_annotations_that_disagree_are_pointed_out() {
    Bench::new("defaultStorageClass: fsat", &[])
        .create(&default("fast"))
        .warned(r#"there is no class "fsat"; did you mean "fast"?"#);
    let half_unmarked = class("a", &[(IS_DEFAULT, "true"), (IS_DEFAULT_BETA, "false")]);
    Bench::new("", &[default("a")])
        .update(&default("a"), &half_unmarked)
        .warned(&format!(r#"{IS_DEFAULT_BETA} is "false", but the class is default"#));
}

#[test]
fn a_name_stays_text_in_the_suggested_command() {
    let bench = Bench::new("", &[default("a")]);
    bench.create(&default("b; echo ran #")).warned("storageclass 'b; echo ran #' --overwrite");
    bench.create(&default("--all")).warned("storageclass NAME --overwrite");
}

#[test]
fn only_a_claim_that_named_no_class_gets_its_namespaces() {
    let bench = Bench::new("", &[default("standard"), class("fast", &[]), team("fast")]);
    let class_of = |claim: &Value| bench.create(claim).object["spec"]["storageClassName"].clone();
    let managed = |owned: Value| {
        let mut claim = claim(&json!({"storageClassName": "standard"}));
        claim["metadata"]["managedFields"] = json!([{"fieldsV1": {"f:spec": owned}}]);
        claim
    };
    let mut annotated = claim(&json!({}));
    annotated["metadata"]["annotations"] = json!({CLAIM_CLASS_BETA: "standard"});

    assert_eq!(class_of(&claim(&json!({}))), "fast");
    assert_eq!(class_of(&managed(json!({"f:resources": {}}))), "fast");
    assert_eq!(class_of(&managed(json!({"f:storageClassName": {}}))), "standard");
    assert_eq!(class_of(&claim(&json!({"storageClassName": "standard"}))), "standard");
    assert_eq!(class_of(&claim(&json!({"storageClassName": ""}))), "");
    assert_eq!(class_of(&claim(&json!({"volumeName": "pv"}))), Value::Null);
    assert_eq!(class_of(&annotated), Value::Null);
}

#[test]
fn a_namespace_default_that_does_not_exist_is_not_given() {
    let bench = Bench::new("", &[default("fast"), team("fsat")]);
    assert!(!bench.create(&claim(&json!({}))).warned(r#"did you mean "fast"?"#).patched);
}

#[test]
fn a_claim_that_would_wait_is_denied_only_when_enforced() {
    let typo = claim(&json!({"storageClassName": "fsat"}));
    Bench::new("", &[class("fast", &[])]).create(&typo).warned(r#"did you mean "fast"?"#);
    Bench::new("rules: {claim-class: enforce}", &[])
        .create(&claim(&json!({})))
        .denied("none is default");
    Bench::new("", &[]).create(&claim(&json!({"storageClassName": ""}))).silent();
}

#[test]
fn deleting_a_class_in_use_counts_its_claims() {
    let bench = Bench::new("", &[claim(&json!({"storageClassName": "fast"}))]);
    bench.delete(&class("fast", &[])).warned("used by 1 claim (team/data)");
    bench.delete(&class("slow", &[])).silent();
}

fn any_class() -> impl Strategy<Value = Value> {
    let value = prop::option::of(prop::sample::select(&["true", "false", "True", ""][..]));
    (prop::array::uniform4(value), any::<bool>()).prop_map(|(values, keeps_empty_map)| {
        let keys = [IS_DEFAULT, IS_DEFAULT_BETA, CHOICE, DEMOTED].into_iter();
        let annotations: Vec<_> =
            keys.zip(values).filter_map(|(key, value)| Some((key, value?))).collect();
        let mut class = class("a", &annotations);
        if annotations.is_empty() && !keeps_empty_map {
            class["metadata"].as_object_mut().unwrap().remove("annotations");
        }
        class["fromTheFuture"] = json!({"kept": [1.5, null]});
        class
    })
}

proptest! {
    #![proptest_config(seeded(512))]

    #[test]
    fn a_class_patch_applies_once_and_keeps_unknown_fields(
        sent in any_class(),
        stored in prop::option::of(any_class()),
        other_default in any::<bool>(),
        user in prop::sample::select(&["alice", OPERATOR][..]),
        config in prop::sample::select(&["", "", "", "defaultStorageClass: a", "defaultStorageClass: b", "defaultStorageClass: ''"][..]),
    ) {
        let other = if other_default { default("b") } else { class("b", &[]) };
        let bench = Bench::new(config, &[other].into_iter().chain(stored.clone()).collect::<Vec<_>>()).by(user);
        let admit = |object: &Value| stored.as_ref().map_or_else(|| bench.create(object), |stored| bench.update(stored, object));
        let first = admit(&sent).object;
        prop_assert_eq!(&first["fromTheFuture"], &sent["fromTheFuture"]);
        prop_assert_eq!(admit(&first).object, first);
    }
}
