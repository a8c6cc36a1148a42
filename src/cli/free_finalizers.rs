//! `plimsoll free-finalizers`: lets the resources that Plimsoll guards be deleted without it.

use std::process::ExitCode;

use anyhow::{Context, anyhow};
use kube::ResourceExt;
use kube::api::DynamicObject;
use kube::core::FinalizerExt;
use serde_json::json;

use super::output;
use super::state::KubeconfigArgs;
use crate::cluster::api;
use crate::cluster::gateway::Gateway;
use crate::driver::owner::DriverKind;
use crate::hive::api::keys;
use crate::metrics::Metrics;
use crate::model::resource::CLUSTER_DEPLOYMENTS;
use crate::model::text::count;
use crate::model::{ObjectId, Selection, json};

/// How often to read an object again that something else keeps changing.
const ATTEMPTS: usize = 5;

const EXAMPLES: &str = "\
Examples:
  plimsoll free-finalizers          List what would be freed
  plimsoll free-finalizers --yes";

/// Remove Plimsoll's finalizers, once it is uninstalled
///
/// They are on ManagedDrivers, IBMBlockCSIs and HostDefiners. A running Plimsoll puts them back.
/// No other finalizer is touched.
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// Remove them. Without this they are only listed
    #[arg(long)]
    yes: bool,

    /// Also free ClusterDeployments, whose finalizer Hive shares. Deleting one then leaves its
    /// cluster running in the cloud
    #[arg(long)]
    hive: bool,

    #[command(flatten)]
    kubeconfig: KubeconfigArgs,
}

pub async fn run(args: Args) -> anyhow::Result<ExitCode> {
    let cluster = args.kubeconfig.connect(None, &Metrics::new()).await?;
    let gateway = Gateway::new(cluster.client().context("there is no cluster")?.clone());
    let drivers = DriverKind::ALL.map(|kind| (kind.resource(), kind.finalizer()));
    let clusters = args.hive.then_some((CLUSTER_DEPLOYMENTS, keys::FINALIZER));

    let mut found = 0;
    for (resource, finalizer) in drivers.into_iter().chain(clusters) {
        let listed = cluster.list(resource, &Selection::default()).await;
        let explain = |error| anyhow!("{resource}: {}", api::explain(&error));
        for (key, object) in listed.map_err(explain)? {
            let object: DynamicObject = json::decode(&object)?;
            if !object.has_finalizer(finalizer) {
                continue;
            }
            if args.yes {
                free(&gateway, &resource.at(&key.namespace, &key.name), finalizer)
                    .await
                    .map_err(explain)?;
            }
            let is_leaving = object.metadata.deletion_timestamp.is_some();
            let note = if is_leaving { " (its deletion was waiting for this)" } else { "" };
            output::text(&format!("{} {key}: {finalizer}{note}\n", resource.kind))?;
            found += 1;
        }
    }
    let outcome = if args.yes || found == 0 { "removed" } else { "would be removed; add --yes" };
    output::text(&format!("{} {outcome}\n", count(found, "finalizer")))?;
    Ok(ExitCode::SUCCESS)
}

/// The write is conditional, so a finalizer that someone adds meanwhile is not lost.
async fn free(gateway: &Gateway, id: &ObjectId, finalizer: &str) -> kube::Result<()> {
    let mut attempts = 1..ATTEMPTS;
    while let Some(mut object) = gateway.get::<DynamicObject>(id).await? {
        object.remove_finalizer(finalizer);
        let (finalizers, version) = (object.finalizers(), object.resource_version());
        let patch = json!({"metadata": {"finalizers": finalizers, "resourceVersion": version}});
        match api::unless_not_found(gateway.merge(id, &patch).await) {
            Err(error) if api::lost_race(&error) && attempts.next().is_some() => {}
            result => return result.map(drop),
        }
    }
    Ok(())
}
