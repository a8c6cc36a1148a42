//! The claims that a request would add to the pools, for `plimsoll check` to sum over its input.

use super::replicas::{REPLICAS, added_replicas};
use super::what_if;
use crate::capacity::consumers::{Claim, Pod};
use crate::capacity::total::NewClaims;
use crate::model::resource::{CLAIMS, PODS, STATEFUL_SETS};
use crate::rules::storage_class::class_by_default;
use crate::rules::{Context, Halt, Operation};

/// Each with the field that asks for it. Growth is left out, as the ledger holds it as pending.
pub fn new_claims(cx: &Context) -> Result<Vec<(&'static str, NewClaims)>, Halt> {
    let (request, ledger) = (cx.request, &cx.snapshot.ledger);
    let (field, count, claims): (_, _, Vec<Claim>) = if request.is_for(STATEFUL_SETS) {
        let Some(set) = added_replicas(cx)? else { return Ok(Vec::new()) };
        let unclaimed = what_if(cx).unclaimed(&request.namespace, &set).wholly;
        let templates = set.templates.into_iter().map(|(_, claim)| claim);
        (REPLICAS, unclaimed.map_or(0, |(count, _)| count), templates.collect())
    } else if request.operation != Operation::Create {
        return Ok(Vec::new());
    } else if request.is_for(CLAIMS) {
        (super::claim_fits::SIZE, 1, vec![cx.object()?])
    } else if request.is_for(PODS) {
        let volumes = cx.object::<Pod>()?.claims.into_iter();
        (super::together::VOLUMES, 1, volumes.filter_map(|it| Some(*it.template?)).collect())
    } else {
        return Ok(Vec::new());
    };
    let default_class = class_by_default(cx.snapshot, cx.config, &request.namespace);
    // One that has its node is pending there already.
    let added = claims.iter().filter(|claim| claim.node.is_none()).filter_map(|claim| {
        let demand =
            ledger.demand_of_claim(&request.namespace, &request.name, claim, default_class);
        let class = demand.groups.first()?.class_name.to_owned();
        Some((field, NewClaims { class, size: claim.size, count }))
    });
    Ok(added.collect())
}
