//! Image mirrors.

use std::net::Ipv6Addr;

use crate::hive::dns;
use crate::hive::install_config::document::{InstallConfig, MirrorSet};
use crate::hive::install_config::forms::{one_of, only_with};
use crate::hive::report::{Quoted, Report};

/// The longest repository name that a registry takes.
const MAX_REPOSITORY: usize = 255;

pub fn check(config: &InstallConfig, report: &mut Report) {
    if !config.image_content_sources.is_empty() && !config.image_digest_sources.is_empty() {
        report.deny(
            "imageContentSources",
            "cannot go with imageDigestSources; move its entries there",
        );
    }
    let lists = [
        ("imageContentSources", &config.image_content_sources),
        ("imageDigestSources", &config.image_digest_sources),
    ];
    for (key, sets) in lists {
        for (index, set) in sets.iter().enumerate() {
            location(format!("{key}[{index}].source"), &set.source, report);
            for (position, mirror) in set.mirrors.iter().enumerate() {
                location(format!("{key}[{index}].mirrors[{position}]"), mirror, report);
            }
        }
    }
    for MirrorSet { source_policy: policy, mirrors, .. } in &config.image_digest_sources {
        report.extend(one_of(policy, &["NeverContactSource", "AllowContactingSource"]));
        report.extend(only_with(policy, !mirrors.is_empty(), "mirrors"));
    }
}

fn location(field: String, text: &str, report: &mut Report) {
    let is_valid = match text.split_once('/') {
        None => is_registry(text),
        Some((registry, path)) => {
            // Without one of these marks the first part would be read as a Docker Hub account.
            let names_a_host = registry == "localhost" || registry.contains(['.', ':']);
            names_a_host
                && is_registry(&registry.to_ascii_lowercase())
                && path.split('/').all(is_path_component)
        }
    };
    if !is_valid || text.len() > MAX_REPOSITORY {
        let advice = "write HOST[:PORT][/PATH] in lower case, with no scheme, tag or digest";
        report.deny(field, format!("{} is not a registry or repository; {advice}", Quoted(text)));
    }
}

fn is_registry(text: &str) -> bool {
    let is_port = |port: &str| !port.is_empty() && port.bytes().all(|byte| byte.is_ascii_digit());
    let host =
        text.rsplit_once(':').filter(|(_, port)| is_port(port)).map_or(text, |(host, _)| host);
    let bracketed = host.strip_prefix('[').and_then(|host| host.strip_suffix(']'));
    bracketed.map_or_else(|| dns::is_subdomain(host), |address| address.parse::<Ipv6Addr>().is_ok())
}

/// Runs of lower-case letters and digits, joined by `.`, `_`, `__` or dashes.
fn is_path_component(text: &str) -> bool {
    let is_alphanumeric = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit();
    let is_separator =
        |run: &str| matches!(run, "." | "_" | "__") || run.bytes().all(|byte| byte == b'-');
    text.starts_with(is_alphanumeric)
        && text.ends_with(is_alphanumeric)
        && text.split(is_alphanumeric).all(is_separator)
}
