use serde_json::{Value, json};

use crate::admission::testing::Bench;

fn ibm(kind: &str, name: &str, spec: &Value) -> Value {
    json!({"apiVersion": "csi.ibm.com/v1", "kind": kind, "metadata": {"name": name, "namespace": "default"}, "spec": spec})
}

fn block_csi(spec: &Value) -> Value {
    ibm("IBMBlockCSI", "ibm", spec)
}

fn managed(name: &str, spec: &Value) -> Value {
    let mut driver = json!({"apiVersion": "plimsoll.dev/v1alpha1", "kind": "ManagedDriver", "metadata": {"name": name}, "spec": spec});
    driver["spec"]["assetsConfigMap"] = "assets".into();
    driver
}

#[test]
fn each_fault_of_a_spec_is_named_by_its_field() {
    let bench = Bench::new("", &[]);
    bench.create(&block_csi(&json!({}))).silent();
    let sidecars = |names: &[&str]| {
        block_csi(
            &json!({"sidecars": names.iter().map(|name| json!({"name": name})).collect::<Value>()}),
        )
    };
    for (resource, denial) in [
        (block_csi(&json!({"healthPort": 65536})), "spec.healthPort: 65536 is not a port"),
        (block_csi(&json!({"svcSshPort": -1})), "spec.svcSshPort: -1 is not a port"),
        (block_csi(&json!({"healthPort": "http"})), "spec.healthPort: expected"),
        (block_csi(&json!({"node": {"imagePullPolicy": "always"}})), "spec.node.imagePullPolicy"),
        (
            block_csi(&json!({"controller": {"repository": "a/b:1", "tag": "2"}})),
            "spec.controller.repository: the image is not",
        ),
        (block_csi(&json!({"enableCallHome": "yes"})), "spec.enableCallHome"),
        (block_csi(&json!({"imagePullSecrets": ["ns/name"]})), "spec.imagePullSecrets[0]"),
        (sidecars(&["csi-atacher"]), r#"did you mean "csi-attacher"?"#),
        (
            sidecars(&["csi-resizer", "csi-resizer"]),
            "spec.sidecars[1].name: csi-resizer is listed twice",
        ),
        (ibm("IBMBlockCSI", &"a".repeat(42), &json!({})), "metadata.name: is too long"),
        (
            ibm("HostDefiner", "a", &json!({"hostDefiner": {"connectivityType": "scsi"}})),
            "spec.hostDefiner.connectivityType",
        ),
        (
            managed("a", &json!({"variables": {"DRIVER_IMAGE": "a b"}})),
            "spec.variables[DRIVER_IMAGE]",
        ),
        (managed("a", &json!({"variables": {"A-B": ""}})), "spec.variables[A-B]"),
        (
            managed("a", &json!({"hooks": {"rollOnSecrets": ["ns/name"]}})),
            "spec.hooks.rollOnSecrets",
        ),
        (
            managed("a", &json!({"managementState": "Gone"})),
            "spec.managementState: expected one of",
        ),
    ] {
        bench.create(&resource).denied(denial);
    }
}

#[test]
fn the_allowed_registries_cover_images_that_are_left_to_their_defaults() {
    let bench = Bench::new("drivers: {allowedRegistries: [quay.io/ibmcsiblock]}", &[]);
    bench.create(&block_csi(&json!({}))).denied("add an entry for csi-provisioner");
    bench.create(&ibm("HostDefiner", "a", &json!({}))).silent();
}

#[test]
fn a_stored_fault_blocks_no_change_of_metadata() {
    let stored = block_csi(&json!({"healthPort": 65536}));
    let mut edited = stored.clone();
    edited["metadata"]["finalizers"] = json!(["ibmblockcsi.csi.ibm.com"]);
    let bench = Bench::new("", &[]);
    bench.update(&stored, &edited).silent();
    edited["spec"]["svcSshPort"] = 2222.into();
    bench.update(&stored, &edited).denied("spec.healthPort");
}

#[test]
fn a_driver_has_one_resource_of_whatever_kind() {
    let bench = Bench::new("", &[block_csi(&json!({})), managed("a", &json!({}))]);
    for second in
        [ibm("IBMBlockCSI", "second", &json!({})), managed("block.csi.ibm.com", &json!({}))]
    {
        bench.create(&second).denied("IBMBlockCSI default/ibm is for the same driver");
    }
    bench.create(&block_csi(&json!({}))).silent();
    bench.create(&ibm("HostDefiner", "a", &json!({}))).silent();
    bench.create(&managed("b", &json!({}))).silent();
}

#[test]
fn a_forced_removal_gets_its_csi_driver_past_the_enforced_rule() {
    let attachment = json!({"apiVersion": "storage.k8s.io/v1", "kind": "VolumeAttachment", "metadata": {"name": "disk"}, "spec": {"attacher": "a"}});
    let labels = json!({"plimsoll.dev/driver": "a", "plimsoll.dev/driver-kind": "ManagedDriver"});
    let csi_driver = json!({"apiVersion": "storage.k8s.io/v1", "kind": "CSIDriver", "metadata": {"name": "a", "labels": labels}});
    let mut driver = managed("a", &json!({}));
    let bench = |driver: &Value| {
        Bench::new("rules: {driver-in-use: enforce}", &[attachment.clone(), driver.clone()])
    };

    bench(&driver).delete(&csi_driver).denied("a is still used by VolumeAttachment disk");
    bench(&driver).delete(&managed("b", &json!({}))).silent();
    driver["metadata"]["annotations"] = json!({"plimsoll.dev/force-removal": "true"});
    bench(&driver).delete(&csi_driver).warned("removal is forced");
}

#[test]
fn the_garbage_collector_is_kept_from_the_operators_workloads_while_volumes_need_them() {
    let attachment = json!({"apiVersion": "storage.k8s.io/v1", "kind": "VolumeAttachment", "metadata": {"name": "disk"}, "spec": {"attacher": "block.csi.ibm.com"}});
    let node = |owners: Value| json!({"apiVersion": "apps/v1", "kind": "DaemonSet", "metadata": {"name": "ibm-node", "ownerReferences": owners}});
    let owned =
        node(json!([{"apiVersion": "csi.ibm.com/v1", "kind": "IBMBlockCSI", "name": "ibm"}]));
    let delete = |controller: &str, state: &[Value], resource: &Value| {
        let config = format!("{{controllers: [{controller}], rules: {{driver-in-use: 'off'}}}}");
        Bench::new(&config, state).delete(resource)
    };
    let (mut resource, state) = (block_csi(&json!({})), [owned.clone(), attachment.clone()]);
    delete("ibm-block-csi", &state, &resource)
        .denied("would take DaemonSet default/ibm-node from VolumeAttachment disk");
    delete("drivers", &state, &resource).silent();
    delete("ibm-block-csi", &[owned], &resource).silent();
    delete("ibm-block-csi", &[node(json!([])), attachment], &resource).silent();
    resource["metadata"]["finalizers"] = json!(["ibmblockcsi.csi.ibm.com"]);
    delete("ibm-block-csi", &state, &resource).silent();
}

#[test]
fn ibms_resources_are_held_to_the_listed_namespaces() {
    let bench = Bench::new("drivers: {ibm: {namespaces: ['ibm-*']}}", &[]);
    for mut resource in [block_csi(&json!({})), ibm("HostDefiner", "a", &json!({}))] {
        bench.create(&resource).denied("default is not in drivers.ibm.namespaces");
        resource["metadata"]["namespace"] = "ibm-storage".into();
        bench.create(&resource).silent();
    }
    bench.create(&managed("a", &json!({}))).silent();
}
