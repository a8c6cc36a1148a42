//! The work queue, on a paused clock.

use anyhow::bail;
use parking_lot::Mutex;
use tokio::time::sleep;

use super::*;
use crate::cluster::testing::{self, Reply};
use crate::reconcile::tests::manager;

/// Does what the name of each object says.
struct Scripted<'a> {
    /// Names, and how many seconds after the one before each is triggered.
    triggers: Vec<(&'static str, u64)>,
    passes: &'a Mutex<Vec<(String, Instant)>>,
}

impl Controller for Scripted<'_> {
    const TIME_LIMIT: Duration = Duration::from_secs(30);

    fn triggers(&self) -> impl Stream<Item = Key> + Send {
        stream::iter(self.triggers.clone()).then(|(name, seconds)| async move {
            sleep(Duration::from_secs(seconds)).await;
            Key::cluster(name)
        })
    }

    async fn reconcile(&self, key: &Key, _: &mut Dependencies) -> anyhow::Result<Requeue> {
        self.passes.lock().push((key.name.clone(), Instant::now()));
        match key.name.as_str() {
            "fails" => bail!("no"),
            "panics" => panic!("a controller's bug"),
            "hangs" => std::future::pending().await,
            "resyncs" => Ok(Some(Duration::from_secs(25))),
            _ => {
                sleep(Duration::from_secs(10)).await;
                Ok(None)
            }
        }
    }
}

struct Run {
    passes: Vec<(String, Duration)>,
    metrics: String,
}

impl Run {
    async fn of(seconds: u64, triggers: &[(&'static str, u64)]) -> Self {
        let manager = Arc::new(manager(testing::client(|_| Reply::Silence).0));
        let (passes, start) = (Mutex::default(), Instant::now());
        let controller = Scripted { triggers: triggers.to_vec(), passes: &passes };
        let running = run(ControllerName::Hive, manager.clone(), controller);
        timeout(Duration::from_secs(seconds), running).await.unwrap_err();
        let passes = passes.into_inner().into_iter().map(|(name, at)| (name, at - start)).collect();
        Self { passes, metrics: manager.metrics.encode().unwrap() }
    }

    /// The second at which each pass over an object began.
    fn starts(&self, name: &str) -> Vec<u64> {
        self.passes.iter().filter(|(of, _)| of == name).map(|(_, at)| at.as_secs()).collect()
    }

    fn counted(&self, result: &str, count: usize) -> bool {
        self.metrics.contains(&format!(
            "reconciles_total{{controller=\"hive\",result=\"{result}\"}} {count}\n"
        ))
    }
}

#[tokio::test(start_paused = true)]
async fn triggers_during_a_pass_make_one_more_after_it() {
    let run = Run::of(100, &[("a", 0), ("a", 1), ("a", 1), ("a", 1)]).await;
    assert_eq!(run.starts("a"), [0, 10]);
    assert!(run.counted("ok", 2), "{}", run.metrics);
}

#[tokio::test(start_paused = true)]
async fn no_more_passes_run_at_once_than_is_configured() {
    let run = Run::of(100, &[("a", 0), ("b", 0), ("c", 0), ("d", 0), ("e", 1)]).await;
    assert_eq!(["a", "b", "c", "d", "e"].map(|name| run.starts(name)), [[0], [0], [0], [0], [10]]);
}

#[tokio::test(start_paused = true)]
async fn an_object_that_fails_or_panics_backs_off_up_to_a_minute_and_holds_up_no_other() {
    for name in ["fails", "panics"] {
        let run = Run::of(610, &[(name, 0), ("resyncs", 0)]).await;
        let starts = run.starts(name);
        let waits: Vec<_> = starts.windows(2).map(|pair| pair[1] - pair[0]).collect();
        assert!(
            waits[0] == 0 && waits[8..].iter().all(|wait| (30..=61).contains(wait)),
            "{waits:?}"
        );
        assert!(run.counted("error", starts.len()), "{}", run.metrics);
        assert_eq!(run.starts("resyncs").len(), 25);
    }
}

#[tokio::test(start_paused = true)]
async fn a_pass_that_never_ends_is_dropped_counted_and_tried_again() {
    let run = Run::of(70, &[("hangs", 0)]).await;
    assert_eq!(run.starts("hangs"), [0, 30, 60]);
    assert!(run.counted("error", 2), "{}", run.metrics);
}
