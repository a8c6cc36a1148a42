//! `plimsoll check`: the webhook's rules, for a laptop or a CI job.

mod github;
mod junit;
mod sarif;
mod text;

use std::collections::BTreeMap;
use std::path::{Component, Path, PathBuf};
use std::process::ExitCode;

use anyhow::ensure;
use serde::Serialize;

use super::state::StateArgs;
use super::{COULD_NOT_RUN, exit_code, output};
use crate::check::input::{Input, Reason, Skipped};
use crate::check::{Checked, Checker, Located, Unreadable, has_stand_ins};
use crate::config::Config;
use crate::model::text::{count, is_label_value, is_object_name, some_of};

const EXAMPLES: &str = "\
Examples:
  plimsoll check --state examples/state examples/manifests
  plimsoll check install-config.yaml
  helm template my-driver ./chart | plimsoll check --live -
  plimsoll check --state cluster.yaml --fail-on warn -o sarif apps/ > plimsoll.sarif
  plimsoll check -o yaml controller.yaml > rendered.yaml

Exits with 0 if everything is admitted, 1 if something is denied, and 2 for unreadable input.";

/// Run manifests, or an install-config, through the rules
///
/// An object that --state or --live has is judged as an update, merged as kubectl apply would merge
/// it; any other as new. Each joins the state if it is admitted. A document with no kind is an
/// install-config, but in a folder it is skipped unless it looks like one.
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// Files or folders of manifests; - is standard input
    #[arg(value_name = "FILE", required = true)]
    files: Vec<PathBuf>,

    #[arg(short, long, value_name = "FORMAT", default_value = "text", help = "What to print")]
    output: Format,

    /// The least finding that makes it exit with 1
    #[arg(long, value_name = "SEVERITY", default_value = "deny")]
    fail_on: FailOn,

    /// Print only the documents that have findings, with no diff, note or summary
    #[arg(short, long)]
    quiet: bool,

    /// The namespace of objects that name none, in the input and in --state [default: default]
    #[arg(long, value_name = "NS", value_parser = namespace)]
    default_namespace: Option<String>,

    /// Start from the cluster of your kubeconfig and its Plimsoll's configuration. Nothing is written to it
    #[arg(long)]
    live: bool,

    #[command(flatten)]
    state: StateArgs,
}

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
enum Format {
    /// Findings and a diff
    Text,
    /// The patched objects, with findings on standard error
    Yaml,
    /// Findings and patched objects
    Json,
    /// SARIF 2.1.0, for code scanning
    Sarif,
    /// JUnit XML, with a test case for each document
    Junit,
    /// Annotations for a GitHub Actions job
    Github,
}

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
enum FailOn {
    Deny,
    Warn,
}

impl FailOn {
    fn fails(self, finding: &Located) -> bool {
        self == Self::Warn || finding.reported.finding.denies()
    }
}

/// What the formats print. Its serialised form is `-o json`.
#[derive(Serialize)]
struct Outcome {
    results: Vec<Checked>,
    skipped: Vec<Skipped>,
}

impl Outcome {
    fn findings(&self) -> impl Iterator<Item = (&Checked, &Located)> {
        self.results.iter().flat_map(|result| result.findings.iter().map(move |it| (result, it)))
    }
}

fn namespace(name: &str) -> Result<String, &'static str> {
    let is_valid = is_object_name(name) && is_label_value(name) && !name.contains('.');
    is_valid.then(|| name.to_owned()).ok_or("a namespace has up to 63 of a-z, 0-9 and -")
}

