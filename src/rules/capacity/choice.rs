//! Reading a request in which a claim gets its node.

use serde::Deserialize;
use serde_json::value::RawValue;

use super::Subject;
use crate::capacity::consumers::{Claim, OwnerReference, Pod};
use crate::capacity::demand::Fresh;
use crate::capacity::identity::Uid;
use crate::model::meta::{MetaOnly, null_as_default};
use crate::model::resource::PODS;
use crate::model::{Key, Selection, json};
use crate::rules::{Context, Halt, Lookup};

/// A node for one claim, which decides the node for all of its pod's claims.
pub struct Choice {
    pub node: Box<str>,
    pub claim_uid: Uid,
    /// The name of the claim's pod. If there is none, `subject` is a pod with just this claim.
    pub pod_name: Option<String>,
    pub subject: Subject,
}

pub fn is_by_scheduler(cx: &Context) -> bool {
    let user = &cx.request.user;
    [&user.username]
        .into_iter()
        .chain(&user.groups)
        .any(|name| cx.config.capacity.is_scheduler(name))
}

impl Choice {
    /// `None` if the request gives no unbound claim a new node.
    pub fn read(cx: &Context) -> Result<Option<Self>, Halt> {
        if !cx.snapshot.ledger.is_in_use() {
            return Ok(None);
        }
        let (mut claim, old) = (cx.object::<Claim>()?, cx.old_object::<Claim>()?);
        let is_new = |node: &str| old.as_ref().is_none_or(|old| old.node.as_deref() != Some(node));
        let Some(node) = claim.node.take().filter(|node| !claim.bound && is_new(node)) else {
            return Ok(None);
        };
        claim.version = old.map(|old| old.version).unwrap_or_default();

        let (name, claim_uid) = (cx.request.name.as_str(), claim.uid);
        let (pod_name, pod) = pod_of(cx, &Key::new(&cx.request.namespace, name))?.unzip();
        let pod = pod.unwrap_or_else(|| Pod::with_only(name));
        let subject = Subject::new(cx, pod, Fresh::from([(name.into(), claim)]))?;
        Ok(Some(Self { node, claim_uid, pod_name, subject }))
    }

    /// Whether the node may have been chosen for another pod, which has other claims beside this one.
    pub fn is_ambiguous(&self, cx: &Context) -> bool {
        let claim = Key::new(&cx.request.namespace, &cx.request.name);
        let mut users = cx.snapshot.ledger.users(&claim);
        users.any(|(_, other)| is_schedulable(other) && other.claims != self.subject.pod.claims)
    }
}

fn is_schedulable(pod: &Pod) -> bool {
    pod.waiting.as_ref().is_some_and(|waiting| !waiting.is_gated)
}

/// The pod that the node was chosen for: of those that use the claim, the one that has waited longest.
fn pod_of(cx: &Context, claim: &Key) -> Result<Option<(String, Pod)>, Halt> {
    let precedence = |pod: &Pod| (!is_schedulable(pod), !pod.awaits_node(), pod.created);
    if let Some((name, pod)) =
        cx.snapshot.ledger.users(claim).min_by_key(|(_, pod)| precedence(pod))
    {
        return Ok(Some((name.to_owned(), pod.clone())));
    }
    // The scheduler's watch can be ahead of this one. Nobody else is worth a call.
    if !is_by_scheduler(cx) {
        return Ok(None);
    }
    let uses_claim =
        |pod: &Pod| pod.live && pod.claims.iter().any(|used| *used.name == *claim.name);
    let mut users = Vec::new();
    for object in candidates(cx, claim)? {
        if let Some(pod) = json::decode(object).ok().filter(uses_claim) {
            users.push((json::decode::<MetaOnly>(object)?.metadata.name, pod));
        }
    }
    Ok(users.into_iter().min_by_key(|(_, pod)| precedence(pod)))
}

/// The pod that owns an ephemeral claim, or else the namespace's pods that have no node.
fn candidates<'a>(cx: &Context<'a>, claim: &Key) -> Result<Vec<&'a RawValue>, Halt> {
    #[derive(Deserialize)]
    struct Owned {
        metadata: Owners,
    }
    #[derive(Deserialize)]
    #[serde(rename_all = "camelCase")]
    struct Owners {
        #[serde(default, deserialize_with = "null_as_default")]
        owner_references: Vec<OwnerReference>,
    }

    let owners = cx.object::<Owned>()?.metadata.owner_references;
    if let Some(owner) = owners.iter().find(|owner| owner.kind == "Pod") {
        return Ok(Vec::from_iter(cx.fetch(PODS, &Key::new(&claim.namespace, &*owner.name))?));
    }
    // In a burst, a list for each claim would put the watch further behind.
    cx.answer(Lookup::PodOfClaim(claim.clone()))?;
    let field = Some(("spec.nodeName", String::new()));
    cx.list(PODS, Selection { field, ..Selection::in_namespace(&claim.namespace) })
}
