//! Expiry, protection and deprovisioning.

use jiff::SignedDuration;
use serde_json::json;

use super::hub::{Hub, at, demo, parse};
use crate::hive::api::keys;
use crate::model::ObjectId;
use crate::model::resource::{
    CLUSTER_DEPROVISIONS, CUSTOMIZATIONS, DNS_ZONES, NAMESPACES, SECRETS,
};

const HOUR: SignedDuration = SignedDuration::from_hours(1);

fn request() -> ObjectId {
    at(CLUSTER_DEPROVISIONS, "demo")
}

fn deleted(patch: &str) -> Hub {
    let mut hub = Hub::adopted(patch);
    hub.delete(&demo());
    hub.settle();
    hub
}

#[test]
fn delete_after_counts_from_creation_even_while_the_cluster_waits() {
    let mut hub = Hub::with("spec: {pullSecretRef: null}");
    hub.wait(HOUR);
    hub.annotate(keys::DELETE_AFTER, Some("2h30m"));
    assert_eq!(hub.settle(), Some(HOUR * 3 / 2));
    hub.wait(HOUR * 3 / 2);
    hub.settle();
    assert!(!hub.has(&demo()));
}

#[test]
fn a_bad_delete_after_is_shown_and_starts_nothing_until_it_is_fixed() {
    let mut hub = Hub::with("{}");
    hub.annotate(keys::DELETE_AFTER, Some("2d"));
    hub.play(0);
    assert_eq!(hub.condition("DeletionBlocked"), "True/InvalidDeleteAfter");
    assert!(hub.message("DeletionBlocked").contains("24h") && hub.attempts.is_empty());
    hub.annotate(keys::DELETE_AFTER, Some("48h"));
    assert_eq!(hub.play(0), Some(HOUR * 48));
    assert_eq!((hub.condition("DeletionBlocked").as_str(), hub.attempts.len()), ("/", 1));
}

#[test]
fn a_protected_cluster_outlives_its_expiry_and_its_deletion() {
    let mut hub = Hub::adopted("spec: {manageDNS: true}");
    hub.play(0);
    hub.annotate(keys::PROTECTED_DELETE, Some("true"));
    hub.annotate(keys::DELETE_AFTER, Some("0"));
    assert_eq!(hub.settle(), None);
    assert_eq!(hub.condition("DeletionBlocked"), "True/ProtectedDelete");
    assert!(hub.cd()["metadata"]["deletionTimestamp"].is_null());

    hub.delete(&demo());
    let writes = hub.writes;
    hub.settle();
    assert_eq!(hub.writes, writes);
    hub.annotate(keys::PROTECTED_DELETE, None);
    hub.play(0);
    assert!(!hub.has(&demo()) && hub.cloud.is_empty());
}

#[test]
fn some_clusters_are_let_go_without_a_deprovision() {
    for patch in [
        "spec: {preserveOnDelete: true}",
        "spec: {installed: false, clusterMetadata: null}",
        "spec: {platform: {aws: null, baremetal: {}}}",
        "spec: {clusterInstallRef: {name: agent}}",
        "metadata: {annotations: {hive.openshift.io/relocate: move/complete}}",
    ] {
        let hub = deleted(patch);
        assert!(!hub.has(&demo()) && !hub.has(&request()), "{patch}");
    }
}

#[test]
fn what_blocks_a_deletion_is_shown() {
    let relocating = "metadata: {annotations: {hive.openshift.io/relocate: move/outgoing}}";
    for (patch, reason, hint) in [
        ("spec: {provisioning: null}", "ClusterMetadataIncomplete", "aws.hostedZoneRole"),
        ("spec: {platform: {aws: null, none: {}}}", "DeprovisionUnsupportedPlatform", "preserve"),
        (relocating, "Relocating", "/complete"),
    ] {
        let hub = deleted(patch);
        assert_eq!(hub.condition("DeletionBlocked"), format!("True/{reason}"));
        assert!(hub.message("DeletionBlocked").contains(hint) && !hub.has(&request()), "{patch}");
    }
}

#[test]
fn a_fake_cluster_needs_no_platform_metadata() {
    let hub = deleted(
        "{spec: {provisioning: null}, metadata: {annotations: {hive.openshift.io/fake-cluster: '1'}}}",
    );
    assert!(hub.has(&request()));
}

