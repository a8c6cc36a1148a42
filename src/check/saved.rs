//! A cluster's state as a file that holds no credential, for `check --state`.
//!
//! This is a stored format. It is plain manifests, but for what [`conceal`] replaces and for the
//! annotation [`MARK`].

use std::collections::BTreeSet;
use std::pin::pin;

use anyhow::{Context, anyhow};
use futures::TryStreamExt;
use serde_json::value::RawValue;
use serde_json::{Value, json};

use super::conceal::{self, conceal};
use crate::admission::registration::NAME;
use crate::apply::{self, Stored};
use crate::cluster::{Cluster, api};
use crate::config::Config;
use crate::hooks::{self, Source, SourceKind};
use crate::input::yaml;
use crate::model::json::{self, ANNOTATIONS};
use crate::model::resource::{
    API_SERVERS, CAPACITIES, CLAIMS, CLUSTER_DEPLOYMENTS, CLUSTER_IMAGE_SETS, CLUSTER_POOLS,
    CONFIG_MAPS, CRON_JOBS, CSI_DRIVERS, DAEMON_SETS, DEPLOYMENTS, HOST_DEFINERS, IBM_BLOCK_CSIS,
    INFRASTRUCTURES, JOBS, MACHINE_POOLS, MANAGED_DRIVERS, NAMESPACES, NODES, PODS, PROXIES,
    Resource, STATEFUL_SETS, STORAGE_CLASSES, VOLUME_SNAPSHOTS, VOLUMES, WORKLOADS,
};
use crate::model::{Key, Selection};
use crate::signature;
use crate::snapshot::HookedWorkload;

/// On the ConfigMap that holds the configuration, and on each workload that is saved unrendered. Its
/// value is the version of the format.
pub const MARK: &str = "plimsoll.dev/saved";
const VERSION: &str = "1";
/// The key of the configuration in Plimsoll's ConfigMap.
pub const CONFIG_KEY: &str = "config.yaml";

/// What is saved of a resource's objects.
enum Kept {
    /// All that a manifest can set, so that an update can be judged, and these parts of the status.
    Whole(&'static [&'static str]),
    /// The name and these fields.
    Only(&'static [&'static str]),
}

const SAVED: &[(&Resource, Kept)] = &[
    (NAMESPACES, Kept::Whole(&[])),
    // The newest of several defaults is the one in effect.
    (STORAGE_CLASSES, Kept::Whole(&["/metadata/creationTimestamp"])),
    (CSI_DRIVERS, Kept::Whole(&[])),
    (
        CAPACITIES,
        Kept::Only(&["/storageClassName", "/nodeTopology", "/capacity", "/maximumVolumeSize"]),
    ),
    (NODES, Kept::Only(&["/metadata/labels", "/spec/taints", "/spec/unschedulable"])),
    (VOLUMES, Kept::Whole(&["/status/phase"])),
    (CLAIMS, Kept::Whole(&["/status/phase", "/status/capacity"])),
    (VOLUME_SNAPSHOTS, Kept::Whole(&[])),
    (
        PODS,
        Kept::Only(&[
            "/metadata/deletionTimestamp",
            "/spec/affinity/nodeAffinity",
            "/spec/nodeName",
            "/spec/nodeSelector",
            "/spec/tolerations",
            "/spec/volumes",
            "/status/phase",
        ]),
    ),
    (DEPLOYMENTS, Kept::Whole(&[])),
    (DAEMON_SETS, Kept::Whole(&[])),
    (STATEFUL_SETS, Kept::Whole(&[])),
    (JOBS, Kept::Whole(&[])),
    (CRON_JOBS, Kept::Whole(&[])),
    (INFRASTRUCTURES, Kept::Only(&["/status/infrastructureName", "/status/controlPlaneTopology"])),
    (PROXIES, Kept::Only(&["/status"])),
    (API_SERVERS, Kept::Only(&["/spec/tlsSecurityProfile"])),
    (CLUSTER_IMAGE_SETS, Kept::Whole(&[])),
    (CLUSTER_DEPLOYMENTS, Kept::Whole(&["/metadata/deletionTimestamp"])),
    (CLUSTER_POOLS, Kept::Whole(&[])),
    (MACHINE_POOLS, Kept::Whole(&[])),
    (MANAGED_DRIVERS, Kept::Whole(&[])),
    (IBM_BLOCK_CSIS, Kept::Whole(&[])),
    (HOST_DEFINERS, Kept::Whole(&[])),
];

