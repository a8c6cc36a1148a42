//! A hub cluster with Hive's CRDs, and the moves that the rest of Hive would make in it.

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use base64::prelude::{BASE64_STANDARD, Engine};
use http::Method;
use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};

use crate::harness::{
    Cluster, Crds, NAMESPACE, documents, elements, eventually, fixture, wait_until,
};

pub const CONFIG: &str = "{controllers: [hive], hive: {image: registry.example/hive}}";
pub const INSTALLED: &str = "spec: {installed: true, clusterMetadata: {clusterID: id, \
    infraID: infra, adminKubeconfigSecretRef: {name: admin}, platform: {aws: {hostedZoneRole: ''}}}}";

pub struct Hub {
    pub cluster: Cluster,
}

pub fn yaml(text: &str) -> Value {
    documents(text).remove(0)
}

/// The path of `plural` or `plural/name` in the namespace `team`.
fn path(object: &str) -> String {
    let root = match object.split('/').next().unwrap() {
        "secrets" | "persistentvolumeclaims" | "events" => "api/v1",
        "jobs" => "apis/batch/v1",
        "installations" => "apis/agent.example.com/v1",
        _ => "apis/hive.openshift.io/v1",
    };
    format!("/{root}/namespaces/team/{object}")
}

pub fn ago(duration: SignedDuration) -> String {
    format!("{:.0}", Timestamp::now() - duration)
}

/// `Status/Reason` of one condition.
pub fn condition(object: &Value, kind: &str) -> String {
    let mut conditions = elements(&object["status"]["conditions"]).iter();
    let found = conditions.find(|condition| condition["type"] == kind).unwrap_or(&Value::Null);
    let text = |field: &str| found[field].as_str().unwrap_or_default();
    format!("{}/{}", text("status"), text("reason"))
}

impl Hub {
    pub fn start() -> Self {
        Self::on(Cluster::start())
    }

    pub fn on(cluster: Cluster) -> Self {
        cluster.install_crds(Crds::Hive);
        cluster.apply(fixture("hive-controller/inputs.yaml"));
        Self { cluster }
    }

    /// With a garbage collector, which a foreground deletion needs.
    pub fn start_collecting() -> Self {
        let hub = Self::start();
        hub.cluster.start_controllers(&["garbagecollector", "namespace"]);
        hub
    }

    /// Creates a ClusterDeployment on AWS, changed by these merge patches.
    #[track_caller]
    pub fn deploy(&self, name: &str, patches: &[&str]) {
        let mut deployment = yaml(&fixture("hive-controller/deployment.yaml"));
        deployment["metadata"]["name"] = name.into();
        for patch in patches {
            json_patch::merge(&mut deployment, &yaml(patch));
        }
        self.create("clusterdeployments", &deployment);
    }

    #[track_caller]
    pub fn create(&self, plural: &str, object: &Value) {
        self.cluster.request(Method::POST, &path(plural), object).unwrap();
    }

    /// Null if the object does not exist.
    #[track_caller]
    pub fn get(&self, object: &str) -> Value {
        match self.cluster.request(Method::GET, &path(object), &Value::Null) {
            Err(kube::Error::Api(status)) if status.code == 404 => Value::Null,
            found => found.unwrap(),
        }
    }

    pub fn deployment(&self, name: &str) -> Value {
        self.get(&format!("clusterdeployments/{name}"))
    }

    pub fn list(&self, plural: &str) -> Vec<Value> {
        elements(&self.get(plural)["items"]).to_vec()
    }

    #[track_caller]
    pub fn patch(&self, object: &str, patch: &Value) {
        self.cluster.request(Method::PATCH, &path(object), patch).unwrap();
    }

    #[track_caller]
    pub fn set_status(&self, object: &str, status: &Value) {
        self.patch(&format!("{object}/status"), &json!({"status": status}));
    }

    #[track_caller]
    pub fn delete(&self, object: &str) {
        self.cluster.request(Method::DELETE, &path(object), &Value::Null).unwrap();
    }

    #[track_caller]
    pub fn await_object(&self, object: &str) -> Value {
        eventually(&format!("{object} exists"), || self.get(object), Value::is_object)
    }

    #[track_caller]
    pub fn await_gone(&self, object: &str) {
        eventually(&format!("{object} is gone"), || self.get(object), Value::is_null);
    }

    #[track_caller]
    pub fn await_condition(&self, name: &str, kind: &str, expected: &str) -> Value {
        let reached = |deployment: &Value| condition(deployment, kind) == expected;
        eventually(&format!("{kind} is {expected}"), || self.deployment(name), reached)
    }

