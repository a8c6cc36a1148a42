//! Each case is a merge patch, in YAML, to a valid ClusterDeployment.

use serde_json::{Value, json};

use super::*;
use crate::hive::report::assert_findings;
use crate::input::yaml;

const VALID: &str = "
metadata: {name: demo}
spec:
  clusterName: demo
  baseDomain: clusters.example.com
  platform: {aws: {region: us-east-1, credentialsSecretRef: {name: cloud}}}
  provisioning: {installConfigSecretRef: {name: config}}";

const CREDENTIALS: &str = "credentialsSecretRef: {name: cloud}";
const METADATA: &str =
    "clusterMetadata: {clusterID: a, infraID: b, adminKubeconfigSecretRef: {name: c}}";
const AGENT_INSTALL: &str =
    "clusterInstallRef: {group: example.com, version: v1, kind: Install, name: demo}";

fn object(patches: &[&str]) -> Value {
    let mut object = json!({});
    for patch in [VALID].iter().chain(patches) {
        json_patch::merge(&mut object, &yaml::documents(patch.as_bytes()).unwrap()[0]);
    }
    object
}

fn deployment(patches: &[&str]) -> Reviewed {
    Reviewed::read(object(patches)).unwrap()
}

fn spec(fields: &str) -> String {
    format!("spec: {{{fields}}}")
}

/// The fields of a spec that is on another platform.
fn on(platform: &str, fields: &str) -> String {
    let others = if platform == "aws" { "" } else { "aws: null, " };
    format!("platform: {{{others}{platform}: {{{fields}}}}}")
}

#[track_caller]
fn create_with(settings: &str, patch: &str, expected: &[&str]) {
    let settings = yaml::parse(settings.as_bytes()).unwrap().unwrap();
    assert_findings(&on_create(&deployment(&[patch]).view, &settings), expected, patch);
}

#[track_caller]
fn create(fields: &str, expected: &[&str]) {
    create_with("{}", &spec(fields), expected);
}

#[track_caller]
fn update(before: &str, change: &str, expected: &[&str]) {
    let (before, change) = (spec(before), spec(change));
    assert_findings(
        &on_update(&deployment(&[&before]), &deployment(&[&before, &change])),
        expected,
        &change,
    );
}

#[test]
fn names_must_suit_hive_and_the_installer() {
    create("", &[]);
    create_with("{}", &format!("metadata: {{name: {}}}", "a".repeat(63)), &[]);
    create_with(
        "{}",
        &format!("metadata: {{name: {}}}", "a".repeat(64)),
        &["deny metadata.name: shorten it to 63"],
    );
    create(
        &format!("clusterName: {}", "a".repeat(55)),
        &["deny spec.clusterName: shorten it to 54"],
    );
    create(
        "clusterName: 'a(', baseDomain: a_b",
        &["deny spec.clusterName: not a DNS name", "deny spec.baseDomain: not a DNS name"],
    );
}

#[test]
fn ingress_has_a_default_and_stays_under_the_clusters_domain() {
    let ingress =
        |name, domain, more| format!("ingress: [{{name: {name}, domain: '{domain}', {more}}}]");
    let apps = "Apps.DEMO.clusters.example.com";
    create(&ingress("default", apps, ""), &[]);
    create(&ingress("other", apps, ""), &["deny spec.ingress: \"default\""]);
    create(
        &ingress("default", "*.demo.clusters.example.com", ""),
        &["deny spec.ingress[0].domain: wildcard"],
    );
    for domain in ["", "demo.clusters.example.com", "apps.demoXclusters.example.com"] {
        create(
            &ingress("default", domain, ""),
            &["deny spec.ingress[0].domain: must end in \".demo.clusters.example.com\""],
        );
    }
    let served = ingress("default", apps, "servingCertificate: apps");
    create(&served, &["deny spec.ingress[0].servingCertificate: not in spec.certificateBundles"]);
    create(
        &format!(
            "{served}, certificateBundles: [{{name: apps, certificateSecretRef: {{name: tls}}}}]"
        ),
        &[],
    );
}

