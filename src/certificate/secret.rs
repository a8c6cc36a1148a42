//! Keeps the Secret that the replicas share, serves what it holds, and tells the API server.
//!
//! Every replica runs this, as none can be ready without it. All writes are conditional, so when
//! two act at once, one wins and the other reads the result. Watches only say when to look.

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::future::ready;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use futures::stream::{self, Stream, StreamExt};
use jiff::Timestamp;
use k8s_openapi::ByteString;
use k8s_openapi::api::core::v1::Secret;
use kube::Client;
use kube::api::{Api, ObjectMeta, PostParams};
use prometheus_client::metrics::gauge::Gauge;
use tokio::time::{sleep, timeout};

use super::injection::{Injected, Path};
use super::rotation::Contents;
pub use super::rotation::Policy;
use super::token::{self, Tokens};
use super::{Pair, Serving, validity};
use crate::admission::registered::{self, Registered};
use crate::admission::registration;
use crate::cluster::api::{self, FIELD_MANAGER};
use crate::cluster::{Collection, Update};
use crate::metrics::Metrics;
use crate::model::resource::SECRETS;
use crate::model::{Key, Selection};
use crate::rules::Phase;

/// The pause after a failure, and while a new token is held back.
const SOON: Duration = Duration::from_secs(2);
const LONGEST_REST: Duration = Duration::from_mins(1);
/// The least time between passes, so that a fight with another injector stays slow.
const PACE: Duration = Duration::from_millis(250);
/// How long the other replicas are given to learn a new token, before the API server does.
const TOKEN_SETTLES: Duration = Duration::from_secs(6);
const PATIENCE: Duration = Duration::from_secs(20);

pub struct Keeper {
    client: Client,
    secrets: Api<Secret>,
    key: Key,
    /// `None` when the certificate comes from files, and the Secret holds only the token.
    policy: Option<Policy>,
    serving: Arc<Serving>,
    /// `None` when callers must show a certificate.
    tokens: Option<Arc<Tokens>>,
    in_use: Contents,
    /// Since when both webhook configurations have held the bundle that is in use.
    trusted_since: Option<Timestamp>,
}

impl Keeper {
    pub fn new(
        client: Client,
        key: Key,
        policy: Option<Policy>,
        serving: Arc<Serving>,
        tokens: Option<Arc<Tokens>>,
    ) -> Self {
        let secrets = Api::namespaced(client.clone(), &key.namespace);
        Self {
            client,
            secrets,
            key,
            policy,
            serving,
            tokens,
            in_use: Contents::default(),
            trusted_since: None,
        }
    }

    pub fn run(mut self, metrics: &Metrics) -> impl Future<Output = Infallible> + use<> {
        let up: Gauge = metrics.add(
            "certificate_upkeep_ok",
            "Whether the Secret and the webhook configurations were last kept current",
        );
        async move {
            let mut changes = self.changes();
            let mut last_error = None;
            loop {
                let result = timeout(PATIENCE, self.pass())
                    .await
                    .context("the API server does not answer")
                    .flatten();
                let lost_a_race =
                    |error: &anyhow::Error| error.downcast_ref().is_some_and(api::lost_race);
                sleep(PACE).await;
                if result.as_ref().is_err_and(lost_a_race) {
                    continue;
                }
                let error = result.err().map(|error| api::describe(&error));
                if error.is_some() && error != last_error {
                    tracing::error!(error, "cannot keep the certificate and the token current");
                }
                up.set(error.is_none().into());
                let rest = if error.is_some() { SOON } else { self.rest() };
                last_error = error;
                let _ = timeout(rest, changes.next()).await;
            }
        }
    }

    /// Yields when the Secret or a webhook configuration may have changed.
    fn changes(&self) -> impl Stream<Item: Send> + Unpin + use<> {
        let configurations = [Phase::Mutate, Phase::Validate]
            .map(|phase| (registration::resource(phase), Key::cluster(registration::NAME)));
        let objects = configurations.into_iter().chain([(SECRETS, self.key.clone())]);
        let watches = objects.map(|(resource, key)| {
            let (resource, selection) = (api::api_resource(resource), Selection::one(&key));
            Collection::new(&self.client, &resource, &selection).metadata_only().follow()
        });
        let is_news = |update: &Update| {
            matches!(update, Update::ListEnded | Update::Applied(_) | Update::Deleted(_))
        };
        stream::select_all(watches).filter(move |update| ready(is_news(update))).ready_chunks(64)
    }

