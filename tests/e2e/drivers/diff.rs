//! `plimsoll render --diff` foretells what the controller then does.

use serde_json::Value;

use super::vendor::{ITS_CONTROLLER, VENDOR, package, unedited};
use super::*;
use crate::harness::{Crds, Output, assert_mentions};

/// The diff, which must have written nothing and shown no password.
#[track_caller]
fn diff(cluster: &Cluster, input: &str) -> Output {
    let output = cluster.pipe_to_plimsoll(input, "render --diff -");
    let mut by_command = cluster.audit_log();
    by_command.retain(|it| {
        it.user_agent.starts_with("plimsoll/") && !it.user.username.ends_with(":plimsoll")
    });
    assert!(!by_command.is_empty());
    by_command.retain(|it| {
        !matches!(it.verb.as_str(), "get" | "list" | "watch") && !it.uri.contains("dryRun=All")
    });
    assert!(by_command.is_empty(), "{by_command:#?}");
    // The last is "hunter" in base64.
    for secret in ["hunter", "aHVudGVy"] {
        assert!(!format!("{output:?}").contains(secret), "{output:#?}");
    }
    output
}

fn pods(cluster: &Cluster) -> Vec<String> {
    cluster
        .list("pods -n vendor")
        .iter()
        .map(|pod| text(&pod["metadata"]["name"]).to_owned())
        .collect()
}

#[test]
fn a_diff_names_what_an_install_an_upgrade_and_a_removal_would_do() {
    let cluster = cluster_with_a_node();
    let _plimsoll = cluster.plimsoll(CONFIG);
    cluster.apply("---\n{apiVersion: storage.k8s.io/v1, kind: CSIDriver, metadata: {name: vendor.csi.example.com}, spec: {attachRequired: false}}");
    let first = package(&cluster, "", unedited);
    assert_mentions(
        &diff(&cluster, &first).succeeds().stdout,
        &[
            "create  Deployment vendor/controller",
            "adopt   CSIDriver vendor.csi.example.com",
            "leave   Job uninstall: it is a Helm hook",
            "9 to create, 1 to adopt, 0 to change, 0 to replace, 0 to delete, 3 left alone, 0 unchanged; 0 pods",
        ],
    );
    cluster.apply(&first);
    finish_rollout(&cluster, VENDOR, "vendor");
    assert_mentions(
        &diff(&cluster, &first).succeeds().stdout,
        &["10 unchanged; 0 pods would restart"],
    );

    // The Secret's new value is all that restarts the controller.
    let running = pods(&cluster);
    let next = package(&cluster, "--set PASSWORD=hunter3", |file, text| match file {
        "helpers.yaml" => text.split_once("---").unwrap().1.to_owned(),
        _ => text.replace("registrar:v2", "registrar:v3"),
    });
    let shown = diff(&cluster, &next).succeeds().stdout;
    assert_mentions(
        &shown,
        &[
            "change  Secret vendor/credentials",
            "data.password: changed",
            "replace StorageClass vendor",
            "containers[registrar].image: example.com/registrar:v2 -> example.com/registrar:v3",
            "only once the controllers have rolled out",
            "delete  Deployment vendor/console",
            "3 to change, 1 to replace, 1 to delete, 3 left alone, 5 unchanged; 2 pods would restart",
        ],
    );
    cluster.apply(&next);
    finish_rollout(&cluster, VENDOR, "vendor");
    let untouched: Vec<&String> = running.iter().filter(|pod| !shown.contains(*pod)).collect();
    eventually(
        "just the named pods are gone",
        || pods(&cluster),
        |now| running.iter().filter(|pod| now.contains(pod)).eq(untouched.iter().copied()),
    );
    assert_eq!(untouched.len(), 1);

    let edited = |from: &str, to: &str| package(&cluster, "", |_, text| text.replace(from, to));
    let recreating =
        diff(&cluster, &edited("  replicas:", "  strategy: {type: Recreate}\n  replicas:"));
    assert_mentions(
        &recreating.succeeds().stdout,
        &["spec.strategy.type: RollingUpdate -> Recreate"],
    );
    diff(&cluster, &edited("app: node", "app: hunter2"))
        .exits_with(1)
        .fails_with("spec.selector: field is immutable");

    let removed = next.replace("\nspec:\n", "\nspec:\n  managementState: Removed\n");
    assert_mentions(
        &diff(&cluster, &removed).succeeds().stdout,
        &["7 to delete", "leave   ConfigMap vendor/history"],
    );
    cluster.apply(volume("data", "vendor.csi.example.com"));
    assert_mentions(
        &diff(&cluster, &removed).succeeds().stdout,
        &["0 to delete", "removal waits for PersistentVolume data"],
    );
    cluster.kubectl("annotate manageddrivers --all plimsoll.dev/force-removal=true").succeeds();
    assert_mentions(&diff(&cluster, &removed).succeeds().stdout, &["7 to delete"]);
    assert!(find(&cluster, ITS_CONTROLLER).is_object());
}

#[test]
fn a_diff_shows_that_taking_over_ibms_driver_restarts_nothing() {
    let cluster = cluster_with_a_node();
    cluster.install_crds(Crds::Ibm);
    let resources = stream(&operator::resources());
    cluster.kubectl("create").manifest(&resources).succeeds();
    let [driver, definer]: [Value; 2] =
        cluster.list("ibmblockcsis,hostdefiners").try_into().unwrap();
    cluster.kubectl("create").manifest(stream(&operator::objects(&driver, &definer))).succeeds();
    let shown = diff(&cluster, &resources).succeeds().stdout;
    assert_mentions(
        &shown,
        &["0 to create, 21 to adopt", "0 to create, 4 to adopt", "rules: gains"],
    );
    assert!(!shown.contains("spec.template"), "{shown}");
}
