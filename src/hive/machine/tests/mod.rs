//! The machine against an API server and a Hive that live in memory.

mod crashes;
mod deleting;
mod hub;
mod installed;
mod installing;
mod others;
mod waiting;
