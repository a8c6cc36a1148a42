//! `pool-overcommit`: checks and reserves all of a pod's claims when the first gets its node.

use k8s_openapi::api::core::v1::ObjectReference;
use std::collections::HashMap;

use super::choice::{Choice, is_by_scheduler};
use super::what_if;
use crate::capacity::consumers::SELECTED_NODE;
use crate::capacity::placement::Placement;
use crate::model::Key;
use crate::model::event::Event;
use crate::model::finding::{Finding, annotation_field};
use crate::model::meta::MetaOnly;
use crate::model::resource::{CLAIMS, PODS};
use crate::rules::{Context, Halt, Lookup, Operation, Outcome, Verdict};

/// A denial makes the scheduler try again, so it is given only when another try can end better.
///
/// The books are returned with a denial too: outside `enforce` the update lands all the same.
pub fn pool_overcommit(cx: &Context) -> Outcome {
    let mut verdict = Verdict::default();
    if !is_by_scheduler(cx) {
        return Ok(verdict);
    }
    let Some(choice) = Choice::read(cx)? else { return Ok(verdict) };
    let (what_if, node, demand) = (what_if(cx), choice.node.as_ref(), choice.subject.demand(cx));
    let pod = choice.pod_name.as_ref().map(|_| &choice.subject.pod);
    let placement = Placement { node, claim: &cx.request.name, demand: &demand, pod };

    let names = what_if.books_of(&placement);
    cx.prefetch(names.iter().map(|name| Lookup::Reservation((*name).to_owned())))?;
    let mut stored = HashMap::new();
    for name in names {
        stored.extend(cx.reservation(name)?.map(|book| (name, book)));
    }
    let outcome = what_if.place(&placement, stored);
    for (name, book) in &outcome.books {
        verdict.reserve(*name, book)?;
    }

    let Some(room) = outcome.shortfall else { return Ok(verdict) };
    let elsewhere = || what_if.fitting_nodes(&demand).find(|other| *other != node);
    let hope = match (!choice.is_forced(cx)).then(elsewhere).flatten() {
        Some(other) => format!("It would fit node {other}"),
        None if outcome.fits_alone => "It would fit without the pending claims".to_owned(),
        None => return Ok(verdict),
    };
    let (field, problem) = (
        annotation_field(SELECTED_NODE),
        format!("node {node} has no room: {}", what_if.shortfall(&room)),
    );

    let patience = cx.config.capacity.give_way_after();
    let waiting_since =
        choice.subject.pod.created.or(cx.stored.and_then(|claim| claim.creation_timestamp));
    if waiting_since.is_none() && cx.request.operation == Operation::Create {
        // Nothing would try again, and a claim that is never stored never waits long enough.
        verdict.findings.push(Finding::warn(field, format!("{problem}. {hope}")));
    } else if waiting_since.is_some_and(|since| cx.now.duration_since(since) >= patience) {
        let message = format!(
            "{problem}. It is let through after waiting {patience:#}, and provisioning may fail"
        );
        let event = Event::warning("PoolOvercommitted", &message);
        verdict.events.extend(waiting_object(cx, &choice)?.map(|object| (object, event)));
        verdict.findings.push(Finding::warn(field, message));
    } else {
        verdict.findings.push(Finding::deny(
            field,
            format!("{problem}. {hope}, so the scheduler should try again"),
        ));
    }
    Ok(verdict)
}

/// The pod, or a claim that has none.
fn waiting_object(cx: &Context, choice: &Choice) -> Result<Option<ObjectReference>, Halt> {
    let (resource, name) =
        choice.pod_name.as_ref().map_or((CLAIMS, &cx.request.name), |pod| (PODS, pod));
    let key = Key::new(&cx.request.namespace, name);
    Ok(cx
        .fetch(resource, &key)?
        .map(|MetaOnly { metadata }| resource.reference(&key, &metadata.uid)))
}
