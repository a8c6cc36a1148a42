//! Fits a Deployment to the control plane: where its pods may run, and how many there are.

use super::Inputs;
use super::draft::{Draft, Entries};
use super::facts::ROLE_LABELS;
use super::record::{Record, Replicas};
use crate::config::cluster::Topology;
use crate::model::patch::pointer;
use crate::model::tree::Cursor;

pub fn render(draft: &mut Draft, before: &Record, inputs: &Inputs) {
    if inputs.annotations.is_deployment {
        node_selector(draft, before, inputs.facts.topology);
    }
    if inputs.annotations.replicas_by_topology {
        replicas(draft, before.replicas, inputs.facts.topology);
    }
}

/// Whether this string is in an entry that [`render`] takes out.
pub fn removes(draft: &Draft, at: Cursor, inputs: &Inputs) -> bool {
    inputs.annotations.is_deployment
        && inputs.facts.topology == Some(Topology::External)
        && ROLE_LABELS.iter().any(|role| draft.pod().get("nodeSelector").get(role).id() == at.id())
}

/// An external control plane has no Nodes to select.
fn node_selector(draft: &mut Draft, before: &Record, topology: Option<Topology>) {
    let mut entries = Entries::new();
    for role in ROLE_LABELS {
        let present = draft.text(draft.pod().get("nodeSelector").get(role)).map(str::to_owned);
        match (topology, present, before.node_selector.get(role).cloned()) {
            (Some(Topology::External), Some(value), _)
            | (Some(Topology::External) | None, None, Some(value)) => {
                entries.insert(role.to_owned(), None);
                draft.record.node_selector.insert(role.to_owned(), value);
            }
            (Some(_), None, Some(removed)) => {
                entries.insert(role.to_owned(), Some(removed));
                draft.refreshed.insert("the topology".to_owned());
            }
            _ => {}
        }
    }
    draft.edit_map(draft.pod(), &["nodeSelector"], entries);
}

fn replicas(draft: &mut Draft, before: Option<Replicas>, topology: Option<Topology>) {
    let sent = draft.workload.get("spec").get("replicas").integer();
    // The API server's default, which it fills in before any webhook sees the object.
    let current = sent.unwrap_or(1);
    // A number that is neither the manifest's nor ours is someone scaling by hand.
    let scaled = before.is_some_and(|Replicas { was, is }| current != was && current != is);
    if scaled || topology.is_none() {
        draft.record.replicas = before;
        return;
    }
    let wanted = if topology == Some(Topology::HighlyAvailable) { 2 } else { 1 };
    draft.record.replicas =
        Some(Replicas { was: before.map_or(current, |before| before.was), is: wanted });
    if sent != Some(wanted) {
        draft.patch.add(pointer(["spec", "replicas"]), wanted);
    }
}
