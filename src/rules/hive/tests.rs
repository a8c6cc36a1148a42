//! ClusterPools' templates, and MachinePools.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use crate::admission::testing::Bench;
use crate::input::yaml;

const CLUSTER_POOL: &str = "
apiVersion: hive.openshift.io/v1
kind: ClusterPool
metadata: {name: spare, namespace: hub}
spec:
  size: 2
  baseDomain: example.com
  installConfigSecretTemplateRef: {name: template}
  platform: {aws: {region: us-east-1}}
";
const MACHINE_POOL: &str = "
apiVersion: hive.openshift.io/v1
kind: MachinePool
metadata: {name: demo-infra, namespace: hub}
spec:
  clusterDeploymentRef: {name: demo}
  name: infra
  replicas: 3
  labels: {node-role.kubernetes.io/infra: ''}
  platform: {aws: {type: m6i.large, rootVolume: {type: gp3, size: 120}}}
";
const TEMPLATE: &str = "apiVersion: v1\nplatform: {aws: {region: us-east-1}}\n";
const OVERLAP: &str = "networking: {machineNetwork: [{cidr: 10.128.0.0/16}]}";

fn patched(base: &str, patch: &str) -> Value {
    let parse = |text: &str| yaml::documents(text.as_bytes()).unwrap().remove(0);
    let mut object = parse(base);
    json_patch::merge(&mut object, &parse(patch));
    object
}

fn with_template(more: &str) -> Bench {
    let secret = json!({
        "apiVersion": "v1",
        "kind": "Secret",
        "metadata": {"name": "template", "namespace": "hub"},
        "data": {"install-config.yaml": BASE64_STANDARD.encode(format!("{TEMPLATE}{more}"))},
    });
    Bench::new("", &[secret])
}

#[test]
fn a_template_is_checked_with_the_name_and_domain_that_hive_will_write_into_it() {
    let pool = |patch: &str| patched(CLUSTER_POOL, patch);
    with_template("").create(&pool("{}")).silent();
    with_template("metadata: {name: TO_BE_SET}\nbaseDomain: x_x").create(&pool("{}")).silent();
    with_template(OVERLAP).create(&pool("{}")).denied("overlaps machine network");
    let bench = with_template("");
    bench
        .create(&pool("spec: {platform: {aws: {region: eu-west-1}}}"))
        .denied("platform.aws.region");
    bench.create(&pool(&format!("metadata: {{name: {}}}", "a".repeat(48)))).silent();
    bench.create(&pool(&format!("metadata: {{name: {}}}", "a".repeat(49)))).denied("shorten it");
    Bench::new("", &[])
        .create(&pool("{}"))
        .warned("TemplateRef: Secret hub/template does not exist");
    Bench::new("", &[]).create(&pool("spec: {installConfigSecretTemplateRef: null}")).silent();
}

#[test]
fn a_template_that_customizations_will_patch_only_gets_warnings() {
    for patch in ["spec: {inventory: [{name: blue}]}", "spec: {customizationRef: {name: all}}"] {
        let pool = patched(CLUSTER_POOL, patch);
        with_template(OVERLAP).create(&pool).warned("unless a customization changes it");
        with_template("]").create(&pool).denied("does not parse");
    }
}

#[test]
fn a_pool_with_a_bad_template_can_still_be_scaled() {
    let (bench, stored) = (with_template(OVERLAP), patched(CLUSTER_POOL, "{}"));
    bench.update(&stored, &patched(CLUSTER_POOL, "spec: {size: 0}")).silent();
    bench
        .update(&stored, &patched(CLUSTER_POOL, "spec: {baseDomain: example.org}"))
        .denied("overlaps");
}

#[test]
fn a_machine_pool_gets_the_checks_of_hives_webhook() {
    let bench = Bench::new("", &[]);
    let create = |patch: &str| bench.create(&patched(MACHINE_POOL, patch));
    create("{}").silent();
    create("spec: {replicas: null, autoscaling: {minReplicas: 0, maxReplicas: 2}}").silent();
    for (patch, denial) in [
        ("metadata: {name: infra}", "metadata.name: must be \"demo-infra\""),
        ("spec: {clusterDeploymentRef: null}", "spec.clusterDeploymentRef.name: is required"),
        (
            "{metadata: {name: demo-master}, spec: {name: master}}",
            "spec.name: \"master\" is reserved",
        ),
        ("spec: {replicas: -1}", "spec.replicas: must not be negative"),
        ("spec: {autoscaling: {maxReplicas: 2}}", "spec.replicas: cannot go with autoscaling"),
        ("spec: {replicas: null, autoscaling: {minReplicas: 1}}", "minReplicas: is above"),
        (
            "spec: {replicas: null, autoscaling: {}, platform: {aws: null, ibmcloud: {}}}",
            "at least 1",
        ),
        ("spec: {labels: {a/b/c: d}}", "spec.labels: \"a/b/c\" is not a valid label"),
        ("spec: {labels: {a: b c}}", "spec.labels: \"a\" is not a valid label"),
        ("spec: {platform: {aws: null}}", "spec.platform: is required"),
        ("spec: {platform: {ibmcloud: {}}}", "has aws and ibmcloud"),
        ("spec: {platform: {aws: {zones: ['']}}}", "aws.zones[0]: is required"),
        ("spec: {platform: {aws: {rootVolume: {iops: -1}}}}", "aws.rootVolume.iops: is -1"),
        ("spec: {platform: {aws: null, gcp: {}}}", "gcp.type: is required"),
        ("spec: {platform: {aws: null, azure: {type: a}}}", "azure.osDisk.diskSizeGB: is 0"),
        ("spec: {platform: {aws: null, openstack: {}}}", "openstack.flavor: is required"),
        ("spec: {platform: {aws: null, vsphere: {}}}", "vsphere.memoryMB: is 0"),
        ("spec: {platform: {aws: null, nutanix: {dataDisks: [{}]}}}", "diskSize: is required"),
    ] {
        create(patch).denied(denial);
    }
}

#[test]
fn a_machine_pools_platform_changes_only_with_the_annotation() {
    let (bench, stored) = (Bench::new("", &[]), patched(MACHINE_POOL, "{}"));
    let update = |patch: &str| bench.update(&stored, &patched(MACHINE_POOL, patch));
    let larger = "spec: {platform: {aws: {type: m6i.xlarge}}}";
    update("spec: {replicas: 5}").silent();
    update("spec: {name: other}").denied("spec.name: cannot be changed");
    update(larger).denied("spec.platform.aws.type: cannot be changed");
    let annotation = "hive.openshift.io/override-machinepool-platform: 'true'";
    update(&format!("metadata: {{annotations: {{{annotation}}}}}\n{larger}")).silent();
}

#[test]
fn hive_can_write_back_any_stored_machine_pool_in_its_own_spelling() {
    let nutanix = |size: &str, more: &str| {
        let block = format!("{{dataDisks: [{{diskSize: {size}}}]{more}}}");
        patched(MACHINE_POOL, &format!("spec: {{platform: {{aws: null, nutanix: {block}}}}}"))
    };
    let rewritten = nutanix("1Gi", ", cpus: 0, osDisk: {diskSizeGiB: 0}");
    Bench::new("", &[]).update(&nutanix("1024Mi", ""), &rewritten).silent();
}
