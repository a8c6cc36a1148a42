//! `workload-hooks`: gathers what the hooks need, and runs them.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde_json::value::RawValue;

use crate::hooks::{self, Digest, Facts, HookAnnotations, Inputs, Source, TooLarge, Variables};
use crate::model::finding::Finding;
use crate::model::meta::MetaOnly;
use crate::model::resource::DEPLOYMENTS;
use crate::model::text::some_of;
use crate::rules::{Context, Halt, Lookup, Outcome, Verdict};

pub fn hooks(cx: &Context) -> Outcome {
    let tree = cx.workload()?;
    let workload = tree.root();
    let namespace = &cx.request.namespace;
    if !hooks::is_hooked(workload) {
        return Ok(Verdict::default());
    }
    if !cx.config.hooks_apply_in(namespace) {
        let message = format!(
            "{} has no effect here; add {namespace:?} to Plimsoll's hookNamespaces",
            hooks::LABEL
        );
        return Ok(Finding::warn("metadata.labels", message).into());
    }
    let refuse = |error: TooLarge| Ok(Finding::deny("", error.to_string()).into());
    let mut annotations =
        match HookAnnotations::read(workload, namespace, cx.request.is_for(DEPLOYMENTS)) {
            Ok(annotations) => annotations,
            Err(error) => return refuse(error),
        };
    let mistakes = std::mem::take(&mut annotations.mistakes);
    let digests = digests(cx, &annotations)?;
    let facts = Facts::new(&cx.snapshot.cluster_info, &cx.config.cluster);
    let own = annotations
        .variables
        .as_ref()
        .and_then(|source| digests.get(source))
        .map(|digest| &digest.variables);
    let variables = Variables::new(&facts, cx.config, own);
    let inputs = Inputs {
        annotations: &annotations,
        facts: &facts,
        variables: &variables,
        digests: &digests,
        stored: cx.stored,
    };
    match hooks::render(workload, &inputs) {
        Ok((patch, findings)) => {
            Ok(Verdict { patch, findings: [mistakes, findings].concat(), ..Verdict::default() })
        }
        Err(error) => refuse(error),
    }
}

/// A stored workload that the hooks would change. Only paths are named, as values may be secret.
pub fn hooks_are_current(cx: &Context) -> Outcome {
    let MetaOnly { metadata } = cx.object()?;
    let Verdict { mut findings, patch, .. } = hooks(&Context { stored: Some(&metadata), ..*cx })?;
    if !patch.is_empty() {
        let message = format!("is not rendered with current values: {}", some_of(patch.paths()));
        findings.push(Finding::warn("", message));
    }
    Ok(findings.into())
}

/// The watch is believed unless it lacks a source or would roll the pods. It may only be lagging,
/// behind a Secret made a moment ago or behind another replica, and that would cost a rollout.
fn digests(
    cx: &Context,
    annotations: &HookAnnotations,
) -> Result<BTreeMap<Source, Arc<Digest>>, Halt> {
    let mut digests = BTreeMap::new();
    let mut in_doubt = Vec::new();
    for source in annotations.sources() {
        let stored_hash = cx.stored.and_then(|stored| stored.annotation(&source.annotation()));
        match cx
            .snapshot
            .digest(source)
            .filter(|digest| stored_hash.is_none_or(|hash| hash == digest.hash))
        {
            Some(digest) => drop(digests.insert(source.clone(), digest.clone())),
            None => in_doubt.push(source),
        }
    }
    cx.prefetch(
        in_doubt.iter().map(|source| Lookup::Object(source.kind.resource(), source.key.clone())),
    )?;
    for source in in_doubt {
        if let Some(object) = cx.fetch::<&RawValue>(source.kind.resource(), &source.key)? {
            let digest = Digest::of(source.kind, object)
                .map_err(|error| Halt::Undecided(format!("{source}: {error}")))?;
            digests.insert(source.clone(), Arc::new(digest));
        }
    }
    Ok(digests)
}