/// The objects to save. No Secret is read: one that a workload rolls on is saved as its name alone.
pub async fn save(
    cluster: &Cluster,
    config: &Config,
    config_text: &[u8],
) -> anyhow::Result<Vec<Value>> {
    let mut saved = vec![config_map_of(&cluster.namespace, config, config_text)?];
    let (mut sources, everywhere) = (BTreeSet::new(), Selection::default());
    for (resource, kept) in SAVED {
        let mut pages = pin!(cluster.pages_or_explain(resource, &everywhere));
        while let Some(page) = pages.try_next().await? {
            for (key, object) in page.objects {
                let reduced = reduce(resource, kept, &key, &object, &mut sources);
                saved.extend(reduced.with_context(|| format!("{} {key}", resource.kind))?);
            }
        }
    }
    let read = async |key: &Key| -> anyhow::Result<Option<Value>> {
        let found = cluster.get(CONFIG_MAPS, key).await;
        let found = found
            .map_err(|error| anyhow!("cannot read ConfigMap {key}: {}", api::explain(&error)))?;
        Ok(found.map(|object| serde_json::from_str(object.get())).transpose()?)
    };
    for Source { kind, key } in sources {
        let mut object = match kind {
            SourceKind::Secret => Some(named(kind.resource(), &key)),
            SourceKind::ConfigMap => read(&key).await?.map(apply::without_bookkeeping),
        };
        object.iter_mut().for_each(conceal);
        saved.extend(object);
    }
    if let Some(settings) = &config.release_verification {
        let key = Key::new(&cluster.namespace, &settings.config_map);
        saved.extend(read(&key).await?.map(|found| keyrings_and_stores(&key, &found)));
    }
    Ok(saved)
}

/// `None` for an object that no check could need. Adds what a workload rolls on to `sources`.
fn reduce(
    resource: &Resource,
    kept: &Kept,
    key: &Key,
    raw: &RawValue,
    sources: &mut BTreeSet<Source>,
) -> anyhow::Result<Option<Value>> {
    let mut object: Value = serde_json::from_str(raw.get())?;
    if resource == PODS {
        let has_claim =
            |it: &Value| it.get("persistentVolumeClaim").or(it.get("ephemeral")).is_some();
        match object.pointer_mut("/spec/volumes") {
            Some(Value::Array(volumes)) if volumes.iter().any(has_claim) => {
                volumes.retain(has_claim);
            }
            _ => return Ok(None),
        }
    }
    // A CronJob's are many, and in no repository.
    if resource == JOBS && !json::items(&object, "/metadata/ownerReferences").is_empty() {
        return Ok(None);
    }
    if WORKLOADS.contains(&resource)
        && let Some(workload) = HookedWorkload::of(&key.namespace, raw)?
    {
        let exists = |source: &Source| {
            source.kind == SourceKind::ConfigMap
                || json::entry(&object, ANNOTATIONS, &source.annotation()).is_some()
        };
        sources.extend(workload.sources.into_iter().filter(exists));
        if json::entry(&object, ANNOTATIONS, hooks::RECORD).is_some() {
            object = hooks::unrendered(&object)?;
            json::set(&mut object, ANNOTATIONS, MARK, VERSION);
        }
    }

    // The items of a list come with no kind.
    let mut reduced = named(resource, key);
    let (Kept::Whole(pointers) | Kept::Only(pointers)) = kept;
    if let Kept::Whole(_) = kept {
        json_patch::merge(&mut reduced, &apply::without_bookkeeping(object.clone()));
    }
    for pointer in *pointers {
        if let Some(((parent, key), value)) = pointer.rsplit_once('/').zip(object.pointer(pointer))
        {
            json::set(&mut reduced, parent, key, value.clone());
        }
    }
    conceal(&mut reduced);
    Ok(Some(reduced))
}

