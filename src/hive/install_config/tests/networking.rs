use super::{AWS, AZURE, GCP, check, check_on, document, validate_document};
use crate::hive::install_config::networks::Role;
use crate::hive::report::assert_findings;

const DUAL_STACK: &str = "networking:
  machineNetwork: [{cidr: 10.0.0.0/16}, {cidr: 'fd00::/64'}]
  serviceNetwork: [172.30.0.0/16, 'fd02::/112']
  clusterNetwork: [{cidr: 10.128.0.0/14, hostPrefix: 23}, {cidr: 'fd01::/48', hostPrefix: 64}]";

const IPV6_ONLY: &str = "networking:
  machineNetwork: [{cidr: 'fd00::/64'}]
  serviceNetwork: ['fd02::/112']
  clusterNetwork: [{cidr: 'fd01::/48', hostPrefix: 64}]";

#[track_caller]
fn networking(fields: &str, expected: &[&str]) {
    check(&format!("networking: {{{fields}}}"), expected);
}

#[test]
fn of_two_overlapping_networks_the_later_is_denied() {
    networking(
        "machineNetwork: [{cidr: 10.130.0.0/16}]",
        &[
            "deny networking.clusterNetwork[0].cidr: default cluster network 10.128.0.0/14 overlaps machine network 10.130.0.0/16",
        ],
    );
    networking(
        "serviceNetwork: [10.0.4.0/24]",
        &["deny networking.serviceNetwork[0]: overlaps default machine"],
    );
    networking(
        "serviceNetwork: [10.128.0.0/14]",
        &["deny networking.clusterNetwork[0].cidr: overlaps service"],
    );
    networking(
        "machineNetwork: [{cidr: 10.1.1.0/24}, {cidr: 10.1.0.0/16}, {cidr: 10.1.9.0/24}]",
        &[
            "deny networking.machineNetwork[1]: 10.1.1.0/24",
            "deny networking.machineNetwork[2]: 10.1.0.0/16",
        ],
    );
    networking("machineNetwork: [{cidr: 10.127.0.0/16}], serviceNetwork: [10.132.0.0/16]", &[]);
}

#[test]
fn the_docker_bridge_only_warns() {
    networking(
        "machineNetwork: [{cidr: 172.17.4.0/24}]",
        &["warn networking.machineNetwork[0]: Docker"],
    );
}

#[test]
fn a_network_must_be_a_network_address() {
    for (cidr, reason) in [
        ("10.0.0.1/16", "write 10.0.0.0/16"),
        ("0.0.0.0/8", "no address"),
        ("::/64", "no address"),
        ("10.0.0.0", "not a network"),
        ("10.0.0.0/33", "not a network"),
        ("10.0.0.0/+16", "not a network"),
        ("010.0.0.0/16", "not a network"),
        ("", "is required"),
    ] {
        networking(
            &format!("machineNetwork: [{{cidr: '{cidr}'}}]"),
            &[&format!("deny networking.machineNetwork[0]: {reason}")],
        );
    }
}

#[test]
fn an_oversized_service_network_warns() {
    networking("serviceNetwork: [172.32.0.0/12]", &[]);
    networking("serviceNetwork: [172.32.0.0/11]", &["warn networking.serviceNetwork[0]: /12"]);
    networking("serviceNetwork: ['fd02::/107']", &["warn networking.serviceNetwork[0]: /108"]);
}

#[test]
fn host_prefix_must_fit_its_network() {
    const FIELD: &str = "deny networking.clusterNetwork[0].hostPrefix";
    for (entry, reason) in [
        ("cidr: 10.128.0.0/14", "is required"),
        ("cidr: 10.128.0.0/14, hostPrefix: 13", "does not fit"),
        ("cidr: 10.128.0.0/14, hostPrefix: -1", "does not fit"),
        ("cidr: 10.128.0.0/14, hostPrefix: 31", "30 at most"),
        ("cidr: 10.128.0.0/14, hostPrefix: 2147483647", "30 at most"),
        ("cidr: 'fd01::/48', hostPrefix: 56", "must be 64"),
    ] {
        networking(&format!("clusterNetwork: [{{{entry}}}]"), &[&format!("{FIELD}: {reason}")]);
    }
    networking("networkType: Cilium, clusterNetwork: [{cidr: 10.128.0.0/14}]", &[]);
    networking(
        "clusterNetwork: [{cidr: 10.128.0.0/14, hostPrefix: 23}, {cidr: 10.132.0.0/14, hostPrefix: 24}]",
        &["warn networking.clusterNetwork[1].hostPrefix: need 23"],
    );
}

