//! `plimsoll serve`: starts the parts of the server, and stops them in order.

use std::net::SocketAddr;
use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::Arc;
use std::time::Duration;

use jiff::SignedDuration;
use tokio::signal::unix::{SignalKind, signal};
use tokio::task::spawn_blocking;
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;

use super::credentials::Credentials;
use super::state::StateArgs;
use crate::admission::Pipeline;
use crate::certificate::Serving;
use crate::cluster::watches::Watches;
use crate::config::{Config, reload};
use crate::metrics::Metrics;
use crate::reconcile::{Election, Reconciler};
use crate::rules::table::NAMES;
use crate::server::{self, Health, Listener};
use crate::trace::Tracer;

/// With the default delay, this stays within a pod's default grace period of 30 s.
const DRAIN: Duration = Duration::from_secs(15);

const EXAMPLES: &str = "\
Examples:
  plimsoll serve --state examples/state    With no cluster
  plimsoll serve --config plimsoll.yaml    Against the cluster of your kubeconfig

Logs are JSON lines on standard error. PLIMSOLL_LOG=debug logs every review.
OTEL_EXPORTER_OTLP_ENDPOINT=http://collector:4318 exports traces.";

/// Run the webhook and the reconciler
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// Where to serve /mutate, /validate, /healthz and /readyz over TLS
    #[arg(long, value_name = "ADDR", default_value = "127.0.0.1:8443")]
    listen: SocketAddr,

    /// Where to serve /healthz, /readyz and /metrics over HTTP
    #[arg(long, value_name = "ADDR", default_value = "127.0.0.1:8080")]
    admin_listen: SocketAddr,

    /// After SIGTERM, how long to go on serving while unready, so that traffic moves away
    #[arg(long, value_name = "DURATION", default_value = "5s")]
    shutdown_delay: SignedDuration,

    #[command(flatten)]
    state: StateArgs,

    #[command(flatten)]
    credentials: Credentials,
}

pub async fn run(args: Args, config_file: Option<PathBuf>) -> anyhow::Result<ExitCode> {
    let (mut terminate, mut interrupt) =
        (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    let (stopping, closing) = (CancellationToken::new(), CancellationToken::new());
    let metrics = Arc::new(Metrics::new());
    let (config, reloader) = match config_file {
        Some(path) => {
            reload::follow(path, &NAMES, &metrics).map(|(config, task)| (config, Some(task)))?
        }
        None => (reload::fixed(Config::load(None, &NAMES)?), None),
    };

    let tracer = Tracer::from_environment()?;
    let replica = replica_name();
    let cluster = Arc::new(args.state.open(&metrics).await?.writing_as(&replica));
    let pipeline = Arc::new(Pipeline::new(cluster.clone(), config.clone(), &metrics));
    let serving = Arc::new(Serving::new(&metrics));
    let health = Arc::new(Health::new(
        cluster.clone(),
        serving,
        args.credentials.tokens(),
        stopping.clone(),
    ));

    let (tls, callers) = args.credentials.start(args.listen, &cluster, &health, &metrics)?;
    let webhook = Listener::bind(args.listen, Some(tls))?;
    let admin = Listener::bind(args.admin_listen, None)?;
    tracing::info!(webhook = %webhook.address()?, admin = %admin.address()?, version = env!("CARGO_PKG_VERSION"), "listening");

    if let Some(reloader) = reloader {
        health.supervise("configuration", reloader);
    }
    let reconciler = cluster.client().map(|client| {
        health.supervise(
            "watches",
            Watches::new(cluster.clone(), client.clone(), config.clone(), &metrics).run(),
        );
        let election = Election::new(client.clone(), &cluster.namespace, replica, &metrics);
        let reconciler =
            Reconciler::new(client.clone(), cluster.clone(), pipeline.clone(), metrics.clone());
        health.supervise("reconciler", reconciler.run(election, config, stopping.clone()))
    });
    let routes =
        server::webhook_routes(pipeline, callers, health.clone(), &metrics, tracer.clone());
    let webhook =
        health.supervise("webhook", webhook.serve(routes, stopping.clone(), closing.clone()));
    // A probe that waited behind reviews would get a busy replica killed.
    let routes = server::admin_routes(health.clone(), metrics);
    health.supervise("admin", admin.serve_apart(routes, stopping.clone())?);

    // Nothing routes traffic to a person's terminal, so Ctrl-C does not wait.
    let delay = tokio::select! {
        _ = terminate.recv() => args.shutdown_delay.try_into().unwrap_or_default(),
        _ = interrupt.recv() => Duration::ZERO,
    };
    tracing::info!(?delay, "stopping");
    stopping.cancel();
    sleep(delay).await;
    closing.cancel();
    if timeout(DRAIN, futures::future::join_all(reconciler.into_iter().chain([webhook])))
        .await
        .is_err()
    {
        tracing::warn!("stopped with connections still open");
    }
    spawn_blocking(move || tracer.shut_down()).await?;
    Ok(ExitCode::SUCCESS)
}

/// The pod's name, and a suffix that tells apart processes that share a host name.
fn replica_name() -> String {
    let host = std::env::var("HOSTNAME").unwrap_or_else(|_| "plimsoll".to_owned());
    format!("{host}_{:08x}", rand::random::<u32>())
}
