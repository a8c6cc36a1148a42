//! `rollout-can-finish`: whether a change by the hooks would reach the pods.

use std::collections::HashMap;

use crate::config::cluster::Topology;
use crate::hooks::{self, Facts, ROLE_LABELS};
use crate::model::finding::Finding;
use crate::model::resource::DEPLOYMENTS;
use crate::model::tree::{Cursor, Tree};
use crate::rules::{Context, Outcome, Verdict};

/// The API server's default for both `maxSurge` and `maxUnavailable`.
const DEFAULT_PERCENT: i64 = 25;

pub fn rollout_can_finish(cx: &Context) -> Outcome {
    let workload = cx.workload()?;
    let spec = workload.root().get("spec");
    if !hooks::is_hooked(workload.root()) {
        return Ok(Verdict::default());
    }
    if !cx.request.is_for(DEPLOYMENTS) {
        return Ok(Vec::from_iter(held_back(spec.get("updateStrategy"))).into());
    }
    let Some(problem) = no_room_to_surge(cx, spec) else { return Ok(Verdict::default()) };
    let message = format!("{problem}; set maxSurge: 0 and maxUnavailable: 1");
    let stored: Option<Tree> = cx.old_object()?;
    let was_so =
        stored.is_some_and(|stored| no_room_to_surge(cx, stored.root().get("spec")).is_some());
    Ok(if was_so {
        Finding::warn("spec.strategy", message)
    } else {
        Finding::deny("spec.strategy", message)
    }
    .into())
}

/// People choose these strategies on purpose, so this is never a denial.
fn held_back(strategy: Cursor) -> Option<Finding> {
    let message = if strategy.get("type").text() == Some("OnDelete") {
        "with OnDelete the pods will not roll when a hook's value changes; delete them then, or use RollingUpdate".to_owned()
    } else {
        let partition = strategy
            .get("rollingUpdate")
            .get("partition")
            .integer()
            .filter(|partition| *partition > 0)?;
        format!(
            "the pods below partition {partition} will not roll when a hook's value changes; set it to 0"
        )
    };
    Some(Finding::warn("spec.updateStrategy", message))
}

fn no_room_to_surge(cx: &Context, spec: Cursor) -> Option<String> {
    let (strategy, template) = (spec.get("strategy"), spec.get("template"));
    let limit = |name| strategy.get("rollingUpdate").get(name);
    let surge = limit("maxSurge");
    if strategy.get("type").text() == Some("Recreate")
        || surge.integer() == Some(0)
        || surge.text() == Some("0%")
    {
        return None;
    }
    if let Some(port) = host_port(template.get("spec")) {
        return Some(format!("an extra pod may find host port {port} taken on every node"));
    }
    let replicas = spec.get("replicas").integer().unwrap_or(1);
    // A percentage is rounded down.
    let unavailable = limit("maxUnavailable").integer().unwrap_or_else(|| {
        let percent =
            limit("maxUnavailable").text().and_then(|text| text.strip_suffix('%')?.parse().ok());
        replicas.saturating_mul(percent.unwrap_or(DEFAULT_PERCENT)) / 100
    });
    let has_none_to_spare =
        |nodes: usize| i64::try_from(nodes).is_ok_and(|nodes| nodes <= replicas);
    (unavailable == 0 && repels_its_own(template) && nodes_for(cx, template.get("spec")).is_some_and(has_none_to_spare))
        .then(|| "the new pod has no node, as its anti-affinity keeps it from the old pods, which are on every one".to_owned())
}

/// A host port that an old and a new pod would want at the same time.
fn host_port(pod: Cursor) -> Option<i64> {
    let key = if pod.get("hostNetwork").is_true() { "containerPort" } else { "hostPort" };
    let containers = pod.get("containers").items().chain(pod.get("initContainers").items());
    containers
        .flat_map(|container| container.get("ports").items())
        .find_map(|port| port.get(key).integer().filter(|port| *port != 0))
}

/// Whether no two of these pods may share a node.
fn repels_its_own(template: Cursor) -> bool {
    let labels = template.get("metadata").get("labels").children();
    let labels: HashMap<_, _> = labels.filter_map(|label| label.key().zip(label.text())).collect();
    let holds = |requirement: Cursor| {
        let value = requirement.get("key").text().and_then(|key| labels.get(key).copied());
        let is_listed =
            value.is_some() && requirement.get("values").items().any(|item| item.text() == value);
        match requirement.get("operator").text() {
            Some("In") => is_listed,
            Some("NotIn") => !is_listed,
            Some("Exists") => value.is_some(),
            _ => value.is_none(),
        }
    };
    let anti_affinity = template.get("spec").get("affinity").get("podAntiAffinity");
    anti_affinity.get("requiredDuringSchedulingIgnoredDuringExecution").items().any(|term| {
        let selector = term.get("labelSelector");
        selector.is_map()
            && term.get("topologyKey").text() == Some("kubernetes.io/hostname")
            // With this key the term is about the pods of one revision only.
            && !term.get("matchLabelKeys").items().any(|key| key.text() == Some("pod-template-hash"))
            && selector.get("matchLabels").children().all(|label| label.key().and_then(|key| labels.get(key).copied()) == label.text())
            && selector.get("matchExpressions").items().all(holds)
    })
}

/// The most nodes that the pod could run on, if that is known.
fn nodes_for(cx: &Context, pod: Cursor) -> Option<usize> {
    let on_control_plane =
        ROLE_LABELS.iter().any(|role| pod.get("nodeSelector").get(role).exists());
    let cluster = &cx.snapshot.cluster_info;
    cluster.node_count(on_control_plane).or_else(|| {
        match Facts::new(cluster, &cx.config.cluster).topology? {
            Topology::SingleReplica => Some(1),
            Topology::DualReplica | Topology::HighlyAvailableArbiter => Some(2),
            Topology::HighlyAvailable | Topology::External => None,
        }
    })
}
