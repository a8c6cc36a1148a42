//! `pool-overcommit`: checks and reserves all of a pod's claims when the first gets its node.

use std::collections::HashMap;
use std::fmt;

use jiff::SignedDuration;
use k8s_openapi::api::core::v1::ObjectReference;

use super::choice::{Choice, is_by_scheduler};
use super::what_if;
use crate::capacity::consumers::SELECTED_NODE;
use crate::capacity::demand::Demand;
use crate::capacity::denial::{self, FirstDenial};
use crate::capacity::disk::Figure;
use crate::capacity::placement::{Placed, Placement};
use crate::model::Key;
use crate::model::event::Event;
use crate::model::finding::{Finding, annotation_field};
use crate::model::meta::MetaOnly;
use crate::model::resource::{CLAIMS, PODS};
use crate::rules::{Context, Halt, Lookup, Operation, Outcome, Verdict};

/// Why a denial is better than letting claims onto a node that lacks room for them.
enum Grounds<'a> {
    FitsElsewhere(&'a str),
    FitsWithoutPending,
    /// They fit no node, and one would get a volume that ties the pod to this one for good.
    WouldStrand,
}

/// A denial makes the scheduler try again, so it is given only when waiting can end better.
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
    let placed = place(cx, &Placement { node, claim: &cx.request.name, demand: &demand, pod })?;
    for (name, book) in &placed.books {
        verdict.reserve(*name, book)?;
    }

    let Some(room) = placed.shortfall else { return Ok(verdict) };
    let field = annotation_field(SELECTED_NODE);
    let problem = what_if.no_room_on(node, &room);
    let grounds = Grounds::find(cx, &choice, &demand, &placed);
    if cx.request.operation == Operation::Create {
        // Nothing would try again, and a claim that is never stored never waits long enough.
        let message = grounds.map(|grounds| format!("{problem}. {grounds}"));
        verdict.findings.extend(message.map(|message| Finding::warn(field, message)));
        return Ok(verdict);
    }

    let patience = cx.config.capacity.give_way_after();
    let why_let_through = if let Some(grounds) = grounds {
        let held = matches!(grounds, Grounds::WouldStrand);
        if waited(cx, &choice, held, &mut verdict)? < patience || held {
            let advice = room.thin_advice().map(|it| format!(". {it}")).unwrap_or_default();
            let message =
                format!("{problem}. {grounds}, so the scheduler should try again{advice}");
            verdict.findings.push(Finding::deny(field, message));
            return Ok(verdict);
        }
        format!("after waiting {patience:#}")
    } else {
        "as it fits no node that its pod can use".to_owned()
    };
    let message =
        format!("{problem}. It is let through {why_let_through}, and provisioning may fail");
    let event = Event::warning("PoolOvercommitted", &message);
    verdict.events.extend(waiting_object(cx, &choice)?.map(|object| (object, event)));
    verdict.findings.push(Finding::warn(field, message));
    Ok(verdict)
}

/// Judges a placement by its books as they are stored now.
fn place<'a>(cx: &Context<'a>, placement: &Placement<'a>) -> Result<Placed<'a>, Halt> {
    let names = what_if(cx).books_of(placement);
    cx.prefetch(names.iter().map(|name| Lookup::Reservation((*name).to_owned())))?;
    let mut stored = HashMap::new();
    for name in names {
        stored.extend(cx.reservation(name)?.map(|book| (name, book)));
    }
    Ok(what_if(cx).place(placement, stored))
}

impl<'a> Grounds<'a> {
    fn find(
        cx: &Context<'a>,
        choice: &Choice,
        demand: &'a Demand<'a>,
        placed: &Placed,
    ) -> Option<Self> {
        if let Some(other) = what_if(cx).destinations(demand).find(|it| **it != *choice.node) {
            return Some(Self::FitsElsewhere(other));
        }
        if placed.fits_alone {
            return Some(Self::FitsWithoutPending);
        }
        // This hold has no end, so it needs certainty.
        let would_strand = placed.shortfall?.group.class.figure == Figure::Total
            && demand.claims().filter(|claim| claim.node.is_none()).count() > 1
            && !choice.is_ambiguous(cx);
        would_strand.then_some(Self::WouldStrand)
    }
}

impl fmt::Display for Grounds<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::FitsElsewhere(node) => write!(f, "It would fit node {node}"),
            Self::FitsWithoutPending => f.write_str("It would fit without those other claims"),
            Self::WouldStrand => f.write_str(
                "It fits no node that its pod can use yet, and a first volume would tie the pod to this one",
            ),
        }
    }
}

/// How long ago the claim's wait for give-way began. If it begins now, the verdict records that.
///
/// A hold stops the wait. Otherwise a pod that has been held for long would be let onto the wrong
/// node at the moment when another gets room.
fn waited(
    cx: &Context,
    choice: &Choice,
    held: bool,
    verdict: &mut Verdict,
) -> Result<SignedDuration, Halt> {
    let key = Key::new(&cx.request.namespace, &cx.request.name);
    let name = denial::name(&key);
    let recorded = if cx.answers.contains_key(&Lookup::Reservation(name.clone())) {
        cx.reservation(&name)?
    } else {
        cx.snapshot.ledger.first_denial(&name).cloned()
    };
    match recorded.filter(|first: &FirstDenial| first.holds_for(choice.claim_uid, cx.now)) {
        Some(first) if first.held == held => return Ok(cx.now.duration_since(first.at)),
        None if held => {}
        _ => {
            let Key { namespace, name: claim } = key;
            let first = FirstDenial { namespace, claim, uid: choice.claim_uid, at: cx.now, held };
            verdict.record_denial(name, &first)?;
        }
    }
    Ok(SignedDuration::ZERO)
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
