//! Plays a scenario under the real scheduler and the stand-in provisioner, and says how it ended.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::thread::sleep;
use std::time::{Duration, Instant};

use http::Method;
use serde_json::{Value, json};
use tokio_util::task::AbortOnDropHandle;

use super::manifests::{
    annotated, claim, class, driver, ephemeral_volume, named_volume, pod, with,
};
use super::provisioner::{Driver, Provisioner, Storage};
use super::scenarios::{Claims, Scenario};
use crate::harness::{Cluster, Plimsoll, at_once, block_on, elements, spawn, wait_until};

pub const PODS: &str = "/api/v1/namespaces/default/pods";
pub const CLAIMS: &str = "/api/v1/namespaces/default/persistentvolumeclaims";
const TIME_PER_VOLUME: Duration = Duration::from_secs(1);
/// How long a trial may take, with a second more for each pod.
const PATIENCE: Duration = Duration::from_mins(2);
const POLL: Duration = Duration::from_millis(250);
const WRITERS: usize = 8;
/// What the scheduler says of a pod that it, Plimsoll or the extender finds no room for.
const NO_ROOM: [&str; 3] = ["enough free storage", "would tie the pod", "plimsoll: "];

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Setup {
    Stock,
    Plimsoll,
    Extender,
}

/// A cluster that is ready for scenarios, one after another.
pub struct Stage<'a> {
    pub cluster: &'a Cluster,
    pub plimsoll: Option<Plimsoll<'a>>,
}

/// One run of a scenario, on nodes and a driver of its own.
pub struct Trial<'a> {
    pub cluster: &'a Cluster,
    /// The start of the name of all that it makes.
    pub name: String,
    pub provisioner: Arc<Provisioner>,
    scenario: &'a Scenario,
    driver: Driver,
    /// The sizes of each pod's claims.
    pods: BTreeMap<String, &'a [i64]>,
    pods_made: usize,
    started: Instant,
    _running: AbortOnDropHandle<()>,
}

#[derive(Debug)]
pub struct Ending {
    pub pods: usize,
    pub placed: usize,
    pub failed_provisions: usize,
    /// Volumes whose pod has no node.
    pub stranded: usize,
    /// Until every pod was placed, or had no room left.
    #[allow(dead_code, reason = "only the benchmark judges it")]
    pub time: Duration,
    /// What the scheduler last said of each pod that has no node.
    pub complaints: BTreeMap<String, String>,
}

impl<'a> Stage<'a> {
    pub fn new(cluster: &'a Cluster, setup: Setup, config: &str) -> Self {
        let volumes = ["persistentvolume-binder", "pv-protection", "pvc-protection"];
        cluster.start_controllers(&[&volumes[..], &["ephemeral-volume"]].concat());
        let plimsoll = (setup != Setup::Stock).then(|| cluster.plimsoll(config));
        match &plimsoll {
            Some(plimsoll) if setup == Setup::Extender => {
                let extender = json!({
                    "urlPrefix": plimsoll.url("/scheduler"),
                    "filterVerb": "filter",
                    "enableHTTPS": true,
                    "tlsConfig": {"caFile": plimsoll.certs().join("ca.crt")},
                    "nodeCacheCapable": true,
                    "ignorable": true,
                });
                cluster.start_scheduler_with(&format!("extenders: [{extender}]"));
            }
            _ => cluster.start_scheduler(),
        }
        Self { cluster, plimsoll }
    }

    pub fn play(&self, scenario: &Scenario) -> Ending {
        let mut trial = self.prepare(scenario);
        (scenario.script)(&mut trial);
        trial.settle()
    }

