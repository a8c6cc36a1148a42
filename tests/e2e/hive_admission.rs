//! The rules for ClusterDeployments and their releases, behind a real API server.

use std::path::PathBuf;

use axum::extract::Path;
use axum::http::StatusCode;
use serde_json::Value;
use tokio_util::task::AbortOnDropHandle;

use crate::harness::{
    Cluster, Crds, Kubectl, NAMESPACE, Output, assert_mentions, block_on, entries, eventually,
    in_conformance, read, spawn,
};
use crate::support::hive_fixtures::{
    PASSWORD, SIGNED, config_secret, deployment, faulty_install_config, file_url, hanging_store,
    image_set, install_config, keyring, secret, signature, store, trust,
};

const VERIFYING: &str = "releaseVerification: {configMap: trust}";

pub fn hub() -> Cluster {
    let cluster = Cluster::start();
    cluster.install_crds(Crds::Hive);
    cluster
}

fn patch(cluster: &Cluster, yaml: &str) -> Kubectl {
    cluster.kubectl("patch clusterdeployment demo --type=merge --patch").arg(yaml)
}

pub fn try_out(cluster: &Cluster, object: &Value) -> Output {
    cluster.kubectl("apply --dry-run=server").manifest(object).run()
}

/// Waits for a denial, since a changed ConfigMap takes a moment to reach Plimsoll.
#[track_caller]
fn comes_to_deny(cluster: &Cluster, object: &Value, cause: &str) {
    let denial = eventually(
        cause,
        || try_out(cluster, object),
        |output| !output.is_success() && output.stderr.contains(cause),
    );
    assert!(!denial.stderr.contains(PASSWORD), "{denial:#?}");
}

#[track_caller]
fn comes_to_admit(cluster: &Cluster, object: &Value) {
    eventually("it is admitted", || try_out(cluster, object), Output::is_success);
}

fn serve_folder(root: PathBuf) -> (AbortOnDropHandle<std::io::Result<()>>, String) {
    let listener = block_on(tokio::net::TcpListener::bind("127.0.0.1:0")).unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    let file = move |Path(path): Path<String>| {
        std::future::ready(std::fs::read(root.join(path)).map_err(|_| StatusCode::NOT_FOUND))
    };
    let router = axum::Router::new().route("/{*path}", axum::routing::get(file));
    (spawn(axum::serve(listener, router).into_future()), url)
}

#[test]
fn a_wrong_region_and_overlapping_networks_are_refused_together_and_no_secret_leaks() {
    let cluster = hub();
    let plimsoll = cluster.plimsoll("");
    assert_mentions(
        &try_out(&cluster, &deployment("{}")).succeeds().warnings(),
        &["Secret default/config does not exist"],
    );

    cluster.apply(config_secret(&faulty_install_config()));
    let refusal =
        cluster.kubectl("apply").manifest(deployment("{}")).fails_with("platform.aws.region");
    assert_mentions(
        &refusal.stderr,
        &[
            "eu-west-1",
            "networking.clusterNetwork[0].cidr",
            "overlaps machine network 10.128.0.0/16",
        ],
    );

    cluster.apply(config_secret(&format!("apiVersion: v1\npullSecret: {PASSWORD}: x")));
    let unparsed = try_out(&cluster, &deployment("{}")).fails_with("line 2");
    for text in [&refusal.stderr, &unparsed.stderr, &plimsoll.log()] {
        assert!(!text.contains(PASSWORD), "{text}");
    }

    cluster.kubectl("delete secret config").succeeds();
    cluster.apply(secret("config", "config.yaml", &install_config()));
    try_out(&cluster, &deployment("{}")).fails_with("the keys it has: config.yaml");

    cluster.apply(config_secret(&install_config()));
    assert_eq!(cluster.apply(deployment("{}")).warnings(), "");
}