    /// How long until the clock alone could make something due.
    fn rest(&self) -> Duration {
        match &self.policy {
            _ if matches!(self.path(), Path::Unchanged) => SOON,
            Some(policy) => LONGEST_REST.min(policy.settling_time().unsigned_abs() / 5),
            None => LONGEST_REST,
        }
    }

    fn path(&self) -> Path<'_> {
        match &self.tokens {
            None => Path::Plain,
            Some(tokens) if tokens.changed_within(TOKEN_SETTLES) => Path::Unchanged,
            Some(_) => Path::Token(&self.in_use.token),
        }
    }

    async fn pass(&mut self) -> anyhow::Result<()> {
        // Read before the Secret, so that what is written from an older Secret meets a conflict.
        let registered =
            registered::read(&self.client).await.context("reading the webhook configurations")?;
        let contents = self.renew().await.with_context(|| format!("Secret {}", self.key))?;

        if self.policy.is_some()
            && (&contents.certificate, &contents.key)
                != (&self.in_use.certificate, &self.in_use.key)
        {
            self.serving
                .set(Pair::parse(contents.certificate.as_bytes(), contents.key.as_bytes())?);
        }
        if self.policy.is_some() && contents.bundle != self.in_use.bundle {
            self.serving.set_ca_expiry(validity(contents.bundle.as_bytes())?.end);
            self.trusted_since = None;
        }
        if let Some(tokens) = &self.tokens {
            tokens.set(&contents.token, registered.iter().flat_map(Registered::tokens).collect());
        }
        self.in_use = contents;

        let injected = Injected {
            bundle: self.policy.as_ref().map(|_| self.in_use.bundle.as_str()),
            path: self.path(),
        };
        for configuration in registered {
            configuration
                .inject(&self.client, injected)
                .await
                .context("updating a webhook configuration")?;
        }
        self.trusted_since.get_or_insert_with(Timestamp::now);
        Ok(())
    }

    /// Reads the Secret, and writes it back if anything in it was due.
    async fn renew(&self) -> anyhow::Result<Contents> {
        let stored = self.secrets.get_opt(&self.key.name).await?;
        let before = stored.as_ref().map(decode).unwrap_or_default();
        let mut contents = before.clone();
        if self.tokens.is_some() && !token::is_valid(&contents.token) {
            contents.token = token::generate();
        }
        if let Some(policy) = &self.policy {
            // A Secret that was deleted gets a new CA, in the same gentle steps as any other.
            if contents.bundle.is_empty() {
                contents = Contents {
                    ca_key: String::new(),
                    token: contents.token,
                    ..self.in_use.clone()
                };
            }
            let trusted_since =
                if contents.bundle == self.in_use.bundle { self.trusted_since } else { None };
            contents.renew(policy, Timestamp::now(), trusted_since)?;
        }
        if contents != before {
            let metadata =
                ObjectMeta { name: Some(self.key.name.clone()), ..ObjectMeta::default() };
            let mut secret = stored.clone().unwrap_or(Secret { metadata, ..Secret::default() });
            secret.data.get_or_insert_default().extend(encode(&contents)?);
            let params = PostParams {
                field_manager: Some(FIELD_MANAGER.to_owned()),
                ..PostParams::default()
            };
            match stored {
                Some(_) => self.secrets.replace(&self.key.name, &params, &secret).await?,
                None => self.secrets.create(&params, &secret).await?,
            };
        }
        Ok(contents)
    }
}

fn decode(secret: &Secret) -> Contents {
    let entries = secret
        .data
        .iter()
        .flatten()
        .map(|(key, ByteString(bytes))| (key, String::from_utf8_lossy(bytes)));
    serde_json::from_value(entries.collect()).unwrap_or_default()
}

fn encode(contents: &Contents) -> serde_json::Result<impl Iterator<Item = (String, ByteString)>> {
    let entries: BTreeMap<String, String> =
        serde_json::from_value(serde_json::to_value(contents)?)?;
    Ok(entries
        .into_iter()
        .filter(|(_, text)| !text.is_empty())
        .map(|(key, text)| (key, ByteString(text.into()))))
}