#[test]
fn certificate_bundles_are_complete_at_creation_and_after() {
    let expected = [
        "deny spec.certificateBundles[0].name: required",
        "deny spec.certificateBundles[0].certificateSecretRef.name: required",
    ];
    create("certificateBundles: [{}]", &expected);
    update("", "certificateBundles: [{}]", &expected);
}

#[test]
fn managed_dns_needs_a_cloud_and_a_child_of_a_managed_domain() {
    let managed = spec("manageDNS: true");
    create("manageDNS: true", &[]);
    create_with("managedDomains: [example.org, example.com]", &managed, &[]);
    for domains in ["", "com", "ample.com", "example.com, clusters.example.com"] {
        create_with(
            &format!("managedDomains: [{domains}]"),
            &managed,
            &["deny spec.baseDomain: one label below"],
        );
    }
    create(
        &format!("manageDNS: true, {}", on("none", "")),
        &["deny spec.manageDNS: aws, azure and gcp"],
    );
    let azure = on("azure", &format!("region: r, {CREDENTIALS}"));
    create(&azure, &[]);
    create(
        &format!("manageDNS: true, {azure}"),
        &["deny spec.platform.azure.baseDomainResourceGroupName: required"],
    );
}

#[test]
fn a_cluster_has_one_way_to_be_installed() {
    create(&format!("provisioning: null, {AGENT_INSTALL}"), &[]);
    create(&format!("provisioning: null, installed: true, {METADATA}"), &[]);
    create(AGENT_INSTALL, &["deny spec.provisioning: cannot go with clusterInstallRef"]);
    create("provisioning: null", &["deny spec.provisioning: is required"]);
    create(
        "provisioning: {installConfigSecretRef: null}",
        &["deny spec.provisioning.installConfigSecretRef.name: required"],
    );
    create("installed: true", &["deny spec.clusterMetadata: required"]);
}

#[test]
fn provisioning_references_are_named_and_not_in_conflict() {
    create(
        "provisioning: {sshPrivateKeySecretRef: {}}",
        &["deny spec.provisioning.sshPrivateKeySecretRef.name: required"],
    );
    create(
        "provisioning: {manifestsConfigMapRef: {name: a}, manifestsSecretRef: {name: b}}",
        &["deny spec.provisioning.manifestsConfigMapRef: keep one"],
    );
    create(
        &on("ibmcloud", &format!("region: r, {CREDENTIALS}")),
        &["deny spec.provisioning: ibmcloud needs"],
    );
}

#[test]
fn private_link_and_install_kinds_are_checked_only_when_configured() {
    let private = spec(&on("aws", "privateLink: {enabled: true}"));
    create_with("{}", &private, &[]);
    create_with("privateLinkRegions: [us-east-1]", &private, &[]);
    for regions in ["", "eu-west-1"] {
        create_with(
            &format!("privateLinkRegions: [{regions}]"),
            &private,
            &["deny spec.platform.aws.privateLink.enabled: \"us-east-1\""],
        );
    }

    let agent = spec(&format!("provisioning: null, {AGENT_INSTALL}"));
    let kinds = |version| {
        format!("clusterInstallKinds: [{{group: example.com, version: {version}, kind: Install}}]")
    };
    create_with(&kinds("v1"), &agent, &[]);
    create_with(
        &kinds("v2"),
        &agent,
        &["deny spec.clusterInstallRef.kind: Install (example.com/v2)"],
    );
    create_with(
        "clusterInstallKinds: []",
        &agent,
        &["deny spec.clusterInstallRef: no ClusterInstall kind"],
    );
}

