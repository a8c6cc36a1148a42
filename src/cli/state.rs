//! Where a command's picture of the cluster comes from.

use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Context, bail};
use k8s_openapi::api::core::v1::ConfigMap;
use kube::Api;
use kube::core::Status;

use crate::admission::Pipeline;
use crate::admission::registration::NAME;
use crate::check::saved::{self, CONFIG_KEY};
use crate::cluster::watches::Watches;
use crate::cluster::{Cluster, Target, api};
use crate::config::{Config, reload};
use crate::metrics::Metrics;
use crate::model::resource::{CONFIG_MAPS, LEASES};
use crate::model::{Key, Selection};
use crate::reconcile::LEADER_LEASE;
use crate::rules::table::NAMES;

/// Where the chart's instructions and the plain manifests install Plimsoll.
pub const USUAL_NAMESPACE: &str = "plimsoll-system";

#[derive(Clone, Debug, clap::Args)]
pub struct StateArgs {
    /// Files or folders of manifests that stand in for the cluster. May be repeated
    #[arg(long, value_name = "PATH")]
    pub state: Vec<PathBuf>,

    /// Plimsoll's own namespace [default: from the service account or kubeconfig; for a command
    /// that finds no Plimsoll there, plimsoll-system]
    #[arg(long, value_name = "NS")]
    pub namespace: Option<String>,

    #[command(flatten)]
    pub kubeconfig: KubeconfigArgs,

    /// For the objects of the files that name no namespace.
    #[arg(skip)]
    pub default_namespace: Option<String>,
}

/// As for kubectl, whose plugins are given their own flags.
#[derive(Clone, Debug, clap::Args)]
pub struct KubeconfigArgs {
    /// The kubeconfig file of a live cluster [default: as for kubectl]
    #[arg(long, value_name = "FILE")]
    kubeconfig: Option<PathBuf>,

    /// The context of the kubeconfig to use [default: the current one]
    #[arg(long, value_name = "NAME")]
    context: Option<String>,
}

/// A cluster whose state is loaded, and the rules over it.
pub struct Loaded {
    pub cluster: Arc<Cluster>,
    pub pipeline: Pipeline,
    pub config: Arc<Config>,
}

impl StateArgs {
    /// For a server: the cluster or the files, with nothing watched yet.
    pub async fn open(&self, metrics: &Metrics) -> anyhow::Result<Cluster> {
        if self.state.is_empty() {
            self.kubeconfig.connect(self.namespace.clone(), metrics).await
        } else {
            self.offline(metrics)
        }
    }

    pub fn offline(&self, metrics: &Metrics) -> anyhow::Result<Cluster> {
        let namespace = self.namespace.clone().unwrap_or_else(|| "default".to_owned());
        let cluster = Cluster::offline(namespace, metrics);
        cluster.load(&self.state, self.default_namespace.as_deref())?;
        Ok(cluster)
    }

    /// For a command: reads the live cluster once if asked to, and then the files.
    pub async fn load(&self, live: bool, config: Option<Config>) -> anyhow::Result<Loaded> {
        let metrics = Metrics::new();
        let mut cluster = if live {
            self.kubeconfig.installation(self.namespace.clone(), &metrics).await?
        } else {
            self.offline(&metrics)?
        };
        let config = configuration(&mut cluster, config).await?;
        if !live && let Some(verification) = &config.release_verification {
            self.settle_beside(Some(&verification.config_map), &mut cluster).await?;
        }
        let (cluster, config) = (Arc::new(cluster), reload::fixed(config));
        if let Some(client) = cluster.client() {
            let watches = Watches::new(cluster.clone(), client.clone(), config.clone(), &metrics);
            watches.list_once().await?;
            cluster.load(&self.state, self.default_namespace.as_deref())?;
        }
        let current = config.borrow().clone();
        let pipeline = Pipeline::new(cluster.clone(), config, &metrics);
        Ok(Loaded { cluster, pipeline, config: current })
    }

    /// Takes Plimsoll's namespace from the one ConfigMap in the files that could be its own, so that
    /// the user need not repeat it. Returns that ConfigMap's name.
    pub async fn settle_beside(
        &self,
        config_map: Option<&str>,
        cluster: &mut Cluster,
    ) -> anyhow::Result<Option<String>> {
        let selection = Selection {
            field: config_map.map(|name| ("metadata.name", name.to_owned())),
            ..Selection::in_namespace(self.namespace.as_deref().unwrap_or_default())
        };
        let found = cluster.list(CONFIG_MAPS, &selection).await?;
        let Ok([(key, _)]) = <[_; 1]>::try_from(found) else { return Ok(None) };
        cluster.namespace = key.namespace;
        Ok(Some(key.name))
    }
}

/// The given configuration, or else the one that is installed in a live cluster or saved with a state.
/// A saved one also tells Plimsoll's namespace.
pub async fn configuration(cluster: &mut Cluster, given: Option<Config>) -> anyhow::Result<Config> {
    let saved =
        if cluster.client().is_none() { saved::configuration(cluster).await? } else { None };
    if let Some((namespace, _)) = &saved {
        cluster.namespace.clone_from(namespace);
    }
    let text = match (given, saved) {
        (Some(config), _) => return Ok(config),
        (None, Some((_, text))) => text,
        (None, None) => installed_config(cluster).await?,
    };
    Config::parse(text.as_bytes(), &NAMES).with_context(|| config_place(cluster))
}

pub fn config_place(cluster: &Cluster) -> String {
    format!("ConfigMap {}/{NAME}", cluster.namespace)
}

/// The text of the configuration that the chart has put in a live cluster. Empty if there is none.
pub async fn installed_config(cluster: &Cluster) -> anyhow::Result<String> {
    let Some(client) = cluster.client() else { return Ok(String::new()) };
    match Api::<ConfigMap>::namespaced(client.clone(), &cluster.namespace).get_opt(NAME).await {
        Ok(found) => Ok(found.and_then(|found| found.data?.remove(CONFIG_KEY)).unwrap_or_default()),
        Err(error) if api::answered(&error, Status::is_forbidden) => {
            let place = config_place(cluster);
            tracing::warn!("{place} may not be read, so the default configuration is used");
            Ok(String::new())
        }
        Err(error) => bail!("{}", api::explain(&error)),
    }
}

impl KubeconfigArgs {
    pub async fn connect(
        &self,
        namespace: Option<String>,
        metrics: &Metrics,
    ) -> anyhow::Result<Cluster> {
        let Self { kubeconfig, context } = self.clone();
        Cluster::connect(Target { kubeconfig, context }, namespace, metrics).await
    }

    /// The live cluster, seen from outside Plimsoll's pod. Unless it is given, Plimsoll's namespace is
    /// the kubeconfig's if the leader's Lease is there, and otherwise the usual one.
    pub async fn installation(
        &self,
        namespace: Option<String>,
        metrics: &Metrics,
    ) -> anyhow::Result<Cluster> {
        let is_given = namespace.is_some();
        let mut cluster = self.connect(namespace, metrics).await?;
        let lease = Key::new(&cluster.namespace, LEADER_LEASE);
        // This first request also tells whether the API server works at all.
        let leads_here = match cluster.get(LEASES, &lease).await {
            Ok(lease) => lease.is_some(),
            Err(error) if api::answered(&error, Status::is_forbidden) => false,
            Err(error) => bail!("cannot read the cluster: {}", api::explain(&error)),
        };
        if !is_given && !leads_here {
            USUAL_NAMESPACE.clone_into(&mut cluster.namespace);
        }
        Ok(cluster)
    }
}
