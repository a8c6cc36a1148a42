//! From assets to manifests, in two steps, between which the caller reads what they refer to.
//!
//! Either step fails as a whole, and names the file: half a driver is worse than the old one.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

use serde_json::Value;

use super::{Assets, Settings, Spec, Unset, assets, helm};
use crate::config::Config;
use crate::driver::image;
use crate::driver::object::{self, DriverManifest, Image, LeftAlone, Part, Rendering};
use crate::driver::schema::{Mismatch, Schemas};
use crate::hooks::{self, Digest, Facts, HookAnnotations, MAX_GROWTH, Source, TooLarge, Variables};
use crate::model::ObjectId;
use crate::model::json::{self, ANNOTATIONS, LABELS, at, decode_value};
use crate::model::meta::MetaOnly;
use crate::model::tree::Tree;

/// Everything that a rendering depends on, besides the assets and their [`Surroundings`].
#[derive(Clone, Copy)]
pub struct Renderer<'a> {
    pub spec: &'a Spec,
    pub settings: &'a Settings,
    pub cluster: Facts<'a>,
    pub config: &'a Config,
    /// For the assets that name none.
    pub namespace: &'a str,
}

/// The manifests in the order to apply them, complete but for their pod templates and their types.
pub struct Draft {
    pub manifests: Vec<DriverManifest>,
    left_out: Vec<LeftAlone>,
    /// A workload's own ConfigMap of variables may yet give some of these a value.
    unset: Unset,
}

/// What a [`Draft`] refers to, as far as it exists.
#[derive(Default)]
pub struct Surroundings {
    /// Of its [sources](Draft::sources).
    pub digests: BTreeMap<Source, Arc<Digest>>,
    pub workloads: BTreeMap<ObjectId, Value>,
    /// By API version.
    pub schemas: HashMap<String, Arc<Schemas>>,
}

impl Renderer<'_> {
    pub fn draft(&self, objects: Assets) -> Result<Draft, String> {
        let mut draft = self.settings.with_facts(self.cluster, |facts| {
            fill(objects, Variables::new(facts, self.config, Some(&self.spec.variables)))
        })?;
        for manifest in &mut draft.manifests {
            if manifest.id.part().is_workload() {
                manifest.place(true, self.namespace);
                self.ask_for_hooks(manifest);
            } else if manifest.id.part() == Part::Class {
                for (key, value) in &self.spec.storage_class_parameters {
                    json::set(&mut manifest.body, "/parameters", key, value.as_str());
                }
            }
        }
        draft.manifests.sort_by_key(|manifest| manifest.id.part());
        let ids = draft.manifests.iter().map(|manifest| (file(manifest), &manifest.id));
        assets::refuse_repeats(ids, self.namespace)?;
        Ok(draft)
    }

    /// Runs the workload hooks, and fits each manifest to its schema. Images must come from the
    /// `allowed` registries.
    pub fn finish(
        &self,
        Draft { mut manifests, left_out, unset }: Draft,
        Surroundings { digests, workloads, schemas }: &Surroundings,
        allowed: &[String],
    ) -> Result<Rendering, String> {
        let (mut warnings, mut mismatches) = (Vec::new(), Vec::new());
        for manifest in &mut manifests {
            if manifest.id.part().is_workload() {
                let live = workloads.get(&manifest.id);
                let hooked = self
                    .settings
                    .with_facts(self.cluster, |facts| self.hook(manifest, facts, digests, live));
                manifest.body = hooked.map_err(|cause| format!("{manifest}: {cause}"))?;
            }
            let Some(schemas) = schemas.get(&manifest.id.api_version) else { continue };
            let fitting = schemas.fit(&manifest.id, &mut manifest.body);
            warnings.extend(fitting.dropped.iter().map(|field| format!("{manifest}: {field}")));
            for Mismatch { field, expected, text } in fitting.mismatches {
                let error = format!("{manifest}: {field}: expected {expected}");
                mismatches.push((file(manifest).to_owned(), text, error));
            }
        }

        let bodies = manifests.iter().map(|manifest| (file(manifest), &manifest.body));
        let mut unset = Unset::of(bodies, |name| !unset.contains(name));
        for (file, text, _) in &mismatches {
            unset.require(file, text);
        }
        let mismatch = || mismatches.into_iter().next().map(|(_, _, error)| error);
        let image_fault = || manifests.iter().find_map(|manifest| image_fault(manifest, allowed));
        if let Some(error) = unset.error().or_else(mismatch).or_else(image_fault) {
            return Err(error);
        }
        warnings.extend(unset.warnings());
        Ok(Rendering { manifests, namespace: self.namespace.to_owned(), left_out, warnings })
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
}

impl Draft {
    /// The ConfigMaps and Secrets that the hooks depend on.
    pub fn sources(&self) -> BTreeSet<Source> {
        let of = |workload: &DriverManifest| -> Option<Vec<Source>> {
            let text = workload.body.to_string();
            let tree: Tree = serde_json::from_str(&text).ok()?;
            let annotations = annotations(&tree, &workload.id).ok()?;
            Some(annotations.sources().into_iter().cloned().collect())
        };
        let workloads = self.manifests.iter().filter(|manifest| manifest.id.part().is_workload());
        workloads.filter_map(of).flatten().collect()
    }
}

/// Replaces the placeholders of `objects`, and sets Helm's hooks aside.
fn fill(objects: Assets, variables: Variables) -> Result<Draft, String> {
    let applied = objects.iter().filter(|(_, body)| helm::left_out_hook(body).is_none());
    let applied = applied.map(|(file, body)| (file.as_str(), body));
    let unset = Unset::of(applied, |name| variables.get(name).is_some());
    let mut filler = Filler { variables, room: MAX_GROWTH };
    let (mut manifests, mut left_out) = (Vec::new(), Vec::new());
    for (file, mut body) in objects {
        filler.object(&mut body).map_err(|error| format!("{file}: {error}"))?;
        if let Some(reason) = helm::left_out_hook(&body) {
            left_out.push(LeftAlone { id: ObjectId::of(&body), reason });
        } else {
            // A name that is still a placeholder is the likely fault, and seldom the only one.
            manifests.push(
                assets::manifest(file, body).map_err(|error| unset.error().unwrap_or(error))?,
            );
        }
    }
    Ok(Draft { manifests, left_out, unset })
}

fn file(manifest: &DriverManifest) -> &str {
    manifest.file.as_deref().unwrap_or_default()
}

fn image_fault(manifest: &DriverManifest, allowed: &[String]) -> Option<String> {
    object::images(&manifest.body).find_map(|Image { user, name, reference }| {
        let fault = image::fault(reference, allowed)?;
        Some(format!("{manifest}: the image of {user} {name} {fault}"))
    })
}

fn annotations<'a>(
    workload: &'a Tree,
    id: &ObjectId,
) -> Result<HookAnnotations<'a>, hooks::TooLarge> {
    // An asset's StatefulSet keeps its own placement and replicas.
    HookAnnotations::read(workload.root(), &id.namespace, id.kind == "Deployment")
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