#[test]
fn only_a_restored_cluster_is_born_claimed() {
    let claimed = |value| {
        format!(
            "metadata: {{labels: {{{}: '{value}'}}}}\nspec: {{clusterPoolRef: {{claimName: a}}}}",
            keys::DISASTER_RECOVERY_LABEL
        )
    };
    create_with(
        "{}",
        &claimed("false"),
        &["deny spec.clusterPoolRef.claimName: cannot be claimed"],
    );
    create_with("{}", &claimed("True"), &[]);
}

#[test]
fn there_is_exactly_one_platform() {
    create("platform: {aws: null}", &["deny spec.platform: is required"]);
    create("platform: {none: {}}", &["deny spec.platform: has aws and none"]);
}

#[test]
fn each_platform_has_its_required_fields() {
    const SECRET: &str = "credentialsSecretRef.name";
    const CERTIFICATES: &str = "certificatesSecretRef.name";
    for (platform, fields, missing) in [
        ("aws", "region: null, credentialsSecretRef: null", &["region", SECRET][..]),
        ("aws", "credentialsSecretRef: null, credentialsAssumeRole: {roleARN: a}", &[]),
        ("azure", "", &["region", SECRET]),
        ("gcp", "", &["region", SECRET]),
        ("ibmcloud", "", &["region", SECRET]),
        ("openstack", "", &[SECRET, "cloud"]),
        ("openstack", "certificatesSecretRef: {}", &[SECRET, "cloud", CERTIFICATES]),
        ("vsphere", "", &[SECRET, CERTIFICATES, "infrastructure.vcenters[0]"]),
        ("vsphere", "vCenter: a", &[SECRET, CERTIFICATES]),
        ("nutanix", "", &[SECRET, "prismCentral.address", "prismCentral.port"]),
        ("baremetal", "", &[]),
        ("agentBareMetal", "", &[]),
    ] {
        let expected: Vec<_> = missing
            .iter()
            .map(|field| format!("deny spec.platform.{platform}.{field}: is required"))
            .collect();
        let expected: Vec<_> = expected.iter().map(String::as_str).collect();
        create(
            &format!("provisioning: {{manifestsSecretRef: {{name: a}}}}, {}", on(platform, fields)),
            &expected,
        );
    }
    create(
        &on("aws", "credentialsAssumeRole: {roleARN: a}"),
        &["deny spec.platform.aws.credentialsAssumeRole: keep one"],
    );
}

fn vsphere(fields: &str) -> String {
    on("vsphere", &format!("{CREDENTIALS}, certificatesSecretRef: {{name: ca}}, {fields}"))
}

#[test]
fn vsphere_passwords_belong_in_a_secret() {
    create(
        &vsphere("infrastructure: {password: a, vcenters: [{password: ''}, {password: b}]}"),
        &[
            "deny spec.platform.vsphere.infrastructure.password: Secret",
            "deny spec.platform.vsphere.infrastructure.vcenters[1].password: Secret",
        ],
    );
}

#[test]
fn vsphere_may_move_to_infrastructure_once() {
    let converted = vsphere("vCenter: null, infrastructure: {vcenters: [{server: a}]}");
    update(&vsphere("vCenter: a"), &converted, &[]);
    update(
        &vsphere("vCenter: a"),
        &vsphere("vCenter: null, infrastructure: {}"),
        &["deny spec.platform.vsphere.infrastructure.vcenters[0]: required"],
    );
    update(
        &converted,
        &converted.replace("server: a", "server: b"),
        &["deny spec.platform.vsphere.infrastructure.vcenters[0].server: \"a\" to \"b\""],
    );
}

