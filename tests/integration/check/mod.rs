//! `plimsoll check`: how it reads files, what it prints and how it exits.

mod formats;
mod packaging;
mod repository;
mod updates;
mod whole_change;

use serde_json::{Value, json};

use crate::reviews::DEFAULT_CLASS;
use crate::support::{
    Output, Sandbox, assert_mentions, documents, elements, entries, in_repository,
    plimsoll_command, read, run, stream,
};

const EXAMPLES: &str = "--state examples/state --config examples/config.yaml";

const TWO_DEFAULTS: &str = "\
apiVersion: storage.k8s.io/v1
kind: StorageClass
metadata:
  name: first
  annotations:
    storageclass.kubernetes.io/is-default-class: \"true\"
provisioner: example.com/disk
---
apiVersion: storage.k8s.io/v1
kind: StorageClass
metadata:
  name: second
  annotations:
    storageclass.kubernetes.io/is-default-class: \"true\"
provisioner: example.com/disk
";

/// Runs `plimsoll check WORDS` in the repository.
fn check(words: &str, input: impl AsRef<[u8]>) -> Output {
    run(
        plimsoll_command().current_dir(in_repository("")).arg("check").args(words.split(' ')),
        input,
    )
}

fn results(output: &Output) -> Vec<Value> {
    elements(&output.json()["results"]).to_vec()
}

/// Runs `plimsoll check WORDS` in a folder of these files.
fn check_files(files: &[(&str, &str)], words: &str) -> Output {
    let sandbox = Sandbox::new();
    for (name, text) in files {
        sandbox.write(name, text);
    }
    run(sandbox.adopt(plimsoll_command().arg("check").args(words.split(' '))), "")
}

