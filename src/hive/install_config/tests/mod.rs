//! Each case changes a valid install-config and lists every finding that it should get.

mod agreement;
mod conformance;
mod installer;
mod networking;
mod platforms;
mod reading;

use serde_json::{Value, json};

use super::{Purpose, validate, validate_document};
use crate::input::yaml;
use crate::model::finding::Finding;

fn parse(text: &str) -> Value {
    yaml::documents(text.as_bytes()).unwrap().pop().unwrap_or_else(|| json!({}))
}

/// The smallest valid install-config, with the top-level keys of `changes` put in.
fn document(changes: &str) -> Value {
    let mut document = parse(
        "{apiVersion: v1, metadata: {name: demo}, baseDomain: example.com, platform: {none: {}}}",
    );
    document.as_object_mut().unwrap().extend(parse(changes).as_object().unwrap().clone());
    document
}

#[track_caller]
fn check(changes: &str, expected: &[&str]) {
    crate::hive::report::assert_findings(&validate_document(&document(changes)), expected, changes);
}

const AWS: &str = "platform: {aws: {region: us-east-1}}";
const GCP: &str = "platform: {gcp: {region: us-east1}}";
const AZURE: &str = "platform: {azure: {region: centralus, baseDomainResourceGroupName: dns}}";
const VSPHERE: &str = "platform: {vsphere: {vCenter: vc, username: u, password: p, datacenter: dc, defaultDatastore: ds}}";
const NUTANIX: &str = "platform: {nutanix: {subnetUUIDs: [s], \
    prismCentral: {endpoint: {address: prism.example.com, port: 9440}, username: u, password: p}, \
    prismElements: [{uuid: e, endpoint: {address: element, port: 9440}}]}}";

/// As [`check`], on another platform.
#[track_caller]
fn check_on(platform: &str, changes: &str, expected: &[&str]) {
    check(&format!("{platform}\n{changes}"), expected);
}

fn validate_text(text: &str) -> Vec<Finding> {
    validate(text.as_bytes(), Purpose::Unknown, None)
}
