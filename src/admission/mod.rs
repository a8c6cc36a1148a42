//! From a request to a decision.
//!
//! The [table](crate::rules::table) says which rules see a request, and the [`pipeline`] runs them. A rule is a pure
//! function of its context. When it needs something that is not in the snapshot, it halts and
//! says what; the pipeline fetches that and runs the rule again from the start. So a typical
//! review makes no API call, and the rules stay synchronous.

mod decision;
pub mod pipeline;
pub mod probe;
pub mod registered;
pub mod registration;
mod response;
mod review;
#[cfg(test)]
pub mod testing;

pub use self::decision::{Decision, Reported};
pub use self::pipeline::Pipeline;
pub use self::response::response;
pub use self::review::Review;
