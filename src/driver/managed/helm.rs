//! What Helm's annotations ask of whoever installs the output of `helm template`.

use kube::api::DynamicObject;
use serde_json::Value;

use crate::driver::object::LiveExt;
use crate::model::json::{self, ANNOTATIONS, text};

const HOOK: &str = "helm.sh/hook";
const RESOURCE_POLICY: &str = "helm.sh/resource-policy";

/// Why `object` is left out, if it is a hook that is no part of the running driver.
///
/// A Job or a Pod is meant to run once, at its moment. Kept in repair, it would run whenever it is
/// missing. An account or a Secret that a hook makes for an install may be one that the driver needs.
pub fn left_out_hook(object: &Value) -> Option<String> {
    let events = json::entry(object, ANNOTATIONS, HOOK)?;
    let is_for_install = events.split(',').any(|event| {
        let event = event.trim().to_lowercase();
        event.ends_with("-install") || event.ends_with("-upgrade")
    });
    (!is_for_install || matches!(text(object, "/kind"), "Job" | "Pod"))
        .then(|| format!("it is a Helm hook for {}, and no hook is run", events.escape_debug()))
}

/// Why `live` outlasts its driver, if its chart asks for that.
pub fn kept_by_policy(live: &DynamicObject) -> Option<String> {
    (live.annotation(RESOURCE_POLICY) == Some("keep"))
        .then(|| format!("it is annotated {RESOURCE_POLICY}=keep"))
}