fn named(resource: &Resource, key: &Key) -> Value {
    let mut object = json!({"apiVersion": resource.api_version(), "kind": resource.kind, "metadata": {"name": key.name}});
    if resource.namespaced {
        json::set(&mut object, "/metadata", "namespace", key.namespace.as_str());
    }
    object
}

fn config_map_of(namespace: &str, config: &Config, text: &[u8]) -> anyhow::Result<Value> {
    let mut settings = yaml::documents(text)?.pop().unwrap_or_else(|| json!({}));
    // Read with no schema, `off` is a boolean and `1.10` a number.
    let rules = config.rules.iter().map(|(rule, mode)| (rule.clone(), mode.as_str()));
    json::set(&mut settings, "", "mode", config.mode.as_str());
    json::set(&mut settings, "", "rules", rules.collect::<Value>());
    json::set(&mut settings, "", "variables", json!(config.variables));
    conceal(&mut settings);

    let mut config_map = named(CONFIG_MAPS, &Key::new(namespace, NAME));
    json::set(&mut config_map, ANNOTATIONS, MARK, VERSION);
    json::set(&mut config_map, "/data", CONFIG_KEY, format!("{settings:#}\n"));
    Ok(config_map)
}

/// These are public, but for a store whose URL has a password.
fn keyrings_and_stores(key: &Key, config_map: &Value) -> Value {
    let mut saved = named(CONFIG_MAPS, key);
    for (name, value) in json::entries(config_map, "/data") {
        let is_open_store = name.starts_with(signature::STORE_PREFIX)
            && !json::text(value, "").contains(['@', '?']);
        if name.starts_with(signature::KEYRING_PREFIX) || is_open_store {
            json::set(&mut saved, "/data", name, value.clone());
        }
    }
    saved
}

/// The namespace and the text of the configuration that was saved with a state, if one was.
pub async fn configuration(cluster: &Cluster) -> anyhow::Result<Option<(String, String)>> {
    let selection =
        Selection { field: Some(("metadata.name", NAME.to_owned())), ..Selection::default() };
    for (key, object) in cluster.list(CONFIG_MAPS, &selection).await? {
        let object: Value = serde_json::from_str(object.get())?;
        let Some(version) = json::entry(&object, ANNOTATIONS, MARK) else { continue };
        anyhow::ensure!(
            version == VERSION,
            "the state was saved by a newer Plimsoll, in version {version:?} of its format"
        );
        let text = json::entry(&object, "/data", CONFIG_KEY).unwrap_or_default();
        return Ok(Some((key.namespace, text.to_owned())));
    }
    Ok(None)
}

/// Puts back what was concealed, where the manifest has the same.
pub(super) fn reveal(mut stored: Stored, manifest: &Value) -> Stored {
    conceal::reveal(&mut stored.object, manifest);
    conceal::reveal(&mut stored.last_applied, manifest);
    stored
}

/// Removes the mark. Returns whether there was one.
pub(super) fn take_mark(object: &mut Value) -> bool {
    json::remove(object, ANNOTATIONS, MARK).is_some()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::resource::{KNOWN, LEASES, SECRETS};

    #[test]
    fn every_resource_that_rules_read_is_saved_but_for_sources_and_reservations() {
        let saved: BTreeSet<_> = SAVED.iter().map(|(resource, _)| resource).collect();
        let others: Vec<_> = KNOWN.iter().copied().filter(|known| !saved.contains(known)).collect();
        assert_eq!(others, [CONFIG_MAPS, LEASES, SECRETS]);
    }
}