    #[track_caller]
    pub fn await_event(&self, reason: &str) {
        let has_it = |events: &Vec<Value>| events.iter().any(|event| event["reason"] == reason);
        eventually(&format!("an Event says {reason}"), || self.list("events"), has_it);
    }

    /// Spares the next Plimsoll the wait for a dead leader's term to run out.
    pub fn end_leadership(&self) {
        let leases = format!("/apis/coordination.k8s.io/v1/namespaces/{NAMESPACE}/leases");
        self.cluster.request(Method::DELETE, &leases, &Value::Null).unwrap();
    }

    /// Waits until the passes that Plimsoll's own writes set off are over.
    pub fn await_quiet(&self) {
        let requests = || {
            let requests = self.cluster.requests_by_plimsoll().into_iter();
            requests.filter(|request| request.object_ref.namespace == "team").count()
        };
        let mut last = (requests(), Instant::now());
        wait_until("Plimsoll is quiet", || {
            let count = requests();
            if count != last.0 {
                last = (count, Instant::now());
            }
            last.1.elapsed() > Duration::from_secs(1)
        });
    }

    /// The current provision, as `plural/name`.
    pub fn provision(&self, name: &str) -> Option<String> {
        let deployment = self.deployment(name);
        let name = deployment["status"]["provisionRef"]["name"].as_str()?;
        Some(format!("clusterprovisions/{name}"))
    }

    #[track_caller]
    pub fn await_provision(&self, name: &str) -> String {
        eventually("an attempt starts", || self.provision(name), Option::is_some).unwrap()
    }

    /// Plays the DNSZone controller.
    pub fn serve_zone(&self, name: &str) {
        let status = json!({"conditions": [{"type": "ZoneAvailable", "status": "True"}]});
        self.set_status(&format!("dnszones/{name}-zone"), &status);
    }

    /// Plays the image-set Job's pod, and then the Job controller.
    pub fn resolve_images(&self, name: &str) {
        let images = json!({"installerImage": "installer", "cliImage": "cli"});
        self.set_status(&format!("clusterdeployments/{name}"), &images);
        let now = ago(SignedDuration::ZERO);
        // Kubernetes 1.30 refuses the first, and later versions demand it.
        let is_old = self.cluster.fetch("/version")["minor"] == "30";
        let conditions = ["SuccessCriteriaMet", "Complete"].into_iter().skip(is_old.into());
        let conditions: Value =
            conditions.map(|kind| json!({"type": kind, "status": "True"})).collect();
        let status = json!({"startTime": now, "completionTime": now, "succeeded": 1, "conditions": conditions});
        self.set_status(&format!("jobs/{name}-imageset"), &status);
    }

    /// Plays the installer, as it is about to make cloud resources.
    pub fn build(&self, provision: &str, metadata: &Value) {
        let spec = json!({
            "stage": "provisioning",
            "infraID": metadata["infraID"],
            "clusterID": "id",
            "metadataJSON": BASE64_STANDARD.encode(metadata.to_string()),
            "adminKubeconfigSecretRef": {"name": "admin"},
        });
        self.patch(provision, &json!({"spec": spec}));
    }

    /// Plays the ClusterProvision controller, for a failure this long ago.
    pub fn fail(&self, provision: &str, since: SignedDuration) {
        let failure = json!({
            "type": "ClusterProvisionFailed",
            "status": "True",
            "reason": "QuotaExceeded",
            "lastTransitionTime": ago(since),
        });
        self.set_status(provision, &json!({"conditions": [failure]}));
        self.patch(provision, &yaml("spec: {stage: failed}"));
    }

    /// Plays the ClusterDeprovision controller, and returns the request's spec.
    #[track_caller]
    pub fn destroy(&self, name: &str) -> Value {
        let request = format!("clusterdeprovisions/{name}");
        let spec = self.await_object(&request)["spec"].take();
        self.set_status(&request, &json!({"completed": true}));
        spec
    }

    /// How many objects of this resource Plimsoll has ever created.
    ///
    /// A create whose client dies is logged as 504 whether or not it was stored. It counts unless
    /// a later create of that name shows that it was not.
    pub fn created(&self, plural: &str) -> usize {
        let mut requests = self.cluster.requests_by_plimsoll();
        requests
            .retain(|request| request.verb == "create" && request.object_ref.resource == plural);
        let (mut answered, mut cut_off) = (0, BTreeSet::new());
        for request in requests {
            match request.response_status.code {
                201 => {
                    answered += 1;
                    cut_off.remove(&request.object_ref.name);
                }
                504 => {
                    cut_off.insert(request.object_ref.name);
                }
                _ => {}
            }
        }
        answered + cut_off.len()
    }
}
