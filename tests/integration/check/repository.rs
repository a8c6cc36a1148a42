//! A repository holds more than manifests, and not all of those are tidy.

use std::os::unix::fs::symlink;

use serde_json::json;

use super::{TWO_DEFAULTS, check, check_files, findings, results};
use crate::support::hive_fixtures::faulty_install_config;
use crate::support::{Sandbox, assert_mentions, elements, plimsoll_command, run};

const CLAIM: &str = "\
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: data}
spec:
  storageClassName: first
  resources: {requests: {storage: 1Gi}}
";

#[test]
fn what_is_no_manifest_is_skipped_in_a_folder_and_counted() {
    let kustomization =
        "namespace: shop\nresources: [claim.yaml]\npatches: [{path: ../patches/size.yaml}]";
    let encrypted = "{apiVersion: v1, kind: Secret, data: {a: 'ENC[x]'}, sops: {mac: 'ENC[y]'}}";
    let files = [
        ("app/claim.yaml", CLAIM),
        ("app/kustomization.yaml", kustomization),
        ("app/secret.yaml", encrypted),
        ("chart/Chart.yaml", "{apiVersion: v2, name: chart}"),
        ("chart/templates/pod.yaml", "kind: Pod\n{{- if .Values.a }}"),
        ("chart/values.yaml", "{kind: DaemonSet, baseDomain: a, platform: b}"),
        ("patches/operations.yaml", "[{op: remove, path: /spec}]"),
        ("patches/size.yaml", CLAIM),
        ("renovate.json", "{a: [} // not JSON"),
    ];
    let output = check_files(&files, "-o json .").succeeds();
    let [result] = results(&output).try_into().unwrap();
    assert_eq!(result["subject"], "PersistentVolumeClaim shop/data");
    let json = output.json();
    let reasons: Vec<_> = elements(&json["skipped"]).iter().map(|it| &it["reason"]).collect();
    let [kustomize, other] = ["kustomize", "no-manifest"];
    let expected = [kustomize, "encrypted", other, "helm-template", other, other, kustomize, other];
    assert_eq!(reasons, expected);

    let output = check_files(&files, ".").succeeds();
    assert_mentions(&output.stdout, &["1 admitted", "8 skipped"]);
    assert_mentions(&output.stderr, &["./app/kustomization.yaml", "kustomize build"]);
}

#[test]
fn a_file_with_no_kind_is_an_install_config_if_it_is_named_or_looks_like_one() {
    let faulty = faulty_install_config();
    let files =
        [("a/site.yaml", &*faulty), ("b/install-config.yaml", "a: 1"), ("c/values.yaml", "a: 1")];
    for path in ["a", "b", "c/values.yaml"] {
        assert_mentions(&check_files(&files, path).exits_with(1).stdout, &["deny install-config"]);
    }
    check("-", "a: 1").exits_with(1);
    assert_mentions(&check_files(&files, "c").succeeds().stderr, &["nothing to check"]);
}

#[test]
fn a_misspelt_kind_is_not_skipped_in_silence() {
    let files = [("claim.yaml", &*CLAIM.replace("kind", "Kind"))];
    assert_mentions(
        &check_files(&files, "--quiet .").succeeds().stderr,
        &["./claim.yaml: line 1", "no kind"],
    );
    check_files(&files, "--fail-on warn .").exits_with(1);
}

#[test]
fn broken_links_and_other_encodings_matter_only_for_manifests() {
    let sandbox = Sandbox::new();
    sandbox.write("notes.yaml", b"a: caf\xe9");
    symlink("absent", sandbox.path("result")).unwrap();
    symlink(".", sandbox.path("loop")).unwrap();
    let check = || run(sandbox.adopt(plimsoll_command().args(["check", "."])), "");
    assert_mentions(&check().succeeds().stdout, &["1 skipped"]);
    symlink("absent", sandbox.path("claim.yaml")).unwrap();
    check().exits_with(2).fails_with("claim.yaml");
}

#[test]
fn a_folders_classes_come_before_its_claims_and_a_stream_keeps_its_order() {
    let class = TWO_DEFAULTS.split("---").next().unwrap();
    let files = [("pvc.yaml", CLAIM), ("storageclass.yaml", class)];
    let in_folder = results(&check_files(&files, "-o json ."));
    assert_eq!((&in_folder[0]["file"], findings(&in_folder).len()), (&json!("./pvc.yaml"), 0));
    let named = results(&check_files(&files, "-o json pvc.yaml storageclass.yaml"));
    assert_eq!(findings(&named), ["warn claim-class"]);
}

#[test]
fn of_a_repeated_key_the_last_counts_with_a_warning() {
    let repeated = format!("{CLAIM}  storageClassName: ''\n");
    let [result] = results(&check("-o json -", &repeated).succeeds()).try_into().unwrap();
    assert_eq!(result["object"]["spec"]["storageClassName"], "");
    let [finding] = elements(&result["findings"]) else { panic!("{result}") };
    assert_eq!((&finding["field"], &finding["line"]), (&json!("spec.storageClassName"), &json!(7)));

    let files = [("state.yaml", &*repeated), ("class.yaml", TWO_DEFAULTS)];
    let output = check_files(&files, "--state state.yaml class.yaml").succeeds();
    assert_mentions(&output.stderr, &["state.yaml: line 7: spec.storageClassName: appears twice"]);
}

#[test]
fn only_comments_pass_with_a_note_and_nothing_at_all_is_an_error() {
    let output = check("-o json -", "---\n# nothing rendered\n---\n").succeeds();
    assert_eq!(results(&output).len(), 0);
    assert_mentions(&output.stderr, &["note: the input holds nothing to check"]);
    for nothing in ["", "\n", "\u{feff}"] {
        check("-", nothing).exits_with(2).fails_with("holds no documents");
    }
}

#[test]
fn every_unreadable_file_is_named_with_its_line() {
    let mistyped = CLAIM.replace("{name: data}", "\n  name: data\n  labels: {a: 1}");
    let files = [("a.yaml", "kind: Pod\nspec: a: b\n"), ("b.yaml", &*mistyped)];
    let output = check_files(&files, "-o github .").exits_with(2);
    assert_mentions(
        &output.stderr,
        &["./a.yaml: line 2", "./b.yaml: metadata.labels.a: expected a string"],
    );
    assert_mentions(&output.stdout, &["file=a.yaml,line=2::", "file=b.yaml,line=5::"]);
    let sarif = check_files(&files, "-o sarif .").exits_with(2).json();
    assert_eq!(sarif["runs"][0]["results"][1]["ruleId"], "unreadable-input");
}

#[test]
fn the_default_namespace_is_that_of_the_input_and_of_the_state() {
    let files =
        [("claim.yaml", CLAIM), ("other.yaml", &CLAIM.replace("data}", "data, namespace: shop}"))];
    for (state, flag, operation) in [
        ("other", " --default-namespace shop", "unchanged"),
        ("claim", " --default-namespace shop", "unchanged"),
        ("other", "", "create"),
    ] {
        let output = check_files(&files, &format!("-o json --state {state}.yaml claim.yaml{flag}"));
        assert_eq!(results(&output)[0]["operation"], operation, "{state}{flag}");
    }
    check("--default-namespace a/b -", CLAIM).exits_with(2).fails_with("a namespace has");
}