#[test]
fn the_install_config_is_read_again_only_when_platform_or_provisioning_changes() {
    let cluster = hub();
    let _plimsoll = cluster.plimsoll("rules: {cluster-deployment: off}");
    cluster.apply(deployment("{}"));
    cluster.apply(config_secret(&faulty_install_config()));

    patch(&cluster, "spec: {powerState: Running, platform: {aws: {userTags: {}}}}").succeeds();
    patch(&cluster, "spec: {platform: {aws: {region: us-west-2}}}")
        .fails_with("platform.aws.region");
    patch(&cluster, "spec: {provisioning: {releaseImage: other}}").fails_with("overlaps");
    assert_eq!(cluster.kubectl("delete clusterdeployment demo").succeeds().warnings(), "");
}

#[test]
fn a_secret_that_plimsoll_may_not_read_gives_a_warning_that_names_the_remedy() {
    let cluster = hub();
    let _plimsoll = cluster.plimsoll_with("hookNamespaces: []").lacking_rights().start();
    cluster.apply(config_secret(&faulty_install_config()));
    let output = try_out(&cluster, &deployment("{}")).succeeds();
    assert_mentions(&output.warnings(), &["nothing was checked", "hive.namespaces"]);

    cluster.grant("{hookNamespaces: [], hive: {namespaces: [default]}}");
    try_out(&cluster, &deployment("{}")).fails_with("platform.aws.region");
}

#[test]
fn a_cluster_deployment_is_labelled_and_then_guarded_to_its_deletion() {
    const PROTECTED: &str = "hive.openshift.io/protected-delete";
    let cluster = hub();
    let _plimsoll = cluster.plimsoll("");
    let faulty = deployment(
        "{metadata: {annotations: {hive.openshift.io/delete-after: 2d}}, spec: {installed: true}}",
    );
    assert_mentions(
        &try_out(&cluster, &faulty).fails_with("delete-after").stderr,
        &["spec.clusterMetadata"],
    );

    let good = deployment(&format!(
        "metadata: {{finalizers: [example.com/hold], annotations: {{{PROTECTED}: 'true'}}}}"
    ));
    cluster.apply(&good);
    let stored = cluster.get("clusterdeployment demo");
    assert_eq!(stored["metadata"]["labels"]["hive.openshift.io/cluster-platform"], "aws");
    assert_eq!(stored["metadata"]["labels"]["hive.openshift.io/cluster-region"], "us-east-1");
    cluster.apply(&good);
    assert_eq!(cluster.get("clusterdeployment demo"), stored);

    patch(&cluster, "spec: {platform: {aws: {region: us-west-2}}}")
        .fails_with("spec.platform.aws.region");
    patch(&cluster, "spec: {installed: true, clusterMetadata: {clusterID: a, infraID: b, adminKubeconfigSecretRef: {name: c}}}").succeeds();
    patch(&cluster, "spec: {installed: false}").fails_with("spec.installed");

    cluster.kubectl("delete clusterdeployment demo --wait=false").fails_with(PROTECTED);
    cluster.kubectl("delete clusterdeployment --all --wait=false").fails_with(PROTECTED);
    patch(&cluster, &format!("metadata: {{annotations: {{{PROTECTED}: null}}}}")).succeeds();
    cluster.kubectl("delete clusterdeployment demo --wait=false").succeeds();
    patch(&cluster, "metadata: {finalizers: null}\nspec: {installed: false}").succeeds();
    assert!(!cluster.exists("clusterdeployment demo"));
}