#[test]
fn each_fixed_field_that_changes_is_named_with_both_values() {
    for (change, finding) in [
        ("clusterName: other", "clusterName: from \"demo\" to \"other\""),
        ("baseDomain: example.org", "baseDomain: to \"example.org\""),
        ("manageDNS: true", "manageDNS: from unset to true"),
        ("pullSecretRef: {}", "pullSecretRef: from unset to set"),
        (
            "boundServiceAccountSigningKeySecretRef: {name: a}",
            "boundServiceAccountSigningKeySecretRef: to set",
        ),
        (AGENT_INSTALL, "clusterInstallRef: to set"),
        ("provisioning: {sshKnownHosts: [a]}", "provisioning.sshKnownHosts: to 1 item"),
        (&on("aws", "region: eu-west-1"), "platform.aws.region: to \"eu-west-1\""),
        (&on("aws", "userTags: {team: ''}"), "platform.aws.userTags[team]: from unset"),
    ] {
        update("", change, &[&format!("deny spec.{finding}")]);
    }
}

#[test]
fn a_changed_credential_is_not_quoted() {
    let version = |value| {
        let platform = vsphere(&format!("infrastructure: {{password: {value}}}"));
        deployment(&[&spec(&format!(
            "{platform}, provisioning: {{installerEnv: [{{name: TOKEN, value: {value}}}]}}"
        ))])
    };
    let findings = on_update(&version("hunter2"), &version("hunter3"));
    assert_eq!(findings.len(), 2);
    assert!(!format!("{findings:?}").contains("hunter"), "{findings:?}");
}

#[test]
fn mutable_fields_and_zero_values_are_no_change() {
    update(
        "",
        "powerState: Hibernating, hibernateAfter: 1h, preserveOnDelete: true, installAttemptsLimit: 1, controlPlaneConfig: {}, newer: 1",
        &[],
    );
    update(
        "",
        "manageDNS: false, provisioning: {releaseImage: '', sshKnownHosts: []}, platform: {aws: {userTags: {}}}",
        &[],
    );
    update(
        &on("aws", "credentialsSecretRef: null"),
        &on("aws", "credentialsSecretRef: {name: ''}"),
        &[],
    );
    update(
        &on("aws", "privateLink: {enabled: true}"),
        &on("aws", "privateLink: {additionalAllowedPrincipals: [a]}"),
        &[],
    );
    update(&on("gcp", ""), &on("gcp", "discardLocalSsdOnHibernate: true"), &[]);
    update(
        &on("agentBareMetal", ""),
        &on("agentBareMetal", "agentSelector: {matchLabels: {a: b}}"),
        &[],
    );
}

#[test]
fn ingress_stays_valid_and_is_never_emptied() {
    let ingress = "ingress: [{name: default, domain: apps.demo.clusters.example.com}]";
    update("", ingress, &[]);
    update(ingress, &ingress.replace("default", "other"), &["deny spec.ingress: \"default\""]);
    update(ingress, "ingress: []", &["deny spec.ingress: cannot be emptied"]);
}

#[test]
fn a_fault_that_was_already_there_blocks_no_update() {
    let faulty = "installed: true, ingress: [{name: other}], certificateBundles: [{}]";
    update(faulty, "powerState: Running", &[]);
    update(faulty, METADATA, &[]);
}

#[test]
fn an_installed_cluster_stays_installed_and_keeps_its_identity() {
    let installed = format!("installed: true, {METADATA}");
    update(METADATA, "installed: true, clusterMetadata: {infraID: other}", &[]);
    update("", "installed: true", &["deny spec.clusterMetadata: required"]);
    update(&installed, "clusterMetadata: null", &["deny spec.clusterMetadata: required"]);
    update(&installed, "installed: false", &["deny spec.installed: cannot go back"]);
    for (key, value) in [
        ("clusterID", "x"),
        ("infraID", "x"),
        ("adminKubeconfigSecretRef", "{name: x}"),
        ("adminPasswordSecretRef", "{name: x}"),
    ] {
        update(
            &installed,
            &format!("clusterMetadata: {{{key}: {value}}}"),
            &[&format!("deny spec.clusterMetadata: {key} cannot change")],
        );
    }
}

