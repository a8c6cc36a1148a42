//! Bare-metal hosts. A BMC's address may hold its credentials, so no message quotes it.

use serde::Deserialize;
use serde_json::Value;
use url::Url;

use crate::hive::dns;
use crate::hive::install_config::field::{Field, List, Text};
use crate::hive::install_config::forms::{
    Faults, each, fault, matches, one_of, required, table, unique,
};
use crate::hive::install_config::platforms::cluster::{Cluster, Replicas};
use crate::hive::install_config::syntax::{MAC, Syntax, parse_url};

const ROLES: [&str; 3] = ["master", "arbiter", "worker"];
const DRIVERS: [&str; 14] = [
    "ibmc",
    "idrac",
    "idrac-redfish",
    "idrac-virtualmedia",
    "ilo4",
    "ilo4-virtualmedia",
    "ilo5",
    "ilo5-redfish",
    "ilo5-virtualmedia",
    "ipmi",
    "irmc",
    "libvirt",
    "redfish",
    "redfish-virtualmedia",
];
const WITHOUT_SECURE_BOOT: [&str; 4] = ["ibmc", "idrac", "ipmi", "libvirt"];

static NAME: Syntax = Syntax::new("a lower-case DNS name", dns::is_subdomain);
static DEVICE: Syntax = Syntax::pattern(
    "a device right under /dev/ or /dev/disk/by-path/",
    "/dev/(disk/by-path/)?[^/]*",
);

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Host {
    pub bmc: Bmc,
    #[serde(rename = "bootMACAddress")]
    pub boot_mac: Text,
    name: Text,
    role: Text,
    boot_mode: Text,
    root_device_hints: RootDeviceHints,
    network_config: Field<Value>,
    _hardware_profile: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Bmc {
    pub address: Text,
    username: Text,
    password: Text,
    _disable_certificate_verification: bool,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct RootDeviceHints {
    device_name: Text,
    _hctl: String,
    _model: String,
    _vendor: String,
    _serial_number: String,
    _min_size_gigabytes: i64,
    _wwn: String,
    _wwn_with_extension: String,
    _wwn_vendor_extension: String,
    _rotational: bool,
}

/// An address with no scheme is IPMI's.
fn bmc_url(address: &str) -> Option<Url> {
    parse_url(address, "ipmi").filter(Url::has_host)
}

/// What tells one BMC from another, whatever the driver, and with no credentials.
pub fn bmc_endpoint(address: &str) -> Option<String> {
    let url = bmc_url(address)?;
    let port = url.port().filter(|port| ![80, 443, 623].contains(port)).unwrap_or_default();
    Some(format!("{}:{port}{}", url.host_str()?.to_lowercase(), url.path().trim_end_matches('/')))
}

pub fn check_all(hosts: &List<Host>, needs_virtual_media: bool, cluster: &Cluster) -> Faults {
    let by_validation = table([
        required(hosts, "the machines to install on, unless this is for the agent-based installer")
            .or(enough(hosts, cluster.replicas)),
        each(hosts, |host| required(&host.name, "the host")),
        each(hosts, |host| required(&host.boot_mac, "the MAC address that it boots from")),
        unique(hosts.iter().map(|host| &host.name)),
        unique(hosts.iter().map(|host| &host.boot_mac)),
        each(hosts, |host| settings(host)),
    ]);
    let in_a_later_stage = table([
        unique(hosts.iter().map(|host| &host.bmc.address)),
        each(hosts, |host| one_of(&host.role, &ROLES)),
        each(hosts, |host| matches(&host.boot_mac, &MAC)),
        each(hosts, |host| bmc(&host.bmc, needs_virtual_media)),
    ]);
    // The agent-based installer finds its hosts by itself.
    table([by_validation.warn_if(cluster.is_bare), in_a_later_stage.warn()])
        .when(cluster.has_machine_api)
}

/// A host with no role takes any place that is left.
fn enough(hosts: &List<Host>, Replicas { control_plane, arbiter, compute }: Replicas) -> Faults {
    let mut spare = hosts.iter().filter(|host| !ROLES.contains(&host.role.as_str())).count();
    table(ROLES.into_iter().zip([control_plane, arbiter, compute]).map(|(role, wanted)| {
        let named = hosts.iter().filter(|host| host.role.is(role)).count();
        let borrowed = wanted.saturating_sub(named).min(spare);
        spare -= borrowed;
        let found = named + borrowed;
        fault(
            &hosts.path,
            format!("has {found} for {wanted} {role} replicas; add hosts, or lower replicas"),
        )
        .when(found < wanted)
    }))
}

fn settings(host: &Host) -> Faults {
    let (mode, device) = (&host.boot_mode, &host.root_device_hints.device_name);
    let lacks_secure_boot =
        driver(&host.bmc).is_some_and(|name| WITHOUT_SECURE_BOOT.contains(&&*name));
    table([
        matches(&host.name, &NAME),
        one_of(mode, &["UEFI", "UEFISecureBoot", "legacy"]),
        fault(
            &mode.path,
            "this BMC's driver cannot do secure boot; use a redfish address, or UEFI",
        )
        .when(mode.is("UEFISecureBoot") && lacks_secure_boot),
        // Which links are followed has changed between releases.
        matches(device, &DEVICE).warn_if(device.starts_with("/dev/")),
        network_config(&host.network_config).warn(),
    ])
}

fn network_config(config: &Field<Value>) -> Faults {
    let interfaces = config.get("interfaces").and_then(Value::as_array).into_iter().flatten();
    let mtus = interfaces.enumerate().map(|(index, interface)| {
        fault(
            &format!("{}.interfaces[{index}].mtu", config.path),
            "must be a number, with no quotes",
        )
        .when(interface.get("mtu").is_some_and(|mtu| !mtu.is_number()))
    });
    fault(&config.path, "must be a map in NMState's format")
        .when(config.is_written && !config.is_object())
        .or(table(mtus))
}

/// The scheme of the address, without `+http` or `+https`.
fn driver(bmc: &Bmc) -> Option<String> {
    bmc_url(&bmc.address)?.scheme().split('+').next().map(str::to_owned)
}

fn bmc(bmc: &Bmc, needs_virtual_media: bool) -> Faults {
    let (address, driver) = (&bmc.address, driver(bmc).unwrap_or_default());
    table([
        required(address, "the BMC's address")
            .or(fault(
                &address.path,
                "is not DRIVER://HOST with a known driver, such as redfish-virtualmedia",
            )
            .when(!DRIVERS.contains(&driver.as_str())))
            .or(fault(
                &address.path,
                "needs a provisioning network; use a virtual-media driver, or enable one",
            )
            .when(needs_virtual_media && !driver.ends_with("-virtualmedia"))),
        required(&bmc.username, "the BMC's user"),
        required(&bmc.password, "that user's password"),
    ])
}
