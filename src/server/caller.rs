//! Who may send reviews.
//!
//! An answer reveals variables, hashes and the proxy, and a review can reserve capacity, so being
//! able to reach the port must not be enough.

use std::sync::Arc;

use axum::Router;
use axum::extract::{Request, State};
use axum::middleware::{self, Next};
use axum::response::IntoResponse;
use http::StatusCode;
use prometheus_client::metrics::counter::Counter;

use super::Refusal;
use crate::certificate::token::Tokens;
use crate::metrics::Metrics;
use crate::model::redaction::TOKEN_PATH;

/// Marks a request whose connection showed a certificate from the trusted client CA.
#[derive(Clone, Copy)]
pub struct Certified;

pub enum Callers {
    /// For a server that only its own machine can reach, and that was asked to check nothing.
    Anyone,
    /// Those with a trusted client certificate, or one of the tokens if there are any.
    Proven(Option<Arc<Tokens>>),
}

struct Guard {
    tokens: Option<Arc<Tokens>>,
    refused: Counter,
}

impl Callers {
    /// The routes, at their own paths and behind a token, for those who may call them.
    pub fn guard(self, routes: Router, metrics: &Metrics) -> Router {
        let refused = metrics.add(
            "unauthorized_requests",
            "Reviews with neither the token nor a trusted client certificate",
        );
        let Self::Proven(tokens) = self else { return routes };
        let check = middleware::from_fn_with_state(
            Arc::new(Guard { tokens, refused }),
            async |State(guard): State<Arc<Guard>>, request: Request, next: Next| {
                if guard.admits(&request) {
                    return next.run(request).await;
                }
                guard.refused.inc();
                Refusal::new(
                    StatusCode::FORBIDDEN,
                    "a review needs the token in its path, or a trusted client certificate",
                )
                .into_response()
            },
        );
        routes.clone().nest(&format!("{TOKEN_PATH}{{token}}"), routes).route_layer(check)
    }
}

impl Guard {
    fn admits(&self, request: &Request) -> bool {
        let offered =
            request.uri().path().strip_prefix(TOKEN_PATH).and_then(|rest| rest.split('/').next());
        request.extensions().get::<Certified>().is_some()
            || offered
                .zip(self.tokens.as_ref())
                .is_some_and(|(offered, tokens)| tokens.accepts(offered))
    }
}
