//! From assets to manifests, in two steps, between which the caller reads what the hooks refer to.
//!
//! Either step fails as a whole, and names the file: half a driver is worse than the old one.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use serde_json::Value;

use super::{Assets, Settings, Spec, assets};
use crate::config::Config;
use crate::driver::image;
use crate::driver::json::{self, ANNOTATIONS, LABELS, at};
use crate::driver::object::{DriverManifest, Part};
use crate::hooks::{self, Digest, Facts, HookAnnotations, MAX_GROWTH, Source, TooLarge, Variables};
use crate::model::ObjectId;
use crate::model::json::decode_value;
use crate::model::meta::MetaOnly;
use crate::model::tree::Tree;

/// Everything that a rendering depends on, besides the assets.
#[derive(Clone, Copy)]
pub struct Renderer<'a> {
    pub spec: &'a Spec,
    pub settings: &'a Settings,
    pub cluster: Facts<'a>,
    pub config: &'a Config,
    /// Plimsoll's own, which holds the assets and is the namespace of any that names none.
    pub namespace: &'a str,
}

impl Renderer<'_> {
    /// The manifests in the order to apply them, complete but for their pod templates.
    pub fn draft(&self, objects: Assets) -> Result<Vec<DriverManifest>, String> {
        let mut manifests = self.settings.with_facts(self.cluster, |facts| {
            let mut filler = Filler {
                variables: Variables::new(facts, self.config, Some(&self.spec.variables)),
                room: MAX_GROWTH,
            };
            let fill = |(file, mut body): (String, Value)| {
                filler.object(&mut body).map_err(|error| format!("{file}: {error}"))?;
                assets::manifest(file, body)
            };
            objects.into_iter().map(fill).collect::<Result<Vec<_>, _>>()
        })?;
        for manifest in &mut manifests {
            if manifest.id.part().is_workload() {
                manifest.place(true, self.namespace);
                self.ask_for_hooks(manifest);
            } else if manifest.id.part() == Part::Class {
                for (key, value) in &self.spec.storage_class_parameters {
                    json::set(&mut manifest.body, "/parameters", key, value.as_str());
                }
            }
        }
        manifests.sort_by_key(|manifest| manifest.id.part());
        self.refuse_repeats(&manifests)?;
        Ok(manifests)
    }

    /// Runs the workload hooks. `digests` are those of [`sources`] that exist, and `live` the
    /// workloads that do. Images must come from the `allowed` registries.
    pub fn finish(
        &self,
        mut manifests: Vec<DriverManifest>,
        digests: &BTreeMap<Source, Arc<Digest>>,
        live: &BTreeMap<ObjectId, Value>,
        allowed: &[String],
    ) -> Result<Vec<DriverManifest>, String> {
        for manifest in &mut manifests {
            if manifest.id.part().is_workload() {
                let live = live.get(&manifest.id);
                let hooked = self
                    .settings
                    .with_facts(self.cluster, |facts| self.hook(manifest, facts, digests, live));
                manifest.body = hooked.map_err(|cause| format!("{manifest}: {cause}"))?;
            }
            if let Some(name) = unresolved(manifest) {
                return Err(format!(
                    "{manifest}: ${{{name}}} has no value; set it in spec.variables"
                ));
            }
            for (container, image) in manifest.images() {
                if let Some(fault) = image::fault(image, allowed) {
                    return Err(format!("{manifest}: the image of container {container} {fault}"));
                }
            }
        }
        Ok(manifests)
    }

    fn ask_for_hooks(&self, workload: &mut DriverManifest) {
        let (body, wanted) = (&mut workload.body, &self.spec.hooks);
        // With the label, the webhook would render the workload again, without the driver's settings.
        json::remove(body, LABELS, hooks::LABEL);
        if workload.id.kind == "Deployment" && at(body, "/spec/replicas").is_null() {
            json::set(body, ANNOTATIONS, hooks::REPLICAS, "topology");
        }
        if !wanted.ca_bundle.is_empty() {
            json::set(body, ANNOTATIONS, hooks::CA_BUNDLE, wanted.ca_bundle.as_str());
        }
        for (key, names) in [
            (hooks::ROLL_ON_SECRETS, &wanted.roll_on_secrets),
            (hooks::ROLL_ON_CONFIG_MAPS, &wanted.roll_on_config_maps),
        ] {
            if !names.is_empty() {
                let all: Vec<&str> = json::entry(body, ANNOTATIONS, key)
                    .into_iter()
                    .chain(names.iter().map(String::as_str))
                    .collect();
                json::set(body, ANNOTATIONS, key, all.join(","));
            }
        }
    }

    fn hook(
        &self,
        workload: &DriverManifest,
        facts: &Facts,
        digests: &BTreeMap<Source, Arc<Digest>>,
        live: Option<&Value>,
    ) -> anyhow::Result<Value> {
        let text = workload.body.to_string();
        let tree: Tree = serde_json::from_str(&text)?;
        let annotations = annotations(&tree, &workload.id)?;
        let mut own = self.spec.variables.clone();
        own.extend(
            annotations
                .variables
                .iter()
                .filter_map(|source| digests.get(source))
                .flat_map(|digest| digest.variables.clone().unwrap_or_default()),
        );
        let stored =
            live.and_then(|live| decode_value::<MetaOnly>(live).ok()).map(|live| live.metadata);
        let variables = Variables::new(facts, self.config, Some(&own));
        let inputs = hooks::Inputs {
            annotations: &annotations,
            facts,
            variables: &variables,
            digests,
            stored: stored.as_ref(),
            origin: hooks::Origin::Copy,
        };

        let mut body = workload.body.clone();
        hooks::render(tree.root(), &inputs)?.0.apply_to(&mut body)?;
        // Each rendering starts from the asset, so there is nothing to take back later.
        json::remove(&mut body, ANNOTATIONS, hooks::RECORD);
        // While the topology is unknown. An apply without the field would scale the Deployment down.
        if annotations.replicas_by_topology && at(&body, "/spec/replicas").is_null() {
            let replicas = live.and_then(|live| at(live, "/spec/replicas").as_i64());
            json::set(&mut body, "/spec", "replicas", replicas.unwrap_or(1));
        }
        Ok(body)
    }

    fn refuse_repeats(&self, manifests: &[DriverManifest]) -> Result<(), String> {
        let mut seen = BTreeMap::new();
        for manifest in manifests {
            let (group, kind, namespace, name) = manifest.id.identity();
            let namespace = if namespace.is_empty() { self.namespace } else { namespace };
            if let Some(file) = seen.insert(
                (group, kind, namespace, name),
                manifest.file.as_deref().unwrap_or_default(),
            ) {
                return Err(format!("{manifest} is also in {file}; keep one"));
            }
        }
        Ok(())
    }
}

