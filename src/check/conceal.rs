//! Takes out of an object all text that could be a credential, and puts back what a manifest has too.
//!
//! Free text, such as a variable's value, becomes a fingerprint, by which an edit shows. It has only
//! 12 bits, so that it cannot confirm a guess at a password: one in 4,096 of all texts has the same.

use std::collections::HashSet;

use serde_json::Value;
use sha2::{Digest, Sha256};

use crate::driver::plan::class::AMENDED;
use crate::hooks;
use crate::model::json;
use crate::model::meta::LAST_APPLIED;

const HIDDEN: &str = "(hidden)";
/// How a fingerprint starts.
const STAND_IN: &str = "(hidden ";
/// The fields whose strings no schema constrains.
const FREE_TEXT: [&str; 16] = [
    "annotations",
    "args",
    "binaryData",
    "command",
    "data",
    "env",
    "gitRepo",
    "httpHeaders",
    "installerEnv",
    "mountOptions",
    "options",
    "parameters",
    "path",
    "storageClassParameters",
    "variables",
    "volumeAttributes",
];
/// How the keys start, of those annotations and class parameters that rules read.
const READ_BY_RULES: [&str; 16] = [
    "config.openshift.io/inject-",
    "csi.storage.k8s.io/",
    "fstype",
    "hive.openshift.io/",
    "plimsoll.dev/",
    "poolname",
    "pv.kubernetes.io/",
    "storageclass.beta.kubernetes.io/",
    "storageclass.kubernetes.io/",
    "thinprovision",
    "topolvm.cybozu.com/",
    "topolvm.io/",
    "vgpattern",
    "volgroup",
    "volume.beta.kubernetes.io/",
    "volume.kubernetes.io/",
];
const CREDENTIAL_WORDS: [&str; 9] =
    ["auth", "cred", "dsn", "externalid", "key", "pass", "pw", "secret", "token"];

#[derive(Clone, Copy, PartialEq, Eq)]
enum Text {
    Typed,
    Free,
}

/// Given a string's name, text and kind, what is to replace it.
type Replace<'a> = &'a dyn Fn(&str, &str, Text) -> Option<String>;

pub fn conceal(value: &mut Value) {
    let replace =
        |name: &str, text: &str, kind| is_private(name, text, kind).then(|| fingerprint(text));
    conceal_within(value, "", Text::Typed, &replace);
}

/// Hides the likely credentials that an update has from the stored object and not from its manifest.
pub fn hide_inherited(merged: &mut Value, stored: &Value, manifest: &Value) {
    let (stored, written) = (strings(stored), strings(manifest));
    let hide = |name: &str, text: &str, kind| {
        let is_inherited = stored.contains(text) && !written.contains(text);
        let is_hash = name == hooks::RECORD || name.starts_with(hooks::ANNOTATION_PREFIX);
        if !is_inherited || is_hash {
            return None;
        }
        let both = format!("{name} {text}").to_lowercase();
        let is_suspect =
            has_userinfo(text) || CREDENTIAL_WORDS.iter().any(|word| both.contains(word));
        (is_suspect && is_private(name, text, kind)).then(|| HIDDEN.to_owned())
    };
    conceal_within(merged, "", Text::Typed, &hide);
}

fn strings(value: &Value) -> HashSet<&str> {
    let (mut found, mut pending) = (HashSet::new(), vec![value]);
    while let Some(value) = pending.pop() {
        found.extend(value.as_str());
        pending.extend(json::items(value, ""));
        pending.extend(json::entries(value, "").map(|(_, field)| field));
    }
    found
}

/// `name` is the key of the value, or the name of the variable that it is the value of.
fn conceal_within(value: &mut Value, name: &str, kind: Text, replace: Replace) {
    match value {
        Value::String(text) => {
            if let Some(stand_in) = replace(name, text, kind) {
                *text = stand_in;
            }
        }
        Value::Array(items) => {
            // In `--password hunter2`, an argument is named by the one before it.
            let mut flag = None;
            for item in items {
                let next = item.as_str().filter(|text| text.starts_with('-')).map(str::to_owned);
                conceal_within(item, flag.as_deref().unwrap_or(name), kind, replace);
                flag = next;
            }
        }
        Value::Object(fields) => {
            let is_variable = matches!(name, "env" | "installerEnv" | "httpHeaders");
            let own_name = json::text(fields.get("name").unwrap_or(&Value::Null), "").to_owned();
            for (key, value) in fields {
                match key.as_str() {
                    LAST_APPLIED => *value = concealed_manifest(value),
                    "value" if is_variable => conceal_within(value, &own_name, Text::Free, replace),
                    _ if is_variable => conceal_within(value, key, Text::Typed, replace),
                    key if FREE_TEXT.contains(&key) => {
                        conceal_within(value, key, Text::Free, replace);
                    }
                    key => conceal_within(value, key, kind, replace),
                }
            }
        }
        _ => {}
    }
}

