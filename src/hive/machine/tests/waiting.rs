//! What holds an install back, how that is told, and what resumes it.

use jiff::SignedDuration;
use serde_json::json;

use super::hub::{Hub, INSTALL_CONFIG, PULL_SECRET, at, demo, parse};
use crate::hive::api::keys;
use crate::model::resource::{CLUSTER_IMAGE_SETS, DNS_ZONES, JOBS, SECRETS};

const MINUTE: SignedDuration = SignedDuration::from_mins(1);

fn assert_nothing_started(hub: &Hub) {
    assert!(hub.all(JOBS).is_empty() && hub.attempts.is_empty());
}

#[test]
fn each_missing_input_is_named_and_starts_nothing() {
    let provisioning = |patch| format!("spec: {{provisioning: {patch}}}");
    let cases = [
        (provisioning("{imageSetRef: {name: gone}}"), "ClusterImageSetNotFound", "Set gone"),
        (provisioning("{imageSetRef: null}"), "ReleaseImageNotSet", "releaseImage"),
        (provisioning("{installConfigSecretRef: null}"), "InstallConfigRefNotSet", "SecretRef"),
        (
            provisioning("{installConfigSecretRef: {name: x}}"),
            "InstallConfigSecretNotFound",
            "team/x",
        ),
        (
            provisioning("{installConfigSecretRef: {name: ../x}}"),
            "InstallConfigSecretNotFound",
            "../x",
        ),
        (
            provisioning("{installConfigSecretRef: {name: pull}}"),
            "InstallConfigValidationFailed",
            "key",
        ),
        (provisioning("{customizationRef: {name: x}}"), "CustomizationRefNotAvailable", "team/x"),
        (provisioning("null"), "ProvisioningNotSet", "clusterInstallRef"),
        ("spec: {pullSecretRef: null}".into(), "PullSecretNotAvailable", "globalPullSecret"),
        ("spec: {pullSecretRef: {name: x}}".into(), "PullSecretNotAvailable", "team/x"),
        (
            "spec: {platform: {aws: {region: north}}}".into(),
            "InstallConfigValidationFailed",
            "region",
        ),
    ];
    for (patch, reason, hint) in cases {
        let mut hub = Hub::with(&patch);
        assert_eq!(hub.settle(), None);
        assert_eq!(hub.condition("RequirementsMet"), format!("False/{reason}"));
        assert!(
            hub.message("RequirementsMet").contains(hint),
            "{}",
            hub.message("RequirementsMet")
        );
        assert_eq!(hub.events.iter().filter(|event| event.is_warning).count(), 1, "{patch}");
        assert_nothing_started(&hub);
    }
}

#[test]
fn an_image_set_that_appears_is_acknowledged() {
    let mut hub = Hub::with("spec: {provisioning: {imageSetRef: {name: next}}}");
    hub.settle();
    hub.put(&at(CLUSTER_IMAGE_SETS, "next"), &parse("spec: {releaseImage: new}"));
    hub.settle();
    assert_eq!(hub.condition("RequirementsMet"), "Unknown/ClusterImageSetFound");
    hub.start();
    assert_eq!(hub.condition("RequirementsMet"), "True/AllRequirementsMet");
}

#[test]
fn conditions_are_initialised_and_sorted_bad_then_good_then_unknown() {
    let mut hub = Hub::with(
        "status: {conditions: [{type: Ready, status: 'True'}, \
         {type: ClusterImageSetNotFound, status: 'False'}]}",
    );
    hub.settings.image = None;
    hub.settle();
    let conditions = hub.cd()["status"]["conditions"].as_array().unwrap();
    let kinds: Vec<_> = conditions.iter().map(|c| c["type"].as_str().unwrap()).collect();
    assert_eq!(kinds[..3], ["RequirementsMet", "AuthenticationFailure", "Ready"]);
    assert!(kinds[3..].is_sorted() && kinds.len() == 16, "{kinds:?}");
    assert_eq!(hub.condition("RequirementsMet"), "False/HiveImageNotSet");
    assert_eq!(hub.condition("InstallerImageResolutionFailed"), "Unknown/Initialized");
}

