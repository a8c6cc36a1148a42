//! Attempts: their pods, their back-off and their limits. And installs by other controllers.

use jiff::SignedDuration;
use serde_json::{Value, json};

use super::hub::{Hub, RELEASE, at, demo, parse};
use crate::hive::api::keys;
use crate::model::ObjectId;
use crate::model::resource::{CLUSTER_IMAGE_SETS, CLUSTER_PROVISIONS, JOBS, SECRETS};

const NEVER: i64 = i64::MAX;

fn variable<'a>(container: &'a Value, name: &str) -> &'a Value {
    let variables = container["env"].as_array().unwrap();
    variables.iter().rfind(|v| v["name"] == name).map_or(&Value::Null, |v| &v["value"])
}

#[test]
fn the_back_off_doubles_up_to_a_day_and_few_failures_are_kept() {
    let mut hub = Hub::with("{}");
    let mut minutes = Vec::new();
    for _ in 0..13 {
        let back_off = hub.play(NEVER).unwrap();
        assert_eq!(hub.condition("ProvisionFailed"), "True/QuotaExceeded");
        minutes.push(back_off.as_mins());
        hub.wait(back_off);
    }
    assert_eq!(minutes, [1, 2, 4, 8, 16, 32, 64, 128, 256, 512, 1024, 1440, 1440]);
    let attempt = |address| hub.get(&address)["spec"]["attempt"].as_i64().unwrap();
    let kept: Vec<_> = hub.all(CLUSTER_PROVISIONS).into_iter().map(attempt).collect();
    assert_eq!(kept, [0, 10, 11, 12]);
    assert_eq!(hub.cloud.len(), 1, "each attempt clears up after the one before");
}

#[test]
fn each_limit_stops_provisioning_for_good() {
    let once = "metadata: {annotations: {hive.openshift.io/try-install-once: 'true'}}";
    let reasons = |list: &[&str]| Some(list.iter().map(|&reason| reason.to_owned()).collect());
    let limit = |limit| format!("spec: {{installAttemptsLimit: {limit}}}");
    for (patch, retry_reasons, attempts, reason) in [
        (once, None, 1, "InstallOnlyOnceSet"),
        (&limit(0), None, 0, "InstallAttemptsLimitReached"),
        (&limit(2), reasons(&["QuotaExceeded"]), 2, "InstallAttemptsLimitReached"),
        ("{}", reasons(&[]), 1, "FailureReasonNotRetryable"),
    ] {
        let mut hub = Hub::with(patch);
        hub.settings.retry_reasons = retry_reasons;
        while let Some(back_off) = hub.play(NEVER) {
            hub.wait(back_off);
        }
        hub.edit("spec: {installAttemptsLimit: 9}");
        hub.settle();
        assert_eq!(hub.attempts.len(), attempts, "{patch}");
        assert_eq!(hub.condition("ProvisionStopped"), format!("True/{reason}"));
        assert_eq!(hub.condition("Provisioned"), "False/ProvisionStopped");
    }
}

#[test]
fn an_attempt_that_vanishes_or_gives_no_cause_is_replaced_at_once() {
    let mut hub = Hub::with("{}");
    let first = hub.start();
    hub.delete(&first);
    hub.settle();
    hub.put(&hub.current(), &parse("spec: {stage: failed}"));
    hub.settle();
    assert_eq!(hub.attempts, [0, 1, 2]);
    assert_eq!(hub.condition("ProvisionFailed"), "True/MissingCondition");
}

#[test]
fn an_attempt_that_fails_early_hands_on_what_it_should_have_cleared_up() {
    let mut hub = Hub::with("{}");
    let back_off = hub.play(NEVER).unwrap();
    hub.wait(back_off);
    hub.settle();
    hub.fail(&hub.current(), "ImagePullFailed");
    hub.wait(back_off * 2);
    hub.settle();
    assert_eq!(hub.get(&hub.current())["spec"]["prevInfraID"], "infra-0");
}

