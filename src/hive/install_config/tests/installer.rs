use serde_json::json;

use super::{AWS, AZURE, GCP, NUTANIX, Purpose, VSPHERE, check, check_on, document, validate};
use crate::hive::report::assert_findings;

macro_rules! fixture {
    ($name:literal) => {
        include_str!(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/hive-rules/", $name))
    };
}

const ED25519: &str = fixture!("ssh-ed25519.pub");
const RSA: &str = fixture!("ssh-rsa.pub");
const ECDSA: &str = fixture!("ssh-ecdsa.pub");
const CERTIFICATE: &str = fixture!("ca.pem");

#[test]
fn three_api_versions_are_known() {
    check("", &[]);
    check("apiVersion: v1beta3", &[]);
    check("apiVersion: v2", &["deny apiVersion: \"v2\" is not supported"]);
    check("apiVersion: null", &["deny apiVersion: is required"]);
}

#[test]
fn the_name_is_a_short_dns_name() {
    let named = |name: &str| format!("metadata: {{name: '{name}'}}");
    check(&named(&"a".repeat(54)), &[]);
    check(&named(&"a".repeat(55)), &["deny metadata.name: shorten it to 54"]);
    check(&named(""), &["deny metadata.name: is required"]);
    for name in ["Demo", "a_b", "-a", "a-", "a..b", "a."] {
        check(&named(name), &["deny metadata.name: not a DNS name"]);
    }
}

#[test]
fn each_platform_has_its_own_rules_for_the_name() {
    for (platform, name, expected) in [
        (AWS, "1.google", &[][..]),
        (GCP, "1st", &["deny metadata.name: start with a letter"]),
        (AZURE, "1st", &["deny metadata.name: start with a letter"]),
        (GCP, "googol", &["deny metadata.name: gcp reserves"]),
        (GCP, "my-g0ogle", &["deny metadata.name: gcp reserves"]),
        (AZURE, "login-1", &["warn metadata.name: azure reserves"]),
        (AZURE, "my-microsoft", &["warn metadata.name: azure reserves"]),
        (AZURE, "exchange", &["warn metadata.name: azure reserves"]),
        (AZURE, "exchange-1", &[]),
        (NUTANIX, "a.b", &["deny metadata.name: no dot"]),
    ] {
        check_on(platform, &format!("metadata: {{name: {name}}}"), expected);
    }
}

#[test]
fn the_base_domain_leaves_room_for_the_name() {
    check("baseDomain: example.com.", &[]);
    check("baseDomain: ''", &["deny baseDomain: is required"]);
    check("baseDomain: EXAMPLE.com", &["deny baseDomain: not a DNS name"]);
    check(&format!("baseDomain: {}", "a".repeat(248)), &[]);
    check(&format!("baseDomain: {}", "a".repeat(249)), &["deny baseDomain: over 253"]);
}

#[test]
fn there_is_exactly_one_platform() {
    check("platform: {none: null}", &["deny platform: needs one of"]);
    check("platform: {none: {}, vsphere: {}}", &["deny platform: has none and vsphere"]);
    check("platform: {external: {}, aws: null}", &[]);
    check_on(AWS, "controlPlane: {platform: {aws: {}, gcp: null}}", &[]);
    check_on(
        AWS,
        "compute: [{name: worker, platform: {gcp: {}}}]",
        &["deny compute[0].platform.gcp: platform is aws"],
    );
}

#[test]
fn pools_have_known_names_and_settings() {
    check(
        "controlPlane: {name: anything, replicas: 1}\ncompute: [{name: worker, replicas: 0}]",
        &[],
    );
    check("controlPlane: {replicas: 0}", &["deny controlPlane.replicas: at least 1"]);
    check("arbiter: {replicas: -1}", &["deny arbiter.replicas: negative"]);
    check("compute: [{replicas: 2}]", &["deny compute[0].name: is required"]);
    check("compute: [{name: edge}]", &["deny compute[0].name: use one of: worker"]);
    check_on(
        AWS,
        "compute: [{name: edge}, {name: worker}, {name: edge}]",
        &["deny compute[2].name: already"],
    );
    check(
        "controlPlane: {hyperthreading: on}",
        &["deny controlPlane.hyperthreading: Enabled, Disabled"],
    );
    check_on(
        AWS,
        "controlPlane: {architecture: s390x}",
        &["deny controlPlane.architecture: amd64, arm64"],
    );
}

#[test]
fn mixed_architectures_warn_where_they_are_unsupported() {
    let mixed = "compute: [{name: worker, architecture: arm64}]";
    check_on(GCP, mixed, &[]);
    check_on(AZURE, mixed, &["warn compute[0].architecture: must match"]);
}

#[test]
fn two_control_plane_nodes_need_a_tie_breaker() {
    check("controlPlane: {replicas: 2}", &["warn controlPlane.replicas: arbiter"]);
    check("controlPlane: {replicas: 2}\narbiter: {replicas: 1}", &[]);
}

#[test]
fn every_line_of_ssh_key_is_an_authorized_key() {
    let with_options = format!("from=\"10.0.0.1\",command=\"echo a b c\" {ED25519}");
    for keys in [
        format!("{RSA}\n{ECDSA}{ED25519}"),
        ED25519.replace(' ', "\t"),
        RSA.replace('\n', "\r\n"),
        with_options,
    ] {
        check(&json!({"sshKey": keys}).to_string(), &[]);
    }
    for bad in [
        "~/.ssh/id_rsa.pub",
        "ssh-rsa AAAA",
        &ED25519.chars().take(60).collect::<String>(),
        &format!("# {RSA}"),
    ] {
        check(&json!({"sshKey": format!("{RSA}{bad}")}).to_string(), &["deny sshKey: line 2"]);
    }
}

#[test]
fn fips_limits_the_first_ssh_key() {
    check(&json!({"fips": true, "sshKey": format!("{ECDSA}{ED25519}")}).to_string(), &[]);
    check(
        &json!({"fips": true, "sshKey": format!("\n{ED25519}{RSA}")}).to_string(),
        &["deny sshKey: RSA or ECDSA"],
    );
}

#[test]
fn with_fips_the_installer_passes_over_what_is_no_key() {
    let fips = |keys: String| json!({"fips": true, "sshKey": keys}).to_string();
    check(&fips(format!("# ops team\n \n{RSA}")), &[]);
    check(&fips(format!("ops team\n{RSA}")), &["warn sshKey: line 1"]);
    check(&fips(format!("# {RSA}{ED25519}")), &["deny sshKey: RSA or ECDSA"]);
    check(&fips("# later".to_owned()), &["deny sshKey: line 1"]);
}

#[test]
fn proxies_are_urls_outside_the_cluster() {
    check_on(
        AWS,
        "proxy: {httpProxy: 'http://u:p%40ss@10.0.0.9:3128', httpsProxy: 'HTTPS://proxy.example.com/'}",
        &[],
    );
    check_on(AWS, "proxy: {noProxy: example.com}", &["deny proxy: needs httpProxy or httpsProxy"]);
    for (url, reason) in [
        ("proxy.example.com:3128", "start with http://"),
        ("https://proxy.example.com", "start with http://"),
        ("http://proxy.example.com:port", "not a URL"),
        ("http://u:100%@proxy.example.com", "percent-encode"),
        ("http://u:a b@proxy.example.com", "percent-encode"),
        ("http://proxy.example.com ", "not a URL"),
        ("http://10.128.0.9", "cluster network"),
        ("http://u:p@172.30.0.9:3128", "service network"),
    ] {
        check_on(
            AWS,
            &format!("proxy: {{httpProxy: '{url}'}}"),
            &[&format!("deny proxy.httpProxy: {reason}")],
        );
    }
}

#[test]
fn no_proxy_is_a_star_or_a_plain_list() {
    let proxy = |list| format!("proxy: {{httpProxy: 'http://proxy', noProxy: '{list}'}}");
    check_on(AWS, &proxy("*"), &[]);
    check_on(AWS, &proxy(".example.com,example.org.,10.0.0.1,10.0.0.1/8,fd00::1"), &[]);
    for (list, reason) in [
        ("a, b", "no spaces"),
        ("a,", "entry 2 is empty"),
        ("a,*", "entry 2 has a wildcard"),
        ("a:80", "entry 1 is not"),
    ] {
        check_on(AWS, &proxy(list), &[&format!("deny proxy.noProxy: {reason}")]);
    }
}

#[test]
fn the_pull_secret_has_a_credential_for_each_registry() {
    let source = document("pullSecret: ''").to_string();
    for (secret, expected) in [
        (r#"{"auths": {"a": {"auth": "eA=="}, "b": {"credsStore": "pass"}}}"#, &[][..]),
        (
            r#"{"auths": {"a": {"auth": "eA=="}, "b": {"email": "x"}}}"#,
            &["deny pullSecret: 1 of its 2"],
        ),
        (r#"{"auths": {}}"#, &["deny pullSecret: no registry"]),
        ("token", &["deny pullSecret: not JSON"]),
    ] {
        assert_findings(
            &validate(source.as_bytes(), Purpose::Unknown, Some(secret.as_bytes())),
            expected,
            secret,
        );
    }
}

#[test]
fn the_trust_bundle_is_certificates_with_nothing_after() {
    let bundle = |text: String| json!({"additionalTrustBundle": text}).to_string();
    check(&bundle(format!("# root\n{CERTIFICATE}\n# again\n{}", CERTIFICATE.trim_end())), &[]);
    check(&bundle(CERTIFICATE.replace('\n', "\r\n")), &[]);
    for (text, reason) in [
        ("ca.pem".to_owned(), "is not PEM"),
        (format!("{CERTIFICATE}more"), "after the last"),
        (format!("{CERTIFICATE}\n"), "after the last"),
        (
            format!("{CERTIFICATE}-----BEGIN CERTIFICATE-----\nAAAA\n-----END CERTIFICATE-----\n"),
            "block 2",
        ),
    ] {
        check(&bundle(text), &[&format!("deny additionalTrustBundle: {reason}")]);
    }
    check(
        "additionalTrustBundlePolicy: ProxyOnly",
        &["deny additionalTrustBundlePolicy: Proxyonly, Always"],
    );
}

#[test]
fn publishing_depends_on_the_platform() {
    let mixed = "publish: Mixed\noperatorPublishingStrategy: {apiserver: Internal}";
    check_on(AWS, "publish: Internal", &[]);
    check_on(AZURE, mixed, &[]);
    check("publish: Private", &["deny publish: External, Internal, Mixed"]);
    check("publish: Internal", &["deny publish: platform none"]);
    check_on(AWS, mixed, &["deny publish: platform aws"]);
    check_on(AZURE, "publish: Mixed", &["deny publish: needs operatorPublishingStrategy"]);
    check_on(
        AZURE,
        "operatorPublishingStrategy: {}",
        &["deny operatorPublishingStrategy: only with"],
    );
    check_on(AZURE, &mixed.replace('}', ", ingress: Internal}"), &["deny publish: both Internal"]);
}

#[test]
fn each_platform_has_its_credentials_modes() {
    let stack = AZURE.replace("region", "cloudName: AzureStackCloud, armEndpoint: arm, region");
    let openstack = "platform: {openstack: {apiVIP: 10.0.0.5, ingressVIP: 10.0.0.7}}";
    for (platform, accepted) in [
        (AWS, "Mint Passthrough Manual"),
        (GCP, "Mint Passthrough Manual"),
        (AZURE, "Passthrough Manual"),
        (&stack, "Manual"),
        (openstack, "Passthrough"),
        ("platform: {ibmcloud: {region: us-south}}", "Manual"),
        (NUTANIX, "Manual"),
    ] {
        for mode in ["Mint", "Passthrough", "Manual"] {
            let expected: &[_] = if accepted.contains(mode) {
                &[]
            } else {
                &["deny credentialsMode: not supported"]
            };
            check_on(platform, &format!("credentialsMode: {mode}"), expected);
        }
    }
    check_on(VSPHERE, "credentialsMode: Manual", &["deny credentialsMode: cannot be set"]);
}

#[test]
fn mirrors_are_hosts_or_repositories() {
    let mirror = |text| format!("imageDigestSources: [{{source: quay.io/a, mirrors: ['{text}']}}]");
    for text in [
        "mirror",
        "10.0.0.1:5000",
        "localhost/a",
        "mirror.example.com:8443/a__b/c--d.e",
        "[fd00::1]:5000/a",
    ] {
        check(&mirror(text), &[]);
    }
    for text in [
        "",
        "ocp/release",
        "a.io/b:4.16",
        "a.io/b@sha256:00",
        "https://a.io/b",
        "a.io/B",
        "a.io/b/",
        "*.a.io",
        "a.io/b..c",
    ] {
        check(
            &mirror(text),
            &["deny imageDigestSources[0].mirrors[0]: not a registry or repository"],
        );
    }
    check(
        &format!("{}\nimageContentSources: [{{source: 'a.io/b:1'}}]", mirror("mirror")),
        &["deny imageContentSources: cannot go with", "deny imageContentSources[0].source: tag"],
    );
}

#[test]
fn clouds_need_their_basic_settings() {
    for cloud in ["aws", "gcp", "ibmcloud"] {
        check(
            &format!("platform: {{{cloud}: {{}}}}"),
            &[&format!("deny platform.{cloud}.region: is required")],
        );
    }
    let azure = "platform: {azure: {region: centralus}}";
    check(azure, &["deny platform.azure.baseDomainResourceGroupName: is required"]);
    check_on(azure, "publish: Internal", &[]);
    check(
        "platform: {gcp: {region: us-east1, network: a, computeSubnet: b, controlPlaneSubnet: c}}",
        &[],
    );
    check(
        "platform: {gcp: {region: us-east1, computeSubnet: b}}",
        &["deny platform.gcp.network: together", "deny platform.gcp.controlPlaneSubnet: together"],
    );
}

#[test]
fn feature_gates_need_the_custom_set_and_a_boolean() {
    check(
        "featureSet: CustomNoUpgrade\nfeatureGates: [A=true, B=0, C, D=maybe]",
        &["warn featureGates[2]: Name=true", "warn featureGates[3]: Name=true"],
    );
    check("featureGates: [A=true]", &["warn featureGates: CustomNoUpgrade"]);
}
