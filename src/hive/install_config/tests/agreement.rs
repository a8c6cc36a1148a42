use serde_json::json;

use super::{AWS, AZURE, GCP, NUTANIX, Purpose, document, parse, validate};
use crate::hive::api::{ClusterDeployment, read};
use crate::hive::install_config::agreement::required_by_hive;
use crate::hive::install_config::decode::decode;
use crate::hive::report::{Report, assert_findings};

fn deployment(platform: &str) -> ClusterDeployment {
    read(&json!({"spec": {"clusterName": "demo", "baseDomain": "example.com", "platform": parse(platform)}})).unwrap()
}

/// Hive's checks alone, without the installer's.
#[track_caller]
fn hive(platform: &str, changes: &str, expected: &[&str]) {
    let mut report = Report::default();
    let config = decode(&document(changes), &mut report).unwrap();
    required_by_hive(&config, &deployment(platform).spec.platform, &mut report);
    assert_findings(&report.finish(), expected, changes);
}

#[track_caller]
fn all(platform: &str, source: &str, expected: &[&str]) {
    assert_findings(
        &validate(source.as_bytes(), Purpose::Deployment(&deployment(platform).spec), None),
        expected,
        source,
    );
}

#[test]
fn a_cloud_must_be_present_and_in_the_same_region() {
    for (cloud, region, same, other) in [
        ("aws", "us-east-1", AWS, GCP),
        ("gcp", "us-east1", GCP, AWS),
        ("azure", "centralus", AZURE, AWS),
    ] {
        let platform = |region| format!("{cloud}: {{region: {region}}}");
        hive(&platform(region), same, &[]);
        hive(&platform(region), other, &[&format!("deny platform.{cloud}: is missing")]);
        hive(
            &platform("us-west2"),
            same,
            &[&format!(
                "deny platform.{cloud}.region: \"{region}\", but the ClusterDeployment's region is \"us-west2\""
            )],
        );
    }
    hive("aws: {region: US-EAST-1}", AWS, &["deny platform.aws.region: make them agree"]);
}

#[test]
fn vsphere_needs_credentials_at_the_top_or_in_every_vcenter() {
    const NONE: &[&str] = &["deny platform.vsphere: no credentials"];
    hive("vsphere: {}", AWS, &["deny platform.vsphere: is missing"]);
    for (fields, expected) in [
        ("vCenter: v", NONE),
        ("vCenter: v, username: u, password: p", &[]),
        ("vCenter: v, password: p", NONE),
        ("vCenter: v, username: u", NONE),
        ("vcenters: [{user: u, password: p}, {user: v, password: q}]", &[]),
        (
            "vcenters: [{user: u, password: p}, {}]",
            &["deny platform.vsphere.vcenters[1]: no credentials"],
        ),
        ("vcenters: [{user: u, password: p}, {}], username: u, password: p", &[]),
    ] {
        hive("vsphere: {}", &format!("platform: {{vsphere: {{{fields}}}}}"), expected);
    }
}

#[test]
fn nutanix_must_name_the_same_prism_central() {
    const ADDRESS: &str =
        "deny platform.nutanix.prismCentral.endpoint.address: \"other.example.com\"";
    const PORT: &str = "deny platform.nutanix.prismCentral.endpoint.port: \"1234\"";
    let prism = |host, port| {
        format!("nutanix: {{prismCentral: {{address: {host}.example.com, port: {port}}}}}")
    };
    hive(&prism("prism", 9440), NUTANIX, &[]);
    hive(&prism("other", 9440), NUTANIX, &[ADDRESS]);
    hive(&prism("other", 9440), "platform: null", &["deny platform.nutanix: is missing"]);
    hive(&prism("other", 1234), NUTANIX, &[ADDRESS, PORT]);
    hive(&prism("prism", 1234), NUTANIX, &[PORT]);
}

#[test]
fn a_sentence_or_an_empty_document_is_denied_on_any_platform() {
    all("azure: {region: centralus}", "This is no install-config.", &["deny : must be a map"]);
    all("none: {}", "", &["deny : is empty"]);
}

#[test]
fn what_hive_does_not_compare_only_warns() {
    let source = |changes| document(changes).to_string();
    all("none: {}", &source("baseDomain: example.com."), &[]);
    all("agentBareMetal: {}", &source(""), &[]);
    all(
        "none: {}",
        &source("metadata: {name: other}\nbaseDomain: example.org"),
        &["warn metadata.name: clusterName is \"demo\"", "warn baseDomain: \"example.org\""],
    );
    for platform in ["openstack", "ibmcloud", "baremetal", "none"] {
        all(
            &format!("{platform}: {{}}"),
            &source(AWS),
            &[&format!("warn platform.{platform}: is missing")],
        );
    }
    all(
        "ibmcloud: {region: eu-de}",
        &source("platform: {ibmcloud: {region: us-south}}"),
        &["warn platform.ibmcloud.region: \"eu-de\""],
    );
}

#[test]
fn hives_findings_and_the_installers_come_together() {
    let source =
        document(&format!("{AWS}\nnetworking: {{serviceNetwork: [10.0.0.0/20]}}")).to_string();
    all(
        "aws: {region: eu-west-1}",
        &source,
        &["deny platform.aws.region: eu-west-1", "deny networking.serviceNetwork[0]: overlaps"],
    );
}
