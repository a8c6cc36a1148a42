//! SSH keys, the trust bundle and the pull secret. No message here quotes any part of them.

use std::collections::HashMap;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde::Deserialize;
use serde_json::value::RawValue;
use ssh_key::{Algorithm, PublicKey};

use crate::hive::install_config::document::InstallConfig;
use crate::hive::report::Report;

pub fn check(config: &InstallConfig, report: &mut Report) {
    ssh_keys(config, report);
    if !config.additional_trust_bundle.is_empty()
        && let Err(problem) = trust_bundle(&config.additional_trust_bundle)
    {
        report.deny("additionalTrustBundle", problem);
    }
    report.one_of(
        "additionalTrustBundlePolicy",
        &config.additional_trust_bundle_policy,
        &["Proxyonly", "Always"],
    );
}

fn ssh_keys(config: &InstallConfig, report: &mut Report) {
    let lines = (1..).zip(config.ssh_key.split('\n')).filter(|(_, line)| !line.is_empty());
    for (position, (number, line)) in lines.enumerate() {
        match authorized_key(line) {
            Some(Algorithm::Rsa { .. } | Algorithm::Ecdsa { .. }) => {}
            Some(_) if config.fips && position == 0 => {
                report.deny("sshKey", "with fips: true the first key must be RSA or ECDSA");
            }
            Some(_) => {}
            None => report.deny(
                "sshKey",
                format!("line {number} is not an SSH public key; paste a whole .pub file"),
            ),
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

/// Checks the pull secret that Hive will write into the install-config.
pub fn check_pull_secret(json: &[u8], report: &mut Report) {
    #[derive(Deserialize)]
    struct PullSecret<'a> {
        /// Left as text, since a parsed value can take a hundred times the memory.
        #[serde(borrow)]
        auths: Option<HashMap<String, HashMap<String, &'a RawValue>>>,
    }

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
