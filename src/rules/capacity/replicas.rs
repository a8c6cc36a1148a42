//! `claim-fits` for a StatefulSet, whose own claims nobody will be there to hear about.

use serde::Deserialize;
use serde_json::value::RawValue;

use super::claim_fits::{SIZE, fits_no_pool};
use super::{demand_for_new_volumes, what_if};
use crate::capacity::consumers::{Claim, Pod};
use crate::capacity::demand::{Demand, Fresh};
use crate::capacity::resize::{CLAIM_SIZES, parse_sizes};
use crate::capacity::stateful_set::{Ordinals, StatefulSet};
use crate::model::finding::Finding;
use crate::model::meta::{Meta, MetaOnly, null_as_default};
use crate::model::resource::STATEFUL_SETS;
use crate::model::{Key, json};
use crate::rules::{Context, Halt, Outcome, Verdict};

/// CEL for the StatefulSets that are new or get more replicas. Their templates cannot change.
pub const ADDS_CLAIMS: &str = "has(object.spec.volumeClaimTemplates) && \
    (request.operation == 'CREATE' || object.spec.replicas > oldObject.spec.replicas)";
/// The same for a Scale, which leaves out a count of zero.
pub const SCALES_UP: &str =
    "object.spec.?replicas.orValue(0) > oldObject.spec.?replicas.orValue(0)";

pub(super) const REPLICAS: &str = "spec.replicas";
const TEMPLATES: &str = "spec.volumeClaimTemplates";

#[derive(Default, Deserialize)]
#[serde(default)]
struct Object<'a> {
    #[serde(deserialize_with = "null_as_default")]
    metadata: Meta,
    #[serde(borrow, deserialize_with = "null_as_default")]
    spec: Spec<'a>,
}

/// That of a StatefulSet, or of its Scale.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Spec<'a> {
    replicas: Option<u32>,
    #[serde(deserialize_with = "null_as_default")]
    ordinals: Ordinals,
    template: Option<Pod>,
    #[serde(borrow, deserialize_with = "null_as_default")]
    volume_claim_templates: Vec<&'a RawValue>,
}

/// A StatefulSet that is created or updated.
pub fn replicas_fit(cx: &Context) -> Outcome {
    let Some(replicas) = grown_to(cx, 1)? else { return Ok(Verdict::default()) };
    judge(cx, cx.object()?, replicas)
}

/// One that is scaled through its subresource, as by `kubectl scale` or an autoscaler.
pub fn scale_fits(cx: &Context) -> Outcome {
    let Some(replicas) = grown_to(cx, 0)? else { return Ok(Verdict::default()) };
    let key = Key::new(&cx.request.namespace, &cx.request.name);
    judge(cx, cx.fetch::<Object>(STATEFUL_SETS, &key)?.unwrap_or_default(), replicas)
}

/// The new number of replicas, if it is higher than the old and any class is tracked.
fn grown_to(cx: &Context, if_unset: u32) -> Result<Option<u32>, Halt> {
    if !cx.snapshot.ledger.is_in_use() {
        return Ok(None);
    }
    let count = |object: Object| object.spec.replicas.unwrap_or(if_unset);
    let (old, new) = (cx.old_object()?.map_or(0, count), count(cx.object()?));
    Ok((new > old).then_some(new))
}

/// The request's StatefulSet with only the replicas that it adds, if there are any.
pub(super) fn added_replicas(cx: &Context) -> Result<Option<StatefulSet>, Halt> {
    let Some(replicas) = grown_to(cx, 1)? else { return Ok(None) };
    let mut set = stateful_set(cx, cx.object()?, replicas)?;
    let running = cx.old_object::<Object>()?.map_or(0, |old| old.spec.replicas.unwrap_or(1));
    set.ordinals.start += u64::from(running);
    Ok(Some(set))
}

fn stateful_set(
    cx: &Context,
    Object { metadata, spec }: Object,
    replicas: u32,
) -> Result<StatefulSet, Halt> {
    let sizes = metadata.annotation(CLAIM_SIZES).map(parse_sizes).unwrap_or_default();
    let mut templates = Vec::new();
    for template in spec.volume_claim_templates {
        let MetaOnly { metadata } = json::decode(template)?;
        let mut claim: Claim = json::decode(template)?;
        if let Some(wanted) = sizes.get(&metadata.name)
            && cx.config.resizes_stateful_sets()
        {
            claim.size = claim.size.max(wanted.bytes);
        }
        templates.push((metadata.name, claim));
    }
    let start = u64::from(spec.ordinals.start);
    Ok(StatefulSet {
        name: cx.request.name.clone(),
        ordinals: start..start + u64::from(replicas),
        pod: spec.template.unwrap_or_default(),
        templates,
    })
}

fn judge(cx: &Context, object: Object, replicas: u32) -> Outcome {
    let set = stateful_set(cx, object, replicas)?;
    let unclaimed = what_if(cx).unclaimed(&cx.request.namespace, &set);
    let mut findings = match unclaimed.wholly {
        Some((count, ordinal)) => new_replicas(cx, &set, count, ordinal),
        None => Vec::new(),
    };
    if findings.is_empty() {
        findings.extend(unclaimed.partly.into_iter().find_map(|ordinal| {
            let (pod, fresh) = (set.replica(ordinal), Fresh::new());
            no_node(cx, &set, ordinal, &demand(cx, &pod, &fresh))
        }));
    }
    Ok(findings.into())
}

/// The narrowest thing that is wrong with `count` replicas like this one: a template, their sum, or
/// their number.
fn new_replicas(cx: &Context, set: &StatefulSet, count: usize, ordinal: u64) -> Vec<Finding> {
    let too_large = set.templates.iter().enumerate().filter_map(|(index, (name, claim))| {
        let message = fits_no_pool(cx, name, claim)?;
        Some(Finding::deny(format!("{TEMPLATES}[{index}].{SIZE}"), message))
    });
    let too_large: Vec<Finding> = too_large.collect();
    if !too_large.is_empty() {
        return too_large;
    }
    let (pod, fresh) = (set.replica(ordinal), Fresh::new());
    let demand = demand(cx, &pod, &fresh);
    let too_many = || {
        let (room_for, group) = what_if(cx).copies_short_of(count, &demand)?;
        let message = format!(
            "{count} new replicas each need {}, but there is room for {room_for}. \
             Use fewer replicas, or have capacity added",
            group.in_words()
        );
        Some(Finding::deny(REPLICAS, message))
    };
    Vec::from_iter(no_node(cx, set, ordinal, &demand).or_else(too_many))
}

fn no_node(cx: &Context, set: &StatefulSet, ordinal: u64, demand: &Demand) -> Option<Finding> {
    let message = what_if(cx).no_node(demand)?;
    Some(Finding::deny(TEMPLATES, format!("for pod {}-{ordinal}, {message}", set.name)))
}

fn demand<'a>(cx: &Context<'a>, pod: &'a Pod, fresh: &'a Fresh) -> Demand<'a> {
    demand_for_new_volumes(cx.snapshot, cx.config, &cx.request.namespace, pod, fresh)
}
