//! Which objects go, and in what order.

use std::collections::BTreeSet;

use kube::api::DynamicObject;
use serde_json::Value;

use crate::driver::json::{self, at, items, text};
use crate::driver::object::{self, LiveExt, Part};
use crate::model::ObjectId;

/// Those of `owned` that are no longer `wanted`, in the order to delete them: classes, so that no
/// new volume is asked for, then workloads, then what the workloads needed.
pub fn surplus(
    owned: &BTreeSet<ObjectId>,
    wanted: &[ObjectId],
    waiting: &[ObjectId],
) -> Vec<ObjectId> {
    let wanted: BTreeSet<_> = wanted.iter().map(ObjectId::identity).collect();
    let is_surplus = |id: &&ObjectId| {
        id.part() != Part::Retained && !wanted.contains(&id.identity()) && !is_awaited(id, waiting)
    };
    let mut surplus: Vec<ObjectId> = owned.iter().filter(is_surplus).cloned().collect();
    surplus.sort_by_key(|id| std::cmp::Reverse(id.part()));
    surplus
}

/// Whether a manifest that is `waiting` for its kind may be a later version of `id`, or a misspelt
/// one. Without the kind its scope is unknown, so its namespace does not count.
pub fn is_awaited(id: &ObjectId, waiting: &[ObjectId]) -> bool {
    let (group, kind, _, name) = id.identity();
    waiting.iter().map(ObjectId::identity).any(|(other_group, other_kind, _, other_name)| {
        other_name == name && (other_group == group || other_kind.eq_ignore_ascii_case(kind))
    })
}

/// Those of `surplus` that must stay while the driver has volumes, given what is `staying`.
///
/// That is the CSIDriver, the last controller, the last node plugin, and what the staying workloads
/// [need](needs). A surplus workload that must stay keeps everything but the classes with it.
pub fn still_needed<'a>(
    surplus: &[ObjectId],
    staying: &[ObjectId],
    live: impl Fn(&ObjectId) -> Option<&'a DynamicObject>,
) -> Vec<ObjectId> {
    let is_last = |id: &ObjectId| {
        id.part().is_workload() && staying.iter().all(|other| other.part() != id.part())
    };
    let keeps_a_workload = surplus.iter().any(is_last);
    let needed = needs(surplus, staying, live);
    let is_needed = |id: &&ObjectId| match id.part() {
        Part::Class => false,
        Part::Registration => true,
        Part::Controller | Part::NodePlugin => is_last(id),
        _ => keeps_a_workload || needed.contains(id),
    };
    surplus.iter().filter(is_needed).cloned().collect()
}

/// The staying workloads' accounts, ConfigMaps and Secrets, and the accounts' rights.
///
/// An upgrade may rename a binding or take one away, so a surplus binding counts only if its account
/// is surplus too, or would be left with none.
fn needs<'a>(
    surplus: &[ObjectId],
    staying: &[ObjectId],
    live: impl Fn(&ObjectId) -> Option<&'a DynamicObject>,
) -> BTreeSet<ObjectId> {
    let mut needed = BTreeSet::new();
    for workload in staying.iter().filter(|id| id.part().is_workload()).filter_map(&live) {
        let account = object::account(&workload.id(), &workload.data);
        let bindings = |ids: &[ObjectId]| -> Vec<&DynamicObject> {
            let binds =
                |binding: &&DynamicObject| object::subjects(binding).any(|id| id == account);
            ids.iter().filter_map(&live).filter(binds).collect()
        };
        let mut kept = bindings(staying);
        if kept.is_empty() || surplus.contains(&account) {
            kept.extend(bindings(surplus));
        }
        for binding in kept {
            needed.extend(object::bound_role(&binding.id(), &binding.data));
            needed.insert(binding.id());
        }
        add_sources(at(&workload.data, "/spec/template/spec"), &account.namespace, &mut needed);
        needed.insert(account);
    }
    needed
}

/// Adds the ConfigMaps and Secrets that a part of a pod's spec mounts or reads.
fn add_sources(part: &Value, namespace: &str, found: &mut BTreeSet<ObjectId>) {
    for item in items(part, "") {
        add_sources(item, namespace, found);
    }
    for (field, value) in json::entries(part, "") {
        let kind = match field.as_str() {
            "configMap" | "configMapRef" | "configMapKeyRef" => "ConfigMap",
            "secret" | "secretRef" | "secretKeyRef" => "Secret",
            _ => {
                add_sources(value, namespace, found);
                continue;
            }
        };
        let name = json::entry(value, "", "secretName").unwrap_or(text(value, "/name"));
        found.insert(ObjectId::new("v1", kind, namespace, name));
    }
}
