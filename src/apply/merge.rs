//! The three-way merge of `kubectl apply`: the manifest's fields are set, those that have left it
//! since the last apply are deleted, and all others stay.

use std::collections::{HashMap, VecDeque};

use serde_json::{Map, Value};

use super::compare::{covers, is_zero};
use super::{SERVER_METADATA, Stored};
use crate::model::json::{self, ANNOTATIONS, at};
use crate::model::meta::LAST_APPLIED;
use crate::model::resource::group_of;

/// One place in the three objects. What is absent is null.
#[derive(Clone, Copy)]
struct Versions<'a> {
    stored: &'a Value,
    last: &'a Value,
    wanted: &'a Value,
}

/// Kubernetes' own kinds get a strategic merge patch. Custom resources get a JSON merge patch, in
/// which every list is replaced whole.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Strategy {
    Strategic,
    Json,
}

/// The object that the API server would be asked to store.
pub fn merge(stored: &Stored, manifest: &Value) -> Value {
    let mut wanted = manifest.clone();
    // kubectl always sends its own annotation, so it never deletes the whole map.
    json::set(&mut wanted, ANNOTATIONS, LAST_APPLIED, Value::Null);
    let group = group_of(json::text(manifest, "/apiVersion"));
    let is_built_in = !group.contains('.') || group.ends_with(".k8s.io");
    let strategy = if is_built_in { Strategy::Strategic } else { Strategy::Json };
    let versions = Versions { stored: &stored.object, last: &stored.last_applied, wanted: &wanted };
    let mut merged = strategy.map(versions, "");

    let metadata = SERVER_METADATA.into_iter().chain(["namespace"]).map(|key| ("/metadata", key));
    for (parent, key) in metadata.chain([("", "status")]) {
        match at(&stored.object, parent).get(key) {
            Some(kept) => json::set(&mut merged, parent, key, kept.clone()),
            None => drop(json::remove(&mut merged, parent, key)),
        }
    }
    merged
}

impl Versions<'_> {
    fn field(self, key: &str) -> Self {
        let field = |value| json::field(value, key);
        Self { stored: field(self.stored), last: field(self.last), wanted: field(self.wanted) }
    }

    /// Whether the manifest is as it was, and what is stored is what the API server made of it:
    /// that fills in defaults, and drops zero values.
    fn is_settled(self) -> bool {
        self.last == self.wanted && covers(self.stored, self.wanted)
    }
}

impl Strategy {
    /// `name` is the key of the map, or of the list that it is in.
    fn map(self, versions: Versions, name: &str) -> Value {
        let Versions { stored, last, wanted } = versions;
        let mut merged = stored.as_object().cloned().unwrap_or_default();
        // These are unions: to name one member is to drop the others.
        let is_union = self == Self::Strategic
            && matches!(name, "strategy" | "volumes" | "resourceClaims")
            && !is_zero(wanted);
        merged.retain(|key, _| match wanted.get(key) {
            Some(value) => !value.is_null(),
            None => !is_union && last.get(key).is_none(),
        });
        for (key, value) in wanted.as_object().into_iter().flat_map(Map::iter) {
            let field = versions.field(key);
            let was_dropped = field.stored.is_null() && is_zero(value) && field.last == value;
            if !value.is_null() && !was_dropped {
                merged.insert(key.clone(), self.value(field, name, key));
            }
        }
        merged.into()
    }

    fn value(self, versions: Versions, parent: &str, name: &str) -> Value {
        match (versions.wanted, merge_key(parent, name)) {
            (Value::Object(_), _) => self.map(versions, name),
            (Value::Array(_), Some(key)) if self == Self::Strategic => {
                self.list(versions, name, key)
            }
            (Value::Array(_), _) if versions.is_settled() => versions.stored.clone(),
            (wanted, _) => wanted.clone(),
        }
    }

    /// The manifest's items in its order. One that another client added keeps its place among those
    /// that were there.
    fn list(self, versions: Versions, name: &str, key: &str) -> Value {
        let [stored, last, wanted] =
            [versions.stored, versions.last, versions.wanted].map(|list| json::items(list, ""));
        let identity = |item: &Value| item.get(key).unwrap_or(item).to_string();
        // A key can repeat, as that of one port for both TCP and UDP does.
        let positions = |items: &[Value]| {
            let mut positions = HashMap::<String, VecDeque<usize>>::new();
            for (position, item) in items.iter().enumerate() {
                positions.entry(identity(item)).or_default().push_back(position);
            }
            positions
        };
        let (mut in_stored, mut in_last) = (positions(stored), positions(last));

        let mut own = Vec::new();
        for wanted in wanted {
            let [position, earlier] = [&mut in_stored, &mut in_last]
                .map(|positions| positions.get_mut(&identity(wanted))?.pop_front());
            let [stored, last] = [(stored, position), (last, earlier)].map(|(items, position)| {
                position.and_then(|at| items.get(at)).unwrap_or(&Value::Null)
            });
            let versions = Versions { stored, last, wanted };
            own.push((
                position,
                if wanted.is_object() { self.map(versions, name) } else { wanted.clone() },
            ));
        }

        let others = in_stored.into_iter().filter(|(identity, _)| !in_last.contains_key(identity));
        let mut others: Vec<usize> = others.flat_map(|(_, positions)| positions).collect();
        others.sort_unstable();
        let mut others = others.into_iter().peekable();
        let mut merged = Vec::new();
        for (position, item) in own {
            while let Some(other) = others.next_if(|other| position.is_some_and(|own| *other < own))
            {
                merged.extend(stored.get(other).cloned());
            }
            merged.push(item);
        }
        merged.extend(others.filter_map(|other| stored.get(other).cloned()));
        merged.into()
    }
}

/// The field by which the items of a list are matched, from the API server's
/// `x-kubernetes-patch-merge-key`. It is empty for a list of strings.
fn merge_key(parent: &str, list: &str) -> Option<&'static str> {
    Some(match (parent, list) {
        ("metadata", "finalizers") => "",
        ("metadata", "ownerReferences") => "uid",
        ("spec", "ports") => "port",
        ("spec", "hostAliases") => "ip",
        ("spec", "topologySpreadConstraints") => "topologyKey",
        ("containers" | "initContainers", "ports") => "containerPort",
        (_, "volumeMounts") => "mountPath",
        (_, "volumeDevices") => "devicePath",
        ("", "secrets" | "webhooks")
        | (
            "spec",
            "imagePullSecrets" | "resourceClaims" | "schedulingGates" | "variables" | "volumes",
        )
        | (_, "containers" | "initContainers" | "env" | "matchConditions") => "name",
        _ => return None,
    })
}
