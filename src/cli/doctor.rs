//! `plimsoll doctor`: whether an installation works.

use std::process::ExitCode;

use anyhow::Context;
use serde_json::json;

use super::output::{self, BAD, Format, GOOD, paint};
use super::{exit_code, state};
use crate::admission::registration::NAME;
use crate::config::Config;
use crate::doctor::{Diagnosis, Installation};
use crate::metrics::Metrics;
use crate::model::text::printable;

const EXAMPLES: &str = "\
Examples:
  plimsoll doctor
  plimsoll doctor --namespace storage -o json

Exits with 0 if every check passes, 1 if one fails, and 2 if the cluster cannot be read.";

/// Check an installation: registration, CA, reachability, RBAC and the leader's lease
///
/// Nothing is written; reachability is tried with a dry run. The configuration is that of the
/// ConfigMap "plimsoll", unless --config is given.
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// Plimsoll's namespace [default: the kubeconfig's if Plimsoll runs there, or plimsoll-system]
    #[arg(long, value_name = "NS")]
    namespace: Option<String>,

    /// The service account that Plimsoll runs as
    #[arg(long, value_name = "NAME", default_value = NAME)]
    service_account: String,

    /// What to print
    #[arg(short, long, value_name = "FORMAT", default_value = "text")]
    output: Format,

    #[command(flatten)]
    kubeconfig: state::KubeconfigArgs,
}

pub async fn run(args: Args, config: Option<Config>) -> anyhow::Result<ExitCode> {
    let mut cluster = args.kubeconfig.installation(args.namespace, &Metrics::new()).await?;
    let client = cluster.client().context("there is no cluster")?.clone();
    let config = state::configuration(&mut cluster, config).await?;
    let Args { service_account, output, .. } = args;
    let installation =
        Installation { client, namespace: cluster.namespace, service_account, config };

    let checks = installation.examine().await;
    match output {
        Format::Text => output::text(&checks.iter().map(line).collect::<String>())?,
        Format::Json => output::json(&json!({"checks": checks}))?,
    }
    Ok(exit_code(checks.iter().all(|diagnosis| diagnosis.ok)))
}

fn line(Diagnosis { check, ok, message }: &Diagnosis) -> String {
    let verdict = if *ok { paint(GOOD, "ok  ") } else { paint(BAD, "FAIL") };
    format!("{verdict}  {check:12}  {}\n", printable(message))
}
