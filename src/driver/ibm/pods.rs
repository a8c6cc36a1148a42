//! The pods of IBM's driver. Every list is in the order that IBM's operator gives it, because a
//! different order is a different pod template.

use serde_json::{Value, json};

use super::spec::{self, BlockCsi, Component, Definer, Stock};
use super::{DRIVER, Site};
use crate::model::json;

pub const TOPOLOGY_FLAG: &str = "--feature-gates=Topology=true";
pub const WORKER_FLAGS: [&str; 2] = ["--worker-threads=", "--workers="];

const DEFAULT_WORKERS: u16 = 4;
const SOCKET_DIR: &str = "/var/lib/csi/sockets/pluginproxy/";
const CSI_ADDRESS: &str = "--csi-address=$(ADDRESS)";

pub fn controller(spec: &BlockCsi, namespace: &str, site: Site) -> Value {
    let socket = format!("{SOCKET_DIR}csi.sock");
    let call_home = match spec.enable_call_home.as_str() {
        "" => site.settings.call_home.to_string(),
        stated => stated.to_owned(),
    };
    let plugin = container(
        spec::CONTROLLER,
        &spec.controller,
        &json!({
            "args": ["--csi-endpoint=$(CSI_ENDPOINT)"],
            "env": [
                env("CSI_ENDPOINT", &format!("unix://{socket}")),
                env("CSI_LOGLEVEL", &site.settings.controller_log_level),
                env("ENABLE_CALL_HOME", &call_home),
                env("ODF_VERSION_FOR_CALL_HOME", &spec.odf_version_for_call_home),
                env("SVC_SSH_PORT", &spec.ssh_port().to_string()),
            ],
            "ports": health_port(spec),
            "livenessProbe": probe(spec, 100, 5),
            "resources": plugin_resources("800m"),
            "volumeMounts": [mount("socket-dir", SOCKET_DIR)],
        }),
    );
    let sidecar = |stock, args: &[&str]| {
        let env = [env("ADDRESS", &socket)];
        container(
            stock,
            &spec.sidecar(stock),
            &json!({"args": args, "env": env, "volumeMounts": [mount("socket-dir", SOCKET_DIR)]}),
        )
    };

    let level = site.settings.sidecar_log_level;
    let verbosity = format!("--v={level}");
    let driver = format!("--driver-name={DRIVER}");
    let count = site.settings.workers.map_or(DEFAULT_WORKERS, u16::from);
    let [threads, workers] = WORKER_FLAGS.map(|flag| format!("{flag}{count}"));
    let mut provisioner =
        vec![CSI_ADDRESS, &verbosity, "--timeout=120s", "--default-fstype=ext4", &threads];
    provisioner.extend(site.topology.then_some(TOPOLOGY_FLAG));
    let (election, zap_level) =
        (format!("--leader-election-namespace={namespace}"), format!("--zap-log-level={level}"));
    json!({
        "securityContext": {"runAsUser": 9999, "fsGroup": 9999},
        "containers": [
            plugin,
            sidecar(spec::PROVISIONER, &provisioner),
            sidecar(spec::ATTACHER, &[CSI_ADDRESS, &verbosity, "--timeout=180s", &threads]),
            sidecar(spec::SNAPSHOTTER, &[CSI_ADDRESS, &verbosity, "--timeout=120s", &threads]),
            sidecar(spec::RESIZER, &[CSI_ADDRESS, &verbosity, "--timeout=30s", "--handle-volume-inuse-error=false", &workers]),
            sidecar(spec::REPLICATOR, &[&election, &driver, CSI_ADDRESS, &zap_level, "--rpc-timeout=30s"]),
            sidecar(
                spec::VOLUME_GROUP,
                &[&driver, CSI_ADDRESS, "--rpc-timeout=30s", "--multiple-vgs-to-pvc=false", "--disable-delete-pvcs=true"],
            ),
            liveness_sidecar(spec),
        ],
        "volumes": [{"name": "socket-dir", "emptyDir": {}}],
    })
}

