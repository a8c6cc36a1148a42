//! The ClusterRoles of IBM's driver, and their bindings.

use serde_json::{Value, json};

use crate::driver::object::RBAC;
use crate::model::Key;
use crate::model::json;

/// A role's stem, and for each resource its API group and verbs.
pub struct Role(&'static str, &'static [(&'static str, &'static str, &'static str)]);

const CORE: &str = "";
const STORAGE: &str = "storage.k8s.io";
const SNAPSHOT: &str = "snapshot.storage.k8s.io";
const REPLICATION: &str = "replication.storage.openshift.io";
const SECURITY: &str = "security.openshift.io";
const IBM: &str = "csi.ibm.com";

const READ: &str = "get list watch";
const READ_WRITE: &str = "get list watch create update patch delete";
const RECORD: &str = "list watch create update patch";

pub const CONTROLLER: [Role; 7] = [
    Role(
        "external-provisioner",
        &[
            (CORE, "secrets", "get list"),
            // From version 5 on, it puts a finalizer on each volume with a patch.
            (CORE, "persistentvolumes", "get list watch create patch delete"),
            (CORE, "persistentvolumeclaims", "get list watch update"),
            (STORAGE, "storageclasses", READ),
            (CORE, "events", RECORD),
            // Newer ones keep a snapshot from being deleted while it is restored.
            (SNAPSHOT, "volumesnapshots", "get list watch update"),
            (SNAPSHOT, "volumesnapshotcontents", "get list"),
            (STORAGE, "csinodes", READ),
            (CORE, "nodes", READ),
            (STORAGE, "volumeattachments", READ),
        ],
    ),
    Role(
        "external-attacher",
        &[
            (CORE, "persistentvolumes", "get list watch patch"),
            (STORAGE, "csinodes", READ),
            (STORAGE, "volumeattachments", "get list watch patch"),
            (STORAGE, "volumeattachments/status", "patch"),
            (CORE, "secrets", "get list"),
        ],
    ),
    Role(
        "external-snapshotter",
        &[
            (CORE, "events", RECORD),
            (CORE, "secrets", "get list"),
            (SNAPSHOT, "volumesnapshotclasses", READ),
            (SNAPSHOT, "volumesnapshotcontents", READ_WRITE),
            (SNAPSHOT, "volumesnapshotcontents/status", "update patch"),
        ],
    ),
    Role(
        "external-resizer",
        &[
            (CORE, "persistentvolumes", "get list watch patch"),
            (CORE, "persistentvolumeclaims", READ),
            (CORE, "pods", READ),
            (CORE, "persistentvolumeclaims/status", "patch"),
            (CORE, "events", RECORD),
            (CORE, "secrets", READ),
            // Newer ones also modify volumes, and watch these from their start.
            (STORAGE, "volumeattributesclasses", READ),
        ],
    ),
    Role(
        "csi-addons-replicator",
        &[
            (REPLICATION, "volumereplicationclasses", READ),
            (REPLICATION, "volumereplications", READ_WRITE),
            (REPLICATION, "volumereplications/finalizers", "update"),
            (REPLICATION, "volumereplications/status", "get update patch"),
            (CORE, "secrets", "get"),
        ],
    ),
    Role(
        "csi-volume-group",
        &[
            (IBM, "volumegroups", READ_WRITE),
            (IBM, "volumegroups/status", "get update patch"),
            (IBM, "volumegroups/finalizers", "update"),
            (IBM, "volumegroupclasses", READ),
            (IBM, "volumegroupcontents", READ_WRITE),
            (IBM, "volumegroupcontents/status", READ_WRITE),
            (CORE, "persistentvolumeclaims", "get list watch update patch"),
            (CORE, "persistentvolumeclaims/status", "get update patch"),
            (CORE, "persistentvolumeclaims/finalizers", "update"),
            (STORAGE, "storageclasses", "get"),
        ],
    ),
    Role("csi-controller-scc", &[(SECURITY, "securitycontextconstraints anyuid", "use")]),
];

pub const NODE: [Role; 1] = [Role(
    "csi-node-scc",
    &[(SECURITY, "securitycontextconstraints privileged", "use"), (CORE, "nodes", "get")],
)];

pub const HOST_DEFINER: [Role; 1] = [Role(
    "hostdefiner",
    &[
        (CORE, "secrets", READ),
        (CORE, "pods", "list"),
        (CORE, "events", "create"),
        (STORAGE, "storageclasses", READ),
        (STORAGE, "csinodes", READ),
        (CORE, "nodes", "get list watch patch"),
        (IBM, "hostdefiners", READ),
        (IBM, "hostdefinitions", "*"),
        (IBM, "hostdefinitions/status", "*"),
        ("apps", "daemonsets", "list"),
    ],
)];

impl Role {
    /// The role of the driver resource `key`, and its binding to `account`.
    pub fn render(&self, key: &Key, account: &str, list_secrets: bool) -> [Value; 2] {
        let Self(stem, rules) = self;
        let rule = |&(group, resource, verbs): &(&str, &str, &str)| {
            let (resource, only) = resource
                .split_once(' ')
                .map_or((resource, None), |(kind, name)| (kind, Some(name)));
            let verbs = if resource == "secrets" && !list_secrets { "get" } else { verbs };
            let mut rule = json!({"apiGroups": [group], "resources": [resource], "verbs": verbs.split(' ').collect::<Value>()});
            if let Some(name) = only {
                json::set(&mut rule, "", "resourceNames", [name]);
            }
            rule
        };
        let (api_version, name) =
            (format!("{RBAC}/v1"), format!("{}-{stem}-clusterrole", key.name));
        [
            json!({
                "apiVersion": api_version,
                "kind": "ClusterRole",
                "metadata": {"name": name},
                "rules": rules.iter().map(rule).collect::<Value>(),
            }),
            json!({
                "apiVersion": api_version,
                "kind": "ClusterRoleBinding",
                "metadata": {"name": format!("{name}binding")},
                "roleRef": {"apiGroup": RBAC, "kind": "ClusterRole", "name": name},
                "subjects": [{"kind": "ServiceAccount", "name": account, "namespace": key.namespace}],
            }),
        ]
    }
}
