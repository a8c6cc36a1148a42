//! What a workload does for a driver's volumes, as far as its containers show.

use std::collections::BTreeSet;

use serde_json::Value;

use super::image;
use crate::model::json::{items, text};

const CONTAINERS: &str = "/spec/template/spec/containers";
const SIDECARS: [&str; 4] = ["provisioner", "attacher", "resizer", "snapshotter"];
pub const SNAPSHOT_CONTROLLER: &str = "snapshot-controller";
const REGISTRATION_FLAG: &str = "-kubelet-registration-path";

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Duty {
    /// One of Kubernetes' CSI sidecars.
    Sidecar(&'static str),
    /// It registers the plugin at this path with the kubelet.
    Registers(String),
    /// It runs an image of this name, to do who knows what.
    Runs(String),
}

pub fn duties(workload: &Value) -> BTreeSet<Duty> {
    let known = csi_duties(workload);
    if !known.is_empty() {
        return known;
    }
    let images = items(workload, CONTAINERS).iter().map(|container| text(container, "/image"));
    images.map(|image| Duty::Runs(image::short_name(image).to_owned())).collect()
}

/// The image of the snapshot controller, if the workload is one. A driver that runs it among its own
/// sidecars, as OpenEBS does, cannot share it.
pub fn snapshot_controller_image(workload: &Value) -> Option<&str> {
    let container =
        items(workload, CONTAINERS).iter().find(|container| is(container, SNAPSHOT_CONTROLLER))?;
    csi_duties(workload).is_empty().then(|| text(container, "/image"))
}

fn csi_duties(workload: &Value) -> BTreeSet<Duty> {
    let mut found = BTreeSet::new();
    for container in items(workload, CONTAINERS) {
        found.extend(SIDECARS.into_iter().filter(|name| is(container, name)).map(Duty::Sidecar));
        found.extend(registration_path(container).map(Duty::Registers));
    }
    found
}

/// Vendors rename containers, mirror images, or put every program in one image, but seldom all three.
fn is(container: &Value, program: &str) -> bool {
    let image = image::short_name(text(container, "/image"));
    [text(container, "/name"), image, text(container, "/command/0")]
        .iter()
        .any(|name| name.ends_with(program))
}

fn registration_path(container: &Value) -> Option<String> {
    let words = items(container, "/command").iter().chain(items(container, "/args"));
    let mut words = words.filter_map(Value::as_str);
    let (_, rest) = words.find_map(|word| word.split_once(REGISTRATION_FLAG))?;
    let path = rest.strip_prefix('=').or_else(|| words.next())?;
    let is_path = |variable: &&Value| path == format!("$({})", text(variable, "/name"));
    let variable = items(container, "/env").iter().find(is_path);
    Some(variable.map_or(path, |variable| text(variable, "/value")).to_owned())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn workload(containers: &Value) -> Value {
        json!({"spec": {"template": {"spec": {"containers": containers}}}})
    }

    #[test]
    fn a_sidecar_is_known_by_its_name_its_image_or_its_command() {
        for container in [
            json!({"name": "csi-provisioner", "image": "example.com/all:1"}),
            json!({"name": "a", "image": "example.com:5000/csi-provisioner:v5@sha256:00"}),
            json!({"name": "a", "image": "example.com/all:1", "command": ["/csi-provisioner"]}),
        ] {
            let containers = json!([{"name": "driver", "image": "driver"}, container]);
            assert_eq!(duties(&workload(&containers)), [Duty::Sidecar("provisioner")].into());
        }
    }

    #[test]
    fn a_node_plugin_is_known_by_its_registration_path_however_that_is_given() {
        for container in [
            json!({"args": ["--kubelet-registration-path=/a.sock"]}),
            json!({"command": ["/registrar", "-kubelet-registration-path", "/a.sock"]}),
            json!({"args": ["--kubelet-registration-path=$(AT)"], "env": [{"name": "AT", "value": "/a.sock"}]}),
        ] {
            let registers = Duty::Registers("/a.sock".to_owned());
            assert_eq!(duties(&workload(&json!([container]))), [registers].into());
        }
    }

    #[test]
    fn a_snapshot_controller_among_a_drivers_sidecars_is_not_the_clusters() {
        let controller = json!({"name": "a", "image": "example.com/snapshot-controller:v8"});
        let alone = workload(&json!([controller]));
        assert_eq!(snapshot_controller_image(&alone), Some("example.com/snapshot-controller:v8"));
        let embedded = workload(&json!([controller, {"name": "csi-provisioner"}]));
        assert_eq!(snapshot_controller_image(&embedded), None);
    }
}