#[test]
fn an_attempt_under_way_is_followed_when_its_inputs_are_gone() {
    let mut hub = Hub::with("{}");
    hub.settings.protect_installed = true;
    let provision = hub.start();
    hub.report(&provision, &[("InstallPodStuck", "Unschedulable")]);
    hub.settle();
    assert_eq!(hub.condition("InstallLaunchError"), "True/Unschedulable");
    for input in [at(SECRETS, "config"), at(SECRETS, "pull"), at(CLUSTER_IMAGE_SETS, "stable")] {
        hub.delete(&input);
    }
    hub.play(0);
    assert_eq!(hub.condition("InstallLaunchError"), "False/InstallLaunchSuccessful");
    assert_eq!(hub.condition("ProvisionFailed"), "False/ProvisionSucceeded");
    assert_eq!(hub.condition("Provisioned"), "True/Provisioned");
    assert_eq!(hub.cd()["spec"]["installed"], true);
    assert_eq!(hub.cd()["metadata"]["annotations"][keys::PROTECTED_DELETE], "true");
    let platform = &hub.cd()["spec"]["clusterMetadata"]["platform"];
    assert_eq!(*platform, json!({"aws": {"hostedZoneRole": "zone-role"}}));
    assert!(hub.secret("demo-metadata-json", "metadata.json").contains("infra-0"));
}

#[test]
fn a_restore_that_lost_the_status_and_the_owners_carries_on_counting() {
    let mut hub = Hub::with("{}");
    for _ in 0..2 {
        let back_off = hub.play(NEVER).unwrap();
        hub.wait(back_off);
    }
    hub.edit("{status: null, metadata: {uid: restored}}");
    for kind in [CLUSTER_PROVISIONS, SECRETS] {
        for address in hub.all(kind) {
            hub.put(&address, &parse("metadata: {ownerReferences: null}"));
        }
    }
    hub.play(2);
    assert_eq!(hub.attempts, [0, 1, 2]);
    let mut children = hub.all(CLUSTER_PROVISIONS);
    children.push(at(SECRETS, "demo-merged-pull-secret"));
    for child in children {
        let owner = &hub.get(&child)["metadata"]["ownerReferences"][0];
        assert_eq!((&owner["uid"], &owner["controller"]), (&json!("restored"), &json!(true)));
    }
}

#[test]
fn the_provision_of_an_earlier_cluster_of_the_same_name_is_not_taken_over() {
    let mut hub = Hub::with("{}");
    hub.play(0);
    let spec = parse("{installed: null, clusterMetadata: null}");
    hub.wait(SignedDuration::from_hours(1));
    let metadata = json!({"uid": "successor", "creationTimestamp": hub.now});
    hub.put(&demo(), &json!({"metadata": metadata, "spec": spec, "status": null}));
    hub.play(0);
    assert_eq!(hub.attempts, [0, 0]);
}

#[test]
fn a_cluster_on_its_way_to_another_hub_stops_installing() {
    let mut hub = Hub::with("{}");
    hub.start();
    hub.annotate(keys::RELOCATE, Some("move/outgoing"));
    hub.settle();
    hub.play(0);
    assert!(hub.all(CLUSTER_PROVISIONS).is_empty());
    assert_eq!(hub.attempts, [0]);
}

#[test]
fn the_installer_pod_is_told_where_everything_is() {
    let mut hub = Hub::with(
        "spec: {provisioning: {manifestsConfigMapRef: {name: extra}, \
         installerEnv: [{name: HOME, value: /mine}, {name: HTTPS_PROXY, value: other}]}}",
    );
    hub.settings.image_pull_secret = Some("for-hive".into());
    hub.put_secret(&SECRETS.at("plimsoll", "for-hive"), keys::PULL_SECRET_KEY, "{}");
    let address = hub.start();
    let provision = hub.get(&address);
    assert_eq!(provision["metadata"]["labels"][keys::REGION_LABEL], "us-east-1");
    let pod = &provision["spec"]["podSpec"];
    let installer = &pod["containers"][0];
    for (name, value) in [
        ("OPENSHIFT_INSTALL_RELEASE_IMAGE_OVERRIDE", RELEASE),
        ("INSTALLCONFIG_SECRET_NAME", "config"),
        ("PULLSECRET_SECRET_NAME", "demo-merged-pull-secret"),
        ("CREDS_SECRET_NAME", "cloud"),
        ("MANIFESTS_CONFIGMAP_NAME", "extra"),
        ("HOME", "/mine"),
        ("HTTPS_PROXY", "http://proxy.example"),
    ] {
        assert_eq!(variable(installer, name), value, "{name}");
    }
    assert_eq!(installer["args"].as_array().unwrap()[2..], ["team", &address.name]);
    assert_eq!(pod["initContainers"][1]["image"], "cli");
    let secrets = json!([{"name": "demo-merged-pull-secret"}, {"name": "for-hive"}]);
    assert_eq!(pod["imagePullSecrets"], secrets);
    assert_eq!(hub.secret("for-hive", keys::PULL_SECRET_KEY), "{}");
}

