//! Measures a document without building it, since a value of two bytes takes 72 or more in memory.

use std::fmt;

use serde::de::{Deserialize, Deserializer, Error, MapAccess, SeqAccess, Visitor};

/// Under this key, `serde_json::Value` takes a string for more JSON and parses it, unmeasured.
const RESERVED_KEY: &str = "$serde_json::private::RawValue";

/// The size of a value, or of several side by side.
#[derive(Clone, Copy, Default)]
pub struct Extent {
    /// Scalars, lists, maps and keys, as the YAML parser counts them.
    pub values: usize,
    pub depth: usize,
    /// As `depth`, but only as far as the first map.
    lists: usize,
}

impl Extent {
    const SCALAR: Self = Self { values: 1, depth: 0, lists: 0 };

    fn beside(self, other: Self) -> Self {
        Self {
            values: self.values.saturating_add(other.values),
            depth: self.depth.max(other.depth),
            lists: self.lists.max(other.lists),
        }
    }

    /// The YAML parser keeps a copy of what `<<` merges, and another for each list around it.
    fn merged(self) -> Self {
        Self { values: self.values.saturating_mul(2 + self.lists), ..self }
    }
}

impl FromIterator<Self> for Extent {
    fn from_iter<I: IntoIterator<Item = Self>>(extents: I) -> Self {
        extents.into_iter().fold(Self::default(), Self::beside)
    }
}

impl<'de> Deserialize<'de> for Extent {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(Measure)
    }
}

struct Measure;

impl<'de> Visitor<'de> for Measure {
    type Value = Extent;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("any valid JSON value")
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<Extent, A::Error> {
        let mut all = Extent::SCALAR;
        while let Some(item) = items.next_element()? {
            all = all.beside(item);
        }
        Ok(Extent { depth: all.depth + 1, lists: all.lists + 1, ..all })
    }

    fn visit_map<A: MapAccess<'de>>(self, mut entries: A) -> Result<Extent, A::Error> {
        let mut all = Extent::SCALAR;
        while let Some((key, value)) = entries.next_entry::<String, Extent>()? {
            all = all.beside(Extent::SCALAR).beside(match key.as_str() {
                RESERVED_KEY => return Err(Error::custom(format!("the key {key} is reserved"))),
                "<<" => value.merged(),
                _ => value,
            });
        }
        Ok(Extent { depth: all.depth + 1, lists: 0, ..all })
    }

    fn visit_unit<E>(self) -> Result<Extent, E> {
        Ok(Extent::SCALAR)
    }

    fn visit_bool<E>(self, _: bool) -> Result<Extent, E> {
        Ok(Extent::SCALAR)
    }

    fn visit_i64<E>(self, _: i64) -> Result<Extent, E> {
        Ok(Extent::SCALAR)
    }

    fn visit_u64<E>(self, _: u64) -> Result<Extent, E> {
        Ok(Extent::SCALAR)
    }

    fn visit_f64<E>(self, _: f64) -> Result<Extent, E> {
        Ok(Extent::SCALAR)
    }

    fn visit_str<E>(self, _: &str) -> Result<Extent, E> {
        Ok(Extent::SCALAR)
    }
}
