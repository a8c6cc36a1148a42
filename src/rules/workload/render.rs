//! `workload-hooks`: gathers what the hooks need, and runs them.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde_json::value::RawValue;

use crate::config::{Config, ControllerName};
use crate::hooks::{
    self, Digest, Facts, HookAnnotations, Inputs, Origin, Source, Stored, TooLarge, Variables,
};
use crate::model::finding::Finding;
use crate::model::managed_fields::ManagedFields;
use crate::model::meta::MetaOnly;
use crate::model::resource::DAEMON_SETS;
use crate::model::text::some_of;
use crate::model::tree::{Cursor, Tree};
use crate::rules::{Answer, Context, Halt, Lookup, Outcome, Verdict};
use crate::snapshot::fingerprint;

/// A source is held whole until it is hashed, and may have megabytes.
const FETCHED_AT_ONCE: usize = 4;

/// What the leader would make of a stored workload.
#[derive(Default)]
pub struct Rendering {
    pub verdict: Verdict,
    /// Names the values that it was made from. An update under this field manager is the leader's
    /// own, and a replica that has the same values renders it with them.
    pub field_manager: String,
}

pub fn hooks(cx: &Context) -> Outcome {
    let stored: Option<Tree> = cx.old_object()?;
    Ok(render(cx, stored.as_ref(), Values::KeptUnlessLeaders)?.verdict)
}

/// The request's object, taken as stored, with today's values.
pub fn refreshed(cx: &Context) -> Result<Rendering, Halt> {
    let MetaOnly { metadata } = cx.object()?;
    render(&Context { stored: Some(&metadata), ..*cx }, Some(&*cx.workload()?), Values::Current)
}

#[derive(PartialEq, Eq, Clone, Copy)]
enum Values {
    Current,
    KeptUnlessLeaders,
}

fn render(cx: &Context, stored: Option<&Tree>, values: Values) -> Result<Rendering, Halt> {
    let tree = cx.workload()?;
    let (workload, namespace) = (tree.root(), &cx.request.namespace);
    let only = |finding: Finding| Ok(Rendering { verdict: finding.into(), ..Rendering::default() });
    if !hooks::is_hooked(workload) {
        return Ok(Rendering::default());
    }
    if !cx.config.hooks_apply_in(namespace) {
        let message = format!(
            "{} has no effect here; add {namespace:?} to Plimsoll's hookNamespaces",
            hooks::LABEL
        );
        return only(Finding::warn("metadata.labels", message));
    }
    let refuse = |error: TooLarge| only(Finding::deny("", error.to_string()));
    let has_replicas = !cx.request.is_for(DAEMON_SETS);
    let mut annotations = match HookAnnotations::read(workload, namespace, has_replicas) {
        Ok(annotations) => annotations,
        Err(error) => return refuse(error),
    };
    let mistakes = std::mem::take(&mut annotations.mistakes);
    let kept = stored.map(|stored| Stored::to_keep(stored.root(), namespace, has_replicas));
    let is_edit = kept.as_ref().is_some_and(|kept| !kept.is_left_alone_by(workload, &annotations));
    let digests = digests(cx, &annotations, is_edit)?;
    let facts = Facts::new(&cx.snapshot.cluster_info, &cx.config.cluster);
    let own =
        annotations.variables.as_ref().and_then(|source| digests.get(source)?.variables.as_ref());
    let variables = Variables::new(&facts, cx.config, own);

    let field_manager = stored.map(|_| field_manager(cx.config, &facts, &digests));
    let is_current = values == Values::Current
        || cx.request.options.field_manager == field_manager
        // With no controller, applying the manifest again is the only way to new values.
        || (is_edit && !cx.config.controllers.contains(&ControllerName::WorkloadHooks));
    let stored =
        if is_current { stored.map(|stored| Stored::to_refresh(stored.root())) } else { kept };
    let origin = match &stored {
        Some(stored) => Origin::Update(stored),
        None if came_with_a_record(cx, workload)? => Origin::Copy,
        None => Origin::New,
    };
    let inputs = Inputs {
        annotations: &annotations,
        facts: &facts,
        variables: &variables,
        digests: &digests,
        stored: cx.stored,
        origin,
    };
    match hooks::render(workload, &inputs) {
        Ok((patch, findings)) => Ok(Rendering {
            verdict: Verdict {
                patch,
                findings: [mistakes, findings].concat(),
                ..Verdict::default()
            },
            field_manager: field_manager.unwrap_or_default(),
        }),
        Err(error) => refuse(error),
    }
}

fn field_manager(
    config: &Config,
    facts: &Facts,
    digests: &BTreeMap<Source, Arc<Digest>>,
) -> String {
    let hashes: Vec<_> = digests.iter().map(|(source, digest)| (source, &digest.hash)).collect();
    format!(
        "plimsoll-{:016x}",
        fingerprint((&config.variables, &config.environment, facts, hashes))
    )
}

/// What a client sends has a field manager by the time of admission, and what a webhook adds has none.
fn came_with_a_record(cx: &Context, workload: Cursor) -> Result<bool, Halt> {
    if !workload.get("metadata").get("annotations").get(hooks::RECORD).exists() {
        return Ok(false);
    }
    let managed: ManagedFields = cx.object()?;
    Ok(!managed.leaves_unowned(&["metadata", "annotations", hooks::RECORD]))
}

/// A stored workload that the hooks would change, or that has stopped following a variable. Only
/// paths and placeholders are named, as values may be secret.
pub fn hooks_are_current(cx: &Context) -> Outcome {
    let Verdict { mut findings, patch, .. } = refreshed(cx)?.verdict;
    if !patch.is_empty() {
        let message = format!("is not rendered with current values: {}", some_of(patch.paths()));
        findings.push(Finding::warn("", message));
    }
    let MetaOnly { metadata } = cx.object()?;
    for (place, text) in hooks::overridden(metadata.annotation(hooks::RECORD).unwrap_or_default()) {
        let names = some_of(hooks::placeholders(&text).map(|(_, name)| format!("${{{name}}}")));
        let message = format!(
            "{place} was set by hand, and no longer follows {names}; apply the manifest again, or to keep the value remove the annotation {}",
            hooks::RECORD
        );
        findings.push(Finding::warn("spec.template", message));
    }
    Ok(findings.into())
}

/// The watch is believed unless it lacks a source, or could roll the pods or take an edit back to
/// old variables. It may be lagging, behind a Secret made a moment ago or behind another replica.
fn digests(
    cx: &Context,
    annotations: &HookAnnotations,
    is_edit: bool,
) -> Result<BTreeMap<Source, Arc<Digest>>, Halt> {
    let mut digests = BTreeMap::new();
    let mut in_doubt = Vec::new();
    for source in annotations.sources() {
        let stored_hash = cx.stored.and_then(|stored| stored.annotation(&source.annotation()));
        let may_go_back = is_edit && annotations.variables.as_ref() == Some(source);
        match cx.snapshot.digest(source) {
            Some(digest) if !may_go_back && stored_hash.is_none_or(|hash| hash == digest.hash) => {
                digests.insert(source.clone(), digest.clone());
            }
            _ => in_doubt.push(source),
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
        let request = Request::create(DAEMON_SETS, &Key::new("csi", "controller"), &sent);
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
