//! `statefulset-resize`: takes a larger size in a claim template, which Kubernetes would refuse, as
//! a wish for the set's claims to grow.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use k8s_openapi::api::storage::v1::StorageClass;

use super::claim_fits::SIZE;
use super::what_if;
use crate::capacity::consumers::Claim;
use crate::capacity::explain::ASK_FOR_LESS;
use crate::capacity::resize::{CLAIM_SIZES, ClaimSet, Size, Template, format_sizes, possible_sets};
use crate::model::Key;
use crate::model::finding::Finding;
use crate::model::meta::MetaOnly;
use crate::model::patch::{Patch, Pointer, pointer};
use crate::model::quantity::Quantity;
use crate::model::resource::{STATEFUL_SETS, STORAGE_CLASSES};
use crate::model::text::some_of;
use crate::rules::storage_class::class_by_default;
use crate::rules::{Context, Halt, Lookup, Outcome, Verdict};

/// CEL for the updates that change a template, or drop the wanted sizes.
pub const CHANGES_TEMPLATES: &str = "\
    object.spec.?volumeClaimTemplates.orValue([]) != oldObject.spec.?volumeClaimTemplates.orValue([]) || \
    oldObject.metadata.?annotations[?'plimsoll.dev/claim-sizes'].hasValue() && \
    !object.metadata.?annotations[?'plimsoll.dev/claim-sizes'].hasValue()";

/// Each costs an API call.
const MAX_POSSIBLE_SETS: usize = 12;

/// An update of a StatefulSet. To send the stored size cannot be told from no edit at all, so a
/// wanted size stays until another is sent, or the annotation is emptied.
pub fn record_sizes(cx: &Context) -> Outcome {
    let set: ClaimSet = cx.object()?;
    let Some(stored) = cx.old_object::<ClaimSet>()? else { return Ok(Verdict::default()) };
    let mut verdict = Verdict::default();
    let mut sizes = set.recorded.clone().or_else(|| stored.recorded.clone()).unwrap_or_default();
    for (index, (new, old)) in set.templates.iter().zip(&stored.templates).enumerate() {
        let Some((wanted, kept)) = new.size.as_ref().zip(old.size.as_ref()) else { continue };
        // Any other edit is the API server's to refuse.
        if new.name != old.name || wanted.bytes <= kept.bytes {
            continue;
        }
        let templates = pointer(["spec", "volumeClaimTemplates"]).index(index);
        let size =
            ["spec", "resources", "requests", "storage"].into_iter().fold(templates, Pointer::key);
        verdict.patch.replace(size, kept.text.as_str());
        if stored.wanted(old).is_none_or(|before| before.bytes != wanted.bytes) {
            let field = format!("spec.volumeClaimTemplates[{index}].{SIZE}");
            verdict.findings.extend(judge(cx, &stored, old, wanted, &field)?);
        }
        if sizes.get(&new.name).is_none_or(|recorded| recorded.bytes != wanted.bytes) {
            sizes.insert(new.name.clone(), wanted.clone());
        }
    }
    if sizes != set.recorded.unwrap_or_default() {
        record(cx, &sizes, &mut verdict.patch)?;
    }
    Ok(verdict)
}

fn record(cx: &Context, sizes: &BTreeMap<String, Size>, patch: &mut Patch) -> Result<(), Halt> {
    let MetaOnly { metadata } = cx.object()?;
    let mut annotations = metadata.annotations.clone();
    annotations.insert(CLAIM_SIZES.to_owned(), format_sizes(sizes));
    patch.set_metadata("annotations", &metadata.annotations, &annotations);
    Ok(())
}

