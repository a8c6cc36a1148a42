//! What every controller runs on: a work queue with bounded concurrency, a rate limit, a time limit,
//! back-off, wake-ups and metrics.
//!
//! The queue holds keys and no objects. A pass reads what it needs, so it is never behind its own
//! last write, and memory does not follow the size of users' objects.

mod rate_limit;
#[cfg(test)]
mod tests;

use std::collections::{HashMap, HashSet};
use std::panic::AssertUnwindSafe;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use anyhow::anyhow;
use futures::channel::mpsc::{UnboundedSender, unbounded};
use futures::stream::{self, FuturesUnordered};
use futures::{FutureExt, Stream, StreamExt};
use kube::runtime::scheduler::{ScheduleRequest, scheduler};
use tokio::time::{Instant, sleep_until, timeout};

use self::rate_limit::RateLimit;
use super::Manager;
use crate::cluster::wakeups::{Dependency, Subscriber, Subscription};
use crate::cluster::{Backoff, api};
use crate::config::ControllerName;
use crate::model::Key;

/// What a pass has read. A change in any of it calls for the next.
pub type Dependencies = HashSet<Dependency>;

/// When the next pass is due if nothing changes; `None` for never.
pub type Requeue = Option<Duration>;

pub trait Controller: Send + Sync {
    /// A pass that takes longer is dropped, and counts as failed.
    const TIME_LIMIT: Duration = Duration::from_mins(5);

    fn backoff(&self) -> Backoff {
        Backoff::new(Duration::from_millis(250), Duration::from_mins(1))
    }

    /// The objects that are due for a pass. A controller that sweeps has one, with an empty key.
    fn triggers(&self) -> impl Stream<Item = Key> + Send {
        stream::iter([Key::default()])
    }

    /// One pass over an object, which may be gone. It never overlaps another over the same object.
    fn reconcile(
        &self,
        key: &Key,
        dependencies: &mut Dependencies,
    ) -> impl Future<Output = anyhow::Result<Requeue>> + Send;
}

/// What is kept of an object between passes.
struct Tracked {
    backoff: Backoff,
    subscriptions: HashMap<Dependency, Subscription>,
}

struct Finished {
    key: Key,
    started: Instant,
    dependencies: Dependencies,
    result: anyhow::Result<Requeue>,
}

struct Runner<'a> {
    name: ControllerName,
    manager: &'a Manager,
    wake: UnboundedSender<Key>,
    tracked: HashMap<Key, Tracked>,
}

/// It ends only by being dropped.
pub async fn run(name: ControllerName, manager: Arc<Manager>, controller: impl Controller) {
    let ((wake, woken), (requeue, requeued)) = (unbounded(), unbounded());
    let at_once = stream::select(controller.triggers(), woken)
        .map(|key| ScheduleRequest { message: key, run_at: Instant::now() });
    let mut queue = pin!(scheduler(stream::select(at_once, requeued)));

    let limits = &manager.config.reconciler;
    let mut rate = RateLimit::new(limits.per_second, Instant::now());
    let mut runner = Runner { name, manager: &manager, wake, tracked: HashMap::new() };
    let (mut running, mut passes) = (HashSet::new(), FuturesUnordered::new());
    loop {
        let has_room = running.len() < limits.concurrency.get().into();
        let mut due = queue.as_mut().hold_unless(|key| has_room && !running.contains(key));
        tokio::select! {
            Some(key) = due.next() => {
                running.insert(key.clone());
                passes.push(pass(&controller, key, rate.next_slot(Instant::now())));
            }
            Some(finished) = passes.next() => {
                let key = finished.key.clone();
                running.remove(&key);
                if let Some(delay) = runner.conclude(finished, controller.backoff()) {
                    // The receiver is in `queue`.
                    let _ = requeue.unbounded_send(ScheduleRequest { message: key, run_at: Instant::now() + delay });
                }
            }
        }
    }
}

async fn pass<C: Controller>(controller: &C, key: Key, slot: Instant) -> Finished {
    sleep_until(slot).await;
    let (started, mut dependencies) = (Instant::now(), Dependencies::new());
    // As in controller-runtime, one object that makes a pass panic holds up no other.
    let pass = AssertUnwindSafe(controller.reconcile(&key, &mut dependencies)).catch_unwind();
    let result = match timeout(C::TIME_LIMIT, pass).await {
        Ok(Ok(result)) => result,
        Ok(Err(_)) => Err(anyhow!("an internal error occurred")),
        Err(_) => Err(anyhow!("it did not end within {} s", C::TIME_LIMIT.as_secs())),
    };
    Finished { key, started, dependencies, result }
}

impl Runner<'_> {
    fn conclude(&mut self, finished: Finished, backoff: Backoff) -> Requeue {
        let Finished { key, started, dependencies, result } = finished;
        let tracked = self
            .tracked
            .entry(key.clone())
            .or_insert_with(|| Tracked { backoff, subscriptions: HashMap::new() });
        for dependency in &dependencies {
            if !tracked.subscriptions.contains_key(dependency) {
                let subscriber = Subscriber { key: key.clone(), queue: self.wake.clone() };
                let subscription = self.manager.wakeups.subscribe(dependency, subscriber, started);
                tracked.subscriptions.insert(dependency.clone(), subscription);
            }
        }

        // To be overtaken by someone else's write is normal, and only calls for another look.
        let failure =
            result.as_ref().err().filter(|error| !error.downcast_ref().is_some_and(api::lost_race));
        self.manager.count_pass(self.name, started, failure.is_none());
        let Ok(requeue) = result else {
            let delay = tracked.backoff.failed();
            if let Some(error) = failure {
                tracing::warn!(controller = self.name.as_str(), object = %key, error = api::describe(error), retry_in = ?delay, "a pass failed");
            }
            return Some(delay);
        };
        // Only a pass that ran to its end has met all that the object depends on.
        tracked.subscriptions.retain(|dependency, _| dependencies.contains(dependency));
        tracked.backoff.reset();
        if tracked.subscriptions.is_empty() {
            self.tracked.remove(&key);
        }
        requeue
    }
}