    /// Makes the scenario's nodes, classes and pools, and no pod.
    pub fn prepare<'b>(&'b self, scenario: &'b Scenario) -> Trial<'b> {
        static TRIALS: AtomicUsize = AtomicUsize::new(0);
        let (cluster, name) =
            (self.cluster, format!("t{}", TRIALS.fetch_add(1, Ordering::Relaxed)));
        let mut own = Driver {
            name: format!("{name}.example.com"),
            thin: scenario.thin,
            limits_volume_size: scenario.limits_volume_size,
            time_per_volume: TIME_PER_VOLUME,
            ..Driver::default()
        };
        for (index, node) in scenario.nodes.iter().enumerate() {
            let name = format!("{name}-node-{index}");
            cluster.add_node_with_cpus(&name, &[], node.cpus);
            let taints = node.tainted.then(|| json!([{"key": "reserved", "effect": "NoSchedule"}]));
            let spec = json!({"spec": {"unschedulable": node.cordoned, "taints": taints}});
            cluster.request(Method::PATCH, &format!("/api/v1/nodes/{name}"), &spec).unwrap();
            own.disks.insert(name, node.disk);
        }
        let create = |plural: &str, object: &Value| {
            cluster
                .request(Method::POST, &format!("/apis/storage.k8s.io/v1/{plural}"), object)
                .unwrap()
        };
        create("csidrivers", &with(driver(), &json!({"metadata": {"name": own.name}})));
        for file_system in scenario.file_systems {
            let name = format!("{name}-{file_system}");
            let settings = json!({
                "provisioner": own.name,
                "parameters": {"disk": "only", "csi.storage.k8s.io/fstype": file_system},
                "allowVolumeExpansion": true,
            });
            let class = with(class(&name), &settings);
            let figure = if scenario.is_known_total { "total" } else { "" };
            create("storageclasses", &annotated(class, "plimsoll.dev/capacity", figure));
            own.classes.push(name);
        }
        let provisioner = block_on(Provisioner::start(cluster.client(), own.clone())).unwrap();
        if let Some(plimsoll) = &self.plimsoll {
            wait_until("Plimsoll sees the pools", || {
                let pools =
                    |class: &str| plimsoll.metric("plimsoll_capacity_pools", &[("class", class)]);
                own.classes.iter().all(|class| pools(class) == own.disks.len() as u64)
            });
        }
        Trial {
            _running: spawn(provisioner.clone().run()),
            cluster,
            name,
            provisioner,
            scenario,
            driver: own,
            pods: BTreeMap::new(),
            pods_made: 0,
            started: Instant::now(),
        }
    }
}

