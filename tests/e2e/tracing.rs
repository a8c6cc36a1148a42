//! Traces, from the real API server and from Plimsoll, at one collector.

use std::net::SocketAddr;
use std::sync::Arc;

use axum::Router;
use axum::body::Bytes;
use axum::routing::post;
use opentelemetry_proto::tonic::collector::trace::v1::trace_service_server::{
    TraceService, TraceServiceServer,
};
use opentelemetry_proto::tonic::collector::trace::v1::{
    ExportTraceServiceRequest, ExportTraceServiceResponse,
};
use opentelemetry_proto::tonic::trace::v1::Span;
use parking_lot::Mutex;
use prost::Message;
use serde_json::json;
use tokio::net::TcpListener;

use crate::capacity::manifests::{annotated, claim, named_volume, pod};
use crate::harness::pki::Authority;
use crate::harness::{
    Cluster, HttpsServer, Launch, Sandbox, Server, assert_mentions, block_on, eventually,
    in_repository, send, spawn, wait_until,
};

const PROTOCOLS: [&str; 2] = ["http/protobuf", "grpc"];

/// Takes OTLP over gRPC, which is all that the API server speaks, and over HTTP, on one port.
#[derive(Clone, Default)]
struct Collector(Arc<Mutex<Vec<ExportTraceServiceRequest>>>);

#[tonic::async_trait]
impl TraceService for Collector {
    async fn export(
        &self,
        request: tonic::Request<ExportTraceServiceRequest>,
    ) -> tonic::Result<tonic::Response<ExportTraceServiceResponse>> {
        self.0.lock().push(request.into_inner());
        Ok(ExportTraceServiceResponse::default().into())
    }
}

impl Collector {
    fn routes(&self) -> Router {
        let received = self.0.clone();
        let over_http = post(async move |body: Bytes| {
            received.lock().push(ExportTraceServiceRequest::decode(body).unwrap());
        });
        Router::new()
            .route("/v1/traces", over_http)
            .fallback_service(TraceServiceServer::new(self.clone()))
    }

    /// Serves without TLS until the handle is dropped.
    fn listen(&self) -> (SocketAddr, impl Drop) {
        let listener = block_on(TcpListener::bind("127.0.0.1:0")).unwrap();
        let address = listener.local_addr().unwrap();
        (address, spawn(axum::serve(listener, self.routes()).into_future()))
    }

    fn spans_of(&self, service: &str) -> Vec<Span> {
        let requests = self.0.lock();
        let batches = requests.iter().flat_map(|request| &request.resource_spans);
        let own =
            batches.filter(|it| format!("{:?}", it.resource).contains(&format!("{service:?}")));
        own.flat_map(|it| &it.scope_spans).flat_map(|it| it.spans.clone()).collect()
    }

    /// The names from Plimsoll's span up to the API server's, once all have come.
    fn ancestry(&self, name: &str) -> Option<Vec<String>> {
        let own = self.spans_of("plimsoll");
        let mut line = vec![own.iter().find(|span| span.name == name)?];
        while let Some(parent) =
            own.iter().find(|it| it.span_id == line.last().unwrap().parent_span_id)
        {
            line.push(parent);
        }
        let top = line.last().unwrap();
        let is_caller =
            |it: &Span| (&it.trace_id, &it.span_id) == (&top.trace_id, &top.parent_span_id);
        let is_continued = self.spans_of("apiserver").iter().any(is_caller);
        is_continued.then(|| line.iter().map(|span| span.name.clone()).collect())
    }
}

