//! Puts a driver's manifests into ConfigMaps.
//!
//! Each is named after its content and is immutable. Several cannot be written in one step, and a
//! pass that saw half of an upgrade would prune what had moved between them. This way the upgrade is
//! the one write that points the ManagedDriver at the new names.

use serde_json::{Map, Value, json};

use crate::model::json;
use crate::model::text::clipped;

/// On the ConfigMaps and the ManagedDriver, so that earlier packages can be found and pruned.
const PACKAGE_LABEL: &str = "plimsoll.dev/package";
/// `kubectl apply` copies an object into an annotation, and those may come to 256 KiB in all.
pub const CLIENT_SIDE_APPLY_BYTES: usize = 240 << 10;
/// The API server's limit for the data of a ConfigMap.
pub const CONFIG_MAP_BYTES: usize = 1 << 20;
const LONGEST_KEY: usize = 200;

/// One object as YAML, and the name of its file.
pub struct Entry {
    key: String,
    yaml: String,
    /// What it takes in JSON, which is no less than in a ConfigMap.
    pub bytes: usize,
}

impl Entry {
    pub fn new(file: &str, yaml: &str) -> Self {
        let is_allowed = |c: char| c.is_ascii_alphanumeric() || "-_.".contains(c);
        let key = file.trim_start_matches('.').replace(|c| !is_allowed(c), "_");
        let (key, yaml) = (clipped(&key, LONGEST_KEY).into_owned(), format!("---\n{yaml}"));
        // Go writes each of these as six characters.
        let markup = yaml.matches(['<', '>', '&']).count();
        let bytes = json!({&key: yaml}).to_string().len() + 5 * markup;
        Self { key, yaml, bytes }
    }

    pub fn fits_a_config_map(&self) -> bool {
        self.yaml.len() <= CONFIG_MAP_BYTES
    }
}

/// ConfigMaps in `namespace` that hold the `entries`, and then `driver`, pointed at them.
pub fn package(mut driver: Value, entries: Vec<Entry>, namespace: &str) -> Vec<Value> {
    let name = json::text(&driver, "/metadata/name").to_owned();
    let config_map = |data: Value| {
        let metadata = json!({
            "name": format!("{name}-{}", json::digest(&data)),
            "namespace": namespace,
            "labels": {PACKAGE_LABEL: name},
        });
        json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "immutable": true, "data": data})
    };
    let mut objects: Vec<Value> = split(entries).into_iter().map(config_map).collect();

    let mut names = objects.iter().map(|object| json::at(object, "/metadata/name").clone());
    json::set(&mut driver, "/spec", "assetsConfigMap", names.next());
    json::remove(&mut driver, "/spec", "moreAssetsConfigMaps");
    if names.len() > 0 {
        json::set(&mut driver, "/spec", "moreAssetsConfigMaps", names.collect::<Value>());
    }
    json::set(&mut driver, json::LABELS, PACKAGE_LABEL, name);
    objects.push(driver);
    objects
}

/// The data of each ConfigMap. A file that does not fit goes on in the next, under the same key.
fn split(entries: Vec<Entry>) -> Vec<Value> {
    let (mut parts, mut data, mut bytes) = (Vec::new(), Map::new(), 0);
    for entry in entries {
        if !data.is_empty() && bytes + entry.bytes > CLIENT_SIDE_APPLY_BYTES {
            parts.push(std::mem::take(&mut data).into());
            bytes = 0;
        }
        bytes += entry.bytes;
        if let Value::String(file) = data.entry(entry.key).or_insert_with(|| "".into()) {
            file.push_str(&entry.yaml);
        }
    }
    parts.push(data.into());
    parts
}
