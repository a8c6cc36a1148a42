//! Stands in for external-provisioner and a CSI driver with one disk on each node.
//!
//! It keeps the real one's habits, as they decide what Plimsoll must cope with. Claims are served
//! side by side and each on its own, so a pod's other volumes are never taken back. All classes
//! draw on the same disk. Space returns only when a volume has been deleted. [`publisher`] has the
//! habits of its figures.

mod publisher;

use std::collections::{BTreeMap, HashMap};
use std::future::ready;
use std::sync::Arc;
use std::time::Duration;

use futures::StreamExt;
use k8s_openapi::api::core::v1::{PersistentVolume, PersistentVolumeClaim};
use kube::api::{DeleteParams, Patch, PatchParams, PostParams};
use kube::runtime::controller::{Action, Controller};
use kube::runtime::watcher;
use kube::{Api, Client, ResourceExt};
use parking_lot::Mutex;
use serde_json::json;
use tokio::time::sleep;

use self::publisher::Publisher;

const SELECTED_NODE: &str = "volume.kubernetes.io/selected-node";
/// The controller manager's request to a provisioner.
const PROVISIONER: &str = "volume.kubernetes.io/storage-provisioner";
const FINALIZER: &str = "external-provisioner.volume.kubernetes.io/finalizer";
const HOST: &str = "kubernetes.io/hostname";
const FIRST_RETRY: Duration = Duration::from_secs(1);
const LONGEST_RETRY: Duration = Duration::from_mins(5);

/// Sizes are in Gi.
#[derive(Clone, Default)]
pub struct Driver {
    pub name: String,
    pub classes: Vec<String>,
    /// By node.
    pub disks: BTreeMap<String, i64>,
    /// Its volumes take no space, so its figures never fall.
    pub thin: bool,
    /// It also publishes its free space as `maximumVolumeSize`.
    pub limits_volume_size: bool,
    pub time_per_volume: Duration,
}

#[derive(Clone, Debug)]
pub struct Volume {
    pub claim: String,
    pub node: String,
    pub size: i64,
}

#[derive(Clone, Debug, Default)]
pub struct Storage {
    /// By the name of their PersistentVolume.
    pub volumes: BTreeMap<String, Volume>,
    /// How often it was sent a claim that the disk could not hold.
    pub failures: usize,
    /// By claim, the other errors since its last success.
    pub errors: HashMap<String, u32>,
}

