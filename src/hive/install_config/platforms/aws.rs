//! Amazon Web Services.

use std::collections::BTreeMap;

use serde::Deserialize;

use super::cluster::{Cluster, IP_FAMILIES, Machines, Role, SWITCH, is_dual_stack};
use super::service_endpoints::{self, ServiceEndpoint};
use crate::hive::install_config::field::{Field, List, Text, Texts};
use crate::hive::install_config::forms::{
    Faults, at_most, each, excludes, fault, known_region, needs, one_of, one_of_so_far, only_with,
    range, required, selected_by, spelt, table, unique, zones_in,
};
use crate::hive::install_config::syntax::{Syntax, service_path};
use crate::hive::report::Quoted;

const REGIONS: &str = "af-south-1 ap-east-1 ap-east-2 ap-northeast-1 ap-northeast-2 ap-northeast-3 \
    ap-south-1 ap-south-2 ap-southeast-1 ap-southeast-2 ap-southeast-3 ap-southeast-4 ap-southeast-5 \
    ap-southeast-6 ap-southeast-7 ca-central-1 ca-west-1 cn-north-1 cn-northwest-1 eu-central-1 \
    eu-central-2 eu-north-1 eu-south-1 eu-south-2 eu-west-1 eu-west-2 eu-west-3 eusc-de-east-1 \
    il-central-1 me-central-1 me-south-1 mx-central-1 sa-east-1 us-east-1 us-east-2 us-gov-east-1 \
    us-gov-west-1 us-iso-east-1 us-iso-west-1 us-isob-east-1 us-west-1 us-west-2";
const REGIONS_WITH_NO_IMAGE: [&str; 5] =
    ["cn-north-1", "cn-northwest-1", "us-iso-east-1", "us-iso-west-1", "us-isob-east-1"];

const EDGE: &str = "EdgeNode";
const INGRESS: &str = "IngressControllerLB";
const EXTERNAL_API: &str = "ControlPlaneExternalLB";
const INTERNAL_API: &str = "ControlPlaneInternalLB";
const SUBNET_ROLES: [&str; 6] =
    ["BootstrapNode", "ClusterNode", EDGE, EXTERNAL_API, INTERNAL_API, INGRESS];

const VOLUME_TYPES: [&str; 7] = ["gp2", "gp3", "io1", "io2", "sc1", "st1", "standard"];
const GP3_DEFAULT_IOPS: i64 = 3000;

static SERVICE_URL: Syntax = Syntax::new("an https URL with no path or query", |text| {
    service_path(text).is_some_and(|path| path == "/")
});
static RESERVED_TAG: Syntax = Syntax::pattern("", r"(?s)([^/]*\.)?(kubernetes|openshift).io/.*");

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Aws {
    pub region: Text,
    pub ip_family: Text,
    pub default_machine_platform: Field<Pool>,
    #[serde(rename = "amiID")]
    ami_id: Text,
    subnets: Texts,
    vpc: Vpc,
    hosted_zone: Text,
    hosted_zone_role: Text,
    user_tags: Field<BTreeMap<String, String>>,
    propagate_user_tags: bool,
    _experimental_propagate_user_tags: Field<bool>,
    service_endpoints: List<ServiceEndpoint>,
    lb_type: Text,
    #[serde(rename = "userProvisionedDNS")]
    user_provisioned_dns: Text,
    _preserve_bootstrap_ignition: bool,
    _best_effort_delete_ignition: bool,
    _public_ipv4_pool: String,
}

#[derive(Deserialize)]
struct Vpc {
    subnets: List<Subnet>,
}

#[derive(Deserialize)]
struct Subnet {
    id: Text,
    roles: List<SubnetRole>,
}

#[derive(Deserialize)]
struct SubnetRole {
    r#type: Text,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Pool {
    zones: Texts,
    #[serde(rename = "amiID")]
    ami_id: Text,
    root_volume: RootVolume,
    metadata_service: MetadataService,
    #[serde(rename = "additionalSecurityGroupIDs")]
    security_groups: Texts,
    cpu_options: Field<CpuOptions>,
    host_placement: Field<HostPlacement>,
    _type: String,
    _iam_role: String,
    _iam_profile: String,
}

#[derive(Deserialize)]
struct RootVolume {
    r#type: Text,
    size: Field<i64>,
    iops: Field<i64>,
    throughput: Field<i32>,
    #[serde(rename = "kmsKeyARN")]
    _kms_key: String,
}

