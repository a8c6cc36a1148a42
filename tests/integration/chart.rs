//! What the chart renders, and what the image is built from. `tests/e2e/production` installs it.

use std::collections::BTreeSet;
use std::process::Command;

use serde_json::{Value, json};

use crate::support::{
    Output, Sandbox, documents, elements, helm, in_repository, plimsoll_command, read, run,
};

fn template(values: &str) -> Output {
    let sandbox = Sandbox::new();
    run(&mut helm(&sandbox, "template plimsoll CHART -n ours -f -"), values)
}

fn render(values: &str) -> Vec<Value> {
    documents(&template(values).succeeds().stdout)
}

#[track_caller]
fn find<'a>(objects: &'a [Value], kind: &str) -> &'a Value {
    objects.iter().find(|object| object["kind"] == kind).expect(kind)
}

fn config(objects: &[Value]) -> &str {
    find(objects, "ConfigMap")["data"]["config.yaml"].as_str().unwrap()
}

/// The namespaces in which any Secret may be read. `*` is all.
fn secret_readers(values: &str) -> BTreeSet<String> {
    let has = |list: &Value, word: &str| elements(list).contains(&word.into());
    let reads = |rule: &Value| {
        has(&rule["resources"], "secrets")
            && rule["resourceNames"].is_null()
            && ["get", "list", "watch"].iter().any(|verb| has(&rule["verbs"], verb))
    };
    let roles =
        render(values).into_iter().filter(|role| elements(&role["rules"]).iter().any(reads));
    roles.map(|role| role["metadata"]["namespace"].as_str().unwrap_or("*").to_owned()).collect()
}

#[test]
fn the_generated_files_are_current() {
    let sandbox = Sandbox::new();
    run(Command::new("cp").arg("-R").arg(in_repository("deploy")).arg(sandbox.dir()), "")
        .succeeds();
    let files = ["deploy/chart/generated/manifests.yaml", "deploy/plain/plimsoll.yaml"];
    for file in files {
        sandbox.write(file, "");
    }

    let mut script = Command::new(in_repository("scripts/generate-deploy"));
    script.arg("deploy").env("PLIMSOLL_BINARY", env!("CARGO_BIN_EXE_plimsoll"));
    run(sandbox.adopt(&mut script), "").succeeds();
    for file in files {
        let [committed, fresh] = [in_repository(file), sandbox.path(file)].map(read);
        assert!(documents(&committed) == documents(&fresh), "{file}: run scripts/generate-deploy");
    }
}

#[test]
fn cargo_finds_its_targets_in_the_images_build_context() {
    let sandbox = Sandbox::new();
    let ignore = read(in_repository(".dockerignore"));
    let context = ignore.lines().filter_map(|line| line.strip_prefix('!')).map(in_repository);
    run(Command::new("cp").arg("-R").args(context).arg(sandbox.dir()), "").succeeds();
    let mut cargo = Command::new(env!("CARGO"));
    run(sandbox.adopt(cargo.args(["metadata", "--no-deps", "--offline"])), "").succeeds();
}

#[test]
fn the_chart_passes_lint_and_has_the_crates_version() {
    run(&mut helm(&Sandbox::new(), "lint --strict CHART"), "").succeeds();
    let chart = &documents(&read(in_repository("deploy/chart/Chart.yaml")))[0];
    assert_eq!([&chart["version"], &chart["appVersion"]], [env!("CARGO_PKG_VERSION"); 2]);
}

#[test]
fn the_webhooks_are_those_that_plimsoll_prints_for_the_charts_configuration() {
    for values in [
        "{}",
        "releaseVerification: {configMap: keys}",
        "hookNamespaces: []",
        "hookNamespaces: [b, a, b]",
        "hookNamespaces: [a, '*']",
        "controllers: [drivers, ibm-block-csi, hive]",
        "webhooks: {timeoutSeconds: 9, failurePolicy: Fail, failurePolicies: {pods: Ignore}}",
        "{webhooks: {failurePolicy: Ignore}, releaseVerification: {configMap: keys}}",
        &read(in_repository("examples/config.yaml")),
    ] {
        let objects = render(values);
        let sandbox = Sandbox::new();
        sandbox.write("config.yaml", config(&objects));
        let mut command = plimsoll_command();
        command.args(["manifests", "--namespace", "ours", "--config", "config.yaml"]);
        let printed = documents(&run(sandbox.adopt(&mut command), "").succeeds().stdout);

        for kind in ["MutatingWebhookConfiguration", "ValidatingWebhookConfiguration"] {
            let mut expected = find(&printed, kind)["webhooks"].clone();
            for webhook in expected.as_array_mut().unwrap() {
                let service = json!({"clientConfig": {"service": {"path": null, "port": 443}}});
                json_patch::merge(webhook, &service);
            }
            assert_eq!(find(&objects, kind)["webhooks"], expected, "{values}");
        }
    }
}

