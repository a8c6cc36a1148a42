use serde_json::{Value, json};

use super::rollout::Account;
use super::{Install, Site};
use crate::config::drivers::Ibm;
use crate::driver::object::stored;
use crate::driver::owner::DriverKind;

const OLD: Account = Account { uid: "old", is_new: false };

fn install(spec: &Value) -> Install {
    let metadata =
        json!({"name": "ibm", "namespace": "storage", "annotations": {"note": "of the resource"}});
    Install::read(DriverKind::IbmBlockCsi, &stored(&json!({"metadata": metadata, "spec": spec})))
        .unwrap()
}

fn objects(install: &Install, settings: &Ibm) -> Vec<Value> {
    install
        .manifests(Site { settings, topology: false })
        .into_iter()
        .map(|manifest| manifest.body)
        .collect()
}

fn workload(install: &Install, kind: &str) -> Value {
    objects(install, &Ibm::default()).into_iter().find(|object| object["kind"] == kind).unwrap()
}

fn containers(workload: &Value) -> &Value {
    &workload["spec"]["template"]["spec"]["containers"]
}

#[test]
fn only_empty_fields_get_defaults_and_each_sidecar_has_its_own_pull_policy() {
    let install = install(&json!({
        "node": {"repository": "quay.io/ibmcsiblock/ibm-block-csi-driver-node", "tag": "1.11.0"},
        "sidecars": [{"name": "csi-node-driver-registrar", "repository": "mirror.example.com/registrar", "imagePullPolicy": "Always"}],
    }));
    let node = workload(&install, "DaemonSet");
    let images: Vec<_> = containers(&node)
        .as_array()
        .unwrap()
        .iter()
        .map(|c| json!([c["image"], c["imagePullPolicy"]]))
        .collect();
    assert_eq!(
        images,
        [
            json!(["quay.io/ibmcsiblock/ibm-block-csi-driver-node:1.11.0", null]),
            json!(["mirror.example.com/registrar", "Always"]),
            json!(["registry.k8s.io/sig-storage/livenessprobe:v2.15.0", "IfNotPresent"]),
        ]
    );
    assert!(!node.to_string().contains("of the resource"));
}

#[test]
fn what_the_operator_fixes_is_a_setting() {
    let settings = Ibm {
        namespaces: None,
        controller_log_level: "INFO".to_owned(),
        node_log_level: "info".to_owned(),
        sidecar_log_level: 2,
        kubelet_dir: "/data/kubelet/".to_owned(),
        call_home: false,
        list_secrets: false,
        workers: 16.try_into().ok(),
    };
    let text = |settings| json!(objects(&install(&json!({})), settings)).to_string();
    let defaults = Ibm::default();
    let (usual, changed) = (text(&defaults), text(&settings));
    for fixed in [
        "DEBUG",
        "trace",
        "=5",
        "/var/lib/kubelet",
        r#"HOME","value":"true""#,
        r#"["secrets"],"verbs":["get","#,
        "=4",
    ] {
        assert!(usual.contains(fixed) && !changed.contains(fixed), "{fixed}");
    }
    assert!(changed.contains("/data/kubelet/plugins_registry"));
}

#[test]
fn the_operators_quirks_stay_until_the_pods_restart_anyway() {
    let install = install(&json!({}));
    let rendered = workload(&install, "DaemonSet");
    let mut live = rendered.clone();
    let template = &mut live["spec"]["template"];
    template["metadata"]["annotations"]["note"] = "of the resource".into();
    template["spec"]["containers"][1]["lifecycle"] = json!({"preStop": {}});
    template["spec"]["containers"][2]["imagePullPolicy"] = "Always".into();

    let adopted = install.with_rollout(&rendered, Some(&stored(&live)), OLD, true);
    assert_eq!(adopted["spec"], live["spec"]);
    for (live, account) in [
        (&live, Account { uid: "new", is_new: true }),
        (&adopted, Account { uid: "new", is_new: false }),
    ] {
        let restarted = install.with_rollout(&rendered, Some(&stored(live)), account, true);
        assert_eq!(containers(&restarted), containers(&rendered));
        let annotations = &restarted["spec"]["template"]["metadata"]["annotations"];
        assert_eq!(
            (&annotations["plimsoll.dev/service-account-uid"], &annotations["note"]),
            (&json!("new"), &Value::Null)
        );
    }
}

#[test]
fn a_running_controller_keeps_its_workers_unless_they_are_configured() {
    let install = install(&json!({}));
    let rendered = workload(&install, "StatefulSet");
    let live: Value = serde_json::from_str(&rendered.to_string().replace("=4", "=16")).unwrap();
    assert_eq!(
        containers(&install.with_rollout(&rendered, Some(&stored(&live)), OLD, true)),
        containers(&live)
    );
    assert_eq!(
        containers(&install.with_rollout(&rendered, Some(&stored(&live)), OLD, false)),
        containers(&rendered)
    );
}