#[derive(Deserialize)]
struct MetadataService {
    authentication: Text,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct CpuOptions {
    confidential_compute: Text,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct HostPlacement {
    affinity: Text,
    dedicated_host: List<DedicatedHost>,
}

#[derive(Deserialize)]
struct DedicatedHost {
    id: Text,
}

pub fn check(aws: &Aws, pools: &[Machines<Pool>], cluster: &Cluster) -> Faults {
    let Aws { region, ip_family, lb_type, user_provisioned_dns: own_dns, .. } = aws;
    let has_image = |pool: &Machines<Pool>| pool.get(|it| &it.ami_id).is_set;
    let mut machines = pools.iter().filter(|pool| pool.role != Role::Default);
    table([
        required(region, "the region to install in"),
        known_region(region, REGIONS),
        cluster
            .gates
            .preview(region, "AWSEuropeanSovereignCloudInstall")
            .when(region.starts_with("eusc-")),
        required(
            &aws.default_machine_platform.ami_id,
            "an AMI, as the installer knows none in this region",
        )
        .when(REGIONS_WITH_NO_IMAGE.contains(&region.as_str()))
        .when(!aws.ami_id.is_set && !machines.all(has_image))
        .warn(),
        needs(&aws.hosted_zone, &aws.vpc.subnets).when(!aws.subnets.is_set),
        needs(&aws.hosted_zone_role, &aws.hosted_zone),
        cluster.needs_given_credentials(&aws.hosted_zone_role).warn(),
        excludes(&aws.subnets, &aws.vpc.subnets),
        unique(aws.subnets.iter()).warn(),
        subnets(&aws.vpc.subnets, cluster),
        service_endpoints::check(&aws.service_endpoints, |url| spelt(url, &SERVICE_URL)),
        at_most(&aws.user_tags, 25).warn(),
        table(aws.user_tags.iter().map(|(key, value)| tag(aws, key, value))),
        one_of_so_far(ip_family, IP_FAMILIES),
        cluster.gates.preview(ip_family, "AWSDualStackInstall").when(is_dual_stack(ip_family)),
        one_of_so_far(lb_type, &["Classic", "NLB"]).warn(),
        fault(&lb_type.path, "a Classic load balancer cannot do dual stack; use NLB")
            .when(lb_type.is("Classic") && is_dual_stack(ip_family)),
        one_of_so_far(own_dns, SWITCH).warn(),
        cluster.gates.released(own_dns, "AWSClusterHostedDNSInstall").when(own_dns.is("Enabled")),
        table(pools.iter().map(|pool| machine_pool(aws, pool, cluster))),
    ])
}

fn tag(aws: &Aws, key: &str, value: &str) -> Faults {
    let is_allowed = |c: char| {
        c.is_ascii_alphabetic()
            || matches!(c, '+'..='@' | '_')
            || c.is_whitespace() && !c.is_control()
    };
    let refuse = |problem| fault(&aws.user_tags.path, format!("the tag {} {problem}", Quoted(key)));
    // Older releases look closely only at the tags that the cluster is to pass on.
    let if_propagated = table([
        refuse("needs a key of 1 to 128 characters").when(!(1..=128).contains(&key.len())),
        refuse("needs a value of 1 to 256 characters").when(!(1..=256).contains(&value.len())),
        refuse("is under kubernetes.io/ or openshift.io/; rename it")
            .when(RESERVED_TAG.accepts(key)),
    ]);
    table([
        refuse("is set by the installer; remove it").when(key.eq_ignore_ascii_case("Name")),
        if_propagated.warn_if(!aws.propagate_user_tags),
        refuse("may hold only letters, digits, spaces and _ + , - . / : ; < = > ? @")
            .when(!key.chars().chain(value.chars()).all(is_allowed))
            .warn(),
    ])
}

impl Subnet {
    fn has(&self, role: &str) -> bool {
        self.roles.iter().any(|it| it.r#type.is(role))
    }
}

fn subnets(subnets: &List<Subnet>, cluster: &Cluster) -> Faults {
    let count = |role| subnets.iter().filter(|subnet| subnet.has(role)).count();
    let is_private = cluster.publish == "Internal";
    let is_needed = |role| role != EDGE && !(is_private && role == EXTERNAL_API);
    let mut roles = subnets.iter().flat_map(|subnet| subnet.roles.iter());
    let knows_all_roles = roles.all(|role| SUBNET_ROLES.contains(&role.r#type.as_str()));
    let by_role = table([
        each(subnets, |it| required(&it.roles, "its roles, as another subnet has some")),
        table(SUBNET_ROLES.map(|role| {
            fault(&subnets.path, format!("no subnet has the role {role}; give it to one"))
                .when(knows_all_roles && is_needed(role) && count(role) == 0)
        })),
        fault(&subnets.path, format!("a private cluster has no {EXTERNAL_API}; remove that role"))
            .when(is_private && count(EXTERNAL_API) > 0),
        fault(&subnets.path, format!("has over 10 subnets for {INGRESS}; keep 10 at most"))
            .when(count(INGRESS) > 10)
            .warn(),
    ]);
    table([
        unique(subnets.iter().map(|subnet| &subnet.id)),
        each(subnets, |it| subnet(it)),
        by_role.when(subnets.iter().any(|subnet| subnet.roles.is_set)),
    ])
}

fn subnet(subnet: &Subnet) -> Faults {
    let roles = &subnet.roles;
    table([
        required(&subnet.id, "the subnet").warn(),
        each(roles, |role| required(&role.r#type, "the role")),
        each(roles, |role| one_of_so_far(&role.r#type, &SUBNET_ROLES)),
        unique(roles.iter().map(|role| &role.r#type)),
        fault(
            &roles.path,
            format!("has {EXTERNAL_API} and {INTERNAL_API}; give each its own subnet"),
        )
        .when(subnet.has(EXTERNAL_API) && subnet.has(INTERNAL_API)),
        fault(&roles.path, format!("{EDGE} goes with no other role; give it its own subnet"))
            .when(subnet.has(EDGE) && roles.iter().any(|role| !role.r#type.is(EDGE))),
    ])
}

fn machine_pool(aws: &Aws, machines: &Machines<Pool>, cluster: &Cluster) -> Faults {
    let pool = machines.own;
    let (placement, confidential) = (&pool.host_placement, &pool.cpu_options.confidential_compute);
    table([
        zones_in(&pool.zones, &aws.region),
        root_volume(machines),
        one_of(&pool.metadata_service.authentication, &["Required", "Optional"]),
        needs(&pool.security_groups, &aws.vpc.subnets).when(!aws.subnets.is_set),
        at_most(&pool.security_groups, 10).warn(),
        needs(&pool.cpu_options, confidential).warn(),
        one_of_so_far(confidential, &["Disabled", "AMDEncryptedVirtualizationNestedPaging"]),
        only_with(placement, machines.role == Role::Worker, "the pool worker").warn(),
        cluster.gates.preview(placement, "AWSDedicatedHosts"),
        needs(placement, &placement.affinity),
        one_of_so_far(&placement.affinity, &["AnyAvailable", "DedicatedHost"]),
        selected_by(&placement.dedicated_host, &placement.affinity, "DedicatedHost").warn(),
        each(&placement.dedicated_host, |host| required(&host.id, "the host")),
    ])
}

fn root_volume(machines: &Machines<Pool>) -> Faults {
    let kind = machines.get(|pool| &pool.root_volume.r#type);
    let iops = machines.get(|pool| &pool.root_volume.iops);
    let throughput = machines.get(|pool| &pool.root_volume.throughput);
    let default = if machines.role == Role::Edge { "gp2" } else { "gp3" };
    // The installer takes the type in any case.
    let is = |name: &str| name.eq_ignore_ascii_case(if kind.is_set { kind } else { default });
    let is_known = VOLUME_TYPES.into_iter().any(is);
    let least_iops = i64::from(**throughput) * 4;
    table([
        one_of_so_far(kind, &VOLUME_TYPES).when(!is_known),
        range(&machines.own.root_volume.size, 0..),
        range(iops, 0..),
        only_with(iops, is("gp3") || is("io1") || is("io2"), "type gp3, io1 or io2")
            .when(is_known)
            .warn(),
        only_with(throughput, is("gp3"), "type gp3").when(is_known),
        // Releases that took zero for "not set" wrote it into their files.
        range(throughput, 125..)
            .warn_if(!throughput.is_set)
            .or(range(throughput, ..=2000).warn())
            .or(fault(
                &throughput.path,
                format!("needs 4 IOPS for each MiB/s; set iops to {least_iops} or more"),
            )
            .when(
                throughput.is_set
                    && is("gp3")
                    && least_iops > if iops.is_set { **iops } else { GP3_DEFAULT_IOPS },
            )
            .warn()),
    ])
}
