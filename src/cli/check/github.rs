//! Findings as the workflow commands of GitHub Actions, which show beside the lines of a pull request.

use std::path::Path;

use super::{Outcome, from_here};
use crate::check::{Located, Unreadable};
use crate::input::manifests::name_of;
use crate::model::text::printable;

pub fn annotations(outcome: &Outcome) -> String {
    let annotations = outcome.findings().map(|(result, Located { reported, file, line })| {
        let level = if reported.finding.denies() { "error" } else { "warning" };
        let message = format!("{}: {}", result.subject, reported.detail());
        command(level, reported.rule, Path::new(file), Some(*line), &message)
    });
    annotations.collect()
}

pub fn errors(unreadable: &[Unreadable]) -> String {
    let error = |Unreadable { file, line, message }: &Unreadable| {
        command("error", "unreadable input", file, *line, message)
    };
    unreadable.iter().map(error).collect()
}

fn command(level: &str, title: &str, file: &Path, line: Option<usize>, message: &str) -> String {
    let (place, message) = match line {
        // There is no file to annotate.
        Some(line) if file == "-" => {
            (String::new(), format!("{message} ({}, line {line})", name_of(file)))
        }
        Some(line) => {
            (format!(",file={},line={line}", property(&from_here(file))), message.to_owned())
        }
        None => (String::new(), message.to_owned()),
    };
    format!("::{level} title={title}{place}::{}\n", data(&message))
}

/// The runner decodes `%25`, `%0D` and `%0A`. What is printable has no line breaks.
fn data(text: &str) -> String {
    printable(text).replace('%', "%25")
}

fn property(text: &str) -> String {
    data(text).replace(':', "%3A").replace(',', "%2C")
}
