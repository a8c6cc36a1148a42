//! `/mutate` and `/validate`.

use std::sync::Arc;
use std::time::Duration;

use axum::extract::Request;
use axum::response::{IntoResponse, Response};
use http::header::CONTENT_TYPE;
use http::{HeaderValue, StatusCode, Uri};
use tokio::time::Instant;

use super::Refusal;
use super::body::Budget;
use crate::admission::{self, Decision, Pipeline, Reported, Review};
use crate::metrics::{Counters, Durations, Metrics};
use crate::model::finding::Finding;
use crate::model::text::{clipped, printable};
use crate::rules::table::{self, Route};
use crate::rules::{self, Phase};
use crate::trace::{Span, Tracer};

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(10);
const MAX_TIMEOUT: Duration = Duration::from_secs(30);

pub struct Reviewer {
    pub(super) pipeline: Arc<Pipeline>,
    pub(super) budget: Budget,
    pub(super) tracer: Tracer,
    routes: Vec<&'static Route>,
    reviews: Counters<4>,
    durations: Durations<1>,
    refusals: Counters<1>,
}

impl Reviewer {
    pub fn new(pipeline: Arc<Pipeline>, metrics: &Metrics, tracer: Tracer) -> Self {
        Self {
            pipeline,
            budget: Budget::new(),
            tracer,
            routes: table::routes(),
            reviews: metrics.add("reviews", "Reviews answered"),
            durations: metrics.add_durations(
                "review_duration_seconds",
                "Time from a review's headers to its answer",
            ),
            refusals: metrics
                .add("refused_requests", "Requests to a review path that got an HTTP error"),
        }
    }

    pub async fn answer(&self, phase: Phase, request: Request) -> Response {
        let started = Instant::now();
        let span = self.tracer.serve(phase.as_str(), request.headers());
        match self.review(phase, started + time_to_answer(request.uri()), request, &span).await {
            Ok(body) => {
                self.durations
                    .get_or_create(&[("phase", phase.as_str())])
                    .observe(started.elapsed().as_secs_f64());
                ([(CONTENT_TYPE, HeaderValue::from_static("application/json"))], body)
                    .into_response()
            }
            Err(refusal) => self.refuse(refusal, &span),
        }
    }

    pub(super) fn refuse(&self, refusal: Refusal, span: &Span) -> Response {
        let reason = refusal.status.canonical_reason().unwrap_or_default();
        self.refusals.get_or_create(&[("reason", reason)]).inc();
        span.fail(reason);
        refusal.into_response()
    }

    async fn review(
        &self,
        phase: Phase,
        deadline: Instant,
        request: Request,
        span: &Span,
    ) -> Result<Vec<u8>, Refusal> {
        let body = self.budget.read_json(request).await?;
        let review = Review::parse(&body.bytes)
            .map_err(|reason| Refusal::new(StatusCode::BAD_REQUEST, reason))?;
        let decision = match &review {
            Review::Readable(request) => {
                let decision = self.pipeline.review(phase, request, deadline, span).await;
                if let Some(error) = decision.unreadable.as_ref().filter(|error| error.malformed) {
                    return Err(Refusal::new(
                        StatusCode::BAD_REQUEST,
                        format!("the object cannot be read: {}", error.cause),
                    ));
                }
                self.record(phase, request, &decision, span);
                decision
            }
            Review::Unreadable { cause, .. } => {
                let finding = Finding::warn(
                    "",
                    format!("the request cannot be read, so nothing was checked: {cause}"),
                );
                tracing::warn!(cause, "allowed a request that cannot be read");
                Decision {
                    findings: vec![Reported::new("plimsoll", &finding)],
                    ..Decision::default()
                }
            }
        };
        admission::response(review.uid(), &decision)
            .map_err(|error| Refusal::new(StatusCode::INTERNAL_SERVER_ERROR, error.to_string()))
    }

    /// Counts every review, and logs those with findings. The object and the patch are never logged.
    fn record(&self, phase: Phase, request: &rules::Request, decision: &Decision, span: &Span) {
        let resource = self
            .routes
            .iter()
            .find_map(|route| route.resource_of(request))
            .map_or("other", |resource| resource.plural);
        let result = match (decision.allowed(), decision.patch.is_empty()) {
            (false, _) => "denied",
            (true, false) => "patched",
            (true, true) => "allowed",
        };
        let (phase, operation) = (phase.as_str(), request.operation.as_str());
        self.reviews
            .get_or_create(&[
                ("phase", phase),
                ("resource", resource),
                ("operation", operation),
                ("result", result),
            ])
            .inc();

        let show = |text: &str| clipped(&printable(text), 256).into_owned();
        span.set("plimsoll.review.uid", || show(&request.uid));
        span.set("plimsoll.review.resource", || resource);
        span.set("plimsoll.review.operation", || operation);
        span.set("plimsoll.review.result", || result);
        let lines = |findings: &[Reported]| {
            (!findings.is_empty())
                .then(|| findings.iter().map(Reported::line).collect::<Vec<_>>().join(" | "))
        };
        macro_rules! log {
            ($level:ident) => {
                tracing::$level!(
                    uid = show(&request.uid),
                    phase,
                    operation,
                    resource,
                    namespace = show(&request.namespace),
                    name = show(&request.name),
                    user = show(&request.user.username),
                    dry_run = request.dry_run,
                    result,
                    findings = lines(&decision.findings),
                    audited = lines(&decision.audited),
                    "reviewed"
                )
            };
        }
        if decision.findings.is_empty() && decision.audited.is_empty() {
            log!(debug);
        } else {
            log!(info);
        }
    }
}

/// The API server rounds `?timeout=` up to whole seconds, so the last second may not be there.
fn time_to_answer(uri: &Uri) -> Duration {
    let seconds = uri.query().and_then(|query| {
        query
            .split('&')
            .find_map(|pair| pair.strip_prefix("timeout=")?.strip_suffix('s')?.parse().ok())
    });
    let timeout = seconds
        .map_or(DEFAULT_TIMEOUT, Duration::from_secs)
        .clamp(Duration::from_secs(1), MAX_TIMEOUT);
    timeout.saturating_sub(Duration::from_secs(1)).max(timeout / 2)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_answer_comes_before_the_api_servers_timeout() {
        let millis = |uri| time_to_answer(&Uri::from_static(uri)).as_millis();
        assert_eq!(millis("/mutate?timeout=5s"), 4000);
        assert_eq!(millis("/mutate?a=b&timeout=1s"), 500);
        assert_eq!(millis("/mutate?timeout=soon"), 9000);
        assert_eq!(millis("/mutate?timeout=18446744073709551615s"), 29_000);
    }
}
