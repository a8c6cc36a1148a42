//! `plimsoll save-state`: what `check --state` needs of a live cluster.

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Context;

use super::output;
use super::state::{self, KubeconfigArgs};
use crate::check::saved;
use crate::config::Config;
use crate::metrics::Metrics;
use crate::rules::table::NAMES;

const EXAMPLES: &str = "\
Examples:
  plimsoll save-state > cluster.yaml
  plimsoll check --state cluster.yaml apps/";

/// Print a live cluster's state for check --state, with no credential in it
///
/// It holds the storage objects, workloads and Hive's objects, and Plimsoll's configuration. No
/// Secret is read, and free text such as the values of variables is hidden.
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// Plimsoll's namespace [default: the kubeconfig's if Plimsoll runs there, or plimsoll-system]
    #[arg(long, value_name = "NS")]
    namespace: Option<String>,

    #[command(flatten)]
    kubeconfig: KubeconfigArgs,
}

pub async fn run(args: Args, config: Option<PathBuf>) -> anyhow::Result<ExitCode> {
    let cluster = args.kubeconfig.installation(args.namespace, &Metrics::new()).await?;
    let (place, text) = match config {
        Some(path) => {
            let place = path.display().to_string();
            (place.clone(), crate::input::read(&path).context(place)?)
        }
        None => {
            (state::config_place(&cluster), state::installed_config(&cluster).await?.into_bytes())
        }
    };
    let config = Config::parse(&text, &NAMES).context(place)?;
    // All of it or nothing: with half a state, updates would pass for new objects.
    output::yaml(saved::save(&cluster, &config, &text).await?)?;
    Ok(ExitCode::SUCCESS)
}
