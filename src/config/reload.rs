//! Follows the configuration file.

use std::convert::Infallible;
use std::path::PathBuf;
use std::sync::Arc;

use prometheus_client::metrics::gauge::Gauge;
use tokio::sync::watch;

use super::{Config, Names};
use crate::input::follow::Follower;
use crate::metrics::Metrics;

/// The configuration in force, and notice of the next.
pub type Live = watch::Receiver<Arc<Config>>;

/// A configuration that never changes.
pub fn fixed(config: Config) -> Live {
    watch::channel(Arc::new(config)).1
}

/// Resolves at the next change, so never for a [`fixed`] configuration.
pub async fn changed(config: &mut Live) {
    if config.changed().await.is_err() {
        std::future::pending::<()>().await;
    }
}

/// Loads the file, and returns with it the task that keeps it current.
pub fn follow(
    path: PathBuf,
    names: &'static Names,
    metrics: &Metrics,
) -> anyhow::Result<(Live, impl Future<Output = Infallible> + use<>)> {
    let valid: Gauge =
        metrics.add("config_valid", "Whether the configuration file, as last read, is in force");
    let parse = move |[bytes]: &[Vec<u8>; 1]| Config::parse(bytes, names);
    let (mut file, config) = Follower::open([path], parse)?;
    valid.set(1);
    let (sender, receiver) = watch::channel(Arc::new(config));
    Ok((receiver, async move {
        loop {
            let reloaded = file.next(parse).await;
            valid.set(reloaded.is_ok().into());
            match reloaded {
                Ok(config) => {
                    sender.send_replace(Arc::new(config));
                    tracing::info!("configuration reloaded");
                }
                Err(error) => tracing::error!(
                    error = format!("{error:#}"),
                    "configuration not reloaded; the last good one stays"
                ),
            }
        }
    }))
}
