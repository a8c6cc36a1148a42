//! The cluster's name and base domain.

use crate::hive::dns;
use crate::hive::install_config::document::InstallConfig;
use crate::hive::install_config::platform::Kind;
use crate::hive::report::{Quoted, Report};

const NAME: &str = "metadata.name";

const AZURE_RESERVED: &str = "access azure bing bizspark biztalk cortana directx dotnet dynamics excel exchange \
    forefront groove hololens hyperv kinect lync msdn o365 office office365 onedrive onenote outlook powerpoint \
    sharepoint skype visio visualstudio web.config xbox";

pub fn check(config: &InstallConfig, report: &mut Report) {
    let name = config.metadata.name.as_str();
    if dns::check_cluster_name(NAME, name, report)
        && let Some(kind) = config.platform.kind()
    {
        name_on_platform(name, kind, report);
    }
    dns::check_base_domain("baseDomain", &config.base_domain, name, report);
}

fn name_on_platform(name: &str, kind: Kind, report: &mut Report) {
    let quoted = Quoted(name);
    if matches!(kind, Kind::Gcp | Kind::Azure)
        && !name.starts_with(|c: char| c.is_ascii_lowercase())
    {
        report.deny(NAME, format!("{quoted} must start with a letter on {kind}"));
    }
    match kind {
        Kind::VSphere | Kind::BareMetal | Kind::OpenStack | Kind::Nutanix | Kind::PowerVc
            if name.contains('.') =>
        {
            report.deny(NAME, format!("{quoted} must have no dot on {kind}"));
        }
        Kind::Gcp if name.starts_with("goog") || name.replace('0', "o").contains("google") => {
            report.deny(
                NAME,
                format!(
                    "{quoted} starts with \"goog\" or resembles \"google\", which gcp reserves"
                ),
            );
        }
        Kind::Azure if is_reserved_by_azure(name) => {
            report.warn(
                NAME,
                format!("{quoted} uses a word that azure reserves; choose another name"),
            );
        }
        _ => {}
    }
}

fn is_reserved_by_azure(name: &str) -> bool {
    name.starts_with("login")
        || name.contains("microsoft")
        || name.contains("windows")
        || AZURE_RESERVED.split(' ').any(|word| word == name)
}
