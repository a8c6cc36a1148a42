//! The watcher against a scripted API server, on a paused clock.

use http::StatusCode;
use serde_json::{Value, json};

use super::*;
use crate::cluster::api::api_resource;
use crate::cluster::testing::{self, Call, Reply};
use crate::model::Selection;
use crate::model::resource::PODS;

struct Run {
    updates: Vec<String>,
    calls: Vec<Call>,
}

impl Run {
    async fn of(seconds: u64, server: impl FnMut(&Call) -> Reply + Send + 'static) -> Self {
        let (client, calls) = testing::client(server);
        let updates = Collection::new(&client, &api_resource(PODS), &Selection::default()).follow();
        let updates = updates.take_until(sleep(Duration::from_secs(seconds)));
        let updates = updates.map(|update| format!("{update:?}")).collect().await;
        Self { updates, calls: std::mem::take(&mut calls.lock()) }
    }

    fn lists(&self) -> usize {
        self.calls.iter().filter(|call| !call.is_watch()).count()
    }

    fn watches(&self) -> impl Iterator<Item = &Call> {
        self.calls.iter().filter(|call| call.is_watch())
    }

    fn versions(&self) -> Vec<String> {
        self.watches().filter_map(|call| call.parameter("resourceVersion")).collect()
    }
}

fn pod(version: &str) -> Value {
    json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "a", "resourceVersion": version}})
}

fn list() -> Reply {
    Reply::Object(json!({"metadata": {"resourceVersion": "1"}, "items": [pod("1")]}))
}

fn lasting(events: Vec<Value>) -> Reply {
    Reply::Watch { events, lasts: Duration::from_secs(30) }
}

/// Answers each list alike, and the watches in turn. Later ones are quiet.
fn watches(
    replies: impl IntoIterator<Item = Reply, IntoIter: Send>,
) -> impl FnMut(&Call) -> Reply + Send {
    let mut replies = replies.into_iter();
    move |call| if call.is_watch() { replies.next().unwrap_or(lasting(vec![])) } else { list() }
}

#[tokio::test(start_paused = true)]
async fn each_watch_resumes_at_once_from_the_last_event_or_bookmark() {
    let event = |kind, version| lasting(vec![json!({"type": kind, "object": pod(version)})]);
    let run = Run::of(91, watches([event("MODIFIED", "2"), event("BOOKMARK", "7")])).await;
    assert_eq!(run.lists(), 1);
    assert_eq!(run.versions(), ["1", "2", "7", "7"]);
    assert_eq!(run.updates[..5], ["ListStarted", "Listed(a)", "ListEnded", "Up", "Applied(a)"]);
}

#[tokio::test(start_paused = true)]
async fn a_refused_watch_is_down_at_once_and_resumes_without_a_list() {
    let refusals = [StatusCode::SERVICE_UNAVAILABLE, StatusCode::TOO_MANY_REQUESTS];
    let run = Run::of(20, watches(refusals.map(Reply::Refusal))).await;
    assert_eq!(run.lists(), 1);
    assert_eq!(
        run.updates[3..],
        [r#"Down("Service Unavailable")"#, r#"Down("Too Many Requests")"#, "Up"]
    );
}

#[tokio::test(start_paused = true)]
async fn a_version_that_is_too_old_or_too_new_takes_a_list() {
    let too_new = json!({"causes": [{"reason": "ResourceVersionTooLarge"}]});
    for status in
        [json!({"code": 410, "reason": "Expired"}), json!({"code": 504, "details": too_new})]
    {
        let run =
            Run::of(20, watches([lasting(vec![json!({"type": "ERROR", "object": status})])])).await;
        assert_eq!(run.lists(), 2, "{status}");
        assert_eq!(run.updates[5..], ["ListStarted", "Listed(a)", "ListEnded", "Up"]);
    }
}

#[tokio::test(start_paused = true)]
async fn where_only_listing_works_the_back_off_keeps_growing() {
    let forbidden = || Reply::Refusal(StatusCode::FORBIDDEN);
    let ended_at_once = || Reply::Watch { events: vec![], lasts: Duration::ZERO };
    for reply in [forbidden, ended_at_once] {
        let run = Run::of(600, watches(std::iter::repeat_with(reply))).await;
        assert!((4..=5).contains(&run.lists()), "{} lists", run.lists());
        let times: Vec<_> = run.watches().skip(6).map(|call| call.at).collect();
        assert!(times.len() > 10);
        assert!(times.windows(2).all(|pair| pair[1] - pair[0] >= Duration::from_secs(15)));
    }
}

#[tokio::test(start_paused = true)]
async fn the_back_off_starts_over_once_a_watch_has_lasted() {
    let refused = || Reply::Refusal(StatusCode::SERVICE_UNAVAILABLE);
    let replies = std::iter::repeat_with(refused).take(6).chain([lasting(vec![]), refused()]);
    let run = Run::of(110, watches(replies)).await;
    let times: Vec<_> = run.watches().map(|call| call.at).collect();
    assert!(times[6] - times[5] > Duration::from_secs(12));
    assert!(times[8] - times[7] < Duration::from_secs(1));
}

#[tokio::test(start_paused = true)]
async fn a_missing_kind_is_empty_once_and_is_picked_up_when_it_comes() {
    let installed = Instant::now() + Duration::from_mins(1);
    let mut server = watches([]);
    let run = Run::of(64, move |call| {
        if call.at < installed { Reply::Refusal(StatusCode::NOT_FOUND) } else { server(call) }
    });
    assert_eq!(
        run.await.updates,
        ["ListStarted", "ListEnded", "Up", "ListStarted", "Listed(a)", "ListEnded", "Up"]
    );
}