#[test]
fn a_new_reason_moves_the_probe_time_but_not_the_transition_time() {
    let mut hub = Hub::with("spec: {pullSecretRef: null}");
    hub.settle();
    let first = hub.now;
    hub.wait(MINUTE);
    hub.edit("spec: {provisioning: {imageSetRef: null}}");
    hub.settle();
    let condition = &hub.cd()["status"]["conditions"][0];
    assert_eq!(condition["lastTransitionTime"], json!(first));
    assert_eq!(condition["lastProbeTime"], json!(hub.now));
}

#[test]
fn a_paused_cluster_is_not_touched() {
    let mut hub = Hub::with("{}");
    hub.annotate(keys::RECONCILE_PAUSE, Some("T"));
    hub.settle();
    assert_eq!(hub.writes, 0);
}

#[test]
fn one_pull_secret_is_copied_and_of_two_the_local_one_wins() {
    let mut hub = Hub::with("{}");
    let merged = |hub: &Hub| hub.secret("demo-merged-pull-secret", keys::PULL_SECRET_KEY);
    hub.start();
    assert_eq!(merged(&hub), PULL_SECRET);

    let global = SECRETS.at("plimsoll", "global");
    hub.settings.global_pull_secret = Some("global".into());
    let both = r#"{"x": 1, "auths": {"z": {"email": "e", "auth": "a"}, "registry.example": {}}}"#;
    hub.put_secret(&global, keys::PULL_SECRET_KEY, both);
    hub.settle();
    let expected =
        r#"{"auths":{"registry.example":{"auth":"bG9jYWw="},"z":{"auth":"a","email":"e"}}}"#;
    assert_eq!(merged(&hub), expected);

    hub.put_secret(&global, keys::PULL_SECRET_KEY, "{}");
    hub.settle();
    assert_eq!(merged(&hub), r#"{"auths":{"registry.example":{"auth":"bG9jYWw="}}}"#);
}

#[test]
fn a_broken_pull_secret_is_not_quoted() {
    let mut hub = Hub::with("{}");
    hub.put_secret(&at(SECRETS, "pull"), keys::PULL_SECRET_KEY, r#"{"auths": "hunter2"}"#);
    hub.settle();
    assert_eq!(hub.condition("RequirementsMet"), "False/PullSecretNotAvailable");
    assert!(!hub.cd().to_string().contains("hunter2"));
}

#[test]
fn an_unverified_release_starts_nothing_and_is_tried_again() {
    let mut hub = Hub::with("{}");
    hub.signature = Err("no store answered".into());
    assert_eq!(hub.settle(), Some(MINUTE));
    assert_eq!(hub.condition("InstallImagesNotResolved"), "True/ReleaseImageVerificationFailed");
    assert_eq!(hub.message("InstallImagesNotResolved"), "no store answered");
    assert_nothing_started(&hub);
    hub.signature = Ok(());
    hub.start();
    assert_eq!(hub.condition("InstallImagesNotResolved"), "False/ImagesResolved");
}

#[test]
fn a_failed_job_is_reported_and_replaced() {
    let mut hub = Hub::with("{}");
    let job = at(JOBS, "demo-imageset");
    hub.settle();
    hub.report(&job, &[("Failed", "DeadlineExceeded")]);
    hub.settle();
    assert_eq!(hub.condition("InstallImagesNotResolved"), "True/JobToResolveImagesFailed");
    assert!(hub.message("InstallImagesNotResolved").contains("DeadlineExceeded"));
    assert!(hub.has(&job) && hub.get(&job)["status"].is_null());
    hub.start();
    assert!(!hub.has(&job));
}

#[test]
fn minimal_mode_needs_an_override_and_runs_no_job() {
    let mut hub = Hub::with("{}");
    hub.annotate(keys::MINIMAL_INSTALL, Some("true"));
    hub.settle();
    let reason = "True/MinimalInstallModeWithoutImageOverride";
    assert_eq!(hub.condition("InstallImagesNotResolved"), reason);
    hub.edit("spec: {provisioning: {installerImageOverride: mine}}");
    hub.settle();
    assert_eq!(hub.cd()["status"]["cliImage"], "<NONE>");
    let pod = &hub.get(&hub.current())["spec"]["podSpec"];
    assert_eq!(pod["containers"][0]["image"], "mine");
    assert_eq!(pod["initContainers"].as_array().unwrap().len(), 1);
    assert!(hub.all(JOBS).is_empty());
}

#[test]
fn an_install_config_that_the_installer_refused_is_tried_again_only_once_changed() {
    let mut hub = Hub::with("{}");
    let provision = hub.start();
    hub.fail(&provision, "InvalidAWSTags");
    hub.wait(MINUTE);
    assert_eq!(hub.settle(), None);
    assert_eq!(hub.condition("RequirementsMet"), "False/InstallConfigValidationFailed");
    assert_eq!(hub.attempts, [0]);
    let fixed = format!("{INSTALL_CONFIG}fips: false\n");
    hub.put_secret(&at(SECRETS, "config"), keys::INSTALL_CONFIG_KEY, &fixed);
    hub.settle();
    assert_eq!(hub.attempts, [0, 1]);
}

#[test]
fn a_failure_to_load_the_install_config_is_retried_as_the_cloud_may_have_caused_it() {
    let mut hub = Hub::with("{}");
    let provision = hub.start();
    hub.fail(&provision, "FallbackInvalidInstallConfig");
    hub.wait(MINUTE);
    hub.settle();
    assert_eq!(hub.attempts, [0, 1]);
}

#[test]
fn a_zone_that_never_comes_stops_the_install_after_ten_minutes() {
    let mut hub = Hub::with("spec: {manageDNS: true}");
    assert_eq!(hub.settle(), Some(MINUTE * 10));
    assert_eq!(hub.condition("DNSNotReady"), "True/DNSNotReady");
    hub.wait(MINUTE * 10);
    hub.settle();
    assert_eq!(hub.condition("DNSNotReady"), "True/DNSNotReadyTimedOut");
    assert_eq!(hub.condition("ProvisionStopped"), "True/DNSNotReadyTimedOut");
    hub.play(0);
    assert_eq!(hub.condition("DNSNotReady"), "False/DNSReady");
    assert_nothing_started(&hub);
}

#[test]
fn a_zone_error_is_passed_on_and_only_a_fatal_one_stops_the_install() {
    let zone = at(DNS_ZONES, "demo-zone");
    let fatal = "True/DNSZoneFailedToReconcile";
    for (kind, reason, stopped) in [
        ("InsufficientCredentials", "InsufficientCredentials", fatal),
        ("AuthenticationFailure", "AuthenticationFailure", fatal),
        ("APIOptInRequired", "APIOptInRequiredForDNS", fatal),
        ("DNSError", "Throttled", "Unknown/Initialized"),
    ] {
        let mut hub = Hub::with("spec: {manageDNS: true}");
        hub.settle();
        hub.report(&zone, &[(kind, "Throttled")]);
        hub.settle();
        assert_eq!(hub.condition("DNSNotReady"), format!("True/{reason}"));
        assert_eq!(hub.condition("ProvisionStopped"), stopped);
        assert_nothing_started(&hub);

        hub.wait(MINUTE * 30);
        hub.report(&zone, &[]);
        assert_eq!(hub.settle(), Some(MINUTE * 10), "the wait starts afresh");
    }
}

#[test]
fn a_zone_of_someone_else_is_neither_used_nor_deleted() {
    let zone = at(DNS_ZONES, "demo-zone");
    let mut hub = Hub::with("spec: {manageDNS: true}");
    hub.report(&zone, &[("ZoneAvailable", "")]);
    hub.settle();
    assert_eq!(hub.condition("DNSNotReady"), "True/DNSZoneResourceConflict");
    assert_nothing_started(&hub);
    hub.delete(&demo());
    hub.settle();
    assert!(hub.has(&zone) && !hub.has(&demo()));
}

#[test]
fn managed_dns_needs_a_cloud() {
    let mut hub = Hub::with("spec: {manageDNS: true, platform: {aws: null, none: {}}}");
    hub.settle();
    assert_eq!(hub.condition("DNSNotReady"), "True/DNSUnsupportedPlatform");
    assert_nothing_started(&hub);
}
