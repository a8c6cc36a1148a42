//! A CRD that others have too is only ever widened.
//!
//! CRDs carry no version of their own, so what they offer stands for one. The API server discards a
//! field from every stored object once its schema lacks it.

use std::collections::BTreeMap;

use kube::api::DynamicObject;
use serde_json::{Value, json};

use super::{Ownership, whose};
use crate::driver::plan::{self, drift};
use crate::model::json::{self, at, items, text};

/// What a CRD offers, in words. A field comes with the values that it is limited to, if it is.
type Offers<'a> = BTreeMap<String, &'a [Value]>;

/// Why `manifest` must not be applied to `live`, if it must not.
pub fn objection(manifest: &Value, live: &DynamicObject, ownership: Ownership) -> Option<String> {
    let (wanted, present) = (offers(manifest), offers(&live.data));
    // The API server would refuse this, and that would hold back a revert of the whole driver.
    let mut stored = items(&live.data, "/status/storedVersions").iter().map(|it| text(it, ""));
    if let Some(version) = stored.find(|name| !wanted.contains_key(&format!("version {name}"))) {
        return Some(format!("it may have objects stored as {version}, which the asset lacks"));
    }
    // Kubernetes' own APIs, such as snapshots, serve every driver, whoever installed them.
    let is_communal = text(manifest, "/spec/group").ends_with(".k8s.io");
    if ownership == Ownership::Sole && !is_communal {
        return None;
    }
    if let Some(lost) = first_lacking(&wanted, &present) {
        return Some(format!("it is shared, and the asset lacks or limits its {lost}"));
    }
    if first_lacking(&present, &wanted).is_some() {
        return None;
    }
    if ownership == Ownership::Foreign {
        return Some(whose(live));
    }
    let is_repair = plan::was_applied(manifest, live) || drift::holds(&json!(live), manifest);
    (!is_repair).then(|| "it is shared, and the asset adds no version or field to it".to_owned())
}

/// The first thing that `other` offers, and `one` does not in full.
fn first_lacking<'a>(one: &Offers, other: &'a Offers) -> Option<&'a String> {
    let is_lacking = |(name, values): &(&String, &&[Value])| match one.get(*name) {
        None => true,
        Some([]) => false,
        Some(limit) => values.is_empty() || values.iter().any(|value| !limit.contains(value)),
    };
    other.iter().find(is_lacking).map(|(name, _)| name)
}

/// The versions, and the subresources and fields of each.
fn offers(crd: &Value) -> Offers<'_> {
    let mut found = Offers::new();
    for version in items(crd, "/spec/versions") {
        let name = text(version, "/name");
        found.insert(format!("version {name}"), &[]);
        if at(version, "/served") == true {
            found.insert(format!("version {name} as a served one"), &[]);
        }
        for (subresource, _) in json::entries(version, "/subresources") {
            found.insert(format!("{name} subresource {subresource}"), &[]);
        }
        add_fields(at(version, "/schema/openAPIV3Schema"), &format!("{name} field "), &mut found);
    }
    found
}

fn add_fields<'a>(schema: &'a Value, path: &str, found: &mut Offers<'a>) {
    if at(schema, "/x-kubernetes-preserve-unknown-fields") == true {
        found.insert(format!("{path}.*"), &[]);
    }
    let named =
        json::entries(schema, "/properties").map(|(name, it)| (format!("{path}.{name}"), it));
    let entries = ["items", "additionalProperties"].into_iter().filter_map(|key| schema.get(key));
    for (path, field) in named.chain(entries.map(|it| (format!("{path}[]"), it))) {
        add_fields(field, &path, found);
        found.insert(path, items(field, "/enum"));
    }
}
