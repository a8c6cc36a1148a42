//! `claims-fit-together`: a pod's claims fit no node together, or not the chosen one.

use jiff::Timestamp;

use super::choice::Choice;
use super::{Subject, classless, what_if};
use crate::capacity::consumers::{Pod, SELECTED_NODE};
use crate::capacity::demand::{Demand, Fresh};
use crate::capacity::fit::WhatIf;
use crate::capacity::fuel::Fuel;
use crate::config::Config;
use crate::model::Key;
use crate::model::finding::{Finding, annotation_field};
use crate::rules::storage_class::class_by_default;
use crate::rules::{Context, Outcome, Verdict};
use crate::snapshot::Snapshot;

const VOLUMES: &str = "spec.volumes";

/// A new pod.
pub fn fit_some_node(cx: &Context) -> Outcome {
    let Some(subject) = Subject::created(cx)? else { return Ok(Verdict::default()) };
    let what_if = what_if(cx);
    let demand = subject.demand(cx).less_spare_volumes(what_if.ledger);
    let message = match &subject.pod.node {
        Some(node) => short_on(what_if, node, &demand),
        None => what_if.no_node(&demand),
    };
    let misfit = message.map(|message| Finding::deny(VOLUMES, message));
    Ok(misfit.into_iter().chain(classless(VOLUMES, &demand)).collect::<Vec<_>>().into())
}

/// A stored pod.
pub fn waiting_pod_fits(cx: &Context) -> Outcome {
    if cx.object::<Pod>()?.awaits_node() { fit_some_node(cx) } else { Ok(Verdict::default()) }
}

/// What to tell a pod that has no node, if its claims fit none.
pub fn why_waiting(
    snapshot: &Snapshot,
    config: &Config,
    key: &Key,
    now: Timestamp,
) -> Option<String> {
    let (ledger, fresh) = (&snapshot.ledger, Fresh::new());
    let pod = ledger.pod(key).filter(|pod| pod.awaits_node())?;
    let class = class_by_default(snapshot, config, &key.namespace);
    let demand =
        ledger.demand_of_pod(&key.namespace, pod, &fresh, class).less_spare_volumes(ledger);
    Fuel::ration(|fuel| WhatIf { ledger, now, fuel }.no_node(&demand)).ok()?
}

/// A claim that gets its node.
pub fn fit_chosen_node(cx: &Context) -> Outcome {
    let Some(choice) = Choice::read(cx)? else { return Ok(Verdict::default()) };
    let message = short_on(what_if(cx), &choice.node, &choice.subject.demand(cx));
    Ok(Vec::from_iter(
        message.map(|message| Finding::deny(annotation_field(SELECTED_NODE), message)),
    )
    .into())
}

fn short_on<'a>(what_if: WhatIf<'a>, node: &str, demand: &'a Demand<'a>) -> Option<String> {
    let room = what_if.on_node(node, demand).shortfall()?;
    Some(format!(
        "node {node} has no room: {}. Use another node, or ask for less",
        what_if.shortfall(&room)
    ))
}
