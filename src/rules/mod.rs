//! The rules. Each is a pure function from a [`Context`] to a [`Verdict`]; the [`table`] says which
//! requests it sees.

pub mod capacity;
#[cfg(test)]
mod chart_schema;
mod context;
mod driver;
mod hive;
mod lookup;
pub mod request;
mod rule;
pub mod storage_class;
pub mod table;
mod verdict;
pub mod workload;

pub use self::context::{Context, Fetched};
pub use self::lookup::{Answer, Answers, Lookup};
pub use self::request::{Operation, Phase, Request};
pub use self::verdict::{Deferred, Halt, Outcome, Verdict};