#[test]
fn only_a_release_that_the_current_config_map_trusts_is_admitted() {
    let cluster = hub();
    cluster.apply(image_set("example.com/release:1"));
    let plimsoll = cluster.plimsoll(VERIFYING);
    let signed = image_set(SIGNED);
    comes_to_deny(
        &cluster,
        &signed,
        "ConfigMap plimsoll-system/trust is unusable: it does not exist",
    );

    let on_disk = store(&cluster.sandbox, SIGNED, &signature("build"));
    let (_server, over_http) = serve_folder(cluster.sandbox.path("store"));
    cluster.apply(trust(NAMESPACE, &keyring("build"), &over_http));
    try_out(&cluster, &deployment("{}"))
        .fails_with("ClusterImageSet release: only an image named by digest");
    cluster.kubectl("label clusterimageset release visible=false").succeeds();
    cluster.apply(&signed);
    try_out(&cluster, &deployment("{}")).succeeds();

    let other = SIGNED.replace('1', "2");
    store(&cluster.sandbox, &other, &signature("build"));
    comes_to_deny(&cluster, &image_set(&other), "is for another digest");

    // The verdict is remembered for as long as the ConfigMap stays as it is, and no longer.
    store(&cluster.sandbox, SIGNED, &signature("audit"));
    try_out(&cluster, &deployment("{}")).succeeds();
    cluster.apply(trust(NAMESPACE, &keyring("build"), &on_disk));
    comes_to_deny(&cluster, &deployment("{}"), "which is in no keyring");

    let mut altered = signature("uncompressed");
    let at = memchr::memmem::find(&altered, b"release:1").unwrap();
    altered[at] = b'R';
    for (blob, cause) in [
        (altered, "changed after signing"),
        (vec![0; 1 << 20], "is over 50 KiB"),
        (signature("overcompressed"), "decompresses to over 50 KiB"),
    ] {
        store(&cluster.sandbox, SIGNED, &blob);
        try_out(&cluster, &deployment("{}")).fails_with(cause);
    }

    let (_listener, hanging) = hanging_store();
    cluster.apply(trust(NAMESPACE, &keyring("build"), &hanging));
    comes_to_deny(&cluster, &deployment("{}"), "store-ours: no answer in time");
    cluster.apply(trust(NAMESPACE, "not a key", &on_disk));
    comes_to_deny(
        &cluster,
        &deployment("{}"),
        "verifier-public-key-ours is not an OpenPGP public keyring",
    );

    store(&cluster.sandbox, SIGNED, &signature("build"));
    cluster.apply(trust(NAMESPACE, &keyring("build"), &on_disk));
    comes_to_admit(&cluster, &deployment("{}"));
    cluster
        .run_plimsoll(&format!(
            "verify-release --namespace {NAMESPACE} --config-map trust {SIGNED}"
        ))
        .succeeds();
    cluster.kubectl(&format!("delete configmap trust -n {NAMESPACE}")).succeeds();
    comes_to_deny(&cluster, &deployment("{}"), "it does not exist");
    assert!(!plimsoll.log().contains(PASSWORD));
}

#[test]
fn while_plimsoll_is_down_new_releases_wait_only_if_they_are_verified() {
    let cluster = hub();
    let mut plimsoll = cluster.plimsoll("");
    plimsoll.kill();
    cluster.apply(deployment("{}"));
    cluster.apply(image_set("example.com/release:1"));

    plimsoll.set_config(VERIFYING);
    plimsoll.register();
    try_out(&cluster, &deployment("metadata: {name: second}")).fails_with("failed calling webhook");
    try_out(&cluster, &image_set(SIGNED)).fails_with("failed calling webhook");
    patch(&cluster, "spec: {powerState: Hibernating}").succeeds();
    cluster.kubectl("delete clusterdeployment demo").succeeds();
}

#[test]
#[ignore = "needs PLIMSOLL_CONFORMANCE_DIR"]
fn conformance_real_cluster_deployments_and_a_real_red_hat_signature_are_admitted() {
    let cluster = hub();
    let _plimsoll = cluster.plimsoll(VERIFYING);
    let data = in_conformance("data/release-signatures");
    let image = "quay.io/openshift-release-dev/ocp-release@sha256:e3f12513a4b22a2d7c0e7c9207f52128113758d9d68c7d06b11a0ac7672966f7";
    let (_server, over_http) = serve_folder(data.join("store"));
    for store in [file_url(&data.join("store")), over_http] {
        cluster.apply(trust(NAMESPACE, &read(data.join("keyrings/simple.txt")), &store));
        comes_to_deny(&cluster, &image_set(image), "which is in no keyring");
        cluster.apply(trust(NAMESPACE, &read(data.join("keyrings/redhat.txt")), &store));
        comes_to_admit(&cluster, &image_set(image));
    }

    for path in entries(in_conformance("data/cluster-deployments")) {
        let mut object = crate::harness::documents(&read(path)).remove(0);
        object["metadata"]["namespace"] = "default".into();
        if let Some(provisioning) = object["spec"].get_mut("provisioning") {
            provisioning["releaseImage"] = image.into();
        }
        try_out(&cluster, &object).succeeds();
    }
}
