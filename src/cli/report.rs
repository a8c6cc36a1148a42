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
