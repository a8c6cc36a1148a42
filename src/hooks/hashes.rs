//! Puts the hashes of ConfigMaps and Secrets on the pod template, so that a change rolls the pods.

use super::digest::ANNOTATION_PREFIX;
use super::draft::{Draft, Entries};
use super::record::Record;
use super::{Inputs, Source, ca_bundle};

pub fn render(draft: &mut Draft, before: &Record, inputs: &Inputs) {
    let recorded =
        before.hashes.keys().filter(|annotation| annotation.starts_with(ANNOTATION_PREFIX));
    let mut entries: Entries = recorded.map(|annotation| (annotation.clone(), None)).collect();

    for source in inputs.annotations.roll_on.iter().chain(ca_bundle::source(draft, inputs)) {
        let current = inputs.digests.get(source).map(|digest| digest.hash.clone());
        let Some(hash) = current.or_else(|| last(draft, source, inputs)) else { continue };
        let annotation = source.annotation();
        if before.hashes.get(&annotation).is_some_and(|recorded| *recorded != hash) {
            draft.refreshed.insert(source.to_string());
        }
        draft.record.hashes.insert(annotation.clone(), hash.clone());
        entries.insert(annotation, Some(hash));
    }
    for source in inputs
        .annotations
        .sources()
        .into_iter()
        .filter(|source| !inputs.digests.contains_key(source))
    {
        draft.warn(
            "metadata.annotations",
            format!("{source} does not exist; the workload will follow it once it does"),
        );
    }

    draft.annotations.extend(entries.clone());
    draft.edit_map(draft.template(), &["metadata", "annotations"], entries);
}

/// The hash that a source had when it was last seen. A replace sends none, so ask the stored object.
pub fn last(draft: &Draft, source: &Source, inputs: &Inputs) -> Option<String> {
    let annotation = source.annotation();
    let stored = inputs.stored.and_then(|stored| stored.annotation(&annotation));
    stored
        .or_else(|| draft.template().get("metadata").get("annotations").get(&annotation).text())
        .map(str::to_owned)
}
