//! Reviews a second when each has a connection of its own, beside another build if one is named.

use std::io::{Read, Write};
use std::net::{SocketAddr, TcpStream};
use std::path::Path;
use std::process::{Command, Stdio};
use std::sync::Arc;
use std::time::{Duration, Instant};

use rustls::client::Resumption;
use rustls::crypto::CryptoProvider;
use rustls::crypto::aws_lc_rs::cipher_suite::TLS13_AES_128_GCM_SHA256;
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use rustls::{ClientConfig, ClientConnection, RootCertStore, StreamOwned};

use crate::harness::Cluster;
use crate::machine::{CLIENT_CORE, SERVER_CORE, cpu_micros_each, free_address, on_core};
use crate::support::{Sandbox, at_once, crypto_provider, plimsoll_command, wait_until};
use crate::work::Work;
use crate::{ROUNDS, median_and_range, percentile, table};

const TIME: Duration = Duration::from_secs(3);

pub fn run() {
    let (work, sandbox) = (Work::own(&Cluster::start()), Sandbox::new());
    let baseline = std::env::var_os("PLIMSOLL_BASELINE").map(|it| ("Baseline", Command::new(it)));
    let builds = baseline.into_iter().chain([("Plimsoll", plimsoll_command())]);
    let servers: Vec<_> =
        builds.map(|(name, build)| (name, start(&sandbox, build, &work))).collect();

    let (client, review) = (client(&sandbox.path("certs")), work.review.to_string());
    let measure = |&(_, (pid, address)): &(&str, (u32, SocketAddr))| {
        let mut count = 0.0;
        let cpu = cpu_micros_each(pid, || {
            count = reviews_in_time(&client, address, &review);
            count
        });
        (count / TIME.as_secs_f64(), cpu)
    };
    let round = || servers.iter().map(measure).collect::<Vec<_>>();
    let rounds: Vec<_> = (0..ROUNDS).map(|_| on_core(CLIENT_CORE, round)).collect();

    let columns = ["Build", "Reviews a second", "Times the first", "Server's CPU for each, µs"];
    table("A full TLS handshake for each review", &columns);
    for (build, (name, _)) in servers.iter().enumerate() {
        let rate = percentile(rounds.iter().map(|round| round[build].0), 50);
        let times = median_and_range(rounds.iter().map(|round| round[build].0 / round[0].0));
        let cpu = percentile(rounds.iter().map(|round| round[build].1), 50);
        println!("| {name} | {rate:.0} | {times} | {cpu:.0} |");
    }
}

/// The first build makes the certificate for both.
fn start(sandbox: &Sandbox, mut build: Command, work: &Work) -> (u32, SocketAddr) {
    let address = free_address();
    build.args(["serve", "--admin-listen=127.0.0.1:0", &format!("--listen={address}")]);
    build.arg("--certs").arg(sandbox.path("certs"));
    build.arg("--state").arg(work.folder.join("state.yaml"));
    let build = sandbox.adopt(&mut build).stderr(Stdio::null());
    let pid = on_core(SERVER_CORE, || build.spawn().map(|child| child.id()).unwrap());
    wait_until("it listens", || TcpStream::connect(address).is_ok());
    wait_until("it has a certificate", || sandbox.path("certs/tls.crt").exists());
    (pid, address)
}

/// Like the API server, and unlike `wrk`, it resumes no session and prefers AES-128.
fn client(certs: &Path) -> Arc<ClientConfig> {
    let mut roots = RootCertStore::empty();
    roots.add(CertificateDer::from_pem_file(certs.join("ca.crt")).unwrap()).unwrap();
    let provider =
        CryptoProvider { cipher_suites: vec![TLS13_AES_128_GCM_SHA256], ..crypto_provider() };
    let config = ClientConfig::builder_with_provider(provider.into());
    let config = config.with_safe_default_protocol_versions().unwrap();
    let mut config = config.with_root_certificates(roots).with_no_client_auth();
    config.resumption = Resumption::disabled();
    Arc::new(config)
}

fn reviews_in_time(client: &Arc<ClientConfig>, server: SocketAddr, review: &str) -> f64 {
    let length = review.len();
    let request = format!(
        "POST /mutate HTTP/1.1\r\nhost: localhost\r\nconnection: close\r\n\
         content-type: application/json\r\ncontent-length: {length}\r\n\r\n{review}"
    );
    let converse = || {
        let socket = TcpStream::connect(server).unwrap();
        socket.set_nodelay(true).unwrap();
        let tls = ClientConnection::new(client.clone(), "localhost".try_into().unwrap()).unwrap();
        let (mut stream, mut answer) = (StreamOwned::new(tls, socket), String::new());
        stream.write_all(request.as_bytes()).unwrap();
        stream.read_to_string(&mut answer).unwrap();
        assert!(answer.contains("JSONPatch"), "{answer}");
    };
    let start = Instant::now();
    let counts = at_once(4, |_| {
        std::iter::repeat_with(converse).take_while(|()| start.elapsed() < TIME).count()
    });
    counts.iter().sum::<usize>() as f64
}
