//! Who set which field, as `metadata.managedFields` records it.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::ManagedFieldsEntry;
use kube::ResourceExt;
use kube::api::DynamicObject;
use serde_json::{Map, Value, json};

use super::drift;

/// The field manager of every apply.
pub const MANAGER: &str = "plimsoll-driver";
const APPLY: &str = "Apply";

/// The steps to a field, as `fieldsV1` spells them.
pub type Path = Vec<String>;

fn is_ours(entry: &ManagedFieldsEntry) -> bool {
    entry.manager.as_deref() == Some(MANAGER) && entry.operation.as_deref() == Some(APPLY)
}

fn ours(entries: &[ManagedFieldsEntry]) -> Option<&Map<String, Value>> {
    entries.iter().find(|entry| is_ours(entry))?.fields_v1.as_ref()?.0.as_object()
}

/// Whether Plimsoll last applied `key` of the map at `pointer`.
pub fn is_applied(live: &DynamicObject, pointer: &str, key: &str) -> bool {
    let mut steps = pointer.split('/').skip(1).chain([key]);
    ours(live.managed_fields())
        .and_then(|set| steps.try_fold(set, |set, step| set.get(&format!("f:{step}"))?.as_object()))
        .is_some()
}

/// Makes Plimsoll the only owner of its fields.
///
/// Whoever made an adopted object still owns its fields alongside Plimsoll, and an apply removes
/// only a field that nobody else owns. Without this, what leaves the manifest would stay.
pub fn remove_co_owners(entries: &mut Vec<ManagedFieldsEntry>) {
    if let Some(ours) = ours(entries).cloned() {
        edit_others(entries, |theirs| subtract(theirs, &ours));
    }
}

/// Makes Plimsoll the only owner of the field at `path`, so that an apply without it removes it.
pub fn take_ownership(entries: &mut Vec<ManagedFieldsEntry>, api_version: &str, path: &[String]) {
    edit_others(entries, |theirs| remove(theirs, path));
    if !entries.iter().any(is_ours) {
        entries.push(ManagedFieldsEntry {
            manager: Some(MANAGER.to_owned()),
            operation: Some(APPLY.to_owned()),
            api_version: Some(api_version.to_owned()),
            fields_type: Some("FieldsV1".to_owned()),
            ..ManagedFieldsEntry::default()
        });
    }
    let set = path.iter().rev().fold(json!({}), |below, step| json!({step: below}));
    if let Some(entry) = entries.iter_mut().find(|entry| is_ours(entry)) {
        json_patch::merge(&mut entry.fields_v1.get_or_insert_default().0, &set);
    }
}

/// `applied`, the result of a dry run over `live`, without the fields that Plimsoll has let go of. They
/// are still there if others own them too, since a dry run cannot [`remove_co_owners`] first.
pub fn without_abandoned(live: &DynamicObject, mut applied: DynamicObject) -> DynamicObject {
    if let Some(before) = ours(live.managed_fields()) {
        let after = ours(applied.managed_fields()).cloned().unwrap_or_default();
        remove_abandoned(&mut applied.data, before, &after);
    }
    applied
}

fn remove_abandoned(value: &mut Value, before: &Map<String, Value>, after: &Map<String, Value>) {
    // Whether to keep the entry at `step`.
    let visit = |step: &str, entry: &mut Value| {
        let Some(Value::Object(before)) = before.get(step) else { return true };
        match after.get(step).and_then(Value::as_object) {
            Some(after) => remove_abandoned(entry, before, after),
            None if before.is_empty() || step.starts_with("k:") => return false,
            // Others may have entries of their own in this list or map.
            None => remove_abandoned(entry, before, &Map::new()),
        }
        true
    };
    match value {
        Value::Object(fields) => fields.retain(|name, field| visit(&format!("f:{name}"), field)),
        Value::Array(items) => items.retain_mut(|item| {
            let is_its_key = |step: &&String| {
                let key = step.strip_prefix("k:").and_then(|key| key.parse().ok());
                key.is_some_and(|key| drift::holds(item, &key))
            };
            before.keys().find(is_its_key).is_none_or(|step| visit(step, item))
        }),
        _ => {}
    }
}

/// Edits the other managers' sets of fields, and drops a manager that is left with none.
fn edit_others(entries: &mut Vec<ManagedFieldsEntry>, edit: impl Fn(&mut Map<String, Value>)) {
    entries.retain_mut(|entry| {
        if is_ours(entry) || entry.subresource.is_some() {
            return true;
        }
        entry.fields_v1.as_mut().and_then(|set| set.0.as_object_mut()).is_none_or(|theirs| {
            edit(theirs);
            !theirs.is_empty()
        })
    });
}

fn remove(set: &mut Map<String, Value>, path: &[String]) {
    let Some((step, rest)) = path.split_first() else { return set.clear() };
    if let Some(below) = set.get_mut(step).and_then(Value::as_object_mut) {
        remove(below, rest);
        if below.is_empty() {
            set.shift_remove(step);
        }
    }
}

fn subtract(theirs: &mut Map<String, Value>, ours: &Map<String, Value>) {
    theirs.retain(|step, below| {
        let (Some(below), Some(ours)) =
            (below.as_object_mut(), ours.get(step).and_then(Value::as_object))
        else {
            return true;
        };
        subtract(below, ours);
        // "." stands for the map or list entry itself, which alone would keep an empty one alive.
        below.keys().any(|step| step != ".")
    });
}
