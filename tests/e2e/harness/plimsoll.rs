//! Replicas of Plimsoll, registered with a cluster.

use std::ffi::OsString;
use std::path::PathBuf;

use serde_json::Value;

use super::Cluster;
use super::balancer::{ANY_PORT, Balancer};
use crate::support::{Launch, Output, Sandbox, Server, documents, plimsoll_command, run, stream};

/// Plimsoll's own namespace.
pub const NAMESPACE: &str = "plimsoll-system";
const CONFIG: &str = "config.yaml";

/// Replicas that share a configuration file and a certificate. Several sit behind a balancer.
///
/// They have the rights that the chart gives for that configuration, and the test fails at its end
/// if they asked for more.
#[must_use = "Plimsoll ends when this is dropped"]
pub struct Plimsoll<'a> {
    pub replicas: Vec<Server>,
    balancer: Option<Balancer>,
    cluster: &'a Cluster,
    files: Sandbox,
    lacks_rights: bool,
}

/// Plimsoll before it starts.
#[must_use = "Plimsoll has not started yet"]
pub struct Builder<'a> {
    plimsoll: Plimsoll<'a>,
    launch: Launch,
    replicas: usize,
}

impl Cluster {
    /// One replica with this configuration file, ready and registered.
    pub fn plimsoll(&self, config: &str) -> Plimsoll<'_> {
        self.plimsoll_with(config).start()
    }

    /// For several replicas, or more arguments or environment.
    pub fn plimsoll_with(&self, config: &str) -> Builder<'_> {
        self.grant(config);
        let files = Sandbox::new();
        let config = files.write(CONFIG, config);
        let launch = Launch {
            certs: files.path("certs"),
            args: vec!["--namespace".into(), NAMESPACE.into(), "--config".into(), config.into()],
            env: vec![("KUBECONFIG".into(), self.plimsoll_kubeconfig().into())],
        };
        let plimsoll = Plimsoll {
            replicas: Vec::new(),
            balancer: None,
            cluster: self,
            files,
            lacks_rights: false,
        };
        Builder { plimsoll, launch, replicas: 1 }
    }

    /// Runs a command such as `capacity -o json` against this cluster, as an administrator.
    pub fn run_plimsoll(&self, words: &str) -> Output {
        self.pipe_to_plimsoll("", words)
    }

    /// The same, with this on its standard input.
    pub fn pipe_to_plimsoll(&self, input: &str, words: &str) -> Output {
        let mut command = plimsoll_command();
        command.env("KUBECONFIG", self.kubeconfig()).args(words.split_whitespace());
        run(self.sandbox.adopt(&mut command), input)
    }
}

impl<'a> Builder<'a> {
    pub fn replicas(mut self, count: usize) -> Self {
        self.replicas = count;
        self
    }

    pub fn arg(mut self, argument: impl Into<OsString>) -> Self {
        self.launch.args.push(argument.into());
        self
    }

    pub fn env(mut self, name: &str, value: impl Into<OsString>) -> Self {
        self.launch.env.push((name.into(), value.into()));
        self
    }

    /// For a test in which RBAC is meant to refuse Plimsoll something.
    pub fn lacking_rights(mut self) -> Self {
        self.plimsoll.lacks_rights = true;
        self
    }

    pub fn start(self) -> Plimsoll<'a> {
        let plimsoll = self.start_unregistered();
        plimsoll.register();
        plimsoll
    }

    /// Installs Plimsoll's CRDs and starts it, but leaves the API server unaware of the webhooks.
    pub fn start_unregistered(self) -> Plimsoll<'a> {
        let Self { mut plimsoll, launch, replicas } = self;
        let mut crds = plimsoll.manifests(&[]);
        crds.retain(is_crd);
        if !crds.is_empty() {
            plimsoll.cluster.apply_crds(&stream(&crds));
        }
        // One after another, as the first makes the certificate.
        plimsoll.replicas = (0..replicas).map(|_| Server::start(launch.clone())).collect();
        plimsoll.balancer = (replicas > 1).then(|| Balancer::start(ANY_PORT, &plimsoll.replicas));
        plimsoll
    }
}

impl Plimsoll<'_> {
    /// Applies what `plimsoll manifests` prints for today's configuration, and waits until it is in force.
    pub fn register(&self) {
        self.register_with(|_| {});
    }

    /// Registers after editing each webhook, as in `|webhook| webhook["failurePolicy"] = "Fail".into()`.
    pub fn register_with(&self, edit: impl Fn(&mut Value)) {
        let mut configurations = self.manifests(&["--url", &self.url(""), "--certs", "certs"]);
        configurations.retain(|object| !is_crd(object));
        for configuration in &mut configurations {
            let webhooks = configuration.get_mut("webhooks").and_then(Value::as_array_mut);
            webhooks.into_iter().flatten().for_each(&edit);
        }
        let apply = self.cluster.kubectl("apply --server-side --validate=false");
        apply.manifest(stream(&configurations)).succeeds();
        self.cluster.wait_for_webhooks();
    }

    /// A URL on the TLS listener, through the balancer if there is one.
    pub fn url(&self, path: &str) -> String {
        match &self.balancer {
            Some(balancer) => format!("https://{}{path}", balancer.address),
            None => self.replicas[0].url(path),
        }
    }

    /// The folder that holds `ca.crt`, `tls.crt` and `tls.key`.
    pub fn certs(&self) -> PathBuf {
        self.files.path("certs")
    }

    /// Rewrites the configuration file. Plimsoll notices a moment later, so wait for the effect.
    pub fn set_config(&self, config: &str) {
        self.cluster.grant(config);
        self.files.write(CONFIG, config);
    }

    pub fn kill(&mut self) {
        self.replicas.iter_mut().for_each(Server::kill);
    }

    /// Restarts each replica in turn, killing those that run.
    pub fn restart(&mut self) {
        (0..self.replicas.len()).for_each(|index| self.restart_replica(index));
    }

    /// Restarts one replica on its old ports, and waits until it gets requests.
    pub fn restart_replica(&mut self, index: usize) {
        self.replicas[index].restart();
        if let Some(balancer) = &self.balancer {
            balancer.wait_for(index);
        }
    }

    /// The logs of all replicas.
    pub fn log(&self) -> String {
        self.replicas.iter().map(Server::log).collect()
    }

    /// A whole-numbered metric, summed over all replicas, which must be running.
    pub fn metric(&self, name: &str, labels: &[(&str, &str)]) -> u64 {
        let scrapes = self.replicas.iter().map(Server::metrics);
        scrapes.map(|metrics| metrics.count(name, labels)).sum()
    }

    fn manifests(&self, args: &[&str]) -> Vec<Value> {
        let mut command = plimsoll_command();
        command.args(["manifests", "--config", CONFIG]).args(args);
        documents(&run(self.files.adopt(&mut command), "").succeeds().stdout)
    }
}

impl Drop for Plimsoll<'_> {
    fn drop(&mut self) {
        if !self.lacks_rights && !std::thread::panicking() {
            self.cluster.assert_plimsoll_had_its_rights();
        }
    }
}

fn is_crd(object: &Value) -> bool {
    object["kind"] == "CustomResourceDefinition"
}
