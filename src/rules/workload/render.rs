//! `workload-hooks`: gathers what the hooks need, and runs them.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde_json::value::RawValue;

use crate::hooks::{self, Digest, Facts, HookAnnotations, Inputs, Source, TooLarge, Variables};
use crate::model::finding::Finding;
use crate::model::meta::MetaOnly;
use crate::model::resource::DEPLOYMENTS;
use crate::model::text::some_of;
use crate::rules::{Answer, Context, Halt, Lookup, Outcome, Verdict};

/// A source is held whole until it is hashed, and may have megabytes.
const FETCHED_AT_ONCE: usize = 4;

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
        .and_then(|digest| digest.variables.as_ref());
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
    for sources in in_doubt.chunks(FETCHED_AT_ONCE) {
        cx.prefetch(sources.iter().copied().cloned().map(Lookup::Digest))?;
        for &source in sources {
            let Answer::Digest(digest) = cx.answer(Lookup::Digest(source.clone()))? else {
                let Source { kind, key } = source;
                return Err(Halt::Undecided(format!("Plimsoll may not read {kind} {key}")));
            };
            digests.extend(digest.clone().map(|digest| (source.clone(), digest)));
        }
    }
    // Variables too large to keep are read for each rendering, with the hash that goes with them.
    if let Some(source) = &annotations.variables
        && digests.get(source).is_some_and(|digest| digest.variables.is_none())
    {
        digests.remove(source);
        if let Some(object) = cx.fetch::<&RawValue>(source.kind.resource(), &source.key)? {
            let digest = Digest::of(source.kind, object)
                .map_err(|error| Halt::Undecided(format!("{source}: {error}")))?;
            digests.insert(source.clone(), Arc::new(digest));
        }
    }
    Ok(digests)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::capacity::fuel::Fuel;
    use crate::config::Config;
    use crate::model::Key;
    use crate::model::json::raw;
    use crate::rules::table::NAMES;
    use crate::rules::{Answers, Request};
    use crate::snapshot::Snapshot;

    #[test]
    fn a_review_fetches_the_hashes_of_its_sources_a_few_at_a_time() {
        let names: Vec<_> = (0..10).map(|n| format!("c{n}")).collect();
        let annotations = json!({"plimsoll.dev/roll-on-configmaps": names.join(",")});
        let sent = raw(
            &json!({"metadata": {"labels": {hooks::LABEL: "true"}, "annotations": annotations}}),
        );
        let request = Request::create(DEPLOYMENTS, &Key::new("csi", "controller"), &sent);
        let (snapshot, config) = (Snapshot::default(), Config::parse(b"", &NAMES).unwrap());
        let (mut answers, mut rounds) = (Answers::new(), Vec::new());
        while let Err(Halt::Needs(lookups)) = hooks(&Context {
            request: &request,
            stored: None,
            snapshot: &snapshot,
            config: &config,
            now: jiff::Timestamp::UNIX_EPOCH,
            answers: &answers,
            fuel: &Fuel::unlimited(),
        }) {
            assert!(
                lookups.iter().all(|lookup| matches!(lookup, Lookup::Digest(_))),
                "{lookups:?}"
            );
            rounds.push(lookups.len());
            answers.extend(lookups.into_iter().map(|lookup| (lookup, Answer::Digest(None))));
        }
        assert_eq!(rounds, [4, 4, 2]);
    }
}