#[test]
fn the_api_servers_trace_goes_on_through_each_rule_and_lookup_with_no_content() {
    let (cluster, collector) = (Cluster::start(), Collector::default());
    let (address, _serving) = collector.listen();
    let tracing = json!({
        "apiVersion": "apiserver.config.k8s.io/v1beta1",
        "kind": "TracingConfiguration",
        "endpoint": address,
        "samplingRatePerMillion": 1_000_000,
    });
    cluster.sandbox.write("tracing.yaml", tracing.to_string());
    cluster.restart_api_server();

    for protocol in PROTOCOLS {
        let mut plimsoll = cluster
            .plimsoll_with("")
            .env("OTEL_EXPORTER_OTLP_ENDPOINT", format!("http://{address}"))
            .env("OTEL_EXPORTER_OTLP_PROTOCOL", protocol)
            .start();
        collector.0.lock().clear();
        let object = annotated(claim("private-name", "private-class", 1), "key", "private-value");
        let applied = cluster.kubectl("create --dry-run=server").manifest(object).succeeds();
        assert_mentions(&applied.warnings(), &["private-class"]);
        // What is left is sent at shutdown.
        plimsoll.replicas[0].terminate();

        let lookup = || collector.ancestry("get storageclasses");
        let names = eventually("both have sent the trace", lookup, Option::is_some);
        assert_eq!(names.unwrap(), ["get storageclasses", "rule claim-class", "validate"]);
        let sent = format!("{:?}", collector.spans_of("plimsoll"));
        assert_mentions(&sent, &["rule claim-fits", "persistentvolumeclaims"]);
        assert!(!sent.contains("private"), "{sent}");
    }
}

/// Starts a Plimsoll that trusts this CA, and has it filter nodes once.
fn trace_the_extender(endpoint: &str, protocol: &str, trusted: &str) -> (Server, Sandbox) {
    let sandbox = Sandbox::new();
    let server = Server::start(Launch {
        certs: sandbox.path("certs"),
        args: vec!["--state".into(), in_repository("examples/state").into()],
        env: vec![
            ("OTEL_EXPORTER_OTLP_ENDPOINT".into(), endpoint.into()),
            ("OTEL_EXPORTER_OTLP_PROTOCOL".into(), protocol.into()),
            ("OTEL_BSP_SCHEDULE_DELAY".into(), "10".into()),
            ("SSL_CERT_FILE".into(), sandbox.write("trusted.crt", trusted).into()),
        ],
    });
    let arguments = json!({"Pod": pod("db", &[named_volume("db")]), "NodeNames": ["worker-1"]});
    let client = server.client_builder().build().unwrap();
    send(client.post(server.url("/scheduler/filter")).json(&arguments)).unwrap();
    (server, sandbox)
}

#[test]
fn a_collector_behind_tls_gets_spans_only_if_its_ca_is_trusted() {
    for protocol in PROTOCOLS {
        let collector = Collector::default();
        let https = HttpsServer::start(collector.routes());
        let names =
            || collector.spans_of("plimsoll").into_iter().map(|it| it.name).collect::<Vec<_>>();

        let (wary, _files) =
            trace_the_extender(&https.url, protocol, &Authority::new("another").pem());
        wait_until("it is logged", || wary.log().contains("traces are being dropped"));
        assert!(names().is_empty());

        let _trusting = trace_the_extender(&https.url, protocol, &https.ca_pem);
        eventually(&format!("the spans come by {protocol}"), names, |names| {
            ["filter", "rule extender"].iter().all(|name| names.iter().any(|it| it == name))
        });
    }
}

#[test]
fn a_collector_that_is_away_costs_one_warning_and_no_review() {
    let cluster = Cluster::start();
    let refusing = block_on(TcpListener::bind("127.0.0.1:0")).unwrap();
    let endpoint = format!("http://user:hunter2@{}", refusing.local_addr().unwrap());
    let _serving = spawn(axum::serve(refusing, Router::new()).into_future());
    let plimsoll = cluster
        .plimsoll_with("")
        .env("OTEL_EXPORTER_OTLP_ENDPOINT", endpoint)
        .env("OTEL_BSP_SCHEDULE_DELAY", "10")
        .start();
    for name in ["a", "b", "c"] {
        assert_mentions(
            &cluster.apply(claim(name, "absent", 1)).warnings(),
            &["there is no class"],
        );
        wait_until("it is logged", || plimsoll.log().contains("traces are being dropped"));
    }
    assert_eq!(plimsoll.log().matches("traces are being dropped").count(), 1);
    assert!(!plimsoll.log().contains("hunter2"));
}
