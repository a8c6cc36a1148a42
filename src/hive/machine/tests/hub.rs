//! A hub cluster in memory: stored objects with versions and finalizers, and a clock.

use std::collections::{BTreeSet, HashMap, HashSet};

use base64::prelude::{BASE64_STANDARD, Engine};
use jiff::{SignedDuration, Timestamp};
use kube::api::{DeleteParams, PropagationPolicy};
use serde_json::{Value, json};

use crate::config::cluster::Proxy;
use crate::config::hive::Hive;
use crate::hive::api::keys;
use crate::hive::machine::walk::encode;
use crate::hive::machine::{self, Action, Pruned, Query, Reads, Settings, Step, Verb};
use crate::input::yaml;
use crate::model::ObjectId;
use crate::model::event::Event;
use crate::model::resource::{
    CLUSTER_DEPLOYMENTS, CLUSTER_IMAGE_SETS, CLUSTER_PROVISIONS, Resource, SECRETS,
};

pub const INSTALL_CONFIG: &str = "
apiVersion: v1
metadata: {name: demo}
baseDomain: example.com
platform: {aws: {region: us-east-1}}
";
pub const PULL_SECRET: &str = r#"{"auths": {"registry.example": {"auth": "bG9jYWw="}}}"#;
pub const RELEASE: &str = "registry.example/release@sha256:1234";
const DEPLOYMENT: &str = "
spec:
  clusterName: demo
  baseDomain: example.com
  platform: {aws: {region: us-east-1, credentialsSecretRef: {name: cloud}}}
  pullSecretRef: {name: pull}
  provisioning: {installConfigSecretRef: {name: config}, imageSetRef: {name: stable}}
";

pub type Interruption = fn(&mut Hub);

#[derive(Clone)]
pub struct Hub {
    pub now: Timestamp,
    pub settings: Hive,
    pub signature: Result<(), String>,
    /// The infrastructure IDs that have resources in the cloud.
    pub cloud: BTreeSet<String>,
    /// The attempt number of each provision that was ever created.
    pub attempts: Vec<i64>,
    pub events: Vec<Event>,
    pub writes: usize,
    /// Something that happens after this many more reads.
    pub interruption: Option<(usize, Interruption)>,
    /// JSON pointers to the fields that the ClusterDeployment's CRD lacks.
    pub unserved: &'static [&'static str],
    pruned: Pruned,
    objects: HashMap<ObjectId, Value>,
    version: u64,
    asked: HashSet<Query>,
}

pub fn at(resource: &Resource, name: &str) -> ObjectId {
    resource.at("team", name)
}

pub fn demo() -> ObjectId {
    at(CLUSTER_DEPLOYMENTS, "demo")
}

pub fn parse(text: &str) -> Value {
    yaml::documents(text.as_bytes()).unwrap().remove(0)
}

impl Hub {
    /// A new ClusterDeployment on AWS with all that it needs, changed by a merge patch.
    pub fn with(patch: &str) -> Self {
        let mut hub = Self {
            now: "2030-01-01T00:00:00Z".parse().unwrap(),
            settings: Hive { image: Some("registry.example/hive".into()), ..Hive::default() },
            signature: Ok(()),
            cloud: BTreeSet::new(),
            attempts: Vec::new(),
            events: Vec::new(),
            writes: 0,
            interruption: None,
            unserved: &[],
            pruned: Pruned::default(),
            objects: HashMap::new(),
            version: 0,
            asked: HashSet::new(),
        };
        hub.put(&at(CLUSTER_IMAGE_SETS, "stable"), &json!({"spec": {"releaseImage": RELEASE}}));
        hub.put_secret(&at(SECRETS, "pull"), keys::PULL_SECRET_KEY, PULL_SECRET);
        hub.put_secret(&at(SECRETS, "config"), keys::INSTALL_CONFIG_KEY, INSTALL_CONFIG);
        hub.put(&demo(), &parse(DEPLOYMENT));
        hub.edit(patch);
        hub
    }

