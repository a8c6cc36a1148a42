//! Which objects go, and in what order.

use std::collections::BTreeSet;

use kube::api::DynamicObject;
use serde_json::{Value, json};

use crate::driver::duty::duties;
use crate::driver::object::{self, LiveExt, Part};
use crate::model::ObjectId;
use crate::model::json::{self, at, items, text};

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
/// That is the CSIDriver, each workload that is not [replaced](is_replaced), and the [`support`] of
/// the staying workloads. A surplus workload that must stay keeps everything but the classes with it.
pub fn still_needed(
    surplus: &[&DynamicObject],
    staying: &[&DynamicObject],
    is_rolled_out: impl Fn(&DynamicObject) -> bool,
) -> Vec<ObjectId> {
    let is_workload = |object: &&&DynamicObject| object.id().part().is_workload();
    // A node plugin may not get its host's ports before the one that it replaces has gone.
    let serves = |workload: &&DynamicObject| {
        workload.id().part() == Part::NodePlugin || is_rolled_out(workload)
    };
    let serving: Vec<_> = staying.iter().filter(is_workload).copied().filter(serves).collect();
    let keeps_a_workload =
        surplus.iter().filter(is_workload).any(|workload| !is_replaced(workload, &serving));
    let workloads = staying.iter().filter(is_workload);
    let needed: BTreeSet<_> =
        workloads.flat_map(|workload| support(workload, staying, surplus)).collect();
    let is_needed = |object: &&&DynamicObject| match object.id().part() {
        Part::Class => false,
        Part::Registration => true,
        Part::Controller | Part::NodePlugin => !is_replaced(object, &serving),
        _ => keeps_a_workload || needed.contains(&object.id()),
    };
    surplus.iter().filter(is_needed).map(|object| object.id()).collect()
}

/// Whether `others` have all the duties of `workload`, and a node plugin's on all of its nodes.
fn is_replaced(workload: &DynamicObject, others: &[&DynamicObject]) -> bool {
    let part = workload.id().part();
    let successors = others.iter().filter(|other| {
        other.id().part() == part && (part != Part::NodePlugin || covers_nodes(other, workload))
    });
    duties(&workload.data).is_subset(&successors.flat_map(|other| duties(&other.data)).collect())
}

/// Whether `new` is sure to run on every node that `old` does.
fn covers_nodes(new: &DynamicObject, old: &DynamicObject) -> bool {
    const AFFINITY: &str = "/affinity/nodeAffinity/requiredDuringSchedulingIgnoredDuringExecution";
    let [new, old] = [new, old].map(|workload| at(&workload.data, "/spec/template/spec"));
    let tolerated = items(new, "/tolerations");
    let tolerates_all = tolerated.contains(&json!({"operator": "Exists"}));
    json::entries(new, "/nodeSelector")
        .all(|(key, it)| at(old, "/nodeSelector").get(key) == Some(it))
        && [&Value::Null, at(old, AFFINITY)].contains(&at(new, AFFINITY))
        && (tolerates_all || items(old, "/tolerations").iter().all(|it| tolerated.contains(it)))
}

/// The account, the ConfigMaps and the Secrets of `workload`, and the account's rights.
///
/// An upgrade may rename a binding or take one away, so a `surplus` binding counts only if its account
/// is surplus too, or would be left with none.
pub fn support(
    workload: &DynamicObject,
    staying: &[&DynamicObject],
    surplus: &[&DynamicObject],
) -> BTreeSet<ObjectId> {
    let account = object::account(&workload.id(), &workload.data);
    let binds = |binding: &&&DynamicObject| object::subjects(binding).any(|id| id == account);
    let mut bindings: Vec<_> = staying.iter().filter(binds).collect();
    if bindings.is_empty() || surplus.iter().any(|object| object.id() == account) {
        bindings.extend(surplus.iter().filter(binds));
    }
    let mut needed = BTreeSet::new();
    for binding in bindings {
        needed.extend(object::bound_role(&binding.id(), &binding.data));
        needed.insert(binding.id());
    }
    add_sources(at(&workload.data, "/spec/template/spec"), &account.namespace, &mut needed);
    needed.insert(account);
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
