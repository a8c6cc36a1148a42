//! The flags of `serve` that say how it proves who it is, and how its callers do.

use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::ensure;
use jiff::SignedDuration;

use crate::admission::registration;
use crate::certificate;
use crate::certificate::secret::{Keeper, Policy};
use crate::certificate::token::Tokens;
use crate::cluster::Cluster;
use crate::metrics::Metrics;
use crate::model::Key;
use crate::server::{Callers, Health, Tls};

/// Shorter than this, a rotation has no time for its steps.
const SHORTEST_LIFETIME: SignedDuration = SignedDuration::from_secs(30);

#[derive(clap::Args)]
#[command(next_help_heading = "Certificates")]
pub struct Credentials {
    /// The folder of tls.crt and tls.key, reloaded when they change. When they are absent they are
    /// made for localhost, with ca.crt [default: certs, unless --secret is given]
    #[arg(long, value_name = "DIR")]
    certs: Option<PathBuf>,

    /// Keep a token, and without --certs a CA and certificate, in this Secret. They are written
    /// into the webhook configurations, and reviews must carry the token
    #[arg(long, value_name = "NAME", conflicts_with = "state")]
    secret: Option<String>,

    /// How long a certificate in the Secret is valid. It is renewed after two thirds of that
    #[arg(long, value_name = "DURATION", default_value = "2160h")]
    certificate_lifetime: SignedDuration,

    /// The same for its CA
    #[arg(long, value_name = "DURATION", default_value = "43800h")]
    ca_lifetime: SignedDuration,

    /// Accept reviews from clients with a certificate from this CA, reloaded when it changes. It should
    /// sign for the API server and the scheduler alone
    #[arg(long, value_name = "FILE")]
    client_ca: Option<PathBuf>,

    /// Keep no token, so that only a client certificate will do
    #[arg(long, requires = "client_ca")]
    no_token: bool,
}

impl Credentials {
    /// The tokens to wait for before the server is ready.
    pub fn tokens(&self) -> Option<Arc<Tokens>> {
        (self.secret.is_some() && !self.no_token).then(Arc::default)
    }

    /// Starts the tasks that keep the certificate and the token current.
    pub fn start(
        self,
        listen: SocketAddr,
        cluster: &Cluster,
        health: &Arc<Health>,
        metrics: &Metrics,
    ) -> anyhow::Result<(Tls, Callers)> {
        let (serving, tokens) = (&health.certificate, &health.tokens);
        let folder = self.certs.as_deref().or(self.secret.is_none().then_some(Path::new("certs")));
        if let Some(folder) = folder {
            health.supervise("certificate", certificate::files::follow(folder, serving.clone())?);
        }
        if let (Some(name), Some(client)) = (&self.secret, cluster.client()) {
            let policy = folder.is_none().then(|| self.policy(&cluster.namespace)).transpose()?;
            let keeper = Keeper::new(
                client.clone(),
                Key::new(&cluster.namespace, name),
                policy,
                serving.clone(),
                tokens.clone(),
            );
            health.supervise("secret", keeper.run(metrics));
        }

        let can_prove = tokens.is_some() || self.client_ca.is_some();
        let tls = match self.client_ca {
            None => Tls::new(serving.clone())?,
            Some(path) => {
                let (tls, reloader) = Tls::with_client_ca(serving.clone(), path)?;
                health.supervise("client CA", reloader);
                tls
            }
        };
        let callers = match (can_prove, listen.ip().is_loopback()) {
            (false, true) => Callers::Anyone,
            (can_prove, _) => {
                if !can_prove {
                    tracing::warn!(
                        "every review will be refused: off loopback, give --secret or --client-ca"
                    );
                }
                Callers::Proven(tokens.clone())
            }
        };
        Ok((tls, callers))
    }

    fn policy(&self, namespace: &str) -> anyhow::Result<Policy> {
        ensure!(
            self.certificate_lifetime >= SHORTEST_LIFETIME,
            "--certificate-lifetime: must be at least {SHORTEST_LIFETIME:#}"
        );
        ensure!(
            self.ca_lifetime >= self.certificate_lifetime,
            "--ca-lifetime: must be at least --certificate-lifetime"
        );
        let service = format!("{}.{namespace}.svc", registration::NAME);
        let names = vec![
            format!("{service}.cluster.local"),
            service,
            "localhost".to_owned(),
            "127.0.0.1".to_owned(),
        ];
        Ok(Policy {
            names,
            leaf_lifetime: self.certificate_lifetime,
            ca_lifetime: self.ca_lifetime,
        })
    }
}