#[test]
fn what_a_deprovision_needs_may_be_set_or_changed_but_not_removed() {
    for (key, template) in [
        ("hostedZoneRole", "platform: {aws: {hostedZoneRole: VALUE}}"),
        ("resourceGroupName", "platform: {azure: {resourceGroupName: VALUE}}"),
        ("networkProjectID", "platform: {gcp: {networkProjectID: VALUE}}"),
        ("metadataJSONSecretRef", "metadataJSONSecretRef: {name: VALUE}"),
    ] {
        let with = |value| {
            format!("installed: true, clusterMetadata: {{{}}}", template.replace("VALUE", value))
        };
        update("installed: true, clusterMetadata: {}", &with("a"), &[]);
        update(&with("a"), &with("b"), &[]);
        update(
            &with("a"),
            &with("null"),
            &[&format!("deny spec.clusterMetadata: {key} cannot be removed")],
        );
    }
}

#[test]
fn a_cluster_stays_in_its_pool_and_with_its_claim() {
    let pooled = "clusterPoolRef: {namespace: a, poolName: b}";
    update("", pooled, &["deny spec.clusterPoolRef: cannot be added"]);
    update(pooled, "clusterPoolRef: null", &["deny spec.clusterPoolRef: cannot be removed"]);
    update(pooled, "clusterPoolRef: {claimName: c, claimedTimestamp: '2025-01-01T00:00:00Z'}", &[]);
    for (key, value) in [
        ("namespace", "x"),
        ("poolName", "x"),
        ("clusterDeploymentCustomization", "{name: x}"),
        ("claimName", "null"),
    ] {
        let change = format!("clusterPoolRef: {{{key}: {value}}}");
        update(
            "clusterPoolRef: {claimName: c}",
            &change,
            &[&format!("deny spec.clusterPoolRef.{key}: cannot change")],
        );
    }
}

fn annotated(key: &str, value: &str) -> Reviewed {
    deployment(&[&format!("metadata: {{annotations: {{{key}: '{value}'}}}}")])
}

#[test]
fn delete_after_must_be_a_duration() {
    let expected = ["deny metadata.annotations.hive.openshift.io/delete-after: a day is 24h"];
    let (good, bad) = (annotated(keys::DELETE_AFTER, "1h30m"), annotated(keys::DELETE_AFTER, "2d"));
    assert_findings(&on_create(&good.view, &Hive::default()), &[], "good");
    assert_findings(&on_create(&bad.view, &Hive::default()), &expected, "bad");
    assert_findings(&on_update(&good, &bad), &expected, "made bad");
    assert_findings(&on_update(&bad, &bad), &[], "left bad");
}

#[test]
fn a_truthy_annotation_protects_against_deletion() {
    let finding = on_delete(&annotated(keys::PROTECTED_DELETE, "true").view);
    assert_findings(
        finding.as_slice(),
        &["deny metadata.annotations.hive.openshift.io/protected-delete: remove the annotation"],
        "true",
    );
    assert_eq!(on_delete(&annotated(keys::PROTECTED_DELETE, "yes").view), None);
    assert_eq!(on_delete(&deployment(&[]).view), None);
}

#[test]
fn labels_are_added_once_and_others_are_kept() {
    let (platform, region) = (keys::PLATFORM_LABEL, keys::REGION_LABEL);
    for (patch, expected) in [
        ("{}".to_owned(), json!({platform: "aws", region: "us-east-1"})),
        (
            format!("metadata: {{labels: {{a: b, {region}: stale}}}}"),
            json!({"a": "b", platform: "aws", region: "us-east-1"}),
        ),
        (spec(&on("none", "")), json!({platform: "none-platform"})),
        (spec(&on("aws", "region: not a label")), json!({platform: "aws"})),
    ] {
        let mut object = object(&[&patch]);
        labels(&deployment(&[&patch]).view).apply_to(&mut object).unwrap();
        assert_eq!(object["metadata"]["labels"], expected);
        assert!(labels(&Reviewed::read(object).unwrap().view).is_empty());
    }
}
