//! `plimsoll render`: the objects that a driver resource would create.

mod diff;

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, ensure};
use kube::api::DynamicObject;
use serde_json::Value;

use super::state::{Loaded, StateArgs, USUAL_NAMESPACE};
use super::{exit_code, output, package};
use crate::cluster::api;
use crate::config::Config;
use crate::driver::ibm::{self, Install, Site};
use crate::driver::managed::{Assets, ManagedDriver, State};
use crate::driver::object::{DriverManifest, Part, Rendering};
use crate::driver::owner::{DriverKind, Owner};
use crate::driver::{self, ensure_valid};
use crate::input::manifests::{self, Document};
use crate::model::json::{self, decode_value, text};
use crate::model::resource::{CONFIG_MAPS, SECRETS};
use crate::model::{Key, ObjectId};
use crate::reconcile::DriverInputs;
use crate::reconcile::preview::preview;

const EXAMPLES: &str = "\
Examples:
  plimsoll render examples/drivers/driver.yaml --assets examples/drivers/assets
  plimsoll render ibmblockcsi.yaml
  kubectl get manageddriver NAME -o yaml | plimsoll render --live --namespace plimsoll-system -
  plimsoll package examples/drivers | plimsoll render --diff -

Exits with 0 if everything renders, 1 if something does not or would be refused, and 2 for unreadable input.";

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

    /// Print what would change in the cluster of your kubeconfig, and which pods would restart. It
    /// sends dry runs, which take the rights to write
    #[arg(long, conflicts_with = "state")]
    diff: bool,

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
    let (_, assets) = package::read(&args.assets)?;
    let assets: Assets = assets.into_iter().map(|it| (it.origin, it.value)).collect();
    ensure!(args.assets.is_empty() || !assets.is_empty(), "--assets: holds no manifests");

    let holds_assets = |config_map: &manifests::Manifest| {
        let names_it = |driver: &Document| {
            text(&driver.value, "/spec/assetsConfigMap") == config_map.meta.name
        };
        config_map.is(CONFIG_MAPS) && drivers.iter().any(|(_, driver)| names_it(driver))
    };
    let is_live = args.live || args.diff;
    if args.state.namespace.is_none() && !is_live {
        // Assets are in Plimsoll's namespace, so given ones tell which that is.
        let given =
            others.iter().map(|(manifest, _)| manifest).find(|manifest| holds_assets(manifest));
        let namespace = given.map(|config_map| config_map.identify().1.namespace);
        args.state.namespace = Some(namespace.unwrap_or_else(|| USUAL_NAMESPACE.to_owned()));
    }
    let state = args.state.load(is_live, config).await?;
    for (manifest, origin) in others {
        state.cluster.store(&manifest).context(origin)?;
    }

    let (mut objects, mut all_rendered) = (Vec::new(), true);
    for (kind, Document { origin, value, .. }) in drivers {
        let result = async {
            let (owner, resource) = valid_resource(kind, &value, &state.config)?;
            if args.diff {
                return show_diff(&state, owner, resource, &assets).await;
            }
            objects
                .extend(render(&state, &owner, &resource, &assets).await?.into_iter().map(shown));
            Ok(())
        };
        if let Err(error) = result.await {
            all_rendered = false;
            output::error(&format!("{origin}: {}", api::describe(&error)));
        }
    }
    // Half of the objects would be worse than none, to whatever reads them.
    if all_rendered {
        output::yaml(objects)?;
    }
    Ok(exit_code(all_rendered))
}

fn valid_resource(
    kind: DriverKind,
    document: &Value,
    config: &Config,
) -> anyhow::Result<(Owner, DynamicObject)> {
    let mut resource: DynamicObject = decode_value(document)?;
    ensure_valid(driver::check(kind, &resource, &config.drivers.allowed_registries))?;
    let Key { namespace, name } = Key::of(&resource.metadata);
    ensure!(!name.is_empty(), "metadata.name is required");
    resource.metadata.namespace = match kind {
        DriverKind::Managed => None,
        _ if namespace.is_empty() => Some("default".to_owned()),
        _ => Some(namespace),
    };
    let owner = Owner { kind, key: Key::of(&resource.metadata) };
    ensure_valid(ibm::misplaced(&owner, &config.drivers.ibm))?;
    Ok((owner, resource))
}

async fn render(
    Loaded { cluster, config, .. }: &Loaded,
    owner: &Owner,
    resource: &DynamicObject,
    assets: &Assets,
) -> anyhow::Result<Vec<DriverManifest>> {
    if owner.kind != DriverKind::Managed {
        let install = Install::read(owner.kind, resource)?;
        return Ok(install.manifests(Site::new(&config.drivers.ibm, &cluster.snapshot())));
    }

    let (name, spec) = (&owner.key.name, ManagedDriver::read(resource)?.spec);
    let mut inputs = DriverInputs::new(cluster, config);
    let settings = inputs.settings(name, &spec).await?;
    if settings.management != State::Managed {
        output::note(&format!("{name} is {:?}, so it creates nothing", settings.management));
        return Ok(Vec::new());
    }
    let Rendering { mut manifests, left_out, warnings, .. } =
        inputs.render(&spec, &settings, assets, &config.drivers.allowed_registries).await?;
    for entry in left_out {
        output::note(&entry.to_string());
    }
    for warning in &warnings {
        output::warning(warning);
    }
    manifests
        .retain(|manifest| manifest.id.part() != Part::Class || settings.classes == State::Managed);
    Ok(manifests)
}

async fn show_diff(
    Loaded { cluster, config, .. }: &Loaded,
    owner: Owner,
    resource: DynamicObject,
    assets: &Assets,
) -> anyhow::Result<()> {
    let preview = preview(cluster, config, owner.clone(), resource, assets).await?;
    for warning in &preview.observed.warnings {
        output::warning(warning);
    }
    output::text(&diff::text(&owner, &preview)?)?;
    preview.observed.failure().map_or(Ok(()), |failure| Err(anyhow::Error::msg(failure)))
}

fn shown(DriverManifest { id, mut body, .. }: DriverManifest) -> Value {
    if id.is(SECRETS) {
        json::remove(&mut body, "", "data");
        // kubectl and other tools keep a copy of the whole object in one.
        json::remove(&mut body, "/metadata", "annotations");
    }
    body
}