/// The ConfigMaps and Secrets that the hooks of `manifests` depend on.
pub fn sources(manifests: &[DriverManifest]) -> BTreeSet<Source> {
    let of = |workload: &DriverManifest| -> Option<Vec<Source>> {
        let text = workload.body.to_string();
        let tree: Tree = serde_json::from_str(&text).ok()?;
        let annotations = annotations(&tree, &workload.id).ok()?;
        Some(annotations.sources().into_iter().cloned().collect())
    };
    manifests
        .iter()
        .filter(|manifest| manifest.id.part().is_workload())
        .filter_map(of)
        .flatten()
        .collect()
}

fn annotations<'a>(
    workload: &'a Tree,
    id: &ObjectId,
) -> Result<HookAnnotations<'a>, hooks::TooLarge> {
    // An asset's StatefulSet keeps its own placement and replicas.
    HookAnnotations::read(workload.root(), &id.namespace, id.kind == "Deployment")
}

/// A placeholder that must have a value and is still there. Others, such as a shell's, may stay.
fn unresolved(manifest: &DriverManifest) -> Option<String> {
    let text = manifest.body.to_string();
    let in_images = manifest.images().flat_map(|(_, image)| hooks::placeholders(image));
    let expected = hooks::placeholders(&text).filter(|(_, name)| hooks::is_expected(name));
    in_images.chain(expected).next().map(|(_, name)| name.to_owned())
}

/// Replaces placeholders, and gives up once their values pass [`MAX_GROWTH`].
struct Filler<'a> {
    variables: Variables<'a>,
    room: usize,
}

impl Filler<'_> {
    /// The values in a workload's pod template are left to the hooks, so that each is replaced once.
    fn object(&mut self, object: &mut Value) -> Result<(), TooLarge> {
        let template = if ObjectId::of(object).part().is_workload() {
            object.pointer_mut("/spec/template").map(Value::take)
        } else {
            None
        };
        self.value(object, true)?;
        if let Some(mut template) = template {
            self.value(&mut template, false)?;
            json::set(object, "/spec", "template", template);
        }
        Ok(())
    }

    fn value(&mut self, value: &mut Value, fill_strings: bool) -> Result<(), TooLarge> {
        match value {
            Value::String(text) if fill_strings => self.text(text),
            Value::Array(items) => {
                items.iter_mut().try_for_each(|item| self.value(item, fill_strings))
            }
            Value::Object(map) => {
                std::mem::take(map).into_iter().try_for_each(|(mut key, mut item)| {
                    self.text(&mut key)?;
                    self.value(&mut item, fill_strings)?;
                    map.insert(key, item);
                    Ok(())
                })
            }
            _ => Ok(()),
        }
    }

    fn text(&mut self, text: &mut String) -> Result<(), TooLarge> {
        if let Some(filled) = self.variables.substitute(text, &mut self.room)? {
            *text = filled;
        }
        Ok(())
    }
}
