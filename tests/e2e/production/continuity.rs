//! Under `failurePolicy: Fail` and steady load, upkeep fails no request.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::thread;
use std::time::Duration;

use super::demotes;
use crate::harness::{Cluster, NAMESPACE, Release, eventually, send, wait_until};
use crate::storage_classes::class;

const FAIL: &str = "webhooks: {failurePolicy: Fail, timeoutSeconds: 30}";
const CLIENTS: usize = 3;
const PAUSE: Duration = Duration::from_millis(40);

/// Stops the load, also when the test panics.
struct Stop<'a>(&'a AtomicBool);

impl Drop for Stop<'_> {
    fn drop(&mut self) {
        self.0.store(true, Relaxed);
    }
}

/// Runs `upkeep` while requests flow, and asserts that Plimsoll answered each of them.
fn under_load(cluster: &Cluster, upkeep: impl FnOnce()) {
    let stopped = AtomicBool::new(false);
    let client = || {
        let mut results = Vec::new();
        while !stopped.load(Relaxed) {
            results.push(demotes(cluster));
            thread::sleep(PAUSE);
        }
        results
    };
    let mut results: Vec<_> = thread::scope(|scope| {
        let clients: Vec<_> = (0..CLIENTS).map(|_| scope.spawn(client)).collect();
        let stop = Stop(&stopped);
        upkeep();
        drop(stop);
        clients.into_iter().flat_map(|client| client.join().unwrap()).collect()
    });
    let sent = results.len();
    results.retain(|result| *result != Ok(true));
    println!("{} of {sent} requests failed", results.len());
    assert!(sent > CLIENTS && results.is_empty(), "of {sent} requests: {results:#?}");
}

/// Waits for a state of the Secret. The API server keeps its connections, and so may never see a
/// bad certificate; meanwhile, this connects to each replica as one that has just started would.
fn await_secret(release: &Release, description: &str, key: &str, accept: impl Fn(&str) -> bool) {
    wait_until(description, || {
        let client = release.client_builder().pool_max_idle_per_host(0).build().unwrap();
        for _ in &release.replicas {
            assert_eq!(send(client.get(release.url("/readyz"))).unwrap().status, 200);
        }
        accept(&release.secret(key))
    });
}

fn authorities(bundle: &str) -> usize {
    bundle.matches("BEGIN CERTIFICATE").count()
}

#[test]
fn renewing_the_certificate_the_ca_and_the_whole_secret_fails_no_request() {
    let cluster = Cluster::start();
    cluster.apply(class("standard", true));
    // The certificate is due after 33 s and the CA after 53 s.
    let lifetimes = "certificate: {lifetime: 50s, caLifetime: 80s}";
    let release = cluster.install(&format!("{FAIL}\n{lifetimes}")).start();
    let [first_ca, first_leaf, first_token] =
        ["ca.crt", "tls.crt", "token"].map(|key| release.secret(key));

    under_load(&cluster, || {
        await_secret(&release, "the certificate is renewed", "tls.crt", |leaf| leaf != first_leaf);
        assert_eq!(release.secret("ca.crt"), first_ca);
        await_secret(&release, "two CAs overlap", "ca.crt", |bundle| authorities(bundle) == 2);
        await_secret(&release, "the old CA goes", "ca.crt", |bundle| !bundle.contains(&first_ca));

        let second_ca = release.secret("ca.crt");
        cluster.kubectl(&format!("delete secret plimsoll -n {NAMESPACE}")).succeeds();
        await_secret(&release, "a third CA is alone", "ca.crt", |bundle| {
            authorities(bundle) == 1 && bundle != second_ca
        });
        let in_use =
            |clients: &Vec<_>| !serde_json::to_string(clients).unwrap().contains(&first_token);
        eventually("the new token is in use", || release.clients(), in_use);
        cluster.wait_for_webhooks();
    });

    let log = release.log();
    assert!(!log.contains(&first_token) && !log.contains("PRIVATE KEY"));
    cluster.assert_plimsoll_had_its_rights();
    release.upgrade(FAIL);
}

#[test]
fn replacing_the_token_twice_in_a_row_fails_no_request() {
    let cluster = Cluster::start();
    cluster.apply(class("standard", true));
    let release = cluster.install(FAIL).start();
    under_load(&cluster, || {
        for _ in 0..2 {
            let old = release.secret("token");
            let patch = cluster.kubectl(&format!("patch secret plimsoll -n {NAMESPACE} --patch"));
            patch.arg(r#"{"data": {"token": null}}"#).succeeds();
            await_secret(&release, "there is a new token", "token", |token| {
                !token.is_empty() && token != old
            });
        }
        let last = release.secret("token");
        let in_use = |clients: &Vec<_>| {
            serde_json::to_string(clients).unwrap().matches(&last).count() == clients.len()
        };
        eventually("the last token is in use", || release.clients(), in_use);
        cluster.wait_for_webhooks();
    });
}

#[test]
fn restarting_each_replica_fails_no_request_and_hands_the_lease_over() {
    let cluster = Cluster::start();
    cluster.apply(class("standard", true));
    let mut release = cluster.install(FAIL).start();
    let certificate = release.secret("tls.crt");
    let lease =
        format!("/apis/coordination.k8s.io/v1/namespaces/{NAMESPACE}/leases/plimsoll-leader");
    let holder = || cluster.fetch(&lease)["spec"]["holderIdentity"].take();

    under_load(&cluster, || {
        for _ in 0..2 {
            let leader = || {
                let mut replicas = release.replicas.iter();
                replicas.position(|replica| replica.metrics().count("plimsoll_leader", &[]) == 1)
            };
            let index = eventually("one leads", leader, Option::is_some).unwrap();
            let (replica, identity) = (&mut release.replicas[index], holder());
            assert!(replica.terminate().success());
            assert_ne!(holder(), identity, "the lease was given up, not left to lapse");

            let other = &release.replicas[1 - index];
            wait_until("the other leads", || other.metrics().count("plimsoll_leader", &[]) == 1);
            release.restart_replica(index);
        }
    });

    assert_eq!(release.secret("tls.crt"), certificate);
    assert!(!release.log().contains("connections still open"));
    cluster.assert_plimsoll_rests(Duration::from_secs(3));
}
