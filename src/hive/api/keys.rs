//! The labels, annotations, finalizers and Secret keys that are part of Hive's API.

pub const PLATFORM_LABEL: &str = "hive.openshift.io/cluster-platform";
pub const REGION_LABEL: &str = "hive.openshift.io/cluster-region";
/// Marks a ClusterDeployment that is being restored from a backup.
pub const DISASTER_RECOVERY_LABEL: &str = "hive.openshift.io/disable-creation-webhook-for-dr";
/// Names the ClusterDeployment that an object was made for.
pub const DEPLOYMENT_LABEL: &str = "hive.openshift.io/cluster-deployment-name";
pub const CLUSTER_TYPE_LABEL: &str = "hive.openshift.io/cluster-type";
pub const IMAGE_SET_LABEL: &str = "hive.openshift.io/imageset";
pub const JOB_TYPE_LABEL: &str = "hive.openshift.io/job-type";
pub const SECRET_TYPE_LABEL: &str = "hive.openshift.io/secret-type";
pub const ZONE_TYPE_LABEL: &str = "hive.openshift.io/dnszone-type";

pub const DELETE_AFTER: &str = "hive.openshift.io/delete-after";
pub const FAKE_CLUSTER: &str = "hive.openshift.io/fake-cluster";
pub const LEGACY_DEPROVISION: &str = "hive.openshift.io/legacy-deprovision";
pub const LOG_FIELDS: &str = "hive.openshift.io/additional-log-fields";
pub const MINIMAL_INSTALL: &str = "hive.openshift.io/minimal-install-mode";
/// Lets the platform of a MachinePool be changed.
pub const OVERRIDE_PLATFORM: &str = "hive.openshift.io/override-machinepool-platform";
pub const PROTECTED_DELETE: &str = "hive.openshift.io/protected-delete";
pub const RECONCILE_PAUSE: &str = "hive.openshift.io/reconcile-pause";
pub const RELOCATE: &str = "hive.openshift.io/relocate";
pub const SYNC_SET_PAUSE: &str = "hive.openshift.io/syncset-pause";
pub const TRY_INSTALL_ONCE: &str = "hive.openshift.io/try-install-once";

pub const FINALIZER: &str = "hive.openshift.io/deprovision";

pub const INSTALL_CONFIG_KEY: &str = "install-config.yaml";
pub const METADATA_KEY: &str = "metadata.json";
pub const PULL_SECRET_KEY: &str = ".dockerconfigjson";
