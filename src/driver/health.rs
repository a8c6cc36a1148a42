//! Whether a workload is serving, and whether its rollout has finished.

use kube::ResourceExt;
use kube::api::DynamicObject;
use serde_json::Value;

use super::json::{at, items, text};
use super::object::{LiveExt, Part};
use crate::model::ObjectId;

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
        let count = |pointer| at(&live.data, pointer).as_i64().unwrap_or_default();
        let [wanted, running, updated, available] = match id.part() {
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
        .map(count);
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

fn is_observed(workload: &DynamicObject) -> bool {
    at(&workload.data, "/status/observedGeneration").as_i64() >= workload.metadata.generation
}

/// Whether `pod` holds up the rollout of `stateful_set`.
///
/// A StatefulSet replaces no pod until it is ready, so one that was given a bad image stays broken
/// after the image is corrected. Revisions are compared, not images, which a webhook may rewrite.
pub fn is_stuck(stateful_set: &DynamicObject, pod: &DynamicObject) -> bool {
    let wanted = text(&stateful_set.data, "/status/updateRevision");
    let ready = |condition: &Value| {
        text(condition, "/type") == "Ready" && text(condition, "/status") == "True"
    };
    is_observed(stateful_set)
        && text(&stateful_set.data, "/spec/updateStrategy/type") != "OnDelete"
        && at(&stateful_set.data, "/spec/updateStrategy/rollingUpdate/partition")
            .as_i64()
            .unwrap_or_default()
            == 0
        && pod
            .owner_references()
            .iter()
            .any(|owner| Some(&owner.uid) == stateful_set.metadata.uid.as_ref())
        && !pod.is_terminating()
        && !wanted.is_empty()
        && pod.label("controller-revision-hash") != Some(wanted)
        && !items(&pod.data, "/status/conditions").iter().any(ready)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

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

    #[test]
    fn only_an_unready_pod_of_an_old_revision_is_stuck() {
        let set = stored(
            &json!({"metadata": {"uid": "u", "generation": 2}, "status": {"observedGeneration": 2, "updateRevision": "new"}}),
        );
        let pod = |owner, revision, ready| {
            stored(&json!({
                "metadata": {"ownerReferences": [{"uid": owner}], "labels": {"controller-revision-hash": revision}},
                "status": {"conditions": [{"type": "Ready", "status": ready}]},
            }))
        };
        assert!(is_stuck(&set, &pod("u", "old", "False")));
        assert!(!is_stuck(&set, &pod("u", "old", "True")));
        assert!(!is_stuck(&set, &pod("u", "new", "False")));
        assert!(!is_stuck(&set, &pod("another", "old", "False")));
    }
}
