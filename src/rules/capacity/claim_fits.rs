//! `claim-fits`: no pool can hold a claim.

use super::what_if;
use crate::capacity::consumers::Claim;
use crate::capacity::demand::Group;
use crate::capacity::explain::ASK_FOR_LESS;
use crate::capacity::usable::{ANYWHERE, Usable};
use crate::model::finding::Finding;
use crate::model::quantity::Quantity;
use crate::rules::storage_class::class_by_default;
use crate::rules::{Context, Outcome, Verdict};

pub(super) const SIZE: &str = "spec.resources.requests.storage";

/// A new claim, or one that grows. `claim-class` is the rule that reports a missing class.
pub fn claim_fits(cx: &Context) -> Outcome {
    if !cx.snapshot.ledger.is_in_use() {
        return Ok(Verdict::default());
    }
    let claim: Claim = cx.object()?;
    let message = match cx.old_object::<Claim>()? {
        Some(old) if old.size == claim.size => None,
        Some(old) => cannot_grow(cx, &old, &claim),
        None => fits_no_pool(cx, &cx.request.name, &claim),
    };
    Ok(Vec::from_iter(message.map(|message| Finding::deny(SIZE, message))).into())
}

/// A stored claim. Once it has a node, its volume may be what took the pool's room.
pub fn waiting_claim_fits(cx: &Context) -> Outcome {
    if cx.object::<Claim>()?.node.is_some() { Ok(Verdict::default()) } else { claim_fits(cx) }
}

pub(super) fn fits_no_pool(cx: &Context, name: &str, claim: &Claim) -> Option<String> {
    let (ledger, namespace) = (&cx.snapshot.ledger, &cx.request.namespace);
    let default_class = match claim.class {
        Some(_) => None,
        None => class_by_default(cx.snapshot, cx.config, namespace),
    };
    let demand =
        ledger.demand_of_claim(namespace, name, claim, default_class).less_spare_volumes(ledger);
    dead_end(cx, demand.groups.first()?, &demand.usable)
}

fn dead_end(cx: &Context, group: &Group, usable: &Usable) -> Option<String> {
    let what_if = what_if(cx);
    let best =
        what_if.best(group, |pool| usable.is_anywhere() || what_if.is_usable(pool, usable))?;
    (!best.fits()).then(|| what_if.dead_end(&best, usable))
}

/// A volume grows where it is, if that is known, and from the size that it has: the old request
/// may never have been met.
fn cannot_grow(cx: &Context, old: &Claim, claim: &Claim) -> Option<String> {
    let (what_if, request) = (what_if(cx), cx.request);
    let size = if old.granted > Quantity::ZERO { old.granted } else { old.size };
    let group = what_if.ledger.demand_of_growth(&request.namespace, &request.name, claim, size)?;
    let Some(node) = what_if.ledger.node_of(old) else { return dead_end(cx, &group, &ANYWHERE) };
    let room = what_if.room_on(node, &group).filter(|room| !room.fits())?;
    Some(format!("{}. {ASK_FOR_LESS}", what_if.no_room_on(node, &room)))
}
