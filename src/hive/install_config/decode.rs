//! Decodes a document the way the installer's Go types do.
//!
//! Keys match in any case, null is the same as absent, and a number or boolean will do for a
//! string. A value of the wrong type is reported by path and read as empty, so that one pass finds
//! them all and no error quotes a value, as serde's own would.

use std::cell::{Cell, RefCell};

use serde::de::value::{Error, MapDeserializer, SeqDeserializer};
use serde::de::{Deserialize, Deserializer, Error as _, IntoDeserializer, Visitor};
use serde_json::{Map, Value};

use super::document::InstallConfig;
use crate::hive::report::Report;
use crate::model::nearest::nearest;

/// A field of this name is a struct whose keys stand among its parent's, as Go's `inline` makes them.
const INLINE: &str = "..";
/// A struct with a field of this name lists only some of its keys, so no other is called unknown.
const OPEN: &str = "*";
/// Every field of a block takes memory, whether or not it is written.
const MAX_FIELDS: usize = 100_000;

type Keys = &'static [&'static str];

/// Reads `document`, denying wrong types and warning of unknown keys.
pub fn decode(document: &Value, report: &mut Report) -> Option<InstallConfig> {
    let decoder = Decoder { report: RefCell::new(report), fields: Cell::new(0) };
    let root = Node { value: document, path: String::new(), decoder: &decoder, inline_keys: None };
    let refuse = |error: Error| decoder.report.borrow_mut().deny("", error.to_string());
    InstallConfig::deserialize(root).map_err(refuse).ok()
}

struct Decoder<'r> {
    report: RefCell<&'r mut Report>,
    fields: Cell<usize>,
}

struct Node<'a, 'r> {
    value: &'a Value,
    path: String,
    decoder: &'a Decoder<'r>,
    /// Where an inline struct tells its parent which keys it knows.
    inline_keys: Option<&'a Cell<Keys>>,
}

impl<'a> Node<'a, '_> {
    fn path_to(&self, key: &str) -> String {
        if self.path.is_empty() { key.to_owned() } else { format!("{}.{key}", self.path) }
    }

    fn child(&self, path: String, value: &'a Value) -> Self {
        Self { value, path, decoder: self.decoder, inline_keys: None }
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
        let advice = if expected.contains("number") && self.value.is_string() {
            "; write it with no quotes and no unit"
        } else {
            ""
        };
        let message = format!("{subject}must be {expected}, not {found}{advice}");
        self.decoder.report.borrow_mut().deny(&self.path, message);
        None
    }

    fn integer<T: TryFrom<i64> + Default>(&self, expected: &str) -> T {
        // Go's YAML-to-JSON step writes 3.0 as 3, as `to_string` does.
        let whole = self.value.as_i64().or_else(|| self.value.as_f64()?.to_string().parse().ok());
        self.expecting(expected, whole.and_then(|whole| T::try_from(whole).ok()))
            .unwrap_or_default()
    }

    /// Gives a [`Field`](super::field::Field) its parts, in their order.
    fn visit_field<'de, V: Visitor<'de>>(&self, visitor: V) -> Result<V::Value, Error> {
        let is_set = match self.value {
            Value::Null => false,
            Value::Bool(flag) => *flag,
            Value::Number(number) => number.as_f64() != Some(0.0),
            Value::String(text) => !text.is_empty(),
            Value::Array(items) => !items.is_empty(),
            Value::Object(_) => true,
        };
        let facts = [self.path.as_str().into(), (!self.value.is_null()).into(), is_set.into()];
        let facts = facts.iter().map(|fact| self.child(String::new(), fact));
        let value = self.child(self.path.clone(), self.value);
        visitor.visit_seq(SeqDeserializer::new(facts.chain([value])))
    }

    fn warn_of_unknown_keys(&self, entries: &Map<String, Value>, known: &[&str]) {
        let mut report = self.decoder.report.borrow_mut();
        for (key, value) in entries {
            if known.iter().any(|name| name.eq_ignore_ascii_case(key)) {
                continue;
            }
            let is_word = key.len() <= 40
                && key.chars().all(|c| c.is_ascii_alphanumeric() || "_-".contains(c));
            // An unquoted comma in a password splits it into keys, most of which have no value.
            let may_be_secret = value.is_null() || known.contains(&"password");
            match is_word.then(|| nearest(key, known.iter().copied())).flatten() {
                Some(hint) => report
                    .warn(self.path_to(key), format!("unknown key, ignored; did you mean {hint}?")),
                None if is_word && !may_be_secret => {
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
        self.value.clone().deserialize_any(visitor).map_err(|_| Error::custom("does not decode"))
    }

    fn deserialize_ignored_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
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
        fields: Keys,
        visitor: V,
    ) -> Result<V::Value, Error> {
        if name == "Field" {
            return self.visit_field(visitor);
        }
        let count = &self.decoder.fields;
        count.set(count.get() + fields.len());
        if count.get() > MAX_FIELDS {
            return Err(Error::custom(format!(
                "the install-config is over the limit of {MAX_FIELDS} fields, counting those that its blocks leave out"
            )));
        }

        let entries = self.expecting("a map", self.value.as_object());
        let inline_keys = Cell::new(&[][..]);
        let children = fields.iter().map(|&field| {
            if field == INLINE {
                let block = if entries.is_some() { self.value } else { &Value::Null };
                let inline = self.child(self.path.clone(), block);
                return (field, Node { inline_keys: Some(&inline_keys), ..inline });
            }
            // Go reads keys in sorted order, so of two spellings the greater wins.
            let spellings = entries.into_iter().flatten();
            let spellings = spellings.filter(|(key, _)| key.eq_ignore_ascii_case(field));
            let value = spellings.max_by_key(|(key, _)| *key).map_or(&Value::Null, |(_, it)| it);
            (field, self.child(self.path_to(field), value))
        });
        let decoded = visitor.visit_map(MapDeserializer::new(children))?;

        if let Some(parent) = self.inline_keys {
            parent.set(fields);
        } else if let Some(entries) = entries
            && !fields.contains(&OPEN)
        {
            let mut known = [fields, inline_keys.get()].concat();
            known.retain(|key| *key != INLINE);
            self.warn_of_unknown_keys(entries, &known);
        }
        Ok(decoded)
    }

    serde::forward_to_deserialize_any! {
        i8 i16 i128 u8 u16 u64 u128 f32 f64 char str bytes byte_buf unit unit_struct
        newtype_struct tuple tuple_struct enum identifier
    }
}
