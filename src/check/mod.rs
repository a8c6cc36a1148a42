//! `plimsoll check`: what a cluster with Plimsoll would make of a set of manifests.
//!
//! ```text
//! files ─▶ input ─▶ stored ─▶ request, one at a time ─▶ whole ─▶ locate
//!          sorts    finds     merges, runs the rules    pods,    file and line
//!          and      what      and joins the state       sums,    of each finding
//!          skips    exists                              addresses
//! ```

mod conceal;
mod folder;
pub mod input;
mod locate;
mod request;
pub mod saved;
mod stored;
mod whole;

use std::path::PathBuf;
use std::time::Duration;

use serde::Serialize;
use serde_json::Value;

pub use self::conceal::has_stand_ins;
use self::input::Entry;
pub use self::locate::Located;
use crate::admission::{Decision, Pipeline, Reported};
use crate::apply::{self, Stored};
use crate::cluster::Cluster;
use crate::config::Config;
use crate::model::finding::Finding;
use crate::model::resource::{CONFIG_MAPS, SECRETS};
use crate::rules::table::Rule;

/// For what one object needs fetched, from a live cluster or a signature store.
const PATIENCE: Duration = Duration::from_secs(30);

/// A cluster's state, and the rules over it.
#[derive(Clone, Copy)]
pub struct Checker<'a> {
    pub cluster: &'a Cluster,
    pub pipeline: &'a Pipeline,
    pub config: &'a Config,
    /// For the objects that name none.
    pub default_namespace: &'a str,
    /// The objects are to be applied, so nothing in them may be hidden.
    pub keeps_objects_whole: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Operation {
    Create,
    Update,
    Unchanged,
}

/// What became of one document. Its serialised form is a result of `check -o json`.
#[derive(Serialize)]
pub struct Checked {
    pub allowed: bool,
    /// As it would be stored. `None` for what may hold credentials.
    pub object: Option<Value>,
    pub findings: Vec<Located>,
    pub operation: Operation,
    /// Such as `StorageClass fast`.
    pub subject: String,
    pub file: String,
    pub line: usize,
    #[serde(skip)]
    pub origin: String,
    /// The object before Plimsoll's patches, if there are any.
    #[serde(skip)]
    pub unpatched: Option<Value>,
}

/// A file or a document that is not what it should be.
#[derive(Debug)]
pub struct Unreadable {
    pub file: PathBuf,
    pub line: Option<usize>,
    /// It names the file.
    pub message: String,
}

/// So that a report for machines shows why there are no verdicts.
impl From<Unreadable> for Checked {
    fn from(Unreadable { file, line, message }: Unreadable) -> Self {
        let (file, line) = (file.display().to_string(), line.unwrap_or(1));
        let reported = Reported::new("unreadable-input", &Finding::deny("", message));
        Self {
            allowed: false,
            object: None,
            findings: vec![Located { reported, file: file.clone(), line }],
            operation: Operation::Create,
            subject: "cannot read".to_owned(),
            origin: file.clone(),
            file,
            line,
            unpatched: None,
        }
    }
}

#[derive(Default)]
pub struct Report {
    pub results: Vec<Checked>,
    pub unreadable: Vec<Unreadable>,
    /// What could not be looked at.
    pub warnings: Vec<String>,
}

/// A document on its way to being [`Checked`].
struct Judged {
    entry: Entry,
    stored: Option<Stored>,
    /// Merged and patched. Null for an install-config.
    object: Value,
    unpatched: Option<Value>,
    operation: Operation,
    findings: Vec<Reported>,
}

impl Checker<'_> {
    /// Fails only if the cluster cannot be read.
    pub async fn check(self, entries: Vec<Entry>) -> anyhow::Result<Report> {
        let mut report = Report::default();
        // All at the start: two documents for one object are alternatives, as two overlays are, and
        // the second is no update of the first.
        let stored = stored::find_all(self, &entries, &mut report.warnings).await?;
        for (entry, stored) in entries.iter().zip(&stored) {
            if entry.is(SECRETS) || entry.is(CONFIG_MAPS) {
                let joined = self.join_early(entry, stored.as_ref());
                report.unreadable.extend(joined.err().map(|error| entry.unreadable(&error)));
            }
        }
        if !report.unreadable.is_empty() {
            return Ok(report);
        }

        let mut all: Vec<_> = entries
            .into_iter()
            .zip(stored)
            .map(|(entry, stored)| Judged::new(entry, stored))
            .collect();
        let mut in_turn: Vec<_> = all.iter_mut().collect();
        in_turn.sort_by_key(|judged| !judged.entry.goes_first);
        for judged in in_turn {
            if let Err(error) = self.judge(judged).await {
                report.unreadable.push(judged.entry.unreadable(&error));
            }
        }
        whole::judge(self, &mut all, &mut report).await;
        let findings = locate::all(&all);
        if !self.keeps_objects_whole {
            all.iter_mut().for_each(Judged::hide_inherited);
        }
        report.results = all.into_iter().zip(findings).map(Judged::into_checked).collect();
        Ok(report)
    }

    /// What the user is told of a rule's findings, when no pipeline has held them to its mode.
    fn in_mode(self, rule: &Rule, namespace: &str, findings: Vec<Finding>) -> Vec<Reported> {
        Decision::told(rule, rule.mode(self.config, namespace, None), findings)
    }
}

impl Judged {
    fn new(entry: Entry, stored: Option<Stored>) -> Self {
        let operation = if stored.is_some() { Operation::Update } else { Operation::Create };
        Self {
            entry,
            stored,
            object: Value::Null,
            unpatched: None,
            operation,
            findings: Vec::new(),
        }
    }

    fn allowed(&self) -> bool {
        !self.findings.iter().any(|reported| reported.finding.denies())
    }

    fn hide_inherited(&mut self) {
        let Some(stored) = self.stored.take() else { return };
        for object in self.unpatched.iter_mut().chain([&mut self.object]) {
            conceal::hide_inherited(object, &stored.object, &self.entry.document.value);
        }
    }

    fn into_checked((this, findings): (Self, Vec<Located>)) -> Checked {
        let allowed = this.allowed();
        let Self { entry: Entry { document, manifest, .. }, operation, .. } = this;
        let is_shown = manifest.as_ref().is_some_and(|manifest| manifest.kind != SECRETS.kind);
        // What is printed can be applied, which a resourceVersion would soon prevent.
        let shown = |object| match operation {
            _ if !is_shown => None,
            Operation::Create => Some(object),
            Operation::Update | Operation::Unchanged => Some(apply::without_bookkeeping(object)),
        };
        let subject =
            manifest.map(|manifest| format!("{} {}", manifest.kind, manifest.identify().1));
        Checked {
            allowed,
            object: shown(this.object),
            findings,
            operation,
            subject: subject.unwrap_or_else(|| "install-config".to_owned()),
            file: document.file.display().to_string(),
            line: document.outline.line,
            origin: document.origin,
            unpatched: this.unpatched.and_then(shown),
        }
    }
}
