//! Tries a driver's writes in a dry run, so that a broken asset does not leave half an upgrade.

use std::collections::BTreeSet;

use serde_json::json;

use super::install::refused;
use super::pass::{Pass, unless_changed};
use crate::cluster::gateway::Effect;
use crate::driver::object::DriverManifest;
use crate::driver::plan::fields::MANAGER;
use crate::driver::{plan, refusal};
use crate::model::ObjectId;

pub struct DryRun {
    invalid: BTreeSet<ObjectId>,
    is_installed: bool,
}

impl DryRun {
    pub fn passed(&self) -> bool {
        self.invalid.is_empty()
    }

    /// After a failure nothing is upgraded or added, but what is installed is kept in repair.
    pub fn allows(&self, pass: &Pass<'_>, manifest: &DriverManifest) -> bool {
        let is_repair = || match pass.live(&manifest.id) {
            Some(live) => plan::was_applied(&manifest.body, live),
            None => self.is_installed && pass.inventory.objects.contains(&manifest.id),
        };
        self.passed() || (!self.invalid.contains(&manifest.id) && is_repair())
    }
}

impl Pass<'_> {
    /// Reports each write that the API server calls invalid. Other refusals may pass, as when a
    /// namespace is among the manifests.
    pub async fn dry_run(&mut self, manifests: &[DriverManifest]) -> anyhow::Result<DryRun> {
        let mut invalid = BTreeSet::new();
        for manifest in manifests {
            let id = &manifest.id;
            let Some(writes) = self.pending_writes(manifest) else { continue };
            // Who owns which field decides what the apply removes, and changes nothing by itself.
            if let Some(entries) = writes.managed_fields()
                && self.may_write(manifest).await.unwrap_or(false)
                && let Some(live) = self.live(id)
            {
                let patch = unless_changed(json!({"metadata": {"managedFields": entries}}), live);
                let stored = self.gateway.merge(id, &patch).await;
                self.note(id, Some(stored.map_err(|error| refused(manifest, error))?));
            }
            if let Err(error) = self.gateway.apply(id, MANAGER, &writes.body, Effect::DryRun).await
                && matches!(&error, kube::Error::Api(status) if refusal::is_invalid(status))
            {
                self.record_failure(Err(refused(manifest, error)))?;
                invalid.insert(id.clone());
            }
        }
        let mut live = manifests.iter().filter_map(|manifest| self.live(&manifest.id));
        Ok(DryRun { invalid, is_installed: live.any(|live| self.owner.owns(live)) })
    }
}
