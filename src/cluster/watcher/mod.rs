//! Follows a collection for ever: lists it once, and then resumes one watch after another.
//!
//! kube's watcher says nothing when a watch is up again or has timed out, and its pages are as
//! large as their objects happen to be.

use std::convert::Infallible;
use std::pin::pin;
use std::time::Duration;

use futures::channel::mpsc;
use futures::stream::{self, BoxStream};
use futures::{FutureExt, SinkExt, StreamExt, TryStreamExt};
use kube::Error;
use kube::api::WatchEvent;
use kube::core::Status;
use tokio::time::{Instant, sleep};

use super::api::{self, Raw};
use super::{Backoff, Collection};

/// client-go's figures.
const BACKOFF: Backoff = Backoff::new(Duration::from_millis(800), Duration::from_secs(30));
/// How often a kind that is not installed is asked for again.
const MISSING_KIND_INTERVAL: Duration = Duration::from_secs(3);
/// When a watch asks to be ended, so that longer silence means a frozen connection.
const WATCH_SECONDS: std::ops::Range<u32> = 25..35;
/// A watch that lasts this long has worked, however it ends.
const LASTED: Duration = Duration::from_secs(10);
/// After a longer outage etcd may have been restored from a backup. A watch from a version that is
/// now in the future would be accepted, and stay silent.
const RESUMABLE: Duration = Duration::from_mins(2);
/// Enough that a list is not handed over one wake-up at a time.
const QUEUED: usize = 4;

#[derive(Debug)]
pub enum Update {
    /// A list begins. One that was under way has failed.
    ListStarted,
    Listed(Raw),
    /// What was not listed is gone. A kind that is not installed has an empty list.
    ListEnded,
    Applied(Raw),
    Deleted(Raw),
    /// Changes are arriving as they happen.
    Up,
    /// They are not, until the next `Up`.
    Down(String),
}

struct Watcher {
    collection: Collection,
    updates: mpsc::Sender<Update>,
    /// Where to resume, and since when no watch has been open.
    position: Option<(String, Instant)>,
    backoff: Backoff,
    is_missing: bool,
    last_failure: Option<String>,
}

impl Collection {
    pub fn follow(self) -> BoxStream<'static, Update> {
        let (updates, received) = mpsc::channel(QUEUED);
        let watcher = Watcher {
            collection: self,
            updates,
            position: None,
            backoff: BACKOFF,
            is_missing: false,
            last_failure: None,
        };
        // The stream drives the watcher, so dropping it ends the watch.
        stream::select(received, watcher.run().map(|never| match never {}).into_stream()).boxed()
    }
}

impl Watcher {
    async fn run(mut self) -> Infallible {
        loop {
            let result = match self.position.take().filter(|(_, since)| since.elapsed() < RESUMABLE)
            {
                Some((version, since)) => self.watch(version, since).await,
                None => self.list().await,
            };
            if let Err(error) = result {
                let cause = api::explain(&error);
                if self.last_failure.replace(cause.clone()).as_ref() != Some(&cause) {
                    tracing::warn!(
                        resource = self.collection.url(),
                        error = cause,
                        "a watch failed; retrying"
                    );
                }
                self.is_missing = false;
                self.tell(Update::Down(cause)).await;
                sleep(self.backoff.failed()).await;
            }
        }
    }

    async fn list(&mut self) -> Result<(), Error> {
        let mut pages = pin!(self.collection.clone().pages());
        let mut version = None;
        while let Some(page) = pages.try_next().await? {
            if version.replace(page.metadata.resource_version.unwrap_or_default()).is_none() {
                self.tell(Update::ListStarted).await;
            }
            for object in page.items {
                self.tell(Update::Listed(object)).await;
            }
        }
        let was_missing = std::mem::replace(&mut self.is_missing, version.is_none());
        if let Some(version) = version {
            self.tell(Update::ListEnded).await;
            self.position = Some((version, Instant::now()));
            return Ok(());
        }
        if !was_missing {
            for update in [Update::ListStarted, Update::ListEnded, Update::Up] {
                self.tell(update).await;
            }
            self.recovered();
        }
        sleep(MISSING_KIND_INTERVAL).await;
        Ok(())
    }

    /// Leaves a position behind, unless it takes a list to go on.
    async fn watch(&mut self, mut version: String, mut since: Instant) -> Result<(), Error> {
        let started = Instant::now();
        let watch = async {
            let seconds = rand::random_range(WATCH_SECONDS);
            let events = self.collection.watch(&version, seconds).await?;
            self.tell(Update::Up).await;
            let result = self.relay(events, &mut version).await;
            if started.elapsed() >= LASTED {
                since = Instant::now();
                self.recovered();
            }
            result
        };
        let result = watch.await;
        let needs_list = |status: &Status| {
            let code = http::StatusCode::from_u16(status.code).ok();
            code == Some(http::StatusCode::GONE)
                || status.is_not_found()
                || is_from_the_future(status)
        };
        if !matches!(&result, Err(error) if api::answered(error, needs_list)) {
            self.position = Some((version, since));
        }
        if result.is_ok() && started.elapsed() < LASTED {
            sleep(self.backoff.failed()).await;
        }
        result
    }

    async fn relay(
        &mut self,
        mut events: BoxStream<'static, Result<WatchEvent<Raw>, Error>>,
        version: &mut String,
    ) -> Result<(), Error> {
        while let Some(event) = events.try_next().await? {
            match event {
                WatchEvent::Added(object) | WatchEvent::Modified(object) => {
                    version.clone_from(&object.version);
                    self.tell(Update::Applied(object)).await;
                }
                WatchEvent::Deleted(object) => {
                    version.clone_from(&object.version);
                    self.tell(Update::Deleted(object)).await;
                }
                WatchEvent::Bookmark(bookmark) => *version = bookmark.metadata.resource_version,
                WatchEvent::Error(status) => return Err(Error::Api(status)),
            }
        }
        Ok(())
    }

    fn recovered(&mut self) {
        self.backoff.reset();
        self.last_failure = None;
    }

    async fn tell(&mut self, update: Update) {
        // The receiver is dropped only together with this future.
        let _ = self.updates.feed(update).await;
    }
}

fn is_from_the_future(status: &Status) -> bool {
    let mut causes = status.details.iter().flat_map(|details| &details.causes);
    causes.any(|cause| cause.reason == "ResourceVersionTooLarge")
}

#[cfg(test)]
mod tests;
