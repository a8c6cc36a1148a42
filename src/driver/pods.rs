//! The pods of a driver's workloads.

use jiff::{SignedDuration, Timestamp};
use kube::ResourceExt;
use kube::api::DynamicObject;
use serde_json::Value;

use super::health::is_observed;
use super::object::LiveExt;
use crate::model::json::{self, at, items, text};

/// Few CSI controllers have a readiness probe, so a pod that crashes is ready between its start and
/// its crash, and that can finish a rollout. One that has been ready for this long has started.
pub const STEADY_AFTER: SignedDuration = SignedDuration::from_secs(15);

/// A label selector that takes in at least the pods of `workload`.
pub fn selector(workload: &DynamicObject) -> String {
    let labels = json::entries(&workload.data, "/spec/selector/matchLabels");
    labels.map(|(key, value)| format!("{key}={}", text(value, ""))).collect::<Vec<_>>().join(",")
}

/// Whether `pod` runs for `workload`. The selectors of a driver's workloads may overlap.
pub fn runs_for(workload: &DynamicObject, pod: &DynamicObject) -> bool {
    let hash = pod.label("pod-template-hash");
    let replica_set = hash.map(|hash| format!("{}-{hash}", workload.name_any()));
    let is_owned = pod.owner_references().iter().any(|owner| {
        Some(&owner.uid) == workload.metadata.uid.as_ref()
            || Some(&owner.name) == replica_set.as_ref()
    });
    is_owned && !pod.is_terminating() && !is_finished(at(&pod.data, "/status"))
}

/// Whether a pod with this status has stopped for good.
pub fn is_finished(status: &Value) -> bool {
    matches!(text(status, "/phase"), "Succeeded" | "Failed")
}

/// Whether `pod` has been ready for [`STEADY_AFTER`].
pub fn is_steady(pod: &DynamicObject, now: Timestamp) -> bool {
    ready_condition(pod).is_some_and(|ready| {
        let since = text(ready, "/lastTransitionTime").parse().ok();
        since.is_none_or(|since| now.duration_since(since) >= STEADY_AFTER)
    })
}

/// Whether one of its pods holds up the rollout of `stateful_set`.
///
/// A StatefulSet replaces no pod until it is ready, so one that was given a bad image stays broken
/// after the image is corrected. Revisions are compared, not images, which a webhook may rewrite.
pub fn is_stuck(stateful_set: &DynamicObject, pod: &DynamicObject) -> bool {
    let wanted = text(&stateful_set.data, "/status/updateRevision");
    let partition = at(&stateful_set.data, "/spec/updateStrategy/rollingUpdate/partition");
    is_observed(stateful_set)
        && rolls_by_itself(&stateful_set.data)
        && partition.as_i64().unwrap_or_default() == 0
        && !wanted.is_empty()
        && pod.label("controller-revision-hash") != Some(wanted)
        && ready_condition(pod).is_none()
}

/// Whether a change of its template restarts a workload's pods.
pub fn rolls_by_itself(workload: &Value) -> bool {
    text(workload, "/spec/updateStrategy/type") != "OnDelete"
}

fn ready_condition(pod: &DynamicObject) -> Option<&Value> {
    let mut conditions = items(&pod.data, "/status/conditions").iter();
    conditions.find(|it| text(it, "/type") == "Ready" && text(it, "/status") == "True")
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::driver::object::stored;

    #[test]
    fn a_pod_runs_for_its_owner_or_its_replica_sets_until_it_ends() {
        let workload = stored(&json!({"metadata": {"name": "csi", "uid": "u"}}));
        for (owner, phase, expected) in [
            (json!({"uid": "u"}), "Running", true),
            (json!({"uid": "u"}), "Failed", false),
            (json!({"name": "csi-5d"}), "Pending", true),
            (json!({"name": "csi-helper-5d"}), "Running", false),
        ] {
            let metadata =
                json!({"ownerReferences": [owner], "labels": {"pod-template-hash": "5d"}});
            let pod = stored(&json!({"metadata": metadata, "status": {"phase": phase}}));
            assert_eq!(runs_for(&workload, &pod), expected, "{owner} {phase}");
        }
    }

    #[test]
    fn a_pod_is_steady_once_it_has_been_ready_for_a_while() {
        let steady = |ready, seconds| {
            let condition = json!({"type": "Ready", "status": ready, "lastTransitionTime": Timestamp::UNIX_EPOCH});
            let pod = stored(&json!({"metadata": {}, "status": {"conditions": [condition]}}));
            is_steady(&pod, Timestamp::from_second(seconds).unwrap())
        };
        assert_eq!(
            [steady("True", 14), steady("True", 15), steady("False", 60)],
            [false, true, false]
        );
    }

    #[test]
    fn only_an_unready_pod_of_an_old_revision_is_stuck() {
        let set = stored(
            &json!({"metadata": {"generation": 2}, "status": {"observedGeneration": 2, "updateRevision": "new"}}),
        );
        let pod = |revision, ready| {
            stored(&json!({
                "metadata": {"labels": {"controller-revision-hash": revision}},
                "status": {"conditions": [{"type": "Ready", "status": ready}]},
            }))
        };
        assert!(is_stuck(&set, &pod("old", "False")));
        assert!(!is_stuck(&set, &pod("old", "True")));
        assert!(!is_stuck(&set, &pod("new", "False")));
    }
}
