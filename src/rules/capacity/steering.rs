//! `capacity-steering`: makes the scheduler prefer the nodes where a pod's claims fit together.
//!
//! The terms are preferences. The ledger will have changed by the time that a pod is placed, and a
//! required term could never be taken back.

use serde::Deserialize;
use serde_json::{Value, json};

use super::{Subject, what_if};
use crate::capacity::demand::Demand;
use crate::capacity::fit::WhatIf;
use crate::model::patch::{Patch, pointer};
use crate::rules::{Context, Outcome, Verdict};

const MAX_POOLS: usize = 64;
const WEIGHT: u8 = 100;
const PREFERRED: &str = "preferredDuringSchedulingIgnoredDuringExecution";

#[derive(Deserialize)]
struct Affinities {
    spec: Spec,
}

#[derive(Deserialize)]
struct Spec {
    #[serde(default)]
    affinity: Value,
}

pub fn steer(cx: &Context) -> Outcome {
    let subject = Subject::created(cx)?.filter(|subject| subject.pod.node.is_none());
    let Some(subject) = subject else { return Ok(Verdict::default()) };
    let terms = terms(what_if(cx), &subject.demand(cx).less_spare_volumes(&cx.snapshot.ledger));
    if terms.is_empty() {
        return Ok(Verdict::default());
    }
    Ok(add_terms(&cx.object::<Affinities>()?.spec.affinity, terms).into())
}

/// One term for each of the roomiest pools. A class with one claim is left to the scheduler, whose
/// own check is then right.
fn terms<'a>(what_if: WhatIf<'a>, demand: &'a Demand<'a>) -> Vec<Value> {
    let tight = |group: &&'a _| what_if.is_short_somewhere(group);
    let groups: Vec<_> =
        demand.groups.iter().filter(|group| group.claims.len() > 1).filter(tight).collect();
    let share = MAX_POOLS.checked_div(groups.len()).unwrap_or(0).max(1);
    let mut selectors = Vec::new();
    for room in groups
        .into_iter()
        .take(MAX_POOLS)
        .flat_map(|group| what_if.roomiest_for(group, demand, share))
    {
        let selector = room.pool.published.topology.as_ref();
        selectors.extend(selector.filter(|selector| !selectors.contains(selector)));
    }
    let term =
        |requirements| json!({"weight": WEIGHT, "preference": {"matchExpressions": requirements}});
    selectors.into_iter().map(|selector| term(selector.requirements())).collect()
}

/// Appends the terms that the pod lacks, creating the outermost parent that is missing.
fn add_terms(affinity: &Value, terms: Vec<Value>) -> Patch {
    let mut patch = Patch::default();
    let node_affinity = affinity.get("nodeAffinity").filter(|value| value.is_object());
    if let Some(present) = node_affinity.and_then(|value| value.get(PREFERRED)?.as_array()) {
        for term in terms.into_iter().filter(|term| !present.contains(term)) {
            patch.add(pointer(["spec", "affinity", "nodeAffinity", PREFERRED, "-"]), term);
        }
    } else if node_affinity.is_some() {
        patch.add(pointer(["spec", "affinity", "nodeAffinity", PREFERRED]), terms);
    } else if affinity.is_object() {
        patch.add(pointer(["spec", "affinity", "nodeAffinity"]), json!({PREFERRED: terms}));
    } else {
        patch.add(pointer(["spec", "affinity"]), json!({"nodeAffinity": {PREFERRED: terms}}));
    }
    patch
}
