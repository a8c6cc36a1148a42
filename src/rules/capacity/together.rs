//! `claims-fit-together`: a pod's claims fit no node together, or not the chosen one.

use super::choice::Choice;
use super::{Subject, classless, what_if};
use crate::capacity::consumers::{Pod, SELECTED_NODE};
use crate::capacity::demand::Demand;
use crate::capacity::fit::WhatIf;
use crate::model::finding::{Finding, annotation_field};
use crate::rules::{Context, Outcome, Verdict};

pub(super) const VOLUMES: &str = "spec.volumes";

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
    Some(format!("{}. Use another node, or ask for less", what_if.no_room_on(node, &room)))
}
