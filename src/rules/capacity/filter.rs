//! The scheduler extender's question: which of these nodes have no room for the pod's claims.

use std::collections::BTreeMap;

use super::{Subject, what_if};
use crate::capacity::consumers::EXTENDER_MARK;
use crate::capacity::demand::Fresh;
use crate::capacity::usable::ANYWHERE;
use crate::config::Mode;
use crate::rules::table::EXTENDER;
use crate::rules::{Context, Halt};

/// The scheduler writes each distinct reason into the pod's status, so only so many give their figures.
const DETAILED_REASONS: usize = 4;

/// The nodes to drop, each with its reason.
pub fn nodes_without_room(cx: &Context, nodes: &[&str]) -> Result<BTreeMap<String, String>, Halt> {
    let mut failed = BTreeMap::new();
    let what_if = what_if(cx);
    if EXTENDER.mode(cx.config, &cx.request.namespace, None) != Mode::Enforce
        || !what_if.ledger.is_in_use()
    {
        return Ok(failed);
    }
    let subject = Subject::new(cx, cx.object()?, Fresh::new())?;
    let demand = subject.demand(cx).less_spare_volumes(what_if.ledger);
    // The scheduler offers only nodes that the pod can use.
    let mut judge = what_if.judge(&demand.groups, &ANYWHERE);
    for node in nodes {
        if let Some(room) = judge.node(node).shortfall() {
            let reason = if failed.len() < DETAILED_REASONS {
                what_if.shortfall(&room)
            } else {
                format!("node(s) had no room for {}", room.group.in_words())
            };
            failed.insert((*node).to_owned(), format!("{EXTENDER_MARK}{reason}"));
        }
    }
    Ok(failed)
}
