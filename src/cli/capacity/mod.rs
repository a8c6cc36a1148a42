//! `plimsoll capacity`: the ledger, for people and for scripts.

mod pod;
mod pools;

use std::process::ExitCode;

use anyhow::{Context, anyhow, ensure};
use jiff::Timestamp;

use super::output::{self, Format};
use super::state::{Loaded, StateArgs};
use crate::capacity::Untracked;
use crate::capacity::consumers::Pod;
use crate::capacity::demand::Fresh;
use crate::capacity::fit::WhatIf;
use crate::capacity::fuel::Fuel;
use crate::cluster::{Cluster, api};
use crate::config::Config;
use crate::model::resource::PODS;
use crate::model::text::{is_object_name, printable};
use crate::model::{Key, json, nearest};
use crate::rules::storage_class::class_by_default;

const EXAMPLES: &str = "\
Examples:
  plimsoll capacity
  plimsoll capacity --class local -o json
  plimsoll capacity --pod shop/database-0
  plimsoll capacity --state examples/capacity";

/// Show storage pools and their load, or where a pod's claims fit
///
/// Pending claims are read from the Leases in Plimsoll's namespace.
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// Say which nodes this pod's claims fit, and why they do not fit the others
    #[arg(long, value_name = "NAMESPACE/NAME", value_parser = pod_key)]
    pod: Option<Key>,

    /// Show only the pools of this StorageClass
    #[arg(long, value_name = "NAME", conflicts_with = "pod")]
    class: Option<String>,

    /// What to print
    #[arg(short, long, value_name = "FORMAT", default_value = "text")]
    output: Format,

    #[command(flatten)]
    state: StateArgs,
}

fn pod_key(text: &str) -> Result<Key, &'static str> {
    let (namespace, name) = text.split_once('/').unwrap_or_default();
    let is_valid = is_object_name(namespace) && is_object_name(name);
    is_valid.then(|| Key::new(namespace, name)).ok_or("write NAMESPACE/NAME, as in default/web")
}

pub async fn run(args: Args, config: Option<Config>) -> anyhow::Result<ExitCode> {
    let Loaded { cluster, config, .. } =
        args.state.load(args.state.state.is_empty(), config).await?;
    let pod = match &args.pod {
        Some(key) => {
            Some((key, read_pod(&cluster, key).await.with_context(|| format!("pod {key}"))?))
        }
        None => None,
    };

    let (snapshot, fuel) = (cluster.snapshot(), Fuel::unlimited());
    let what_if = WhatIf { ledger: &snapshot.ledger, now: Timestamp::now(), fuel: &fuel };
    if let Some((key, pod)) = pod {
        let (ledger, fresh) = (what_if.ledger, Fresh::new());
        let class = class_by_default(&snapshot, &config, &key.namespace);
        let demand =
            ledger.demand_of_pod(&key.namespace, &pod, &fresh, class).less_spare_volumes(ledger);
        print(&pod::Report::new(what_if, key, &demand), pod::Report::lines, args.output)?;
    } else {
        if let Some(class) = &args.class {
            let names = snapshot.classes.keys().map(|key| key.name.as_str());
            ensure!(
                what_if.ledger.tracked(class) != Err(Untracked::Missing),
                "there is no class {class:?}{}",
                nearest::hint(class, names)
            );
        }
        print(
            &pools::Report::new(what_if, args.class.as_deref()),
            pools::Report::lines,
            args.output,
        )?;
    }
    Ok(ExitCode::SUCCESS)
}

async fn read_pod(cluster: &Cluster, key: &Key) -> anyhow::Result<Pod> {
    let found = cluster.get(PODS, key).await.map_err(|error| anyhow!(api::explain(&error)))?;
    Ok(json::decode(&found.context("not found")?)?)
}

fn print<R: serde::Serialize>(
    report: &R,
    lines: fn(&R) -> Vec<String>,
    format: Format,
) -> anyhow::Result<()> {
    match format {
        Format::Json => output::json(report),
        Format::Text => {
            let lines = lines(report).into_iter().map(|line| printable(&line).into_owned() + "\n");
            Ok(output::text(&lines.collect::<String>())?)
        }
    }
}

/// Rows under a heading, in aligned columns.
fn table<const N: usize>(
    heading: [&str; N],
    rows: impl Iterator<Item = [String; N]>,
) -> Vec<String> {
    let rows: Vec<_> = [heading.map(str::to_owned)].into_iter().chain(rows).collect();
    let mut widths = [0; N];
    for row in &rows {
        for (width, cell) in widths.iter_mut().zip(row) {
            *width = cell.chars().count().max(*width);
        }
    }
    let line = |row: &[String; N]| {
        let padded = row
            .iter()
            .zip(widths)
            .map(|(cell, width)| cell.clone() + &" ".repeat(width - cell.chars().count()));
        padded.collect::<Vec<_>>().join("  ").trim_end().to_owned()
    };
    rows.iter().map(line).collect()
}
