//! A driver's whole life, with Plimsoll killed after each write and before it sees the reply.
//!
//! The life is: an install, an upgrade that prunes an object and replaces the default class, and
//! removal. Each process lives for one write, so every write is planned from the API server alone.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::*;
use crate::harness::{Call, Proxy};

const LEADER: &str =
    "/apis/coordination.k8s.io/v1/namespaces/plimsoll-system/leases/plimsoll-leader";
/// Far more than a stage needs. A Plimsoll that repeats a write on each start would never finish.
const MOST_WRITES: usize = 40;

/// Every kind that the life touches.
const LISTS: [&str; 10] = [
    "/api/v1/configmaps",
    "/api/v1/namespaces",
    "/api/v1/serviceaccounts",
    "/apis/apps/v1/daemonsets",
    "/apis/apps/v1/deployments",
    "/apis/plimsoll.dev/v1alpha1/manageddrivers",
    "/apis/rbac.authorization.k8s.io/v1/clusterrolebindings",
    "/apis/rbac.authorization.k8s.io/v1/clusterroles",
    "/apis/storage.k8s.io/v1/csidrivers",
    "/apis/storage.k8s.io/v1/storageclasses",
];

/// Objects by `KIND NAME`. Names do not repeat across namespaces, among those that the life makes.
type Objects = BTreeMap<String, Value>;

#[test]
fn killing_plimsoll_after_every_write_changes_the_end_of_no_stage_and_orphans_nothing() {
    let undisturbed = live(run_undisturbed);
    let [installed, upgraded, removed] = &undisturbed;
    assert!(
        installed.contains_key("ConfigMap legacy") && !upgraded.contains_key("ConfigMap legacy")
    );
    let class = &upgraded["StorageClass example-standard"];
    assert_eq!(class["parameters"]["tier"], "fast");
    assert_eq!(
        class["metadata"]["annotations"]["storageclass.kubernetes.io/is-default-class"],
        "true"
    );
    assert_eq!(class["metadata"]["annotations"]["plimsoll.dev/replaces"], "the first class");
    assert_eq!(class["mountOptions"], json!(["noatime"]));
    assert_eq!(upgraded["Deployment controller"]["metadata"]["generation"], 2);
    assert_eq!(removed.keys().collect::<Vec<_>>(), ["Namespace example-csi"]);

    let interrupted = live(run_interrupted);
    for (stage, (got, wanted)) in
        ["install", "upgrade", "removal"].into_iter().zip(interrupted.iter().zip(&undisturbed))
    {
        let difference = json_patch::diff(&json!(wanted), &json!(got));
        assert!(difference.is_empty(), "the interrupted {stage} ends otherwise: {difference:#}");
    }
}

/// Plays the life in a cluster of its own, and returns what there is at the end of each stage.
/// `run` makes a user's change, and returns once Plimsoll has carried it out.
fn live(run: fn(&mut Life, &dyn Fn())) -> [Objects; 3] {
    let cluster = Cluster::start();
    add_assets(
        &cluster,
        "first",
        Some("{apiVersion: v1, kind: ConfigMap, metadata: {name: legacy}}"),
    );
    add_assets(&cluster, "second", None);
    let proxy = cluster.proxy();
    let plimsoll = cluster.plimsoll_with(CONFIG).env("KUBECONFIG", proxy.kubeconfig()).start();
    let mut life = Life { cluster: &cluster, plimsoll, proxy: &proxy, earlier: objects(&cluster) };

    let mut driver = documents(&example("driver.yaml")).remove(0);
    driver["spec"]["assetsConfigMap"] = "first".into();
    run(&mut life, &|| drop(cluster.kubectl("create").manifest(&driver).succeeds()));
    let installed = life.made();

    let theirs = json!({"metadata": {"labels": {"team": "blue"}}, "mountOptions": ["noatime"]});
    let first_class = patch(&cluster, CLASS, &theirs);
    let upgrade = json!({"spec": {
        "assetsConfigMap": "second",
        // No controller manager runs here, so no rollout would finish.
        "upgradeStrategy": "AllAtOnce",
        "variables": {"DRIVER_IMAGE": "registry.example.com/csi/driver:v2.0.0"},
        "storageClassParameters": {"tier": "fast"},
    }});
    run(&mut life, &|| drop(patch(&cluster, RESOURCE, &upgrade)));
    let upgraded = json!(life.made()).to_string().replace(uid(&first_class), "the first class");

    run(&mut life, &|| delete(&cluster, RESOURCE));
    [installed, serde_json::from_str(&upgraded).unwrap(), life.made()]
}

fn run_undisturbed(life: &mut Life, change: &dyn Fn()) {
    change();
    let driver = wait_for(life.cluster, RESOURCE, "the change is carried out", |driver| {
        driver["status"]["observedGeneration"] == driver["metadata"]["generation"]
    });
    if !driver.is_null() {
        resync(life.cluster, &life.plimsoll, RESOURCE);
        patch(life.cluster, RESOURCE, &json!({"metadata": {"annotations": null}}));
    }
}

