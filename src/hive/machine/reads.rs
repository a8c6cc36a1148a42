//! What the machine can ask about the cluster, and the answers so far.

use std::collections::HashMap;
use std::fmt;

use kube::core::GroupVersionKind;
use serde_json::Value;

use crate::model::resource::{self, Resource};
use crate::model::text::is_object_name;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Kind {
    ClusterDeployment,
    ClusterProvision,
    ClusterDeprovision,
    ImageSet,
    Customization,
    Zone,
    Sync,
    /// An implementation of the ClusterInstall contract.
    Install(Box<GroupVersionKind>),
    Claim,
    ConfigMap,
    Job,
    Namespace,
    NetworkPolicy,
    Role,
    RoleBinding,
    Secret,
    ServiceAccount,
}

impl Kind {
    /// Where the API server keeps this kind, or the name to ask its discovery about.
    pub fn resource(&self) -> Result<&'static Resource, &GroupVersionKind> {
        const HIVE: &str = "hive.openshift.io";
        const RBAC: &str = "rbac.authorization.k8s.io";
        macro_rules! namespaced {
            ($($part:expr),+) => { &const { Resource::namespaced($($part),+) } };
        }
        Ok(match self {
            Self::Install(gvk) => return Err(gvk),
            Self::ClusterDeployment => resource::CLUSTER_DEPLOYMENTS,
            Self::ImageSet => resource::CLUSTER_IMAGE_SETS,
            Self::Claim => resource::CLAIMS,
            Self::ConfigMap => resource::CONFIG_MAPS,
            Self::Namespace => resource::NAMESPACES,
            Self::Secret => resource::SECRETS,
            Self::ClusterProvision => {
                namespaced!(HIVE, "v1", "ClusterProvision", "clusterprovisions")
            }
            Self::ClusterDeprovision => {
                namespaced!(HIVE, "v1", "ClusterDeprovision", "clusterdeprovisions")
            }
            Self::Customization => namespaced!(
                HIVE,
                "v1",
                "ClusterDeploymentCustomization",
                "clusterdeploymentcustomizations"
            ),
            Self::Zone => namespaced!(HIVE, "v1", "DNSZone", "dnszones"),
            Self::Sync => {
                namespaced!("hiveinternal.openshift.io", "v1alpha1", "ClusterSync", "clustersyncs")
            }
            Self::Job => namespaced!("batch", "v1", "Job", "jobs"),
            Self::NetworkPolicy => {
                namespaced!("networking.k8s.io", "v1", "NetworkPolicy", "networkpolicies")
            }
            Self::Role => namespaced!(RBAC, "v1", "Role", "roles"),
            Self::RoleBinding => namespaced!(RBAC, "v1", "RoleBinding", "rolebindings"),
            Self::ServiceAccount => namespaced!("", "v1", "ServiceAccount", "serviceaccounts"),
        })
    }

    pub(super) fn gvk(&self) -> GroupVersionKind {
        self.resource().map_or_else(GroupVersionKind::clone, |resource| {
            GroupVersionKind::gvk(resource.group, resource.version, resource.kind)
        })
    }

    /// The object of this kind called `name`. A cluster-scoped kind ignores `namespace`.
    pub fn at(self, namespace: &str, name: &str) -> Address {
        let namespaced = self.resource().ok().is_none_or(|resource| resource.namespaced);
        Address {
            kind: self,
            namespace: namespaced.then(|| namespace.to_owned()),
            name: name.to_owned(),
        }
    }
}

/// The address of one object.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Address {
    pub kind: Kind,
    pub namespace: Option<String>,
    pub name: String,
}

impl Address {
    /// Whether an object could have this address. References are free text, and one such as
    /// `../pods` or the empty name must never become part of a URL.
    pub(super) fn is_possible(&self) -> bool {
        let GroupVersionKind { group, version, .. } = self.kind.gvk();
        is_object_name(&self.name)
            && self.namespace.as_deref().is_none_or(is_object_name)
            && (group.is_empty() || is_object_name(&group))
            && is_object_name(&version)
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (kind, name) = (self.kind.gvk().kind, self.name.escape_debug());
        match &self.namespace {
            Some(namespace) => write!(f, "{kind} {}/{name}", namespace.escape_debug()),
            None => write!(f, "{kind} {name}"),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Query {
    /// The object at this address, if there is one.
    Object(Address),
    /// The objects of this kind and namespace that are labelled with this ClusterDeployment name.
    Labelled(Address),
    /// Whether this release image is properly signed.
    Signature(String),
}

/// The answers to queries. They include Secrets, so they last for one pass and cannot be printed.
#[derive(Default)]
pub struct Reads {
    objects: HashMap<Query, Vec<Value>>,
    signatures: HashMap<String, Result<(), String>>,
}

impl Reads {
    pub fn learn(&mut self, query: Query, found: Vec<Value>) {
        self.objects.insert(query, found);
    }

    /// Records that `image` may be used, or why not.
    pub fn learn_signature(&mut self, image: String, verdict: Result<(), String>) {
        self.signatures.insert(image, verdict);
    }

    /// Drops what a write to `written` has made stale. The ClusterDeployment goes too, so that
    /// a pause or a deletion is noticed between any two writes, and with it the provisions,
    /// which must never be older than the status that counts them.
    pub fn forget(&mut self, written: &Address) {
        self.objects.retain(|query, _| match query {
            Query::Object(address) => {
                address != written
                    && !matches!(address.kind, Kind::ClusterDeployment | Kind::ClusterProvision)
            }
            Query::Labelled(_) | Query::Signature(_) => false,
        });
    }

    pub(super) fn found(&self, query: &Query) -> Option<&[Value]> {
        self.objects.get(query).map(Vec::as_slice)
    }

    pub(super) fn signature(&self, image: &str) -> Option<&Result<(), String>> {
        self.signatures.get(image)
    }
}
