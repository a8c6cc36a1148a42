//! From a driver resource to the manifests that are its to apply. Nothing is written.

use anyhow::{Context, bail, ensure};

use super::pass::Pass;
use crate::cluster::api;
use crate::cluster::wakeups::Dependency;
use crate::driver::managed::{State, UpgradeStrategy};
use crate::driver::object::{CRDS, DriverManifest, Part, Rendering};
use crate::model::ObjectId;

/// What makes a driver's manifests.
pub trait Profile: Sync {
    /// The manifests, given what the pass has done so far.
    fn render(&self, pass: &mut Pass<'_>)
    -> impl Future<Output = anyhow::Result<Rendering>> + Send;

    fn upgrade_strategy(&self) -> UpgradeStrategy;
}

impl Pass<'_> {
    /// Renders the manifests and reads their objects. It sets aside those whose kind is not installed
    /// and those that are others' to keep up.
    pub async fn prepare(
        &mut self,
        profile: &impl Profile,
        classes: State,
    ) -> anyhow::Result<Vec<DriverManifest>> {
        let Rendering { manifests, namespace, mut left_out, warnings } =
            profile.render(self).await?;
        let mut placed = Vec::new();
        self.observed.waiting.clear();
        for mut manifest in manifests {
            let served = self.gateway.discover(&manifest.id).await;
            if let Some(served) = served.with_context(|| manifest.to_string())? {
                manifest.place(served.namespaced, &namespace);
                placed.push(manifest);
            } else {
                self.wait_for_kind(manifest).await?;
            }
        }
        placed.retain(|manifest| manifest.id.part() != Part::Class || classes == State::Managed);
        self.read(placed.iter().map(|manifest| manifest.id.clone()).collect()).await?;
        left_out.extend(self.share(&mut placed).await?);
        self.observed.left_alone = left_out;
        self.observed.warnings = warnings;
        Ok(placed)
    }

    async fn wait_for_kind(&mut self, manifest: DriverManifest) -> anyhow::Result<()> {
        let ObjectId { api_version, kind, .. } = &manifest.id;
        ensure!(manifest.id.may_be_served_later(), "{manifest}: {api_version} has no kind {kind}");
        let meant = self.gateway.kind_in_other_case(&manifest.id).await;
        if let Some(meant) = meant.with_context(|| manifest.to_string())? {
            bail!("{manifest}: {api_version} has no kind {kind}; write {meant}");
        }
        self.dependencies.insert(Dependency::on_all(api::api_resource(CRDS)));
        self.observed.waiting.push(manifest.id);
        Ok(())
    }
}
