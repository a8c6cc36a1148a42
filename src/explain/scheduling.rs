//! Why a pod's claims leave it no node. The ledger knows all that this takes.

use super::Cause;
use crate::capacity::consumers::Pod;
use crate::capacity::demand::Fresh;
use crate::capacity::fit::WhatIf;
use crate::capacity::usable::{Obstacle, Tie, Usable};
use crate::model::text::some_of;
use crate::rules::Context;
use crate::rules::capacity::{demand_for_new_volumes, what_if};

const START_AFRESH: &str = "delete the claim and the pod to start with an empty volume";

/// For a pod that has no node.
pub fn causes(cx: &Context, pod: &Pod) -> Vec<Cause> {
    let (what_if, namespace, fresh) = (what_if(cx), &cx.request.namespace, Fresh::new());
    let demand = demand_for_new_volumes(cx.snapshot, cx.config, namespace, pod, &fresh);
    let mut ties = demand.usable.ties().iter();
    if let Some(cause) = ties.find_map(|tie| dead_tie(what_if, pod, &demand.usable, *tie)) {
        return vec![cause];
    }
    let misfit = what_if.no_node(&demand).map(|message| Cause {
        reason: "ClaimsDoNotFit",
        claim: None,
        message,
        detail: None,
        is_routine: false,
    });
    Vec::from_iter(misfit)
}

/// The cause, if none of the nodes that a claim is tied to will do.
fn dead_tie<'a>(
    what_if: WhatIf<'a>,
    pod: &'a Pod,
    usable: &'a Usable<'a>,
    tie: Tie<'a>,
) -> Option<Cause> {
    let topology = what_if.ledger.topology();
    let (claim, how, place, nodes): (_, _, _, Vec<&str>) = match tie {
        Tie::Volume { claim, affinity } => {
            let labels = affinity.required_labels().map(|(key, value)| format!("{key}={value}"));
            (
                claim,
                "is tied by its volume to",
                some_of(labels),
                topology.selected_by(affinity).collect(),
            )
        }
        Tie::SelectedNode { claim, node } => (
            claim,
            "has been given",
            node.to_owned(),
            Vec::from_iter(topology.node(node).map(|_| node)),
        ),
        Tie::Scheduled { .. } | Tie::AllowedTopologies { .. } | Tie::Unchecked => return None,
    };
    let Some(first) = nodes.iter().min() else {
        let place = if place.is_empty() { place } else { format!(" ({place})") };
        let message =
            format!("{how} a node that is gone{place}. Bring the node back, or {START_AFRESH}");
        return Some(Cause::new("VolumeNodeGone", claim, message));
    };
    if nodes.iter().any(|node| what_if.obstacle(node, usable).is_none()) {
        return None;
    }
    // A pod that could use no node even without its claims is not waiting for storage. On a cluster
    // of one node, though, a cordon is still worth naming.
    let obstacle = what_if.obstacle(first, usable)?;
    let alone = Usable::by(pod);
    if matches!(obstacle, Obstacle::Unselected)
        && topology.node_names().all(|node| what_if.obstacle(node, &alone).is_some())
    {
        return None;
    }
    let (reason, advice) = match obstacle {
        Obstacle::Taint(taint) if taint.is_cordon() => ("VolumeNodeCordoned", "Have it uncordoned"),
        Obstacle::Taint(_) => {
            ("VolumeNodeUnusable", "Wait for the node to recover, tolerate the taint")
        }
        Obstacle::Unselected => ("VolumeNodeUnusable", "Let the pod run there"),
        Obstacle::Tie(Tie::Unchecked) => return None,
        Obstacle::Tie(_) => ("VolumeNodeUnusable", "Bring the volumes together"),
    };
    let others = if nodes.len() > 1 { ", and no other that reaches it will do" } else { "" };
    Some(Cause::new(
        reason,
        claim,
        format!("{how} node {first}, but {obstacle}{others}. {advice}, or {START_AFRESH}"),
    ))
}
