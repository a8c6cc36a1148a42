//! Applies a driver's storage classes, and replaces one whose immutable fields must change.

use std::collections::BTreeSet;

use anyhow::Context;
use kube::api::DynamicObject;

use super::install::refused;
use super::pass::Pass;
use crate::cluster::gateway::Effect;
use crate::driver::object::{DriverManifest, LiveExt};
use crate::driver::plan::class::{self, Replacement};
use crate::model::Selection;
use crate::model::event::Event;
use crate::model::json::decode;
use crate::model::meta::MetaOnly;
use crate::model::resource::STORAGE_CLASSES;
use crate::model::storage_class::is_default;

impl Pass<'_> {
    pub async fn converge_class(&mut self, manifest: &DriverManifest) -> anyhow::Result<()> {
        let id = &manifest.id;
        if !self.may_write(manifest).await? {
            return Ok(());
        }
        let is_pending = self.inventory.replacing.iter().any(|old| old.name == id.name);
        if let Some(old) = self.live(id).cloned()
            && (class::needs_replacing(&manifest.body, &old)
                || (is_pending && old.is_terminating()))
        {
            self.delete_for_replacement(manifest, &old).await?;
        }
        if let Some(replacement) =
            self.inventory.replacing.iter().find(|old| old.name == id.name).cloned()
        {
            if self.live(id).is_none() {
                self.restore(manifest, &replacement).await?;
            }
            self.inventory.replacing.retain(|old| old.name != id.name);
            self.save_inventory().await?;
        }

        // A new class is applied twice, so that whatever admission made of it is accepted at once.
        if self.live(id).is_none() {
            self.apply_class(manifest).await?;
        }
        self.apply_class(manifest).await
    }

    async fn apply_class(&mut self, manifest: &DriverManifest) -> anyhow::Result<()> {
        let manifest = self.class_to_apply(manifest).await?;
        self.converge(&manifest).await
    }

    /// `manifest`, with the default choice and the amendments of the stored class.
    pub async fn class_to_apply(
        &self,
        manifest: &DriverManifest,
    ) -> anyhow::Result<DriverManifest> {
        let id = &manifest.id;
        let stored = self.live(id);
        let other_default = class::asks_for_default(&manifest.body, stored)
            && !self.other_defaults(&id.name).await?.is_empty();
        let mut manifest = manifest.clone();
        class::choose_default(&mut manifest.body, stored, other_default);
        if let Some(stored) = stored {
            class::accept_amendment(&mut manifest.body, stored);
        }
        Ok(manifest)
    }

    /// Deletes `old`, once its successor is known to be valid and what others set on it is stored.
    async fn delete_for_replacement(
        &mut self,
        manifest: &DriverManifest,
        old: &DynamicObject,
    ) -> anyhow::Result<()> {
        let id = &manifest.id;
        let begun = self.inventory.replacing.iter().find(|earlier| earlier.name == id.name);
        let rivals = match begun {
            Some(earlier) if old.is_terminating() => earlier.rivals.clone(),
            _ => self.other_defaults(&id.name).await?,
        };
        let replacement = Replacement::of(old, rivals);
        let trial =
            class::trial(&id.name, &replacement.restore(&manifest.body, &replacement.rivals));
        let explain = |error| refused(manifest, error);
        self.gateway.create(id, &trial, Effect::DryRun).await.map_err(explain)?;

        self.inventory.replacing.retain(|earlier| earlier.name != id.name);
        self.inventory.replacing.push(replacement);
        self.save_inventory().await?;
        self.delete(id, old).await.map_err(explain)?;

        let left: Option<DynamicObject> = self.gateway.get(id).await.map_err(explain)?;
        anyhow::ensure!(
            left.as_ref().is_none_or(|left| left.metadata.uid != old.metadata.uid),
            "{manifest} must be created again, and a finalizer holds the old one"
        );
        self.note(id, left);
        Ok(())
    }

    async fn restore(
        &mut self,
        manifest: &DriverManifest,
        replacement: &Replacement,
    ) -> anyhow::Result<()> {
        let id = &manifest.id;
        let rivals = self.other_defaults(&id.name).await?;
        let mut body = replacement.restore(&manifest.body, &rivals);
        self.owner.label(&mut body);
        let created = self.gateway.create(id, &body, Effect::Real).await;
        self.note(id, Some(created.map_err(|error| refused(manifest, error))?));
        self.publish(Event::normal(
            "ClassReplaced",
            format!("Deleted and created {id}, to change immutable fields"),
        ));
        if let Some(successor) = replacement.successor(&rivals) {
            let note = format!(
                "{id} is no longer the default, as {successor} was made default while it was being replaced"
            );
            self.publish(Event::warning("DefaultYielded", note));
        }
        Ok(())
    }

    /// The other classes that are default. The watch may lag behind one that was just applied.
    pub async fn other_defaults(&self, name: &str) -> anyhow::Result<BTreeSet<String>> {
        let classes = self.cluster.list(STORAGE_CLASSES, &Selection::default()).await;
        let classes = classes.context("cannot list the storage classes")?;
        let rivals = classes.iter().filter(|(key, class)| {
            key.name != name
                && decode(class)
                    .is_ok_and(|class: MetaOnly| is_default(&class.metadata.annotations))
        });
        Ok(rivals.map(|(key, _)| key.name.clone()).collect())
    }
}
