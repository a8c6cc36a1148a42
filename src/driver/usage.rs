//! Which objects still need a CSI driver.

use serde::Deserialize;
use serde_json::Value;
use serde_json::value::RawValue;

use super::pods;
use crate::model::json::{items, text};
use crate::model::resource::{PODS, Resource, VOLUMES};

const ATTACHMENTS: &Resource =
    &Resource::cluster("storage.k8s.io", "v1", "VolumeAttachment", "volumeattachments");
pub const SNAPSHOT_CLASSES: &Resource = &Resource::cluster(
    "snapshot.storage.k8s.io",
    "v1",
    "VolumeSnapshotClass",
    "volumesnapshotclasses",
);
pub const SNAPSHOT_CONTENTS: &Resource = &Resource::cluster(
    "snapshot.storage.k8s.io",
    "v1",
    "VolumeSnapshotContent",
    "volumesnapshotcontents",
);

/// Every resource whose objects can name a driver.
pub const USERS: [&Resource; 4] = [VOLUMES, ATTACHMENTS, SNAPSHOT_CONTENTS, PODS];

/// The in-tree volume sources that Kubernetes hands to a CSI driver.
const MIGRATED: [(&str, &str); 7] = [
    ("awsElasticBlockStore", "ebs.csi.aws.com"),
    ("azureDisk", "disk.csi.azure.com"),
    ("azureFile", "file.csi.azure.com"),
    ("cinder", "cinder.csi.openstack.org"),
    ("gcePersistentDisk", "pd.csi.storage.gke.io"),
    ("portworxVolume", "pxd.portworx.com"),
    ("vsphereVolume", "csi.vsphere.vmware.com"),
];

/// Whether `object`, one of `resource`, needs `driver`.
pub fn needs(driver: &str, resource: &Resource, object: &RawValue) -> bool {
    #[derive(Deserialize)]
    struct Object {
        spec: Value,
        #[serde(default)]
        status: Value,
    }
    let Ok(Object { spec, status }) = serde_json::from_str(object.get()) else { return false };
    let served = |source: &Value| {
        text(source, "/csi/driver") == driver
            || MIGRATED.iter().any(|(field, csi_driver)| {
                *csi_driver == driver && source.get(field).is_some_and(Value::is_object)
            })
    };
    if resource == VOLUMES {
        served(&spec)
    } else if resource == ATTACHMENTS {
        text(&spec, "/attacher") == driver
    } else if resource == SNAPSHOT_CONTENTS {
        text(&spec, "/driver") == driver
    } else {
        !pods::is_finished(&status) && items(&spec, "/volumes").iter().any(served)
    }
}

/// The driver of a VolumeSnapshotClass or a VolumeSnapshotContent.
pub fn snapshot_driver(object: &RawValue) -> Option<String> {
    let object: Value = serde_json::from_str(object.get()).ok()?;
    let driver = object.get("driver").or(object.pointer("/spec/driver"))?;
    driver.as_str().map(str::to_owned)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn each_kind_of_user_needs_its_own_driver_and_no_other() {
        let driver = "pd.csi.storage.gke.io";
        for (resource, spec) in [
            (VOLUMES, json!({"csi": {"driver": driver}})),
            (VOLUMES, json!({"gcePersistentDisk": {"pdName": "a"}})),
            (ATTACHMENTS, json!({"attacher": driver})),
            (SNAPSHOT_CONTENTS, json!({"driver": driver})),
            (PODS, json!({"volumes": [{"emptyDir": {}}, {"csi": {"driver": driver}}]})),
            (PODS, json!({"volumes": [{"gcePersistentDisk": {"pdName": "a"}}]})),
        ] {
            let object = crate::model::json::raw(&json!({"spec": spec}));
            assert!(needs(driver, resource, &object), "{object}");
            assert!(!needs("ebs.csi.aws.com", resource, &object), "{object}");
        }
    }

    #[test]
    fn a_finished_pod_needs_no_driver() {
        for (phase, expected) in [("Pending", true), ("Succeeded", false), ("Failed", false)] {
            let pod = json!({"spec": {"volumes": [{"csi": {"driver": "a"}}]}, "status": {"phase": phase}});
            assert_eq!(needs("a", PODS, &crate::model::json::raw(&pod)), expected, "{phase}");
        }
    }
}
