//! `plimsoll package`, and that it agrees with `plimsoll render --assets`.

use std::process::Command;

use serde_json::{Value, json};

use crate::drivers::{names, plimsoll};
use crate::support::{
    Sandbox, assert_mentions, documents, elements, in_repository, run, stream, tool,
};

const VENDOR: &str = "tests/fixtures/drivers/vendor";
const VALUES: &str = "--driver-namespace vendor --set ATTACH=true --set PASSWORD=a=b --set PORT=9808 --set REPLICAS=2 --set VERSION=v1";

fn config_map(name: &str, data: &Value) -> Value {
    json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name}, "data": data})
}

fn sorted(stdout: &str) -> Vec<String> {
    let mut objects: Vec<String> = documents(stdout).iter().map(Value::to_string).collect();
    objects.sort();
    objects
}

#[test]
fn a_vendors_folder_renders_alike_as_a_package_and_as_assets() {
    let package = plimsoll(&format!("package {VENDOR} {VALUES}"), "").succeeds();
    assert_mentions(
        &package.stderr,
        &[
            "index.yaml is left out",
            "Job uninstall will be left alone",
            "Secret credentials will be readable",
        ],
    );
    assert!(!package.stderr.contains("need a value"), "{}", package.stderr);
    let driver = documents(&package.stdout).pop().unwrap();
    assert_eq!(driver["metadata"]["name"], "vendor.csi.example.com");
    assert_eq!(driver["spec"]["variables"]["PASSWORD"], "a=b");

    let packaged = plimsoll("render -", &package.stdout).succeeds();
    let direct = plimsoll(&format!("render - --assets {VENDOR}"), &driver.to_string()).succeeds();
    assert_eq!(sorted(&packaged.stdout), sorted(&direct.stdout));
    assert_eq!(names(&packaged).len(), 10, "{:?}", names(&packaged));
}

#[test]
fn every_variable_that_needs_a_value_is_listed_and_a_shells_is_not() {
    let package = plimsoll(&format!("package {VENDOR} --set PORT=1"), "").succeeds();
    assert_mentions(
        &package.stderr,
        &[": ATTACH, PASSWORD, REPLICAS, VERSION\n", "--driver-namespace"],
    );
}

#[test]
fn a_package_is_named_by_its_content_however_the_files_were_saved() {
    let sandbox = Sandbox::new();
    let package = |content: &str| {
        let file = sandbox.write("a b.yaml", content);
        let output =
            run(crate::support::plimsoll_command().args(["package", "--name=a"]).arg(file), "");
        documents(&output.succeeds().stdout).remove(0)
    };
    let clean = package("apiVersion: v1\nkind: ConfigMap\nmetadata: {name: a}\n");
    assert_eq!(clean["data"].as_object().unwrap().keys().collect::<Vec<_>>(), ["a_b.yaml"]);
    for saved in [
        "\u{feff}---\r\n# nothing\r\n---\r\napiVersion: v1\r\nkind: ConfigMap\r\nmetadata: {name: a}\r\n",
        r#"{"apiVersion": "v1", "kind": "List", "items": [{"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "a"}}]}"#,
    ] {
        assert_eq!(package(saved), clean);
    }
    let other = package("apiVersion: v1\nkind: ConfigMap\nmetadata: {name: b}\n");
    assert_ne!(other["metadata"]["name"], clean["metadata"]["name"]);
}

#[test]
fn text_that_looks_like_yaml_survives_packaging() {
    let texts = [
        "yes",
        "No",
        "on",
        "y",
        "0644",
        "0o7",
        "1e3",
        "1_000",
        "0x1f",
        "1:30",
        ".inf",
        "~",
        "null",
        "",
        " a ",
        "a: b",
        "# c",
        "---",
        "a\n---\nb\n",
        " a\n  b\n\n",
        "a\r\nb",
        "\ta",
        "*a",
        "<<",
        "2001-01-01",
        "é\u{85}\u{2028}\u{1b}",
    ];
    let object = config_map("a", &(0..).map(|n: u8| format!("k{n}")).zip(texts).collect());
    let package = plimsoll("package - --name a", &object.to_string()).succeeds();
    assert_eq!(documents(&plimsoll("render -", &package.stdout).succeeds().stdout), [object]);
}

#[test]
fn large_assets_are_spread_over_config_maps_and_all_come_back() {
    let sized = |name: &str, kib: usize| config_map(name, &json!({"a": "x".repeat(kib << 10)}));
    let objects: Vec<Value> = (0..15).map(|n| sized(&format!("c{n}"), 100)).collect();
    let package = plimsoll("package - --name a", &stream(&objects)).succeeds();
    let driver = documents(&package.stdout).pop().unwrap();
    assert_eq!(elements(&driver["spec"]["moreAssetsConfigMaps"]).len(), 7);
    assert_eq!(documents(&plimsoll("render -", &package.stdout).succeeds().stdout), objects);

    let large = plimsoll("package - --name a", &sized("a", 300).to_string()).succeeds();
    assert_mentions(&large.stderr, &["--server-side"]);
    plimsoll("package - --name a", &sized("a", 1024).to_string())
        .fails_with("standard input: ConfigMap a is larger than the 1 MiB");
}

#[test]
fn what_cannot_be_packaged_is_named_and_nothing_is_printed() {
    let sandbox = Sandbox::new();
    sandbox.write("Chart.yaml", "{apiVersion: v2, name: a}");
    let object = config_map("a", &json!({}));
    for (arguments, input, cause) in [
        (sandbox.dir().display().to_string(), String::new(), "is a Helm chart"),
        ("-".to_owned(), "# helm failed".to_owned(), "holds no manifests"),
        ("-".to_owned(), object.to_string(), "no CSIDriver; give the driver's name with --name"),
        ("- --name A/b".to_owned(), object.to_string(), "is not a CSI driver's name"),
        ("- --name a --set A".to_owned(), object.to_string(), "expected NAME=VALUE"),
        ("- --name a --set A-B=c".to_owned(), object.to_string(), "spec.variables[A-B]"),
        ("- --name a".to_owned(), stream([&object; 2]), "is also in standard input, document 1"),
        (
            "- --name a".to_owned(),
            "{Kind: A, metadata: {}}".to_owned(),
            "needs an apiVersion and a kind",
        ),
    ] {
        let output = plimsoll(&format!("package {arguments}"), &input).exits_with(2);
        assert_eq!(output.fails_with(cause).stdout, "");
    }
}

#[test]
fn a_users_changes_come_from_kustomize() {
    let mut kustomize = Command::new(tool("kubectl"));
    kustomize.args(["kustomize", "--load-restrictor=LoadRestrictionsNone"]);
    let built = run(kustomize.arg(in_repository("examples/drivers-overlay")), "").succeeds();
    let package = plimsoll("package -", &built.stdout).succeeds();
    let objects = documents(&plimsoll("render -", &package.stdout).succeeds().stdout);
    let node = objects.iter().find(|object| object["kind"] == "DaemonSet").unwrap();
    let pod = &node["spec"]["template"]["spec"];
    assert_eq!(pod["nodeSelector"], json!({"example.com/storage": "true"}));
    assert_eq!(pod["containers"][0]["image"], "registry.example.com/csi/driver:v1.4.0");
}
