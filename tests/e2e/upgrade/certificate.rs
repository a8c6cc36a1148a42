//! The Secret that holds the CA, the certificate and the token.

use reqwest::tls::TlsInfo;
use serde_json::json;

use super::{QUIET, patch, path, stored};
use crate::harness::{Cluster, Release, block_on, consistently, eventually};
use crate::storage_classes::{class, defaults};

#[test]
fn the_stored_certificate_and_token_are_served_and_the_stored_ca_signs_the_next_certificate() {
    let cluster = Cluster::start();
    let release = cluster.install("replicas: 1");
    let [secret] = stored("certificate.yaml").try_into().unwrap();
    let loaded = patch(&cluster, &path(&secret), &json!({"data": secret["data"]}));
    let (certificate, token) = (release.secret("tls.crt"), release.secret("token"));

    let release = release.start();
    assert_eq!(served(&release), der(&certificate));
    for client in release.clients() {
        assert_eq!(client["caBundle"], secret["data"]["ca.crt"]);
        let path = client["service"]["path"].as_str().unwrap();
        assert!(path.starts_with(&format!("/token/{token}/")), "{path}");
    }
    // The chart's webhook configurations are new, and had to be given the CA and the token.
    let other_writes = || {
        let mut writes = cluster.writes_by_plimsoll();
        writes.retain(|write| !write.contains("webhookconfigurations/"));
        writes
    };
    consistently("nothing else is written", QUIET, other_writes, Vec::is_empty);
    assert_eq!(cluster.fetch(&path(&secret)), loaded);

    cluster.apply(class("first", true));
    cluster.apply(class("second", true));
    assert_eq!(defaults(&cluster), ["first"], "the API server gets through to Plimsoll");

    patch(&cluster, &path(&secret), &json!({"data": {"tls.crt": null}}));
    eventually("a new one is served", || served(&release), |it| *it != der(&certificate));
    let renewed = cluster.fetch(&path(&secret));
    for key in ["ca.crt", "ca.key", "token"] {
        assert_eq!(renewed["data"][key], secret["data"][key], "{key}");
    }
}

/// The certificate that a new connection is shown, which the webhooks' CA must have signed.
fn served(release: &Release) -> Vec<u8> {
    let client = release.client_builder().tls_info(true).build().unwrap();
    let response = block_on(async { client.get(release.url("/")).send().await }).unwrap();
    response.extensions().get::<TlsInfo>().unwrap().peer_certificate().unwrap().to_vec()
}

fn der(certificate: &str) -> Vec<u8> {
    pem::parse(certificate).unwrap().into_contents()
}
