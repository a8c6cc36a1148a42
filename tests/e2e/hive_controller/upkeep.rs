//! Installed clusters.

use std::time::Duration;

use jiff::SignedDuration;
use serde_json::{Value, json};

use super::hub::{CONFIG, Hub, INSTALLED, ago, yaml};
use crate::harness::{eventually, wait_until};

const DAY: SignedDuration = SignedDuration::from_hours(24);
const LONG: &str = "production-openshift-cluster-us-east-1-payments-team-blue";

#[test]
fn the_install_logs_claim_goes_unless_it_holds_the_logs_of_a_recent_failure() {
    let hub = Hub::start();
    let a = |count| "a".repeat(count);
    let create = |name: &str, claim: &str, restarts: u8, installed: Option<SignedDuration>| {
        hub.deploy(name, &[INSTALLED]);
        let status = json!({"installRestarts": restarts, "installedTimestamp": installed.map(ago)});
        hub.set_status(&format!("clusterdeployments/{name}"), &status);
        let spec = "{accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}";
        let labels = json!({"hive.openshift.io/cluster-deployment-name": name});
        let claim = json!({"metadata": {"name": claim, "labels": labels}, "spec": yaml(spec)});
        hub.create("persistentvolumeclaims", &claim);
    };
    create("mycluster", "mycluster-install-logs", 0, Some(DAY));
    create(&a(50), &(a(50) + "-install-logs"), 1, None);
    create(&a(51), &(a(41) + "-3f3248b2-install-logs"), 1, Some(DAY * 8));
    create(LONG, "production-openshift-cluster-us-east-1-pa-158e9dda-install-logs", 0, None);
    create("recent", "recent-install-logs", 1, Some(DAY * 6));
    create("due", "due-install-logs", 1, Some(DAY * 7 - SignedDuration::from_secs(8)));
    let _plimsoll = hub.cluster.plimsoll(CONFIG);

    // Nothing here takes the protection finalizer off a deleted claim.
    let kept = || {
        let claims = hub.list("persistentvolumeclaims").into_iter();
        let kept = claims.filter(|claim| claim["metadata"]["deletionTimestamp"].is_null());
        kept.map(|mut claim| claim["metadata"]["name"].take()).collect::<Vec<Value>>()
    };
    hub.await_condition("recent", "Provisioned", "True/Provisioned");
    eventually("one claim is left", kept, |names| *names == ["recent-install-logs"]);
    hub.await_quiet();
    assert_eq!(kept(), ["recent-install-logs"]);
}

#[test]
fn objects_that_only_have_the_right_names_are_neither_deleted_nor_adopted() {
    let hub = Hub::start();
    let claim = "{metadata: {name: demo-install-logs}, \
                 spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}";
    hub.create("persistentvolumeclaims", &yaml(claim));
    hub.create("secrets", &yaml("{metadata: {name: admin}, stringData: {password: hunter2}}"));
    let unrelated =
        || [hub.get("persistentvolumeclaims/demo-install-logs"), hub.get("secrets/admin")];
    let before = unrelated();
    let _plimsoll = hub.cluster.plimsoll(CONFIG);
    hub.deploy("demo", &[INSTALLED]);
    wait_until("it is adopted", || {
        hub.deployment("demo")["status"]["installedTimestamp"].is_string()
    });
    assert_eq!(unrelated(), before);
}

#[test]
fn a_long_name_gets_the_merged_pull_secret_that_hive_would_give_it() {
    let hub = Hub::start();
    let _plimsoll = hub.cluster.plimsoll(CONFIG);
    hub.deploy(LONG, &[]);
    let merged = "secrets/production-openshift-cluster-us-eas-158e9dda-merged-pull-secret";
    assert_eq!(hub.await_object(merged)["data"], hub.get("secrets/pull")["data"]);
}

#[test]
fn an_adopted_cluster_is_completed_once_and_a_restart_writes_nothing() {
    let hub = Hub::start();
    let kubeconfig = "{current-context: a, contexts: [{name: a, context: {cluster: b}}], \
                      clusters: [{name: b, cluster: {server: 'https://api.demo.example.com'}}]}";
    let admin = json!({"metadata": {"name": "admin"}, "stringData": {"kubeconfig": kubeconfig}});
    hub.create("secrets", &admin);
    let mut plimsoll = hub.cluster.plimsoll(CONFIG);
    hub.deploy("demo", &[INSTALLED, "spec: {clusterMetadata: {platform: null}}"]);

    let complete = |deployment: &Value| deployment["status"]["installedTimestamp"].is_string();
    let deployment = eventually("it is complete", || hub.deployment("demo"), complete);
    assert_eq!(deployment["status"]["apiURL"], "https://api.demo.example.com");
    assert_eq!(deployment["metadata"]["labels"]["hive.openshift.io/cluster-region"], "us-east-1");
    assert_eq!(deployment["spec"]["clusterMetadata"]["platform"]["aws"]["hostedZoneRole"], "");
    let admin = hub.get("secrets/admin");
    assert_eq!(admin["data"]["raw-kubeconfig"], admin["data"]["kubeconfig"]);
    assert_eq!(admin["metadata"]["ownerReferences"][0]["uid"], deployment["metadata"]["uid"]);

    plimsoll.kill();
    hub.end_leadership();
    let reads = || {
        let requests = hub.cluster.requests_by_plimsoll().into_iter();
        requests.filter(|request| request.object_ref.name == "admin").count()
    };
    let (reads_before, writes) = (reads(), hub.cluster.writes_by_plimsoll());
    plimsoll.restart();
    wait_until("it looks again", || reads() > reads_before);
    hub.cluster.assert_plimsoll_rests(Duration::from_secs(2));
    assert_eq!(hub.cluster.writes_by_plimsoll(), writes);
}
