//! Somebody else's server, such as a second webhook or a collector.

use std::sync::Arc;

use axum::Router;
use hyper_util::rt::{TokioExecutor, TokioIo};
use hyper_util::server::conn::auto;
use hyper_util::service::TowerToHyperService;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use tokio::net::TcpListener;
use tokio::task::JoinSet;
use tokio_rustls::TlsAcceptor;
use tokio_util::task::AbortOnDropHandle;

use crate::support::pki::Authority;
use crate::support::{block_on, crypto_provider, spawn};

/// Serves on loopback, under a CA of its own, until it is dropped.
pub struct HttpsServer {
    pub url: String,
    pub ca_pem: String,
    _task: AbortOnDropHandle<()>,
}

impl HttpsServer {
    pub fn start(routes: Router) -> Self {
        let authority = Authority::new("somebody else");
        let leaf = authority.issue("127.0.0.1");
        let chain = vec![CertificateDer::from_pem_slice(leaf.certificate.as_bytes()).unwrap()];
        let key = PrivateKeyDer::from_pem_slice(leaf.key.as_bytes()).unwrap();
        let tls = rustls::ServerConfig::builder_with_provider(crypto_provider().into());
        let tls = tls.with_safe_default_protocol_versions().unwrap().with_no_client_auth();
        let mut tls = tls.with_single_cert(chain, key).unwrap();
        tls.alpn_protocols = vec!["h2".into(), "http/1.1".into()];
        let acceptor = TlsAcceptor::from(Arc::new(tls));

        let listener = block_on(TcpListener::bind("127.0.0.1:0")).unwrap();
        let url = format!("https://{}", listener.local_addr().unwrap());
        let task = spawn(async move {
            let mut connections = JoinSet::new();
            while let Ok((socket, _)) = listener.accept().await {
                let handshake = acceptor.accept(socket);
                let service = TowerToHyperService::new(routes.clone());
                connections.spawn(async move {
                    let stream = TokioIo::new(handshake.await?);
                    auto::Builder::new(TokioExecutor::new()).serve_connection(stream, service).await
                });
            }
        });
        Self { url, ca_pem: authority.pem(), _task: task }
    }
}