fn run_interrupted(life: &mut Life, change: &dyn Fn()) {
    let proxy = life.proxy;
    let earlier = proxy.dropped().len();
    life.plimsoll.kill();
    change();
    while life.restart_for_one_write() {
        life.plimsoll.kill();
        let writes = proxy.dropped().split_off(earlier);
        assert!(writes.len() < MOST_WRITES, "the stage never ends: {writes:#?}");
        life.assert_nothing_could_be_lost(&writes);
    }
    proxy.heal();
    let writes = proxy.calls().into_iter().filter(is_engines_write);
    assert_eq!(writes.count(), proxy.dropped().len(), "Plimsoll saw the reply to no write");
    assert!(proxy.dropped().len() > earlier, "the stage was interrupted");
}

struct Life<'a> {
    cluster: &'a Cluster,
    plimsoll: Plimsoll<'a>,
    proxy: &'a Proxy,
    /// What there was before the driver.
    earlier: Objects,
}

impl Life<'_> {
    /// Returns when a write has landed, or with false when there is none left to make.
    fn restart_for_one_write(&mut self) -> bool {
        if find(self.cluster, RESOURCE).is_null() {
            return false;
        }
        let earlier = self.proxy.dropped().len();
        // So that the new process need not wait for the old one's lease to lapse.
        if !find(self.cluster, LEADER).is_null() {
            delete(self.cluster, LEADER);
        }
        self.proxy.drop_reply_to(is_engines_write);
        self.plimsoll.restart();

        let has_written = || self.proxy.dropped().len() > earlier;
        // A pass that writes never ends, as it gets no reply.
        let labels = [("controller", "drivers"), ("result", "ok")];
        let rests = || self.plimsoll.metric("plimsoll_reconciles_total", &labels) > 0;
        wait_until("Plimsoll writes or rests", || has_written() || rests());
        has_written()
    }

    /// Were the driver deleted now, removal would find every object. And the class, with what its
    /// user set, is in the cluster or in the status until it is removed.
    #[track_caller]
    fn assert_nothing_could_be_lost(&self, writes: &[Call]) {
        let mut made = self.made();
        let driver = made.remove(&format!("ManagedDriver {DRIVER}")).unwrap_or_default();
        made.remove("Namespace example-csi");
        let listed: Vec<_> = elements(&driver["status"]["objects"])
            .iter()
            .map(|id| format!("{} {}", text(&id["kind"]), text(&id["name"])))
            .collect();
        for name in made.keys() {
            assert!(listed.contains(name), "{name} is in no status after {writes:#?}");
            assert_eq!(driver["metadata"]["finalizers"], json!(["plimsoll.dev/driver"]));
        }

        let is_upgrading = driver["spec"]["assetsConfigMap"] == "second"
            && driver["metadata"]["deletionTimestamp"].is_null();
        if is_upgrading {
            let labels = made.get("StorageClass example-standard").map_or(
                &driver["status"]["replacing"][0]["labels"],
                |it| &it["metadata"]["labels"],
            );
            assert_eq!(labels["team"], "blue", "after {writes:#?}");
        }
    }

    /// The objects that have come since the life began, whatever their labels.
    fn made(&self) -> Objects {
        let mut made = objects(self.cluster);
        made.retain(|name, _| !self.earlier.contains_key(name));
        made.values_mut().for_each(forget_when);
        made
    }
}

/// Events are sent in the background, and Leases are written by the election and the webhook.
fn is_engines_write(call: &Call) -> bool {
    call.is_write() && !call.uri.contains("/events") && !call.uri.contains("/leases")
}

/// The example's assets, and perhaps one more.
fn add_assets(cluster: &Cluster, name: &str, extra: Option<&str>) {
    let files = entries(in_repository("examples/drivers/assets"));
    let files = files.iter().map(|file| file.file_name().unwrap().to_str().unwrap());
    let assets = files.map(|file| (file, example(&format!("assets/{file}"))));
    let data: Value = assets.chain(extra.map(|it| ("extra.yaml", it.to_owned()))).collect();
    let path = format!("/api/v1/namespaces/{NAMESPACE}/configmaps");
    cluster
        .request(Method::POST, &path, &json!({"metadata": {"name": name}, "data": data}))
        .unwrap();
}

fn objects(cluster: &Cluster) -> Objects {
    let mut objects = Objects::new();
    for list in LISTS.map(|path| cluster.fetch(path)) {
        let kind = text(&list["kind"]).trim_end_matches("List");
        for object in elements(&list["items"]) {
            objects.insert(format!("{kind} {}", text(&object["metadata"]["name"])), object.clone());
        }
    }
    objects
}

/// Takes out what differs between any two runs. Generations stay, as they count rollouts.
fn forget_when(object: &mut Value) {
    for field in ["uid", "resourceVersion", "creationTimestamp"] {
        object["metadata"][field].take();
    }
    if let Some(managers) = object["metadata"]["managedFields"].as_array_mut() {
        for manager in managers.iter_mut() {
            manager["time"].take();
        }
        managers.sort_by_key(Value::to_string);
    }
    let conditions = object.pointer_mut("/status/conditions").and_then(Value::as_array_mut);
    for condition in conditions.into_iter().flatten() {
        condition["lastTransitionTime"].take();
    }
}
