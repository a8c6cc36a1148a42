//! A hub whose CRDs are from before `metadata.json` Secrets and several vCenters.

use std::time::Duration;

use serde_json::{Value, json};

use super::hub::{Hub, condition, yaml};
use crate::harness::{Cluster, Crds, eventually, fixture};

const CONFIG: &str = "{controllers: [hive], hive: {image: hive}, rules: {install-config: off}}";
const ON_VSPHERE: &str = "spec: {platform: {aws: null, vsphere: {credentialsSecretRef: {name: cloud}, \
    certificatesSecretRef: {name: ca}, vCenter: vc, datacenter: dc, cluster: a, defaultDatastore: b}}}";

/// Leaves the block at `path` only the keys `kept`, so that the API server prunes any other.
fn narrow<'a>(crd: &'a mut Value, path: &str, kept: &str) -> &'a mut Value {
    let anything = json!({"x-kubernetes-preserve-unknown-fields": true});
    let root = &mut crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"];
    let block = path.split('.').fold(root, |schema, key| {
        let child = &mut schema["properties"][key];
        if child.is_null() {
            *child = json!({"type": "object", "x-kubernetes-preserve-unknown-fields": true});
        }
        child
    });
    let schema_of = |key| (key, block["properties"].get(key).unwrap_or(&anything).clone());
    *block =
        json!({"type": "object", "properties": kept.split(' ').map(schema_of).collect::<Value>()});
    block
}

fn older_hub() -> Hub {
    const REFERENCES: &str = "credentialsSecretRef certificatesSecretRef";
    let cluster = Cluster::start();
    cluster.install_edited_crds(Crds::Hive, |crd| {
        match crd["spec"]["names"]["kind"].as_str().unwrap() {
            "ClusterDeployment" => {
                narrow(
                    crd,
                    "spec.clusterMetadata",
                    "clusterID infraID adminKubeconfigSecretRef adminPasswordSecretRef platform",
                );
                narrow(
                    crd,
                    "spec.platform.vsphere",
                    &format!("{REFERENCES} vCenter datacenter cluster defaultDatastore"),
                );
            }
            "ClusterDeprovision" => {
                narrow(crd, "spec.platform.vsphere", &format!("{REFERENCES} vCenter"))["required"] =
                    json!(["vCenter"]);
            }
            _ => {}
        }
    });
    cluster.apply(fixture("hive-controller/inputs.yaml"));
    // A provision is deleted in the foreground.
    cluster.start_controllers(&["garbagecollector"]);
    Hub { cluster }
}

#[test]
fn a_cluster_is_installed_rests_and_is_deprovisioned_without_the_fields_that_are_pruned() {
    let hub = older_hub();
    let _plimsoll = hub.cluster.plimsoll(CONFIG);
    for (name, patch, setting, value) in
        [("aws", "{}", "region", "us-east-1"), ("vsphere", ON_VSPHERE, "vCenter", "vc")]
    {
        hub.deploy(name, &[patch]);
        hub.await_object(&format!("jobs/{name}-imageset"));
        hub.resolve_images(name);
        let provision = hub.await_provision(name);
        hub.build(&provision, &json!({"infraID": "infra", name: {}}));
        hub.patch(&provision, &yaml("spec: {stage: complete}"));
        let is_settled = |it: &Value| condition(it, "SyncSetFailed") == "True/MissingClusterSync";
        let installed = eventually("it is installed", || hub.deployment(name), is_settled);
        assert_eq!(installed["spec"]["installed"], true);
        assert_eq!(installed["spec"]["clusterMetadata"]["metadataJSONSecretRef"], Value::Null);
        hub.await_event("FieldPruned");

        // Another pass has nothing to write either.
        hub.await_quiet();
        let writes = hub.cluster.writes_by_plimsoll();
        hub.patch(&format!("clusterdeployments/{name}"), &yaml("metadata: {annotations: {a: b}}"));
        hub.cluster.assert_plimsoll_rests(Duration::from_secs(2));
        assert_eq!(hub.cluster.writes_by_plimsoll(), writes);

        hub.delete(&format!("clusterdeployments/{name}"));
        let request = hub.destroy(name);
        assert_eq!(
            (&request["infraID"], &request["platform"][name][setting]),
            (&json!("infra"), &json!(value))
        );
        hub.await_gone(&format!("clusterdeployments/{name}"));
    }
}
