//! Findings as SARIF 2.1.0.

use std::collections::BTreeSet;
use std::path::Path;

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::{Value, json};

use super::{Outcome, from_here};
use crate::check::{Checked, Located};
use crate::model::text::printable;

const SCHEMA: &str =
    "https://docs.oasis-open.org/sarif/sarif/v2.1.0/errata01/os/schemas/sarif-schema-2.1.0.json";
const ESCAPED_IN_A_PATH: &AsciiSet =
    &NON_ALPHANUMERIC.remove(b'/').remove(b'-').remove(b'.').remove(b'_').remove(b'~');

pub fn log(outcome: &Outcome) -> Value {
    let rules: BTreeSet<_> = outcome.findings().map(|(_, finding)| finding.reported.rule).collect();
    let rules: Value = rules.into_iter().map(|rule| json!({"id": rule})).collect();
    json!({
        "$schema": SCHEMA,
        "version": "2.1.0",
        "runs": [{
            "tool": {"driver": {"name": "Plimsoll", "version": env!("CARGO_PKG_VERSION"), "rules": rules}},
            "results": outcome.findings().map(result).collect::<Value>(),
        }],
    })
}

fn result((checked, Located { reported, file, line }): (&Checked, &Located)) -> Value {
    let text = format!("{}: {}", printable(&checked.subject), reported.detail());
    json!({
        "ruleId": reported.rule,
        "level": if reported.finding.denies() { "error" } else { "warning" },
        // A single brace starts a placeholder, and `](` could end the text of a link.
        "message": {"text": text.replace('{', "{{").replace('}', "}}").replace("](", "] (")},
        "locations": [{
            "physicalLocation": {"artifactLocation": {"uri": uri(file)}, "region": {"startLine": line}},
            "logicalLocations": [{"fullyQualifiedName": checked.subject, "kind": "resource"}],
        }],
    })
}

fn uri(file: &str) -> String {
    let path = from_here(Path::new(file));
    let scheme = if path.starts_with('/') { "file://" } else { "" };
    format!("{scheme}{}", utf8_percent_encode(&path, ESCAPED_IN_A_PATH))
}
