//! Compares the rule with results recorded from the OpenShift installer.

use std::collections::BTreeMap;
use std::path::Path;

use serde::Deserialize;
use serde_json::Value;

use super::validate_text;
use crate::model::finding::Finding;

fn read(path: &str) -> String {
    let directory = std::env::var("PLIMSOLL_CONFORMANCE_DIR").unwrap();
    std::fs::read_to_string(Path::new(&directory).join(path)).unwrap()
}

fn top_level(field: &str) -> &str {
    field.split(['.', '[']).next().unwrap()
}

/// Whether a warning is the documented answer to something that the recorded installer refuses.
fn depends_on_the_release(finding: &Finding) -> bool {
    ["recent releases", "overlaps OVN's", "azure reserves"]
        .iter()
        .any(|words| finding.message.contains(words))
}

#[test]
#[ignore = "needs PLIMSOLL_CONFORMANCE_DIR"]
fn recorded_cases_get_the_installers_verdict() {
    #[derive(Deserialize)]
    struct Case {
        name: String,
        valid: bool,
        fields: Vec<String>,
        yaml: String,
    }

    let cases: Vec<Case> = serde_json::from_str(&read("expected/install-configs.json")).unwrap();
    assert!(!cases.is_empty());
    for Case { name, valid, fields, yaml } in cases {
        let findings = validate_text(&yaml);
        let denied = findings.iter().any(Finding::denies);
        if fields.is_empty() {
            assert_eq!(denied, !valid, "{name}: {findings:?}");
        }
        for field in fields {
            let mut faults = findings
                .iter()
                .filter(|finding| finding.denies() || depends_on_the_release(finding));
            assert!(
                faults.any(|finding| top_level(&finding.field) == top_level(&field)),
                "{name}: {findings:?}"
            );
        }
    }
}

#[test]
#[ignore = "needs PLIMSOLL_CONFORMANCE_DIR"]
fn real_files_are_denied_only_where_the_installer_faults_them() {
    let faults: BTreeMap<String, Vec<String>> =
        serde_json::from_str(&read("expected/real-install-configs.json")).unwrap();
    assert!(!faults.is_empty());
    for (file, fields) in faults {
        let findings = validate_text(&read(&format!("data/install-configs/{file}")));
        for finding in findings.iter().filter(|finding| finding.denies()) {
            assert!(fields.contains(&finding.field), "{file}: {finding:?}");
        }
        for field in ["sshKey", "additionalTrustBundle", "networking.networkType"] {
            let reported = findings.iter().any(|finding| finding.field == field);
            assert_eq!(
                reported,
                fields.iter().any(|listed| listed == field),
                "{file}, {field}: {findings:?}"
            );
        }
    }
}

#[test]
#[ignore = "needs PLIMSOLL_CONFORMANCE_DIR"]
fn every_fault_in_a_platform_gets_a_finding_and_no_valid_file_is_denied() {
    #[derive(Deserialize)]
    struct Recorded {
        bases: BTreeMap<String, Value>,
        cases: Vec<Case>,
    }
    #[derive(Deserialize)]
    struct Case {
        base: String,
        patch: json_patch::Patch,
        valid: bool,
    }

    let Recorded { bases, cases } =
        serde_json::from_str(&read("expected/platform-configs.json")).unwrap();
    assert!(!cases.is_empty());
    let (mut tally, mut wrong) = (BTreeMap::<_, usize>::new(), Vec::new());
    for Case { base, patch, valid } in cases {
        let mut document = bases[&base].clone();
        json_patch::patch(&mut document, &patch).unwrap();
        let findings = validate_text(&document.to_string());
        let answer = match findings.first() {
            None => "silent",
            Some(first) if first.denies() => "denied",
            Some(_) => "warned",
        };
        *tally.entry((if valid { "valid" } else { "invalid" }, answer)).or_default() += 1;
        if answer == if valid { "denied" } else { "silent" } {
            wrong.push(format!("{base} {patch}: {findings:?}"));
        }
    }
    println!("{tally:?}");
    assert!(wrong.is_empty(), "{wrong:#?}");
}
