//! When a workload's pod template changes.
//!
//! A new account or new pull secrets must restart the pods, so both are stamped on the template.
//! Some differences must not: the resource's labels, the stamps themselves on a workload that was
//! adopted, and the quirks that IBM's operator left there. Those wait for the next real rollout.

use kube::api::DynamicObject;
use serde_json::{Value, json};

use super::pods::{TOPOLOGY_FLAG, WORKER_FLAGS};
use super::{Install, spec};
use crate::driver::object::LiveExt;
use crate::driver::plan::{drift, fields};
use crate::model::json::{self, ANNOTATIONS, at, items, text};
use crate::model::meta::LAST_APPLIED;

const ACCOUNT_STAMP: &str = "plimsoll.dev/service-account-uid";
const PULL_SECRETS_STAMP: &str = "plimsoll.dev/pull-secrets";
/// On the workload: a digest of everything that calls for a rollout when it changes.
const CAUSE: &str = "plimsoll.dev/rollout-digest";

const TEMPLATE: &str = "/spec/template";
const POD: &str = "/spec/template/spec";
const POD_LABELS: &str = "/spec/template/metadata/labels";
const POD_ANNOTATIONS: &str = "/spec/template/metadata/annotations";

/// The ServiceAccount that a workload runs as.
#[derive(Clone, Copy, Debug)]
pub struct Account<'a> {
    pub uid: &'a str,
    /// It was made just now, so the tokens of any running pods are dead.
    pub is_new: bool,
}

impl Install {
    /// The manifest to apply for the rendered `workload`, given the `live` one.
    pub fn with_rollout(
        &self,
        workload: &Value,
        live: Option<&DynamicObject>,
        account: Account,
        keep_workers: bool,
    ) -> Value {
        let mut fresh = workload.clone();
        if keep_workers && let Some(live) = live {
            for_each_container(&mut fresh, &live.data, copy_workers);
        }
        let cause = json::digest(&json!([at(&fresh, POD), account.uid, self.pull_secrets()]));
        json::set(&mut fresh, ANNOTATIONS, CAUSE, cause.as_str());
        json::set(&mut fresh, POD_ANNOTATIONS, ACCOUNT_STAMP, account.uid);
        if !self.pull_secrets().is_empty() {
            json::set(
                &mut fresh,
                POD_ANNOTATIONS,
                PULL_SECRETS_STAMP,
                self.pull_secrets().join(","),
            );
        }
        let Some(live) = live else { return fresh };
        let same_cause =
            live.annotation(CAUSE).map_or(!account.is_new, |recorded| recorded == cause);
        let held = self.held(&fresh, live);
        if same_cause && drift::holds(at(&live.data, TEMPLATE), at(&held, TEMPLATE)) {
            held
        } else {
            fresh
        }
    }

    /// `fresh`, with every difference from `live` that can wait taken out.
    ///
    /// The quirks are applied as Plimsoll's own, so that the next real rollout removes them.
    fn held(&self, fresh: &Value, live: &DynamicObject) -> Value {
        let adopting = live.annotation(CAUSE).is_none();
        let mut held = fresh.clone();
        let kept = |pointer, left_by_operator: &dyn Fn(&str) -> bool| -> Value {
            json::entries(&live.data, pointer)
                .filter(|(key, _)| {
                    at(fresh, pointer).get(key).is_some()
                        || fields::is_applied(live, pointer, key)
                        || (adopting && left_by_operator(key))
                })
                .map(|(key, value)| (key.clone(), value.clone()))
                .collect()
        };
        let leaked = |key: &str| key == LAST_APPLIED || self.metadata.annotations.contains_key(key);
        let metadata = json!({"labels": kept(POD_LABELS, &|_| true), "annotations": kept(POD_ANNOTATIONS, &leaked)});
        json::set(&mut held, TEMPLATE, "metadata", metadata);
        if json::entry(&live.data, POD_ANNOTATIONS, ACCOUNT_STAMP).is_none() {
            let is_node = text(fresh, "/kind") == "DaemonSet";
            for_each_container(&mut held, &live.data, |container, live| {
                copy_quirks(container, live, is_node);
            });
        }
        held
    }
}

fn for_each_container(workload: &mut Value, live: &Value, edit: impl Fn(&mut Value, &Value)) {
    let pointer = format!("{POD}/containers");
    for container in
        workload.pointer_mut(&pointer).and_then(Value::as_array_mut).into_iter().flatten()
    {
        if let Some(live) =
            items(live, &pointer).iter().find(|live| live.get("name") == container.get("name"))
        {
            edit(container, live);
        }
    }
}

fn args(container: &mut Value) -> Option<&mut Vec<Value>> {
    container.get_mut("args")?.as_array_mut()
}

/// IBM's operator takes the number of workers from the CPUs of its own host.
fn copy_workers(container: &mut Value, live: &Value) {
    let is_workers = |arg: &Value| WORKER_FLAGS.iter().any(|flag| text(arg, "").starts_with(flag));
    let ours = args(container).and_then(|args| args.iter_mut().find(|arg| is_workers(arg)));
    if let (Some(ours), Some(theirs)) =
        (ours, items(live, "/args").iter().find(|arg| is_workers(arg)))
    {
        ours.clone_from(theirs);
    }
}

fn copy_quirks(container: &mut Value, live: &Value, is_node: bool) {
    let mut copy = |field| {
        if let Some(value) = live.get(field) {
            json::set(container, "", field, value.clone());
        }
    };
    match text(live, "/name") {
        // A preStop hook that needs a shell in the image.
        name if name == spec::REGISTRAR.name => copy("lifecycle"),
        // It was given the registrar's pull policy.
        name if name == spec::LIVENESS_PROBE.name && is_node => copy("imagePullPolicy"),
        // The operator looks at the Nodes only when it starts.
        name if name == spec::PROVISIONER.name => {
            if let Some(args) = args(container) {
                args.retain(|arg| arg != TOPOLOGY_FLAG);
                args.extend(items(live, "/args").iter().find(|arg| *arg == TOPOLOGY_FLAG).cloned());
            }
        }
        _ => {}
    }
}
