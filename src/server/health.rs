//! `/healthz`: the process works. `/readyz`: it should be sent reviews.

use std::sync::Arc;

use axum::Router;
use axum::extract::State;
use axum::routing::get;
use http::{StatusCode, Uri};
use parking_lot::Mutex;
use tokio_util::sync::CancellationToken;

use crate::certificate::Serving;
use crate::certificate::token::Tokens;
use crate::cluster::Cluster;

/// A check's name, and what is wrong if anything is.
type Check = (&'static str, Option<String>);

pub struct Health {
    cluster: Arc<Cluster>,
    pub certificate: Arc<Serving>,
    pub tokens: Option<Arc<Tokens>>,
    stopping: CancellationToken,
    dead_tasks: Mutex<Vec<&'static str>>,
}

impl Health {
    pub fn new(
        cluster: Arc<Cluster>,
        certificate: Arc<Serving>,
        tokens: Option<Arc<Tokens>>,
        stopping: CancellationToken,
    ) -> Self {
        Self { cluster, certificate, tokens, stopping, dead_tasks: Mutex::default() }
    }

    /// Runs a task that should last until shutdown. If it ends sooner, `/healthz` fails, and the
    /// kubelet restarts the process. Reviews are answered until then.
    pub fn supervise(
        self: &Arc<Self>,
        name: &'static str,
        task: impl Future<Output: Send> + Send + 'static,
    ) -> tokio::task::JoinHandle<()> {
        let health = self.clone();
        let task = tokio::spawn(task);
        tokio::spawn(async move {
            let _ = task.await;
            if !health.stopping.is_cancelled() {
                tracing::error!(task = name, "a background task died");
                health.dead_tasks.lock().push(name);
            }
        })
    }

    fn liveness(&self) -> Vec<Check> {
        let dead = self.dead_tasks.lock();
        vec![("tasks", (!dead.is_empty()).then(|| format!("dead: {}", dead.join(", "))))]
    }

    /// Losing the API server later leaves it ready: an answer from older state beats none.
    fn readiness(&self) -> Vec<Check> {
        let has_credentials = self.certificate.is_loaded()
            && self.tokens.as_ref().is_none_or(|tokens| tokens.is_loaded());
        vec![
            ("certificate", (!has_credentials).then(|| "not loaded yet".to_owned())),
            ("watches", (!self.cluster.is_synced()).then(|| self.cluster.waiting_for().join("; "))),
            ("shutdown", self.stopping.is_cancelled().then(|| "stopping".to_owned())),
        ]
    }
}

pub fn routes(health: Arc<Health>) -> Router {
    Router::new()
        .route(
            "/healthz",
            get(async |State(health): State<Arc<Health>>, uri: Uri| {
                report(&health.liveness(), &uri)
            }),
        )
        .route(
            "/readyz",
            get(async |State(health): State<Arc<Health>>, uri: Uri| {
                report(&health.readiness(), &uri)
            }),
        )
        .with_state(health)
}

/// In the API server's own format.
fn report(checks: &[Check], uri: &Uri) -> (StatusCode, String) {
    let passes = checks.iter().all(|(_, problem)| problem.is_none());
    let verbose = uri.query().is_some_and(|query| {
        query.split('&').any(|pair| pair.split('=').next() == Some("verbose"))
    });
    if passes && !verbose {
        return (StatusCode::OK, "ok\n".to_owned());
    }
    let lines = checks.iter().map(|(name, problem)| match problem {
        None => format!("[+]{name} ok\n"),
        Some(problem) => format!("[-]{name} failed: {problem}\n"),
    });
    let (status, summary) = if passes {
        (StatusCode::OK, "ok\n")
    } else {
        (StatusCode::SERVICE_UNAVAILABLE, "failed\n")
    };
    (status, lines.chain([summary.to_owned()]).collect())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::metrics::Metrics;

    #[tokio::test]
    async fn a_task_that_dies_fails_the_liveness_check() {
        let metrics = Metrics::new();
        let cluster = Arc::new(Cluster::offline(String::new(), &metrics));
        let health = Arc::new(Health::new(
            cluster,
            Arc::new(Serving::new(&metrics)),
            None,
            CancellationToken::new(),
        ));
        let check = || report(&health.liveness(), &Uri::default());
        assert_eq!(check().0, StatusCode::OK);

        health.supervise("reconciler", async { panic!("a controller's bug") }).await.unwrap();
        assert_eq!(
            check(),
            (
                StatusCode::SERVICE_UNAVAILABLE,
                "[-]tasks failed: dead: reconciler\nfailed\n".to_owned()
            )
        );
    }
}
