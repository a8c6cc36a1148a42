//! Rules for Deployments and DaemonSets that opt in to hooks.

mod placeholders;
mod render;
mod rollout;

pub use self::placeholders::{stored_placeholder, unresolved_placeholder};
pub use self::render::{Rendering, hooks, hooks_are_current, refreshed};
pub use self::rollout::rollout_can_finish;