#[test]
fn a_role_is_assumed_through_a_profile_that_it_cannot_add_to() {
    let mut hub = Hub::with(
        r#"spec: {platform: {aws: {credentialsSecretRef: null,
             credentialsAssumeRole: {roleARN: role, externalID: "a\nb = c"}}}}"#,
    );
    hub.settings.aws_service_provider_secret = Some("provider".into());
    hub.put_secret(&SECRETS.at("plimsoll", "provider"), "aws_config", "[default]\nkey = k");
    hub.play(0);
    assert_eq!(hub.condition("RequirementsMet"), "False/AssumeRoleNotPossible");

    hub.edit("spec: {platform: {aws: {credentialsAssumeRole: {externalID: a}}}}");
    let provision = hub.start();
    let installer = &hub.get(&provision)["spec"]["podSpec"]["containers"][0];
    let profile =
        hub.secret(variable(installer, "CREDS_SECRET_NAME").as_str().unwrap(), "aws_config");
    let expected = "[default]\nsource_profile = source\nrole_arn = role\nexternal_id = a\n\n\
                    [profile source]\nkey = k\n";
    assert_eq!(profile, expected);
}

fn agent_install() -> (Hub, ObjectId) {
    let mut hub = Hub::with(
        "spec: {provisioning: null, clusterInstallRef: \
         {group: agent.example, version: v1, kind: Install, name: mine}}",
    );
    hub.settle();
    assert_eq!(hub.condition("RequirementsMet"), "False/ClusterInstallNotFound");
    let install = ObjectId::new("agent.example/v1", "Install", "team", "mine");
    hub.put(
        &install,
        &parse("{spec: {imageSetRef: {name: stable}}, status: {installRestarts: 2}}"),
    );
    (hub, install)
}

#[test]
fn a_cluster_install_is_mirrored_to_its_end() {
    let (mut hub, install) = agent_install();
    hub.report(&install, &[("RequirementsMet", "Ready")]);
    hub.play(0);
    assert_eq!(hub.condition("ClusterInstallRequirementsMet"), "True/Ready");
    assert_eq!(hub.condition("Provisioned"), "False/Provisioning");
    assert_eq!(hub.condition("InstallImagesNotResolved"), "False/ImagesResolved");
    assert_eq!(hub.cd()["status"]["installRestarts"], 2);
    assert_eq!(hub.cd()["status"]["installStartedTimestamp"], json!(hub.now));

    hub.report(&install, &[("Stopped", "Done"), ("Completed", "Done")]);
    hub.settle();
    assert!(hub.cd()["spec"]["installed"].is_null(), "not without its metadata");
    let metadata = "spec: {clusterMetadata: {infraID: a, clusterID: b, \
                    adminKubeconfigSecretRef: {name: c}, adminPasswordSecretRef: {name: d}}}";
    hub.put(&install, &parse(metadata));
    hub.settle();
    assert_eq!(hub.cd()["spec"]["installed"], true);
    assert_eq!(hub.cd()["spec"]["clusterMetadata"]["infraID"], "a");
    assert!(hub.attempts.is_empty());
}

#[test]
fn a_cluster_install_that_gives_up_is_terminal() {
    let (mut hub, install) = agent_install();
    let kinds = "[{group: agent.example, version: v1, kind: Install, skipImageSetJob: true}]";
    hub.settings.cluster_install_kinds = serde_json::from_value(parse(kinds)).unwrap();
    hub.report(&install, &[("Stopped", "Done"), ("Failed", "NoHosts")]);
    hub.settle();
    assert_eq!(hub.condition("ProvisionFailed"), "True/NoHosts");
    assert_eq!(hub.condition("ProvisionStopped"), "True/InstallAttemptsLimitReached");
    assert_eq!(hub.condition("Provisioned"), "False/ProvisionStopped");
    assert!(hub.all(JOBS).is_empty());
}
