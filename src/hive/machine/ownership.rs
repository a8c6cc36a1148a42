//! Which objects belong to a ClusterDeployment, and how they are tied to it.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::{ObjectMeta, OwnerReference};
use serde_json::{Value, json};

use super::Action;
use super::walk::{Flow, Walk, created, encode};
use crate::hive::api::related::Object;
use crate::hive::api::{ClusterDeployment, keys};
use crate::model::ObjectId;
use crate::model::resource::{CLUSTER_DEPLOYMENTS, Resource, SECRETS};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Tie {
    Ours,
    /// Labelled as ours but not tied to us, as after a restore from a backup.
    Orphan,
    Foreign,
}

fn controller(object: &ObjectMeta) -> Option<&OwnerReference> {
    let mut owners = object.owner_references.iter().flatten();
    owners.find(|owner| owner.controller == Some(true))
}

/// Whether the object has Hive's label for this cluster.
pub(super) fn is_labelled(cd: &ClusterDeployment, object: &ObjectMeta) -> bool {
    let label = (object.labels.as_ref()).and_then(|labels| labels.get(keys::DEPLOYMENT_LABEL));
    label.is_some_and(|name| name == cd.name())
}

pub(super) fn tie(cd: &ClusterDeployment, object: &ObjectMeta) -> Tie {
    let labelled = is_labelled(cd, object);
    match controller(object) {
        Some(owner) if Some(&owner.uid) == cd.metadata.uid.as_ref() => Tie::Ours,
        // An older object is the leftover of an earlier cluster of this name, and on its way out.
        Some(owner)
            if labelled && has_same_name(cd, owner) && created(object) > created(&cd.metadata) =>
        {
            Tie::Orphan
        }
        None if labelled => Tie::Orphan,
        _ => Tie::Foreign,
    }
}

fn has_same_name(cd: &ClusterDeployment, owner: &OwnerReference) -> bool {
    owner.kind == CLUSTER_DEPLOYMENTS.kind && owner.name == cd.name()
}

fn reference(cd: &ClusterDeployment, controlling: bool) -> OwnerReference {
    OwnerReference {
        api_version: CLUSTER_DEPLOYMENTS.api_version(),
        kind: CLUSTER_DEPLOYMENTS.kind.to_owned(),
        name: cd.name().to_owned(),
        uid: cd.metadata.uid.clone().unwrap_or_default(),
        controller: controlling.then_some(true),
        block_owner_deletion: Some(true),
    }
}

/// The owners of `object`, with the ClusterDeployment among them once.
fn owners_with(cd: &ClusterDeployment, object: &ObjectMeta, controlling: bool) -> Value {
    let ours = reference(cd, controlling);
    let mut owners = object.owner_references.clone().unwrap_or_default();
    let in_place = |owner: &OwnerReference| {
        owner.uid == ours.uid && (!controlling || owner.controller == Some(true))
    };
    if !owners.iter().any(in_place) {
        owners.retain(|owner| !has_same_name(cd, owner));
        owners.push(ours);
    }
    json!(owners)
}

/// The metadata of a new object that the ClusterDeployment controls.
pub(super) fn child(cd: &ClusterDeployment, labels: &Value) -> Value {
    let mut metadata = json!({"labels": labels, "ownerReferences": [reference(cd, true)]});
    let ours = json!({
        "labels": {keys::DEPLOYMENT_LABEL: cd.name()},
        "annotations": cd.annotation(keys::LOG_FIELDS).map(|v| json!({keys::LOG_FIELDS: v})),
    });
    json_patch::merge(&mut metadata, &ours);
    metadata
}

/// Makes the ClusterDeployment the controller of `object`, if that is an orphan.
pub(super) fn adopt(walk: &Walk, resource: &Resource, object: &ObjectMeta) -> Flow {
    if tie(walk.cd, object) != Tie::Orphan || object.deletion_timestamp.is_some() {
        return Ok(());
    }
    let id = walk.id(resource, object.name.as_deref().unwrap_or_default());
    let patch = json!({"metadata": {"ownerReferences": owners_with(walk.cd, object, true)}});
    Err(Action::patch(id, object, patch).into())
}

/// Adds the ClusterDeployment to the owners of an object that has, or may have, others.
pub(super) fn share(walk: &Walk, id: ObjectId) -> Flow {
    let Some(object) = walk.object(&id)? else {
        return Ok(());
    };
    let owners = owners_with(walk.cd, &object.metadata, false);
    walk.patch(id, json!({"metadata": {"ownerReferences": owners}}))
}

/// A Secret with one entry that lives as long as the ClusterDeployment.
pub(super) struct DerivedSecret<'a> {
    pub name: &'a str,
    /// The value of Hive's secret-type label.
    pub purpose: Option<&'a str>,
    pub entry: &'a str,
    pub value: &'a [u8],
}

impl DerivedSecret<'_> {
    /// Stores it, or gives a sentence that says that someone else's Secret has its name.
    pub fn store(&self, walk: &Walk) -> Flow<Result<(), String>> {
        let id = walk.id(SECRETS, self.name);
        if walk.object(&id)?.is_some_and(|stored| !self.may_replace(walk.cd, &stored)) {
            return Ok(Err(format!("{id} was not made by Hive, which needs its name; remove it")));
        }
        let data = json!({self.entry: encode(self.value)});
        let kind =
            (self.entry == keys::PULL_SECRET_KEY).then_some("kubernetes.io/dockerconfigjson");
        let metadata = child(walk.cd, &json!({keys::SECRET_TYPE_LABEL: self.purpose}));
        let secret = json!({"metadata": metadata, "type": kind, "data": data});
        walk.create_once(id.clone(), &secret)?;
        walk.patch(id.clone(), json!({"data": data}))?;
        share(walk, id).map(Ok)
    }

    /// Hive leaves its copies unlabelled, and the clusters of a namespace may share one.
    fn may_replace(&self, cd: &ClusterDeployment, stored: &Object) -> bool {
        let mut owners = stored.metadata.owner_references.iter().flatten();
        let is_copy = stored.data.contains_key(self.entry)
            && owners.any(|owner| owner.kind == CLUSTER_DEPLOYMENTS.kind);
        is_copy || is_labelled(cd, &stored.metadata)
    }
}