pub fn node(spec: &BlockCsi, site: Site) -> Value {
    let kubelet = site.settings.kubelet_dir.trim_end_matches('/');
    let (pods, plugin_dir) = (format!("{kubelet}/pods"), format!("{kubelet}/plugins/{DRIVER}"));
    let both_ways = |name, path: &str| json!({"name": name, "mountPath": path, "mountPropagation": "Bidirectional"});
    let plugin = container(
        spec::NODE,
        &spec.node,
        &json!({
            "args": [
                "--csi-endpoint=$(CSI_ENDPOINT)",
                "--hostname=$(KUBE_NODE_NAME)",
                "--config-file-path=./config.yaml",
                "--loglevel=$(CSI_LOGLEVEL)",
            ],
            "env": [
                env("CSI_ENDPOINT", "unix:///csi/csi.sock"),
                env("CSI_LOGLEVEL", &site.settings.node_log_level),
                {"name": "KUBE_NODE_NAME", "valueFrom": {"fieldRef": {"apiVersion": "v1", "fieldPath": "spec.nodeName"}}},
            ],
            "ports": health_port(spec),
            "livenessProbe": probe(spec, 3, 10),
            "resources": plugin_resources("1"),
            "securityContext": {
                "privileged": true,
                "allowPrivilegeEscalation": true,
                "capabilities": {"add": ["CHOWN", "FSETID", "FOWNER", "SETGID", "SETUID", "DAC_OVERRIDE"]},
            },
            "volumeMounts": [
                mount("socket-dir", "/csi"),
                both_ways("mountpoint-dir", &pods),
                mount("device-dir", "/dev"),
                mount("sys-dir", "/sys"),
                both_ways("host-dir", "/host"),
                mount("iscsi", "/etc/iscsi"),
            ],
        }),
    );
    let verbosity = format!("--v={}", site.settings.sidecar_log_level);
    let registrar = container(
        spec::REGISTRAR,
        &spec.sidecar(spec::REGISTRAR),
        &json!({
            "args": [CSI_ADDRESS, "--kubelet-registration-path=$(DRIVER_REG_SOCK_PATH)", verbosity],
            "env": [env("ADDRESS", "/csi/csi.sock"), env("DRIVER_REG_SOCK_PATH", &format!("{plugin_dir}/csi.sock"))],
            "volumeMounts": [mount("socket-dir", "/csi"), mount("registration-dir", "/registration")],
        }),
    );
    let directory =
        |name, path: &str| json!({"name": name, "hostPath": {"path": path, "type": "Directory"}});
    json!({
        "hostNetwork": true,
        "hostIPC": true,
        "containers": [plugin, registrar, liveness_sidecar(spec)],
        "volumes": [
            directory("mountpoint-dir", &pods),
            {"name": "socket-dir", "hostPath": {"path": plugin_dir, "type": "DirectoryOrCreate"}},
            directory("registration-dir", &format!("{kubelet}/plugins_registry")),
            directory("device-dir", "/dev"),
            directory("sys-dir", "/sys"),
            directory("host-dir", "/"),
            directory("iscsi", "/etc/iscsi"),
        ],
    })
}

pub fn host_definer(spec: &Definer) -> Value {
    let env = [
        env("PREFIX", &spec.prefix),
        env("CONNECTIVITY_TYPE", &spec.connectivity_type),
        env("ALLOW_DELETE", &spec.allow_delete.unwrap_or(true).to_string()),
        env("DYNAMIC_NODE_LABELING", &spec.dynamic_node_labeling.to_string()),
        env("PORT_SET", &spec.port_set),
    ];
    let details = json!({"env": env, "resources": plugin_resources("800m")});
    json!({"containers": [container(spec::HOST_DEFINER, &spec.component, &details)]})
}

/// A small container without privileges, with `details` merged over it.
fn container(stock: Stock, component: &Component, details: &Value) -> Value {
    let mut container = json!({
        "name": stock.name,
        "image": component.image(stock),
        "resources": {"requests": {"cpu": "20m", "memory": "20Mi"}, "limits": {"cpu": "200m", "memory": "200Mi"}},
        "securityContext": {"allowPrivilegeEscalation": false, "capabilities": {"drop": ["ALL"]}},
    });
    if !component.image_pull_policy.is_empty() {
        json::set(&mut container, "", "imagePullPolicy", component.image_pull_policy.as_str());
    }
    json_patch::merge(&mut container, details);
    container
}

fn liveness_sidecar(spec: &BlockCsi) -> Value {
    let args = ["--csi-address=/csi/csi.sock", &format!("--health-port={}", spec.health_port())];
    let details = json!({"args": args, "volumeMounts": [mount("socket-dir", "/csi")]});
    container(spec::LIVENESS_PROBE, &spec.sidecar(spec::LIVENESS_PROBE), &details)
}

fn plugin_resources(cpu_limit: &str) -> Value {
    json!({"requests": {"cpu": "40m", "memory": "40Mi"}, "limits": {"cpu": cpu_limit, "memory": "400Mi"}})
}

fn health_port(spec: &BlockCsi) -> Value {
    json!([{"name": "healthz", "containerPort": spec.health_port(), "protocol": "TCP"}])
}

fn probe(spec: &BlockCsi, timeout: u32, period: u32) -> Value {
    json!({
        "httpGet": {"path": "/healthz", "port": spec.health_port(), "scheme": "HTTP"},
        "initialDelaySeconds": 10,
        "timeoutSeconds": timeout,
        "periodSeconds": period,
        "successThreshold": 1,
        "failureThreshold": 30,
    })
}

fn env(name: &str, value: &str) -> Value {
    json!({"name": name, "value": value})
}

fn mount(name: &str, path: &str) -> Value {
    json!({"name": name, "mountPath": path})
}
