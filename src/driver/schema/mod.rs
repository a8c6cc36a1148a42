//! Fits a manifest to the schema of its kind, as a typed client does by decoding it.
//!
//! Vendors' operators fill in placeholders as text, and then decode the result into a Go struct. Their
//! manifests count on that: `${PORT}` becomes a number, and a misspelt field vanishes. A server-side
//! apply refuses both.

mod built_in;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::Value;

pub use self::built_in::built_in;
use crate::model::{ObjectId, nearest};

/// Every object has these, whatever its CRD lists.
const IMPLICIT_FIELDS: [&str; 3] = ["apiVersion", "kind", "metadata"];
/// Types that take more than their schemas say.
const FREE_FORM: [&str; 2] = [".Quantity", ".JSON"];

/// The schemas of one API version by name, as OpenAPI has them under `components.schemas`.
#[derive(Debug, Default, Deserialize)]
pub struct Schemas(BTreeMap<String, Schema>);

/// As much of a schema as says which fields there are, and of what type.
#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Schema {
    #[serde(rename = "$ref")]
    reference: Option<String>,
    all_of: Vec<Schema>,
    #[serde(rename = "type")]
    type_name: String,
    format: String,
    properties: BTreeMap<String, Schema>,
    additional_properties: Option<Additional>,
    items: Option<Box<Schema>>,
    #[serde(rename = "x-kubernetes-preserve-unknown-fields")]
    preserves_unknown_fields: bool,
    #[serde(rename = "x-kubernetes-int-or-string")]
    is_int_or_string: bool,
    #[serde(rename = "x-kubernetes-group-version-kind")]
    kinds: Vec<Kind>,
}

#[derive(Debug, Deserialize)]
#[serde(untagged)]
enum Additional {
    Allowed(bool),
    Typed(Box<Schema>),
}

#[derive(Debug, Deserialize)]
struct Kind {
    kind: String,
}

/// What did not fit as it was.
#[derive(Debug, Default)]
pub struct Fitting {
    /// What to say of each field that was dropped.
    pub dropped: Vec<String>,
    pub mismatches: Vec<Mismatch>,
}

/// Text in a field of another type, that cannot be read as that type.
#[derive(Debug)]
pub struct Mismatch {
    pub field: String,
    pub expected: &'static str,
    /// Not to be shown, as it may be a credential.
    pub text: String,
}

impl Schemas {
    /// Drops the fields that the kind does not have, and turns text into the numbers and booleans
    /// that it needs. Text never becomes a list or a map. An unknown kind is left as it is.
    pub fn fit(&self, id: &ObjectId, manifest: &mut Value) -> Fitting {
        let mut fitting = Fitting::default();
        let describes = |schema: &&Schema| schema.kinds.iter().any(|of| of.kind == id.kind);
        if let Some(schema) = self.0.values().find(describes) {
            self.fit_value(schema, manifest, "", &mut fitting);
        }
        fitting
    }

    fn fit_value(&self, schema: &Schema, value: &mut Value, path: &str, fitting: &mut Fitting) {
        let Some(schema) = self.resolve(schema) else { return };
        match value {
            Value::String(text) => match schema.read(text) {
                Ok(Some(typed)) => *value = typed,
                Ok(None) => {}
                Err(expected) => {
                    let (field, text) = (path.to_owned(), text.clone());
                    fitting.mismatches.push(Mismatch { field, expected, text });
                }
            },
            Value::Array(items) => {
                let Some(schema) = &schema.items else { return };
                for (index, item) in items.iter_mut().enumerate() {
                    self.fit_value(schema, item, &format!("{path}[{index}]"), fitting);
                }
            }
            Value::Object(fields) => fields.retain(|name, value| {
                let path = if path.is_empty() { name.clone() } else { format!("{path}.{name}") };
                if let Some(schema) = schema.field(name) {
                    self.fit_value(schema, value, &path, fitting);
                } else if schema.is_closed() && !IMPLICIT_FIELDS.contains(&path.as_str()) {
                    let hint = nearest::hint(name, schema.properties.keys().map(String::as_str));
                    fitting.dropped.push(format!("the unknown field {path} is dropped{hint}"));
                    return false;
                }
                true
            }),
            _ => {}
        }
    }

    /// `None` if anything goes. The API server wraps a reference in `allOf` to describe it.
    fn resolve<'a>(&'a self, schema: &'a Schema) -> Option<&'a Schema> {
        let mut wrapped = [schema].into_iter().chain(&schema.all_of);
        let Some(reference) = wrapped.find_map(|schema| schema.reference.as_deref()) else {
            return Some(schema);
        };
        if FREE_FORM.iter().any(|name| reference.ends_with(name)) {
            return None;
        }
        self.0.get(reference.rsplit('/').next()?)
    }
}

impl Schema {
    fn field(&self, name: &str) -> Option<&Self> {
        self.properties.get(name).or(match &self.additional_properties {
            Some(Additional::Typed(schema)) => Some(schema),
            _ => None,
        })
    }

    fn is_closed(&self) -> bool {
        !self.properties.is_empty()
            && !self.preserves_unknown_fields
            && !matches!(self.additional_properties, Some(Additional::Allowed(true)))
    }

    /// `text` as this type, or `None` if it stays text. The error is what was expected.
    fn read(&self, text: &str) -> Result<Option<Value>, &'static str> {
        let integer = || text.parse::<i64>().ok().map(Value::from);
        if self.is_int_or_string || self.format == "int-or-string" {
            return Ok(integer());
        }
        match self.type_name.as_str() {
            "integer" => integer().ok_or("an integer"),
            "number" => text.parse().map(Value::Number).or(Err("a number")),
            "boolean" => text.parse().map(Value::Bool).or(Err("true or false")),
            "array" => Err("a list, which no placeholder can stand for"),
            "object" => Err("a map, which no placeholder can stand for"),
            _ => return Ok(None),
        }
        .map(Some)
    }
}