#[test]
fn old_spellings_count_only_where_the_new_ones_are_empty() {
    networking(
        "machineCIDR: 172.30.0.0/24",
        &["deny networking.serviceNetwork[0]: overlaps machine"],
    );
    networking("machineCIDR: 172.30.0.0/24, machineNetwork: [{cidr: 10.1.0.0/16}]", &[]);
    networking(
        "serviceCIDR: 10.0.0.0/24, serviceNetwork: []",
        &["deny networking.serviceNetwork[0]: overlaps"],
    );
    networking("clusterNetworks: [{cidr: 10.128.0.0/14, hostSubnetLength: 9}]", &[]);
    networking(
        "clusterNetworks: [{cidr: 10.128.0.0/14, hostSubnetLength: 20}]",
        &["deny networking.clusterNetwork[0].hostPrefix: a /12"],
    );
    networking("type: openshiftsdn", &["warn networking.networkType: OpenShiftSDN"]);
    networking("type: Kuryr, networkType: ovnkubernetes", &[]);
}

#[test]
fn power_vs_has_its_own_default_machine_network() {
    check_on(
        "platform: {powervs: {zone: dal10}}",
        "networking: {serviceNetwork: [10.0.0.0/16]}",
        &[],
    );
}

#[test]
fn the_ranges_that_ovn_keeps_warn_under_ovn_alone() {
    for (cidr, purpose) in [
        ("100.64.3.0/24", "join"),
        ("100.88.0.0/16", "transit"),
        ("169.254.0.0/16", "masquerade"),
        ("fd98::/48", "join"),
        ("fd97::/64", "transit"),
        ("fd69::/64", "masquerade"),
    ] {
        let machine = format!("machineNetwork: [{{cidr: '{cidr}'}}]");
        networking(&machine, &[&format!("warn networking.machineNetwork[0]: {purpose}")]);
        networking(&format!("{machine}, networkType: Calico"), &[]);
    }
}

#[test]
fn a_moved_join_subnet_frees_the_default_and_must_fit() {
    const FIELD: &str = "networking.ovnKubernetesConfig.ipv4.internalJoinSubnet";
    let moved = |subnet| {
        format!(
            "machineCIDR: 100.64.0.0/24, ovnKubernetesConfig: {{ipv4: {{internalJoinSubnet: {subnet}}}}}"
        )
    };
    networking(&moved("100.70.0.0/22"), &[]);
    networking(&moved("100.70.0.0/23"), &[&format!("warn {FIELD}: 512 nodes")]);
    networking(&moved("172.30.0.0/16"), &[&format!("warn {FIELD}: overlaps default service")]);
    networking(&moved("nowhere"), &[&format!("deny {FIELD}: not a network")]);
    networking(
        "networkType: Calico, ovnKubernetesConfig: {}",
        &["warn networking.ovnKubernetesConfig: only with"],
    );
}

#[test]
fn the_service_network_decides_the_families_of_the_others() {
    check(DUAL_STACK, &[]);
    check(IPV6_ONLY, &[]);
    networking(
        "serviceNetwork: [172.30.0.0/16, 172.31.0.0/16]",
        &["deny networking.serviceNetwork: one IPv4"],
    );
    networking(
        "serviceNetwork: [172.30.0.0/16, 'fd02::/112'], machineCIDR: 'fd00::/64'",
        &[
            "deny networking.machineNetwork: add an IPv4",
            "deny networking.clusterNetwork: add an IPv6",
        ],
    );
    check(
        &DUAL_STACK.replace("172.30.0.0/16", "172.30.0.0/16, 172.31.0.0/16"),
        &["deny networking.serviceNetwork: exactly two"],
    );
}

#[test]
fn clouds_that_lack_ipv6_warn() {
    check_on(GCP, DUAL_STACK, &["warn networking: dual stack on gcp"]);
    check_on(
        AZURE,
        &DUAL_STACK.replace("::/64", "::/56"),
        &["warn networking: platform.azure.ipFamily"],
    );
    check_on(AWS, IPV6_ONLY, &["warn networking: IPv6 alone"]);
    let dual_aws = "platform: {aws: {region: us-east-1, ipFamily: DualStackIPv4Primary}}\nfeatureSet: TechPreviewNoUpgrade";
    let other_way = dual_aws.replace("IPv4", "IPv6");
    let lists = Role::LISTS.map(|role| format!("warn {}: IPv6 network first", role.field()));
    check_on(&other_way, DUAL_STACK, &lists.each_ref().map(String::as_str));
    check_on(dual_aws, &DUAL_STACK.replace(", {cidr: 'fd00::/64'}", ""), &[]);
    check_on(dual_aws, "", &["warn networking: add IPv6"]);
}

