//! What every controller shares: bounded concurrency, a rate limit, back-off and metrics.

use std::sync::Arc;
use std::time::Duration;

use futures::StreamExt;
use futures::future::BoxFuture;
use kube::api::DynamicObject;
use kube::runtime::controller::{self, Action, Controller};
use parking_lot::Mutex;
use tokio::time::{Instant, sleep, sleep_until};

use super::Manager;
use super::pacing::{BackOff, RateLimit};
use crate::cluster::api;
use crate::model::Key;

pub type Pass =
    Box<dyn Fn(Arc<DynamicObject>) -> BoxFuture<'static, anyhow::Result<Action>> + Send + Sync>;

struct Driver {
    name: &'static str,
    manager: Arc<Manager>,
    pass: Pass,
    rate: Mutex<RateLimit>,
    back_off: Mutex<BackOff>,
}

#[derive(Debug, thiserror::Error)]
#[error(transparent)]
struct Failed(anyhow::Error);

/// Runs `pass` for each object that the controller is told of. It never returns.
pub async fn drive(
    name: &'static str,
    controller: Controller<DynamicObject>,
    manager: Arc<Manager>,
    pass: Pass,
) {
    let config =
        controller::Config::default().concurrency(manager.config.reconciler.concurrency.get());
    let driver = Arc::new(Driver {
        name,
        rate: Mutex::new(RateLimit::new(manager.config.reconciler.per_second, Instant::now())),
        back_off: Mutex::default(),
        manager,
        pass,
    });
    let results = controller.with_config(config).run(
        Driver::reconcile,
        |object, error, driver| driver.retry(&object, error),
        driver,
    );
    results
        .for_each(async |result| {
            if let Err(controller::Error::QueueError(error)) = result {
                tracing::warn!(controller = name, %error, "a controller's watch failed; retrying");
            }
        })
        .await;
}

/// Whether a write failed only because its object has changed or gone since it was read.
pub fn is_stale(error: &kube::Error) -> bool {
    matches!(api::status(error), Some(404 | 409))
}

impl Manager {
    /// Keeps a controller that sweeps, and so has no queue, to the rate limit.
    pub(super) async fn pace(&self) {
        sleep(Duration::from_secs(1) / self.config.reconciler.per_second.get()).await;
    }

    pub(super) fn count_pass(&self, controller: &'static str, started: Instant, ok: bool) {
        let controller = ("controller", controller);
        self.durations.get_or_create(&[controller]).observe(started.elapsed().as_secs_f64());
        self.reconciles
            .get_or_create(&[controller, ("result", if ok { "ok" } else { "error" })])
            .inc();
    }
}

impl Driver {
    async fn reconcile(object: Arc<DynamicObject>, this: Arc<Self>) -> Result<Action, Failed> {
        let slot = this.rate.lock().next_slot(Instant::now());
        sleep_until(slot).await;
        let (key, started) = (Key::of(&object.metadata), Instant::now());
        let result = (this.pass)(object).await;

        this.manager.count_pass(this.name, started, result.is_ok());
        if result.is_ok() {
            this.back_off.lock().succeeded(&key);
        }
        result.map_err(Failed)
    }

    fn retry(&self, object: &DynamicObject, Failed(error): &Failed) -> Action {
        let key = Key::of(&object.metadata);
        let delay = self.back_off.lock().failed(key.clone(), Instant::now());
        tracing::warn!(controller = self.name, object = %key, error = api::describe(error), retry_in = ?delay, "a pass failed");
        Action::requeue(delay)
    }
}
