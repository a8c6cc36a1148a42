//! `plimsoll render`, and the driver rules under `plimsoll check`.

use serde_json::{Value, json};

use crate::support::{
    Output, Sandbox, assert_mentions, documents, fixture, in_repository, plimsoll_command, read,
    run, stream,
};

const EXAMPLE: &str = "render examples/drivers/driver.yaml --assets examples/drivers/assets";

pub fn plimsoll(words: &str, input: &str) -> Output {
    run(plimsoll_command().current_dir(in_repository("")).args(words.split_whitespace()), input)
}

pub fn names(output: &Output) -> Vec<String> {
    let name = |object: &Value| {
        format!(
            "{} {}",
            object["kind"].as_str().unwrap(),
            object["metadata"]["name"].as_str().unwrap()
        )
    };
    documents(&output.stdout).iter().map(name).collect()
}

/// A ManagedDriver with one asset, as `kubectl create configmap --dry-run` would give it.
fn driver_with(asset: &str) -> String {
    stream(&[
        json!({"apiVersion": "plimsoll.dev/v1alpha1", "kind": "ManagedDriver", "metadata": {"name": "a.example.com"}, "spec": {"assetsConfigMap": "assets"}}),
        json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "assets"}, "data": {"asset.yaml": asset}}),
    ])
}

#[test]
fn the_example_renders_in_the_order_of_its_install_with_the_clusters_facts() {
    let output = plimsoll(&format!("{EXAMPLE} --config examples/config.yaml"), "").succeeds();
    assert_eq!(
        names(&output),
        [
            "Namespace example-csi",
            "VolumeSnapshotClass example-snapshots",
            "ServiceAccount controller",
            "ClusterRole example-csi-provisioner",
            "ClusterRoleBinding example-csi-provisioner",
            "CSIDriver block.csi.example.com",
            "Deployment controller",
            "DaemonSet node",
            "StorageClass example-standard",
        ]
    );
    assert!(!output.stdout.contains("${"), "{}", output.stdout);
    assert_mentions(
        &output.stdout,
        &["replicas: 2", "HTTPS_PROXY", "--v=2", "csi/registrar:v2.13.0"],
    );
    assert_eq!(
        documents(&output.stdout)[8]["parameters"],
        json!({"tier": "standard", "encrypted": "true"})
    );
}

#[test]
fn ibms_resources_render_without_a_cluster() {
    let output = plimsoll("render -", &fixture("drivers/ibm-resources.yaml")).succeeds();
    assert_eq!(names(&output).len(), 21 + 4);
    assert_mentions(
        &output.stdout,
        &["quay.io/ibmcsiblock/ibm-block-csi-host-definer:1.12.3", "--worker-threads=4"],
    );
}

#[test]
fn vendors_habits_render_as_their_own_tools_would_have_them() {
    let render =
        |case| plimsoll("render -", &fixture(&format!("drivers/cases/{case}.yaml"))).succeeds();
    let typed = render("integer-placeholder");
    assert_eq!(documents(&typed.stdout)[0]["spec"]["nodeAllocatableUpdatePeriodSeconds"], 600);
    assert_eq!(typed.stderr, "");

    let dropped = render("unknown-field");
    assert!(!dropped.stdout.contains("emptydir"), "{}", dropped.stdout);
    assert_mentions(&dropped.stderr, &["warning: node.yaml", "volumes[0].emptydir is dropped"]);

    let unset = render("unset-variable");
    assert_mentions(&unset.stdout, &["--identity=${USE_IDENTITY}"]);
    assert_mentions(&unset.stderr, &["warning: node.yaml: ${USE_IDENTITY} has no value"]);

    let hook = render("helm-delete-hook");
    assert_eq!(hook.stdout, "");
    assert_mentions(&hook.stderr, &["Job default/uninstall is left alone", "pre-delete"]);
}

#[test]
fn a_secret_is_shown_without_its_data() {
    let secret = "{apiVersion: v1, kind: Secret, metadata: {name: key, annotations: {kubectl.kubernetes.io/last-applied-configuration: hunter2}}, stringData: {key: hunter2}}";
    let output = plimsoll("render -", &driver_with(secret)).succeeds();
    assert_eq!(
        documents(&output.stdout),
        [json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "key"}})]
    );
}

#[test]
fn what_does_not_render_is_named_and_nothing_is_printed() {
    let broken =
        plimsoll("render -", &driver_with("kind: [")).exits_with(1).fails_with("asset.yaml");
    assert_eq!(broken.stdout, "");
    plimsoll("render examples/drivers/driver.yaml", "")
        .exits_with(1)
        .fails_with("ConfigMap plimsoll-system/example-csi does not exist");
    plimsoll("render examples/drivers/assets/csidriver.yaml", "")
        .exits_with(2)
        .fails_with("holds no ManagedDriver");
}

#[test]
fn check_and_render_hold_images_to_the_allowed_registries() {
    let sandbox = Sandbox::new();
    let config = sandbox.write("config.yaml", "drivers: {allowedRegistries: [quay.io/example]}");
    let driver = read(in_repository("examples/drivers/driver.yaml"));
    let reason = "spec.variables[DRIVER_IMAGE]: the image registry.example.com/csi/driver is not in an allowed registry";
    let checked =
        plimsoll(&format!("check - --config {}", config.display()), &driver).exits_with(1);
    assert_mentions(&checked.stdout, &["driver-spec", reason]);
    plimsoll(&format!("{EXAMPLE} --config {}", config.display()), "")
        .exits_with(1)
        .fails_with(reason);
}
