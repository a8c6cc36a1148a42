//! The sum of the rules' verdicts, once each has been held to its mode.

use serde::Serialize;

use crate::config::Mode;
use crate::model::finding::{Finding, Severity};
use crate::model::json::DecodeError;
use crate::model::patch::Patch;
use crate::model::text::{clipped, printable, some_of};
use crate::rules::Verdict;
use crate::rules::table::Rule;

const MAX_FINDINGS_PER_RULE: usize = 100;
const MAX_MESSAGE_BYTES: usize = 1024;
const MAX_FIELD_BYTES: usize = 256;
const MAX_VALUE_BYTES: usize = 256;

/// A finding, the rule that made it, and the weight that its mode leaves it.
#[derive(Clone, Debug, Serialize)]
pub struct Reported {
    pub rule: &'static str,
    #[serde(flatten)]
    pub finding: Finding,
}

#[derive(Debug, Default)]
pub struct Decision {
    pub patch: Patch,
    /// What the user is told.
    pub findings: Vec<Reported>,
    /// What rules in audit mode found. It goes only to the logs.
    pub audited: Vec<Reported>,
    /// Why a rule could not read the object, if one could not.
    pub unreadable: Option<DecodeError>,
}

impl Decision {
    pub fn allowed(&self) -> bool {
        !self.findings.iter().any(|reported| reported.finding.denies())
    }

    /// What the user is told of findings that were made outside the pipeline.
    pub fn told(rule: &Rule, mode: Mode, findings: Vec<Finding>) -> Vec<Reported> {
        let mut decision = Self::default();
        if mode != Mode::Off {
            decision.add(rule, mode, findings.into());
        }
        decision.findings
    }

    pub fn add(&mut self, rule: &Rule, mode: Mode, verdict: Verdict) {
        let Verdict { mut findings, patch, .. } = verdict;
        if mode == Mode::Enforce {
            self.patch.append(patch);
        } else {
            soften(&mut findings, &patch, rule);
        }
        if findings.len() > MAX_FINDINGS_PER_RULE {
            findings.sort_by_key(|finding| !finding.denies());
            let left_out = findings.split_off(MAX_FINDINGS_PER_RULE).len();
            findings.push(Finding::warn("", format!("{left_out} more findings are left out")));
        }
        let list = if mode == Mode::Audit { &mut self.audited } else { &mut self.findings };
        list.extend(findings.iter().map(|finding| Reported::new(rule.name, finding)));
    }
}

/// Rewords a verdict that is not carried out, so that it claims nothing that did not happen.
fn soften(findings: &mut Vec<Finding>, withheld: &Patch, rule: &Rule) {
    for finding in &mut *findings {
        if finding.denies() && rule.default_mode == Mode::Enforce {
            finding.message.insert_str(0, "would deny: ");
        } else if finding.describes_patch {
            finding.message.insert_str(0, "would be ");
        }
        finding.severity = Severity::Warn;
    }
    if !withheld.is_empty() {
        let changes = withheld.changes().map(|(path, value)| match value {
            _ if !rule.shows_values => path.to_owned(),
            Some(value) => format!("{path} to {}", clipped(&value.to_string(), MAX_VALUE_BYTES)),
            None => format!("{path} to nothing"),
        });
        findings.push(Finding::warn("", format!("would change {}", some_of(changes))));
    }
}

impl Reported {
    /// Messages quote users' text, and this is the one place where it is made safe to show.
    pub fn new(rule: &'static str, finding: &Finding) -> Self {
        let show = |text: &str, limit| clipped(&printable(text), limit).into_owned();
        let (field, message) =
            (show(&finding.field, MAX_FIELD_BYTES), show(&finding.message, MAX_MESSAGE_BYTES));
        Self { rule, finding: Finding { field, message, ..*finding } }
    }

    /// `field: message`.
    pub fn detail(&self) -> String {
        match &*self.finding.field {
            "" => self.finding.message.clone(),
            field => format!("{field}: {}", self.finding.message),
        }
    }

    /// `rule: field: message`.
    pub fn line(&self) -> String {
        format!("{}: {}", self.rule, self.detail())
    }
}
