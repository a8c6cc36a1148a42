//! Upgrades the node plugins once the controllers have shown that the new version runs.
//!
//! While a controller is down, no volume is made or attached. While the node plugins are, no pod with
//! a volume starts or stops anywhere.

use std::time::Duration;

use jiff::Timestamp;
use kube::ResourceExt;

use super::pass::Pass;
use super::prepare::Profile;
use crate::driver::duty::snapshot_controller_image;
use crate::driver::health::{Health, is_down_everywhere};
use crate::driver::managed::UpgradeStrategy;
use crate::driver::object::{DriverManifest, Part};
use crate::driver::observation::listed;
use crate::driver::plan;
use crate::driver::pods::{STEADY_AFTER, is_steady};
use crate::model::ObjectId;

/// No watch tells that a pod has stayed ready.
const RECHECK: Duration = Duration::from_secs(5);

impl Pass<'_> {
    /// Whether `manifest` changes a node plugin, or adds one to a driver that has some, and so has to
    /// wait its turn. A first install and a repair do not.
    pub fn is_staged(&self, profile: &impl Profile, manifest: &DriverManifest) -> bool {
        let is_node_plugin = |id: &ObjectId| id.part() == Part::NodePlugin;
        if profile.upgrade_strategy() == UpgradeStrategy::AllAtOnce || !is_node_plugin(&manifest.id)
        {
            return false;
        }
        let installed = &self.inventory.objects;
        match self.live(&manifest.id).filter(|live| self.owner.owns(*live)) {
            // One that is down everywhere has nothing to lose, and the controller may be waiting for it.
            Some(live) => !plan::was_applied(&manifest.body, live) && !is_down_everywhere(live),
            None => !installed.contains(&manifest.id) && installed.iter().any(is_node_plugin),
        }
    }

    /// Applies the `staged` node plugins, unless a controller among `manifests` has not rolled out.
    pub async fn upgrade_node_plugins(
        &mut self,
        staged: &[&DriverManifest],
        manifests: &[DriverManifest],
    ) -> anyhow::Result<()> {
        let ids: Vec<ObjectId> = staged.iter().map(|manifest| manifest.id.clone()).collect();
        let Some(node_plugins) = listed(&ids, ", ") else { return Ok(()) };
        let is_drivers_own = |manifest: &&DriverManifest| {
            manifest.id.part() == Part::Controller
                && snapshot_controller_image(&manifest.body).is_none()
        };
        for controller in manifests.iter().filter(is_drivers_own) {
            if let Some(state) = self.unfinished(controller).await? {
                self.observed.staged = Some(format!(
                    "the upgrade of {node_plugins} waits for {}, which {state}",
                    controller.id
                ));
                return Ok(());
            }
        }
        self.inventory.record(&ids);
        self.save_inventory().await?;
        for node_plugin in staged {
            let result = self.converge(node_plugin).await;
            self.record_failure(result)?;
        }
        Ok(())
    }

    /// What the rollout of `controller` still lacks, if anything.
    async fn unfinished(&mut self, controller: &DriverManifest) -> anyhow::Result<Option<String>> {
        let is_current = |live: &&_| plan::was_applied(&controller.body, live);
        let Some(live) = self.live(&controller.id).filter(is_current) else {
            return Ok(Some("could not be updated".to_owned()));
        };
        if let Some(state) = Health::of(&controller.id, Some(live)).waiting_for {
            return Ok(Some(state));
        }
        let (pods, now) = (self.pods(live).await?, Timestamp::now());
        let Some(pod) = pods.iter().find(|pod| !is_steady(pod, now)) else { return Ok(None) };
        self.requeue = RECHECK;
        let seconds = STEADY_AFTER.as_secs();
        Ok(Some(format!("has a pod, {}, that has not been ready for {seconds} s", pod.name_any())))
    }
}
