//! A mounted certificate, and who may call.

use std::net::TcpStream;
use std::os::unix::fs::symlink;

use reqwest::{Certificate, ClientBuilder};
use rustls::crypto::CryptoProvider;
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use rustls::{ClientConfig, ClientConnection, RootCertStore};

use crate::reviews::second_default_class;
use crate::support::pki::Authority;
use crate::support::{
    Launch, Sandbox, Server, assert_mentions, client_builder, crypto_provider, in_repository, send,
    wait_until,
};

fn serve(files: &Sandbox, args: &[&str]) -> Server {
    let state = ["--state".into(), in_repository("examples/state").into()];
    let args = state.into_iter().chain(args.iter().map(Into::into)).collect();
    Server::start(Launch { certs: files.path("certs"), args, ..Launch::default() })
}

/// Updates the folder as the kubelet does: its files point into `..data`, which is swapped in one step.
fn mount(files: &Sandbox, version: &str, certificate: &str, key: &str) {
    for (name, text) in [("tls.crt", certificate), ("tls.key", key)] {
        files.write(&format!("certs/{version}/{name}"), text);
        let link = files.path("certs").join(name);
        if !link.is_symlink() {
            symlink(format!("..data/{name}"), link).unwrap();
        }
    }
    symlink(version, files.path("certs/..next")).unwrap();
    std::fs::rename(files.path("certs/..next"), files.path("certs/..data")).unwrap();
}

#[test]
fn a_mounted_pair_is_reloaded_after_a_symlink_swap_and_a_bad_one_is_not() {
    let files = Sandbox::new();
    let [old, new] = ["old", "new"].map(Authority::new);
    let [first, second] = [&old, &new].map(|authority| authority.issue("127.0.0.1"));
    mount(&files, "..1", &first.certificate, &first.key);
    let server = serve(&files, &[]);
    let is_served_from = |authority: &Authority| {
        let trusted = Certificate::from_pem(authority.pem().as_bytes()).unwrap();
        send(client_builder(vec![trusted]).build().unwrap().get(server.url("/healthz"))).is_ok()
    };

    mount(&files, "..2", &second.certificate, &first.key);
    wait_until("the mismatch is logged", || server.log().contains("does not fit the certificate"));
    assert!(is_served_from(&old) && !is_served_from(&new));

    mount(&files, "..3", &second.certificate, &second.key);
    wait_until("the new pair is served", || is_served_from(&new));
    let expiry = server.metrics().count("plimsoll_certificate_expiry_timestamp_seconds", &[]);
    let stated = rcgen::CertificateParams::default().not_after.unix_timestamp();
    assert_eq!(expiry, stated.unsigned_abs());
    assert!(!server.log().contains(first.key.lines().nth(1).unwrap()));
}

#[test]
fn with_a_client_ca_only_its_clients_are_answered_and_health_stays_open() {
    let files = Sandbox::new();
    let [trusted, other] = ["trusted", "other"].map(Authority::new);
    let ca = files.write("client-ca.crt", trusted.pem());
    let server = serve(&files, &["--client-ca", ca.to_str().unwrap()]);
    let review = |client: ClientBuilder| {
        send(client.build().unwrap().post(server.url("/mutate")).json(&second_default_class()))
    };
    let showing = |ca: &Authority| server.client_builder().identity(ca.issue("client").identity());

    assert!(review(showing(&trusted)).unwrap().json()["response"]["patch"].is_string());
    assert!(review(showing(&other)).is_err(), "the handshake fails");
    let anonymous = review(server.client_builder()).unwrap();
    assert_eq!(anonymous.status, 403);
    assert_mentions(&anonymous.body, &["client certificate"]);
    assert_eq!(server.metrics().count("plimsoll_reviews_total", &[]), 1);
    let health = server.client_builder().build().unwrap().get(server.url("/readyz"));
    assert_eq!(send(health).unwrap().status, 200);
}

#[test]
fn a_new_client_ca_counts_for_open_connections_too_and_a_bad_one_is_ignored() {
    let files = Sandbox::new();
    let [old, new] = ["old", "new"].map(Authority::new);
    let ca = files.write("client-ca.crt", old.pem());
    let server = serve(&files, &["--client-ca", ca.to_str().unwrap()]);
    let [of_old, of_new] = [&old, &new]
        .map(|ca| server.client_builder().identity(ca.issue("client").identity()).build().unwrap());
    let status = |client: &reqwest::Client| {
        let reply = send(client.post(server.url("/mutate")).json(&second_default_class()));
        reply.ok().map(|reply| reply.status)
    };
    assert_eq!([status(&of_old), status(&of_new)], [Some(200), None]);

    files.write("client-ca.crt", old.pem() + &new.pem());
    wait_until("both are trusted", || status(&of_new) == Some(200));
    assert_eq!(status(&of_old), Some(200));

    files.write("client-ca.crt", "not PEM");
    wait_until("the mistake is logged", || server.log().contains("client CA not reloaded"));
    assert_eq!([status(&of_old), status(&of_new)], [Some(200); 2]);

    files.write("client-ca.crt", new.pem());
    wait_until("the open connection is refused", || status(&of_old) == Some(403));
    wait_until("it is closed, and no other is made", || status(&of_old).is_none());
    assert_eq!(status(&of_new), Some(200));
}

#[test]
fn post_quantum_key_exchange_is_offered_and_so_are_the_older_kinds() {
    use rustls::crypto::aws_lc_rs::kx_group::{SECP256R1, X25519, X25519MLKEM768};

    let files = Sandbox::new();
    let server = serve(&files, &[]);
    let mut roots = RootCertStore::empty();
    roots.add(CertificateDer::from_pem_file(files.path("certs/ca.crt")).unwrap()).unwrap();
    for offered in [vec![X25519MLKEM768, X25519], vec![X25519, SECP256R1], vec![SECP256R1]] {
        let provider = CryptoProvider { kx_groups: offered.clone(), ..crypto_provider() };
        let config = ClientConfig::builder_with_provider(provider.into())
            .with_safe_default_protocol_versions()
            .unwrap()
            .with_root_certificates(roots.clone())
            .with_no_client_auth();
        let mut client =
            ClientConnection::new(config.into(), "localhost".try_into().unwrap()).unwrap();
        client.complete_io(&mut TcpStream::connect(server.webhook_address()).unwrap()).unwrap();
        assert_eq!(client.negotiated_key_exchange_group().unwrap().name(), offered[0].name());
    }
}
