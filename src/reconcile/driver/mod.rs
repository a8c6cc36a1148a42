//! The `drivers` and `ibm-block-csi` controllers: one engine, fed by three kinds of resource.
//!
//! A pass reads a driver's objects from the API server, since a cache could show one as missing
//! just after it was made, and would have to hold Secrets. Watches only say when to look.
//!
//! | Module | Does |
//! |---|---|
//! | `managed`, `ibm` | Turn a resource into a goal, and an observation into its status |
//! | `inputs`, `prepare`, `sharing` | Find out what is the driver's to write |
//! | `dry_run`, `install`, `staging`, `classes`, `removal` | Carry the goal out |
//! | `preview` | Says what they would do |
//! | `pass`, `pods` | Read and write |

mod classes;
mod dry_run;
mod ibm;
mod inputs;
mod install;
mod managed;
mod pass;
mod pods;
mod prepare;
pub mod preview;
mod removal;
mod sharing;
mod staging;

use std::collections::HashMap;
use std::sync::Arc;

use anyhow::bail;
use futures::{Stream, StreamExt, stream};
use parking_lot::Mutex;

pub use self::inputs::Inputs;
use self::pass::{Fingerprints, Pass};
use super::Manager;
use super::controller::{Controller, Dependencies, Requeue};
use crate::driver::owner::{DriverKind, Owner};
use crate::hooks::Facts;
use crate::model::Key;
use crate::snapshot::fingerprint;

/// The controller of one kind of driver resource.
pub struct Engine {
    manager: Arc<Manager>,
    kind: DriverKind,
    /// It has an entry for each driver resource that has had a pass.
    settled: Mutex<HashMap<Key, Fingerprints>>,
}

impl Engine {
    pub fn new(manager: Arc<Manager>, kind: DriverKind) -> Self {
        Self { manager, kind, settled: Mutex::default() }
    }
}

impl Controller for Engine {
    fn triggers(&self) -> impl Stream<Item = Key> + Send {
        // What the cluster reports about itself may concern every driver.
        let facts = self.manager.snapshot_changes(|snapshot| {
            let facts = Facts::new(&snapshot.cluster_info, &self.manager.config.cluster);
            [(Key::default(), fingerprint((facts, snapshot.ibm_topology_nodes.is_empty())))].into()
        });
        let all = facts
            .flat_map(|_| stream::iter(self.settled.lock().keys().cloned().collect::<Vec<_>>()));
        stream::select(self.manager.wakeups.objects(self.kind.resource()), all)
    }

    async fn reconcile(
        &self,
        key: &Key,
        dependencies: &mut Dependencies,
    ) -> anyhow::Result<Requeue> {
        let (manager, owner) = (&self.manager, Owner { kind: self.kind, key: key.clone() });
        let resource = manager.gateway.get(&owner.id()).await?;
        let begin = |it| Pass::new(&manager.cluster, &manager.config, &manager.gateway, owner, it);
        let Some(mut pass) = resource.map(begin).filter(|pass| !pass.is_released()) else {
            self.settled.lock().remove(key);
            return Ok(None);
        };
        pass.settled.clone_from(self.settled.lock().entry(key.clone()).or_default());
        let result = match self.kind {
            DriverKind::Managed => managed::reconcile(&mut pass).await,
            DriverKind::IbmBlockCsi | DriverKind::HostDefiner => ibm::reconcile(&mut pass).await,
        };
        pass.end(result.is_ok());
        *dependencies = pass.dependencies;
        self.settled.lock().insert(key.clone(), pass.settled);
        result?;
        match pass.observed.failure() {
            Some(failure) => bail!(failure),
            None => Ok(Some(pass.requeue)),
        }
    }
}
