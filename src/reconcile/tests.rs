//! Leader election and the life of controllers, on a paused clock.

use std::time::Duration;

use futures::{Stream, StreamExt, stream};
use http::{Method, StatusCode};
use serde_json::{Value, json};
use tokio::time::sleep;
use tokio_util::task::AbortOnDropHandle;
use tower::ServiceExt;

use super::controller::{Controller, Dependencies, Requeue};
use super::*;
use crate::certificate::Serving;
use crate::cluster::testing::{self, Call, Reply};
use crate::config::Config;
use crate::model::Key;
use crate::server::{self, Health};

pub fn reconciler(client: Client) -> Reconciler {
    let metrics = Arc::new(Metrics::new());
    let cluster = Arc::new(Cluster::offline("plimsoll-system".to_owned(), &metrics));
    let pipeline = Pipeline::new(cluster.clone(), reload::fixed(Config::default()), &metrics);
    Reconciler::new(client, cluster, Arc::new(pipeline), metrics)
}

pub fn manager(client: Client) -> Manager {
    Manager::new(Arc::new(reconciler(client)), Arc::default())
}

/// The one Lease, written as the API server writes: only at the version that was read.
#[derive(Clone, Default)]
struct Leases(Arc<Mutex<(Option<Value>, u64)>>);

impl Leases {
    fn answer(&self, call: &Call) -> Reply {
        let (stored, revision) = &mut *self.0.lock();
        let version = |lease: &Value| lease["metadata"]["resourceVersion"].clone();
        match (&call.method, &stored) {
            (&Method::GET, Some(lease)) => Reply::Object(lease.clone()),
            (&Method::GET, None) => Reply::Refusal(StatusCode::NOT_FOUND),
            (&Method::POST, Some(_)) => Reply::Refusal(StatusCode::CONFLICT),
            (&Method::PUT, lease) if lease.as_ref().map(version) != Some(version(&call.body)) => {
                Reply::Refusal(StatusCode::CONFLICT)
            }
            _ => {
                *revision += 1;
                let lease = stored.insert(call.body.clone());
                lease["metadata"]["resourceVersion"] = revision.to_string().into();
                Reply::Object(lease.clone())
            }
        }
    }

    fn holder(&self) -> Value {
        self.0.lock().0.as_ref().unwrap()["spec"]["holderIdentity"].clone()
    }

    fn delete(&self) {
        self.0.lock().0 = None;
    }

    fn replica(&self, name: &str) -> Replica {
        let (leases, lost_replies) = (self.clone(), Arc::new(Mutex::new(0_u32)));
        let to_lose = lost_replies.clone();
        let (client, _) = testing::client(move |call| {
            let (reply, mut to_lose) = (leases.answer(call), to_lose.lock());
            match to_lose.checked_sub(1) {
                Some(fewer) => {
                    *to_lose = fewer;
                    Reply::Silence
                }
                None => reply,
            }
        });
        let reconciler = reconciler(client.clone());
        let (metrics, stopping) = (reconciler.metrics.clone(), CancellationToken::new());
        let election = Election::new(client, "plimsoll-system", name.to_owned(), &metrics);
        let controllers = [ControllerName::DefaultClass].into();
        let config = reload::fixed(Config { controllers, ..Config::default() });
        let task = tokio::spawn(reconciler.run(election, config, stopping.clone()));
        Replica { metrics, lost_replies, stopping, _task: AbortOnDropHandle::new(task) }
    }

    /// A leader and a follower.
    async fn pair(&self) -> (Replica, Replica) {
        let leader = self.replica("a");
        sleep(Duration::from_millis(1500)).await;
        let follower = self.replica("b");
        assert_eq!(leaders(60, [&leader, &follower]).await, [([true, false], 0)]);
        (leader, follower)
    }
}

struct Replica {
    metrics: Arc<Metrics>,
    /// How many of its next requests get no answer.
    lost_replies: Arc<Mutex<u32>>,
    stopping: CancellationToken,
    _task: AbortOnDropHandle<()>,
}

/// Who leads over the next seconds, and the second from which each state holds.
async fn leaders<const N: usize>(seconds: u32, replicas: [&Replica; N]) -> Vec<([bool; N], u32)> {
    let mut states = Vec::new();
    for tenth in 0..seconds * 10 {
        let leads =
            |replica: &Replica| replica.metrics.encode().unwrap().contains("plimsoll_leader 1");
        states.push((replicas.map(leads), tenth / 10));
        sleep(Duration::from_millis(100)).await;
    }
    states.dedup_by_key(|(state, _)| *state);
    states
}

