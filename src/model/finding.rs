//! What a rule has to say about an object.

use serde::Serialize;

/// How much a finding weighs when its rule is enforced.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Severity {
    Warn,
    Deny,
}

impl Severity {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Warn => "warn",
            Self::Deny => "deny",
        }
    }
}

/// One thing that is wrong, and what to do about it.
///
/// A rule reports what it would do when enforced. The pipeline adds the rule's name and applies
/// its mode.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Finding {
    pub severity: Severity,
    /// Such as `spec.storageClassName`. Empty when the finding is about the whole object.
    pub field: String,
    pub message: String,
    /// The message says what the rule's patch does, and is false if that is held back.
    #[serde(skip)]
    pub describes_patch: bool,
}

impl Finding {
    pub fn deny(field: impl Into<String>, message: impl Into<String>) -> Self {
        Self { severity: Severity::Deny, ..Self::warn(field, message) }
    }

    pub fn warn(field: impl Into<String>, message: impl Into<String>) -> Self {
        Self {
            severity: Severity::Warn,
            field: field.into(),
            message: message.into(),
            describes_patch: false,
        }
    }

    /// A warning of what the patch does. It must read well after "would be", as "stored as" does.
    pub fn patched(field: impl Into<String>, message: impl Into<String>) -> Self {
        Self { describes_patch: true, ..Self::warn(field, message) }
    }

    pub fn denies(&self) -> bool {
        self.severity == Severity::Deny
    }
}

/// The field path of one of the object's own annotations, as the API server writes it.
pub fn annotation_field(key: &str) -> String {
    format!("metadata.annotations[{key}]")
}
