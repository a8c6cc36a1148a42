//! Takes a stored workload back to what its manifest said.

use serde_json::Value;

use super::Origin;
use super::digest::ANNOTATION_PREFIX;
use super::originals::Originals;
use super::proxy::is_injected;
use super::record::{ANNOTATION, Record};
use super::stored::recorded;
use crate::model::json::{self, ANNOTATIONS, DecodeError};
use crate::model::patch::{Patch, pointer};
use crate::model::tree::Tree;

/// The workload with its placeholders, and with no proxy, hash or record. Each of those may give
/// away a credential. The CA bundle stays mounted, and a rendering leaves it so.
pub fn unrendered(workload: &Value) -> anyhow::Result<Value> {
    let mut unrendered = workload.clone();
    undoing(workload)?.apply_to(&mut unrendered)?;
    for annotations in [ANNOTATIONS, "/spec/template/metadata/annotations"] {
        if let Some(Value::Object(annotations)) = unrendered.pointer_mut(annotations) {
            annotations.retain(|key, _| key != ANNOTATION && !key.starts_with(ANNOTATION_PREFIX));
        }
    }
    Ok(unrendered)
}

fn undoing(workload: &Value) -> Result<Patch, DecodeError> {
    let tree: Tree = json::decode_value(workload)?;
    let record = recorded(tree.root()).and_then(Record::parse).unwrap_or_default();
    let spec = tree.root().get("spec");
    let (template, mut patch) = (spec.get("template"), Patch::default());

    let originals = Originals::of(template, &record, &Origin::Copy);
    for (at, _) in template.strings() {
        if let Some(original) = originals.rendered.get(&at.id()) {
            patch.replace(at.pointer(), original.text);
        }
    }
    let pod = template.get("spec");
    for container in ["initContainers", "containers"].iter().flat_map(|list| pod.get(list).items())
    {
        let variables: Vec<_> = container.get("env").items().collect();
        // From the end, so that no removal moves the next.
        for variable in variables.into_iter().rev() {
            if is_injected(variable, container, &record) {
                patch.remove(variable.pointer());
            }
        }
    }
    if let Some(replicas) = record.replicas
        && spec.get("replicas").integer() == Some(replicas.is)
    {
        patch.replace(pointer(["spec", "replicas"]), replicas.was);
    }
    if !record.node_selector.is_empty() {
        let kept = pod.get("nodeSelector").children().filter_map(|it| it.key().zip(it.text()));
        let removed = record.node_selector.iter().map(|(key, value)| (&**key, &**value));
        patch.add(pod.pointer().key("nodeSelector"), kept.chain(removed).collect::<Value>());
    }
    Ok(patch)
}
