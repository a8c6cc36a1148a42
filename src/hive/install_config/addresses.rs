//! The addresses in an install-config that no other cluster should have.

use std::net::IpAddr;

use super::document::InstallConfig;
use super::platforms::baremetal::bmc_endpoint;
use super::syntax::{parse_ip, parse_mac};

#[derive(Clone, PartialEq, Eq, Hash)]
pub enum Address {
    VirtualIp(IpAddr),
    Bmc(String),
    Mac([u8; 6]),
}

/// Each with the path of the field that gives it.
pub fn of(config: &InstallConfig) -> Vec<(String, Address)> {
    let platform = &config.platform;
    let endpoints = platform.kind().and_then(|kind| platform.endpoints(kind));
    let vips = endpoints.into_iter().flat_map(|it| {
        it.api_vips.iter().chain(it.ingress_vips.iter()).chain([&it.api_vip, &it.ingress_vip])
    });
    let hosts = || platform.baremetal.iter().flat_map(|metal| metal.hosts.iter());
    let fenced = || config.control_plane.fencing.credentials.iter();
    let bmcs = hosts().map(|host| &host.bmc.address).chain(fenced().map(|it| &it.address));
    let macs = hosts().map(|host| &host.boot_mac).chain(fenced().map(|it| &it.mac_address));

    let vips = vips.map(|field| (field, parse_ip(field).map(Address::VirtualIp)));
    let bmcs = bmcs.map(|field| (field, bmc_endpoint(field).map(Address::Bmc)));
    let macs = macs.map(|field| (field, parse_mac(field).map(Address::Mac)));
    let all = vips.chain(bmcs).chain(macs);
    all.filter_map(|(field, address)| Some((field.path.clone(), address?))).collect()
}
