//! The upkeep of an installed cluster.

use base64::prelude::{BASE64_STANDARD, Engine};
use jiff::SignedDuration;
use serde_json::json;

use super::hub::{Hub, at, demo, parse};
use crate::hive::api::keys;
use crate::model::resource::{CLAIMS, CLUSTER_PROVISIONS, CLUSTER_SYNCS, SECRETS};

const DAY: SignedDuration = SignedDuration::from_hours(24);

#[test]
fn an_adopted_cluster_gets_its_status_and_metadata_and_then_no_more_writes() {
    let mut hub = Hub::adopted("{}");
    assert_eq!(hub.condition("Provisioned"), "True/Provisioned");
    assert_eq!(hub.cd()["status"]["installedTimestamp"], hub.cd()["metadata"]["creationTimestamp"]);
    let metadata = &hub.cd()["spec"]["clusterMetadata"];
    assert_eq!(metadata["platform"], json!({"aws": {"hostedZoneRole": ""}}));
    assert_eq!(metadata["metadataJSONSecretRef"]["name"], "demo-metadata-json");
    let document = parse(&hub.secret("demo-metadata-json", keys::METADATA_KEY));
    assert_eq!(document["aws"]["identifier"][0], json!({"kubernetes.io/cluster/infra": "owned"}));

    let writes = hub.writes;
    hub.wait(DAY * 30);
    assert_eq!(hub.settle(), None);
    assert_eq!((hub.writes, hub.attempts.len()), (writes, 0));
}

#[test]
fn sync_set_failed_follows_the_cluster_sync() {
    let mut hub = Hub::adopted("{}");
    let sync = at(CLUSTER_SYNCS, "demo");
    assert_eq!(hub.condition("SyncSetFailed"), "True/MissingClusterSync");
    hub.annotate(keys::SYNC_SET_PAUSE, Some("true"));
    hub.settle();
    assert_eq!(hub.condition("SyncSetFailed"), "True/SyncSetPaused");
    hub.report(&sync, &[("Failed", "Failure")]);
    hub.settle();
    assert_eq!(hub.condition("SyncSetFailed"), "True/SyncSetApplyFailure");
    hub.report(&sync, &[]);
    hub.settle();
    assert_eq!(hub.condition("SyncSetFailed"), "False/SyncSetApplySuccess");
}

#[test]
fn the_admin_kubeconfig_gains_an_owner_and_the_extra_authority_once() {
    let original = "
current-context: admin
contexts: [{name: admin, context: {cluster: b}}]
clusters:
- {name: a, cluster: {server: 'https://a.example'}}
- {name: b, cluster: {server: 'https://b.example:6443', certificate-authority-data: T1dOCg==}}
";
    let mut hub = Hub::adopted("{}");
    let admin = at(SECRETS, "admin");
    hub.put_secret(&admin, "kubeconfig", original);
    hub.put(&admin, &parse("metadata: {ownerReferences: [{uid: provision, controller: true}]}"));
    hub.settings.additional_ca = Some("EXTRA".into());
    hub.settle();
    hub.settle();

    assert_eq!(hub.cd()["status"]["apiURL"], "https://b.example:6443");
    assert_eq!(hub.secret("admin", "raw-kubeconfig"), original);
    let clusters = &parse(&hub.secret("admin", "kubeconfig"))["clusters"];
    let trusted = clusters[1]["cluster"]["certificate-authority-data"].as_str().unwrap();
    assert_eq!(BASE64_STANDARD.decode(trusted).unwrap(), b"OWN\nEXTRA");
    assert_eq!(clusters[0]["cluster"], json!({"server": "https://a.example"}));
    let metadata = &hub.get(&admin)["metadata"];
    assert_eq!(metadata["labels"][keys::DEPLOYMENT_LABEL], "demo");
    assert_eq!(metadata["ownerReferences"][1]["name"], "demo");
    assert!(metadata["ownerReferences"][1]["controller"].is_null());
}

#[test]
fn with_no_authority_of_its_own_plimsoll_keeps_those_that_hive_added() {
    let trusting = |ca| format!("clusters: [{{cluster: {{certificate-authority-data: {ca}}}}}]");
    let mut hub = Hub::adopted("{}");
    hub.put_secret(&at(SECRETS, "admin"), "raw-kubeconfig", &trusting("T1dOCg=="));
    hub.put_secret(&at(SECRETS, "admin"), "kubeconfig", &trusting("T1dOCkhJVkUK"));
    hub.settle();
    assert_eq!(hub.secret("admin", "kubeconfig"), trusting("T1dOCkhJVkUK"));
}

#[test]
fn a_secret_is_adopted_only_if_it_is_labelled_or_holds_what_it_is_said_to() {
    let kubeconfig = "clusters: [{cluster: {server: 'https://a.example'}}]";
    for (reference, entry, value, label, is_adopted) in [
        ("adminKubeconfigSecretRef", "kubeconfig", kubeconfig, None, true),
        ("adminKubeconfigSecretRef", "kubeconfig", "hunter2", None, false),
        ("adminKubeconfigSecretRef", "password", "hunter2", None, false),
        ("adminKubeconfigSecretRef", "password", "hunter2", Some("other"), false),
        ("adminPasswordSecretRef", "username", "kubeadmin", None, true),
        ("adminPasswordSecretRef", "username", "postgres", None, false),
        ("adminPasswordSecretRef", "username", "root", Some("demo"), true),
    ] {
        let mut hub =
            Hub::adopted(&format!("spec: {{clusterMetadata: {{{reference}: {{name: it}}}}}}"));
        let secret = at(SECRETS, "it");
        hub.put_secret(&secret, entry, value);
        hub.put(&secret, &json!({"metadata": {"labels": {keys::DEPLOYMENT_LABEL: label}}}));
        let before = hub.get(&secret).clone();
        hub.settle();
        let after = hub.get(&secret);
        assert_eq!(after["metadata"]["ownerReferences"].is_array(), is_adopted, "{before}");
        assert_eq!(*after != before, is_adopted, "{before}");
    }
}

