//! Blocking HTTP calls.

use std::time::Duration;

use reqwest::{Certificate, ClientBuilder, RequestBuilder, Version};
use rustls::crypto::CryptoProvider;
use serde_json::Value;

use super::block_on;

/// A whole response.
#[derive(Debug)]
pub struct Reply {
    pub status: u16,
    pub version: Version,
    pub body: String,
}

impl Reply {
    /// The body of a 200.
    #[track_caller]
    pub fn json(&self) -> Value {
        assert_eq!(self.status, 200, "{}", self.body);
        serde_json::from_str(&self.body).unwrap()
    }
}

pub fn crypto_provider() -> CryptoProvider {
    rustls::crypto::aws_lc_rs::default_provider()
}

/// A client that trusts only these certificates and ignores proxy variables.
pub fn client_builder(trusted: Vec<Certificate>) -> ClientBuilder {
    // reqwest needs a provider installed. An error only says that another test was first.
    let _ = crypto_provider().install_default();
    let builder = reqwest::Client::builder().no_proxy().tls_certs_only(trusted);
    builder.timeout(Duration::from_mins(2))
}

/// Sends a request and reads all of the response.
pub fn send(request: RequestBuilder) -> reqwest::Result<Reply> {
    block_on(async {
        let response = request.send().await?;
        Ok(Reply {
            status: response.status().as_u16(),
            version: response.version(),
            body: response.text().await?,
        })
    })
}
