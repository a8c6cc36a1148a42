//! Takes out of an object all text that could be a credential, and puts back what a manifest has too.
//!
//! Free text, such as a variable's value, becomes a short fingerprint, by which an edit shows. If it
//! or its name so much as suggests a credential it gets none, since one can test a guess against a
//! fingerprint, and it is then taken to be whatever the manifest says.

use serde_json::Value;
use sha2::{Digest, Sha256};

use crate::driver::plan::class::AMENDED;
use crate::hooks;
use crate::model::json;
use crate::model::meta::LAST_APPLIED;

const HIDDEN: &str = "(hidden)";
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
    ["auth", "cred", "dsn", "externalid", "key", "pass", "pwd", "secret", "token"];

#[derive(Clone, Copy, PartialEq, Eq)]
enum Text {
    Typed,
    Free,
}

pub fn conceal(value: &mut Value) {
    conceal_within(value, "", Text::Typed);
}

/// `name` is the key of the value, or the name of the variable that it is the value of.
fn conceal_within(value: &mut Value, name: &str, kind: Text) {
    match value {
        Value::String(text) => {
            if let Some(stand_in) = stand_in(name, text, kind) {
                *text = stand_in;
            }
        }
        Value::Array(items) => {
            // In `--password hunter2`, an argument is named by the one before it.
            let mut flag = None;
            for item in items {
                let next = item.as_str().filter(|text| text.starts_with('-')).map(str::to_owned);
                conceal_within(item, flag.as_deref().unwrap_or(name), kind);
                flag = next;
            }
        }
        Value::Object(fields) => {
            let is_variable = matches!(name, "env" | "installerEnv" | "httpHeaders");
            let own_name = json::text(fields.get("name").unwrap_or(&Value::Null), "").to_owned();
            for (key, value) in fields {
                match key.as_str() {
                    LAST_APPLIED => *value = concealed_manifest(value),
                    "value" if is_variable => conceal_within(value, &own_name, Text::Free),
                    _ if is_variable => conceal_within(value, key, Text::Typed),
                    key if FREE_TEXT.contains(&key) => conceal_within(value, key, Text::Free),
                    key => conceal_within(value, key, kind),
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

/// `None` if the text stays.
fn stand_in(name: &str, text: &str, kind: Text) -> Option<String> {
    let lower = name.to_lowercase();
    let has_userinfo = text.rsplit_once('@').is_some_and(|(_, rest)| !rest.starts_with("sha"))
        || text.matches('@').count() > 1;
    let is_read = READ_BY_RULES.iter().any(|start| lower.starts_with(start))
        && ![hooks::RECORD, AMENDED].contains(&name)
        || name.ends_with("_IMAGE");
    if text.is_empty() {
        None
    } else if has_userinfo || matches!(&*lower, "password" | "externalid") {
        Some(HIDDEN.to_owned())
    } else if kind == Text::Typed || is_read {
        None
    } else {
        let both = format!("{lower} {}", text.to_lowercase());
        let is_suspect =
            name == hooks::RECORD || CREDENTIAL_WORDS.iter().any(|word| both.contains(word));
        Some(if is_suspect { HIDDEN.to_owned() } else { fingerprint(text) })
    }
}

fn fingerprint(text: &str) -> String {
    format!("(hidden {:.8})", hex::encode(Sha256::digest(text)))
}

/// Puts back each concealed string that `manifest` has in the same place.
pub fn reveal(concealed: &mut Value, manifest: &Value) {
    match (concealed, manifest) {
        (Value::String(text), Value::String(written))
            if text == HIDDEN || text.starts_with("(hidden ") && *text == fingerprint(written) =>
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
                    {"name": "TOKEN", "valueFrom": {"secretKeyRef": {"name": "db", "key": "token"}}},
                ],
                "httpProxy": "me:canary-6@proxy",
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
            "/spec/env/3",
            "/spec/parameters/volgroup",
            "/spec/tolerations",
            "/metadata/labels",
            "/metadata/annotations/plimsoll.dev~1variables",
        ] {
            assert_eq!(object.pointer(kept), manifest().pointer(kept), "{kept}");
        }
        for credential in [2, 4, 6, 7] {
            assert!(!text.contains(&fingerprint(&format!("canary-{credential}"))), "{credential}");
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
        edited["spec"]["env"][1]["value"] = "other".into();
        reveal(&mut concealed, &edited);
        assert_eq!(concealed["spec"]["env"][1]["value"], fingerprint("canary-5"));
    }
}
