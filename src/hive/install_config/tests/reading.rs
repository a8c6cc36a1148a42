use serde_json::{Value, json};

use super::{
    AWS, Purpose, check, check_on, document, parse, validate, validate_document, validate_text,
};
use crate::hive::report::assert_findings;

#[test]
fn keys_match_in_any_case_and_scalars_do_for_strings() {
    check("metadata: {NAME: 2024}\nControlPlane: {Replicas: 3.0}\nproxy: null\nfips: yes", &[]);
    check("CONTROLPLANE: {replicas: 0}", &["deny controlPlane.replicas: at least 1"]);
}

#[test]
fn every_wrong_type_is_denied_by_its_path() {
    check(
        "networking: {clusterNetwork: [{cidr: [a], hostPrefix: 4294967296}]}\ncompute: {name: worker}\ncontrolPlane: {replicas: '3'}\nfips: 'true'\ncapabilities: all",
        &[
            "deny networking.clusterNetwork[0].cidr: must be a string, not a list",
            "deny networking.clusterNetwork[0].hostPrefix: 32-bit",
            "deny controlPlane.replicas: whole number, not a string",
            "deny compute: must be a list, not a map",
            "deny fips: true or false",
            "deny capabilities: must be a map",
        ],
    );
}

#[test]
fn an_unknown_key_warns_with_the_nearest_known_one() {
    check("sshKeys: x", &["warn sshKeys: did you mean sshKey?"]);
    check(
        "networking: {machineNetwrok: []}",
        &["warn networking.machineNetwrok: did you mean machineNetwork?"],
    );
    check_on(
        AWS,
        "proxy: {httpProxy: 'http://p', no_proxy: a}",
        &["warn proxy.no_proxy: did you mean noProxy?"],
    );
    check(
        "compute: [{name: worker, replica: 2}]",
        &["warn compute[0].replica: did you mean replicas?"],
    );
    check("somethingNew: 1", &["warn somethingNew: unknown key"]);
    check("metadata: {name: demo, creationTimestamp: null}\nplatform: {none: {anything: 1}}", &[]);
}

#[test]
fn text_that_is_no_install_config_is_denied_with_the_cause() {
    for (text, reason) in [
        ("", "is empty"),
        ("# later\n", "is empty"),
        ("Just a sentence.", "must be a map, not a string"),
        ("a: 1\nb: [", "line 2"),
        (&" ".repeat((1 << 20) + 1), "over 1 MiB"),
        (&format!("compute: [{}]", "{},".repeat(340_000)), "limit of 25000 keys and values"),
        (include_str!("../../../../tests/fixtures/limits/nested-anchors.yaml"), "anchors hold"),
    ] {
        assert_findings(&validate_text(text), &[&format!("deny : {reason}")], reason);
    }
}

#[test]
fn only_the_first_document_counts() {
    let findings = validate_text(&format!("{}\n---\napiVersion: v9\n", document("")));
    assert_findings(&findings, &["warn : only the first"], "two documents");
}

#[test]
fn a_flood_of_faults_gives_a_bounded_answer() {
    let mut flood = document("");
    flood["networking"] = json!({"machineNetwork": vec![json!({"cidr": "10.0.0.0/16"}); 30_001]});
    let findings = validate_document(&flood);
    assert_eq!(findings.len(), 41);
    assert!(findings[40].message.starts_with("29960 more"), "{:?}", findings[40]);
}

/// The JSON pointer of every value in `value`.
pub fn pointers(value: &Value, at: &str) -> Vec<String> {
    let children: Vec<(String, &Value)> = match value {
        Value::Object(fields) => fields.iter().map(|(key, field)| (key.clone(), field)).collect(),
        Value::Array(items) => {
            items.iter().enumerate().map(|(index, item)| (index.to_string(), item)).collect()
        }
        _ => Vec::new(),
    };
    let below =
        children.into_iter().flat_map(|(key, child)| pointers(child, &format!("{at}/{key}")));
    below.chain([at.to_owned()]).collect()
}

#[test]
fn a_credential_in_any_field_stays_out_of_the_findings() {
    let full = document(
        "
        networking: {networkType: a, machineNetwork: [{cidr: 10.0.0.0/16}], clusterNetwork: [{cidr: 10.128.0.0/14, hostPrefix: 23}]}
        platform: {vsphere: {apiVIPs: [10.0.0.5], apiVIP: 10.0.0.5, ingressVIP: 10.0.0.7, password: a, vcenters: [{password: a}]}}
        compute: [{name: worker, replicas: 1, architecture: amd64, hyperthreading: Enabled, platform: {}}]
        proxy: {httpProxy: 'http://a', httpsProxy: 'http://a', noProxy: a}
        imageDigestSources: [{source: a, mirrors: [a]}]
        featureGates: [a]
        sshKey: ''
        pullSecret: ''
        additionalTrustBundle: ''
        publish: External",
    );
    let credentials = [
        json!("https://user:hunter2@10.128.0.1"),
        json!("http://user:hunter2,x@proxy"),
        json!(r#"{"auths": {"a": {"auth": "hunter2"}}}"#),
        json!("password hunter2"),
        json!({"user:hunter2@proxy": 1, "hunter2": null}),
        json!([{"password": "hunter2"}]),
    ];
    let mut denied = 0;
    for pointer in pointers(&full, "") {
        for credential in &credentials {
            let mut spoiled = full.clone();
            *spoiled.pointer_mut(&pointer).unwrap() = credential.clone();
            let findings = validate(
                spoiled.to_string().as_bytes(),
                Purpose::Unknown,
                Some(br#"{"auths": {"hunter2": "hunter2"}}"#),
            );
            assert!(!format!("{findings:?}").contains("hunter2"), "{pointer}: {findings:?}");
            denied += usize::from(
                findings.iter().any(|finding| finding.denies() && finding.field != "pullSecret"),
            );
        }
    }
    assert!(denied > 150, "only {denied} of the spoiled documents were denied");
}

#[test]
fn a_password_of_the_wrong_type_is_not_quoted() {
    let findings =
        validate_document(&parse("platform: {vsphere: {password: [hunter2], vcenters: hunter2}}"));
    let expected = [
        "deny platform.vsphere.vcenters: not a string",
        "deny platform.vsphere.password: not a list",
    ];
    assert_findings(&findings, &expected, "wrong types");
    assert!(!format!("{findings:?}").contains("hunter2"));
}
