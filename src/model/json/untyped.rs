//! Reading and editing manifests of any kind. What is absent reads as empty.

use serde_json::{Map, Value};
use sha2::{Digest, Sha256};

pub const LABELS: &str = "/metadata/labels";
pub const ANNOTATIONS: &str = "/metadata/annotations";

pub fn at<'a>(value: &'a Value, pointer: &str) -> &'a Value {
    value.pointer(pointer).unwrap_or(&Value::Null)
}

/// The value under `key`, which may hold any character.
pub fn field<'a>(value: &'a Value, key: &str) -> &'a Value {
    value.get(key).unwrap_or(&Value::Null)
}

pub fn text<'a>(value: &'a Value, pointer: &str) -> &'a str {
    at(value, pointer).as_str().unwrap_or_default()
}

pub fn items<'a>(value: &'a Value, pointer: &str) -> &'a [Value] {
    at(value, pointer).as_array().map_or(&[], Vec::as_slice)
}

pub fn entries<'a>(
    value: &'a Value,
    pointer: &str,
) -> impl Iterator<Item = (&'a String, &'a Value)> + use<'a> {
    at(value, pointer).as_object().into_iter().flatten()
}

/// The text under `key`, which may hold any character, in the map at `pointer`.
pub fn entry<'a>(value: &'a Value, pointer: &str, key: &str) -> Option<&'a str> {
    at(value, pointer).get(key)?.as_str()
}

/// Sets `key` in the map at `pointer`, making the maps on the way.
pub fn set(value: &mut Value, pointer: &str, key: &str, new: impl Into<Value>) {
    fn map(value: &mut Value) -> Option<&mut Map<String, Value>> {
        if value.is_null() {
            *value = Map::new().into();
        }
        value.as_object_mut()
    }
    let parent = pointer
        .split('/')
        .skip(1)
        .try_fold(value, |value, step| Some(map(value)?.entry(step).or_insert(Value::Null)));
    if let Some(parent) = parent.and_then(map) {
        parent.insert(key.to_owned(), new.into());
    }
}

pub fn remove(value: &mut Value, pointer: &str, key: &str) -> Option<Value> {
    value.pointer_mut(pointer)?.as_object_mut()?.shift_remove(key)
}

/// A short digest that ignores the order of keys.
pub fn digest(value: &Value) -> String {
    let mut sorted = value.clone();
    sorted.sort_all_objects();
    let mut digest = hex::encode(Sha256::digest(sorted.to_string()));
    digest.truncate(16);
    digest
}
