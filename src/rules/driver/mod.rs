//! Rules about driver resources and CSIDrivers.
//!
//! They also run where the driver controllers are off, and Plimsoll then may not read all that they
//! would like to. What cannot be read is left out in silence.

mod cascade;
mod in_use;
mod spec;
#[cfg(test)]
mod tests;

pub use self::cascade::cascade;
pub use self::in_use::in_use;
pub use self::spec::{spec, whole_spec};
