//! Findings as the workflow commands of GitHub Actions, which show beside the lines of a pull request.

use std::path::Path;

use super::{Outcome, from_here};
use crate::check::{Checked, Located};
use crate::model::text::printable;

pub fn annotations(outcome: &Outcome) -> String {
    outcome.findings().map(annotation).collect()
}

fn annotation((result, Located { reported, file, line }): (&Checked, &Located)) -> String {
    let level = if reported.finding.denies() { "error" } else { "warning" };
    let message = data(&format!("{}: {}", result.subject, reported.detail()));
    let title = reported.rule;
    match file.as_str() {
        "-" => format!("::{level} title={title}::{message} (standard input, line {line})\n"),
        file => {
            let file = property(&from_here(Path::new(file)));
            format!("::{level} title={title},file={file},line={line}::{message}\n")
        }
    }
}

/// The runner decodes `%25`, `%0D` and `%0A`. What is printable has no line breaks.
fn data(text: &str) -> String {
    printable(text).replace('%', "%25")
}

fn property(text: &str) -> String {
    data(text).replace(':', "%3A").replace(',', "%2C")
}
