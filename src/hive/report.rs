//! Collects the findings of a rule that makes many checks, and quotes values safely.

use std::fmt;

use crate::model::finding::Finding;

/// How many findings of each severity are kept, so that a huge input cannot make a huger answer.
const MAX_FINDINGS: usize = 40;

/// Findings in the order in which they were made, denials first.
#[derive(Default)]
pub struct Report {
    denials: Vec<Finding>,
    warnings: Vec<Finding>,
    left_out: usize,
}

impl Report {
    /// Records a reason to refuse.
    pub fn deny(&mut self, field: impl Into<String>, message: impl Into<String>) {
        if self.denials.len() < MAX_FINDINGS {
            self.denials.push(Finding::deny(field, message));
        } else {
            self.left_out += 1;
        }
    }

    /// Records something that is probably a mistake.
    pub fn warn(&mut self, field: impl Into<String>, message: impl Into<String>) {
        if self.warnings.len() < MAX_FINDINGS {
            self.warnings.push(Finding::warn(field, message));
        } else {
            self.left_out += 1;
        }
    }

    /// Denies an empty `value`; `what` completes "is required: name ...".
    pub fn require(&mut self, field: impl Into<String>, value: &str, what: &str) {
        if value.is_empty() {
            self.deny(field, format!("is required: name {what}"));
        }
    }

    /// Whether anything has been denied so far.
    pub fn denies(&self) -> bool {
        !self.denials.is_empty()
    }

    /// Drops the denials that `earlier` has too: an update answers only for what it changes.
    pub fn without(mut self, earlier: &Self) -> Self {
        self.denials.retain(|finding| !earlier.denials.contains(finding));
        self
    }

    /// Everything that was recorded.
    pub fn finish(mut self) -> Vec<Finding> {
        self.denials.append(&mut self.warnings);
        if self.left_out > 0 {
            let message = format!("{} more findings are not shown; fix these first", self.left_out);
            self.denials.push(Finding::warn("", message));
        }
        self.denials
    }
}

/// Several pools may inherit one mistake, which is then recorded once.
impl Extend<Finding> for Report {
    fn extend<I: IntoIterator<Item = Finding>>(&mut self, findings: I) {
        for finding in findings {
            if self.denials.contains(&finding) || self.warnings.contains(&finding) {
                continue;
            }
            let record = if finding.denies() { Self::deny } else { Self::warn };
            record(self, finding.field, finding.message);
        }
    }
}

/// Shows a value only if it looks like a name or an address.
///
/// A slip of indentation or of the clipboard can put a credential in any field, so anything
/// else (a URL, several words, a long blob) is described instead.
pub struct Quoted<'a>(pub &'a str);

impl Quoted<'_> {
    pub fn is_shown(&self) -> bool {
        let Self(value) = self;
        let plain = |c: char| c.is_ascii_alphanumeric() || "._-:/*".contains(c);
        value.len() <= 100 && value.chars().all(plain) && !value.contains("://")
    }
}

impl fmt::Display for Quoted<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.is_shown() { write!(f, "\"{}\"", self.0) } else { f.write_str("the value given") }
    }
}

/// Asserts that `findings` are exactly `expected`, each written `SEVERITY FIELD: PART OF THE MESSAGE`.
#[cfg(test)]
#[track_caller]
pub fn assert_findings(findings: &[Finding], expected: &[&str], case: &str) {
    let matches = |(finding, expected): (&Finding, &&str)| {
        let (head, words) = expected.split_once(": ").unwrap();
        head == format!("{} {}", finding.severity.as_str(), finding.field)
            && finding.message.contains(words)
    };
    assert!(
        findings.len() == expected.len() && findings.iter().zip(expected).all(matches),
        "{case}\nexpected {expected:#?}\nfound {findings:#?}"
    );
}
