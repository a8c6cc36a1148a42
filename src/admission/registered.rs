//! Plimsoll's two webhook configurations, as the API server has them.

use k8s_openapi::api::admissionregistration::v1::{RuleWithOperations, WebhookClientConfig};
use kube::Client;
use serde::{Deserialize, Serialize};

use crate::admission::registration;
use crate::cluster::api;
use crate::model::meta::Meta;
use crate::model::{Key, json};
use crate::rules::Phase;

pub struct Registered {
    pub phase: Phase,
    pub configuration: Configuration,
}

#[derive(Deserialize)]
pub struct Configuration {
    pub metadata: Meta,
    #[serde(default)]
    pub webhooks: Vec<Webhook>,
}

/// Serialised, it is the part of a webhook that Plimsoll writes.
#[derive(Clone, PartialEq, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Webhook {
    pub name: String,
    pub client_config: WebhookClientConfig,
    #[serde(default, skip_serializing)]
    pub rules: Vec<RuleWithOperations>,
}

/// Those of the two that exist.
pub async fn read(client: &Client) -> anyhow::Result<Vec<Registered>> {
    let mut registered = Vec::new();
    for phase in [Phase::Mutate, Phase::Validate] {
        let (resource, key) = (registration::resource(phase), Key::cluster(registration::NAME));
        if let Some(object) = api::get(client, resource, &key).await? {
            registered.push(Registered { phase, configuration: json::decode(&object.json)? });
        }
    }
    Ok(registered)
}
