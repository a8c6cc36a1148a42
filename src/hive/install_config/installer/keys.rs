//! SSH keys, the trust bundle and the pull secret. No message here quotes any part of them.

use std::collections::HashMap;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde::Deserialize;
use serde_json::value::RawValue;
use ssh_key::{Algorithm, PublicKey};

use crate::hive::install_config::document::InstallConfig;
use crate::hive::install_config::forms::one_of;
use crate::hive::report::Report;

pub fn check(config: &InstallConfig, report: &mut Report) {
    ssh_keys(config, report);
    if !config.additional_trust_bundle.is_empty()
        && let Err(problem) = trust_bundle(&config.additional_trust_bundle)
    {
        report.deny("additionalTrustBundle", problem);
    }
    report.extend(one_of(&config.additional_trust_bundle_policy, &["Proxyonly", "Always"]));
}

fn ssh_keys(config: &InstallConfig, report: &mut Report) {
    const FIELD: &str = "sshKey";
    let lines = (1..).zip(config.ssh_key.split('\n')).filter(|(_, line)| !line.is_empty());
    // With FIPS the installer looks for the first key, and passes over whatever else is there.
    let mut keys = config.ssh_key.split('\n').filter_map(authorized_key);
    let first_for_fips = if config.fips { keys.next() } else { None };
    match first_for_fips {
        None | Some(Algorithm::Rsa { .. } | Algorithm::Ecdsa { .. }) => {}
        Some(_) => report.deny(FIELD, "with fips: true the first key must be RSA or ECDSA"),
    }
    for (number, line) in lines.filter(|(_, line)| authorized_key(line).is_none()) {
        let message = format!("line {number} is not an SSH public key; paste a whole .pub file");
        if first_for_fips.is_none() {
            report.deny(FIELD, message);
        } else if !line.trim().is_empty() && !line.trim().starts_with('#') {
            report.warn(FIELD, message);
        }
    }
}

/// The algorithm of the key on an `authorized_keys` line: `[options] type base64 [comment]`.
///
/// `ssh_key`'s own line parser refuses tabs and quoted options with spaces, which sshd and the installer take.
fn authorized_key(line: &str) -> Option<Algorithm> {
    if line.trim_start().starts_with('#') {
        return None;
    }
    let mut in_quotes = false;
    let fields = line.split(|c: char| {
        in_quotes ^= c == '"';
        c.is_ascii_whitespace() && !in_quotes
    });
    fields.filter(|field| !field.is_empty()).skip(1).take(2).find_map(|field| {
        let key = PublicKey::from_bytes(&BASE64_STANDARD.decode(field).ok()?).ok()?;
        Some(key.algorithm())
    })
}

fn trust_bundle(bundle: &str) -> Result<(), String> {
    let blocks = pem::parse_many(bundle).unwrap_or_default();
    if blocks.is_empty() || !bundle.lines().any(|line| line.starts_with("-----BEGIN ")) {
        return Err(
            "is not PEM; give whole certificates, from -----BEGIN to -----END, evenly indented"
                .to_owned(),
        );
    }
    if let Some(index) = blocks
        .iter()
        .position(|block| x509_parser::parse_x509_certificate(block.contents()).is_err())
    {
        return Err(format!(
            "PEM block {} is not an X.509 certificate; replace or remove it",
            index + 1
        ));
    }
    if !bundle
        .lines()
        .next_back()
        .is_some_and(|line| line.starts_with("-----END ") && line.trim_end().ends_with("-----"))
    {
        return Err("has text or a blank line after the last certificate; remove it".to_owned());
    }
    Ok(())
}

#[derive(Deserialize)]
struct PullSecret<'a> {
    /// Left as text, since a parsed value can take a hundred times the memory.
    #[serde(borrow)]
    auths: Option<HashMap<String, HashMap<String, &'a RawValue>>>,
}

/// Whether it is well-formed but empty, as a cluster's own may be where the hub has a global one.
pub fn names_no_registry(json: &[u8]) -> bool {
    serde_json::from_slice(json)
        .is_ok_and(|PullSecret { auths }| auths.unwrap_or_default().is_empty())
}

/// Checks the pull secret that Hive will write into the install-config.
pub fn check_pull_secret(json: &[u8], report: &mut Report) {
    const FIELD: &str = "pullSecret";
    let Ok(PullSecret { auths }) = serde_json::from_slice(json) else {
        return report.deny(
            FIELD,
            r#"the pull secret is not JSON of the form {"auths": {"REGISTRY": {"auth": "..."}}}"#,
        );
    };
    let auths = auths.unwrap_or_default();
    let unusable = auths
        .values()
        .filter(|entry| !entry.contains_key("auth") && !entry.contains_key("credsStore"))
        .count();
    if auths.is_empty() {
        report.deny(FIELD, "the pull secret has no registry under auths; add one");
    } else if unusable > 0 {
        let total = auths.len();
        report.deny(FIELD, format!("the pull secret has neither auth nor credsStore for {unusable} of its {total} registries"));
    }
}
