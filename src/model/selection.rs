//! Which objects of a resource a list or a watch is for.

use super::Key;

/// Some objects of a resource. The default is all of them.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Selection {
    /// Empty for every namespace.
    pub namespace: String,
    /// A field, such as `spec.nodeName`, and the value that it must have.
    pub field: Option<(&'static str, String)>,
    /// `key=value`.
    pub label: Option<&'static str>,
}

impl Selection {
    pub fn in_namespace(namespace: &str) -> Self {
        Self { namespace: namespace.to_owned(), ..Self::default() }
    }

    pub fn one(key: &Key) -> Self {
        Self {
            field: Some(("metadata.name", key.name.clone())),
            ..Self::in_namespace(&key.namespace)
        }
    }

    /// Whether an object with this key can be among the selected.
    pub fn spans(&self, key: &Key) -> bool {
        let other_name = matches!(&self.field, Some(("metadata.name", name)) if *name != key.name);
        (self.namespace.is_empty() || self.namespace == key.namespace) && !other_name
    }

    pub fn field_selector(&self) -> Option<String> {
        let (field, value) = self.field.as_ref()?;
        Some(format!(
            "{field}={}",
            value.replace('\\', r"\\").replace(',', r"\,").replace('=', r"\=")
        ))
    }
}