/// What to say of a size that is newly wanted.
fn judge(
    cx: &Context,
    set: &ClaimSet,
    template: &Template,
    wanted: &Size,
    field: &str,
) -> Result<Vec<Finding>, Halt> {
    let namespace = &cx.request.namespace;
    let members = cx.snapshot.ledger.members(namespace, set).into_iter();
    let claims: Vec<_> = members
        .filter(|(it, _)| it.template.name == template.name)
        .map(|(it, claim)| (it.name, claim))
        .collect();

    // Claims keep the class that they were given, which may no longer be the default.
    let mut classes: BTreeSet<_> = claims.iter().map(|(_, claim)| claim.class.as_deref()).collect();
    if claims.is_empty() {
        classes.insert(
            template
                .claim
                .class
                .as_deref()
                .or_else(|| class_by_default(cx.snapshot, cx.config, namespace)),
        );
    }
    for class in classes {
        if let Some(reason) = why_fixed(cx, class.unwrap_or_default())? {
            return Ok(vec![Finding::deny(
                field,
                format!("the set's claims cannot grow, as {reason}"),
            )]);
        }
    }

    let kept = template.claim.size;
    let message = format!(
        "stored as {kept}, as a template cannot change; the set's claims will grow to {}",
        wanted.text
    );
    let mut findings = vec![Finding::patched(field, message)];
    let larger: Vec<_> = claims
        .iter()
        .filter(|(_, claim)| claim.size > wanted.bytes)
        .map(|(name, _)| name)
        .collect();
    if !larger.is_empty() {
        findings.push(Finding::warn(
            field,
            format!("no claim is shrunk, so these stay larger: {}", some_of(larger)),
        ));
    }
    findings
        .extend(lacks_room(cx, &claims, wanted.bytes).map(|message| Finding::warn(field, message)));
    Ok(findings)
}

/// Why a class's claims cannot grow, if so. It is read afresh, as one apply may have just changed it.
pub fn why_fixed(cx: &Context, class: &str) -> Result<Option<String>, Halt> {
    if class.is_empty() {
        return Ok(Some("they have no class".to_owned()));
    }
    Ok(match cx.fetch::<StorageClass>(STORAGE_CLASSES, &Key::cluster(class))? {
        Some(found) if found.allow_volume_expansion == Some(true) => None,
        Some(_) => Some(format!(
            "class {class:?} does not allow it; set allowVolumeExpansion: true on the class first, if its driver can"
        )),
        None if cx.snapshot.from_files => None,
        None => Some(format!("there is no class {class:?}")),
    })
}

/// The replicas that share a pool grow into it together.
fn lacks_room(cx: &Context, claims: &[(String, &Claim)], size: Quantity) -> Option<String> {
    let (what_if, mut taken) = (what_if(cx), HashMap::<_, Quantity>::new());
    claims.iter().find_map(|(name, claim)| {
        let grown = Claim { size, ..Claim::clone(claim) };
        let group = what_if.ledger.demand_of_growth(
            &cx.request.namespace,
            name,
            &grown,
            claim.provisioned(),
        )?;
        let node = what_if.ledger.node_of(claim)?;
        let room = what_if.room_on(node, &group)?;
        let earlier = taken.entry(room.pool.key.clone()).or_default();
        let fits = room.fits_with(Quantity::ZERO - *earlier);
        if group.class.adds_up() {
            *earlier = *earlier + room.needed;
        }
        (!fits).then(|| {
            let needed = room.needed.max(*earlier);
            format!(
                "growing claim {name:?} may fail: {needed} more is needed, but {}. {ASK_FOR_LESS}",
                room.in_words()
            )
        })
    })
}

/// A new claim of a set whose claims have grown is made at that size.
pub fn size_new_claim(cx: &Context) -> Outcome {
    let mut patch = Patch::default();
    if let Some(set) = set_of(cx, &cx.request.name)?
        && let Some(member) = set.member(&cx.request.name)
        && let Some(wanted) = set.wanted(member.template)
        && set.has_labelled(&cx.object::<MetaOnly>()?.metadata)
        && cx.object::<Claim>()?.size == member.template.claim.size
    {
        patch.replace(pointer(["spec", "resources", "requests", "storage"]), wanted.text.as_str());
    }
    Ok(patch.into())
}

/// The StatefulSet that would give one of its claims this name. It is not taken from a watch, since
/// one apply may have added both a size and replicas.
pub fn set_of(cx: &Context, claim: &str) -> Result<Option<ClaimSet>, Halt> {
    let keys = || {
        possible_sets(claim)
            .take(MAX_POSSIBLE_SETS)
            .map(|name| Key::new(&cx.request.namespace, name))
    };
    cx.prefetch(keys().map(|key| Lookup::Object(STATEFUL_SETS, key)))?;
    for key in keys() {
        if let Some(set) =
            cx.fetch::<ClaimSet>(STATEFUL_SETS, &key)?.filter(|set| set.member(claim).is_some())
        {
            return Ok(Some(set));
        }
    }
    Ok(None)
}
