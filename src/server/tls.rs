//! The TLS handshake, and the CA for callers' certificates, which can be replaced while serving.

use std::convert::Infallible;
use std::path::PathBuf;
use std::sync::Arc;

use arc_swap::ArcSwap;
use rustls::pki_types::{CertificateDer, UnixTime};
use rustls::server::WebPkiClientVerifier;
use rustls::server::danger::ClientCertVerifier;
use rustls::{RootCertStore, ServerConfig};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio_rustls::TlsAcceptor;
use tokio_rustls::server::TlsStream;

use crate::certificate::{self, Serving};
use crate::input::follow::Follower;

#[derive(Clone)]
pub struct Tls(Arc<ArcSwap<Trust>>);

/// Made anew for each CA, so that no session is resumed that an earlier one let in.
struct Trust {
    verifier: Arc<dyn ClientCertVerifier>,
    config: Arc<ServerConfig>,
}

/// A caller that showed a certificate.
pub struct Peer {
    chain: Vec<CertificateDer<'static>>,
    tls: Tls,
    verified_by: ArcSwap<Trust>,
}

impl Tls {
    /// Asks for no client certificate.
    pub fn new(serving: Arc<Serving>) -> anyhow::Result<Self> {
        Ok(Self::of(Trust::new(serving, WebPkiClientVerifier::no_client_auth())?))
    }

    /// Also returns the task that follows the file's changes.
    pub fn with_client_ca(
        serving: Arc<Serving>,
        path: PathBuf,
    ) -> anyhow::Result<(Self, impl Future<Output = Infallible>)> {
        let parse = move |[pem]: &[Vec<u8>; 1]| Trust::new(serving.clone(), verifier(pem)?);
        let (mut file, trust) = Follower::open([path], &parse)?;
        let tls = Self::of(trust);
        Ok((tls.clone(), async move {
            loop {
                match file.next(&parse).await {
                    Ok(trust) => {
                        tls.0.store(Arc::new(trust));
                        tracing::info!("client CA loaded");
                    }
                    Err(error) => tracing::error!(
                        error = format!("{error:#}"),
                        "client CA not reloaded; the last good one stays"
                    ),
                }
            }
        }))
    }

    fn of(trust: Trust) -> Self {
        Self(Arc::new(ArcSwap::from_pointee(trust)))
    }

    pub async fn accept<S: AsyncRead + AsyncWrite + Unpin>(
        self,
        stream: S,
    ) -> std::io::Result<(TlsStream<S>, Option<Peer>)> {
        let trust = self.0.load_full();
        let stream = TlsAcceptor::from(trust.config.clone()).accept(stream).await?;
        let chain = stream.get_ref().1.peer_certificates().map(<[_]>::to_vec);
        Ok((stream, chain.map(|chain| Peer { chain, tls: self, verified_by: trust.into() })))
    }
}

impl Trust {
    fn new(serving: Arc<Serving>, verifier: Arc<dyn ClientCertVerifier>) -> anyhow::Result<Self> {
        let mut config = ServerConfig::builder_with_provider(certificate::provider().into())
            .with_safe_default_protocol_versions()?
            .with_client_cert_verifier(verifier.clone())
            .with_cert_resolver(serving);
        config.alpn_protocols = vec![b"h2".to_vec(), b"http/1.1".to_vec()];
        // The API server keeps its connections open, and resumes no session.
        config.send_tls13_tickets = 0;
        Ok(Self { verifier, config: Arc::new(config) })
    }
}

/// A client certificate is optional, as probes have none, but one that is shown must be trusted.
fn verifier(pem: &[u8]) -> anyhow::Result<Arc<dyn ClientCertVerifier>> {
    let mut roots = RootCertStore::empty();
    certificate::certificates(pem)?.into_iter().try_for_each(|authority| roots.add(authority))?;
    let builder =
        WebPkiClientVerifier::builder_with_provider(roots.into(), certificate::provider().into());
    Ok(builder.allow_unauthenticated().build()?)
}

impl Peer {
    /// A connection can outlast the CA that let it in, so it is checked again against each new one.
    pub fn is_trusted(&self) -> bool {
        let current = self.tls.0.load();
        if Arc::ptr_eq(&current, &self.verified_by.load()) {
            return true;
        }
        let is_trusted = self.chain.split_first().is_some_and(|(leaf, intermediates)| {
            current.verifier.verify_client_cert(leaf, intermediates, UnixTime::now()).is_ok()
        });
        if is_trusted {
            self.verified_by.store(Arc::clone(&current));
        }
        is_trusted
    }
}