#[test]
fn refused_credentials_are_shown_and_preserving_abandons_the_deprovision() {
    let mut hub = deleted("{}");
    assert_eq!(hub.condition("Provisioned"), "False/Deprovisioning");
    assert_eq!(hub.get(&request())["spec"]["metadataJSONSecretRef"]["name"], "demo-metadata-json");
    hub.report(&request(), &[("AuthenticationFailure", "Denied")]);
    hub.settle();
    assert_eq!(hub.condition("DeprovisionLaunchError"), "True/Denied");
    assert_eq!(hub.condition("Provisioned"), "False/DeprovisionFailed");
    hub.edit("spec: {preserveOnDelete: true}");
    hub.settle();
    assert!(!hub.has(&demo()));
}

#[test]
fn a_cluster_whose_secrets_are_gone_is_deprovisioned_without_them() {
    let mut hub = Hub::adopted("{}");
    hub.settings.image_pull_secret = Some("missing".into());
    for secret in hub.all(SECRETS) {
        hub.delete(&secret);
    }
    hub.delete(&demo());
    hub.play(0);
    assert!(hub.get(&request())["spec"]["metadataJSONSecretRef"].is_null());
    assert!(!hub.has(&demo()) && hub.cloud.is_empty());
}

#[test]
fn the_finalizer_waits_for_the_zone_which_learns_first_that_it_is_to_be_preserved() {
    let zone = at(DNS_ZONES, "demo-zone");
    let mut hub = Hub::adopted("{spec: {manageDNS: true}, metadata: {finalizers: [other]}}");
    hub.put(&zone, &parse("metadata: {finalizers: [dns]}"));
    hub.edit("spec: {preserveOnDelete: true}");
    hub.delete(&demo());
    hub.settle();
    assert_eq!(hub.get(&zone)["spec"]["preserveOnDelete"], true);
    assert_eq!(hub.cd()["metadata"]["finalizers"], json!(["other", keys::FINALIZER]));
    hub.put(&zone, &parse("metadata: {finalizers: []}"));
    hub.settle();
    assert_eq!(hub.cd()["metadata"]["finalizers"], json!(["other"]));
}

#[test]
fn a_finished_request_for_other_infrastructure_does_not_count() {
    let mut hub = Hub::adopted("{}");
    let labels = json!({keys::DEPLOYMENT_LABEL: "demo"});
    hub.put(&request(), &json!({"metadata": {"labels": labels}, "spec": {"infraID": "earlier"}}));
    hub.delete(&demo());
    hub.settle();
    assert_eq!(hub.condition("DeletionBlocked"), "True/DeprovisionConflict");
    assert!(hub.get(&request())["metadata"]["ownerReferences"].is_null(), "adopting would run it");
    hub.put(&request(), &parse("status: {completed: true}"));
    hub.play(0);
    assert!(!hub.has(&demo()) && hub.cloud.is_empty());
}

#[test]
fn a_foreground_deletion_gets_its_request_once_the_collector_is_done() {
    let mut hub = Hub::adopted("{}");
    hub.edit("metadata: {finalizers: [hive.openshift.io/deprovision, foregroundDeletion]}");
    hub.delete(&demo());
    hub.settle();
    assert!(!hub.has(&request()));
    hub.edit("metadata: {finalizers: [hive.openshift.io/deprovision]}");
    hub.play(0);
    assert!(!hub.has(&demo()) && hub.cloud.is_empty());
}

#[test]
fn a_terminating_namespace_is_not_held_up_and_the_leak_is_named() {
    let mut hub = Hub::adopted("{}");
    let namespace = at(NAMESPACES, "team");
    hub.put(&namespace, &parse("metadata: {finalizers: [content]}"));
    hub.delete(&namespace);
    hub.delete(&demo());
    hub.settle();
    assert!(!hub.has(&demo()) && !hub.has(&request()));
    let event = hub.events.last().unwrap();
    assert!(event.is_warning && event.note.contains("\"infra\""), "{event:?}");
}

#[test]
fn a_pool_gets_its_customization_back_unless_another_cluster_has_it() {
    let customization = CUSTOMIZATIONS.at("pools", "blue");
    for (holder, released) in [("demo", true), ("successor", false)] {
        let mut hub = Hub::adopted(
            "spec: {clusterPoolRef: {namespace: pools, clusterDeploymentCustomization: {name: blue}}}",
        );
        hub.put(&customization, &json!({"status": {"clusterDeploymentRef": {"name": holder}}}));
        hub.delete(&demo());
        hub.play(0);
        let status = &hub.get(&customization)["status"];
        assert_eq!(status["clusterDeploymentRef"].is_null(), released);
        assert_eq!(status["conditions"][0]["status"] == "True", released);
        assert!(!hub.has(&demo()));
    }
}
