//! The workload hooks: what OpenShift's CSI operators do to a workload, as a patch.
//!
//! Each hook compares what the workload has with what it should have, and emits only the
//! difference. The [`record`] tells it which parts are its own, so it can update or take back what
//! it added and leave alone what the user wrote. The results equal those of openshift/library-go,
//! so taking over a driver restarts nothing.

mod annotations;
mod ca_bundle;
mod digest;
mod draft;
mod facts;
mod hashes;
mod originals;
mod placeholders;
mod proxy;
mod record;
mod stored;
#[cfg(test)]
mod tests;
mod tls;
mod topology;
mod unrender;
mod variables;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

pub use self::annotations::{
    CA_BUNDLE, HookAnnotations, LABEL, LABEL_SELECTOR, REPLICAS, ROLL_ON_CONFIG_MAPS,
    ROLL_ON_SECRETS, is_hooked,
};
pub use self::digest::{ANNOTATION_PREFIX, Digest, Source, SourceKind, fnv1};
use self::draft::Draft;
pub use self::facts::{ClusterInfo, Facts, ROLE_LABELS};
use self::originals::Originals;
pub use self::record::ANNOTATION as RECORD;
use self::record::Record;
pub use self::stored::Stored;
pub use self::tls::TlsSettings;
pub use self::unrender::unrendered;
pub use self::variables::{MAX_GROWTH, Variables, is_expected, placeholders};
use crate::model::finding::{Finding, annotation_field};
use crate::model::meta::Meta;
use crate::model::patch::Patch;
use crate::model::text::some_of;
use crate::model::tree::Cursor;

/// Everything that a rendering depends on, besides the workload.
pub struct Inputs<'a> {
    pub annotations: &'a HookAnnotations<'a>,
    pub facts: &'a Facts<'a>,
    pub variables: &'a Variables<'a>,
    /// Those of [`HookAnnotations::sources`] that exist.
    pub digests: &'a BTreeMap<Source, Arc<Digest>>,
    /// The metadata of the workload as it is stored.
    pub stored: Option<&'a Meta>,
    pub origin: Origin<'a>,
}

/// Where the workload, and any record on it, comes from.
pub enum Origin<'a> {
    /// It is new. A record on it is from an earlier call for this same request.
    New,
    /// Its record came with it, as on a copy of another workload.
    Copy,
    Update(&'a Stored<'a>),
}

impl<'a> Inputs<'a> {
    fn update_of(&self) -> Option<&'a Stored<'a>> {
        match self.origin {
            Origin::Update(stored) => Some(stored),
            Origin::New | Origin::Copy => None,
        }
    }

    /// The stored workload, if its values are to be kept.
    fn kept(&self) -> Option<&'a Stored<'a>> {
        self.update_of().filter(|stored| stored.kept.is_some())
    }
}

/// A workload past one of the hooks' limits.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct TooLarge(String);

pub fn render(workload: Cursor, inputs: &Inputs) -> Result<(Patch, Vec<Finding>), TooLarge> {
    let mut draft = Draft::new(workload);
    if !draft.pod().is_map() {
        return Ok((draft.patch, draft.findings));
    }
    let (recorded, stored) = (stored::recorded(workload), inputs.update_of());
    let sent = recorded.and_then(Record::parse);
    if recorded.is_some()
        && sent.is_none()
        && stored.is_none_or(|stored| stored.record == Record::default())
    {
        draft.warn(
            annotation_field(RECORD),
            "cannot be read; apply the original manifest again to have its placeholders tracked",
        );
    }
    let sent = sent.unwrap_or_default();
    let completed = stored.map(|stored| sent.completed_by(&stored.record));
    let before = completed.as_ref().unwrap_or(&sent);

    // Placeholders go first: they patch by position, and the others add to and remove from lists.
    let originals = Originals::of(draft.template(), &sent, &inputs.origin);
    placeholders::render(&mut draft, before, &originals, inputs)?;
    topology::render(&mut draft, before, inputs);
    proxy::render(&mut draft, before, inputs);
    ca_bundle::render(&mut draft, before, inputs);
    hashes::render(&mut draft, before, inputs);

    if let Some(stored) = stored {
        if draft.changes_template() && stored.is_left_alone_by(workload, inputs.annotations) {
            return Ok(draft.abandon(stored.recorded()));
        }
        let is_rollback = ![&Record::default(), &stored.record].contains(&&sent);
        if is_rollback && !draft.refreshed.is_empty() {
            let message = format!(
                "a rollback reverts no hook value; to go back, change {}",
                some_of(&draft.refreshed)
            );
            draft.warn("spec.template", message);
        }
    }
    draft.finish(&sent)
}

/// The place of each string that was set by hand, with the text that the hooks had rendered there.
pub fn overridden(record: &str) -> BTreeMap<String, String> {
    Record::parse(record).unwrap_or_default().overridden
}

/// The placeholders that a workload's manifest holds, by its record.
pub fn recorded_placeholders(record: &str) -> BTreeSet<String> {
    let texts = Record::parse(record).unwrap_or_default().text;
    let names = texts.iter().flat_map(|text| placeholders(&text.was));
    names.map(|(_, name)| format!("${{{name}}}")).collect()
}
