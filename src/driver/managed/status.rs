//! A ManagedDriver's conditions.

use jiff::{SignedDuration, Timestamp};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{Condition, Time};
use kube::api::DynamicObject;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::State;
use crate::driver::object::LeftAlone;
use crate::driver::observation::{LONGEST, Observation, listed};
use crate::driver::plan::Inventory;
use crate::model::ObjectId;
use crate::model::event::Event;
use crate::model::json::{DecodeError, decode_value};
use crate::model::text::clipped;

const PASS_FAILED: &str = "PassFailed";
const ROLES_MISSING: &str = "RolesMissing";
const STAGED: &str = "WaitingForController";
/// The status must fit its object, however much is doubtful.
const MAX_WARNINGS: usize = 50;
const PROGRESS_DEADLINE: SignedDuration = SignedDuration::from_mins(15);

/// What Plimsoll last found.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Status {
    /// The generation of the spec that this status is about.
    pub observed_generation: i64,
    /// Available, Progressing, Degraded, StorageClassControllerDegraded and RemovalBlocked.
    #[schemars(extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["type"]))]
    pub conditions: Vec<Condition>,
    /// Assets whose kind is not installed. Each is applied when its CRD arrives.
    pub waiting: Vec<ObjectId>,
    /// Roles that the assets bind, and that neither they nor the cluster have.
    pub missing_roles: Vec<ObjectId>,
    /// Objects that Plimsoll neither writes nor deletes, each with the reason.
    pub left_alone: Vec<LeftAlone>,
    /// Unknown fields that were dropped from the assets, and placeholders that have no value.
    pub warnings: Vec<String>,
    #[serde(flatten)]
    pub inventory: Inventory,
}

/// A condition's status, reason and message.
type ConditionState = (bool, &'static str, String);

impl Status {
    /// The stored status of `resource`, which is empty if it has none yet.
    pub fn read(resource: &DynamicObject) -> Result<Self, DecodeError> {
        #[derive(Deserialize)]
        struct StatusOnly<T> {
            #[serde(default)]
            status: T,
        }
        // On its own first, as serde loses the path to a field that is flattened.
        decode_value::<StatusOnly<Inventory>>(&resource.data)?;
        decode_value(&resource.data).map(|StatusOnly { status }| status)
    }

    /// The status after a pass that ended at `now`.
    pub fn after(
        &self,
        observed: &Observation,
        inventory: Inventory,
        state: State,
        generation: i64,
        now: Timestamp,
    ) -> Self {
        // The API server keeps whole seconds.
        let now = Timestamp::from_second(now.as_second()).unwrap_or(now);
        let condition = |kind: &str, (holds, reason, message): ConditionState| {
            let status = if holds { "True" } else { "False" };
            let unchanged =
                self.conditions.iter().find(|old| old.type_ == kind && old.status == status);
            Condition {
                type_: kind.to_owned(),
                status: status.to_owned(),
                reason: reason.to_owned(),
                message,
                observed_generation: Some(generation),
                last_transition_time: unchanged
                    .map_or(Time(now), |old| old.last_transition_time.clone()),
            }
        };

        let unfinished = observed
            .workloads
            .iter()
            .filter_map(|health| Some(format!("{} {}", health.id, health.waiting_for.as_ref()?)));
        let progressing = match &observed.staged {
            Some(message) => (true, STAGED, message.clone()),
            None => when(listed(unfinished, "; "), "RollingOut"),
        };
        let progressing = condition("Progressing", progressing);
        let overdue = progressing.status == "True"
            && now.duration_since(progressing.last_transition_time.0) >= PROGRESS_DEADLINE;
        let degraded = match observed.failure() {
            Some(failure) => (true, PASS_FAILED, failure),
            None if overdue => (
                true,
                "ProgressDeadlineExceeded",
                format!("after 15 minutes, {}", progressing.message),
            ),
            None if state == State::Unmanaged => {
                (false, "Unmanaged", "Plimsoll changes nothing of this driver".to_owned())
            }
            None => {
                observed.unbound().map_or_else(as_expected, |roles| (false, ROLES_MISSING, roles))
            }
        };
        let warnings = observed.warnings.iter().take(MAX_WARNINGS);
        Self {
            observed_generation: generation,
            conditions: vec![
                condition("Available", available(observed)),
                progressing,
                condition("Degraded", degraded),
                condition(
                    "StorageClassControllerDegraded",
                    when(listed(&observed.class_failures, "; "), "ApplyFailed"),
                ),
                condition("RemovalBlocked", when(observed.blocked(), "DriverInUse")),
            ],
            waiting: observed.waiting.clone(),
            missing_roles: observed.missing_roles.clone(),
            left_alone: observed.left_alone.clone(),
            warnings: warnings.map(|text| clipped(text, LONGEST).into_owned()).collect(),
            inventory,
        }
    }

    /// The Events that tell what has changed since `before`.
    pub fn events(&self, before: &Self) -> Vec<Event> {
        let left_alone = self.left_alone.iter().filter(|it| !before.left_alone.contains(it));
        let warnings = self.warnings.iter().filter(|it| !before.warnings.contains(it));
        (self.changed_conditions(before).map(event))
            .chain(listed(left_alone, "; ").map(|note| Event::normal("LeftAlone", note)))
            .chain(listed(warnings, "; ").map(|note| Event::warning("DoubtfulAssets", note)))
            .collect()
    }

    /// The conditions that say something other than they did `before`.
    pub(super) fn changed_conditions<'a>(
        &'a self,
        before: &'a Self,
    ) -> impl Iterator<Item = &'a Condition> {
        self.conditions.iter().filter(|new| {
            match before.conditions.iter().find(|old| old.type_ == new.type_) {
                // Other messages change with every pod.
                Some(old) if new.reason == PASS_FAILED => old.message != new.message,
                Some(old) => old.reason != new.reason,
                None => new.status == "True" || new.reason == ROLES_MISSING,
            }
        })
    }
}