#[test]
fn a_users_secret_with_the_name_of_a_derived_one_is_neither_written_nor_adopted() {
    for (name, provisioned, requirements) in [
        ("demo-merged-pull-secret", "Unknown/Initialized", "False/PullSecretNotAvailable"),
        ("demo-metadata-json", "True/Provisioned", "True/AllRequirementsMet"),
    ] {
        let mut hub = Hub::with("{}");
        hub.put_secret(&at(SECRETS, name), "password", "hunter2");
        let before = hub.get(&at(SECRETS, name)).clone();
        hub.play(0);
        assert_eq!(*hub.get(&at(SECRETS, name)), before);
        assert_eq!(hub.condition("Provisioned"), provisioned);
        assert_eq!(hub.condition("RequirementsMet"), requirements);
    }
}

#[test]
fn a_cluster_lives_its_whole_life_without_the_fields_that_older_crds_prune() {
    let mut hub = Hub::with("{}");
    hub.unserved = &[
        "/spec/clusterMetadata/metadataJSONSecretRef",
        "/spec/clusterMetadata/platform",
        "/status/installStartedTimestamp",
    ];
    hub.play(0);
    assert_eq!(hub.cd()["spec"]["installed"], true);
    assert!(hub.cd()["spec"]["clusterMetadata"]["platform"].is_null());
    let writes = hub.writes;
    hub.settle();
    assert_eq!((hub.writes, hub.cloud.len()), (writes, 1));

    hub.delete(&demo());
    hub.play(0);
    assert!(!hub.has(&demo()) && hub.cloud.is_empty());
}

#[test]
fn failed_provisions_go_after_seven_days_on_a_timer() {
    let mut hub = Hub::with("{}");
    let back_off = hub.play(1).unwrap();
    hub.wait(back_off);
    assert_eq!(hub.play(1), Some(DAY * 7 - back_off));
    assert_eq!(hub.all(CLUSTER_PROVISIONS).len(), 2);
    hub.wait(DAY * 30);
    assert_eq!(hub.settle(), None);
    assert_eq!(hub.all(CLUSTER_PROVISIONS), [hub.current()]);
}

#[test]
fn the_install_logs_claim_stays_for_seven_days_and_only_after_a_failure() {
    let claim = at(CLAIMS, "demo-install-logs");
    for (patch, restarts, days_ago, wake_in_days, stays) in [
        ("{}", 0, Some(1), None, false),
        ("{}", 1, None, None, false),
        ("{}", 1, Some(8), None, false),
        ("{}", 1, Some(5), Some(2), true),
        ("spec: {provisioning: null}", 0, Some(8), None, true),
        ("spec: {installed: false}", 0, Some(8), None, true),
    ] {
        let mut hub = Hub::adopted(patch);
        let installed = days_ago.map(|days| hub.now - DAY * days);
        let status = json!({"installRestarts": restarts, "installedTimestamp": installed});
        hub.put(&demo(), &json!({"status": status}));
        hub.put(&claim, &json!({"metadata": {"labels": {keys::DEPLOYMENT_LABEL: "demo"}}}));
        assert_eq!(hub.settle(), wake_in_days.map(|days| DAY * days));
        assert_eq!(hub.has(&claim), stays, "{patch} {status}");
    }
}

#[test]
fn a_claim_that_is_terminating_or_is_not_the_clusters_is_left_alone() {
    let claim = at(CLAIMS, "demo-install-logs");
    for metadata in [
        "metadata: {labels: {hive.openshift.io/cluster-deployment-name: demo}, \
         finalizers: [in-use], deletionTimestamp: '2030-01-01T00:00:00Z'}",
        "metadata: {}",
        "metadata: {labels: {hive.openshift.io/cluster-deployment-name: other}}",
        "metadata: {ownerReferences: [{kind: StatefulSet, uid: other, controller: true}]}",
    ] {
        let mut hub = Hub::adopted("{}");
        hub.put(&claim, &parse(metadata));
        let writes = hub.writes;
        hub.settle();
        assert_eq!(hub.writes, writes, "{metadata}");
    }
}

#[test]
fn old_vsphere_fields_become_a_failure_domain() {
    let hub = Hub::adopted(
        "spec: {platform: {aws: null, vsphere: {vCenter: vc, datacenter: dc, cluster: compute, \
         defaultDatastore: /dc/datastore/fast, network: lan}}}",
    );
    let infrastructure = &hub.cd()["spec"]["platform"]["vsphere"]["infrastructure"];
    assert_eq!(infrastructure["vcenters"][0]["server"], "vc");
    let topology = "{datacenter: dc, computeCluster: /dc/host/compute, \
                    datastore: /dc/datastore/fast, networks: [lan]}";
    assert_eq!(infrastructure["failureDomains"][0]["topology"], parse(topology));
}

#[test]
fn a_secret_of_the_user_is_not_overwritten_by_the_image_pull_secret() {
    let mut hub = Hub::adopted("{}");
    hub.settings.image_pull_secret = Some("pull".into());
    hub.put_secret(&SECRETS.at("plimsoll", "pull"), keys::PULL_SECRET_KEY, "{}");
    let writes = hub.writes;
    hub.settle();
    assert_eq!(hub.writes, writes);
}
