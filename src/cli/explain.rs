//! `plimsoll explain`: why a pod or a claim waits, and what a drain would strand.

use std::process::ExitCode;

use anyhow::Context;
use serde_json::json;

use super::output::{self, Format, table};
use super::state::StateArgs;
use super::{object_key, object_name};
use crate::config::Config;
use crate::explain::node::{Drain, Eviction, LocalClaim};
use crate::explain::{self, Cause, Explanation};
use crate::model::Key;
use crate::model::resource::{CLAIMS, NODES, PODS, Resource};
use crate::model::text::count;

const EXAMPLES: &str = "\
Examples:
  plimsoll explain pod shop/database-0
  plimsoll explain claim shop/data-database-0 -o json
  plimsoll explain node worker-1
  plimsoll explain claim default/cache --state examples/capacity

It lists the whole cluster. Without those rights, kubectl describe pod shows the cause as an Event.";

/// Say why a pod or a claim waits for storage, or what a node's drain would strand
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    #[command(subcommand)]
    subject: Subject,
}

#[derive(clap::Subcommand)]
enum Subject {
    /// The storage reason that a pod waits, and what to do
    Pod(Namespaced),
    /// Why a claim has no volume, or has not grown
    #[command(visible_alias = "pvc")]
    Claim(Namespaced),
    /// Before a drain: the pods and claims that cannot move, and whether the rest have room
    Node {
        #[arg(value_name = "NAME", value_parser = object_name)]
        key: Key,
        #[command(flatten)]
        options: Options,
    },
}

#[derive(clap::Args)]
struct Namespaced {
    #[arg(value_name = "NAMESPACE/NAME", value_parser = object_key)]
    key: Key,
    #[command(flatten)]
    options: Options,
}

#[derive(clap::Args)]
struct Options {
    /// What to print
    #[arg(short, long, value_name = "FORMAT", default_value = "text")]
    output: Format,

    #[command(flatten)]
    state: StateArgs,
}

pub async fn run(args: Args, config: Option<Config>) -> anyhow::Result<ExitCode> {
    let (resource, key, Options { output, state }) = match args.subject {
        Subject::Pod(Namespaced { key, options }) => (PODS, key, options),
        Subject::Claim(Namespaced { key, options }) => (CLAIMS, key, options),
        Subject::Node { key, options } => (NODES, key, options),
    };
    let pipeline = state.load(state.state.is_empty(), config).await?.pipeline;
    let absent = || format!("there is no {} {key}", resource.kind);
    let (mut report, lines) = if resource == NODES {
        let drain =
            pipeline.ask_about(NODES, &key, explain::node::node).await?.with_context(absent)?;
        (json!(drain), drain_lines(&key, &drain))
    } else {
        let question = if resource == PODS { explain::pod } else { explain::claim };
        let explanation =
            pipeline.ask_about(resource, &key, question).await?.with_context(absent)?;
        (json!(explanation), lines(resource, &key, &explanation))
    };
    json_patch::merge(
        &mut report,
        &json!({"kind": resource.kind, "namespace": key.namespace, "name": key.name}),
    );
    output::report(output, &report, || lines)?;
    Ok(ExitCode::SUCCESS)
}

fn lines(
    resource: &Resource,
    key: &Key,
    Explanation { causes, summary }: &Explanation,
) -> Vec<String> {
    if causes.is_empty() {
        return vec![format!("{} {key}: {summary}", resource.kind)];
    }
    let mut lines = vec![format!("{} {key} waits for storage.", resource.kind)];
    for Cause { reason, message, detail, .. } in causes {
        lines.push(format!("  {reason}: {message}."));
        lines.extend(detail.iter().map(|detail| format!("    > {detail}")));
    }
    lines
}

fn drain_lines(node: &Key, Drain { pods, claims }: &Drain) -> Vec<String> {
    if pods.is_empty() && claims.is_empty() {
        return vec![format!("Node {node} has no pods with claims, and no volumes of its own.")];
    }
    let stuck = pods.iter().filter(|pod| !pod.can_move).count();
    let mut lines = vec![format!(
        "Node {node} has {} with claims, of which {stuck} cannot move, and {} that no other node reaches.",
        count(pods.len(), "pod"),
        count(claims.len(), "claim"),
    )];
    if !pods.is_empty() {
        let row = |Eviction { pod, can_move, message, .. }: &Eviction| {
            [pod.clone(), if *can_move { "yes" } else { "no" }.to_owned(), message.clone()]
        };
        lines.push(String::new());
        lines.extend(table(["POD", "CAN MOVE", "WHY"], pods.iter().map(row)));
    }
    if !claims.is_empty() {
        let row = |LocalClaim { claim, class, size, pods }: &LocalClaim| {
            let users = if pods.is_empty() { "no pod".to_owned() } else { pods.join(", ") };
            [claim.clone(), class.clone(), size.to_string(), users]
        };
        lines.push(String::new());
        lines.extend(table(["CLAIM", "CLASS", "SIZE", "USED BY"], claims.iter().map(row)));
    }
    lines
}
