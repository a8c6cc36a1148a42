//! The workload as it is stored, which an update is rendered against.
//!
//! Replicas learn of a new configuration or fact at different times, and none can tell whether it is
//! ahead or behind. So an update keeps the values that the stored workload was rendered with, and
//! only the leader moves them on.

use super::record::{ANNOTATION, Record};
use super::{HookAnnotations, is_hooked};
use crate::model::tree::Cursor;

pub struct Stored<'t> {
    workload: Cursor<'t>,
    pub(super) record: Record,
    /// What it asked for, if its values are to be kept.
    pub(super) kept: Option<HookAnnotations<'t>>,
}

impl<'t> Stored<'t> {
    /// For an update that gets today's values.
    pub fn to_refresh(workload: Cursor<'t>) -> Self {
        let record = recorded(workload).and_then(Record::parse).unwrap_or_default();
        Self { workload, record, kept: None }
    }

    /// For any other. A workload that is only now opting in has no values to keep.
    pub fn to_keep(workload: Cursor<'t>, namespace: &str, has_replicas: bool) -> Self {
        let annotations = HookAnnotations::read(workload, namespace, has_replicas);
        Self {
            kept: if is_hooked(workload) { annotations.ok() } else { None },
            ..Self::to_refresh(workload)
        }
    }

    pub(super) fn template(&self) -> Cursor<'t> {
        self.workload.get("spec").get("template")
    }

    pub(super) fn recorded(&self) -> Option<&'t str> {
        recorded(self.workload)
    }

    /// Whether an update leaves the pod template, and the hooks that it asks for, as they are.
    pub fn is_left_alone_by(&self, workload: Cursor, annotations: &HookAnnotations) -> bool {
        self.kept.as_ref().is_some_and(|kept| kept.asks_the_same_as(annotations))
            && self.template().holds_the_same_as(workload.get("spec").get("template"))
    }
}

pub(super) fn recorded(workload: Cursor<'_>) -> Option<&str> {
    workload.get("metadata").get("annotations").get(ANNOTATION).text()
}
