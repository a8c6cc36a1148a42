//! Fits a Deployment or StatefulSet to the control plane: where its pods may run, and how many there are.

use super::Inputs;
use super::draft::{Draft, Entries};
use super::facts::ROLE_LABELS;
use super::record::{Record, Replicas};
use crate::config::cluster::Topology;
use crate::model::patch::pointer;
use crate::model::tree::Cursor;

pub fn render(draft: &mut Draft, before: &Record, inputs: &Inputs) {
    if inputs.annotations.has_replicas {
        node_selector(draft, before, inputs);
    }
    if inputs.annotations.replicas_by_topology {
        let kept =
            inputs.kept().and_then(|stored| stored.record.replicas).map(|replicas| replicas.is);
        let fitting = |topology| if topology == Topology::HighlyAvailable { 2 } else { 1 };
        replicas(
            draft,
            before.replicas,
            kept.filter(|kept| (1..=2).contains(kept)).or(inputs.facts.topology.map(fitting)),
        );
    }
}

/// Whether this string is in an entry that [`render`] takes out.
pub fn removes(draft: &Draft, at: Cursor, inputs: &Inputs) -> bool {
    inputs.annotations.has_replicas
        && at.key().is_some_and(|role| {
            ROLE_LABELS.contains(&role)
                && draft.pod().get("nodeSelector").get(role).id() == at.id()
                && is_external(role, inputs) == Some(true)
        })
}

/// As the stored workload was rendered, where it shows that. `None` if it is unknown.
fn is_external(role: &str, inputs: &Inputs) -> Option<bool> {
    match inputs.kept() {
        Some(stored) if stored.template().get("spec").get("nodeSelector").get(role).exists() => {
            Some(false)
        }
        Some(stored) if stored.record.node_selector.contains_key(role) => Some(true),
        _ => inputs.facts.topology.map(|topology| topology == Topology::External),
    }
}

/// An external control plane has no Nodes to select.
fn node_selector(draft: &mut Draft, before: &Record, inputs: &Inputs) {
    let mut entries = Entries::new();
    for role in ROLE_LABELS {
        let present = draft.text(draft.pod().get("nodeSelector").get(role)).map(str::to_owned);
        match (is_external(role, inputs), present, before.node_selector.get(role).cloned()) {
            (Some(true), Some(value), _) | (Some(true) | None, None, Some(value)) => {
                entries.insert(role.to_owned(), None);
                draft.record.node_selector.insert(role.to_owned(), value);
            }
            (Some(false), None, Some(removed)) => {
                entries.insert(role.to_owned(), Some(removed));
                draft.refreshed.insert("the topology".to_owned());
            }
            _ => {}
        }
    }
    draft.edit_map(draft.pod(), &["nodeSelector"], entries);
}

fn replicas(draft: &mut Draft, before: Option<Replicas>, wanted: Option<i64>) {
    let sent = draft.workload.get("spec").get("replicas").integer();
    // The API server's default, which it fills in before any webhook sees the object.
    let current = sent.unwrap_or(1);
    // A number that is neither the manifest's nor ours is someone scaling by hand.
    let scaled = before.is_some_and(|Replicas { was, is }| current != was && current != is);
    let (false, Some(wanted)) = (scaled, wanted) else {
        draft.record.replicas = before;
        return;
    };
    draft.record.replicas =
        Some(Replicas { was: before.map_or(current, |before| before.was), is: wanted });
    if sent != Some(wanted) {
        draft.patch.add(pointer(["spec", "replicas"]), wanted);
    }
}
