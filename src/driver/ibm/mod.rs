//! IBM's block storage driver, from the resources that IBM's own operator reads.
//!
//! Names, labels, selectors and finalizers are the operator's, so that a live install can be taken
//! over. The resource's spec is never rewritten.

mod check;
pub mod legacy;
mod pods;
mod rbac;
pub mod rollout;
mod spec;
pub mod status;
#[cfg(test)]
mod tests;

use std::collections::BTreeSet;

use kube::ResourceExt;
use kube::api::DynamicObject;
use kube::core::FinalizerExt;
use serde::Deserialize;
use serde_json::{Value, json};

pub use self::check::misplaced;
use self::spec::{BlockCsi, Component, HostDefiner};
use super::object::DriverManifest;
use super::owner::{DriverKind, Owner};
use crate::config::drivers::Ibm;
use crate::model::change::Change;
use crate::model::json::{self, DecodeError, decode_value};
use crate::model::meta::{Meta, MetaOnly};
use crate::model::{Key, ObjectId};
use crate::snapshot::Snapshot;

pub const DRIVER: &str = "block.csi.ibm.com";
/// A Node label that starts with this turns the provisioner's topology support on.
const TOPOLOGY_PREFIX: &str = "topology.block.csi.ibm.com";

/// The release whose objects these are.
const VERSION: &str = "1.12.3";
const PRODUCT: &str = "ibm-block-csi-driver";
const COMPONENT: &str = "app.kubernetes.io/component";
const INSTANCE: &str = "app.kubernetes.io/instance";
const MANAGED_BY: &str = "app.kubernetes.io/managed-by";
const OPERATOR: &str = "ibm-block-csi-operator";

/// What the objects depend on besides the resource.
#[derive(Clone, Copy, Debug)]
pub struct Site<'a> {
    settings: &'a Ibm,
    topology: bool,
}

impl<'a> Site<'a> {
    pub fn new(settings: &'a Ibm, snapshot: &Snapshot) -> Self {
        Self { settings, topology: !snapshot.ibm_topology_nodes.is_empty() }
    }
}

/// Keeps the set of Nodes that have a topology label.
pub fn fold_node(change: &Change<MetaOnly>, nodes: &mut BTreeSet<Key>) {
    let is_labelled =
        |node: &MetaOnly| node.metadata.labels.keys().any(|key| key.starts_with(TOPOLOGY_PREFIX));
    change.as_ref().filter_map(|node| is_labelled(node).then_some(())).fold_keys_into(nodes);
}

/// An IBMBlockCSI or a HostDefiner.
#[derive(Clone, Debug)]
pub struct Install {
    pub metadata: Meta,
    spec: Spec,
}

#[derive(Clone, Debug)]
enum Spec {
    BlockCsi(Box<BlockCsi>),
    HostDefiner(Box<HostDefiner>),
}

/// One workload, with the account and the roles that it runs with.
struct Unit<'a> {
    kind: &'static str,
    suffix: &'static str,
    component: &'static str,
    placement: &'a Component,
    pod: Value,
    roles: &'static [rbac::Role],
}

impl Install {
    pub fn read(kind: DriverKind, resource: &DynamicObject) -> Result<Self, DecodeError> {
        #[derive(Deserialize)]
        struct SpecOnly<T> {
            #[serde(default)]
            spec: T,
        }
        let spec = if kind == DriverKind::HostDefiner {
            Spec::HostDefiner(decode_value::<SpecOnly<_>>(&resource.data)?.spec)
        } else {
            Spec::BlockCsi(decode_value::<SpecOnly<_>>(&resource.data)?.spec)
        };
        let Key { namespace, name } = Key::of(&resource.metadata);
        let (labels, annotations) = (resource.labels().clone(), resource.annotations().clone());
        Ok(Self {
            metadata: Meta { name, namespace, labels, annotations, ..Meta::default() },
            spec,
        })
    }

    /// The objects that `owner` has. Their names do not depend on its spec, which may be unreadable.
    pub fn inventory(owner: &Owner) -> Vec<ObjectId> {
        let spec = match owner.kind {
            DriverKind::HostDefiner => Spec::HostDefiner(Box::default()),
            _ => Spec::BlockCsi(Box::default()),
        };
        let metadata = Meta {
            name: owner.key.name.clone(),
            namespace: owner.key.namespace.clone(),
            ..Meta::default()
        };
        let manifests =
            Self { metadata, spec }.manifests(Site { settings: &Ibm::default(), topology: false });
        manifests.into_iter().map(|manifest| manifest.id).collect()
    }

