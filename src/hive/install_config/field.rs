//! A value that knows where in the document it is, so that a check need not be told.

use std::ops::Deref;

use serde::Deserialize;
use serde::de::IgnoredAny;

/// An absent field has the empty value of its type, so the fields of an absent block have paths too.
#[derive(Deserialize)]
pub struct Field<T> {
    pub path: String,
    /// Whether it is there and not null. For what is a pointer in Go.
    pub is_written: bool,
    /// Whether it is also none of `""`, `0`, `false` and `[]`, which mean "not set" to the installer.
    pub is_set: bool,
    value: T,
}

pub type Text = Field<String>;
pub type List<T> = Field<Vec<Field<T>>>;
pub type Texts = List<String>;

impl<T> Field<T> {
    /// The last part of the path.
    pub fn key(&self) -> &str {
        self.path.rsplit('.').next().unwrap_or_default()
    }

    /// This field if it is set, and otherwise `fallback` if that is.
    pub fn or<'a>(&'a self, fallback: &'a Self) -> &'a Self {
        if !self.is_set && fallback.is_set { fallback } else { self }
    }
}

impl Text {
    pub fn is(&self, text: &str) -> bool {
        self.value == text
    }
}

impl<T> Deref for Field<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.value
    }
}

/// A map whose contents are not checked.
#[derive(Deserialize)]
pub struct Unchecked {
    /// Naming it makes a type open: its other keys are not reported as unknown.
    #[serde(rename = "*")]
    _others: IgnoredAny,
}
