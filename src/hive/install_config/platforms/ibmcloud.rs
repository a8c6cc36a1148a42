//! IBM Cloud.

use serde::Deserialize;

use super::cluster::Machines;
use super::service_endpoints::{self, ServiceEndpoint};
use crate::hive::install_config::field::{Field, List, Text, Texts};
use crate::hive::install_config::forms::{
    Faults, each, either, fault, matches, needs, required, spelt, table, zones_in,
};
use crate::hive::install_config::syntax::{Syntax, service_path};
use crate::hive::report::Quoted;

static CRN: Syntax = Syntax::pattern(
    "a CRN of ten parts, such as crn:v1:bluemix:public:kms:REGION:a/ACCOUNT:INSTANCE:key:ID",
    "crn(:[^:]*){5}:(|global|[^:/]*/[^:/]*)(:[^:]*){3}",
);
static VERSION_PATH: Syntax = Syntax::pattern("", r"/|(/(api/)?v\d+/?)+");
static SERVICE_URL: Syntax =
    Syntax::new("an https URL with no query, and no path but a version such as /v1", |text| {
        service_path(text).is_some_and(|path| VERSION_PATH.accepts(&path))
    });

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct IbmCloud {
    pub region: Text,
    pub default_machine_platform: Field<Pool>,
    vpc_name: Text,
    control_plane_subnets: Texts,
    compute_subnets: Texts,
    service_endpoints: List<ServiceEndpoint>,
    _resource_group_name: String,
    _network_resource_group_name: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Pool {
    r#type: Text,
    zones: Texts,
    boot_volume: BootVolume,
    dedicated_hosts: List<DedicatedHost>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct BootVolume {
    encryption_key: Text,
}

#[derive(Deserialize)]
struct DedicatedHost {
    name: Text,
    profile: Text,
}

pub fn check(ibm: &IbmCloud, pools: &[Machines<Pool>]) -> Faults {
    let subnets = [&ibm.control_plane_subnets, &ibm.compute_subnets];
    table([
        required(&ibm.region, "the region to install in"),
        // An empty list gets as far as the cloud.
        table(subnets.map(|list| needs(&ibm.vpc_name, list).warn_if(list.is_written))),
        needs(ibm.control_plane_subnets.or(&ibm.compute_subnets), &ibm.vpc_name).or(required(
            &ibm.vpc_name,
            "the VPC, or remove the empty lists of subnets",
        )
        .when(subnets.iter().any(|list| list.is_written))
        .warn()),
        // Which paths are taken has changed between releases.
        service_endpoints::check(&ibm.service_endpoints, |url| {
            spelt(url, &SERVICE_URL).warn_if(service_path(url).is_some())
        }),
        table(pools.iter().map(|pool| machine_pool(ibm, pool.own))),
    ])
}

fn machine_pool(ibm: &IbmCloud, pool: &Pool) -> Faults {
    let Pool { r#type: machine, zones, dedicated_hosts: hosts, .. } = pool;
    let family = |name: &Text| name.split('-').next().map(str::to_owned);
    let machine_family = family(machine);
    table([
        zones_in(zones, &ibm.region),
        matches(&pool.boot_volume.encryption_key, &CRN),
        table([
            fault(
                &hosts.path,
                format!("has {} for {} zones; give one for each", hosts.len(), zones.len()),
            )
            .when(hosts.len() != zones.len()),
            required(machine, "the machine type, as the default does not run on a dedicated host"),
        ])
        .when(hosts.is_written)
        .warn_if(hosts.is_empty()),
        each(hosts, |host| either(&host.name, &host.profile)),
        each(hosts, |host| {
            let message =
                format!("cannot run the type {}; use a profile of its family", Quoted(machine));
            fault(&host.profile.path, message).when(
                host.profile.is_set && machine.is_set && family(&host.profile) != machine_family,
            )
        }),
    ])
}
