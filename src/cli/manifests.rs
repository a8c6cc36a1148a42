//! `plimsoll manifests`: what registers Plimsoll with the API server.

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, ensure};
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use url::Url;

use super::output;
use super::state::USUAL_NAMESPACE;
use crate::admission::registration::{self, Endpoint};
use crate::certificate;
use crate::config::Config;
use crate::rules::Phase;

const EXAMPLES: &str = "\
Example, for a server on the API server's own machine:
  plimsoll manifests --url https://127.0.0.1:8443 --certs certs | kubectl apply -f -";

/// Print Plimsoll's CRDs and both webhook configurations
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// Point the webhooks at a server outside the cluster, not at the Service "plimsoll"
    #[arg(long, value_name = "https://HOST:PORT")]
    url: Option<Url>,

    /// With --url, the folder of the server's ca.crt
    #[arg(long, value_name = "DIR", default_value = "certs")]
    certs: PathBuf,

    /// Plimsoll's own namespace, which has that Service
    #[arg(long, value_name = "NS", default_value = USUAL_NAMESPACE)]
    namespace: String,
}

pub fn run(args: &Args, config: &Config) -> anyhow::Result<ExitCode> {
    let outside = match &args.url {
        None => None,
        Some(url) => {
            let is_plain = url.username().is_empty()
                && url.password().is_none()
                && url.query().is_none()
                && url.fragment().is_none();
            ensure!(
                url.scheme() == "https" && is_plain,
                "--url: the API server takes only https, with no user, query or fragment"
            );
            certificate::files::create_if_absent(&args.certs)?;
            let path = args.certs.join(certificate::CA);
            let ca =
                crate::input::read(&path).and_then(|ca| certificate::certificates(&ca).map(|_| ca));
            let ca_bundle = STANDARD.encode(ca.with_context(|| path.display().to_string())?);
            Some((url.as_str().trim_end_matches('/').to_owned(), ca_bundle))
        }
    };
    let endpoint = Endpoint { namespace: args.namespace.clone(), outside };
    output::yaml([crate::driver::managed::crd()])?;
    output::yaml(
        [Phase::Mutate, Phase::Validate]
            .map(|phase| registration::configuration(phase, &endpoint, config)),
    )?;
    Ok(ExitCode::SUCCESS)
}
