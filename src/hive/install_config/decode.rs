//! Decodes a document the way the installer's Go types do.
//!
//! Keys match in any case, null is the same as absent, and a number or boolean will do for a
//! string. A value of the wrong type is reported by path and read as empty, so that one pass finds
//! them all and no error quotes a value, as serde's own would.

use std::cell::RefCell;

use serde::de::value::{Error, MapDeserializer, SeqDeserializer};
use serde::de::{Deserialize, Deserializer, IntoDeserializer, Visitor};
use serde_json::{Map, Value};

use super::document::{COMPLETE_TYPES, InstallConfig};
use crate::hive::report::Report;
use crate::model::nearest::nearest;

/// Reads `document`, denying wrong types and warning of unknown keys.
pub fn decode(document: &Value, report: &mut Report) -> Option<InstallConfig> {
    let report = RefCell::new(report);
    let root = Node { value: document, path: String::new(), report: &report };
    let decoded = InstallConfig::deserialize(root).ok();
    if decoded.is_none() {
        report.borrow_mut().deny("", "the install-config does not decode");
    }
    decoded
}

struct Node<'a, 'r> {
    value: &'a Value,
    path: String,
    report: &'a RefCell<&'r mut Report>,
}

impl<'a> Node<'a, '_> {
    fn path_to(&self, key: &str) -> String {
        if self.path.is_empty() { key.to_owned() } else { format!("{}.{key}", self.path) }
    }

    fn child(&self, path: String, value: &'a Value) -> Self {
        Self { value, path, report: self.report }
    }

    /// Passes `read` on. If there is nothing to pass although a value is present, its type is wrong.
    fn expecting<T>(&self, expected: &str, read: Option<T>) -> Option<T> {
        let found = match self.value {
            _ if read.is_some() => return read,
            Value::Null => return None,
            Value::Bool(_) => "a boolean",
            Value::Number(_) => "this number",
            Value::String(_) => "a string",
            Value::Array(_) => "a list",
            Value::Object(_) => "a map",
        };
        let subject = if self.path.is_empty() { "an install-config " } else { "" };
        self.report
            .borrow_mut()
            .deny(&self.path, format!("{subject}must be {expected}, not {found}"));
        None
    }

    fn integer<T: TryFrom<i64> + Default>(&self, expected: &str) -> T {
        // Go's YAML-to-JSON step writes 3.0 as 3, as `to_string` does.
        let whole = self.value.as_i64().or_else(|| self.value.as_f64()?.to_string().parse().ok());
        self.expecting(expected, whole.and_then(|whole| T::try_from(whole).ok()))
            .unwrap_or_default()
    }

    fn warn_of_unknown_keys(&self, entries: &Map<String, Value>, known: &'static [&'static str]) {
        let mut report = self.report.borrow_mut();
        for (key, value) in entries {
            if known.iter().any(|name| name.eq_ignore_ascii_case(key)) {
                continue;
            }
            // An unquoted comma in a password splits it into keys that have no value.
            let is_word = key.len() <= 40
                && key.chars().all(|c| c.is_ascii_alphanumeric() || "_-".contains(c));
            let hint = is_word.then(|| nearest(key, known.iter().copied())).flatten();
            match hint {
                Some(hint) => report
                    .warn(self.path_to(key), format!("unknown key, ignored; did you mean {hint}?")),
                None if is_word && !value.is_null() => {
                    report.warn(self.path_to(key), "unknown key, ignored");
                }
                None => report.warn(
                    &self.path,
                    "holds an unknown key, ignored; check quoting and indentation",
                ),
            }
        }
    }
}

impl IntoDeserializer<'_> for Node<'_, '_> {
    type Deserializer = Self;

    fn into_deserializer(self) -> Self {
        self
    }
}

impl<'de> Deserializer<'de> for Node<'_, '_> {
    type Error = Error;

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        visitor.visit_unit()
    }

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        if self.value.is_null() { visitor.visit_none() } else { visitor.visit_some(self) }
    }

    fn deserialize_bool<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        visitor
            .visit_bool(self.expecting("true or false", self.value.as_bool()).unwrap_or_default())
    }

    fn deserialize_i32<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        visitor.visit_i32(self.integer("a 32-bit whole number"))
    }

    fn deserialize_u32<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        visitor.visit_u32(self.integer("a 32-bit whole number from 0 up"))
    }

    fn deserialize_i64<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        visitor.visit_i64(self.integer("a whole number"))
    }

    fn deserialize_string<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        let text = match self.value {
            Value::String(text) => Some(text.clone()),
            Value::Bool(_) | Value::Number(_) => Some(self.value.to_string()),
            _ => None,
        };
        visitor.visit_string(self.expecting("a string", text).unwrap_or_default())
    }

    fn deserialize_seq<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        let items = self.expecting("a list", self.value.as_array()).into_iter().flatten();
        let items = items
            .enumerate()
            .map(|(index, item)| self.child(format!("{}[{index}]", self.path), item));
        visitor.visit_seq(SeqDeserializer::new(items))
    }

    fn deserialize_map<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        let entries = self.expecting("a map", self.value.as_object()).into_iter().flatten();
        // A free-form key is the user's text, so it stays out of the path.
        let entries =
            entries.map(|(key, value)| (key.as_str(), self.child(self.path.clone(), value)));
        visitor.visit_map(MapDeserializer::new(entries))
    }

    fn deserialize_struct<V: Visitor<'de>>(
        self,
        name: &'static str,
        fields: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Error> {
        let entries = self.expecting("a map", self.value.as_object());
        if let Some(entries) = entries
            && COMPLETE_TYPES.contains(&name)
        {
            self.warn_of_unknown_keys(entries, fields);
        }
        let present = fields.iter().filter_map(|&field| {
            // Go reads keys in sorted order, so of two spellings the greater wins.
            let spellings = entries?.iter().filter(|(key, _)| key.eq_ignore_ascii_case(field));
            let (_, value) = spellings.max_by_key(|(key, _)| *key)?;
            Some((field, self.child(self.path_to(field), value)))
        });
        visitor.visit_map(MapDeserializer::new(present))
    }

    serde::forward_to_deserialize_any! {
        i8 i16 i128 u8 u16 u64 u128 f32 f64 char str bytes byte_buf unit unit_struct
        newtype_struct tuple tuple_struct enum identifier ignored_any
    }
}
