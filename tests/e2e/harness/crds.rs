//! Other projects' CRDs: the real ones that the conformance folder has, and permissive stand-ins.

use serde_json::{Value, json};

use super::Cluster;
use crate::support::{conformance_dir, documents, elements, entries, read, stream, wait_until};

/// A project's CRDs. All have a status subresource.
#[derive(Clone, Copy, Debug)]
pub enum Crds {
    /// Infrastructure, Proxy, APIServer and ClusterCSIDriver.
    OpenShift,
    Hive,
    Ibm,
}

/// API version, kind, plural and scope.
type Kind = [&'static str; 4];

#[rustfmt::skip]
const OPENSHIFT: &[Kind] = &[
    ["config.openshift.io/v1", "APIServer", "apiservers", "Cluster"],
    ["config.openshift.io/v1", "Infrastructure", "infrastructures", "Cluster"],
    ["config.openshift.io/v1", "Proxy", "proxies", "Cluster"],
    ["operator.openshift.io/v1", "ClusterCSIDriver", "clustercsidrivers", "Cluster"],
];

#[rustfmt::skip]
const HIVE: &[Kind] = &[
    ["hive.openshift.io/v1", "ClusterDeployment", "clusterdeployments", "Namespaced"],
    ["hive.openshift.io/v1", "ClusterDeploymentCustomization", "clusterdeploymentcustomizations", "Namespaced"],
    ["hive.openshift.io/v1", "ClusterDeprovision", "clusterdeprovisions", "Namespaced"],
    ["hive.openshift.io/v1", "ClusterImageSet", "clusterimagesets", "Cluster"],
    ["hive.openshift.io/v1", "ClusterPool", "clusterpools", "Namespaced"],
    ["hive.openshift.io/v1", "ClusterProvision", "clusterprovisions", "Namespaced"],
    ["hive.openshift.io/v1", "DNSZone", "dnszones", "Namespaced"],
    ["hive.openshift.io/v1", "MachinePool", "machinepools", "Namespaced"],
    ["hiveinternal.openshift.io/v1alpha1", "ClusterSync", "clustersyncs", "Namespaced"],
];

#[rustfmt::skip]
const IBM: &[Kind] = &[
    ["csi.ibm.com/v1", "HostDefiner", "hostdefiners", "Namespaced"],
    ["csi.ibm.com/v1", "HostDefinition", "hostdefinitions", "Cluster"],
    ["csi.ibm.com/v1", "IBMBlockCSI", "ibmblockcsis", "Namespaced"],
];

impl Cluster {
    pub fn install_crds(&self, crds: Crds) {
        self.install_edited_crds(crds, |_| {});
    }

    pub fn install_edited_crds(&self, crds: Crds, edit: impl FnMut(&mut Value)) {
        let (folder, kinds) = match crds {
            Crds::OpenShift => ("openshift", OPENSHIFT),
            Crds::Hive => ("hive", HIVE),
            Crds::Ibm => ("ibm", IBM),
        };
        let files = conformance_dir()
            .into_iter()
            .flat_map(|dir| entries(dir.join("data/crds").join(folder)));
        let real: Vec<_> = files.flat_map(|file| documents(&read(file))).collect();
        let is_real =
            |[_, kind, ..]: &Kind| real.iter().any(|crd| crd["spec"]["names"]["kind"] == *kind);
        let mut all: Vec<_> = kinds.iter().filter(|kind| !is_real(kind)).map(stand_in).collect();
        all.extend(real);
        all.iter_mut().for_each(edit);
        self.apply_crds(&stream(&all));
    }

    /// Installs CRDs and waits until their resources are served.
    pub fn apply_crds(&self, manifests: &str) {
        // Some are too large for the annotation that a client-side apply adds.
        self.kubectl("apply --server-side --validate=false").manifest(manifests).succeeds();
        wait_until("every CRD is established", || {
            let crds = self.fetch("/apis/apiextensions.k8s.io/v1/customresourcedefinitions");
            elements(&crds["items"]).iter().all(is_established)
        });
    }
}

fn is_established(crd: &Value) -> bool {
    let mut conditions = elements(&crd["status"]["conditions"]).iter();
    conditions.any(|condition| condition["type"] == "Established" && condition["status"] == "True")
}

fn stand_in([api_version, kind, plural, scope]: &Kind) -> Value {
    let (group, version) = api_version.split_once('/').unwrap();
    json!({
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": format!("{plural}.{group}")},
        "spec": {
            "group": group,
            "scope": scope,
            "names": {"kind": kind, "plural": plural},
            "versions": [{
                "name": version,
                "served": true,
                "storage": true,
                "subresources": {"status": {}},
                "schema": {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}},
            }],
        },
    })
}
