//! `plimsoll package`: from a vendor's files to what the cluster needs to run them.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, Error, bail, ensure};
use serde_json::{Value, json};

use super::output;
use super::state::USUAL_NAMESPACE;
use crate::config::Config;
use crate::driver::ensure_valid;
use crate::driver::managed::package::{CLIENT_SIDE_APPLY_BYTES, Entry, package};
use crate::driver::managed::{self, Assets, ManagedDriver, Unset, helm};
use crate::driver::object::Part;
use crate::hooks::{ClusterInfo, Facts, Variables};
use crate::input::manifests::Document;
use crate::input::vendor;
use crate::model::ObjectId;
use crate::model::json::{self, decode_value};
use crate::model::resource::{MANAGED_DRIVERS, SECRETS};
use crate::model::text::{is_object_name, some_of};

const EXAMPLES: &str = "\
Examples:
  plimsoll package examples/drivers | kubectl apply -f -
  plimsoll package deploy/ --set DRIVER_IMAGE=example.com/driver:v2 | plimsoll render --diff -
  helm template NAME CHART -n storage --include-crds | plimsoll package - --driver-namespace storage
  kustomize build overlay/ | plimsoll package -

Exits with 0 if the package is printed, and 2 if it is not.";

/// Turn a CSI driver's manifests into ConfigMaps of assets and a ManagedDriver
///
/// What is no manifest is left out, and the variables that still need a value are listed on standard
/// error. If the input holds a ManagedDriver, the printed one has its settings.
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// Files or folders of manifests; - is standard input
    #[arg(value_name = "FILE", required = true)]
    files: Vec<PathBuf>,

    /// A value for ${NAME}. May be repeated
    #[arg(long = "set", value_name = "NAME=VALUE")]
    variables: Vec<String>,

    /// The CSI driver's name [default: that of the ManagedDriver or the CSIDriver in the input]
    #[arg(long)]
    name: Option<String>,

    /// The namespace of the manifests that name none [default: Plimsoll's]
    #[arg(long, value_name = "NS")]
    driver_namespace: Option<String>,

    /// Plimsoll's own namespace, which gets the ConfigMaps
    #[arg(long, value_name = "NS", default_value = USUAL_NAMESPACE)]
    namespace: String,
}

pub fn run(args: Args, config: &Config) -> anyhow::Result<ExitCode> {
    ensure!(is_object_name(&args.namespace), "--namespace: is not a namespace's name");
    let (mut drivers, documents) = read(&args.files)?;
    ensure!(!documents.is_empty(), "the input holds no manifests");
    ensure!(drivers.len() <= 1, "the input holds several ManagedDrivers; package one at a time");
    let assets: Assets = documents.iter().map(|it| (it.origin.clone(), it.value.clone())).collect();
    managed::refuse_excess(&assets).map_err(Error::msg)?;

    let namespace = args.namespace.clone();
    let driver = resource(args, drivers.pop().map(|document| document.value), &assets)?;
    let entries: Vec<Entry> = documents.iter().map(entry).collect::<Result<_, _>>()?;
    let is_large = entries.iter().any(|entry| entry.bytes > CLIENT_SIDE_APPLY_BYTES);
    let objects = package(driver, entries, &namespace);
    let driver = ManagedDriver::read(&decode_value(objects.last().unwrap_or(&Value::Null))?)?;
    ensure_valid(driver.check(&config.drivers.allowed_registries))?;
    review(&driver, &assets, &namespace, config)?;
    if is_large {
        output::note(
            "an object is too large for a client-side apply; use kubectl apply --server-side",
        );
    }
    output::yaml(objects)?;
    Ok(ExitCode::SUCCESS)
}

/// The ManagedDrivers among a vendor's files, and the manifests. It says what else it has met.
pub fn read(paths: &[PathBuf]) -> anyhow::Result<(Vec<Document>, Vec<Document>)> {
    let files = vendor::read(paths)?;
    for note in &files.notes {
        output::note(note);
    }
    let is_driver = |document: &Document| ObjectId::of(&document.value).is(MANAGED_DRIVERS);
    Ok(files.manifests.into_iter().partition(is_driver))
}