/// The results but for their lines, which differ from one spelling of a file to the next.
fn without_lines(output: &Output) -> Value {
    let lines = regex_lite::Regex::new(r#""line": \d+"#).unwrap();
    serde_json::from_str(&lines.replace_all(&output.stdout, r#""line": 0"#)).unwrap()
}

/// `SEVERITY RULE` for each finding.
fn findings(results: &[Value]) -> Vec<String> {
    let findings = results.iter().flat_map(|result| elements(&result["findings"]));
    let text = |value: &Value| value.as_str().unwrap().to_owned();
    findings.map(|finding| text(&finding["severity"]) + " " + &text(&finding["rule"])).collect()
}

#[test]
fn each_admitted_object_is_state_for_the_next() {
    let results = results(&check("-o json -", TWO_DEFAULTS).succeeds());
    assert_eq!(
        results[0],
        json!({
            "allowed": true, "object": documents(TWO_DEFAULTS)[0], "findings": [],
            "operation": "create", "subject": "StorageClass first", "file": "-", "line": 1,
        })
    );
    assert_eq!(results[1]["object"]["metadata"]["annotations"][DEFAULT_CLASS], "false");
    assert_eq!(findings(&results), ["warn default-class"]);
    assert_mentions(&results[1]["findings"][0]["message"].to_string(), &["first"]);
    assert!(results[1]["findings"][0]["field"].is_string());
}

#[test]
fn text_shows_findings_and_a_diff_and_has_no_colour_in_a_pipe() {
    let text = check("-", TWO_DEFAULTS).succeeds().stdout;
    assert_mentions(&text, &["second", "default-class"]);
    let has_line = |sign, value| {
        text.lines().any(|line| {
            line.trim_start().starts_with(sign)
                && line.contains(DEFAULT_CLASS)
                && line.contains(value)
        })
    };
    assert!(has_line('-', "true") && has_line('+', "false"), "{text}");
    assert!(!text.contains('\u{1b}'), "{text:?}");
}

#[test]
fn yaml_prints_the_patched_objects_and_a_second_pass_changes_nothing() {
    let first = check("-o yaml -", TWO_DEFAULTS).succeeds().stdout;
    assert_eq!(documents(&first)[1]["metadata"]["annotations"][DEFAULT_CLASS], "false");
    assert_eq!(check("-o yaml -", &first).succeeds().stdout, first);
}

#[test]
fn every_example_gives_what_its_comment_says() {
    for path in entries(in_repository("examples/manifests")) {
        let name = path.file_name().unwrap().to_str().unwrap();
        let (code, expected): (_, &[&str]) = match name {
            "claims.yaml" => (0, &["warn claim-fits"]),
            "cluster-deployment.yaml" => (1, &["deny install-config", "deny install-config"]),
            "csi-controller.yaml" | "database.yaml" => (0, &[]),
            "second-default-class.yaml" => (0, &["warn default-class"]),
            _ => panic!("say here what {name} gives"),
        };
        let output = check(&format!("-o json {EXAMPLES} -"), read(&path)).exits_with(code);
        assert_eq!(findings(&results(&output)), expected, "{}", output.stdout);
    }
}

#[test]
fn a_claim_that_names_no_class_gets_that_of_its_namespace() {
    let output = check(&format!("-o json {EXAMPLES} examples/manifests/claims.yaml"), "");
    assert_eq!(results(&output)[0]["object"]["spec"]["storageClassName"], "local");
}

#[test]
fn a_denied_object_exits_1_and_is_still_shown_patched() {
    let results =
        results(&check("-o json examples/manifests/csi-controller.yaml", "").exits_with(1));
    assert_eq!(results[1]["allowed"], false);
    assert!(findings(&results).contains(&"deny unresolved-placeholder".into()));
    assert_eq!(
        results[1]["object"]["spec"]["template"]["spec"]["containers"][0]["args"][1],
        "--v=2"
    );
}

#[test]
fn secrets_are_read_as_kubectl_would_wherever_they_stand_and_never_printed() {
    let mut objects = documents(&read(in_repository("examples/manifests/csi-controller.yaml")));
    objects[0]["stringData"]["key"] = "hunter2".into();
    let secret_first = stream(&objects);
    objects[0] = json!({
        "apiVersion": "v1", "kind": "Secret", "metadata": objects[0]["metadata"], "data": {"key": "aHVudGVyMg=="},
    });
    let secret_last = stream(objects.iter().rev());

    let [first, last] = [&secret_first, &secret_last]
        .map(|input| results(&check(&format!("-o json {EXAMPLES} -"), input)));
    assert_eq!((&first[0]["object"], &last[1]["object"]), (&Value::Null, &Value::Null));
    assert_eq!(first[1]["object"], last[0]["object"]);
    let annotations = &first[1]["object"]["spec"]["template"]["metadata"]["annotations"];
    assert!(annotations["operator.openshift.io/dep-csi.cloud-credentials.secret"].is_string());

    let broken =
        "kind: Secret\napiVersion: v1\nmetadata: {name: a}\nstringData: {key: \"hunter2}\n"
            .to_owned();
    let mistyped =
        "kind: Secret\napiVersion: v1\nmetadata: {name: a}\nstringData: hunter2\n".to_owned();
    for input in [secret_first, secret_last, broken, mistyped] {
        for format in ["text", "yaml", "json"] {
            let Output { stdout, stderr, .. } = check(&format!("-o {format} {EXAMPLES} -"), &input);
            let printed = stdout + &stderr;
            assert!(!printed.contains("hunter2") && !printed.contains("aHVudGVyMg"), "{printed}");
        }
    }
}

#[test]
fn ordinary_variants_of_a_file_are_read_alike() {
    let objects = documents(TWO_DEFAULTS);
    let list = json!({"apiVersion": "v1", "kind": "List", "items": objects});
    let utf16 =
        |text: &str| format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    let variants: [(&str, Vec<u8>); 12] = [
        ("CRLF", TWO_DEFAULTS.replace('\n', "\r\n").into()),
        ("a byte order mark", format!("\u{feff}{TWO_DEFAULTS}").into()),
        ("UTF-16, as PowerShell writes", utf16(TWO_DEFAULTS)),
        ("no final newline", TWO_DEFAULTS.trim_end().into()),
        ("trailing spaces", TWO_DEFAULTS.replace('\n', "  \n").into()),
        ("empty documents", format!("---\n# Source: empty.yaml\n---\n{TWO_DEFAULTS}---\n").into()),
        ("comments", TWO_DEFAULTS.replace('\n', " # é\n").into()),
        ("single quotes", TWO_DEFAULTS.replace('"', "'").into()),
        (
            "an anchor and a merge",
            TWO_DEFAULTS.replace("  name: second", "  <<: &a {name: second}").into(),
        ),
        ("JSON between separators", stream(&objects).into()),
        ("a JSON stream", format!("{:#}\n{:#}\n", objects[0], objects[1]).into()),
        ("a List indented with tabs", format!("{list:#}").replace("  ", "\t").into()),
    ];
    let expected = without_lines(&check("-o json -", TWO_DEFAULTS).succeeds());
    for (name, bytes) in variants {
        let output = check("-o json -", bytes);
        assert!(output.is_success(), "{name}: {}", output.stderr);
        assert_eq!(without_lines(&output), expected, "{name}");
    }
}

#[test]
fn an_alias_bomb_and_endless_nesting_are_refused() {
    let levels = (1..40).map(|level| {
        format!("  l{level}: &l{level} [{}]\n", format!("*l{},", level - 1).repeat(9))
    });
    let bomb =
        format!("kind: ConfigMap\ndata:\n  l0: &l0 [x]\n{}", levels.collect::<Vec<_>>().concat());
    check("-", bomb).exits_with(2).fails_with("limit of 100000 values");
    check("-", format!("kind: ConfigMap\ndata: {}", "[".repeat(100_000)))
        .exits_with(2)
        .fails_with("nested more than 64 levels");
}

#[test]
fn nested_anchors_and_deep_json_are_refused_with_the_limit() {
    check("-", include_str!("../../fixtures/limits/nested-anchors.yaml"))
        .exits_with(2)
        .fails_with("anchors hold more than the limit of 100000 values");
    check("-", include_str!("../../fixtures/limits/deep-100.json"))
        .exits_with(2)
        .fails_with("nested more than 64 levels");
}

#[test]
fn unreadable_input_and_bad_usage_exit_2_and_name_the_cause() {
    let sandbox = Sandbox::new();
    sandbox.write("good.yaml", TWO_DEFAULTS);
    sandbox.write("broken.yaml", "kind: Pod\nmetadata:\n  name: a\n   labels: {}\n");
    sandbox.write("typo.yaml", "cluster: {tlsProfil: Old}");
    sandbox.write("rule.yaml", "rules: {default-clas: warn}");
    sandbox.write("mode.yaml", "mode: strict");
    let cases: [(&str, &[&str]); 8] = [
        ("absent.yaml", &["absent.yaml", "No such file"]),
        ("good.yaml broken.yaml", &["broken.yaml", "line 4"]),
        ("good.yaml --state broken.yaml", &["broken.yaml", "line 4"]),
        ("good.yaml --config typo.yaml", &["typo.yaml", "tlsProfil"]),
        ("good.yaml --config rule.yaml", &["rule.yaml", "default-clas"]),
        ("good.yaml --config mode.yaml", &["mode.yaml", "line 1", "enforce"]),
        ("good.yaml -o xml", &["xml", "json"]),
        ("-o json", &["FILE"]),
    ];
    for (words, causes) in cases {
        let output = run(sandbox.adopt(plimsoll_command().arg("check").args(words.split(' '))), "");
        assert_mentions(&output.exits_with(2).stderr, causes);
    }
}

#[test]
fn help_has_examples_and_completions_know_the_commands() {
    assert_mentions(&check("--help", "").succeeds().stdout, &["Examples:", "plimsoll check"]);
    for shell in ["bash", "zsh", "fish"] {
        let script = run(plimsoll_command().args(["completions", shell]), "").succeeds().stdout;
        assert_mentions(&script, &["check", "admin-listen"]);
    }
}

#[test]
fn a_known_kind_in_the_wrong_built_in_group_is_an_error_and_a_crds_namesake_is_not() {
    let class = |api_version| format!("{{apiVersion: {api_version}, kind: StorageClass}}");
    check("-", class("v1")).exits_with(2).fails_with(r#"did you mean "storage.k8s.io/v1"?"#);
    check("-", class("example.com/v1")).succeeds();
}

#[test]
fn what_may_hold_credentials_is_left_out_of_the_output_with_a_note() {
    let input = "{apiVersion: v1, kind: Secret, metadata: {name: a}, stringData: {key: hunter2}}\n\
                 ---\n{apiVersion: v1, kind: InstallConfig, pullSecret: hunter2}";
    let output = check("-o yaml -", input).exits_with(1);
    assert_eq!(output.stdout, "");
    assert_mentions(&output.stderr, &["Secret default/a is left out", "deny install-config"]);
}

#[test]
fn a_rollout_that_cannot_finish_is_named_and_a_proxys_password_is_not() {
    let cases = "tests/fixtures/hooks/cases";
    let shown = |words: String| check(&words, "").succeeds().stdout;
    assert_mentions(&shown(format!("{cases}/on-delete.yaml")), &["the pods will not roll"]);
    let crowded =
        shown(format!("--config {cases}/anti-affinity-config.yaml {cases}/anti-affinity.yaml"));
    assert_mentions(&crowded, &["the new pod has no node"]);
    let proxied =
        shown(format!("--config {cases}/proxy-no-scheme-config.yaml {cases}/wants-proxy.json"));
    assert!(proxied.contains("***@proxy.test:3128") && !proxied.contains("canary"), "{proxied}");
}
