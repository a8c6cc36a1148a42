//! The server's certificate: where it comes from, and how it is replaced while serving.

pub mod files;
mod injection;
mod issue;
mod rotation;
pub mod secret;
pub mod token;

use std::ops::Range;
use std::sync::Arc;

use anyhow::{Context, ensure};
use arc_swap::ArcSwapOption;
use jiff::Timestamp;
use rustls::crypto::CryptoProvider;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::server::{ClientHello, ResolvesServerCert};
use rustls::sign::CertifiedKey;
use x509_parser::certificate::X509Certificate;

use crate::metrics::{Gauges, Metrics};

pub const CERTIFICATE: &str = "tls.crt";
pub const KEY: &str = "tls.key";
pub const CA: &str = "ca.crt";

/// The one crypto provider of the program. It prefers X25519MLKEM768, which is post-quantum.
pub fn provider() -> CryptoProvider {
    rustls::crypto::aws_lc_rs::default_provider()
}

/// A certificate and the key that was checked to belong to it.
pub struct Pair {
    key: Arc<CertifiedKey>,
    expires: Timestamp,
}

/// The pair that new connections get. Open ones keep theirs.
#[derive(Debug)]
pub struct Serving {
    current: ArcSwapOption<CertifiedKey>,
    expiry: Gauges<1>,
}

impl Pair {
    pub fn parse(certificate: &[u8], key: &[u8]) -> anyhow::Result<Self> {
        let chain = certificates(certificate)?;
        let expires = validity(certificate)?.end;
        // The parser's error can quote a line of the key.
        let key = PrivateKeyDer::from_pem_slice(key)
            .ok()
            .context("the key is not a private key in PEM")?;
        let key = CertifiedKey::from_der(chain, key, &provider())
            .context("the key does not fit the certificate")?;
        Ok(Self { key: Arc::new(key), expires })
    }
}

pub fn certificates(pem: &[u8]) -> anyhow::Result<Vec<CertificateDer<'static>>> {
    let certificates: Vec<_> = CertificateDer::pem_slice_iter(pem)
        .collect::<Result<_, _>>()
        .ok()
        .context("not valid PEM")?;
    ensure!(!certificates.is_empty(), "no certificate in PEM");
    Ok(certificates)
}

/// When the first certificate in the PEM is valid.
pub fn validity(pem: &[u8]) -> anyhow::Result<Range<Timestamp>> {
    let valid = inspect(pem, |certificate| certificate.validity().clone())?;
    // A certificate that never expires says 9999-12-31, which is a day past what a Timestamp holds.
    let end = Timestamp::from_second(valid.not_after.timestamp()).unwrap_or(Timestamp::MAX);
    Ok(Timestamp::from_second(valid.not_before.timestamp())?..end)
}

/// Reads something from the first certificate in the PEM.
fn inspect<T>(pem: &[u8], read: impl FnOnce(&X509Certificate) -> T) -> anyhow::Result<T> {
    let der = CertificateDer::from_pem_slice(pem).ok().context("no certificate in PEM")?;
    let (_, certificate) =
        x509_parser::parse_x509_certificate(&der).context("not an X.509 certificate")?;
    Ok(read(&certificate))
}

impl Serving {
    pub fn new(metrics: &Metrics) -> Self {
        let expiry = metrics
            .add("certificate_expiry_timestamp_seconds", "When a certificate in use expires");
        Self { current: ArcSwapOption::empty(), expiry }
    }

    pub fn set(&self, pair: Pair) {
        self.expiry.get_or_create(&[("certificate", "serving")]).set(pair.expires.as_second());
        self.current.store(Some(pair.key));
        tracing::info!(expires = %pair.expires, "certificate loaded");
    }

    fn set_ca_expiry(&self, expires: Timestamp) {
        self.expiry.get_or_create(&[("certificate", "ca")]).set(expires.as_second());
    }

    pub fn is_loaded(&self) -> bool {
        self.current.load().is_some()
    }
}

impl ResolvesServerCert for Serving {
    fn resolve(&self, _: ClientHello) -> Option<Arc<CertifiedKey>> {
        self.current.load_full()
    }
}
