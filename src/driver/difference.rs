//! How two versions of an object differ, in words that hold no credential.
//!
//! Any text in a manifest may be one: a variable, an argument, a class's parameter. So text is shown
//! only from fields that are known to hold none.

use std::collections::BTreeSet;

use kube::api::DynamicObject;
use serde_json::{Value, json};

use crate::model::json::{self, items};

const SHOWN_FIELDS: [&str; 14] = [
    "cpu",
    "fsGroupPolicy",
    "image",
    "imagePullPolicy",
    "maxSurge",
    "maxUnavailable",
    "memory",
    "mountPath",
    "priorityClassName",
    "provisioner",
    "reclaimPolicy",
    "serviceAccountName",
    "type",
    "volumeBindingMode",
];
const SHOWN_LISTS: [&str; 3] = ["rules", "subjects", "spec.template.spec.tolerations"];
/// Maps whose keys are the vendor's, and so may be spelt like one of [`SHOWN_FIELDS`].
const FREE_MAPS: [&str; 4] = ["annotations", "binaryData", "data", "parameters"];
/// The labels and annotations that Plimsoll and Kubernetes keep for themselves.
const BOOKKEEPING: [&str; 3] =
    ["plimsoll.dev/driver", "deployment.kubernetes.io/", "deprecated.daemonset."];

/// One line for each field that differs.
pub fn differences(before: &DynamicObject, after: &DynamicObject) -> Vec<String> {
    let mut lines = Vec::new();
    compare("", &content(before), &content(after), &mut lines);
    lines
}

fn content(object: &DynamicObject) -> Value {
    let mut content = object.data.clone();
    json::remove(&mut content, "", "status");
    for (field, entries) in
        [("labels", &object.metadata.labels), ("annotations", &object.metadata.annotations)]
    {
        let mut entries = entries.clone().unwrap_or_default();
        entries.retain(|key, _| !BOOKKEEPING.iter().any(|prefix| key.starts_with(prefix)));
        json::set(&mut content, "/metadata", field, json!(entries));
    }
    content
}

fn compare(path: &str, before: &Value, after: &Value, lines: &mut Vec<String>) {
    match (before, after) {
        _ if before == after => {}
        (Value::Object(old), Value::Object(new)) => {
            for key in old.keys().chain(new.keys()).collect::<BTreeSet<_>>() {
                let path = if path.is_empty() { key.clone() } else { format!("{path}.{key}") };
                compare(&path, &before[key], &after[key], lines);
            }
        }
        (Value::Array(old), Value::Array(new)) => {
            let earlier = lines.len();
            compare_lists(path, old, new, lines);
            if lines.len() == earlier {
                lines.push(format!("{path}: reordered"));
            }
        }
        (Value::Null, _) | (_, Value::Null) if before.is_array() || after.is_array() => {
            compare_lists(path, items(before, ""), items(after, ""), lines);
        }
        _ => lines.push(match (shown(path, before), shown(path, after)) {
            (Some(old), Some(new)) => format!("{path}: {old} -> {new}"),
            _ if before.is_null() => format!("{path}: added"),
            _ if after.is_null() => format!("{path}: removed"),
            _ => format!("{path}: changed"),
        }),
    }
}

fn compare_lists(path: &str, old: &[Value], new: &[Value], lines: &mut Vec<String>) {
    fn named<'a>(list: &'a [Value], name: &str) -> &'a Value {
        list.iter().find(|item| json::text(item, "/name") == name).unwrap_or(&Value::Null)
    }
    let names = old.iter().chain(new).map(|item| json::entry(item, "", "name"));
    match names.collect::<Option<BTreeSet<&str>>>() {
        Some(names) if !SHOWN_LISTS.contains(&path) => {
            for name in names {
                compare(&format!("{path}[{name}]"), named(old, name), named(new, name), lines);
            }
        }
        _ => {
            let only = |these: &[Value], others: &[Value]| -> BTreeSet<String> {
                let only = these.iter().filter(|item| !others.contains(item));
                only.map(|item| shown_item(path, item)).collect()
            };
            let (lost, gained) = (only(old, new), only(new, old));
            for (verb, items) in [
                ("changes", &lost & &gained),
                ("loses", &lost - &gained),
                ("gains", &gained - &lost),
            ] {
                lines.extend(items.iter().map(|item| format!("{path}: {verb} {item}")));
            }
        }
    }
}

fn shown(path: &str, value: &Value) -> Option<String> {
    let is_harmless = path.rsplit('.').next().is_some_and(|field| SHOWN_FIELDS.contains(&field))
        && !path.split('.').any(|field| FREE_MAPS.contains(&field));
    match value {
        Value::Null => Some("none".to_owned()),
        Value::Bool(_) | Value::Number(_) => Some(value.to_string()),
        Value::String(text) if is_harmless => Some(text.clone()),
        _ => None,
    }
}

/// Of an argument, only the name of the flag.
fn shown_item(path: &str, item: &Value) -> String {
    if SHOWN_LISTS.contains(&path) {
        return item.to_string();
    }
    let word = item.as_str().unwrap_or_default();
    let flag = match word.split_once('=') {
        Some((flag, _)) => flag,
        // After one dash, a value may follow with nothing between.
        None if word.starts_with("--") => word,
        None => "",
    };
    let is_flag = flag.starts_with('-') && flag.chars().all(|c| c.is_ascii_lowercase() || c == '-');
    if is_flag { flag } else { "an entry" }.to_owned()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::driver::object::stored;

    #[test]
    fn images_numbers_and_flags_are_shown_and_other_text_is_not() {
        let object = |version: u32, more: &[&str]| {
            let secret = format!("hunter{version}");
            let args = [&[format!("--token={secret}").as_str(), &secret], more].concat().join(" ");
            let container = json!({
                "name": "c",
                "image": format!("a:{version}"),
                "args": args.split(' ').collect::<Value>(),
                "env": [{"name": "KEY", "value": secret}],
            });
            stored(&json!({
                "metadata": {"annotations": {"plimsoll.dev/driver-digest": secret, "a.type": secret}},
                "data": {"image": secret},
                "spec": {"replicas": version, "containers": [container]},
                "status": {"replicas": version},
            }))
        };
        assert_eq!(
            differences(&object(1, &[]), &object(2, &["--leader-election"])),
            [
                "data.image: changed",
                "metadata.annotations.a.type: changed",
                "spec.containers[c].args: changes --token",
                "spec.containers[c].args: changes an entry",
                "spec.containers[c].args: gains --leader-election",
                "spec.containers[c].env[KEY].value: changed",
                "spec.containers[c].image: a:1 -> a:2",
                "spec.replicas: 1 -> 2",
            ]
        );
    }
}
