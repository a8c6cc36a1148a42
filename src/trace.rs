//! OpenTelemetry spans: one for a review, and within it one for each rule and each lookup.
//!
//! They are kept apart from the log, whose lines quote findings. Nothing in an object reaches a span,
//! and nor does the request's path, which has the token in it.

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use anyhow::Context as _;
use http::HeaderMap;
use opentelemetry::propagation::{Extractor, TextMapPropagator};
use opentelemetry::trace::{SpanKind, Status, TraceContextExt, Tracer as _, TracerProvider};
use opentelemetry::{Context, KeyValue, Value};
use opentelemetry_otlp::tonic_types::transport::ClientTlsConfig;
use opentelemetry_otlp::{ExporterBuildError, WithTonicConfig};
use opentelemetry_sdk::Resource;
use opentelemetry_sdk::error::OTelSdkResult;
use opentelemetry_sdk::propagation::TraceContextPropagator;
use opentelemetry_sdk::trace::{SdkTracer, SdkTracerProvider, SpanData, SpanExporter};

const SERVICE: &str = "plimsoll";
/// At shutdown, for a collector that may be gone.
const LAST_EXPORT: Duration = Duration::from_secs(2);

/// Does nothing unless the environment asks for traces.
#[derive(Clone)]
pub struct Tracer(Option<(SdkTracerProvider, SdkTracer)>);

/// Ends when it is dropped. One that is not sampled is empty, and so are its children.
#[derive(Default)]
pub struct Span(Option<Box<(SdkTracer, Context)>>);

impl Tracer {
    /// The SDK reads the rest of the `OTEL_` variables.
    pub fn from_environment() -> anyhow::Result<Self> {
        let variable = |name: &str| std::env::var(name).ok().filter(|value| !value.is_empty());
        if !is_wanted(variable) {
            return Ok(Self(None));
        }
        // The error quotes the endpoint, which may have a password in it.
        let exporter = exporter(variable).ok().context(
            "cannot export traces: OTEL_EXPORTER_OTLP_ENDPOINT must be a URL such as \
             http://collector:4318, and the system or SSL_CERT_FILE must have a CA certificate",
        )?;
        let mut resource = Resource::builder()
            .with_attribute(KeyValue::new("service.version", env!("CARGO_PKG_VERSION")));
        let is_named = variable("OTEL_SERVICE_NAME").is_some()
            || variable("OTEL_RESOURCE_ATTRIBUTES").is_some_and(|it| it.contains("service.name="));
        if !is_named {
            resource = resource.with_service_name(SERVICE);
        }
        let provider = SdkTracerProvider::builder()
            .with_resource(resource.build())
            .with_batch_exporter(Logged { exporter, is_failing: AtomicBool::new(false) })
            .build();
        tracing::info!("traces are exported");
        let tracer = provider.tracer(SERVICE);
        Ok(Self(Some((provider, tracer))))
    }

    /// The span of a request. It continues the caller's trace, and is sampled if that is.
    pub fn serve(&self, name: &'static str, headers: &HeaderMap) -> Span {
        let Some((_, tracer)) = &self.0 else { return Span::default() };
        let caller = TraceContextPropagator::new().extract(&Headers(headers));
        Span::start(tracer, name.to_owned(), SpanKind::Server, &caller)
    }

    /// Sends the spans that are left. It blocks.
    pub fn shut_down(&self) {
        if let Some((provider, _)) = &self.0 {
            // A failed export has been logged.
            let _ = provider.shutdown_with_timeout(LAST_EXPORT);
        }
    }
}

/// The specification would export to localhost when nothing is set. Few clusters have a collector there.
fn is_wanted(variable: impl Fn(&str) -> Option<String>) -> bool {
    let is = |name, value| variable(name).is_some_and(|it| it.eq_ignore_ascii_case(value));
    let endpoints = ["OTEL_EXPORTER_OTLP_ENDPOINT", "OTEL_EXPORTER_OTLP_TRACES_ENDPOINT"];
    let is_asked_for = is("OTEL_TRACES_EXPORTER", "otlp")
        || endpoints.into_iter().any(|name| variable(name).is_some());
    is_asked_for && !is("OTEL_SDK_DISABLED", "true") && !is("OTEL_TRACES_EXPORTER", "none")
}

