//! A rendering in progress: the workload as sent, and what the hooks have decided so far.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Map, Value};

use super::TooLarge;
use super::record::{ANNOTATION, Record};
use crate::model::finding::{Finding, annotation_field};
use crate::model::nearest;
use crate::model::patch::Patch;
use crate::model::text::some_of;
use crate::model::tree::Cursor;

/// Half of what the API server allows for all of an object's annotations.
const MAX_RECORD_BYTES: usize = 128 << 10;

/// Keys of a map to set, or with `None` to remove.
pub type Entries = BTreeMap<String, Option<String>>;

pub struct Draft<'t> {
    pub workload: Cursor<'t>,
    pub patch: Patch,
    pub findings: Vec<Finding>,
    pub record: Record,
    /// The new text of each string that the patch replaces, by [`Cursor::id`].
    pub replaced: BTreeMap<usize, String>,
    /// For the workload's own annotations, which several hooks set and one step creates.
    pub annotations: Entries,
    /// The inputs whose earlier values this rendering overwrites.
    pub refreshed: BTreeSet<String>,
}

impl<'t> Draft<'t> {
    pub fn new(workload: Cursor<'t>) -> Self {
        Self {
            workload,
            patch: Patch::default(),
            findings: Vec::new(),
            record: Record::default(),
            replaced: BTreeMap::new(),
            annotations: Entries::new(),
            refreshed: BTreeSet::new(),
        }
    }

    pub fn template(&self) -> Cursor<'t> {
        self.workload.get("spec").get("template")
    }

    pub fn pod(&self) -> Cursor<'t> {
        self.template().get("spec")
    }

    /// A string as it will be once its placeholders are replaced.
    pub fn text(&self, at: Cursor<'t>) -> Option<&str> {
        self.replaced.get(&at.id()).map(String::as_str).or(at.text())
    }

    /// Every container, init containers included, with its name.
    pub fn containers(&self) -> Vec<(String, Cursor<'t>)> {
        let containers = ["initContainers", "containers"]
            .into_iter()
            .flat_map(|list| self.pod().get(list).items());
        containers
            .filter_map(|container| Some((self.text(container.get("name"))?.to_owned(), container)))
            .collect()
    }

    pub fn warn(&mut self, field: impl Into<String>, message: impl Into<String>) {
        self.findings.push(Finding::warn(field, message));
    }

    pub fn warn_of_missing_containers(
        &mut self,
        annotation: &str,
        named: &BTreeSet<&str>,
        containers: &[(String, Cursor)],
    ) {
        let present: BTreeSet<&str> = containers.iter().map(|(name, _)| name.as_str()).collect();
        if let Some(first) = named.difference(&present).next() {
            let missing = some_of(named.difference(&present).map(|name| format!("{name:?}")));
            let hint = nearest::hint(first, present.iter().copied());
            self.warn(
                annotation_field(annotation),
                format!("there is no container {missing}{hint}"),
            );
        }
    }

    /// Takes items out of one list. They must be in their order there.
    pub fn remove_items(&mut self, items: &[Cursor]) {
        for item in items.iter().rev() {
            self.patch.remove(item.pointer());
        }
    }

    /// Appends to the list `key` of `parent`, creating the list if need be.
    pub fn append(&mut self, parent: Cursor, key: &str, items: Vec<Value>) {
        if items.is_empty() {
            return;
        }
        let list = parent.pointer().key(key);
        if parent.get(key).is_list() {
            for item in items {
                self.patch.add(list.clone().key("-"), item);
            }
        } else {
            self.patch.add(list, items);
        }
    }

    /// Edits the map of strings at `path` below `parent`, creating what is missing of the path.
    pub fn edit_map(&mut self, parent: Cursor, path: &[&str], entries: Entries) {
        match path.split_first() {
            Some((key, rest)) if parent.get(key).is_map() => {
                self.edit_map(parent.get(key), rest, entries);
            }
            Some((key, rest)) => {
                let map: Map<_, _> = entries
                    .into_iter()
                    .filter_map(|(key, value)| Some((key, value?.into())))
                    .collect();
                if !map.is_empty() {
                    let nested = rest
                        .iter()
                        .rfold(Value::from(map), |inner, key| Value::from_iter([(*key, inner)]));
                    self.patch.add(parent.pointer().key(key), nested);
                }
            }
            None => {
                for (key, wanted) in entries {
                    let current = parent.get(&key);
                    match wanted {
                        Some(value) if current.text() != Some(&value) => {
                            self.patch.add(parent.pointer().key(&key), value);
                        }
                        None if current.exists() => self.patch.remove(current.pointer()),
                        _ => {}
                    }
                }
            }
        }
    }

    pub fn changes_template(&self) -> bool {
        self.patch.paths().any(|path| path.starts_with("/spec/template/"))
    }

    /// Gives up the changes, and only puts back the stored record.
    pub fn abandon(mut self, record: Option<&str>) -> (Patch, Vec<Finding>) {
        self.patch = Patch::default();
        let entries = [(ANNOTATION.to_owned(), record.map(str::to_owned))];
        self.edit_map(self.workload, &["metadata", "annotations"], entries.into());
        (self.patch, self.findings)
    }

    /// Writes the record, unless it says what it said `before`: any change of a Deployment's
    /// annotations raises its generation.
    pub fn finish(mut self, before: &Record) -> Result<(Patch, Vec<Finding>), TooLarge> {
        if self.record == Record::default() {
            self.annotations.insert(ANNOTATION.to_owned(), None);
        } else if self.record != *before {
            let record = serde_json::to_string(&self.record)
                .ok()
                .filter(|record| record.len() <= MAX_RECORD_BYTES);
            let record = record.ok_or_else(|| {
                TooLarge(format!(
                    "the strings with placeholders exceed {} KiB; move long scripts to a ConfigMap",
                    MAX_RECORD_BYTES >> 10
                ))
            })?;
            self.annotations.insert(ANNOTATION.to_owned(), Some(record));
        }
        let annotations = std::mem::take(&mut self.annotations);
        self.edit_map(self.workload, &["metadata", "annotations"], annotations);
        Ok((self.patch, self.findings))
    }
}
