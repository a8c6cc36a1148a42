//! Checks an installation from outside, with the caller's own rights. Nothing is written.

mod access;
mod registration;

use std::time::Duration;

use anyhow::{Context, bail, ensure};
use http::header::WARNING;
use k8s_openapi::api::coordination::v1::Lease;
use k8s_openapi::api::core::v1::PersistentVolumeClaim;
use kube::api::{Api, PostParams};
use kube::core::Request;
use kube::{Client, Resource, ResourceExt};
use serde::Serialize;
use tokio::time::{Instant, sleep};

use crate::admission::{probe, registered};
use crate::cluster::api;
use crate::config::Config;
use crate::model::redaction::without_token;
use crate::reconcile::LEADER_LEASE;
use crate::rules::Phase;

/// Plimsoll, as it is meant to be installed.
pub struct Installation {
    pub client: Client,
    pub namespace: String,
    pub service_account: String,
    pub config: Config,
}

#[derive(Serialize)]
pub struct Diagnosis {
    pub check: &'static str,
    pub ok: bool,
    /// What was seen, or what is wrong and what to do.
    pub message: String,
}

impl Installation {
    pub async fn examine(&self) -> Vec<Diagnosis> {
        let (registered, reachability, rbac, lease) = tokio::join!(
            registered::read(&self.client),
            self.reachability(),
            access::check(self),
            self.lease()
        );
        let registered = registered.map_err(|error| api::describe(&error));
        let registered = || registered.as_deref().map_err(|cause| anyhow::anyhow!("{cause}"));
        let now = jiff::Timestamp::now();
        let results = [
            ("registration", registered().and_then(|it| registration::check(it, &self.config))),
            ("ca", registered().and_then(|it| registration::check_ca(it, now))),
            ("reachability", reachability),
            ("rbac", rbac),
            ("lease", lease),
        ];
        let diagnosis = |(check, result): (_, anyhow::Result<String>)| Diagnosis {
            check,
            ok: result.is_ok(),
            message: result.unwrap_or_else(|error| api::describe(&error)),
        };
        results.map(diagnosis).into()
    }

    async fn reachability(&self) -> anyhow::Result<String> {
        let claims = Request::new(PersistentVolumeClaim::url_path(&(), Some(&self.namespace)));
        let dry_run = PostParams { dry_run: true, field_manager: None };
        let request = claims.create(&dry_run, serde_json::to_vec(&probe::claim())?)?;
        let response = self.client.send(request.map(Into::into)).await?;

        let warnings = response.headers().get_all(WARNING);
        let is_silent = |phase: &Phase| {
            let answer = probe::acknowledgement(*phase);
            !warnings.iter().any(|warning| warning.to_str().is_ok_and(|it| it.contains(&answer)))
        };
        // A quota may refuse the claim after both webhooks have answered.
        let Some(phase) = [Phase::Mutate, Phase::Validate].into_iter().find(is_silent) else {
            return Ok("a dry run went through /mutate and /validate".to_owned());
        };
        ensure!(
            !response.status().is_success(),
            "a dry run was admitted with no answer from /{}; check Plimsoll's pods, its Service \
             and any NetworkPolicy. The API server's log has the cause",
            phase.as_str()
        );
        let body = response.into_body().collect_bytes().await?;
        let status: kube::core::Status = serde_json::from_slice(&body)?;
        bail!("the dry run was refused: {}", without_token(&status.message))
    }

    /// Waits for a renewal, since this machine's clock need not agree with the leader's.
    async fn lease(&self) -> anyhow::Result<String> {
        let (namespace, started) = (&self.namespace, Instant::now());
        let leases: Api<Lease> = Api::namespaced(self.client.clone(), namespace);
        let read = async || {
            let lease = leases.get_opt(LEADER_LEASE).await?.with_context(|| {
                format!("there is no Lease {namespace}/{LEADER_LEASE}; is --namespace right?")
            })?;
            anyhow::Ok((lease.resource_version(), lease.spec.unwrap_or_default()))
        };
        let (first, spec) = read().await?;
        let seconds = spec.lease_duration_seconds.unwrap_or(0).clamp(1, 60).unsigned_abs();
        while started.elapsed() < Duration::from_secs(seconds.into()) {
            sleep(Duration::from_millis(500)).await;
            let (version, spec) = read().await?;
            if version != first
                && let Some(holder) = spec.holder_identity
            {
                return Ok(format!("{holder} leads, and renews its lease"));
            }
        }
        bail!("nobody renewed it in {seconds} s, so no controller runs; see Plimsoll's log")
    }
}
