//! The status that IBM's CRDs have room for.

use kube::api::DynamicObject;
use serde_json::{Value, json};

use crate::driver::health::Health;
use crate::driver::image;
use crate::driver::object::Part;
use crate::driver::observation::Observation;
use crate::driver::owner::DriverKind;
use crate::model::json::{self, text};

/// Lists what a removal waits for, since these resources have no conditions.
pub const BLOCKED_BY: &str = "plimsoll.dev/removal-blocked-by";
/// Says why the phase is `Failed`.
pub const FAILURE: &str = "plimsoll.dev/failure";
pub const RUNNING: &str = "Running";

/// `controller` is the live StatefulSet or Deployment, whose image gives the version.
pub fn status(
    kind: DriverKind,
    observed: &Observation,
    controller: Option<&DynamicObject>,
) -> Value {
    let ready = |part| {
        observed.workloads.iter().any(|workload| workload.id.part() == part && workload.is_ready())
    };
    let phase = if observed.failure().is_some() {
        "Failed"
    } else if !observed.workloads.is_empty() && observed.workloads.iter().all(Health::is_ready) {
        RUNNING
    } else {
        "Creating"
    };
    let version = controller.map_or("", |workload| {
        image::version(text(&workload.data, "/spec/template/spec/containers/0/image"))
    });
    let mut status = json!({"phase": phase, "version": version});
    if kind == DriverKind::HostDefiner {
        json::set(&mut status, "", "hostDefinerReady", ready(Part::Controller));
    } else {
        json::set(&mut status, "", "controllerReady", ready(Part::Controller));
        json::set(&mut status, "", "nodeReady", ready(Part::NodePlugin));
    }
    status
}