/// The Event that tells of a change to `condition`.
fn event(Condition { type_, status, reason, message, .. }: &Condition) -> Event {
    let separator = if message.is_empty() { "" } else { ": " };
    let note = format!("{type_} is {status}{separator}{message}");
    match (type_.as_str(), status == "True") {
        ("Available", true) => Event::normal("Available", note),
        ("Available", false) if reason == "Removed" => Event::normal("Unavailable", note),
        ("Available", false) => Event::warning("Unavailable", note),
        ("Progressing", true) if reason == STAGED => Event::normal(STAGED, note),
        ("Progressing", true) => Event::normal("RollingOut", note),
        ("Progressing", false) => Event::normal("RolledOut", note),
        ("RemovalBlocked", true) => Event::warning("RemovalBlocked", note),
        (_, true) => Event::warning("Degraded", note),
        _ if reason == ROLES_MISSING => Event::warning(ROLES_MISSING, note),
        _ => Event::normal("ConditionCleared", note),
    }
}

fn available(observed: &Observation) -> ConditionState {
    let unavailable =
        observed.workloads.iter().filter(|health| !health.available).map(|health| &health.id);
    match listed(unavailable, ", ") {
        _ if observed.removed => (false, "Removed", "the driver is removed".to_owned()),
        _ if observed.workloads.is_empty() => {
            (false, "NoWorkloads", "the driver has no workloads".to_owned())
        }
        Some(workloads) => {
            (false, "NoPodAvailable", format!("no pod is available for {workloads}"))
        }
        None => (true, "AsExpected", "every workload has an available pod".to_owned()),
    }
}

fn when(message: Option<String>, reason: &'static str) -> ConditionState {
    message.map_or_else(as_expected, |message| (true, reason, message))
}

fn as_expected() -> ConditionState {
    (false, "AsExpected", String::new())
}