pub async fn run(mut args: Args, config: Option<Config>) -> anyhow::Result<ExitCode> {
    let Input { entries, skipped, unreadable, has_text } =
        Input::read(&args.files, args.default_namespace.as_deref());
    if !unreadable.is_empty() {
        return args.refuse(unreadable);
    }
    // Nothing at all is what a command prints when it fails before a pipe.
    ensure!(has_text, "the input holds no documents");

    args.state.default_namespace.clone_from(&args.default_namespace);
    let state = args.state.load(args.live, config).await?;
    let checker = Checker {
        cluster: &state.cluster,
        pipeline: &state.pipeline,
        config: &state.config,
        default_namespace: args.default_namespace.as_deref().unwrap_or("default"),
        keeps_objects_whole: args.output == Format::Yaml,
    };
    let report = checker.check(entries).await?;
    if !report.unreadable.is_empty() {
        return args.refuse(report.unreadable);
    }
    for warning in &report.warnings {
        output::warning(warning);
    }
    let outcome = Outcome { results: report.results, skipped };
    let mut passed = !outcome.findings().any(|(_, finding)| args.fail_on.fails(finding));
    for Skipped { file, line, reason } in &outcome.skipped {
        if *reason == Reason::NoKind {
            output::warning(&format!("{file}: line {line}: {}", reason.as_str()));
            passed &= args.fail_on == FailOn::Deny;
        }
    }
    let mut summary = String::new();
    if !args.quiet {
        note_what_is_left_out(&outcome);
        summary = text::summary(&outcome);
    }
    args.print(outcome, &summary)?;
    Ok(exit_code(passed))
}

impl Args {
    fn refuse(&self, unreadable: Vec<Unreadable>) -> anyhow::Result<ExitCode> {
        for Unreadable { message, .. } in &unreadable {
            output::error(message);
        }
        if matches!(self.output, Format::Sarif | Format::Junit | Format::Github) {
            let results = unreadable.into_iter().map(Checked::from).collect();
            self.print(Outcome { results, skipped: Vec::new() }, "")?;
        }
        Ok(ExitCode::from(COULD_NOT_RUN))
    }

    fn print(&self, mut outcome: Outcome, summary: &str) -> anyhow::Result<()> {
        // The objects are what `-o yaml` is for.
        if self.quiet && self.output != Format::Yaml {
            outcome.results.retain(|result| !result.findings.is_empty());
            outcome.skipped.clear();
        }
        match self.output {
            Format::Text if self.quiet => output::text(&text::findings(&outcome))?,
            Format::Text => output::text(&format!("{}\n{summary}", text::with_diffs(&outcome)?))?,
            Format::Json => output::json(&outcome)?,
            Format::Sarif => output::json(&sarif::log(&outcome))?,
            Format::Junit => output::text(&junit::report(&outcome, self.fail_on)?)?,
            Format::Github => output::text(&(github::annotations(&outcome) + summary))?,
            Format::Yaml => {
                anstream::eprint!("{}", text::findings(&outcome));
                output::yaml(outcome.results.iter().filter_map(|result| result.object.as_ref()))?;
                outcome.results.iter().for_each(note_what_cannot_be_applied);
            }
        }
        Ok(())
    }
}

fn note_what_cannot_be_applied(Checked { subject, object, .. }: &Checked) {
    match object {
        None => output::note(&format!("{subject} is left out, as it may hold credentials")),
        Some(object) if has_stand_ins(object) => output::warning(&format!(
            "{subject} holds stand-ins from the saved state; to apply it, check it with --live"
        )),
        Some(_) => {}
    }
}

fn note_what_is_left_out(Outcome { results, skipped }: &Outcome) {
    let mut by_reason = BTreeMap::<_, Vec<&str>>::new();
    for Skipped { file, reason, .. } in skipped.iter().filter(|it| it.reason != Reason::NoKind) {
        by_reason.entry(reason).or_default().push(file);
    }
    for (reason, mut files) in by_reason {
        let documents = count(files.len(), "document");
        files.dedup();
        output::note(&format!("skipped {documents} in {}: {}", some_of(files), reason.as_str()));
    }
    if results.is_empty() {
        output::note("the input holds nothing to check");
    }
}

/// The path as a code host expects it, which is from the repository's root, where a CI job runs.
fn from_here(file: &Path) -> String {
    let here = std::env::current_dir().unwrap_or_default();
    let parts = file.strip_prefix(here).unwrap_or(file).components();
    parts.filter(|part| *part != Component::CurDir).collect::<PathBuf>().display().to_string()
}
