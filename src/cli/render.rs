//! `plimsoll render`: the objects that a driver resource would create.

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, ensure};
use kube::api::DynamicObject;
use serde_json::Value;

use super::state::{Loaded, StateArgs, USUAL_NAMESPACE};
use super::{exit_code, output};
use crate::config::Config;
use crate::driver::ibm::{self, Install, Site};
use crate::driver::json::{self, text};
use crate::driver::managed::{Assets, ManagedDriver, State};
use crate::driver::object::{DriverManifest, Part};
use crate::driver::owner::{DriverKind, Owner};
use crate::driver::{self, ensure_valid};
use crate::input::manifests::{self, Document};
use crate::model::json::decode_value;
use crate::model::resource::{CONFIG_MAPS, SECRETS};
use crate::model::text::printable;
use crate::model::{Key, ObjectId};
use crate::reconcile::DriverInputs;

const EXAMPLES: &str = "\
Examples:
  plimsoll render examples/drivers/driver.yaml --assets examples/drivers/assets
  plimsoll render ibmblockcsi.yaml
  kubectl get manageddriver NAME -o yaml | plimsoll render --live --namespace plimsoll-system -

Exits with 0 if everything renders, 1 if something does not, and 2 for unreadable input.";

/// Print the objects that a ManagedDriver, IBMBlockCSI or HostDefiner would create
///
/// Other documents in the files, such as the ConfigMap of assets, join the state. The labels and
/// annotations that the controller keeps for itself are left out, as are a Secret's data and annotations.
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// Files or folders of manifests; - is standard input
    #[arg(value_name = "FILE", required = true)]
    files: Vec<PathBuf>,

    /// Files or folders to use in place of the ConfigMap of assets. May be repeated
    #[arg(long, value_name = "PATH")]
    assets: Vec<PathBuf>,

    /// Read the cluster of your kubeconfig, not an empty one. Nothing is written to it
    #[arg(long)]
    live: bool,

    #[command(flatten)]
    state: StateArgs,
}

pub async fn run(mut args: Args, config: Option<Config>) -> anyhow::Result<ExitCode> {
    let (mut drivers, mut others) = (Vec::new(), Vec::new());
    manifests::read(&args.files, |document| {
        let manifest = manifests::Manifest::new(&document.value)?;
        match DriverKind::of(&ObjectId::of(&document.value)) {
            Some(kind) => drivers.push((kind, document)),
            None => others.push((manifest, document.origin)),
        }
        Ok(())
    })?;
    ensure!(!drivers.is_empty(), "the input holds no ManagedDriver, IBMBlockCSI or HostDefiner");
    let mut assets = Assets::new();
    manifests::read(&args.assets, |Document { origin, value }| {
        assets.push((origin, value));
        Ok(())
    })?;
    ensure!(args.assets.is_empty() || !assets.is_empty(), "--assets: holds no manifests");

    let holds_assets = |config_map: &manifests::Manifest| {
        let names_it = |driver: &Document| {
            text(&driver.value, "/spec/assetsConfigMap") == config_map.meta.name
        };
        config_map.is(CONFIG_MAPS) && drivers.iter().any(|(_, driver)| names_it(driver))
    };
    if args.state.namespace.is_none() && !args.live {
        // Assets are in Plimsoll's namespace, so given ones tell which that is.
        let given =
            others.iter().map(|(manifest, _)| manifest).find(|manifest| holds_assets(manifest));
        let namespace = given.map(|config_map| config_map.identify().1.namespace);
        args.state.namespace = Some(namespace.unwrap_or_else(|| USUAL_NAMESPACE.to_owned()));
    }
    let state = args.state.load(args.live, config).await?;
    for (manifest, origin) in others {
        state.cluster.store(&manifest).context(origin)?;
    }

    let (mut objects, mut all_rendered) = (Vec::new(), true);
    for (kind, Document { origin, value }) in drivers {
        match render(&state, kind, &value, &assets).await {
            Ok(manifests) => objects.extend(manifests.into_iter().map(shown)),
            Err(error) => {
                all_rendered = false;
                let cause = format!("{origin}: {}", crate::cluster::api::describe(&error));
                anstream::eprintln!(
                    "{} {}",
                    output::paint(output::BAD, "error:"),
                    printable(&cause)
                );
            }
        }
    }
    // Half of the objects would be worse than none, to whatever reads them.
    if all_rendered {
        output::yaml(objects)?;
    }
    Ok(exit_code(all_rendered))
}

async fn render(
    state: &Loaded,
    kind: DriverKind,
    document: &Value,
    assets: &Assets,
) -> anyhow::Result<Vec<DriverManifest>> {
    let Loaded { cluster, config, .. } = state;
    let allowed = &config.drivers.allowed_registries;
    let mut resource: DynamicObject = decode_value(document)?;
    ensure_valid(driver::check(kind, &resource, allowed))?;
    let Key { namespace, name } = Key::of(&resource.metadata);
    ensure!(!name.is_empty(), "metadata.name is required");
    if kind != DriverKind::Managed {
        if namespace.is_empty() {
            resource.metadata.namespace = Some("default".to_owned());
        }
        let owner = Owner { kind, key: Key::of(&resource.metadata) };
        ensure_valid(ibm::misplaced(&owner, &config.drivers.ibm))?;
        let install = Install::read(kind, &resource)?;
        return Ok(install.manifests(Site::new(&config.drivers.ibm, &cluster.snapshot())));
    }

    let spec = ManagedDriver::read(&resource)?.spec;
    let mut inputs = DriverInputs::new(cluster, config);
    let settings = inputs.settings(&name, &spec).await?;
    if settings.management != State::Managed {
        let note = format!("{name} is {:?}, so it creates nothing", settings.management);
        anstream::eprintln!("{} {}", output::paint(output::DOUBTFUL, "note:"), printable(&note));
        return Ok(Vec::new());
    }
    let assets = if assets.is_empty() { inputs.assets(&spec).await? } else { assets.clone() };
    let mut manifests = inputs.render(&spec, &settings, assets, allowed).await?;
    manifests
        .retain(|manifest| manifest.id.part() != Part::Class || settings.classes == State::Managed);
    Ok(manifests)
}

fn shown(DriverManifest { id, mut body, .. }: DriverManifest) -> Value {
    if id.is(SECRETS) {
        json::remove(&mut body, "", "data");
        // kubectl and other tools keep a copy of the whole object in one.
        json::remove(&mut body, "/metadata", "annotations");
    }
    body
}
