//! Whether the webhook configurations are those that this release needs.

use std::collections::HashMap;

use anyhow::{Context, ensure};
use jiff::Timestamp;
use k8s_openapi::ByteString;

use crate::admission::registered::{Configuration, Registered, Webhook};
use crate::admission::registration::{self, Endpoint, NAME};
use crate::certificate;
use crate::config::Config;
use crate::model::text::{count, some_of};
use crate::rules::Phase;

/// Certificates in PEM, and when each expires.
type Authorities = HashMap<String, Timestamp>;

/// Selectors and failure policies are left to the administrator.
pub fn check(registered: &[Registered], config: &Config) -> anyhow::Result<String> {
    let anywhere = Endpoint::default();
    let mut faults = Vec::new();
    for phase in [Phase::Mutate, Phase::Validate] {
        let found = registered.iter().find(|found| found.phase == phase).with_context(|| {
            let kind = registration::resource(phase).kind;
            format!("there is no {kind} {NAME}; install the chart, or apply plimsoll manifests")
        })?;
        let webhooks = &found.configuration.webhooks;
        let wanted: Configuration =
            serde_json::from_value(registration::configuration(phase, &anywhere, config))?;
        for Webhook { name, rules, .. } in wanted.webhooks {
            let fault = match webhooks.iter().find(|webhook| webhook.name == name) {
                None => "is missing",
                Some(webhook) if webhook.rules != rules => "has other rules",
                Some(_) => continue,
            };
            faults.push(format!("{name} ({}) {fault}", phase.as_str()));
        }
    }
    ensure!(faults.is_empty(), "{}; apply this release's manifests again", some_of(faults));
    Ok(format!("{} are registered", count(webhooks(registered).count(), "webhook")))
}

/// The dry run tries two webhooks. The others work as those do only if they trust the same CA.
pub fn check_ca(registered: &[Registered], now: Timestamp) -> anyhow::Result<String> {
    let mut shared: Option<(&str, Authorities)> = None;
    for webhook in webhooks(registered) {
        let (name, trusted) = (&webhook.name, authorities(webhook, now)?);
        let (first, shared) = shared.get_or_insert_with(|| (name, trusted.clone()));
        shared.retain(|authority, _| trusted.contains_key(authority));
        ensure!(!shared.is_empty(), "{name} and {first} trust different CAs");
    }
    let expiry = shared.and_then(|(_, shared)| shared.into_values().max());
    let expiry = expiry.context("there is no webhook")?;
    Ok(format!("every webhook trusts a CA that is valid until {expiry}"))
}

/// Those that are valid now. During a rotation there are two.
fn authorities(webhook: &Webhook, now: Timestamp) -> anyhow::Result<Authorities> {
    let name = &webhook.name;
    let ByteString(bundle) = webhook.client_config.ca_bundle.as_ref().with_context(|| {
        format!("{name} has no caBundle; Plimsoll or your CA injector has not written it")
    })?;
    let blocks = pem::parse_many(bundle).unwrap_or_default();
    let valid = blocks.iter().map(pem::encode).filter_map(|authority| {
        let valid = certificate::validity(authority.as_bytes()).ok()?;
        valid.contains(&now).then_some((authority, valid.end))
    });
    let valid: Authorities = valid.collect();
    ensure!(!valid.is_empty(), "the caBundle of {name} holds no certificate that is valid now");
    Ok(valid)
}

fn webhooks(registered: &[Registered]) -> impl Iterator<Item = &Webhook> {
    registered.iter().flat_map(|found| &found.configuration.webhooks)
}