/// The `given` ManagedDriver or a new one, with what the flags say.
fn resource(args: Args, given: Option<Value>, assets: &Assets) -> anyhow::Result<Value> {
    let given = given.unwrap_or_default();
    let name = match args.name.or(json::entry(&given, "/metadata", "name").map(str::to_owned)) {
        Some(name) => name,
        None => registered_name(assets)?,
    };
    ensure!(is_object_name(&name), "{name:?} is not a CSI driver's name; give that with --name");
    let mut driver = json!({
        "apiVersion": MANAGED_DRIVERS.api_version(),
        "kind": MANAGED_DRIVERS.kind,
        "metadata": {"name": name},
    });
    // An exported resource has more, which is not for applying.
    for pointer in [json::LABELS, json::ANNOTATIONS, "/spec"] {
        for (key, value) in json::entries(&given, pointer) {
            json::set(&mut driver, pointer, key, value.clone());
        }
    }
    if let Some(namespace) = args.driver_namespace {
        json::set(&mut driver, "/spec", "driverNamespace", namespace);
    }
    for variable in &args.variables {
        // It is not quoted, as it may be a credential.
        let (name, value) = variable.split_once('=').context("--set: expected NAME=VALUE")?;
        json::set(&mut driver, "/spec/variables", name, value);
    }
    Ok(driver)
}

fn registered_name(assets: &Assets) -> anyhow::Result<String> {
    let ids = assets.iter().map(|(_, object)| ObjectId::of(object));
    let mut names: BTreeSet<String> =
        ids.filter(|id| id.part() == Part::Registration).map(|id| id.name).collect();
    if names.len() > 1 {
        bail!("the input has the CSIDrivers {}; choose one with --name", some_of(&names));
    }
    names.pop_first().context("the input has no CSIDriver; give the driver's name with --name")
}

fn entry(Document { file, origin, value, .. }: &Document) -> anyhow::Result<Entry> {
    let id = ObjectId::of(value);
    ensure!(
        !id.api_version.is_empty() && !id.kind.is_empty(),
        "{origin}: a manifest needs an apiVersion and a kind"
    );
    let name = match file.file_name() {
        Some(name) if file != Path::new("-") => name.to_string_lossy().into_owned(),
        _ => format!("{}-{}.yaml", id.kind.to_lowercase(), id.name),
    };
    let entry = Entry::new(&name, &output::to_yaml(value)?);
    ensure!(entry.fits_a_config_map(), "{origin}: {id} is larger than the 1 MiB of a ConfigMap");
    Ok(entry)
}

/// Refuses what could never be installed, and says what the user should know before applying.
fn review(
    ManagedDriver { spec, .. }: &ManagedDriver,
    assets: &Assets,
    own_namespace: &str,
    config: &Config,
) -> anyhow::Result<()> {
    let mut applied = Vec::new();
    for (origin, object) in assets {
        let id = ObjectId::of(object);
        match helm::left_out_hook(object) {
            Some(reason) => output::note(&format!("{id} will be left alone: {reason}")),
            None => applied.push((origin.as_str(), id, object)),
        }
    }
    let ids = || applied.iter().map(|(origin, id, _)| (*origin, id));
    let namespace = spec.driver_namespace.as_deref().unwrap_or(own_namespace);
    managed::refuse_repeats(ids(), namespace).map_err(Error::msg)?;

    for (_, id) in ids().filter(|(_, id)| id.is(SECRETS)) {
        output::warning(&format!(
            "{id} will be readable to all who can read ConfigMaps in {own_namespace}"
        ));
    }
    if spec.driver_namespace.is_none()
        && let Some((_, id)) =
            ids().find(|(_, id)| id.part().is_workload() && id.namespace.is_empty())
    {
        output::warning(&format!(
            "{id} names no namespace, and will be in {namespace}; choose with --driver-namespace"
        ));
    }
    let reported = ClusterInfo::default();
    let facts = Facts::new(&reported, &config.cluster);
    let variables = Variables::new(&facts, config, Some(&spec.variables));
    let objects = applied.iter().map(|(origin, _, object)| (*origin, *object));
    let unset = Unset::of(objects, |name| variables.get(name).is_some());
    let names: Vec<&str> = unset.names().collect();
    if !names.is_empty() {
        output::warning(&format!(
            "these variables need a value, from --set NAME=VALUE or the cluster's Plimsoll: {}",
            names.join(", ")
        ));
    }
    Ok(())
}