#[test]
fn a_cluster_network_too_small_for_the_replicas_warns() {
    let small = "networking: {clusterNetwork: [{cidr: 10.128.0.0/21, hostPrefix: 23}]}";
    check(small, &["warn networking.clusterNetwork: 4 of 6 nodes"]);
    check(&format!("{small}\ncompute: [{{name: worker, replicas: 1}}]"), &[]);
}

#[test]
fn the_mtu_is_for_aws_and_has_a_range() {
    check_on(AWS, "networking: {clusterNetworkMTU: 8901}", &[]);
    check_on(
        AWS,
        "networking: {clusterNetworkMTU: 8902}",
        &["warn networking.clusterNetworkMTU: 1000 to 8901"],
    );
    networking("clusterNetworkMTU: 1400", &["warn networking.clusterNetworkMTU: only with aws"]);
}

#[track_caller]
fn vips(platform: &str, fields: &str, expected: &[&str]) {
    check_vips(&format!("platform: {{{platform}: {{{fields}}}}}"), expected);
}

/// Whatever else the platform's block lacks is left aside.
#[track_caller]
fn check_vips(changes: &str, expected: &[&str]) {
    let mut findings = validate_document(&document(changes));
    findings.retain(|finding| finding.field.to_lowercase().contains("vip"));
    assert_findings(&findings, expected, changes);
}

#[test]
fn vips_are_one_address_or_one_of_each_family() {
    for (list, reason) in [
        ("api.example.com", "not an IP"),
        ("10.0.0.5, 10.0.0.6", "one family"),
        ("10.0.0.4, 10.0.0.5, 'fd00::5'", "3 addresses"),
        ("10.0.0.7", "also an ingress VIP"),
    ] {
        vips(
            "vsphere",
            &format!("apiVIPs: [{list}], ingressVIPs: [10.0.0.7]"),
            &[&format!("deny platform.vsphere.apiVIPs: {reason}")],
        );
    }
}

#[test]
fn only_some_platforms_need_vips_inside_a_machine_network() {
    let outside = "apiVIP: 192.168.0.5, ingressVIPs: [10.0.0.7]";
    vips("baremetal", outside, &["deny platform.baremetal.apiVIPs: no machine network"]);
    vips("openstack", outside, &["deny platform.openstack.apiVIPs: no machine network"]);
    vips(
        "ovirt",
        "api_vip: 192.168.0.5, ingress_vips: [10.0.0.7]",
        &["deny platform.ovirt.api_vips: no machine network"],
    );
    vips("vsphere", outside, &[]);
    vips("nutanix", outside, &[]);
    vips(
        "baremetal",
        "apiVIP: 192.168.0.5, ingressVIP: 192.168.0.5, loadBalancer: {type: UserManaged}",
        &[],
    );
}

#[test]
fn absent_vips_are_judged_by_what_the_installer_would_do() {
    vips("vsphere", "", &[]);
    vips("nutanix", "apiVIP: 10.0.0.5", &["deny platform.nutanix.ingressVIPs: both or neither"]);
    vips("baremetal", "apiVIP: 10.0.0.5", &["warn platform.baremetal.ingressVIPs: DNS"]);
    vips("ovirt", "api_vip: 10.0.0.5", &["deny platform.ovirt.ingress_vips: is required"]);
    vips(
        "openstack",
        "apiVIP: 10.0.0.7",
        &[
            "deny platform.openstack.apiVIPs: also an ingress VIP",
            "warn platform.openstack.ingressVIPs: host 7",
        ],
    );
    vips(
        "openstack",
        "apiVIP: 10.0.0.5, loadBalancer: {type: UserManaged}",
        &["deny platform.openstack.ingressVIPs: is required"],
    );
}

#[test]
fn a_single_vip_must_be_in_the_list_beside_it() {
    vips("vsphere", "apiVIP: 10.0.0.5, apiVIPs: [10.0.0.5], ingressVIP: 10.0.0.7", &[]);
    vips(
        "vsphere",
        "apiVIP: 10.0.0.4, apiVIPs: [10.0.0.5], ingressVIP: 10.0.0.7",
        &["deny platform.vsphere.apiVIP: is not in"],
    );
}

#[test]
fn in_dual_stack_the_first_vip_has_the_primary_family() {
    let platform = |name| {
        format!(
            "{DUAL_STACK}\nplatform: {{{name}: {{apiVIPs: ['fd00::5', 10.0.0.5], ingressVIPs: [10.0.0.7, 'fd00::7']}}}}"
        )
    };
    check_vips(&platform("baremetal"), &["deny platform.baremetal.apiVIPs: same family"]);
    check_vips(&platform("nutanix"), &[]);
}
