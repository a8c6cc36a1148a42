//! Updates of what `--state` holds. `tests/e2e/check.rs` compares them with a real API server's.

use serde_json::{Value, json};

use super::{check, check_files, findings, results};
use crate::capacity::manifests::{annotated, claim, class, driver, node, pool, with};
use crate::support::{Output, assert_mentions, documents, fixture, in_repository, read, stream};

fn update(state: &[Value], input: &[Value], flags: &str) -> Output {
    let files = [("state.yaml", &*stream(state)), ("input.yaml", &*stream(input))];
    check_files(&files, format!("--state state.yaml input.yaml {flags}").trim())
}

/// A claim of 500Gi on a disk that has 40Gi left.
fn full_disk() -> Vec<Value> {
    let bound = json!({"spec": {"volumeName": "volume"}, "status": {"phase": "Bound"}});
    let class = with(class("local"), &json!({"allowVolumeExpansion": true}));
    vec![
        driver(),
        class,
        node("a"),
        pool("local", "a", 40),
        with(claim("old", "local", 500), &bound),
    ]
}

#[test]
fn a_claim_that_has_filled_its_disk_is_unchanged_and_cannot_shrink() {
    let output = update(&full_disk(), &[claim("old", "local", 500)], "--fail-on warn").succeeds();
    assert_mentions(
        &output.stdout,
        &["default/old: unchanged", "0 denied, 0 warnings, 1 unchanged"],
    );

    let output = update(&full_disk(), &[claim("old", "local", 400)], "").exits_with(1);
    assert_mentions(&output.stdout, &["deny storage-update", "cannot shrink from 500Gi to 400Gi"]);
    assert_mentions(
        &update(&full_disk(), &[claim("old", "local", 530)], "--fail-on warn").succeeds().stdout,
        &["update admitted"],
    );
}

#[test]
fn a_refusal_of_the_api_server_has_no_mode() {
    let files = [
        ("state.yaml", &*stream(&full_disk())),
        ("input.yaml", &*claim("old", "other", 500).to_string()),
        ("config.yaml", "mode: off"),
    ];
    let output =
        check_files(&files, "--config config.yaml --state state.yaml input.yaml").exits_with(1);
    assert_mentions(&output.stdout, &[r#"cannot move from class "local" to "other""#]);
}

#[test]
fn an_object_that_flux_or_argo_cd_would_replace_is_only_warned_of() {
    let edited = with(class("local"), &json!({"parameters": {"disk": "other"}}));
    for (key, value, expected) in [
        ("kustomize.toolkit.fluxcd.io/force", "enabled", "warn storage-update"),
        ("argocd.argoproj.io/sync-options", "Force=true,Replace=true", "warn storage-update"),
        ("argocd.argoproj.io/sync-options", "Replace=true", "deny storage-update"),
    ] {
        let output = update(&full_disk(), &[annotated(edited.clone(), key, value)], "-o json");
        assert_eq!(findings(&results(&output)), [expected], "{key}: {value}");
    }
}

#[test]
fn two_documents_for_one_object_are_alternatives() {
    let edited = with(class("local"), &json!({"parameters": {"disk": "other"}}));
    let results = results(&check("-o json -", stream([&class("local"), &edited])).succeeds());
    assert_eq!(results[1]["operation"], "create");
}

#[test]
fn earlier_manifests_can_be_the_state_and_what_they_do_not_say_refuses_nothing() {
    let results = results(
        &update(&[claim("a", "elsewhere", 1)], &[claim("a", "elsewhere", 2)], "-o json").succeeds(),
    );
    assert_eq!(results[0]["operation"], "update");
}

#[test]
fn an_edit_that_a_patch_undoes_is_not_passed_off_as_unchanged() {
    let key = crate::reviews::DEFAULT_CLASS;
    let files = [
        ("state.yaml", &*annotated(class("a"), key, "true").to_string()),
        ("input.yaml", &*annotated(class("a"), key, "false").to_string()),
        ("config.yaml", "defaultStorageClass: a"),
    ];
    let output = check_files(&files, "-o json --config config.yaml --state state.yaml input.yaml");
    assert_eq!(findings(&results(&output)), ["warn default-class"]);
}

#[test]
fn a_credential_that_only_the_cluster_has_is_in_no_report() {
    let settings = |data| json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "a"}, "data": data});
    let (state, input) = (
        [settings(json!({"password": "canary", "mode": "fast"}))],
        [settings(json!({"key": "own"}))],
    );
    let merged = results(&update(&state, &input, "-o json"))[0]["object"]["data"].clone();
    assert_eq!(merged, json!({"password": "(hidden)", "mode": "fast", "key": "own"}));
    assert_mentions(&update(&state, &input, "-o yaml").stdout, &["password: canary"]);
}

#[test]
fn a_state_in_the_first_saved_format_brings_its_configuration_and_knows_its_objects() {
    let state = "--state tests/fixtures/saved-state-v1.yaml";
    let controller = read(in_repository("examples/manifests/csi-controller.yaml"));
    let [_, workload] = documents(&controller).try_into().unwrap();
    let operation = |workload: &str| {
        let output = check(&format!("-o json --fail-on warn {state} -"), workload).succeeds();
        results(&output)[0]["operation"].clone()
    };
    assert_eq!(operation(&workload.to_string()), "unchanged");
    assert_eq!(operation(&workload.to_string().replace("--v=", "--verbosity=")), "update");

    let newer = fixture("saved-state-v1.yaml").replace(r#"saved: "1""#, r#"saved: "2""#);
    let files = [("state.yaml", &*newer), ("input.yaml", &*controller)];
    check_files(&files, "--state state.yaml input.yaml")
        .exits_with(2)
        .fails_with("a newer Plimsoll");
}
