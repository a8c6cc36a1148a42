//! The workload hooks: what OpenShift's CSI operators do to a Deployment or DaemonSet, as a patch.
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
mod placeholders;
mod proxy;
mod record;
#[cfg(test)]
mod tests;
mod tls;
mod topology;
mod variables;

use std::collections::BTreeMap;
use std::sync::Arc;

pub use self::annotations::{
    CA_BUNDLE, HookAnnotations, LABEL, LABEL_SELECTOR, REPLICAS, ROLL_ON_CONFIG_MAPS,
    ROLL_ON_SECRETS, is_hooked,
};
pub use self::digest::{Digest, Source, SourceKind, fnv1};
use self::draft::Draft;
pub use self::facts::{ClusterInfo, Facts};
pub use self::record::ANNOTATION as RECORD;
use self::record::Record;
pub use self::tls::TlsSettings;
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
    /// The workload as it is stored, on an update.
    pub stored: Option<&'a Meta>,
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
    let recorded = workload.get("metadata").get("annotations").get(RECORD).text();
    let before = recorded.map_or(Some(Record::default()), Record::parse).unwrap_or_else(|| {
        draft.warn(
            annotation_field(RECORD),
            "cannot be read; apply the original manifest again to have its placeholders tracked",
        );
        Record::default()
    });

    // Placeholders go first: they patch by position, and the others add to and remove from lists.
    placeholders::render(&mut draft, &before, inputs)?;
    topology::render(&mut draft, &before, inputs);
    proxy::render(&mut draft, &before, inputs);
    ca_bundle::render(&mut draft, &before, inputs);
    hashes::render(&mut draft, &before, inputs);

    let stored_record = inputs.stored.and_then(|stored| stored.annotation(RECORD));
    let is_rollback = recorded.zip(stored_record).is_some_and(|(sent, stored)| sent != stored);
    if is_rollback && !draft.refreshed.is_empty() {
        let message = format!(
            "a rollback reverts no hook value; to go back, change {}",
            some_of(&draft.refreshed)
        );
        draft.warn("spec.template", message);
    }
    draft.finish(&before)
}
