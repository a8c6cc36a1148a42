//! A ClusterDeployment's conditions: their types, their order and their timestamps.

use std::collections::BTreeMap;

use jiff::Timestamp;

use crate::hive::api::Condition;
use crate::hive::api::ConditionStatus::{self, False, True, Unknown};
use crate::model::event::Event;

pub(super) const AUTHENTICATION_FAILURE: &str = "AuthenticationFailure";
pub(super) const DEPROVISION_LAUNCH_ERROR: &str = "DeprovisionLaunchError";
pub(super) const DNS_NOT_READY: &str = "DNSNotReady";
pub(super) const IMAGES_NOT_RESOLVED: &str = "InstallImagesNotResolved";
pub(super) const INSTALL_COMPLETED: &str = "ClusterInstallCompleted";
pub(super) const INSTALL_FAILED: &str = "ClusterInstallFailed";
pub(super) const INSTALL_LAUNCH_ERROR: &str = "InstallLaunchError";
pub(super) const INSTALL_REQUIREMENTS_MET: &str = "ClusterInstallRequirementsMet";
pub(super) const INSTALL_STOPPED: &str = "ClusterInstallStopped";
pub(super) const PROVISIONED: &str = "Provisioned";
pub(super) const PROVISION_FAILED: &str = "ProvisionFailed";
pub(super) const PROVISION_STOPPED: &str = "ProvisionStopped";
pub(super) const REQUIREMENTS_MET: &str = "RequirementsMet";
pub(super) const SYNC_SET_FAILED: &str = "SyncSetFailed";

/// Plimsoll's own: why a deletion that was asked for, or is due, does not happen. It is present
/// only while it is true.
pub(super) const DELETION_BLOCKED: &str = "DeletionBlocked";

/// Written by old releases of Hive.
const LEGACY: &str = "ClusterImageSetNotFound";

const ALWAYS_PRESENT: [&str; 15] = [
    AUTHENTICATION_FAILURE,
    DEPROVISION_LAUNCH_ERROR,
    DNS_NOT_READY,
    IMAGES_NOT_RESOLVED,
    INSTALL_COMPLETED,
    INSTALL_FAILED,
    INSTALL_LAUNCH_ERROR,
    INSTALL_REQUIREMENTS_MET,
    INSTALL_STOPPED,
    "InstallerImageResolutionFailed",
    PROVISIONED,
    PROVISION_FAILED,
    PROVISION_STOPPED,
    REQUIREMENTS_MET,
    SYNC_SET_FAILED,
];

/// The first four belong to Hive's other controllers, which sort the same list.
const GOOD_WHEN_TRUE: [&str; 8] = [
    "ActiveAPIURLOverride",
    "AWSPrivateLinkReady",
    "Hibernating",
    "Ready",
    INSTALL_COMPLETED,
    INSTALL_REQUIREMENTS_MET,
    PROVISIONED,
    REQUIREMENTS_MET,
];

/// Bad states that every healthy cluster passes through, and that deserve no warning.
const ROUTINE_REASONS: [&str; 5] =
    ["DNSNotReady", "Deprovisioned", "Deprovisioning", "MissingClusterSync", "Provisioning"];

/// The stored conditions and what a pass wants of them. Only the last word on each counts, so a
/// condition that is set twice in a pass does not flicker.
pub(super) struct Conditions<'a> {
    stored: &'a [Condition],
    wanted: BTreeMap<&'static str, Condition>,
}

impl<'a> Conditions<'a> {
    pub fn new(stored: &'a [Condition]) -> Self {
        let wanted = BTreeMap::new();
        let mut conditions = Self { stored, wanted };
        for kind in ALWAYS_PRESENT {
            if conditions.stored(kind).is_none() {
                conditions.reset(kind);
            }
        }
        conditions
    }

    pub fn stored(&self, kind: &str) -> Option<&'a Condition> {
        self.stored.iter().find(|condition| condition.kind == kind)
    }

    pub fn is(&self, kind: &str, status: ConditionStatus) -> bool {
        let current = self.wanted.get(kind).or_else(|| self.stored(kind));
        current.is_some_and(|condition| condition.status == status)
    }

    pub fn set(
        &mut self,
        kind: &'static str,
        status: ConditionStatus,
        reason: &str,
        message: impl Into<String>,
    ) {
        let condition = Condition {
            kind: kind.to_owned(),
            status,
            reason: reason.to_owned(),
            message: message.into(),
            ..Condition::default()
        };
        self.wanted.insert(kind, condition);
    }

    pub fn reset(&mut self, kind: &'static str) {
        self.set(kind, Unknown, "Initialized", "Not determined yet");
    }

    /// Gives `kind` the status, reason and message of another object's condition.
    pub fn mirror(&mut self, kind: &'static str, source: &Condition) {
        self.set(kind, source.status, &source.reason, &source.message);
    }

    /// Ends provisioning for good.
    pub fn stop(&mut self, reason: &str, message: impl Into<String>) {
        self.set(PROVISION_STOPPED, True, reason, message);
        let message = "No further attempt will be made; ProvisionStopped says why";
        self.set(PROVISIONED, False, "ProvisionStopped", message);
    }

    fn changes(&self) -> impl Iterator<Item = (&'static str, &Condition)> {
        let wanted = self.wanted.iter().map(|(kind, new)| (*kind, new));
        wanted.filter(|(kind, new)| {
            self.stored(kind).is_none_or(|old| {
                (old.status, &old.reason, &old.message) != (new.status, &new.reason, &new.message)
            })
        })
    }

    /// The list to store. It is the stored one, in the stored order, if nothing has changed.
    pub fn resolve(&self, now: Timestamp) -> Vec<Condition> {
        let mut list = self.stored.to_vec();
        list.retain(|old| old.kind != LEGACY);
        if !self.wanted.contains_key(DELETION_BLOCKED) {
            list.retain(|old| old.kind != DELETION_BLOCKED);
        }
        for (kind, new) in self.changes() {
            let same_status = self.stored(kind).filter(|old| old.status == new.status);
            let since = same_status.and_then(|old| old.last_transition_time);
            list.retain(|old| old.kind != kind);
            list.push(Condition {
                last_probe_time: Some(now),
                last_transition_time: since.or(Some(now)),
                ..new.clone()
            });
        }
        if list != self.stored {
            list.sort_by(|a, b| (Health::of(a), &a.kind).cmp(&(Health::of(b), &b.kind)));
        }
        list
    }

    /// A warning for each condition that is turning bad. The message stays in the status: it may
    /// be another controller's, and Events have more readers.
    pub fn new_warnings(&self) -> Vec<Event> {
        self.changes()
            .filter(|(kind, new)| {
                Health::of(new) == Health::Bad
                    && !ROUTINE_REASONS.contains(&new.reason.as_str())
                    && !kind.starts_with("ClusterInstall")
            })
            .map(|(kind, Condition { status, reason, .. })| {
                let message = format!("{kind} is {status:?} ({reason}); the status says more");
                Event::warning(kind, message)
            })
            .collect()
    }
}

/// In the order of the list.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Health {
    Bad,
    Good,
    Unknown,
}

impl Health {
    fn of(condition: &Condition) -> Self {
        let good_when_true = GOOD_WHEN_TRUE.contains(&condition.kind.as_str());
        match (condition.status, good_when_true) {
            (Unknown, _) => Self::Unknown,
            (True, true) | (False, false) => Self::Good,
            (True, false) | (False, true) => Self::Bad,
        }
    }
}
