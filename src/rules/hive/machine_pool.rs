//! The `machine-pool` rule: the checks of Hive's own webhook for MachinePools.

use serde_json::Value;

use super::{Reviewed, changes};
use crate::hive::api::pools::{MachinePlatform, MachinePool, MachinePoolSpec, Machines};
use crate::hive::api::{keys, truthy};
use crate::hive::report::{Quoted, Report};
use crate::model::quantity::Quantity;
use crate::model::text::{is_label_key, is_label_value};
use crate::rules::{Context, Outcome, Verdict};

type PlatformCheck = fn(&Machines, &mut Block);

pub fn check(context: &Context) -> Outcome {
    let Some((old, pool)) = Reviewed::<MachinePool>::written(context)? else {
        return Ok(Verdict::default());
    };
    let mut report = invariants(&pool.view);
    if let Some(old) = old {
        // What was stored with a fault can still be scaled, and lose its finalizer.
        report = report.without(&invariants(&old.view));
        immutable(&old.spec, &pool, &mut report);
    }
    Ok(report.finish().into())
}

fn immutable(old: &Value, pool: &Reviewed<MachinePool>, report: &mut Report) {
    let annotations = pool.view.metadata.annotations.as_ref();
    let is_overridden =
        annotations.and_then(|all| all.get(keys::OVERRIDE_PLATFORM)).is_some_and(|it| truthy(it));
    for change in changes::between(old, &pool.spec, &["clusterDeploymentRef", "name"]) {
        report.deny(change.path, "cannot be changed; create another MachinePool");
    }
    if !is_overridden {
        for change in changes::between(old, &pool.spec, &["platform"]) {
            let advice = format!(
                "create another MachinePool, or annotate this one {}=true",
                keys::OVERRIDE_PLATFORM
            );
            report.deny(change.path, format!("cannot be changed; {advice}"));
        }
    }
}

fn invariants(MachinePool { metadata, spec }: &MachinePool) -> Report {
    let mut report = Report::default();
    let (cluster, name) = (&spec.cluster_deployment_ref.name, &spec.name);
    report.require("spec.clusterDeploymentRef.name", cluster, "the ClusterDeployment");
    report.require("spec.name", name, "the pool");
    let full_name = format!("{cluster}-{name}");
    if !report.denies() && metadata.name.as_ref() != Some(&full_name) {
        let message = format!(
            "must be {}: the ClusterDeployment's name, a dash and spec.name",
            Quoted(&full_name)
        );
        report.deny("metadata.name", message);
    }
    if matches!(name.as_str(), "master" | "w") {
        report.deny("spec.name", format!("{} is reserved; choose another name", Quoted(name)));
    }
    size(spec, &mut report);
    platform(&spec.platform, &mut report);
    for (key, value) in &spec.labels {
        if !is_label_key(key) || !is_label_value(value) {
            let syntax = "up to 63 letters, digits and _ . -, with a letter or digit at each end";
            let message = format!(
                "{} is not a valid label; give its name and its value {syntax}",
                Quoted(key)
            );
            report.deny("spec.labels", message);
        }
    }
    report
}

fn size(spec: &MachinePoolSpec, report: &mut Report) {
    const MINIMUM: &str = "spec.autoscaling.minReplicas";
    if spec.replicas.is_some_and(i64::is_negative) {
        report.deny("spec.replicas", "must not be negative");
    }
    let Some(autoscaling) = &spec.autoscaling else { return };
    if spec.replicas.is_some() {
        report.deny("spec.replicas", "cannot go with autoscaling; remove one of the two");
    }
    if autoscaling.min_replicas > autoscaling.max_replicas {
        report.deny(MINIMUM, "is above maxReplicas; lower it");
    }
    if autoscaling.min_replicas < 1
        && (spec.platform.ibmcloud.is_some() || spec.platform.nutanix.is_some())
    {
        report.deny(MINIMUM, "must be at least 1, as this platform cannot scale up from none");
    }
}

fn platform(platform: &MachinePlatform, report: &mut Report) {
    let blocks: [(_, _, PlatformCheck); 7] = [
        ("aws", &platform.aws, aws),
        ("azure", &platform.azure, azure),
        ("gcp", &platform.gcp, cloud),
        ("ibmcloud", &platform.ibmcloud, |_, _| {}),
        ("nutanix", &platform.nutanix, nutanix),
        ("openstack", &platform.openstack, |it, block| {
            block.require("flavor", &it.flavor, "the flavor");
        }),
        ("vsphere", &platform.vsphere, vsphere),
    ];
    let mut present = Vec::from_iter(platform.ovirt.map(|_| "ovirt"));
    for (key, machines, check) in blocks {
        if let Some(machines) = machines {
            present.push(key);
            check(machines, &mut Block { key, report });
        }
    }
    match present.as_slice() {
        [] => report.deny("spec.platform", "is required: give the block of the cluster's platform"),
        [_] => {}
        several => report.deny("spec.platform", format!("has {}; keep one", several.join(" and "))),
    }
}

/// Reports on the fields of one platform's block.
struct Block<'a> {
    key: &'a str,
    report: &'a mut Report,
}

impl Block<'_> {
    fn path(&self, field: &str) -> String {
        format!("spec.platform.{}.{field}", self.key)
    }

    fn require(&mut self, field: &str, value: &str, what: &str) {
        self.report.require(self.path(field), value, what);
    }

    fn at_least(&mut self, field: &str, value: i64, least: i64) {
        if value < least {
            self.report.deny(self.path(field), format!("is {value}; give {least} or more"));
        }
    }
}

fn cloud(machines: &Machines, block: &mut Block) {
    block.require("type", &machines.r#type, "the instance type");
    for (index, zone) in machines.zones.iter().enumerate() {
        block.require(&format!("zones[{index}]"), zone, "a zone");
    }
}

fn aws(machines: &Machines, block: &mut Block) {
    cloud(machines, block);
    block.require("rootVolume.type", &machines.root_volume.r#type, "the volume type, such as gp3");
    block.at_least("rootVolume.size", machines.root_volume.size, 0);
    block.at_least("rootVolume.iops", machines.root_volume.iops, 0);
}

fn azure(machines: &Machines, block: &mut Block) {
    cloud(machines, block);
    block.at_least("osDisk.diskSizeGB", machines.os_disk.size, 1);
}

fn vsphere(machines: &Machines, block: &mut Block) {
    block.at_least("cpus", machines.cpus, 1);
    block.at_least("coresPerSocket", machines.cores_per_socket, 1);
    block.at_least("memoryMB", machines.memory_mb, 1);
    block.at_least("osDisk.diskSizeGB", machines.os_disk.size, 1);
}

fn nutanix(machines: &Machines, block: &mut Block) {
    block.at_least("cpus", machines.cpus, 1);
    block.at_least("coresPerSocket", machines.cores_per_socket, 1);
    block.at_least("memoryMiB", machines.memory_mib, 1);
    for (index, disk) in machines.data_disks.iter().enumerate() {
        if disk.disk_size.is_none_or(|size| size == Quantity::ZERO) {
            let field = block.path(&format!("dataDisks[{index}].diskSize"));
            block.report.deny(field, "is required: give a size such as 100Gi");
        }
    }
}
