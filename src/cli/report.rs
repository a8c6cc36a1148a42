//! Findings and diffs, for people.

use std::fmt::Write;

use serde::Serialize;
use serde_json::Value;
use similar::{ChangeTag, TextDiff};

use super::output::{self, BAD, DOUBTFUL, FAINT, GOOD, STRONG, paint};
use crate::admission::Reported;
use crate::hooks::RECORD;
use crate::model::text::{count, printable};

/// What became of one document. Its serialised form is `check -o json`.
#[derive(Serialize)]
pub struct Checked {
    #[serde(skip)]
    pub subject: String,
    #[serde(skip)]
    pub origin: String,
    #[serde(skip)]
    pub sent: Value,
    pub allowed: bool,
    /// As patched. `None` for what may hold credentials.
    pub object: Option<Value>,
    pub findings: Vec<Reported>,
}

impl Checked {
    fn patched(&self) -> Option<&Value> {
        self.object.as_ref().filter(|object| **object != self.sent)
    }
}

pub fn text(results: &[Checked], with_diffs: bool) -> anyhow::Result<String> {
    let mut text = String::new();
    for result in results.iter().filter(|result| with_diffs || !result.findings.is_empty()) {
        let verdict = match (result.allowed, result.patched()) {
            (false, _) => paint(BAD, "denied"),
            (true, Some(_)) => paint(GOOD, "admitted with changes"),
            (true, None) => paint(GOOD, "admitted"),
        };
        let origin = paint(FAINT, format_args!("({})", printable(&result.origin)));
        writeln!(text, "{}: {verdict} {origin}", paint(STRONG, printable(&result.subject)))?;
        text.extend(result.findings.iter().map(finding));
        if with_diffs && let Some(patched) = result.patched() {
            text += &diff(&result.sent, patched)?;
        }
    }
    if with_diffs {
        let denied = results.iter().filter(|result| !result.allowed).count();
        let warnings = results
            .iter()
            .flat_map(|result| &result.findings)
            .filter(|reported| !reported.finding.denies())
            .count();
        writeln!(
            text,
            "\n{} admitted, {denied} denied, {}",
            results.len() - denied,
            count(warnings, "warning")
        )?;
    }
    Ok(text)
}

/// One indented line.
pub fn finding(reported: &Reported) -> String {
    let style = if reported.finding.denies() { BAD } else { DOUBTFUL };
    format!("  {} {}\n", paint(style, reported.finding.severity.as_str()), reported.line())
}

fn diff(sent: &Value, patched: &Value) -> anyhow::Result<String> {
    let (sent, patched) = (shown(sent)?, shown(patched)?);
    let diff = TextDiff::configure()
        .timeout(std::time::Duration::from_secs(1))
        .diff_lines(&sent, &patched);
    let mut text = String::new();
    for hunk in diff.unified_diff().context_radius(2).iter_hunks() {
        writeln!(text, "  {}", paint(FAINT, hunk.header()))?;
        for change in hunk.iter_changes() {
            let style = match change.tag() {
                ChangeTag::Delete => BAD,
                ChangeTag::Insert => GOOD,
                ChangeTag::Equal => FAINT,
            };
            let line = without_userinfo(change.value().trim_end_matches('\n'));
            writeln!(
                text,
                "  {}",
                paint(style, format_args!("{} {}", change.tag(), printable(&line)))
            )?;
        }
    }
    Ok(text)
}

/// The object as YAML, with the hooks' long record cut short.
fn shown(object: &Value) -> anyhow::Result<String> {
    let mut object = object.clone();
    if let Some(record) = object
        .pointer_mut("/metadata/annotations")
        .and_then(|annotations| annotations.get_mut(RECORD))
    {
        *record = "(a record of these changes)".into();
    }
    output::to_yaml(&object)
}

/// A diff ends up in CI logs, and the proxy's URL may hold a password.
fn without_userinfo(line: &str) -> String {
    let redact = |word: &str| match word.rsplit_once('@') {
        Some((before, host)) if before.contains("://") => {
            format!("{}://***@{host}", before.split_once("://").map_or("", |(scheme, _)| scheme))
        }
        _ => word.to_owned(),
    };
    line.split(' ').map(redact).collect::<Vec<_>>().join(" ")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_diff_shows_no_password_of_a_url() {
        assert_eq!(
            without_userinfo("  value: http://me:p@ss@proxy:3128"),
            "  value: http://***@proxy:3128"
        );
        assert_eq!(without_userinfo("image: quay.io/a@sha256:1"), "image: quay.io/a@sha256:1");
    }
}
