//! `claim-fits`: no pool can hold a claim.

use serde::Deserialize;
use serde_json::value::RawValue;

use super::{classless, what_if};
use crate::capacity::consumers::Claim;
use crate::capacity::demand::{Demand, Group};
use crate::model::finding::Finding;
use crate::model::json;
use crate::model::meta::{MetaOnly, null_as_default};
use crate::rules::storage_class::class_by_default;
use crate::rules::{Context, Outcome, Verdict};

const SIZE: &str = "spec.resources.requests.storage";

/// A new claim, or one that grows. `claim-class` is the rule that reports a missing class.
pub fn claim_fits(cx: &Context) -> Outcome {
    if !cx.snapshot.ledger.is_in_use() {
        return Ok(Verdict::default());
    }
    let claim: Claim = cx.object()?;
    let message = match cx.old_object::<Claim>()? {
        Some(old) => cannot_grow(cx, &old, &claim),
        None => demand(cx, &cx.request.name, &claim)
            .groups
            .first()
            .and_then(|group| fits_no_pool(cx, group)),
    };
    Ok(Vec::from_iter(message.map(|message| Finding::deny(SIZE, message))).into())
}

/// A stored claim. Once it has a node, its volume may be what took the pool's room.
pub fn waiting_claim_fits(cx: &Context) -> Outcome {
    if cx.object::<Claim>()?.node.is_some() { Ok(Verdict::default()) } else { claim_fits(cx) }
}

#[derive(Deserialize)]
struct StatefulSet<'a> {
    #[serde(borrow, default)]
    spec: Templates<'a>,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Templates<'a> {
    #[serde(borrow, default, deserialize_with = "null_as_default")]
    volume_claim_templates: Vec<&'a RawValue>,
}

/// The claim templates of a new StatefulSet, whose own claims nobody will be there to hear about.
pub fn templates_fit(cx: &Context) -> Outcome {
    let mut findings = Vec::new();
    if cx.snapshot.ledger.is_in_use() {
        for (index, template) in
            cx.object::<StatefulSet>()?.spec.volume_claim_templates.into_iter().enumerate()
        {
            let (claim, MetaOnly { metadata }) = (json::decode(template)?, json::decode(template)?);
            let (field, demand) =
                (format!("spec.volumeClaimTemplates[{index}]"), demand(cx, &metadata.name, &claim));
            let message = demand.groups.first().and_then(|group| fits_no_pool(cx, group));
            findings
                .extend(message.map(|message| Finding::deny(format!("{field}.{SIZE}"), message)));
            findings.extend(classless(&format!("{field}.spec.storageClassName"), &demand));
        }
    }
    Ok(findings.into())
}

fn demand<'a>(cx: &Context<'a>, name: &'a str, claim: &'a Claim) -> Demand<'a> {
    let (ledger, namespace) = (&cx.snapshot.ledger, &cx.request.namespace);
    let default_class = claim
        .class
        .is_none()
        .then(|| class_by_default(cx.snapshot, cx.config, namespace))
        .flatten();
    ledger.demand_of_claim(namespace, name, claim, default_class).less_spare_volumes(ledger)
}

fn fits_no_pool<'a>(cx: &Context<'a>, group: &'a Group<'a>) -> Option<String> {
    let what_if = what_if(cx);
    what_if.best(group, |_| true).filter(|best| !best.fits()).map(|best| what_if.dead_end(&best))
}

/// A volume grows where it is, if that is known.
fn cannot_grow(cx: &Context, old: &Claim, claim: &Claim) -> Option<String> {
    let (what_if, group) = (what_if(cx), cx.snapshot.ledger.demand_of_growth(claim, old.size)?);
    let Some(node) = &old.node else { return fits_no_pool(cx, &group) };
    let room = what_if.room_on(node, &group).filter(|room| !room.fits())?;
    Some(format!("{}. Ask for less, or add capacity to node {node}", what_if.shortfall(&room)))
}
