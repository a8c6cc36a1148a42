//! `plimsoll verify-release`: the `release-signature` rule's verdict on one image.

use std::fmt::Write;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::Context;
use serde_json::json;
use tokio::time::Instant;

use super::exit_code;
use super::output::{self, BAD, Format, GOOD, paint};
use super::state::{self, StateArgs};
use crate::cluster::Cluster;
use crate::config::Config;
use crate::metrics::Metrics;
use crate::model::text::printable;
use crate::signature::{Signer, Untrusted, VerifyError};

const EXAMPLES: &str = "\
Examples:
  plimsoll verify-release --namespace plimsoll-system --config-map release-verification \\
      quay.io/openshift-release-dev/ocp-release@sha256:...
  plimsoll verify-release --state release-verification.yaml IMAGE

Exits with 0 if every keyring has signed the image, 1 if not, and 2 if the ConfigMap is unusable.";

/// Check that an OpenShift release image is signed
///
/// The keyrings and signature stores come from a ConfigMap, in the cluster or under --state. No
/// registry is contacted.
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// The image, by digest
    image: String,

    /// The ConfigMap's name [default: releaseVerification.configMap, or the only one under --state]
    #[arg(long, value_name = "NAME")]
    config_map: Option<String>,

    /// How long to wait for the stores
    #[arg(long, value_name = "SECONDS", default_value_t = 10, value_parser = clap::value_parser!(u16).range(1..))]
    timeout: u16,

    #[arg(short, long, value_name = "FORMAT", default_value = "text", help = "What to print")]
    output: Format,

    #[command(flatten)]
    state: StateArgs,
}

pub async fn run(args: Args, config: Option<Config>) -> anyhow::Result<ExitCode> {
    let (cluster, name) = locate(&args, config).await?;
    let deadline = Instant::now() + Duration::from_secs(args.timeout.into());
    let verdict = match cluster.verify_release(&name, &args.image, deadline).await {
        Ok(signers) => Ok(signers),
        Err(Untrusted::Image(error)) => Err(error),
        Err(setup) => return Err(setup.into()),
    };
    match args.output {
        Format::Text => output::text(&text(&args.image, &verdict)?)?,
        Format::Json => output::json(&json!({
            "image": args.image,
            "verified": verdict.is_ok(),
            "signers": verdict.as_deref().unwrap_or_default(),
            "error": verdict.as_ref().err().map(ToString::to_string),
        }))?,
    }
    Ok(exit_code(verdict.is_ok()))
}

/// The cluster whose own namespace holds the ConfigMap, and the ConfigMap's name.
async fn locate(args: &Args, config: Option<Config>) -> anyhow::Result<(Cluster, String)> {
    let (state, metrics) = (&args.state, Metrics::new());
    let mut cluster = if state.state.is_empty() {
        state.kubeconfig.installation(state.namespace.clone(), &metrics).await?
    } else {
        state.offline(&metrics)?
    };
    let configured = state::configuration(&mut cluster, config).await?.release_verification;
    let mut name = args.config_map.clone().or(configured.map(|settings| settings.config_map));
    if cluster.client().is_none() {
        name = state.settle_beside(name.as_deref(), &mut cluster).await?.or(name);
    }
    let advice = "name the ConfigMap with --config-map, or set releaseVerification in --config";
    Ok((cluster, name.context(advice)?))
}

fn text(image: &str, verdict: &Result<Vec<Signer>, VerifyError>) -> anyhow::Result<String> {
    let (image, mut text) = (printable(image), String::new());
    match verdict {
        Ok(signers) => {
            writeln!(text, "{} {image}", paint(GOOD, "verified"))?;
            for Signer { keyring, fingerprint, .. } in signers {
                writeln!(text, "  {}: key {fingerprint}", printable(keyring))?;
            }
        }
        Err(error) => writeln!(
            text,
            "{} {image}\n  {}",
            paint(BAD, "not verified"),
            printable(&error.to_string())
        )?,
    }
    Ok(text)
}
