//! Reviews a second on one core: OPA, Plimsoll and the floor, in turns.

use std::net::TcpStream;
use std::path::Path;
use std::process::{Command, Stdio};

use crate::harness::Cluster;
use crate::load::{Load, Measured, tool};
use crate::machine::{SERVER_CORE, free_address, on_core};
use crate::support::{Launch, Sandbox, Server, comparable, wait_until};
use crate::work::Work;
use crate::{ROUNDS, floor, median_and_range, percentile, table};

const SECONDS: u32 = 8;

pub fn run() {
    let own = Work::own(&Cluster::start());
    for work in Work::captured().into_iter().chain([own]) {
        measure(&work);
    }
}

fn measure(work: &Work) {
    let sandbox = Sandbox::new();
    let certs = sandbox.path("certs");
    let args = vec!["--state".into(), work.folder.join("state.yaml").into()];
    let (plimsoll, opa, floor) = on_core(SERVER_CORE, || {
        let plimsoll = Server::start(Launch { certs: certs.clone(), args, env: Vec::new() });
        (plimsoll, start_opa(&sandbox, &certs, work), floor::start(&sandbox, &certs))
    });
    let client = plimsoll.client_builder().http1_only().build().unwrap();
    let urls = [opa, plimsoll.url("/mutate?timeout=10s"), floor + "/constant"];
    let loads = urls.map(|url| Load::new(&client, url, &work.review));
    let [theirs, ours] = [&loads[0], &loads[1]].map(|load| work.patched(&load.answer.json()));
    assert_eq!(comparable(&ours), comparable(&theirs), "the two do not do the same work");

    let rounds: Vec<[Measured; 3]> =
        (0..ROUNDS).map(|_| loads.each_ref().map(|load| load.run(SECONDS))).collect();
    let median = |server: usize, figure: fn(&Measured) -> f64| {
        percentile(rounds.iter().map(|round| figure(&round[server])), 50)
    };
    let size = work.review.to_string().len() / 1000;
    table(
        &format!("Throughput: {}, {size} KB", work.title),
        &["Server", "Requests a second", "Times OPA", "p50, ms", "p99, ms"],
    );
    for (server, name) in ["OPA", "Plimsoll", "Floor"].into_iter().enumerate() {
        let rate = median(server, Measured::per_second);
        let times =
            median_and_range(rounds.iter().map(|it| it[server].per_second() / it[0].per_second()));
        let (p50, p99) = (median(server, |it| it.p50_ms), median(server, |it| it.p99_ms));
        println!("| {name} | {rate:.0} | {times} | {p50:.2} | {p99:.2} |");
    }
}

#[expect(clippy::zombie_processes, reason = "the sandbox ends it")]
fn start_opa(sandbox: &Sandbox, certs: &Path, work: &Work) -> String {
    let address = free_address();
    let mut opa = Command::new(tool("opa"));
    // By default it logs two lines for each request, and asks its makers for news.
    opa.args(["run", "--server", "--log-level=error", "--skip-version-check"]);
    opa.arg(format!("--addr={address}")).arg("--tls-cert-file").arg(certs.join("tls.crt"));
    opa.arg("--tls-private-key-file").arg(certs.join("tls.key"));
    opa.args(["hooks.rego", "hooks-data.json"].map(|name| work.folder.join(name)));
    sandbox.adopt(&mut opa).stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap();
    wait_until("OPA listens", || TcpStream::connect(address).is_ok());
    format!("https://{address}/")
}
