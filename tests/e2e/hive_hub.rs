//! Platforms' blocks, pools, twins and late Secrets, behind a real API server.

use std::time::Duration;

use serde_json::{Value, json};

use crate::harness::{Cluster, assert_mentions, documents, elements, eventually};
use crate::hive_admission::{hub, try_out};
use crate::support::hive_fixtures::{
    PASSWORD, config_secret, deployment, faulty_install_config, install_config,
    platform_install_config,
};

const ON_VSPHERE: &str = "spec: {clusterName: ledger, baseDomain: example.org, platform: {aws: null, \
    vsphere: {vCenter: vcenter.example.org, credentialsSecretRef: {name: a}, certificatesSecretRef: {name: b}}}}";
const POOLS: &str = "
apiVersion: hive.openshift.io/v1
kind: ClusterPool
metadata: {name: spare}
spec:
  size: 1
  baseDomain: example.com
  imageSetRef: {name: release}
  installConfigSecretTemplateRef: {name: config}
  platform: {aws: {region: us-east-1, credentialsSecretRef: {name: cloud}}}
---
apiVersion: hive.openshift.io/v1
kind: MachinePool
metadata: {name: demo-infra}
spec:
  clusterDeploymentRef: {name: demo}
  name: infra
  platform: {gcp: {type: n2-standard-4}}
";

#[test]
fn three_mistakes_in_failure_domains_are_refused_together_each_with_its_path_and_remedy() {
    let cluster = hub();
    let plimsoll = cluster.plimsoll("");
    let mut config = platform_install_config("vsphere");
    cluster.apply(config_secret(&config.to_string()));
    assert_eq!(try_out(&cluster, &deployment(ON_VSPHERE)).succeeds().warnings(), "");

    let domains = &mut config["platform"]["vsphere"]["failureDomains"];
    domains[0]["topology"]["datastore"] = "/bergen/datastore/flash".into();
    domains[1]["server"] = "vcentre.example.org".into();
    domains[1]["topology"]["networks"] = json!([]);
    cluster.apply(config_secret(&config.to_string()));
    let refusal =
        cluster.kubectl("apply").manifest(deployment(ON_VSPHERE)).fails_with("install-config");
    assert_mentions(
        &refusal.stderr,
        &[
            "platform.vsphere.failureDomains[0].topology.datastore: is not under \"/oslo/datastore/\"; give its whole path",
            "platform.vsphere.failureDomains[1].server: \"vcentre.example.org\" is not in platform.vsphere.vcenters; add it there, or use \"vcenter.example.org\"",
            "platform.vsphere.failureDomains[1].topology.networks: is required: name the machines' port group",
        ],
    );
    assert!(!(refusal.stderr + &plimsoll.log()).contains(PASSWORD));
}

#[test]
fn pools_are_checked_and_a_twin_is_warned_of_until_the_first_is_gone() {
    let cluster = hub();
    let _plimsoll = cluster.plimsoll("");
    let [cluster_pool, machine_pool] = <[Value; 2]>::try_from(documents(POOLS)).unwrap();
    cluster.apply(config_secret(&faulty_install_config()));
    try_out(&cluster, &cluster_pool).fails_with("overlaps machine network");
    cluster.apply(config_secret(&install_config()));
    assert_eq!(cluster.apply(cluster_pool).warnings(), "");

    cluster.apply(machine_pool);
    let patch =
        |yaml| cluster.kubectl("patch machinepool demo-infra --type=merge --patch").arg(yaml);
    patch("spec: {replicas: 2}").succeeds();
    patch("spec: {autoscaling: {minReplicas: 1, maxReplicas: 2}}")
        .fails_with("spec.replicas: cannot go with autoscaling");
    patch("spec: {platform: {gcp: {type: e2-medium}}}").fails_with("gcp.type: cannot be changed");

    cluster.apply(deployment("{}"));
    let twin = deployment("metadata: {name: twin}");
    let warnings = || try_out(&cluster, &twin).succeeds().warnings();
    eventually("the twin is noticed", warnings, |it| {
        it.contains("domain of ClusterDeployment demo")
    });
    cluster.kubectl("delete clusterdeployment demo").succeeds();
    eventually("the name is free", warnings, String::is_empty);
}

fn complaints(cluster: &Cluster) -> Vec<Value> {
    let events = cluster.fetch("/api/v1/namespaces/default/events");
    let events = elements(&events["items"]).iter();
    events.filter(|event| event["reason"] == "InstallConfigInvalid").cloned().collect()
}

#[test]
fn a_bad_secret_that_comes_after_its_cluster_puts_one_event_on_it_at_the_next_audit() {
    let cluster = hub();
    let _plimsoll = cluster.plimsoll("{mode: warn, audit: {intervalSeconds: 1}}");
    cluster.apply(deployment("{}"));
    cluster.apply(config_secret(&faulty_install_config()));

    let events =
        eventually("the audit has seen it", || complaints(&cluster), |all| !all.is_empty());
    let uid = &cluster.get("clusterdeployment demo")["metadata"]["uid"];
    assert_eq!((&events[0]["involvedObject"]["uid"], &events[0]["type"]), (uid, &json!("Warning")));
    let note = events[0]["message"].as_str().unwrap();
    assert_mentions(note, &["platform.aws.region", "overlaps machine network"]);
    assert!(!note.contains(PASSWORD), "{note}");
    cluster.assert_plimsoll_rests(Duration::from_secs(3));
    assert_eq!(complaints(&cluster).len(), 1);
}
