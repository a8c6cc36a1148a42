//! Gathers what a ManagedDriver is rendered from, for the controller and `plimsoll render` alike.

use std::collections::BTreeSet;
use std::sync::Arc;

use anyhow::{Context, Error, anyhow};
use serde_json::Value;
use serde_json::value::RawValue;

use crate::cluster::Cluster;
use crate::config::Config;
use crate::driver::managed::{
    self, Assets, CLUSTER_CSI_DRIVERS, Renderer, Settings, Spec, Surroundings,
};
use crate::driver::object::{DriverManifest, Rendering};
use crate::hooks::{Digest, Facts};
use crate::model::Key;
use crate::model::resource::{CONFIG_MAPS, Resource, WORKLOADS};

pub struct Inputs<'a> {
    cluster: &'a Cluster,
    config: &'a Config,
    /// The settings, assets, ConfigMaps and Secrets that were asked for, found or not.
    pub consulted: Vec<(&'static Resource, Key)>,
}

impl<'a> Inputs<'a> {
    pub fn new(cluster: &'a Cluster, config: &'a Config) -> Self {
        Self { cluster, config, consulted: Vec::new() }
    }

    pub async fn settings(&mut self, driver: &str, spec: &Spec) -> anyhow::Result<Settings> {
        let object = self.consult(CLUSTER_CSI_DRIVERS, Key::cluster(driver)).await?;
        Settings::new(spec, parse(object)?.as_ref()).map_err(|fault| {
            anyhow!("ClusterCSIDriver {driver}: {}: {}", fault.field, fault.message)
        })
    }

    async fn assets(&mut self, spec: &Spec) -> anyhow::Result<Assets> {
        let mut assets = Assets::new();
        for name in spec.config_maps() {
            let key = Key::new(&self.cluster.namespace, name);
            let config_map = parse(self.consult(CONFIG_MAPS, key.clone()).await?)?;
            assets.extend(managed::assets(&key, config_map.as_ref()).map_err(Error::msg)?);
            managed::refuse_excess(&assets).map_err(Error::msg)?;
        }
        Ok(assets)
    }

    /// If assets are `given`, they take the place of the ConfigMaps. Images must come from the `allowed`
    /// registries.
    pub async fn render(
        &mut self,
        spec: &Spec,
        settings: &Settings,
        given: &Assets,
        allowed: &[String],
    ) -> anyhow::Result<Rendering> {
        let assets = if given.is_empty() { self.assets(spec).await? } else { given.clone() };
        let draft = self.with_renderer(spec, settings, |renderer| renderer.draft(assets))?;

        let api_versions: BTreeSet<String> =
            draft.manifests.iter().map(|manifest| manifest.id.api_version.clone()).collect();
        let schemas = self.cluster.schemas(api_versions).await?;
        let mut found = Surroundings { schemas, ..Surroundings::default() };
        for source in draft.sources() {
            if let Some(object) = self.consult(source.kind.resource(), source.key.clone()).await? {
                let digest =
                    Digest::of(source.kind, &object).with_context(|| source.to_string())?;
                found.digests.insert(source, Arc::new(digest));
            }
        }
        for DriverManifest { id, .. } in &draft.manifests {
            let mut kinds = WORKLOADS.into_iter();
            if let Some(resource) = kinds.find(|kind| id.is(kind)) {
                let live = parse(self.get(resource, &Key::new(&id.namespace, &id.name)).await?)?;
                found.workloads.extend(live.map(|live| (id.clone(), live)));
            }
        }
        self.with_renderer(spec, settings, |renderer| renderer.finish(draft, &found, allowed))
    }

    fn with_renderer<T>(
        &self,
        spec: &Spec,
        settings: &Settings,
        step: impl FnOnce(Renderer) -> Result<T, String>,
    ) -> anyhow::Result<T> {
        let Self { cluster, config, .. } = *self;
        let snapshot = cluster.snapshot();
        let facts = Facts::new(&snapshot.cluster_info, &config.cluster);
        let namespace = spec.driver_namespace.as_ref().unwrap_or(&cluster.namespace);
        step(Renderer { spec, settings, cluster: facts, config, namespace }).map_err(Error::msg)
    }

    async fn consult(
        &mut self,
        resource: &'static Resource,
        key: Key,
    ) -> anyhow::Result<Option<Box<RawValue>>> {
        self.consulted.push((resource, key.clone()));
        self.get(resource, &key).await
    }

    async fn get(&self, resource: &Resource, key: &Key) -> anyhow::Result<Option<Box<RawValue>>> {
        self.cluster
            .get(resource, key)
            .await
            .with_context(|| format!("cannot read {} {key}", resource.kind))
    }
}

fn parse(object: Option<Box<RawValue>>) -> serde_json::Result<Option<Value>> {
    object.map(|object| serde_json::from_str(object.get())).transpose()
}