    /// A cluster that was installed elsewhere, and has been settled here.
    pub fn adopted(patch: &str) -> Self {
        let mut hub = Self::with(
            "spec: {installed: true, clusterMetadata: \
             {clusterID: id, infraID: infra, adminKubeconfigSecretRef: {name: admin}}}",
        );
        hub.edit(patch);
        hub.cloud.insert("infra".into());
        hub.settle();
        hub
    }

    pub fn get(&self, address: &ObjectId) -> &Value {
        self.objects.get(address).unwrap_or(&Value::Null)
    }

    pub fn has(&self, address: &ObjectId) -> bool {
        self.objects.contains_key(address)
    }

    pub fn cd(&self) -> &Value {
        self.get(&demo())
    }

    /// The addresses of one kind, by name.
    pub fn all(&self, resource: &Resource) -> Vec<ObjectId> {
        let mut all: Vec<_> = self.objects.keys().filter(|at| at.is(resource)).cloned().collect();
        all.sort_by(|a, b| a.name.cmp(&b.name));
        all
    }

    /// Creates the object if need be, and applies a merge patch to it.
    pub fn put(&mut self, address: &ObjectId, patch: &Value) {
        self.version += 1;
        let object = self.objects.entry(address.clone()).or_insert_with(|| {
            json!({"metadata": {
                "name": address.name,
                "namespace": address.namespace,
                "uid": format!("uid-{}", self.version),
                "creationTimestamp": self.now,
            }})
        });
        json_patch::merge(object, patch);
        if address.is(CLUSTER_DEPLOYMENTS) {
            for (parent, key) in self.unserved.iter().map(|at| at.rsplit_once('/').unwrap()) {
                object.pointer_mut(parent).and_then(|at| at.as_object_mut()?.shift_remove(key));
            }
        }
        let metadata = &mut object["metadata"];
        metadata["resourceVersion"] = json!(self.version.to_string());
        let held = metadata.get("finalizers").is_some_and(|list| *list != json!([]));
        if metadata.get("deletionTimestamp").is_some() && !held {
            self.objects.remove(address);
        }
    }

    pub fn edit(&mut self, patch: &str) {
        self.put(&demo(), &parse(patch));
    }

    pub fn annotate(&mut self, key: &str, value: Option<&str>) {
        self.put(&demo(), &json!({"metadata": {"annotations": {key: value}}}));
    }

    pub fn put_secret(&mut self, address: &ObjectId, entry: &str, value: &str) {
        self.put(address, &json!({"data": {entry: encode(value)}}));
    }

    pub fn secret(&self, name: &str, entry: &str) -> String {
        let value = self.get(&at(SECRETS, name))["data"][entry].as_str().unwrap();
        String::from_utf8(BASE64_STANDARD.decode(value).unwrap()).unwrap()
    }

    /// Replaces the object's conditions with these true ones.
    pub fn report(&mut self, address: &ObjectId, conditions: &[(&str, &str)]) {
        let condition = |(kind, reason): &(&str, &str)| json!({"type": kind, "status": "True", "reason": reason, "lastTransitionTime": self.now});
        let conditions: Value = conditions.iter().map(condition).collect();
        self.put(address, &json!({"status": {"conditions": conditions}}));
    }

    pub fn delete(&mut self, address: &ObjectId) {
        if self.has(address) {
            self.put(address, &json!({"metadata": {"deletionTimestamp": self.now}}));
        }
    }

    pub fn wait(&mut self, duration: SignedDuration) {
        self.now += duration;
    }

    fn condition_field(&self, kind: &str, field: &str) -> &str {
        let mut conditions = self.cd()["status"]["conditions"].as_array().into_iter().flatten();
        let condition = conditions.find(|condition| condition["type"] == kind);
        condition.and_then(|condition| condition[field].as_str()).unwrap_or_default()
    }

