//! The `drivers` and `ibm-block-csi` controllers: one engine, fed by three kinds of resource.
//!
//! A pass reads a driver's objects from the API server, since a cache could show one as missing
//! just after it was made, and would have to hold Secrets. Watches only say when to look.
//!
//! | Module | Does |
//! |---|---|
//! | `managed`, `ibm` | Turn a resource into a goal, and an observation into its status |
//! | `dry_run`, `install`, `classes`, `removal` | Carry the goal out |
//! | `pass`, `wakeups` | Read, write and watch |

mod classes;
mod dry_run;
mod ibm;
mod inputs;
mod install;
mod managed;
mod pass;
mod removal;
mod wakeups;

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use anyhow::bail;
use futures::{FutureExt, StreamExt, stream};
use kube::api::DynamicObject;
use kube::runtime::WatchStreamExt;
use kube::runtime::controller::{Action, Controller};
use kube::runtime::reflector::{ObjectRef, store::Writer};
use kube::runtime::watcher::Event;
use parking_lot::Mutex;

pub use self::inputs::Inputs;
use self::pass::{Fingerprints, Pass};
use self::wakeups::Wakeups;
use super::{Manager, drive};
use crate::cluster::api;
use crate::cluster::watches::events;
use crate::driver::owner::{DriverKind, Owner};
use crate::model::{Key, Selection};

const RESYNC: Duration = Duration::from_secs(30);
/// The pause before a pass that was overtaken by someone else's write is tried again.
const AFTER_CONFLICT: Duration = Duration::from_millis(200);

/// What the passes over one kind of driver resource share.
struct Engine {
    manager: Arc<Manager>,
    kind: DriverKind,
    wakeups: Wakeups,
    settled: Mutex<HashMap<Key, Fingerprints>>,
}

pub async fn run_managed(manager: Arc<Manager>) {
    run(manager, DriverKind::Managed).await;
}

pub async fn run_ibm(manager: Arc<Manager>) {
    tokio::select! {
        () = run(manager.clone(), DriverKind::IbmBlockCsi) => {}
        () = run(manager, DriverKind::HostDefiner) => {}
    }
}

async fn run(manager: Arc<Manager>, kind: DriverKind) {
    let (wakeups, woken) = Wakeups::new(manager.client.clone());
    let engine =
        Arc::new(Engine { manager: manager.clone(), kind, wakeups, settled: Mutex::default() });

    let resource = api::api_resource(kind.resource());
    let store = Writer::new(resource.clone());
    let known = store.as_reader();
    let changes = events(api::dynamic(&manager.client, kind.resource(), ""), &Selection::default());
    let drivers = changes.map(Ok).reflect(store).inspect({
        let (engine, known) = (engine.clone(), known.clone());
        move |event| {
            if matches!(event, Ok(Event::Delete(_) | Event::InitDone)) {
                engine.keep_only(&known.state());
            }
        }
    });
    let everyone = wakeups::changed_facts(manager.clone()).flat_map({
        let known = known.clone();
        move |()| stream::iter(known.state()).map(|driver| Key::of(&driver.metadata))
    });
    let reference = {
        let resource = resource.clone();
        move |key: Key| {
            let mut reference = ObjectRef::new_with(&key.name, resource.clone());
            reference.namespace = kind.resource().namespaced.then_some(key.namespace);
            reference
        }
    };
    let controller = Controller::for_stream_with(drivers.applied_objects(), known, resource)
        .reconcile_on(stream::select(woken, everyone).map(reference));

    let name = if kind == DriverKind::Managed { "drivers" } else { "ibm-block-csi" };
    let pass = move |driver: Arc<DynamicObject>| {
        engine.clone().reconcile(Key::of(&driver.metadata)).boxed()
    };
    drive(name, controller, manager, Box::new(pass)).await;
}

impl Engine {
    async fn reconcile(self: Arc<Self>, key: Key) -> anyhow::Result<Action> {
        let Some(mut pass) = Pass::begin(&self, Owner { kind: self.kind, key }).await? else {
            return Ok(Action::await_change());
        };
        let result = match self.kind {
            DriverKind::Managed => managed::reconcile(&mut pass).await,
            DriverKind::IbmBlockCsi | DriverKind::HostDefiner => ibm::reconcile(&mut pass).await,
        };
        let failure = pass.end(result.is_ok()).failure();
        match (result, failure) {
            (Err(error), _) if pass::lost_race(&error) => Ok(Action::requeue(AFTER_CONFLICT)),
            (Err(error), _) => Err(error),
            (Ok(()), Some(failure)) => bail!(failure),
            (Ok(()), None) => Ok(Action::requeue(RESYNC)),
        }
    }

    /// Drops what is held for driver resources that are gone.
    fn keep_only(&self, drivers: &[Arc<DynamicObject>]) {
        let exists = |key: &Key| drivers.iter().any(|driver| Key::of(&driver.metadata) == *key);
        self.wakeups.retain(exists);
        self.settled.lock().retain(|key, _| exists(key));
    }
}
