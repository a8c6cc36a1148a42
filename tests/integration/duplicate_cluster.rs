//! The `duplicate-cluster` rule through `plimsoll check` and `plimsoll audit`.

use serde_json::{Value, json};

use crate::install_config::{assert_start_with, findings_with};
use crate::support::hive_fixtures::{PASSWORD, deployment, platform_install_config, secret};
use crate::support::{Sandbox, assert_mentions, elements, plimsoll_command, run, stream};

const ONLY_DUPLICATES: &str = "rules: {install-config: off, cluster-deployment: off}";

fn cluster(namespace: &str, name: &str, cluster_name: &str) -> Value {
    let provisioning = json!({"installConfigSecretRef": {"name": name}});
    let spec = json!({"clusterName": cluster_name, "platform": {"aws": null, "baremetal": {}}, "provisioning": provisioning});
    deployment(
        &json!({"metadata": {"name": name, "namespace": namespace}, "spec": spec}).to_string(),
    )
}

fn on_metal(namespace: &str, name: &str, install_config: &Value) -> [Value; 2] {
    let mut config = secret(name, "install-config.yaml", &install_config.to_string());
    config["metadata"]["namespace"] = namespace.into();
    [config, cluster(namespace, name, name)]
}

/// Shares its API VIP, and its first host's BMC and MAC in other spellings, with the fixture.
fn overlapping() -> Value {
    let mut config = platform_install_config("baremetal");
    let metal = &mut config["platform"]["baremetal"];
    metal["ingressVIPs"] = json!(["10.0.1.99"]);
    metal["hosts"] = json!([{
        "name": "only",
        "bootMACAddress": "02-00-00-00-07-01",
        "bmc": {"address": "redfish://192.0.2.1:443/redfish/v1/Systems/1/"},
    }]);
    config
}

#[track_caller]
fn check(objects: &[Value]) -> Vec<String> {
    let sandbox = Sandbox::new();
    sandbox.write("config.yaml", ONLY_DUPLICATES);
    findings_with(&["--config", sandbox.path("config.yaml").to_str().unwrap()], &stream(objects))
}

#[test]
fn a_twin_is_named_only_within_its_namespace() {
    let first = cluster("blue", "first", "shop");
    assert_start_with(
        &check(&[first.clone(), first.clone(), cluster("blue", "other", "till")]),
        &[],
    );
    let start = "warn spec.clusterName: \"shop.example.com\" is also the domain of";
    assert_start_with(
        &check(&[first, cluster("green", "second", "shop"), cluster("green", "third", "shop")]),
        &[
            &format!("{start} a cluster in another namespace,"),
            &format!("{start} ClusterDeployment second,"),
        ],
    );
}

#[test]
fn both_clusters_hear_of_a_shared_vip_bmc_or_mac() {
    let first = on_metal("blue", "first", &platform_install_config("baremetal"));
    let findings = check(&[first, on_metal("blue", "second", &overlapping())].concat());
    let of = |other: &str| {
        [
            format!(
                "warn platform.baremetal.apiVIPs[0]: 10.0.1.5 is also a VIP of ClusterDeployment {other};"
            ),
            format!(
                "warn platform.baremetal.hosts[0].bmc.address: ClusterDeployment {other} has this BMC"
            ),
            format!(
                "warn platform.baremetal.hosts[0].bootMACAddress: ClusterDeployment {other} has this MAC"
            ),
        ]
    };
    let expected = [of("second"), of("first")].concat();
    assert_start_with(&findings, &expected.iter().map(String::as_str).collect::<Vec<_>>());
}

#[test]
fn bare_files_are_compared_with_each_other() {
    let findings = check(&[platform_install_config("baremetal"), overlapping()]);
    assert_eq!(findings.len(), 6, "{findings:#?}");
    assert_mentions(&findings[0], &["10.0.1.5 is also a VIP of", "document 2"]);
}

#[test]
fn an_audit_gives_each_cluster_one_result_and_names_none_from_another_namespace() {
    let first = on_metal("blue", "first", &platform_install_config("baremetal"));
    let mut second = on_metal("green", "second", &overlapping());
    second[1]["spec"]["clusterName"] = "first".into();
    let sandbox = Sandbox::new();
    sandbox.write("config.yaml", ONLY_DUPLICATES);
    sandbox.write("state.yaml", stream(&[first, second].concat()));
    let args = ["audit", "--config", "config.yaml", "--state", "state.yaml", "-o", "json"];
    let report = run(sandbox.adopt(plimsoll_command().args(args)), "").succeeds().json();

    assert_eq!(elements(&report["results"]).len(), 2, "{report:#}");
    let findings = &report["results"][0]["findings"];
    assert_eq!(elements(findings).len(), 4, "{report:#}");
    for finding in elements(findings).iter().map(Value::to_string) {
        assert_mentions(&finding, &["duplicate-cluster", "a cluster in another namespace"]);
        assert!(!["green", "second", PASSWORD].iter().any(|it| finding.contains(it)), "{finding}");
    }
}
