//! The two listeners: TLS for the API server, and plain HTTP for probes and Prometheus.

mod body;
mod caller;
mod clock;
mod connection;
mod extender;
mod health;
mod refusal;
mod review;
mod tls;

use std::sync::Arc;

use axum::Router;
use axum::extract::State;
use axum::response::IntoResponse;
use axum::routing::{get, post};
use http::StatusCode;
use http::header::CONTENT_TYPE;

pub use self::caller::Callers;
pub use self::connection::Listener;
pub use self::health::Health;
use self::refusal::Refusal;
use self::review::Reviewer;
pub use self::tls::Tls;
use crate::admission::Pipeline;
use crate::metrics::Metrics;
use crate::rules::Phase;
use crate::trace::Tracer;

pub fn webhook_routes(
    pipeline: Arc<Pipeline>,
    callers: Callers,
    health: Arc<Health>,
    metrics: &Metrics,
    tracer: Tracer,
) -> Router {
    let review = |phase| {
        post(move |State(reviewer): State<Arc<Reviewer>>, request| async move {
            reviewer.answer(phase, request).await
        })
    };
    let filter = post(async |State(reviewer): State<Arc<Reviewer>>, request| {
        reviewer.filter_nodes(request).await
    });
    let reviews = Router::new()
        .route("/mutate", review(Phase::Mutate))
        .route("/validate", review(Phase::Validate))
        .route("/scheduler/filter", filter)
        .with_state(Arc::new(Reviewer::new(pipeline, metrics, tracer)));
    with_refusals(callers.guard(reviews, metrics).merge(health::routes(health)))
}

pub fn admin_routes(health: Arc<Health>, metrics: Arc<Metrics>) -> Router {
    let scrape = get(async move || match metrics.encode() {
        Ok(text) => ([(CONTENT_TYPE, Metrics::CONTENT_TYPE)], text).into_response(),
        Err(_) => StatusCode::INTERNAL_SERVER_ERROR.into_response(),
    });
    with_refusals(health::routes(health).route("/metrics", scrape))
}

fn with_refusals(routes: Router) -> Router {
    routes
        .fallback(async || Refusal::new(StatusCode::NOT_FOUND, "no such path"))
        .method_not_allowed_fallback(async || {
            Refusal::new(StatusCode::METHOD_NOT_ALLOWED, "wrong method for this path")
        })
}
