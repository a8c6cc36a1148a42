//! Rules about StorageClasses, and about which one a claim gets.

mod claims;
mod default_class;
mod succession;
#[cfg(test)]
mod tests;

pub use self::claims::{
    claim_class, class_by_default, class_in_use, missed_namespace_default, namespace_default,
};
pub use self::default_class::{default_class, pin, stored_default};
pub use self::succession::release_default;
