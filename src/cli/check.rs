//! `plimsoll check`: the webhook's rules, for a laptop or a CI job.

use std::collections::HashMap;
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Context, ensure};
use serde_json::value::to_raw_value;
use serde_json::{Value, json};
use tokio::time::Instant;

use super::report::{self, Checked};
use super::state::{Loaded, StateArgs};
use super::{exit_code, output};
use crate::admission::Decision;
use crate::audit::addresses;
use crate::config::{Config, Mode};
use crate::hive::address_book::AddressBook;
use crate::hive::install_config;
use crate::input::manifests::{self, Document, Manifest};
use crate::model::Key;
use crate::model::finding::Finding;
use crate::model::resource::{CLUSTER_DEPLOYMENTS, CONFIG_MAPS, SECRETS};
use crate::model::text::printable;
use crate::rules::table::{DUPLICATE_CLUSTER, INSTALL_CONFIG};
use crate::rules::{Phase, Request};

/// For what one object needs fetched, under `--live` or from a signature store.
const PATIENCE: Duration = Duration::from_secs(30);

const EXAMPLES: &str = "\
Examples:
  plimsoll check --state examples/state examples/manifests
  plimsoll check install-config.yaml
  helm template my-driver ./chart | plimsoll check --live -
  plimsoll check -o yaml controller.yaml > rendered.yaml

Exits with 0 if everything is admitted, 1 if something is denied, and 2 for unreadable input.";

/// Run manifests, or an install-config, through the rules
///
/// Each document is a CREATE request, in order, and joins the state if it is admitted. Secrets
/// and ConfigMaps among them are state from the start. A document with no kind is an install-config.
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// Files or folders of manifests; - is standard input
    #[arg(value_name = "FILE", required = true)]
    files: Vec<PathBuf>,

    #[arg(short, long, value_name = "FORMAT", default_value = "text", help = "What to print")]
    output: Format,

    /// Start from the cluster of your kubeconfig and its Plimsoll's configuration. Nothing is written to it
    #[arg(long)]
    live: bool,

    #[command(flatten)]
    state: StateArgs,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Format {
    /// Findings and a diff
    Text,
    /// The patched objects, with findings on standard error
    Yaml,
    /// Findings and patched objects
    Json,
}

pub async fn run(args: Args, config: Option<Config>) -> anyhow::Result<ExitCode> {
    let mut documents = Vec::new();
    manifests::read(&args.files, |document| {
        let is_object = document
            .value
            .get("kind")
            .is_some_and(|kind| !kind.is_null() && kind != "InstallConfig");
        documents.push((is_object.then(|| Manifest::new(&document.value)).transpose()?, document));
        Ok(())
    })?;
    ensure!(!documents.is_empty(), "the input holds no documents");

    let state = args.state.load(args.live, config).await?;
    for (manifest, document) in &documents {
        if let Some(source) =
            manifest.as_ref().filter(|manifest| manifest.is(SECRETS) || manifest.is(CONFIG_MAPS))
        {
            state.cluster.store(source).with_context(|| document.origin.clone())?;
        }
    }
    let bare = documents.iter().filter(|(manifest, _)| manifest.is_none());
    let mut shared_by_files = shared_addresses(bare.map(|(_, document)| document)).into_iter();
    let (mut results, mut deployments) = (Vec::new(), HashMap::new());
    for (manifest, document) in documents {
        let origin = document.origin.clone();
        if let Some(deployment) = manifest.as_ref().filter(|it| it.is(CLUSTER_DEPLOYMENTS)) {
            deployments.insert(deployment.identify().1, results.len());
        }
        results.push(match manifest {
            Some(manifest) => admit(&state, &manifest, document).await.context(origin)?,
            None => bare_install_config(
                &state.config,
                document,
                shared_by_files.next().unwrap_or_default(),
            ),
        });
    }
    compare_deployments(&state, &deployments, &mut results).await;

    match args.output {
        Format::Text => output::text(&report::text(&results, true)?)?,
        Format::Json => output::json(&json!({"results": results}))?,
        Format::Yaml => {
            anstream::eprint!("{}", report::text(&results, false)?);
            output::yaml(results.iter().filter_map(|result| result.object.as_ref()))?;
            for Checked { subject, .. } in results.iter().filter(|result| result.object.is_none()) {
                anstream::eprintln!(
                    "{} is left out, as it may hold credentials",
                    printable(subject)
                );
            }
        }
    }
    Ok(exit_code(results.iter().all(|result| result.allowed)))
}

/// Both phases, as the API server runs them.
async fn admit(state: &Loaded, manifest: &Manifest, document: Document) -> anyhow::Result<Checked> {
    let (resource, key) = manifest.identify();
    let mut object = document.value.clone();
    let mut findings = Vec::new();
    let mut allowed = true;
    for (resource, phase) in resource
        .into_iter()
        .flat_map(|resource| [(resource, Phase::Mutate), (resource, Phase::Validate)])
    {
        let json = to_raw_value(&object)?;
        let decision = state
            .pipeline
            .review(phase, &Request::create(resource, &key, &json), Instant::now() + PATIENCE)
            .await;
        allowed &= decision.allowed();
        if let Some(error) = decision.unreadable {
            return Err(error.into());
        }
        decision.patch.apply_to(&mut object)?;
        findings.extend(decision.findings);
    }
    if allowed {
        state.cluster.store(&Manifest::new(&object)?)?;
    }
    let shown = (manifest.kind != SECRETS.kind).then_some(object);
    Ok(Checked {
        subject: format!("{} {key}", manifest.kind),
        origin: document.origin,
        sent: document.value,
        allowed,
        object: shown,
        findings,
    })
}

/// Adds the addresses that the input's ClusterDeployments share, with each other or with the state's.
async fn compare_deployments(
    state: &Loaded,
    positions: &HashMap<Key, usize>,
    results: &mut [Checked],
) {
    if positions.is_empty() {
        return;
    }
    let shared = addresses::shared(&state.cluster, &state.config).await.unwrap_or_else(|error| {
        output::warning(&format!("the clusters' addresses were not compared: {error}"));
        Vec::new()
    });
    for ((key, _), findings) in shared {
        if let Some(result) = positions.get(&key).and_then(|&position| results.get_mut(position)) {
            result.findings.extend(findings);
        }
    }
}

fn shared_addresses<'a>(install_configs: impl Iterator<Item = &'a Document>) -> Vec<Vec<Finding>> {
    let mut book = AddressBook::default();
    for Document { origin, value, .. } in install_configs {
        book.add("", origin.clone(), install_config::addresses(value));
    }
    book.findings()
}

fn bare_install_config(config: &Config, document: Document, shared: Vec<Finding>) -> Checked {
    let mut decision = Decision::default();
    let own = install_config::validate_document(&document.value);
    for (rule, findings) in [(&INSTALL_CONFIG, own), (&DUPLICATE_CLUSTER, shared)] {
        match rule.mode(config, "", None) {
            Mode::Off => {}
            mode => decision.add(rule, mode, findings.into()),
        }
    }
    Checked {
        subject: "install-config".to_owned(),
        origin: document.origin,
        sent: Value::Null,
        allowed: decision.allowed(),
        object: None,
        findings: decision.findings,
    }
}
