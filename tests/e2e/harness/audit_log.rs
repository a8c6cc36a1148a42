//! The API server's own account of who asked for what.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use serde::Deserialize;

use super::Cluster;
use crate::support::{consistently, read};

const PLIMSOLL_USER: &str = "system:serviceaccount:plimsoll-system:plimsoll";

/// One request. A watch is logged when it starts and again when it ends.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct AuditEvent {
    pub verb: String,
    #[serde(rename = "requestURI")]
    pub uri: String,
    pub user: User,
    pub user_agent: String,
    pub object_ref: ObjectRef,
    pub response_status: ResponseStatus,
    pub annotations: BTreeMap<String, String>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct User {
    pub username: String,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct ObjectRef {
    pub resource: String,
    pub namespace: String,
    pub name: String,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct ResponseStatus {
    pub code: u16,
}

impl AuditEvent {
    fn is_write(&self) -> bool {
        !matches!(self.verb.as_str(), "get" | "list" | "watch") && !self.uri.contains("dryRun=")
    }
}

impl Cluster {
    pub fn audit_log(&self) -> Vec<AuditEvent> {
        let log = read(self.sandbox.path("audit.log"));
        // The last line may be half written.
        let lines = log.split_inclusive('\n').filter(|line| line.ends_with('\n'));
        lines.map(|line| serde_json::from_str(line).unwrap()).collect()
    }

    pub fn requests_by_plimsoll(&self) -> Vec<AuditEvent> {
        let mut events = self.audit_log();
        events.retain(|event| event.user.username == PLIMSOLL_USER);
        events
    }

    /// Plimsoll's writes so far, as `VERB URI`, those that failed or changed nothing too. Leases are left out.
    pub fn writes_by_plimsoll(&self) -> Vec<String> {
        let requests = self.requests_by_plimsoll().into_iter();
        requests
            .filter(|event| event.is_write() && event.object_ref.resource != "leases")
            .map(|event| format!("{} {}", event.verb, event.uri))
            .collect()
    }

    /// Asserts that RBAC has refused Plimsoll nothing. It may have carried on without a word.
    #[track_caller]
    pub fn assert_plimsoll_had_its_rights(&self) {
        let is_refused = |event: &AuditEvent| {
            event.annotations.get("authorization.k8s.io/decision").is_some_and(|is| is == "forbid")
        };
        let mut requests = self.requests_by_plimsoll();
        for excused in self.while_starting.lock().iter().rev() {
            requests.drain(excused.clone());
        }
        let refused = requests.into_iter().filter(is_refused);
        let refused: BTreeSet<_> =
            refused.map(|event| format!("{} {}", event.verb, event.uri)).collect();
        assert!(refused.is_empty(), "deploy/chart/rbac does not allow {refused:#?}");
    }

    /// Asserts that Plimsoll writes nothing but Leases from now until `duration` has passed.
    #[track_caller]
    pub fn assert_plimsoll_rests(&self, duration: Duration) {
        let earlier = self.writes_by_plimsoll().len();
        let new_writes = || self.writes_by_plimsoll().split_off(earlier);
        consistently("Plimsoll writes nothing", duration, new_writes, Vec::is_empty);
    }
}
