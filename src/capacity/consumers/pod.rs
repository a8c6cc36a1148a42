//! What the ledger reads of a pod.

use std::collections::{BTreeMap, HashSet};

use jiff::Timestamp;
use serde::Deserialize;
use serde::de::IgnoredAny;

use super::{Claim, EXTENDER_MARK, WireMeta, present};
use crate::capacity::constraints::{Constraints, NodeSelector, Toleration};
use crate::capacity::identity::{Uid, Version};
use crate::model::meta::null_as_default;

/// The API server's message of a denial names the rule.
const DENIAL_MARK: &str = "pool-overcommit: ";
const LONGEST_NAME: usize = 253;

/// A Pod.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(from = "WirePod")]
pub struct Pod {
    pub uid: Uid,
    pub version: Version,
    pub created: Option<Timestamp>,
    pub node: Option<Box<str>>,
    /// Neither terminating nor finished.
    pub live: bool,
    pub is_finished: bool,
    /// It has a node, where its volumes are not known to be mounted yet.
    pub is_starting: bool,
    /// Each claim once.
    pub claims: Box<[PodClaim]>,
    /// Set while it is live and has no node.
    pub waiting: Option<Box<Waiting>>,
}

/// What matters of a pod only until it is scheduled.
#[derive(Clone, Debug, PartialEq)]
pub struct Waiting {
    /// `None` if they are too large to keep.
    pub constraints: Option<Constraints>,
    pub nominated_node: Option<Box<str>>,
    /// Set if Plimsoll had a part in the scheduler's last failure.
    pub refusal: Option<Refusal>,
    pub retries: usize,
    pub is_gated: bool,
    pub may_preempt: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Refusal {
    Denied,
    FilteredOut,
}

/// A claim that a pod names, or one of its generic ephemeral volumes.
#[derive(Clone, Debug, PartialEq)]
pub struct PodClaim {
    pub name: Box<str>,
    pub template: Option<Box<Claim>>,
}

impl Default for Pod {
    fn default() -> Self {
        WirePod::default().into()
    }
}

impl Pod {
    /// Stands in for the pod of a claim that has none.
    pub fn with_only(claim: &str) -> Self {
        let claims = Box::new([PodClaim { name: claim.into(), template: None }]);
        Self { claims, ..Self::default() }
    }

    pub fn is_unstarted(&self) -> bool {
        self.awaits_node() || self.is_starting
    }

    pub fn awaits_node(&self) -> bool {
        self.waiting.is_some()
    }
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct WirePod {
    #[serde(deserialize_with = "null_as_default")]
    metadata: WireMeta,
    spec: PodSpec,
    #[serde(deserialize_with = "null_as_default")]
    status: PodStatus,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct PodSpec {
    node_name: Option<Box<str>>,
    volumes: Option<Vec<PodVolume>>,
    node_selector: Option<BTreeMap<String, String>>,
    affinity: Option<Affinity>,
    tolerations: Option<Vec<Toleration>>,
    scheduling_gates: Option<Vec<IgnoredAny>>,
    preemption_policy: Option<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Affinity {
    node_affinity: Option<NodeAffinity>,
}

#[derive(Deserialize)]
struct NodeAffinity {
    #[serde(rename = "requiredDuringSchedulingIgnoredDuringExecution")]
    required: Option<NodeSelector>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct PodStatus {
    phase: Option<String>,
    nominated_node_name: Option<Box<str>>,
    conditions: Option<Vec<Condition>>,
}

#[derive(Deserialize)]
struct Condition {
    r#type: Option<String>,
    status: Option<String>,
    message: Option<String>,
}

impl PodStatus {
    /// The kubelet makes a pod's sandbox only once its volumes are mounted.
    fn has_volumes(&self) -> bool {
        let has_sandbox = |it: &Condition| {
            it.r#type.as_deref() == Some("PodReadyToStartContainers")
                && it.status.as_deref() == Some("True")
        };
        self.phase.as_deref().is_some_and(|phase| phase != "Pending")
            || self.conditions.iter().flatten().any(has_sandbox)
    }

    fn refusal(&self) -> Option<Refusal> {
        let mut conditions = self.conditions.iter().flatten();
        let scheduled = conditions.find(|it| it.r#type.as_deref() == Some("PodScheduled"))?;
        let message = scheduled.message.as_deref()?;
        if message.contains(DENIAL_MARK) {
            Some(Refusal::Denied)
        } else {
            message.contains(EXTENDER_MARK).then_some(Refusal::FilteredOut)
        }
    }
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct PodVolume {
    name: String,
    persistent_volume_claim: Option<NamedClaim>,
    ephemeral: Option<Ephemeral>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct NamedClaim {
    claim_name: Box<str>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Ephemeral {
    volume_claim_template: Option<Box<Claim>>,
}

impl From<WirePod> for Pod {
    fn from(WirePod { metadata, spec, status }: WirePod) -> Self {
        let (uid, version) = metadata.identity();
        // It is copied for each volume, and mutating admission comes before its validation.
        let pod = metadata.name.or(metadata.generate_name).filter(|it| it.len() <= LONGEST_NAME);
        let pod = pod.unwrap_or_default();
        let claim_of = |volume: PodVolume| match volume.persistent_volume_claim {
            Some(named) => Some(PodClaim { name: named.claim_name, template: None }),
            None => Some(PodClaim {
                name: format!("{pod}-{}", volume.name).into(),
                template: Some(volume.ephemeral?.volume_claim_template?),
            }),
        };
        let mut seen = HashSet::new();
        let claims = spec.volumes.into_iter().flatten().filter_map(claim_of);
        let finished = matches!(status.phase.as_deref(), Some("Succeeded" | "Failed"));
        let (node, live) =
            (present(spec.node_name), !finished && metadata.deletion_timestamp.is_none());
        let is_starting = live && node.is_some() && !status.has_volumes();
        let waiting = (live && node.is_none()).then(|| {
            let constraints = Constraints {
                labels: spec.node_selector.unwrap_or_default(),
                affinity: spec.affinity.and_then(|affinity| affinity.node_affinity?.required),
                tolerations: spec.tolerations.unwrap_or_default(),
            };
            Box::new(Waiting {
                constraints: constraints.bounded(),
                refusal: status.refusal(),
                is_gated: spec.scheduling_gates.is_some_and(|gates| !gates.is_empty()),
                may_preempt: spec.preemption_policy.is_none_or(|policy| policy != "Never"),
                nominated_node: present(status.nominated_node_name),
                retries: metadata.annotations.retries.and_then(|it| it.parse().ok()).unwrap_or(0),
            })
        });
        Self {
            uid,
            version,
            created: metadata.creation_timestamp,
            node,
            live,
            is_finished: finished,
            is_starting,
            claims: claims.filter(|claim| seen.insert(claim.name.clone())).collect(),
            waiting,
        }
    }
}
