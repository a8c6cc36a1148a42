//! What machines read: the place of each finding, and SARIF, JUnit and GitHub's annotations.

use quick_xml::events::Event;
use serde_json::json;

use super::{TWO_DEFAULTS, check, check_files, results};
use crate::support::{Output, assert_mentions, documents, elements, in_repository, read, stream};

const AWKWARD_FILE: &str = "a,b:<c>%é.yaml";

/// A class that is admitted, one with a warning on line 13, and a workload that is denied on line 26.
fn awkward(words: &str) -> Output {
    let workload = r#"---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: "<a>&\n::error::%0A\u009b\u202e\uffff"
  labels: {plimsoll.dev/hooks: "true"}
spec:
  template:
    spec:
      containers:
        - image: ${A}
"#;
    let files = [(AWKWARD_FILE, &*format!("{TWO_DEFAULTS}{workload}")), ("values.yaml", "a: 1")];
    check_files(&files, words).exits_with(1)
}

#[test]
fn no_format_passes_on_what_a_terminal_would_act_on() {
    for format in ["text", "yaml", "json", "sarif", "junit", "github"] {
        let Output { stdout, stderr, .. } = awkward(&format!("-o {format} ."));
        assert!(!(stdout + &stderr).contains(['\u{9b}', '\u{202e}', '\u{ffff}']), "{format}");
    }
}

#[test]
fn sarif_gives_each_finding_its_rule_level_and_place() {
    let log = awkward("-o sarif .").json();
    let run = &log["runs"][0];
    assert_eq!(log["version"], "2.1.0");
    let [warning, denial] = elements(&run["results"]) else { panic!("{log}") };
    for (result, rule, level, line) in
        [(warning, "default-class", "warning", 13), (denial, "unresolved-placeholder", "error", 26)]
    {
        assert_eq!((&result["ruleId"], &result["level"]), (&json!(rule), &json!(level)));
        assert!(elements(&run["tool"]["driver"]["rules"]).contains(&json!({"id": rule})));
        assert_eq!(
            result["locations"][0]["physicalLocation"],
            json!({"artifactLocation": {"uri": "a%2Cb%3A%3Cc%3E%25%C3%A9.yaml"}, "region": {"startLine": line}})
        );
    }
    assert_mentions(denial["message"]["text"].as_str().unwrap(), &["${{A}} has no value"]);
}

#[test]
fn github_gets_one_command_for_each_finding_whatever_the_names_hold() {
    let output = awkward("-o github .").stdout;
    let [warning, denial, summary] = output.lines().collect::<Vec<_>>()[..] else {
        panic!("{output}")
    };
    let file = "file=a%2Cb%3A<c>%25é.yaml";
    assert!(
        warning.starts_with(&format!("::warning title=default-class,{file},line=13::")),
        "{warning}"
    );
    assert!(
        denial.starts_with(&format!("::error title=unresolved-placeholder,{file},line=26::")),
        "{denial}"
    );
    assert_mentions(denial, &["%250A"]);
    assert_eq!(summary, "2 admitted, 1 denied, 1 warning, 1 skipped");
}

#[test]
fn junit_has_a_case_for_each_document_which_fails_as_the_command_does() {
    let elements = |xml: &str| {
        let mut reader = quick_xml::Reader::from_str(xml);
        let events = std::iter::from_fn(|| {
            Some(reader.read_event().unwrap()).filter(|it| *it != Event::Eof)
        });
        let names = events.filter_map(|event| match event {
            Event::Start(tag) | Event::Empty(tag) => Some(tag.name().as_ref().to_owned()),
            _ => None,
        });
        names.skip(2).collect::<Vec<_>>().join(" ")
    };
    let xml = awkward("-o junit .").stdout;
    assert_mentions(&xml, &[r#"tests="4" failures="1" errors="0" skipped="1""#, ".yaml:26: deny"]);
    assert_eq!(elements(&xml), "testcase testcase system-out testcase failure testcase skipped");
    let xml = awkward("-o junit --fail-on warn .").stdout;
    assert_eq!(elements(&xml), "testcase testcase failure testcase failure testcase skipped");
}

#[test]
fn quiet_prints_only_findings_and_a_warning_fails_only_on_request() {
    let output = check("--quiet -", TWO_DEFAULTS).succeeds();
    let [head, finding] = output.stdout.lines().collect::<Vec<_>>()[..] else {
        panic!("{output:?}")
    };
    assert!(
        head.starts_with("StorageClass second") && finding.ends_with("(line 13)"),
        "{output:?}"
    );
    assert_eq!(
        results(&check("--quiet -o json --fail-on warn -", TWO_DEFAULTS).exits_with(1)).len(),
        1
    );

    let Output { stdout, stderr, .. } = check("--quiet --fail-on warn -", "# nothing").succeeds();
    assert_eq!(stdout + &stderr, "");
}

#[test]
fn a_finding_in_an_install_config_is_placed_in_its_secret() {
    let example = read(in_repository("examples/manifests/cluster-deployment.yaml"));
    let (secret, deployment) = example.split_once("---\n").unwrap();
    let places = |secret: &str, words: &str| {
        let files = [("secret.yaml", secret), ("cluster.yaml", deployment)];
        let results =
            results(&check_files(&files, &format!("-o json cluster.yaml {words}")).exits_with(1));
        let findings = elements(&results[0]["findings"]).iter();
        findings
            .map(|it| format!("{}:{}", it["file"].as_str().unwrap(), it["line"]))
            .collect::<Vec<_>>()
    };
    assert_eq!(places(secret, "secret.yaml"), ["secret.yaml:15", "secret.yaml:20"]);
    assert_eq!(places(&stream(&documents(secret)), "secret.yaml"), ["secret.yaml:2"; 2]);
    assert_eq!(places(secret, "--state secret.yaml"), ["cluster.yaml:13"; 2]);
}

#[test]
fn an_item_of_a_list_has_its_own_line() {
    let list = format!(
        "{:#}",
        json!({"apiVersion": "v1", "kind": "List", "items": documents(TWO_DEFAULTS)})
    );
    let line = results(&check("-o json -", &list))[1]["findings"][0]["line"].as_u64().unwrap();
    let around: Vec<_> =
        list.lines().skip(usize::try_from(line).unwrap() - 2).take(2).map(str::trim).collect();
    assert_eq!(around, [r#""name": "second","#, r#""annotations": {"#]);
}
