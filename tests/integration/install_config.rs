//! The `install-config` rule through `plimsoll check`.

use serde_json::Value;

use crate::support::hive_fixtures::{
    PASSWORD, config_secret, deployment, faulty_install_config, install_config, secret,
};
use crate::support::{Sandbox, assert_mentions, elements, plimsoll_command, run, stream};

/// Checks `input` with these arguments, and returns its findings as `SEVERITY FIELD: MESSAGE`.
#[track_caller]
pub fn findings_with(args: &[&str], input: &str) -> Vec<String> {
    let output = run(plimsoll_command().args(["check", "-o", "json", "-"]).args(args), input);
    assert!(!format!("{}{}", output.stdout, output.stderr).contains(PASSWORD), "{output:#?}");
    let results = output.json();
    let text = |value: &Value| value.as_str().unwrap().to_owned();
    let findings: Vec<_> = elements(&results["results"])
        .iter()
        .flat_map(|result| elements(&result["findings"]))
        .map(|finding| {
            format!(
                "{} {}: {}",
                text(&finding["severity"]),
                text(&finding["field"]),
                text(&finding["message"])
            )
        })
        .collect();
    output.exits_with(findings.iter().any(|finding| finding.starts_with("deny")).into());
    findings
}

/// Asserts that there is one finding for each of `starts`, which begins with it.
#[track_caller]
pub fn assert_start_with(findings: &[String], starts: &[&str]) {
    let matches = findings.iter().zip(starts).all(|(finding, start)| finding.starts_with(start));
    assert!(matches && findings.len() == starts.len(), "expected {starts:#?}, found {findings:#?}");
}

#[track_caller]
fn findings(objects: &[Value]) -> Vec<String> {
    findings_with(&[], &stream(objects))
}

#[test]
fn a_bare_file_is_checked_without_a_cluster_deployment() {
    assert_start_with(&findings_with(&[], &install_config()), &[]);
    assert_start_with(
        &findings_with(&[], &faulty_install_config()),
        &["deny networking.clusterNetwork[0].cidr"],
    );
    assert_start_with(
        &findings_with(&[], &format!("{}compute: {PASSWORD}", install_config())),
        &["deny compute: must be a list"],
    );
}

#[test]
fn a_cluster_deployment_is_checked_against_its_secret_wherever_that_comes() {
    assert_start_with(&findings(&[config_secret(&install_config()), deployment("{}")]), &[]);
    assert_start_with(
        &findings(&[deployment("{}"), config_secret(&faulty_install_config())]),
        &["deny platform.aws.region", "deny networking.clusterNetwork[0].cidr"],
    );
}

#[test]
fn a_missing_secret_warns_and_a_missing_key_denies() {
    assert_start_with(
        &findings(&[deployment("{}")]),
        &["warn spec.provisioning.installConfigSecretRef: Secret default/config does not exist"],
    );
    let found =
        findings(&[secret("config", "install-config.yml", &install_config()), deployment("{}")]);
    assert_start_with(&found, &["deny spec.provisioning.installConfigSecretRef"]);
    assert_mentions(&found[0], &["needs the key install-config.yaml", "has: install-config.yml"]);
}

#[test]
fn a_secret_that_does_not_parse_is_denied_by_line() {
    let broken = format!("apiVersion: v1\npullSecret: {PASSWORD}: x\n");
    assert_start_with(
        &findings(&[config_secret(&broken), deployment("{}")]),
        &["deny : the install-config does not parse: line 2"],
    );
}

#[test]
fn the_pull_secret_is_checked_if_it_can_be_read() {
    let with = |key, value| {
        findings(&[config_secret(&install_config()), secret("pull", key, value), deployment("{}")])
    };
    assert_start_with(&with(".dockerconfigjson", r#"{"auths": {"a": {"auth": "hunter2"}}}"#), &[]);
    assert_start_with(&with(".dockerconfigjson", PASSWORD), &["deny pullSecret"]);
    assert_start_with(&with("config.json", PASSWORD), &["warn spec.pullSecretRef"]);
}

#[test]
fn an_empty_pull_secret_counts_on_the_global_one() {
    let pull = secret("pull", ".dockerconfigjson", r#"{"auths": {}}"#);
    let objects = [config_secret(&install_config()), pull, deployment("{}")];
    assert_start_with(
        &findings(&objects),
        &["warn spec.pullSecretRef: Secret default/pull names no registry"],
    );
    let sandbox = Sandbox::new();
    sandbox.write("config.yaml", "hive: {globalPullSecret: global}");
    let config = sandbox.path("config.yaml");
    assert_start_with(
        &findings_with(&["--config", config.to_str().unwrap()], &stream(&objects)),
        &[],
    );
}

#[test]
fn installed_and_agent_based_clusters_need_no_install_config() {
    for patch in [
        "spec: {installed: true, clusterMetadata: {infraID: a}}",
        "spec: {provisioning: null, clusterInstallRef: {name: a}}",
    ] {
        assert_start_with(
            &findings(&[config_secret(&faulty_install_config()), deployment(patch)]),
            &[],
        );
    }
}
