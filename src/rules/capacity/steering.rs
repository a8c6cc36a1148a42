//! `capacity-steering`: makes the scheduler prefer the nodes where a pod's claims fit together.
//!
//! The terms are preferences. The ledger will have changed by the time that a pod is placed, and a
//! required term could never be taken back.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::{Value, json};

use super::{Subject, what_if};
use crate::capacity::constraints::Term;
use crate::capacity::demand::Demand;
use crate::capacity::fit::WhatIf;
use crate::model::managed_fields::ManagedFields;
use crate::model::meta::{LAST_APPLIED, null_as_default};
use crate::model::patch::{Patch, pointer};
use crate::rules::{Context, Outcome, Verdict};

const MAX_POOLS: usize = 64;
const WEIGHT: u8 = 100;
const PREFERRED: &str = "preferredDuringSchedulingIgnoredDuringExecution";

#[derive(Default, Deserialize)]
#[serde(default)]
struct Pod {
    metadata: Metadata,
    spec: Spec,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Metadata {
    #[serde(deserialize_with = "null_as_default")]
    owner_references: Vec<Owner>,
    #[serde(deserialize_with = "null_as_default")]
    annotations: BTreeMap<String, String>,
}

#[derive(Deserialize)]
struct Owner {
    controller: Option<bool>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Spec {
    affinity: Value,
}

pub fn steer(cx: &Context) -> Outcome {
    let subject = Subject::created(cx)?.filter(|subject| subject.pod.node.is_none());
    let Some(subject) = subject else { return Ok(Verdict::default()) };
    let demand = subject.demand(cx).less_spare_volumes(&cx.snapshot.ledger);
    let terms = match what_if(cx).usable_source(&demand) {
        // A driver makes a clone only beside its source, however much room there is elsewhere.
        Some(source) => source.terms.iter().map(preferring).collect(),
        None => terms(what_if(cx), &demand),
    };
    if terms.is_empty() {
        return Ok(Verdict::default());
    }
    let pod: Pod = cx.object()?;
    if pod.could_not_be_applied_again(&cx.object()?) {
        return Ok(Verdict::default());
    }
    Ok(add_terms(&pod.spec.affinity, terms).into())
}

impl Pod {
    /// The next apply of a manifest that sets the list of preferences would take the added terms out
    /// again, and a pod's affinity cannot change. A controller's pods are never applied.
    fn could_not_be_applied_again(&self, managed: &ManagedFields) -> bool {
        let Self { metadata, spec } = self;
        // The API server has dropped a `null` or `[]` by now, but an apply would send it again.
        let applied = metadata.annotations.get(LAST_APPLIED);
        let applied: Value =
            applied.and_then(|it| serde_json::from_str(it).ok()).unwrap_or_default();
        let erases = |path| applied.pointer(path).is_some_and(Value::is_null);
        let has_list = |affinity: &Value| {
            affinity.get("nodeAffinity").is_some_and(|it| it.get(PREFERRED).is_some())
        };
        let sets_preferences = has_list(&spec.affinity)
            || managed.owns(&["spec", "affinity", "nodeAffinity", PREFERRED])
            || applied.pointer("/spec/affinity").is_some_and(has_list)
            || erases("/spec/affinity")
            || erases("/spec/affinity/nodeAffinity");
        sets_preferences && !metadata.owner_references.iter().any(|it| it.controller == Some(true))
    }
}

/// One term for each of the roomiest pools. A disk with one claim is left to the scheduler, whose
/// own check is then right.
fn terms<'a>(what_if: WhatIf<'a>, demand: &'a Demand<'a>) -> Vec<Value> {
    let tight = |group: &&'a _| what_if.is_short_somewhere(group, &demand.usable);
    let groups: Vec<_> = demand.groups.iter().filter(|it| it.count() > 1).filter(tight).collect();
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
    selectors.into_iter().map(|it| preferring(&Term::of_labels(it.requirements()))).collect()
}

fn preferring(term: &Term) -> Value {
    json!({"weight": WEIGHT, "preference": term})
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
