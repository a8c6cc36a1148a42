//! Findings and diffs, for people.

use std::fmt::Write;

use serde_json::Value;
use similar::{ChangeTag, TextDiff};

use super::Outcome;
use crate::check::{Checked, Located, Operation};
use crate::cli::output::{self, BAD, FAINT, GOOD, STRONG, paint};
use crate::hooks::RECORD;
use crate::model::text::{count, printable};

/// Every document, with what Plimsoll would patch.
pub fn with_diffs(outcome: &Outcome) -> anyhow::Result<String> {
    let mut text = String::new();
    for result in &outcome.results {
        text += &verdict(result);
        if let Some((unpatched, patched)) = result.unpatched.as_ref().zip(result.object.as_ref()) {
            text += &diff(unpatched, patched)?;
        }
    }
    Ok(text)
}

/// The documents that have findings.
pub fn findings(outcome: &Outcome) -> String {
    outcome.results.iter().filter(|result| !result.findings.is_empty()).map(verdict).collect()
}

pub fn summary(outcome: &Outcome) -> String {
    let Outcome { results, skipped } = outcome;
    let denied = results.iter().filter(|result| !result.allowed).count();
    let unchanged =
        results.iter().filter(|result| result.operation == Operation::Unchanged).count();
    let warnings = outcome.findings().filter(|(_, it)| !it.reported.finding.denies()).count();
    let admitted = results.len() - denied - unchanged;
    let mut parts = vec![
        format!("{admitted} admitted"),
        format!("{denied} denied"),
        count(warnings, "warning"),
    ];
    let others = [(unchanged, "unchanged"), (skipped.len(), "skipped")].into_iter();
    parts.extend(
        others.filter(|(count, _)| *count > 0).map(|(count, word)| format!("{count} {word}")),
    );
    parts.join(", ") + "\n"
}

fn verdict(result: &Checked) -> String {
    let verdict = match (result.operation, result.unpatched.is_some()) {
        _ if !result.allowed => paint(BAD, "denied"),
        (Operation::Unchanged, _) => paint(FAINT, "unchanged"),
        (Operation::Create, false) => paint(GOOD, "admitted"),
        (Operation::Create, true) => paint(GOOD, "admitted with changes"),
        (Operation::Update, false) => paint(GOOD, "update admitted"),
        (Operation::Update, true) => paint(GOOD, "update admitted with changes"),
    };
    let origin = paint(FAINT, format_args!("({})", printable(&result.origin)));
    let head = format!("{}: {verdict} {origin}\n", paint(STRONG, printable(&result.subject)));
    let findings = result.findings.iter().map(|Located { reported, file, line }| {
        let place = if file == "-" {
            format!("(line {line})")
        } else {
            format!("({}:{line})", printable(file))
        };
        format!("{} {}\n", output::finding(reported), paint(FAINT, place))
    });
    std::iter::once(head).chain(findings).collect()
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
            let line = change.value().trim_end_matches('\n');
            writeln!(
                text,
                "  {}",
                paint(style, format_args!("{} {}", change.tag(), printable(line)))
            )?;
        }
    }
    Ok(text)
}

/// The object as YAML, with the hooks' long record cut short.
fn shown(object: &Value) -> anyhow::Result<String> {
    let mut object = object.clone();
    hide_passwords(&mut object);
    if let Some(record) = object
        .pointer_mut("/metadata/annotations")
        .and_then(|annotations| annotations.get_mut(RECORD))
    {
        *record = "(a record of these changes)".into();
    }
    output::to_yaml(&object)
}

/// A diff ends up in CI logs, and the proxy's URL may hold a password.
fn hide_passwords(value: &mut Value) {
    match value {
        Value::String(text) => {
            *text = text.split(' ').map(without_userinfo).collect::<Vec<_>>().join(" ");
        }
        Value::Array(items) => items.iter_mut().for_each(hide_passwords),
        Value::Object(fields) => {
            let name =
                fields.get("name").and_then(Value::as_str).unwrap_or_default().to_uppercase();
            // Here all before the `@` is secret, whatever it looks like.
            if name.ends_with("_PROXY")
                && let Some(Value::String(url)) = fields.get_mut("value")
                && let Some((before, host)) = url.rsplit_once('@')
            {
                *url = masked(before, host);
            }
            fields.values_mut().for_each(hide_passwords);
        }
        _ => {}
    }
}

/// `user:password@host` needs no scheme, but `image:tag@sha256:...` is no URL.
fn without_userinfo(word: &str) -> String {
    match word.rsplit_once('@') {
        Some((before, host))
            if before.contains(':')
                && !host.starts_with("sha256:")
                && !host.starts_with("sha512:") =>
        {
            masked(before, host)
        }
        _ => word.to_owned(),
    }
}

/// Keeps what cannot be a credential: a flag's name, and the scheme.
fn masked(before: &str, host: &str) -> String {
    let (head, rest) = before.split_once(':').unwrap_or_default();
    match head.split_once('=') {
        _ if rest.starts_with("//") => format!("{head}://***@{host}"),
        Some((flag, _)) if flag.starts_with('-') => format!("{flag}=***@{host}"),
        _ => format!("***@{host}"),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_diff_shows_no_password_whatever_the_form_of_the_url() {
        for (name, value, expected) in [
            ("A", "http://me:p@ss@proxy:3128", "http://***@proxy:3128"),
            ("A", "run --proxy=me:pass@proxy now", "run --proxy=***@proxy now"),
            ("HTTP_PROXY", "u:canary@proxy.test:3128", "***@proxy.test:3128"),
            ("https_proxy", "http://me:two words/@proxy", "http://***@proxy"),
            ("HTTP_PROXY", "token@proxy", "***@proxy"),
            ("A", "quay.io/a:1@sha256:1", "quay.io/a:1@sha256:1"),
            ("A", "ops@example.com", "ops@example.com"),
        ] {
            let mut env = json!([{"name": name, "value": value}]);
            hide_passwords(&mut env);
            assert_eq!(env[0]["value"], expected);
        }
    }
}
