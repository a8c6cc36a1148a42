//! The snapshot controller. A cluster needs one for all its drivers, and many drivers ship it.

use std::collections::BTreeSet;

use kube::api::DynamicObject;
use serde_json::Value;

use crate::driver::duty::{SNAPSHOT_CONTROLLER, snapshot_controller_image};
use crate::driver::health::has_old_pods;
use crate::driver::image;
use crate::driver::object::{LiveExt, Part};
use crate::driver::plan::drift;
use crate::driver::plan::removal::support;
use crate::model::ObjectId;
use crate::model::json::{self, items};
use crate::model::resource::SERVICE_ACCOUNTS;

/// The snapshot controller among `objects`, if there is one.
pub fn find<'a>(objects: &[&'a DynamicObject]) -> Option<&'a DynamicObject> {
    objects.iter().copied().find(|object| {
        object.id().part() == Part::Controller && snapshot_controller_image(&object.data).is_some()
    })
}

/// Whether this is named like the snapshot controller's account, which may be shipped without it.
pub fn is_its_account(id: &ObjectId) -> bool {
    id.is(SERVICE_ACCOUNTS) && id.name.ends_with(SNAPSHOT_CONTROLLER)
}

/// `controller`, and those of `objects` that no other workload among them needs as well.
pub fn with_own_support(
    controller: &DynamicObject,
    objects: &[&DynamicObject],
) -> BTreeSet<ObjectId> {
    let mut own = support(controller, objects, &[]);
    for other in objects.iter().filter(|other| other.id() != controller.id()) {
        if other.id().part().is_workload() {
            own = &own - &support(other, objects, &[]);
        }
    }
    own.insert(controller.id());
    own
}

/// Why `manifest` could set the `live` controller back, if it could.
pub fn setback(manifest: &Value, live: &DynamicObject) -> Option<String> {
    let version = |workload| snapshot_controller_image(workload).map(image::version);
    let (wanted, running) = (version(manifest)?, version(&live.data)?);
    let is_onward = match (release(wanted), release(running)) {
        (Some(wanted), Some(running)) => wanted >= running,
        _ => wanted == running,
    };
    // An upgrade that has not got through can be taken back.
    (!is_onward && !has_old_pods(live))
        .then(|| format!("others use it, and {wanted} is not known to follow {running}"))
}

/// The numbers of a tag such as `v8.2.0-eks-1`.
fn release(tag: &str) -> Option<Vec<u32>> {
    let numbers = tag.trim_start_matches('v').split(['-', '+']).next()?;
    numbers.split('.').map(|number| number.parse().ok()).collect()
}

/// Adds to a role or a binding the rules and subjects that only the `live` one has.
pub fn keep_rights(manifest: &mut Value, live: &DynamicObject) {
    for (field, pointer) in [("rules", "/rules"), ("subjects", "/subjects")] {
        let wanted = items(manifest, pointer);
        let is_extra = |entry: &&Value| !wanted.iter().any(|ours| drift::holds(entry, ours));
        let extra: Vec<&Value> = items(&live.data, pointer).iter().filter(is_extra).collect();
        if !wanted.is_empty() && !extra.is_empty() {
            let all: Value = wanted.iter().chain(extra).cloned().collect();
            json::set(manifest, "", field, all);
        }
    }
}
