//! Each file in `tests/fixtures/install-configs` holds a valid install-config, and then a list of
//! cases: the fields to set, followed by every finding that results.
//!
//! In a case, `$p` is the platform's block, and `$c` and `$w` are those of the control plane and
//! the first compute pool.

use std::path::Path;

use proptest::prelude::*;
use proptest::sample::{Index, select};
use serde_json::{Value, json};

use super::reading::pointers;
use super::{Purpose, parse, validate, validate_document};
use crate::admission::testing::seeded;
use crate::hive::api::cluster_deployment::Spec;
use crate::hive::report::assert_findings;
use crate::input::yaml;

const PLATFORMS: [&str; 9] =
    ["aws", "azure", "baremetal", "gcp", "ibmcloud", "none", "nutanix", "openstack", "vsphere"];
/// In every credential of the fixtures.
const SECRET: &str = "hunter2";

/// The texts of the install-config and of its cases.
fn fixture(platform: &str) -> (String, String) {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures/install-configs");
    let text = std::fs::read_to_string(folder.join(format!("{platform}.yaml"))).unwrap();
    let (valid, cases) = text.split_once("---\n").unwrap();
    let cases =
        [("$p", "platform"), ("$c", "controlPlane.platform"), ("$w", "compute[0].platform")]
            .iter()
            .fold(cases.to_owned(), |cases, (short, long)| {
                // A bracket would end a key that is not quoted.
                cases.replace(short, &format!("{long}.{platform}").replace("[0]", "<0>"))
            });
    (valid.to_owned(), cases)
}

pub fn valid(platform: &str) -> Value {
    parse(&fixture(platform).0)
}

fn set(document: &mut Value, path: &str, value: Value) {
    let steps = path.split(['.', '[', ']', '<', '>']).filter(|step| !step.is_empty());
    let place = steps.fold(document, |place, step| match (step.parse::<usize>(), place) {
        (Ok(index), Value::Array(items)) => {
            items.resize(items.len().max(index + 1), Value::Null);
            &mut items[index]
        }
        (_, place) => &mut place[step],
    });
    *place = value;
}

#[test]
fn each_platform_passes_as_it_is_and_each_mistake_gets_its_findings() {
    for platform in PLATFORMS {
        assert_findings(&validate_document(&valid(platform)), &[], platform);
        let cases = yaml::documents(fixture(platform).1.as_bytes()).unwrap().remove(0);
        for case in cases.as_array().unwrap() {
            let (edits, expected) = case.as_array().unwrap().split_first().unwrap();
            let mut document = valid(platform);
            for (path, value) in edits.as_object().unwrap() {
                set(&mut document, path, value.clone());
            }
            let expected = expected.iter().map(|it| it.as_str().unwrap().replace("<0>", "[0]"));
            let expected: Vec<_> = expected.collect();
            let expected: Vec<_> = expected.iter().map(String::as_str).collect();
            assert_findings(&validate_document(&document), &expected, &edits.to_string());
        }
    }
}

#[test]
fn what_the_agent_based_installer_does_without_is_denied_under_hive() {
    let spec = Spec {
        cluster_name: "ledger".into(),
        base_domain: "example.org".into(),
        ..Spec::default()
    };
    for (platform, path, expected) in [
        (
            "baremetal",
            "platform.baremetal.hosts",
            &["deny platform.baremetal.hosts: is required"][..],
        ),
        (
            "baremetal",
            "platform.baremetal.hosts[1].name",
            &["deny platform.baremetal.hosts[1].name: is required"],
        ),
        (
            "vsphere",
            "platform.vsphere",
            &[
                "deny platform.vsphere.vcenters: is required",
                "deny compute[0].platform.vsphere.zones[0]: not in",
            ],
        ),
        (
            "vsphere",
            "platform.vsphere.hosts[0].role",
            &[
                "deny platform.vsphere.hosts: has 0 with the role bootstrap",
                "deny platform.vsphere.hosts[0].role: is required",
            ],
        ),
        ("nutanix", "platform.nutanix.prismCentral.password", &[]),
    ] {
        let mut document = valid(platform);
        set(&mut document, path, if path == "platform.vsphere" { json!({}) } else { Value::Null });
        let findings = validate(document.to_string().as_bytes(), Purpose::Deployment(&spec), None);
        assert_findings(&findings, expected, path);
    }
}

#[test]
fn blocks_that_would_take_too_much_memory_are_refused() {
    let mut document = valid("baremetal");
    set(&mut document, "platform.baremetal.hosts", json!(vec![json!({}); 10_000]));
    assert_findings(
        &validate_document(&document),
        &["deny : limit of 100000 fields"],
        "many hosts",
    );
}

fn odd_values() -> impl Strategy<Value = Value> {
    let odd = json!([
        null, "", " ", "é\u{0}\n", "/", "//vm//", "-", "::", "0.0.0.0/0", "a://", "[", true, 0, -1, 0.5,
        i32::MAX, i32::MIN, i64::MAX, i64::MIN, u64::MAX, [], [null], [[]], [{}, {}], {}, {"": null},
    ]);
    select(odd.as_array().unwrap().clone())
}

/// The slips of an editor: a line or a character lost, lines joined or swapped, wrong indentation.
fn slip(text: &str, kind: u8, at: Index) -> String {
    let mut lines: Vec<String> = text.lines().map(str::to_owned).collect();
    let line = at.index(lines.len() - 1);
    match kind {
        0 => drop(lines.remove(line)),
        1 => lines.swap(line, line + 1),
        2 => lines[line].insert_str(0, "  "),
        3 => lines[line] = lines[line].replacen("  ", "", 1),
        4 => lines[line] = lines[line].replace(": ", ":"),
        5 => {
            let next = lines.remove(line + 1);
            lines[line] += &next;
        }
        _ => {
            let mut shorter = text.to_owned();
            shorter.remove(at.index(text.len()));
            return shorter;
        }
    }
    lines.join("\n")
}

proptest! {
    #![proptest_config(seeded(1500))]

    #[test]
    fn no_change_of_values_causes_a_panic_or_quotes_a_secret(
        platform in select(&PLATFORMS),
        edits in prop::collection::vec((any::<Index>(), any::<Index>(), prop::option::of(odd_values())), 1..4),
    ) {
        let mut document = valid(platform);
        for (target, source, odd) in edits {
            let all = pointers(&document, "");
            let moved = document.pointer(source.get::<String>(&all)).unwrap().clone();
            // A bare password under another key is a name like any other.
            let is_bare_secret = moved.as_str().is_some_and(|text| text.starts_with(SECRET));
            let value = odd.unwrap_or(if is_bare_secret { Value::Null } else { moved });
            *document.pointer_mut(target.get::<String>(&all)).unwrap() = value;
        }
        let findings = validate_document(&document);
        prop_assert!(!format!("{findings:?}").contains(SECRET), "{findings:?}");
        super::super::addresses(&document);
    }

    #[test]
    fn no_slip_in_the_text_causes_a_panic_or_quotes_a_secret(
        platform in select(&PLATFORMS),
        slips in prop::collection::vec((0..8u8, any::<Index>()), 1..4),
    ) {
        let text = slips.into_iter().fold(fixture(platform).0, |text, (kind, at)| slip(&text, kind, at));
        let findings = validate(text.as_bytes(), Purpose::Unknown, None);
        prop_assert!(!format!("{findings:?}").contains(SECRET), "{text}\n{findings:?}");
    }
}
