//! The tests' stand-in provisioner as a program, for `scripts/demo capacity`.

#[expect(dead_code, reason = "only tests look into its storage")]
#[path = "../tests/e2e/capacity/provisioner/mod.rs"]
mod provisioner;

use std::time::Duration;

use anyhow::Context;
use clap::Parser;

use self::provisioner::{Driver, Provisioner};

/// Plays a CSI driver in the cluster of KUBECONFIG, until it is killed
#[derive(Parser)]
struct Args {
    /// The name of the CSIDriver
    driver: String,
    /// A StorageClass to publish capacity for
    #[arg(long = "class", required = true)]
    classes: Vec<String>,
    /// A node and the size of its disk
    #[arg(long = "disk", value_name = "NODE=GI", value_parser = disk, required = true)]
    disks: Vec<(String, i64)>,
    /// How long it takes to make or delete a volume
    #[arg(long, default_value_t = 1)]
    seconds_per_volume: u64,
}

fn disk(text: &str) -> anyhow::Result<(String, i64)> {
    let (node, size) = text.split_once('=').context("write NODE=GI")?;
    Ok((node.to_owned(), size.parse()?))
}

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    let Args { driver: name, classes, disks, seconds_per_volume } = Args::parse();
    tracing_subscriber::fmt().with_max_level(tracing::Level::WARN).init();
    let driver = Driver {
        name,
        classes,
        disks: disks.into_iter().collect(),
        time_per_volume: Duration::from_secs(seconds_per_volume),
        ..Driver::default()
    };
    // The demo's control plane is on loopback.
    let mut config = kube::Config::infer().await?;
    config.proxy_url = None;
    Provisioner::start(config.try_into()?, driver).await?.run().await;
    Ok(())
}
