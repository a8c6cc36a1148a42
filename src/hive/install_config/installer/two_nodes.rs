//! A control plane of two machines, and what breaks their tie: an arbiter, or fencing.

use url::Url;

use crate::hive::install_config::document::{FencingCredential, InstallConfig};
use crate::hive::install_config::forms::{
    Faults, each, either, fault, matches, one_of, only_with, required, table, unique, unique_by,
};
use crate::hive::install_config::platform::Kind;
use crate::hive::install_config::platforms::cluster::SWITCH;
use crate::hive::install_config::syntax::{MAC, parse_mac};

const PLATFORMS: &str = "platform baremetal, external or none";

pub fn check(config: &InstallConfig) -> Faults {
    let (pool, replicas) = (&config.control_plane, config.replicas());
    let (fencing, credentials) = (&pool.fencing, &pool.fencing.credentials);
    let has_platform = config
        .platform
        .kind()
        .is_none_or(|it| matches!(it, Kind::BareMetal | Kind::External | Kind::None));
    let arbiter = config.arbiter.as_ref().map(|arbiter| {
        table([
            only_with(arbiter, has_platform, PLATFORMS).warn(),
            fault(&arbiter.replicas.path, "must be at least 1; or remove the arbiter")
                .when(!arbiter.replicas.is_set),
            only_with(arbiter, replicas.control_plane != 1, "two or more control-plane replicas"),
        ])
    });
    let macs =
        credentials.iter().filter_map(|it| Some((&it.mac_address, parse_mac(&it.mac_address)?)));
    table([
        table(arbiter),
        table([
            fault(
                &pool.replicas.path,
                "two replicas need an arbiter or exactly two fencing credentials",
            )
            .when(replicas.control_plane == 2 && credentials.len() != 2),
            only_with(credentials, replicas.control_plane == 2, "two control-plane replicas"),
        ])
        .when(replicas.arbiter == 0)
        .warn(),
        only_with(fencing, has_platform, PLATFORMS).warn(),
        config.gates().released(fencing, "DualReplica"),
        each(credentials, |it| credential(it)),
        unique(credentials.iter().map(|it| &it.host_name)),
        unique(credentials.iter().map(|it| &it.address)),
        unique_by(macs),
        each(&config.compute, |pool| only_with(&pool.fencing, false, "controlPlane")),
    ])
}

/// The address may hold a password, so it is not quoted.
fn credential(credential: &FencingCredential) -> Faults {
    let address = &credential.address;
    let is_redfish = Url::parse(address).is_ok_and(|url| {
        let has_port =
            url.port().is_some() || ["http", "redfish"].iter().any(|it| url.scheme().contains(it));
        address.contains("redfish") && has_port
    });
    table([
        either(&credential.host_name, &credential.mac_address),
        matches(&credential.mac_address, &MAC),
        required(&credential.username, "the BMC's user"),
        required(&credential.password, "that user's password"),
        required(address, "the BMC's address").or(fault(
            &address.path,
            "must be a Redfish URL, such as redfish+https://HOST/redfish/v1/Systems/1",
        )
        .when(!is_redfish)
        .warn()),
        one_of(&credential.certificate_verification, SWITCH),
    ])
}
