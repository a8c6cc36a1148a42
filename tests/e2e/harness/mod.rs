//! A real control plane for each test, and Plimsoll behind it.
//!
//! ```text
//! let cluster = Cluster::start();
//! let _plimsoll = cluster.plimsoll("defaultStorageClass: fast");
//! let warnings = cluster.apply(CLASS).warnings();
//! cluster.kubectl("delete storageclass fast").as_user("alice").succeeds();
//! eventually("it is gone", || cluster.list("storageclasses"), Vec::is_empty);
//! ```
//!
//! Everything ends when its handle is dropped, and a failing test shows the end of each log.
#![allow(dead_code, unused_imports, reason = "tests pick what they need")]

mod audit_log;
mod balancer;
mod cluster;
mod crds;
mod helm;
mod https;
mod kubectl;
mod kubelet;
mod plimsoll;
mod proxy;
mod registration;

pub use self::audit_log::AuditEvent;
pub use self::cluster::Cluster;
pub use self::crds::Crds;
pub use self::helm::{Release, SERVICE};
pub use self::https::HttpsServer;
pub use self::kubectl::Kubectl;
pub use self::plimsoll::{NAMESPACE, Plimsoll};
pub use self::proxy::{Call, Proxy};
pub use crate::support::*;