pub struct Provisioner {
    client: Client,
    driver: Driver,
    publisher: Publisher,
    storage: Mutex<Storage>,
}

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Api(#[from] kube::Error),
    #[error(transparent)]
    Json(#[from] serde_json::Error),
    #[error("{0}")]
    Driver(&'static str),
}

impl Provisioner {
    /// Publishes its first figures, in the client's namespace.
    pub async fn start(client: Client, driver: Driver) -> Result<Arc<Self>, Error> {
        let publisher = Publisher::start(client.clone(), &driver).await?;
        Ok(Arc::new(Self { client, driver, publisher, storage: Mutex::default() }))
    }

    /// Works until it is dropped.
    pub async fn run(self: Arc<Self>) {
        let claims = Controller::new(Api::all(self.client.clone()), watcher::Config::default())
            .run(
                async |claim, this| this.serve(&claim).await.map(|()| Action::await_change()),
                |claim, _, this| this.back_off(claim.name_any()),
                self.clone(),
            );
        let volumes = Controller::new(Api::all(self.client.clone()), watcher::Config::default())
            .run(
                async |volume, this| this.reclaim(&volume).await.map(|()| Action::await_change()),
                |_, _, _| Action::requeue(FIRST_RETRY),
                self.clone(),
            );
        tokio::join!(
            claims.for_each(|_| ready(())),
            volumes.for_each(|_| ready(())),
            self.publisher.run(|node| self.free(&self.storage.lock(), node)),
        );
    }

    pub fn storage(&self) -> Storage {
        self.storage.lock().clone()
    }

    fn free(&self, storage: &Storage, node: &str) -> i64 {
        let here = storage.volumes.values().filter(|it| it.node == node && !self.driver.thin);
        self.driver.disks.get(node).unwrap_or(&0) - here.map(|volume| volume.size).sum::<i64>()
    }

    /// Makes or grows a volume on its disk, if there is room.
    fn allocate(&self, name: &str, volume: Volume) -> bool {
        let mut storage = self.storage.lock();
        let had = storage.volumes.get(name).map_or(0, |old| old.size);
        let fits = volume.size - had <= self.free(&storage, &volume.node);
        if fits {
            storage.errors.remove(&volume.claim);
            storage.volumes.insert(name.to_owned(), volume);
        }
        fits
    }

    /// After any error but a full disk, the claim keeps its node.
    fn back_off(&self, claim: String) -> Action {
        let mut storage = self.storage.lock();
        let errors = storage.errors.entry(claim).or_default();
        *errors += 1;
        Action::requeue(LONGEST_RETRY.min(FIRST_RETRY * 2_u32.saturating_pow(*errors - 1)))
    }

    async fn serve(&self, claim: &PersistentVolumeClaim) -> Result<(), Error> {
        if claim.annotations().get(PROVISIONER) != Some(&self.driver.name) {
            return Ok(());
        }
        let (name, size) = (format!("pvc-{}", claim.uid().unwrap_or_default()), size_of(claim)?);
        let made = self.storage.lock().volumes.get(&name).cloned();
        let is_bound = claim.spec.as_ref().is_some_and(|spec| spec.volume_name.is_some());
        match (made, claim.annotations().get(SELECTED_NODE)) {
            (Some(made), _) if made.size < size => {
                self.expand(claim, &name, Volume { size, ..made }).await
            }
            (None, Some(node)) if !is_bound => {
                let volume = Volume { claim: claim.name_any(), node: node.clone(), size };
                self.provision(claim, &name, volume).await
            }
            _ => Ok(()),
        }
    }

    async fn provision(
        &self,
        claim: &PersistentVolumeClaim,
        name: &str,
        volume: Volume,
    ) -> Result<(), Error> {
        let spec = claim.spec.clone().unwrap_or_default();
        let is_beside = |source: &str| {
            let storage = self.storage.lock();
            storage.volumes.values().any(|it| it.claim == source && it.node == volume.node)
        };
        if spec.data_source.is_some_and(|source| !is_beside(&source.name)) {
            return Err(Error::Driver("the source is not on this node"));
        }
        sleep(self.driver.time_per_volume).await;
        let (node, size) = (volume.node.clone(), volume.size);
        let is_made = self.allocate(name, volume);
        // This races with what follows.
        self.publisher.refresh(&node);
        if !is_made {
            let version = claim.resource_version();
            let patch = json!({"metadata": {"resourceVersion": version, "annotations": {SELECTED_NODE: null}}});
            let params = PatchParams::default();
            self.claims(claim).patch(&claim.name_any(), &params, &Patch::Merge(patch)).await?;
            self.storage.lock().failures += 1;
            tracing::warn!(claim = claim.name_any(), node, "out of space");
            return Ok(());
        }
        let on_node =
            json!({"matchExpressions": [{"key": HOST, "operator": "In", "values": [node]}]});
        let volume = serde_json::from_value(json!({
            "metadata": {
                "name": name,
                "annotations": {"pv.kubernetes.io/provisioned-by": self.driver.name},
                "finalizers": [FINALIZER],
            },
            "spec": {
                "storageClassName": spec.storage_class_name,
                "accessModes": spec.access_modes,
                "capacity": {"storage": format!("{size}Gi")},
                "persistentVolumeReclaimPolicy": "Delete",
                "csi": {"driver": self.driver.name, "volumeHandle": name},
                "claimRef": {"namespace": claim.namespace(), "name": claim.name_any(), "uid": claim.uid()},
                "nodeAffinity": {"required": {"nodeSelectorTerms": [on_node]}},
            },
        }))?;
        while let Err(error) = self.volumes().create(&PostParams::default(), &volume).await {
            tracing::warn!(%error, "cannot store a volume");
            sleep(FIRST_RETRY).await;
        }
        Ok(())
    }

    /// This is external-resizer's work, so nothing is published until the next poll.
    async fn expand(
        &self,
        claim: &PersistentVolumeClaim,
        name: &str,
        volume: Volume,
    ) -> Result<(), Error> {
        let capacity = json!({"capacity": {"storage": format!("{}Gi", volume.size)}});
        if !self.allocate(name, volume) {
            return Err(Error::Driver("there is no room to grow"));
        }
        let params = PatchParams::default();
        self.volumes().patch(name, &params, &Patch::Merge(json!({"spec": capacity}))).await?;
        let status = Patch::Merge(json!({"status": capacity}));
        self.claims(claim).patch_status(&claim.name_any(), &params, &status).await?;
        Ok(())
    }

    async fn reclaim(&self, volume: &PersistentVolume) -> Result<(), Error> {
        let driver = volume.spec.as_ref().and_then(|spec| Some(&spec.csi.as_ref()?.driver));
        let phase = volume.status.as_ref().and_then(|status| status.phase.as_deref());
        let is_held = volume.finalizers().iter().any(|it| it == FINALIZER);
        if driver != Some(&self.driver.name) || phase != Some("Released") || !is_held {
            return Ok(());
        }
        let name = volume.name_any();
        sleep(self.driver.time_per_volume).await;
        let deleted = self.storage.lock().volumes.remove(&name);
        if let Some(deleted) = deleted {
            self.publisher.refresh(&deleted.node);
        }
        self.volumes().delete(&name, &DeleteParams::default()).await?;
        let release = json!({"metadata": {"$deleteFromPrimitiveList/finalizers": [FINALIZER]}});
        self.volumes().patch(&name, &PatchParams::default(), &Patch::Strategic(release)).await?;
        Ok(())
    }

    fn claims(&self, claim: &PersistentVolumeClaim) -> Api<PersistentVolumeClaim> {
        Api::namespaced(self.client.clone(), &claim.namespace().unwrap_or_default())
    }

    fn volumes(&self) -> Api<PersistentVolume> {
        Api::all(self.client.clone())
    }
}

fn size_of(claim: &PersistentVolumeClaim) -> Result<i64, Error> {
    let in_gi = || {
        let requests = claim.spec.as_ref()?.resources.as_ref()?.requests.as_ref()?;
        requests.get("storage")?.0.strip_suffix("Gi")?.parse().ok()
    };
    in_gi().ok_or(Error::Driver("the size is not in Gi"))
}
