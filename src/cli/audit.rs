//! `plimsoll audit`: what existing objects break the rules.

use std::process::ExitCode;

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use serde_json::{Value, json};

use super::exit_code;
use super::output::{self, Format, STRONG, paint};
use super::state::StateArgs;
use crate::audit::{Audit, Faulted, Progress};
use crate::config::Config;
use crate::model::text::{count, printable};

const EXAMPLES: &str = "\
Examples:
  plimsoll audit
  plimsoll audit --config plimsoll.yaml -o json
  plimsoll audit --state examples/state --state examples/manifests

Exits with 1 if an enforced rule would deny some object, 2 if the audit could not run, and otherwise 0.";

/// Find the existing objects that break the rules
///
/// Nothing is written to the cluster. The configuration is the installed one, unless --config gives
/// another to try.
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// What to print
    #[arg(short, long, value_name = "FORMAT", default_value = "text")]
    output: Format,

    #[command(flatten)]
    state: StateArgs,
}

pub async fn run(args: Args, config: Option<Config>) -> anyhow::Result<ExitCode> {
    let audit = audit(&args.state, config).await?;
    match args.output {
        Format::Text => output::text(&text(&audit))?,
        Format::Json => {
            let results: Value = audit.faulted.iter().map(result).collect();
            output::json(&json!({"examined": audit.examined, "results": results}))?;
        }
    }
    Ok(exit_code(!audit.findings().any(|reported| reported.finding.denies())))
}

/// The bar is drawn only if standard error is a terminal.
async fn audit(state: &StateArgs, config: Option<Config>) -> anyhow::Result<Audit> {
    let bar = ProgressBar::new(1)
        .with_style(ProgressStyle::with_template("{msg:40} {wide_bar} {pos}/{len}")?)
        .with_finish(ProgressFinish::AndClear);
    bar.set_message("reading the cluster's state");
    let loaded = state.load(state.state.is_empty(), config).await?;
    Audit::run(&loaded.cluster, &loaded.pipeline, &loaded.config, |progress| {
        let Progress { resource, done, total } = progress;
        bar.set_message(resource.plural);
        bar.set_length(total as u64);
        bar.set_position(done as u64);
    })
    .await
}

fn text(audit: &Audit) -> String {
    let mut text = String::new();
    for Faulted { resource, key, findings, .. } in &audit.faulted {
        text += &paint(STRONG, printable(&format!("{} {key}", resource.kind)));
        text.push('\n');
        text.extend(findings.iter().map(|reported| output::finding(reported) + "\n"));
    }
    let gap = if text.is_empty() { "" } else { "\n" };
    let (examined, faulted) = (count(audit.examined, "object"), audit.faulted.len());
    format!("{text}{gap}{examined} examined, {faulted} with findings\n")
}

fn result(Faulted { resource, key, findings, .. }: &Faulted) -> Value {
    json!({
        "apiVersion": resource.api_version(),
        "kind": resource.kind,
        "namespace": key.namespace,
        "name": key.name,
        "findings": findings,
    })
}