    pub fn manifests(&self, site: Site) -> Vec<DriverManifest> {
        let key = Key::new(&self.metadata.namespace, &self.metadata.name);
        let is_driver = matches!(self.spec, Spec::BlockCsi(_));
        // The host definer watches Secrets to learn of storage systems, so it always may.
        let list_secrets = site.settings.list_secrets || !is_driver;
        let mut objects = Vec::new();
        for unit in self.units(site) {
            let account = format!("{}-{}-sa", key.name, unit.suffix);
            objects.push(self.account(&account));
            objects.extend(
                unit.roles.iter().flat_map(|role| role.render(&key, &account, list_secrets)),
            );
            objects.push(self.workload(unit, &account));
        }
        objects.extend(is_driver.then(|| {
            json!({
                "apiVersion": "storage.k8s.io/v1",
                "kind": "CSIDriver",
                "metadata": {"name": DRIVER},
                "spec": {"attachRequired": true, "podInfoOnMount": false},
            })
        }));
        let mut manifests: Vec<DriverManifest> =
            objects.into_iter().map(DriverManifest::new).collect();
        manifests.sort_by_key(|manifest| manifest.id.part());
        manifests
    }

    fn units(&self, site: Site) -> Vec<Unit<'_>> {
        match &self.spec {
            Spec::BlockCsi(spec) => vec![
                Unit {
                    kind: "StatefulSet",
                    suffix: "controller",
                    component: "csi-controller",
                    placement: &spec.controller,
                    pod: pods::controller(spec, &self.metadata.namespace, site),
                    roles: &rbac::CONTROLLER,
                },
                Unit {
                    kind: "DaemonSet",
                    suffix: "node",
                    component: "csi-node",
                    placement: &spec.node,
                    pod: pods::node(spec, site),
                    roles: &rbac::NODE,
                },
            ],
            Spec::HostDefiner(spec) => vec![Unit {
                kind: "Deployment",
                suffix: "hostdefiner",
                component: "hostdefiner",
                placement: &spec.host_definer.component,
                pod: pods::host_definer(&spec.host_definer),
                roles: &rbac::HOST_DEFINER,
            }],
        }
    }

    fn pull_secrets(&self) -> &[String] {
        match &self.spec {
            Spec::BlockCsi(spec) => &spec.image_pull_secrets,
            Spec::HostDefiner(spec) => &spec.image_pull_secrets,
        }
    }

    fn account(&self, name: &str) -> Value {
        let mut account = json!({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": self.metadata_of(name)});
        if !self.pull_secrets().is_empty() {
            let secrets: Value =
                self.pull_secrets().iter().map(|name| json!({"name": name})).collect();
            json::set(&mut account, "", "imagePullSecrets", secrets);
        }
        account
    }

    fn workload(&self, unit: Unit, account: &str) -> Value {
        let Unit { kind, suffix, component, placement, mut pod, .. } = unit;
        json::set(&mut pod, "", "serviceAccountName", account);
        if let Some(affinity) = &placement.affinity {
            json::set(&mut pod, "", "affinity", affinity.clone());
        }
        if !placement.tolerations.is_empty() {
            json::set(&mut pod, "", "tolerations", placement.tolerations.clone());
        }
        let name = format!("{}-{suffix}", self.metadata.name);
        let mut metadata = self.metadata_of(&name);
        json::set(&mut metadata, "/labels", COMPONENT, component);
        let product =
            json!({"productID": PRODUCT, "productName": PRODUCT, "productVersion": VERSION});
        json::set(&mut metadata, "", "annotations", product.clone());
        let template = json!({"metadata": {"labels": json::at(&metadata, "/labels"), "annotations": product}, "spec": pod});
        let mut workload = json!({
            "apiVersion": "apps/v1",
            "kind": kind,
            "metadata": metadata,
            "spec": {"selector": {"matchLabels": {COMPONENT: component}}, "template": template},
        });
        if kind == "StatefulSet" {
            json::set(&mut workload, "/spec", "serviceName", name);
        }
        workload
    }

    fn metadata_of(&self, name: &str) -> Value {
        let Meta { name: instance, namespace, labels, .. } = &self.metadata;
        let mut metadata = json!({"name": name, "namespace": namespace, "labels": labels});
        for (key, value) in [
            ("app.kubernetes.io/name", PRODUCT),
            (INSTANCE, instance),
            ("app.kubernetes.io/version", VERSION),
            (MANAGED_BY, OPERATOR),
            ("csi", "ibm"),
            ("product", PRODUCT),
            ("release", &format!("v{VERSION}")),
        ] {
            json::set(&mut metadata, "/labels", key, value);
        }
        metadata
    }
}

/// The resource that runs in place of `owner`, out of `all` of its kind, if another does.
///
/// Two would share a driver name, selectors and host ports. The one that is installed wins, and
/// then the oldest.
pub fn active_instance(owner: &Owner, all: &[DynamicObject]) -> Option<Owner> {
    let rank = |resource: &DynamicObject| {
        let is_installed = resource.has_finalizer(owner.kind.finalizer());
        (!is_installed, resource.creation_timestamp(), Key::of(&resource.metadata))
    };
    let (_, _, key) = all.iter().map(rank).min()?;
    (key != owner.key).then_some(Owner { kind: owner.kind, key })
}
