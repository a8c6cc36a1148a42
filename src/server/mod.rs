//! The two listeners: TLS for the API server, and plain HTTP for probes and Prometheus.

mod body;
mod caller;
mod connection;
mod extender;
mod health;
mod refusal;
mod review;

use std::sync::Arc;

use axum::Router;
use axum::extract::State;
use axum::response::IntoResponse;
use axum::routing::{get, post};
use http::StatusCode;
use http::header::CONTENT_TYPE;
use rustls::pki_types::CertificateDer;
use rustls::server::WebPkiClientVerifier;
use rustls::{RootCertStore, ServerConfig};
use tokio_rustls::TlsAcceptor;

pub use self::caller::Callers;
pub use self::connection::Listener;
pub use self::health::Health;
use self::refusal::Refusal;
use self::review::Reviewer;
use crate::admission::Pipeline;
use crate::certificate::{self, Serving};
use crate::metrics::Metrics;
use crate::rules::Phase;

pub fn webhook_routes(
    pipeline: Arc<Pipeline>,
    callers: Callers,
    health: Arc<Health>,
    metrics: &Metrics,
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
        .with_state(Arc::new(Reviewer::new(pipeline, metrics)));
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

/// A client certificate is optional, as probes have none, but one that is shown must be trusted.
pub fn tls(
    serving: Arc<Serving>,
    client_cas: Option<Vec<CertificateDer>>,
) -> anyhow::Result<TlsAcceptor> {
    let provider = Arc::new(certificate::provider());
    let verifier = match client_cas {
        None => WebPkiClientVerifier::no_client_auth(),
        Some(authorities) => {
            let mut roots = RootCertStore::empty();
            authorities.into_iter().try_for_each(|authority| roots.add(authority))?;
            WebPkiClientVerifier::builder_with_provider(roots.into(), provider.clone())
                .allow_unauthenticated()
                .build()?
        }
    };
    let mut config = ServerConfig::builder_with_provider(provider)
        .with_safe_default_protocol_versions()?
        .with_client_cert_verifier(verifier)
        .with_cert_resolver(serving);
    config.alpn_protocols = vec![b"h2".to_vec(), b"http/1.1".to_vec()];
    Ok(Arc::new(config).into())
}