fn concealed_manifest(annotation: &Value) -> Value {
    let mut manifest = serde_json::from_str(json::text(annotation, "")).unwrap_or_default();
    conceal(&mut manifest);
    Value::to_string(&manifest).into()
}

/// Whether the text could be a credential.
fn is_private(name: &str, text: &str, kind: Text) -> bool {
    let lower = name.to_lowercase();
    let is_image =
        name.ends_with("_IMAGE") && !text.contains("//") && !text.contains(['?', '=', ' ']);
    let is_read = READ_BY_RULES.iter().any(|start| lower.starts_with(start))
        && ![hooks::RECORD, AMENDED].contains(&name);
    let is_free = kind == Text::Free && !is_image && !is_read;
    !text.is_empty()
        && (is_free || has_userinfo(text) || matches!(&*lower, "password" | "externalid"))
}

/// An `@` that is not that of an image's digest.
fn has_userinfo(text: &str) -> bool {
    text.split('@').skip(1).any(|rest| !rest.starts_with("sha256:") && !rest.starts_with("sha512:"))
}

fn fingerprint(text: &str) -> String {
    format!("{STAND_IN}{:.3})", hex::encode(Sha256::digest(text)))
}

/// Whether an object holds a fingerprint where it should have text.
pub fn has_stand_ins(object: &Value) -> bool {
    strings(object).iter().any(|text| text.contains(STAND_IN))
}

/// Puts back each concealed string that `manifest` has in the same place.
pub fn reveal(concealed: &mut Value, manifest: &Value) {
    match (concealed, manifest) {
        (Value::String(text), Value::String(written))
            if text.starts_with(STAND_IN) && *text == fingerprint(written) =>
        {
            text.clone_from(written);
        }
        (Value::Array(items), Value::Array(written)) => {
            for (index, item) in items.iter_mut().enumerate() {
                let is_same = |other: &&Value| other.get("name") == item.get("name");
                let other =
                    written.get(index).filter(is_same).or_else(|| written.iter().find(is_same));
                reveal(item, other.unwrap_or(&Value::Null));
            }
        }
        (Value::Object(fields), Value::Object(written)) => {
            for (key, value) in fields {
                reveal(value, written.get(key).unwrap_or(&Value::Null));
            }
        }
        _ => {}
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn manifest() -> Value {
        json!({
            "metadata": {
                "labels": {"app": "db"},
                "annotations": {"note": "canary-1", "plimsoll.dev/variables": "images"},
            },
            "spec": {
                "image": "db@sha256:1",
                "args": ["--password", "canary-2", "--url=canary-3", ""],
                "env": [
                    {"name": "DB_PASS", "value": "canary-4"},
                    {"name": "MODE", "value": "canary-5"},
                    {"name": "DRIVER_IMAGE", "value": "driver:1"},
                    {"name": "ROOT_IMAGE", "value": "https://a/disk?sig=canary-9"},
                    {"name": "TOKEN", "valueFrom": {"secretKeyRef": {"name": "db", "key": "token"}}},
                ],
                "httpProxy": "me:canary-6@shared-proxy",
                "parameters": {"volgroup": "fast", "restuserkey": "canary-7"},
                "mountOptions": ["password=canary-8"],
                "tolerations": [{"key": "disk", "value": "fast"}],
            },
        })
    }

    #[test]
    fn free_text_goes_from_the_object_and_its_last_manifest_and_what_rules_read_stays() {
        let mut object = manifest();
        object["metadata"]["annotations"][LAST_APPLIED] = manifest().to_string().into();
        conceal(&mut object);
        let text = object.to_string();
        assert!(!text.contains("canary"), "{text}");
        for kept in [
            "/spec/image",
            "/spec/env/2",
            "/spec/env/4",
            "/spec/parameters/volgroup",
            "/spec/tolerations",
            "/metadata/labels",
            "/metadata/annotations/plimsoll.dev~1variables",
        ] {
            assert_eq!(object.pointer(kept), manifest().pointer(kept), "{kept}");
        }
    }

    #[test]
    fn the_manifest_gives_back_what_it_has_not_changed() {
        let mut concealed = manifest();
        conceal(&mut concealed);
        let mut revealed = concealed.clone();
        reveal(&mut revealed, &manifest());
        assert_eq!(revealed, manifest());

        let mut edited = manifest();
        edited["spec"]["env"][0]["value"] = "other".into();
        reveal(&mut concealed, &edited);
        assert_eq!(concealed["spec"]["env"][0]["value"], fingerprint("canary-4"));
    }
}
