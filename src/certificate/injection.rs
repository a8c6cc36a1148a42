//! Writes the CA and the token into the webhook configurations.

use k8s_openapi::ByteString;
use kube::Client;
use kube::api::{Patch, PatchParams};
use serde_json::json;
use url::Url;

use super::token;
use crate::admission::registered::{Configuration, Registered, Webhook};
use crate::admission::registration;
use crate::cluster::api::{self, FIELD_MANAGER};
use crate::model::redaction::TOKEN_PATH;
use crate::rules::Phase;

/// What to write.
#[derive(Clone, Copy)]
pub struct Injected<'a> {
    /// `None` leaves it to whoever issues the certificate.
    pub bundle: Option<&'a str>,
    pub path: Path<'a>,
}

/// Where the API server is to send reviews.
#[derive(Clone, Copy)]
pub enum Path<'a> {
    Plain,
    Token(&'a str),
    Unchanged,
}

impl Registered {
    /// The tokens with which the API server calls these webhooks.
    pub fn tokens(&self) -> impl Iterator<Item = String> {
        self.configuration.webhooks.iter().filter_map(|Webhook { client_config, .. }| {
            let path = client_config
                .url
                .as_ref()
                .or_else(|| client_config.service.as_ref()?.path.as_ref())?;
            let (token, _) = path.split_once(TOKEN_PATH)?.1.split_once('/')?;
            token::is_valid(token).then(|| token.to_owned())
        })
    }

    /// Writes what is missing, unless the configuration has changed since it was read.
    pub async fn inject(&self, client: &Client, injected: Injected<'_>) -> Result<(), kube::Error> {
        let Configuration { metadata, webhooks } = &self.configuration;
        let wanted: Vec<Webhook> =
            webhooks.iter().map(|webhook| webhook.with(self.phase, injected)).collect();
        if wanted != *webhooks {
            let resource = registration::resource(self.phase);
            let patch = Patch::Strategic(
                json!({"metadata": {"resourceVersion": metadata.resource_version}, "webhooks": wanted}),
            );
            let params = PatchParams {
                field_manager: Some(FIELD_MANAGER.to_owned()),
                ..PatchParams::default()
            };
            api::dynamic(client, resource, "").patch(registration::NAME, &params, &patch).await?;
            tracing::info!(%resource, "updated how the API server calls Plimsoll");
        }
        Ok(())
    }
}

impl Webhook {
    fn with(&self, phase: Phase, injected: Injected) -> Self {
        let mut client_config = self.client_config.clone();
        if let Some(bundle) = injected.bundle {
            client_config.ca_bundle = Some(ByteString(bundle.into()));
        }
        let path = match injected.path {
            Path::Plain => Some(format!("/{}", phase.as_str())),
            Path::Token(token) => Some(format!("{TOKEN_PATH}{token}/{}", phase.as_str())),
            Path::Unchanged => None,
        };
        if let Some(path) = path {
            if let Some(mut url) = client_config.url.as_deref().and_then(|url| Url::parse(url).ok())
            {
                url.set_path(&path);
                client_config.url = Some(url.into());
            } else if let Some(service) = &mut client_config.service {
                service.path = Some(path);
            }
        }
        Self { client_config, ..self.clone() }
    }
}