#[test]
fn the_crd_comes_only_with_its_controller_and_outlives_the_release() {
    assert!(render("{}").iter().all(|object| object["kind"] != "CustomResourceDefinition"));
    let objects = render("controllers: [drivers]");
    let metadata = &find(&objects, "CustomResourceDefinition")["metadata"];
    assert_eq!(metadata["name"], "manageddrivers.plimsoll.dev");
    assert_eq!(metadata["annotations"]["helm.sh/resource-policy"], "keep");
}

#[test]
fn values_reach_the_configuration_with_their_meaning() {
    let values = "
mode: off
rules: {claim-fits: off}
controllers: []
hookNamespaces: []
defaultStorageClass: ''
variables: {TAG: '1.10', TEXT: \"a: {{ b }}\\n---\\n\"}
capacity: {giveWayAfterSeconds: 10000000}
hive: {namespaces: [hub], retryReasons: []}";
    let expected = json!({
        "mode": "off",
        "rules": {"claim-fits": "off"},
        "controllers": [],
        "hookNamespaces": [],
        "defaultStorageClass": "",
        "variables": {"TAG": "1.10", "TEXT": "a: {{ b }}\n---\n"},
        "capacity": {"giveWayAfterSeconds": 10_000_000},
        "hive": {"retryReasons": []},
        "webhooks": {"timeoutSeconds": 5, "failurePolicies": {}},
    });
    assert_eq!(documents(config(&render(values))), [expected]);
}

#[test]
fn secrets_are_readable_only_where_the_values_say() {
    for (values, namespaces) in [
        ("{}", &["ours"][..]),
        ("hookNamespaces: []", &[]),
        ("{hookNamespaces: [csi], hive: {namespaces: [hub]}}", &["csi", "hub"]),
        ("hookNamespaces: [csi, '*']", &["*"]),
    ] {
        assert_eq!(Vec::from_iter(secret_readers(values)), namespaces, "{values}");
    }
}

#[test]
fn each_certificate_source_is_mounted_and_has_someone_to_fill_in_the_ca() {
    for (certificate, secret, pointer, expected) in [
        (
            "{source: cert-manager, issuerRef: {name: ca}}",
            "plimsoll-tls",
            "/metadata/annotations/cert-manager.io~1inject-ca-from",
            "ours/plimsoll",
        ),
        (
            "{source: openshift}",
            "plimsoll-tls",
            "/metadata/annotations/service.beta.openshift.io~1inject-cabundle",
            "true",
        ),
        (
            "{source: secret, secretName: mine, caBundle: PEM}",
            "mine",
            "/webhooks/0/clientConfig/caBundle",
            "UEVN",
        ),
    ] {
        let objects = render(&format!("certificate: {certificate}"));
        let pod = &find(&objects, "Deployment")["spec"]["template"]["spec"];
        assert_eq!(pod["volumes"][1]["secret"]["secretName"], secret);
        let folder = pod["containers"][0]["volumeMounts"][1]["mountPath"].as_str().unwrap();
        assert!(
            elements(&pod["containers"][0]["args"]).contains(&format!("--certs={folder}").into())
        );
        for kind in ["MutatingWebhookConfiguration", "ValidatingWebhookConfiguration"] {
            assert_eq!(find(&objects, kind).pointer(pointer).unwrap(), expected);
        }
    }
}

#[test]
fn the_monitoring_objects_carry_their_files_unchanged() {
    let objects = render("monitoring: {alerts: true, dashboard: true, labels: {team: storage}}");
    let file = |name| read(in_repository("deploy/chart/monitoring").join(name));
    let rule = find(&objects, "PrometheusRule");
    assert_eq!(rule["spec"], documents(&file("alerts.yaml"))[0]);
    assert_eq!(rule["metadata"]["labels"]["team"], "storage");
    let dashboard = objects.iter().find_map(|object| object["data"]["plimsoll.json"].as_str());
    assert_eq!(dashboard.unwrap(), file("dashboard.json"));
}

#[test]
fn a_mistake_in_the_values_is_named() {
    for (values, cause) in [
        ("mdoe: warn", "mdoe"),
        ("rules: {claim-fit: warn}", "claim-fit"),
        ("variables: {TAG: 1.10}", "TAG"),
        ("ports: {webhook: 443}", "webhook"),
        ("certificate: {source: cert-manager}", "certificate.issuerRef"),
        ("certificate: {source: secret, secretName: mine}", "certificate.caBundle"),
        ("callers: {token: false}", "callers.clientCA"),
        ("networkPolicy: {enabled: true}", "networkPolicy.webhookFrom"),
    ] {
        template(values).fails_with(cause);
    }
}
