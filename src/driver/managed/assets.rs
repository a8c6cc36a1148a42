//! Reading the files of a ConfigMap into objects.

use std::collections::BTreeMap;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde_json::Value;

use crate::driver::object::DriverManifest;
use crate::input::{manifests, yaml};
use crate::model::json::{self, at, text};
use crate::model::resource::SECRETS;
use crate::model::text::is_object_name;
use crate::model::{Key, ObjectId};

/// Each object is read on every pass, and listed in the status.
const MAX_OBJECTS: usize = 500;

/// What an exported manifest may carry that is not the manifest's to say.
const NOT_APPLIED: [&str; 6] = [
    "uid",
    "resourceVersion",
    "generation",
    "creationTimestamp",
    "managedFields",
    "ownerReferences",
];

/// Objects, each with the name of its file.
pub type Assets = Vec<(String, Value)>;

/// Every object in the ConfigMap at `key`.
pub fn assets(key: &Key, config_map: Option<&Value>) -> Result<Assets, String> {
    let config_map = config_map.ok_or_else(|| {
        format!("ConfigMap {key} does not exist; create it from the driver's manifests")
    })?;
    let plain = json::entries(config_map, "/data")
        .map(|(file, content)| (file, Ok(text(content, "").as_bytes().to_vec())));
    // `kubectl create configmap` puts a file that is not UTF-8 here.
    let binary = json::entries(config_map, "/binaryData")
        .map(|(file, content)| (file, STANDARD.decode(text(content, ""))));
    let mut objects = Vec::new();
    for (file, content) in plain.chain(binary) {
        let content = content.map_err(|_| format!("{file}: is not valid base64"))?;
        let documents = yaml::documents(&content).map_err(|error| format!("{file}: {error}"))?;
        let found: Vec<Value> = documents.into_iter().flat_map(manifests::unlist).collect();
        // More likely the output of a command that failed than a wish to delete what the file had.
        if found.is_empty() {
            return Err(format!("{file}: holds no manifests; fill it, or remove its key"));
        }
        objects.extend(found.into_iter().map(|object| (file.clone(), object)));
        refuse_excess(&objects)?;
    }
    if objects.is_empty() {
        return Err(format!(
            "ConfigMap {key} holds no manifests; to remove the driver, set managementState to Removed"
        ));
    }
    Ok(objects)
}

pub fn refuse_excess(objects: &Assets) -> Result<(), String> {
    objects.get(MAX_OBJECTS).map_or(Ok(()), |(file, _)| {
        Err(format!("{file}: a driver has at most {MAX_OBJECTS} objects"))
    })
}

/// Fails if an object is given twice, each time after its file. `fallback` is the namespace of those
/// that name none.
pub fn refuse_repeats<'a>(
    objects: impl IntoIterator<Item = (&'a str, &'a ObjectId)>,
    fallback: &str,
) -> Result<(), String> {
    let mut seen = BTreeMap::new();
    for (file, id) in objects {
        let (group, kind, namespace, name) = id.identity();
        let namespace = if namespace.is_empty() { fallback } else { namespace };
        if let Some(first) = seen.insert((group, kind, namespace, name), file) {
            return Err(format!("{file}: {id} is also in {first}; keep one"));
        }
    }
    Ok(())
}

/// Checks that `body` names an object, and puts it in the form in which it is applied.
pub fn manifest(file: String, mut body: Value) -> Result<DriverManifest, String> {
    let id = ObjectId::of(&body);
    if let Some(fault) = fault(&id, &body) {
        return Err(format!("{file}: {fault}"));
    }
    json::remove(&mut body, "", "status");
    for field in NOT_APPLIED {
        json::remove(&mut body, "/metadata", field);
    }
    // The controller manager fills in the rules of an aggregated role.
    if body.get("aggregationRule").is_some_and(Value::is_object) {
        json::remove(&mut body, "", "rules");
    }
    // `stringData` is never stored, so an apply could neither compare nor remove its keys.
    if id.is(SECRETS) {
        let stored = manifests::Manifest::new(&body)
            .and_then(|secret| Ok(serde_json::from_str(secret.json.get())?));
        body = stored.map_err(|error| format!("{file}: {id}: {error}"))?;
    }
    Ok(DriverManifest { id, body, file: Some(file) })
}

/// The parts of an id become a URL, so they are held to what can stand there.
fn fault(id: &ObjectId, body: &Value) -> Option<String> {
    let is_step = |name: &str| {
        !matches!(name, "" | "." | "..")
            && name.chars().all(|c| c.is_ascii_alphanumeric() || "-_.:@+=,".contains(c))
    };
    let is_texts = |pointer| {
        at(body, pointer).is_null()
            || at(body, pointer).as_object().is_some_and(|map| map.values().all(Value::is_string))
    };
    if id.kind.is_empty() || !id.api_version.splitn(2, '/').all(is_object_name) {
        Some("a document needs an apiVersion and a kind; plimsoll package leaves out what is no manifest".to_owned())
    } else if !is_step(&id.name) {
        Some(format!("metadata.name {:?} of a {} is not a name", id.name, id.kind))
    } else if !id.namespace.is_empty() && !is_object_name(&id.namespace) {
        Some(format!(
            "metadata.namespace {:?} of {} {} is not a name",
            id.namespace, id.kind, id.name
        ))
    } else if !is_texts(json::LABELS) || !is_texts(json::ANNOTATIONS) {
        Some(format!(
            "the labels and annotations of {id} must be strings; quote values such as true"
        ))
    } else {
        None
    }
}
