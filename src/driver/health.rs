//! Whether a workload is serving, and whether its rollout has finished.

use kube::api::DynamicObject;

use super::object::Part;
use crate::model::ObjectId;
use crate::model::json::at;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Health {
    pub id: ObjectId,
    /// It has an available pod. A workload that wants no pods is not available.
    pub available: bool,
    /// What its rollout is waiting for.
    pub waiting_for: Option<String>,
}

impl Health {
    pub fn of(id: &ObjectId, live: Option<&DynamicObject>) -> Self {
        let Some(live) = live else {
            return Self {
                id: id.clone(),
                available: false,
                waiting_for: Some("does not exist".to_owned()),
            };
        };
        let PodCounts { wanted, running, updated, available } = PodCounts::of(id.part(), live);
        let waiting_for = if !is_observed(live) {
            Some("has a change that its controller has not seen yet".to_owned())
        } else if updated < wanted {
            Some(format!("has {updated} of {wanted} pods up to date"))
        } else if running > updated {
            Some(format!("has {} old pods left", running - updated))
        } else {
            (available < wanted).then(|| format!("has {available} of {wanted} pods available"))
        };
        Self { id: id.clone(), available: available > 0, waiting_for }
    }

    pub fn is_ready(&self) -> bool {
        self.available && self.waiting_for.is_none()
    }
}

/// What each kind of workload reports under names of its own.
struct PodCounts {
    wanted: i64,
    running: i64,
    updated: i64,
    available: i64,
}

impl PodCounts {
    fn of(part: Part, workload: &DynamicObject) -> Self {
        let [wanted, running, updated, available] = match part {
            Part::NodePlugin => [
                "/status/desiredNumberScheduled",
                "/status/currentNumberScheduled",
                "/status/updatedNumberScheduled",
                "/status/numberAvailable",
            ],
            _ => [
                "/spec/replicas",
                "/status/replicas",
                "/status/updatedReplicas",
                "/status/availableReplicas",
            ],
        }
        .map(|pointer| at(&workload.data, pointer).as_i64().unwrap_or_default());
        Self { wanted, running, updated, available }
    }
}

/// Whether a DaemonSet has nodes to run on, and no available pod on any.
pub fn is_down_everywhere(daemon_set: &DynamicObject) -> bool {
    let pods = PodCounts::of(Part::NodePlugin, daemon_set);
    pods.wanted > 0 && pods.available == 0
}

/// Whether a Deployment or a StatefulSet still runs pods of an earlier template.
pub fn has_old_pods(controller: &DynamicObject) -> bool {
    let pods = PodCounts::of(Part::Controller, controller);
    pods.running > pods.updated
}

pub fn is_observed(workload: &DynamicObject) -> bool {
    at(&workload.data, "/status/observedGeneration").as_i64() >= workload.metadata.generation
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::driver::object::stored;

    fn health(kind: &str, replicas: i64, status: &Value) -> (bool, Option<String>) {
        let live = json!({"metadata": {"generation": 2}, "spec": {"replicas": replicas}, "status": status});
        let health = Health::of(&ObjectId::new("apps/v1", kind, "ns", "w"), Some(&stored(&live)));
        (health.available, health.waiting_for)
    }

    #[test]
    fn none_of_none_is_not_available() {
        assert_eq!(health("DaemonSet", 0, &json!({"observedGeneration": 2})), (false, None));
        assert_eq!(health("Deployment", 0, &json!({"observedGeneration": 2})), (false, None));
    }

    #[test]
    fn a_rollout_says_what_it_waits_for_while_the_old_pods_serve() {
        for (observed, running, updated, available, expected) in [
            (1, 2, 2, 2, Some("has a change that its controller has not seen yet")),
            (2, 2, 1, 2, Some("has 1 of 2 pods up to date")),
            (2, 3, 2, 2, Some("has 1 old pods left")),
            (2, 2, 2, 1, Some("has 1 of 2 pods available")),
            (2, 2, 2, 2, None),
        ] {
            let status = json!({"observedGeneration": observed, "replicas": running, "updatedReplicas": updated, "availableReplicas": available});
            assert_eq!(health("Deployment", 2, &status), (true, expected.map(str::to_owned)));
        }
    }
}