impl<'a> Trial<'a> {
    /// Creates pods at the same moment, each with claims of these sizes, and returns their names.
    pub fn start(&mut self, pods: &[&'a [i64]]) -> Vec<String> {
        self.start_with(pods, &json!({}))
    }

    /// The same, with `spec` merged into each pod's.
    pub fn start_with(&mut self, pods: &[&'a [i64]], spec: &Value) -> Vec<String> {
        let (mut names, mut new_pods, mut claims) = (Vec::new(), Vec::new(), Vec::new());
        for sizes in pods {
            let name = format!("{}-pod-{}", self.name, self.pods_made);
            let mut volumes = Vec::new();
            let classes = self.driver.classes.iter().cycle();
            for (index, (size, class)) in sizes.iter().zip(classes).enumerate() {
                if self.scenario.claims == Claims::Ephemeral {
                    volumes.push(ephemeral_volume(&format!("v{index}"), class, *size));
                } else {
                    volumes.push(named_volume(&claim_name(&name, index)));
                    claims.push(claim(&claim_name(&name, index), class, *size));
                }
            }
            new_pods.push(with(pod(&name, &volumes), &json!({"spec": spec})));
            self.pods_made += 1;
            self.pods.insert(name.clone(), sizes);
            names.push(name);
        }
        let mut batches = [(CLAIMS, claims), (PODS, new_pods)];
        if self.scenario.claims == Claims::Late {
            batches.reverse();
        }
        for (path, objects) in batches {
            side_by_side(&objects, |it| {
                self.cluster.request(Method::POST, path, it).unwrap();
            });
        }
        names
    }

    /// Deletes pods and their claims.
    pub fn delete(&mut self, pods: &[String]) {
        side_by_side(pods, |pod| {
            self.remove(&format!("{PODS}/{pod}"));
            for index in 0..self.pods[pod].len() {
                self.remove(&format!("{CLAIMS}/{}", claim_name(pod, index)));
            }
        });
        self.pods.retain(|pod, _| !pods.contains(pod));
    }

    /// Merges `spec` into each of these pods.
    pub fn edit(&self, pods: &[String], spec: &Value) {
        let patch = json!({"spec": spec});
        side_by_side(pods, |pod| {
            self.cluster.request(Method::PATCH, &format!("{PODS}/{pod}"), &patch).unwrap();
        });
    }

    /// Leaves what has happened so far out of the time.
    pub fn restart_clock(&mut self) {
        self.started = Instant::now();
    }

    /// Waits until each pod is placed or has been refused for want of room that it truly lacks.
    pub fn settle(&self) -> Ending {
        let deadline = Instant::now() + PATIENCE + Duration::from_secs(self.pods.len() as u64);
        loop {
            let (ending, storage) = (self.observe(), self.provisioner.storage());
            let is_stuck = |(pod, complaint): (&String, &String)| {
                NO_ROOM.iter().any(|words| complaint.contains(words))
                    && !self.could_fit(pod, &storage)
            };
            if ending.complaints.iter().all(is_stuck) || Instant::now() > deadline {
                return ending;
            }
            sleep(POLL);
        }
    }

    /// How things stand now.
    pub fn observe(&self) -> Ending {
        let list = self.cluster.fetch(&format!("{PODS}?fieldSelector=spec.nodeName="));
        let complaint = |pod: &Value| {
            let messages = elements(&pod["status"]["conditions"]).iter().map(|it| &it["message"]);
            let name = pod["metadata"]["name"].as_str().unwrap();
            (name.to_owned(), messages.filter_map(Value::as_str).collect())
        };
        let mut complaints: BTreeMap<_, _> =
            elements(&list["items"]).iter().map(complaint).collect();
        complaints.retain(|pod, _| self.pods.contains_key(pod));
        let storage = self.provisioner.storage();
        let volumes = storage.volumes.values();
        Ending {
            pods: self.pods.len(),
            placed: self.pods.len() - complaints.len(),
            failed_provisions: storage.failures,
            stranded: volumes.filter(|it| complaints.contains_key(pod_of(&it.claim))).count(),
            time: self.started.elapsed(),
            complaints,
        }
    }

    /// Whether the rest of a pod's claims fit beside those that it has, by what is really on the disks.
    fn could_fit(&self, pod: &str, storage: &Storage) -> bool {
        let kept = storage.volumes.values().filter(|it| self.pods.contains_key(pod_of(&it.claim)));
        let (own, others): (Vec<_>, Vec<_>) = kept.partition(|it| pod_of(&it.claim) == pod);
        self.driver.disks.iter().any(|(node, disk)| {
            let taken = others.iter().filter(|it| it.node == *node).map(|it| it.size);
            let needed: i64 = self.pods[pod].iter().copied().chain(taken).sum();
            own.iter().all(|it| it.node == *node) && (self.driver.thin || needed <= *disk)
        })
    }

    /// There is no kubelet to end a pod.
    fn remove(&self, path: &str) {
        let path = format!("{path}?gracePeriodSeconds=0");
        self.cluster.request(Method::DELETE, &path, &Value::Null).unwrap();
    }
}

/// Leaves the next trial no node to use, and no pod to compete with.
impl Drop for Trial<'_> {
    fn drop(&mut self) {
        if !std::thread::panicking() {
            self.observe().complaints.keys().for_each(|pod| self.remove(&format!("{PODS}/{pod}")));
            self.driver.disks.keys().for_each(|node| self.remove(&format!("/api/v1/nodes/{node}")));
        }
    }
}

impl Ending {
    pub fn is_clean(&self) -> bool {
        (self.placed, self.failed_provisions, self.stranded) == (self.pods, 0, 0)
    }
}

/// The name that an ephemeral volume's claim gets, too.
pub fn claim_name(pod: &str, index: usize) -> String {
    format!("{pod}-v{index}")
}

fn pod_of(claim: &str) -> &str {
    claim.rsplit_once("-v").map_or(claim, |(pod, _)| pod)
}

fn side_by_side<T: Sync>(items: &[T], job: impl Fn(&T) + Sync) {
    at_once(WRITERS, |writer| items.iter().skip(writer).step_by(WRITERS).for_each(&job));
}