fn exporter(
    variable: impl Fn(&str) -> Option<String>,
) -> Result<opentelemetry_otlp::SpanExporter, ExporterBuildError> {
    let builder = opentelemetry_otlp::SpanExporter::builder();
    let protocol = variable("OTEL_EXPORTER_OTLP_TRACES_PROTOCOL")
        .or_else(|| variable("OTEL_EXPORTER_OTLP_PROTOCOL"));
    if protocol.is_some_and(|it| it.eq_ignore_ascii_case("grpc")) {
        // Left to itself, the gRPC client trusts no CA at all.
        builder.with_tonic().with_tls_config(ClientTlsConfig::new().with_native_roots()).build()
    } else {
        builder.build()
    }
}

impl Span {
    fn start(tracer: &SdkTracer, name: String, kind: SpanKind, parent: &Context) -> Self {
        let span = tracer.span_builder(name).with_kind(kind).start_with_context(tracer, parent);
        let context = parent.with_span(span);
        let is_sampled = context.span().is_recording();
        Self(is_sampled.then(|| Box::new((tracer.clone(), context))))
    }

    /// Its name is the two words, as in `rule claim-fits`.
    pub fn child(&self, kind: &'static str, subject: &'static str) -> Self {
        let Some((tracer, context)) = self.0.as_deref() else { return Self::default() };
        Self::start(tracer, format!("{kind} {subject}"), SpanKind::Internal, context)
    }

    /// The value is worked out only if the span is sampled.
    pub fn set<V: Into<Value>>(&self, key: &'static str, value: impl FnOnce() -> V) {
        if let Some((_, context)) = self.0.as_deref() {
            context.span().set_attribute(KeyValue::new(key, value()));
        }
    }

    /// `cause` is one fixed word. An error's own text may quote an object.
    pub fn fail(&self, cause: &'static str) {
        if let Some((_, context)) = self.0.as_deref() {
            context.span().set_status(Status::error(cause));
        }
    }
}

struct Headers<'a>(&'a HeaderMap);

impl Extractor for Headers<'_> {
    fn get(&self, key: &str) -> Option<&str> {
        self.0.get(key)?.to_str().ok()
    }

    fn keys(&self) -> Vec<&str> {
        self.0.keys().map(http::HeaderName::as_str).collect()
    }
}

/// Says when exports begin to fail, and when they work again. The SDK's own log is not shown.
#[derive(Debug)]
struct Logged {
    exporter: opentelemetry_otlp::SpanExporter,
    is_failing: AtomicBool,
}

impl SpanExporter for Logged {
    async fn export(&self, batch: Vec<SpanData>) -> OTelSdkResult {
        let result = self.exporter.export(batch).await;
        match (self.is_failing.swap(result.is_err(), Ordering::Relaxed), &result) {
            (false, Err(_)) => tracing::warn!(
                "traces are being dropped: check that the collector runs, that it speaks OTEL_EXPORTER_OTLP_PROTOCOL on that port, and that its CA is trusted (SSL_CERT_FILE)"
            ),
            (true, Ok(())) => tracing::info!("traces are exported again"),
            _ => {}
        }
        result
    }

    fn set_resource(&mut self, resource: &Resource) {
        self.exporter.set_resource(resource);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_endpoint_turns_it_on_and_either_switch_turns_it_off() {
        let endpoint = ("OTEL_EXPORTER_OTLP_ENDPOINT", "http://collector:4318");
        for (variables, wanted) in [
            (vec![], false),
            (vec![("OTEL_SERVICE_NAME", "webhook")], false),
            (vec![endpoint], true),
            (vec![("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT", endpoint.1)], true),
            (vec![("OTEL_TRACES_EXPORTER", "otlp")], true),
            (vec![endpoint, ("OTEL_TRACES_EXPORTER", "none")], false),
            (vec![endpoint, ("OTEL_SDK_DISABLED", "TRUE")], false),
        ] {
            let variable = |name: &str| {
                variables.iter().find(|(key, _)| *key == name).map(|(_, it)| (*it).to_owned())
            };
            assert_eq!(is_wanted(variable), wanted, "{variables:?}");
        }
    }
}
