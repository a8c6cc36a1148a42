//! The cluster-wide proxy. Its URLs may hold passwords, so no message quotes any of its values.

use std::net::IpAddr;

use url::{Host, Url};

use crate::hive::dns;
use crate::hive::install_config::document::InstallConfig;
use crate::hive::install_config::networks::{Networks, Role};
use crate::hive::install_config::platform::Kind;
use crate::hive::install_config::syntax::parse_cidr;
use crate::hive::report::Report;

pub fn check(config: &InstallConfig, networks: &Networks, report: &mut Report) {
    let Some(proxy) = &config.proxy else { return };
    if proxy.http.is_empty() && proxy.https.is_empty() {
        report.deny("proxy", "needs httpProxy or httpsProxy; set one or remove the block");
    }
    let urls: [(_, _, &[_]); 2] = [
        ("proxy.httpProxy", &proxy.http, &["http"]),
        ("proxy.httpsProxy", &proxy.https, &["http", "https"]),
    ];
    for (field, url, schemes) in urls {
        if !url.is_empty()
            && let Err(problem) = proxy_url(url, schemes, networks)
        {
            report.deny(field, problem);
        }
    }
    if !matches!(proxy.bypass.as_str(), "" | "*") {
        bypass_list(&proxy.bypass, report);
    }

    // Elsewhere the installer puts the nodes in the machine network, or makes sure that they are.
    let has_nodes_anywhere = config.platform.kind().is_some_and(|kind| {
        matches!(kind, Kind::None | Kind::External | Kind::VSphere | Kind::Nutanix)
    });
    let lists_networks = proxy.bypass.split(',').any(|entry| entry == "*" || entry.contains('/'));
    if let Some(network) = networks.of(Role::Machine).find(|network| network.is_default)
        && has_nodes_anywhere
        && !lists_networks
    {
        let message = format!(
            "not set, so nodes outside {} will be missing from noProxy; name the nodes' network",
            network.cidr
        );
        report.warn(Role::Machine.field(), message);
    }
}

fn proxy_url(text: &str, schemes: &[&str], networks: &Networks) -> Result<(), String> {
    let (_, rest) = text
        .split_once("://")
        .filter(|(scheme, _)| schemes.iter().any(|known| known.eq_ignore_ascii_case(scheme)))
        .ok_or_else(|| format!("must start with {}://", schemes.join(":// or ")))?;
    let url = match Url::parse(text) {
        Ok(url) if has_strict_syntax(rest) => url,
        _ => {
            let advice = "check the host and port, and percent-encode the user and password";
            return Err(format!("is not a URL; {advice}"));
        }
    };
    let address = match url.host() {
        Some(Host::Ipv4(address)) => IpAddr::V4(address),
        Some(Host::Ipv6(address)) => address.to_canonical(),
        _ => return Ok(()),
    };
    match [Role::Cluster, Role::Service, Role::Join]
        .into_iter()
        .find_map(|role| networks.containing(role, address))
    {
        Some(network) => Err(format!(
            "the proxy's address is inside {network}, where pods cannot reach it; move one"
        )),
        None => Ok(()),
    }
}

/// `Url` repairs stray characters as a browser would, where the installer's parser refuses them.
fn has_strict_syntax(after_scheme: &str) -> bool {
    let authority = after_scheme.split(['/', '?']).next().unwrap_or_default();
    let (credentials, host) = authority.rsplit_once('@').unwrap_or(("", authority));
    let is_escape = |rest: &str| rest.bytes().take(2).filter(u8::is_ascii_hexdigit).count() == 2;
    !after_scheme.contains(char::is_control)
        && !host.contains([' ', '#', '\\'])
        && credentials
            .chars()
            .all(|c| c.is_ascii_alphanumeric() || "-._:~!$&'()*+,;=%@".contains(c))
        && credentials.split('%').skip(1).all(is_escape)
}

fn bypass_list(list: &str, report: &mut Report) {
    const FIELD: &str = "proxy.noProxy";
    if list.contains(' ') {
        report.deny(FIELD, "must have no spaces; separate entries with commas alone");
    }
    for (number, entry) in (1..).zip(list.split(',').map(str::trim)) {
        let is_domain = dns::is_domain(entry.strip_prefix('.').unwrap_or(entry));
        if is_domain || entry.parse::<IpAddr>().is_ok() || parse_cidr(entry).is_some() {
            continue;
        }
        let problem = if entry.is_empty() {
            "is empty; remove the extra comma"
        } else if entry.contains('*') {
            "has a wildcard; write .example.com for *.example.com"
        } else {
            "is not an IP address, a network or a lower-case domain"
        };
        report.deny(FIELD, format!("entry {number} {problem}"));
    }
}
