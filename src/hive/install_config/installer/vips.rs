//! The virtual IPs of the API and of ingress.

use std::net::IpAddr;

use crate::hive::install_config::document::InstallConfig;
use crate::hive::install_config::field::{Text, Texts};
use crate::hive::install_config::networks::{Networks, Role};
use crate::hive::install_config::platform::{Kind, Platform};
use crate::hive::install_config::syntax::parse_ip;
use crate::hive::report::{Quoted, Report};

/// One list of virtual IPs, with the single one that older files give in its place.
struct Written<'a> {
    field: &'a str,
    list: &'a [Text],
    single: &'a Text,
    /// Which host of the first machine network OpenStack takes when none is given.
    default_host: usize,
}

impl Written<'_> {
    fn is_absent(&self) -> bool {
        self.list.is_empty() && self.single.is_empty()
    }
}

struct Vips<'a> {
    kind: Kind,
    api: Written<'a>,
    ingress: Written<'a>,
    user_managed: bool,
    networks: &'a Networks,
}

pub fn check(config: &InstallConfig, networks: &Networks, report: &mut Report) {
    let Some(vips) = Vips::read(&config.platform, networks) else { return };
    let api = vips.addresses(&vips.api, &vips.ingress, report);
    let ingress = vips.addresses(&vips.ingress, &vips.api, report);
    if let Some(shared) = api.iter().find(|address| ingress.contains(address))
        && !vips.user_managed
    {
        report.deny(
            vips.api.field,
            format!("{shared} is also an ingress VIP; give the API its own address"),
        );
    }
}

impl<'a> Vips<'a> {
    fn read(platform: &'a Platform, networks: &'a Networks) -> Option<Self> {
        let kind = platform.kind()?;
        let written = |list: &'a Texts, single, default_host| Written {
            field: &list.path,
            list,
            single,
            default_host,
        };
        let (api, ingress, balancer) = if let Some(block) = platform.endpoints(kind) {
            let api = written(&block.api_vips, &block.api_vip, 5);
            (api, written(&block.ingress_vips, &block.ingress_vip, 7), &block.load_balancer)
        } else {
            let ovirt = platform.ovirt.as_ref()?;
            let api = written(&ovirt.api_vips, &ovirt.api_vip, 5);
            (api, written(&ovirt.ingress_vips, &ovirt.ingress_vip, 7), &ovirt.load_balancer)
        };
        Some(Self { kind, api, ingress, user_managed: balancer.is_user_managed(), networks })
    }

    /// vSphere and Nutanix can do without VIPs, and put them on any network.
    fn are_optional(&self) -> bool {
        matches!(self.kind, Kind::VSphere | Kind::Nutanix)
    }

    /// Checks one list, and returns the addresses that the cluster would get from it.
    fn addresses(&self, written: &Written, other: &Written, report: &mut Report) -> Vec<IpAddr> {
        let Written { field, list, single, .. } = *written;
        if written.is_absent() {
            return self.absent(written, other, report).into_iter().collect();
        }
        let texts = if list.is_empty() { std::slice::from_ref(single) } else { list };
        if !single.is_empty() && !texts.iter().any(|text| text.is(single)) {
            report.deny(
                &single.path,
                format!("{} is not in {field}; remove this older key", Quoted(single)),
            );
        }
        if texts.len() > 2 {
            report.deny(
                field,
                format!("has {} addresses; give one, or one IPv4 and one IPv6", texts.len()),
            );
            return Vec::new();
        }
        let mut addresses = Vec::new();
        for text in texts {
            match parse_ip(text) {
                Some(address) => addresses.push(address),
                None => report.deny(field, format!("{} is not an IP address", Quoted(text))),
            }
        }
        if addresses.len() == texts.len() {
            self.families(field, &addresses, report);
        }
        if !self.are_optional() && !self.user_managed && self.networks.is_complete(Role::Machine) {
            for address in addresses
                .iter()
                .filter(|&&address| self.networks.containing(Role::Machine, address).is_none())
            {
                report.deny(
                    field,
                    format!("{address} is in no machine network; move it or add its network"),
                );
            }
        }
        addresses
    }

    fn absent(&self, written: &Written, other: &Written, report: &mut Report) -> Option<IpAddr> {
        let field = written.field;
        match self.kind {
            Kind::BareMetal => {
                report.warn(field, "not set, so the installer must find the address in DNS");
            }
            Kind::OpenStack | Kind::PowerVc if !self.user_managed => {
                let host = written.default_host;
                report.warn(
                    field,
                    format!(
                        "not set, so the installer takes host {host} of the first machine network"
                    ),
                );
                let first = self.networks.of(Role::Machine).next()?.cidr;
                return first.hosts().filter(|&address| address != first.network()).nth(host - 1);
            }
            _ if !self.are_optional() => {
                report.deny(field, format!("is required on {}: give an address", self.kind));
            }
            _ if !other.is_absent() => {
                report
                    .deny(field, format!("is required with {}: set both or neither", other.field));
            }
            _ => {}
        }
        None
    }

    fn families(&self, field: &str, addresses: &[IpAddr], report: &mut Report) {
        let primary_is_ipv4 = match addresses {
            [first, second] if first.is_ipv4() == second.is_ipv4() => {
                return report.deny(
                    field,
                    format!("{first} and {second} are of one family; give one IPv4 and one IPv6"),
                );
            }
            // The installer sorts a pair on these platforms.
            [_, _] if matches!(self.kind, Kind::Nutanix | Kind::Ovirt) => true,
            _ => addresses.first().is_some_and(IpAddr::is_ipv4),
        };
        if self.networks.families(Role::Service) != (true, true) {
            return;
        }
        let lists = Role::LISTS.into_iter().filter(|&role| self.networks.is_complete(role));
        let mut primaries = lists.filter_map(|role| self.networks.of(role).next());
        if let Some(network) = primaries.find(|network| network.is_ipv4() != primary_is_ipv4) {
            report.deny(
                field,
                format!("the first address must be of the same family as the first {network}"),
            );
        }
    }
}