    /// `Status/Reason`, or `/` if the ClusterDeployment has no such condition.
    pub fn condition(&self, kind: &str) -> String {
        format!("{}/{}", self.condition_field(kind, "status"), self.condition_field(kind, "reason"))
    }

    pub fn message(&self, kind: &str) -> &str {
        self.condition_field(kind, "message")
    }

    /// The write that a newly started machine wants, or else its wake-up.
    pub fn plan(&mut self) -> Result<Box<Action>, Option<Timestamp>> {
        // Answering its usual questions beforehand only saves time.
        let mut reads = Reads::default();
        self.asked.iter().for_each(|query| self.answer(query, &mut reads));
        self.plan_with(&mut reads)
    }

    fn plan_with(&mut self, reads: &mut Reads) -> Result<Box<Action>, Option<Timestamp>> {
        let proxy = Proxy { https: "http://proxy.example".into(), ..Proxy::default() };
        loop {
            let settings = Settings {
                hive: &self.settings,
                namespace: "plimsoll",
                proxy: Some(&proxy),
                check_install_config: true,
                pruned: &self.pruned,
            };
            let query = match machine::next(&demo(), reads, settings, self.now).unwrap() {
                Step::Write(action) => return Ok(action),
                Step::Rest { wake } => return Err(wake),
                Step::Read(query) => query,
            };
            self.answer(&query, reads);
            self.asked.insert(query);
            match self.interruption.take() {
                Some((0, happen)) => happen(self),
                later => self.interruption = later.map(|(reads, happen)| (reads - 1, happen)),
            }
        }
    }

    fn answer(&self, query: &Query, reads: &mut Reads) {
        let found = match query {
            Query::Signature(image) => {
                return reads.learn_signature(image.clone(), self.signature.clone());
            }
            Query::Object(address) => {
                assert!(!address.name.is_empty() && !address.name.contains('/'), "{address}");
                self.objects.get(address).cloned().into_iter().collect()
            }
            Query::Labelled(address) => (self.all(address.resource().unwrap()).iter())
                .map(|address| self.get(address).clone())
                .filter(|found| found["metadata"]["labels"][keys::DEPLOYMENT_LABEL] == "demo")
                .collect(),
        };
        reads.learn(query.clone(), found);
    }

    /// Makes the write as the API server would. Says whether it was accepted.
    pub fn apply(&mut self, action: &Action) -> bool {
        let target = &action.target;
        let stored = self.get(target)["metadata"]["resourceVersion"].as_str();
        let is_current = |read: Option<&str>| stored.is_some() && read == stored;
        match &action.verb {
            Verb::Create(body) if stored.is_none() => {
                if target.is(CLUSTER_PROVISIONS) {
                    self.attempts.push(body["spec"]["attempt"].as_i64().unwrap());
                }
                self.put(target, body);
            }
            Verb::Patch(patch) | Verb::PatchStatus(patch)
                if is_current(patch["metadata"]["resourceVersion"].as_str()) =>
            {
                self.put(target, patch);
                self.pruned.notice(target, patch, &self.get(target).clone());
            }
            Verb::Delete(DeleteParams {
                preconditions: Some(read), propagation_policy, ..
            }) if is_current(read.resource_version.as_deref()) => {
                if *propagation_policy == Some(PropagationPolicy::Foreground) {
                    self.put(target, &json!({"metadata": {"finalizers": ["foregroundDeletion"]}}));
                }
                self.delete(target);
            }
            _ => return false,
        }
        self.writes += 1;
        self.events.extend(action.events.iter().cloned());
        true
    }

    /// Runs the machine until it rests, and gives the time until it wants to wake.
    pub fn settle(&mut self) -> Option<SignedDuration> {
        let mut reads = Reads::default();
        for _ in 0..50 {
            match self.plan_with(&mut reads) {
                Ok(action) if self.apply(&action) => reads.forget(&action.target),
                Ok(_) => reads = Reads::default(),
                Err(wake) => return wake.map(|wake| wake.duration_since(self.now)),
            }
        }
        panic!("the machine does not come to rest");
    }
}