#[tokio::test(start_paused = true)]
async fn a_killed_leader_is_replaced_once_its_lease_has_lapsed() {
    let (leader, follower) = Leases::default().pair().await;
    drop(leader);
    let states = leaders(30, [&follower]).await;
    assert!(matches!(states[..], [([false], 0), ([true], 10..=16)]), "{states:?}");
}

#[tokio::test(start_paused = true)]
async fn a_leader_that_stops_hands_over_without_a_lapse() {
    let (leader, follower) = Leases::default().pair().await;
    leader.stopping.cancel();
    let states = leaders(30, [&leader, &follower]).await;
    assert!(matches!(states[..], [.., ([false, true], 0..=2)]), "{states:?}");
}

#[tokio::test(start_paused = true)]
async fn a_leader_that_is_cut_off_steps_down_before_another_takes_over() {
    let (leader, follower) = Leases::default().pair().await;
    *leader.lost_replies.lock() = u32::MAX;
    let states = leaders(30, [&leader, &follower]).await;
    assert!(
        matches!(states[..], [([true, false], 0), ([false, false], 7..=9), ([false, true], _)]),
        "{states:?}"
    );
}

#[tokio::test(start_paused = true)]
async fn one_lost_reply_or_a_deleted_lease_changes_no_leader() {
    let leases = Leases::default();
    let (leader, follower) = leases.pair().await;
    *leader.lost_replies.lock() = 1;
    assert_eq!(leaders(30, [&leader, &follower]).await, [([true, false], 0)]);
    // At each point of the two replicas' turns.
    for _ in 0..4 {
        leases.delete();
        assert_eq!(leaders(30, [&leader, &follower]).await, [([true, false], 0)]);
        sleep(Duration::from_millis(500)).await;
    }
}

#[tokio::test(start_paused = true)]
async fn a_leader_steps_down_as_soon_as_it_sees_another_holder() {
    let leases = Leases::default();
    let (leader, _follower) = leases.pair().await;
    leases.delete();
    let newcomer = leases.replica("c");
    let states = leaders(30, [&leader, &newcomer]).await;
    assert!(matches!(states[..], [.., ([false, true], 0..=2)]), "{states:?}");
}

/// The `default-class` controller, with a bug that strikes outside any pass.
struct Doomed(default_class::DefaultClass);

impl Controller for Doomed {
    fn triggers(&self) -> impl Stream<Item = Key> + Send {
        self.0
            .triggers()
            .take_until(sleep(Duration::from_secs(20)))
            .chain(stream::poll_fn(|_| panic!("a bug")))
    }

    async fn reconcile(
        &self,
        key: &Key,
        dependencies: &mut Dependencies,
    ) -> anyhow::Result<Requeue> {
        self.0.reconcile(key, dependencies).await
    }
}

#[tokio::test(start_paused = true)]
async fn when_a_controller_dies_the_lease_is_given_up_and_the_liveness_check_fails() {
    let leases = Leases::default();
    let served = leases.clone();
    let (client, _) = testing::client(move |call| served.answer(call));
    let mut reconciler = reconciler(client.clone());
    reconciler.start = |name, manager, tasks| {
        tasks.spawn(run(
            name,
            manager.clone(),
            Doomed(default_class::DefaultClass::new(manager.clone())),
        ));
    };
    let (metrics, stopping) = (reconciler.metrics.clone(), CancellationToken::new());
    let serving = Arc::new(Serving::new(&metrics));
    let health = Arc::new(Health::new(reconciler.cluster.clone(), serving, None, stopping.clone()));
    let election = Election::new(client, "plimsoll-system", "a".to_owned(), &metrics);
    health.supervise(
        "reconciler",
        reconciler.run(election, reload::fixed(Config::default()), stopping),
    );
    let probes = server::admin_routes(health, metrics);
    let state = async || {
        let request = http::Request::get("/healthz").body(String::new()).unwrap();
        (leases.holder(), probes.clone().oneshot(request).await.unwrap().status())
    };

    sleep(Duration::from_secs(19)).await;
    assert_eq!(state().await, (json!("a"), StatusCode::OK));
    sleep(Duration::from_secs(2)).await;
    assert_eq!(state().await, (json!(null), StatusCode::SERVICE_UNAVAILABLE));
}
