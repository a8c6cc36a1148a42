//! Plimsoll's HTTP and TLS stack with no work behind it, as a process of its own.

use std::io::{BufRead, BufReader};
use std::path::Path;
use std::process::{Command, Stdio};
use std::sync::Arc;

use axum::response::{IntoResponse, Response};
use axum::routing::post;
use axum::{Router, extract};
use bytes::Bytes;
use hyper_util::rt::{TokioExecutor, TokioIo};
use hyper_util::server::conn::auto;
use hyper_util::service::TowerToHyperService;
use rustls::ServerConfig;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use tokio::net::TcpListener;
use tokio_rustls::TlsAcceptor;

use crate::support::{Sandbox, block_on, crypto_provider, read};

pub const COMMAND: &str = "--floor";

/// Starts it, and returns its URL. `/constant` only reads the body. `/allow` is a webhook, and
/// `/patch/FILE` one that answers with the base64 in that file of the sandbox.
pub fn start(sandbox: &Sandbox, certs: &Path) -> String {
    let mut command = Command::new(std::env::current_exe().unwrap());
    sandbox.adopt(&mut command).arg(COMMAND).arg(certs).stdout(Stdio::piped());
    let printed = command.spawn().unwrap().stdout.unwrap();
    BufReader::new(printed).lines().next().unwrap().unwrap()
}

pub fn serve(certs: &Path) {
    let chain = vec![CertificateDer::from_pem_file(certs.join("tls.crt")).unwrap()];
    let key = PrivateKeyDer::from_pem_file(certs.join("tls.key")).unwrap();
    let config = ServerConfig::builder_with_provider(crypto_provider().into());
    let config = config.with_safe_default_protocol_versions().unwrap().with_no_client_auth();
    let tls = TlsAcceptor::from(Arc::new(config.with_single_cert(chain, key).unwrap()));
    let routes = Router::new()
        .route("/constant", post(async |_: Bytes| r#"{"response": {"allowed": true}}"#))
        .route("/allow", post(async |review: Bytes| allow(&review, "")))
        .route("/patch/{file}", post(patch));

    block_on(async {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        println!("https://{}", listener.local_addr().unwrap());
        while let Ok((stream, _)) = listener.accept().await {
            stream.set_nodelay(true).unwrap();
            let (handshake, routes) =
                (tls.accept(stream), TowerToHyperService::new(routes.clone()));
            tokio::spawn(async move {
                let stream = TokioIo::new(handshake.await.ok()?);
                auto::Builder::new(TokioExecutor::new()).serve_connection(stream, routes).await.ok()
            });
        }
    });
}

async fn patch(extract::Path(file): extract::Path<String>, review: Bytes) -> Response {
    allow(&review, &format!(r#","patchType":"JSONPatch","patch":"{}""#, read(file)))
}

/// The API server writes the request's uid before any other.
fn allow(review: &[u8], more: &str) -> Response {
    let (_, rest) = str::from_utf8(review).unwrap().split_once(r#""uid":"#).unwrap();
    let (uid, _) = rest.split_once(',').unwrap();
    let body = format!(
        r#"{{"apiVersion":"admission.k8s.io/v1","kind":"AdmissionReview","response":{{"uid":{uid},"allowed":true{more}}}}}"#
    );
    ([("content-type", "application/json")], body).into_response()
}
