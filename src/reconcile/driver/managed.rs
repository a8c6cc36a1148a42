//! One pass over a ManagedDriver.

use anyhow::anyhow;
use jiff::Timestamp;
use serde_json::json;

use super::inputs::Inputs;
use super::pass::Pass;
use super::prepare::Profile;
use crate::cluster::wakeups::Dependency;
use crate::driver::ensure_valid;
use crate::driver::managed::status::Status;
use crate::driver::managed::{Assets, ManagedDriver, Settings, State, UpgradeStrategy};
use crate::driver::object::Rendering;
use crate::model::event::Event;

pub struct FromAssets {
    driver: ManagedDriver,
    pub settings: Settings,
    /// If there are any, they take the place of the ConfigMaps.
    pub given: Assets,
}

pub async fn reconcile(pass: &mut Pass<'_>) -> anyhow::Result<()> {
    // The status is the only record of what may be deleted, so nothing is done without it.
    let before = Status::read(&pass.resource).map_err(|error| {
        let remedy = "kubectl edit --subresource=status";
        let note =
            format!("{error}; the driver is left as it is until this is corrected, with {remedy}");
        pass.publish(Event::warning("StatusUnreadable", &note));
        anyhow!(note)
    })?;
    recall(pass, &before);
    let mut state = State::Managed;
    let result = async {
        let profile = FromAssets::read(pass).await?;
        state = profile.settings.management;
        profile.sync(pass).await
    };
    let result = result.await;
    pass.record_failure(result)?;
    if pass.is_released() {
        return Ok(());
    }

    pass.observe().await?;
    if state != State::Unmanaged {
        let result = pass.replace_stuck_pods().await;
        pass.record_failure(result)?;
    }
    let generation = pass.resource.metadata.generation.unwrap_or_default();
    let after =
        before.after(&pass.observed, pass.inventory.clone(), state, generation, Timestamp::now());
    pass.set_status(json!(after)).await?;
    for event in after.events(&before) {
        pass.publish(event);
    }
    Ok(())
}

/// Starts from the stored status. What was left alone stands until the assets render again, since
/// other drivers read there what this one counts on.
pub fn recall(pass: &mut Pass<'_>, status: &Status) {
    pass.inventory.clone_from(&status.inventory);
    pass.observed.left_alone.clone_from(&status.left_alone);
    pass.observed.warnings.clone_from(&status.warnings);
}

impl FromAssets {
    pub async fn read(pass: &mut Pass<'_>) -> anyhow::Result<Self> {
        let driver = ManagedDriver::read(&pass.resource)?;
        let mut inputs = Inputs::new(pass.cluster, pass.config);
        let settings = inputs.settings(&pass.owner.key.name, &driver.spec).await;
        follow(pass, inputs);
        Ok(Self { driver, settings: settings?, given: Assets::new() })
    }

    async fn sync(&self, pass: &mut Pass<'_>) -> anyhow::Result<()> {
        let Settings { management, classes, .. } = self.settings;
        if management == State::Unmanaged {
            return if pass.is_deleting() { pass.set_finalizer(false).await } else { Ok(()) };
        }
        let is_leaving = management == State::Removed || pass.is_deleting();
        if is_leaving && pass.remove(classes).await? {
            return Ok(());
        }
        // A driver whose removal waits is kept in repair, or its volumes could never be deleted.
        pass.install(self, classes).await
    }
}

impl Profile for FromAssets {
    async fn render(&self, pass: &mut Pass<'_>) -> anyhow::Result<Rendering> {
        let mut allowed: &[String] = &[];
        if pass.enforces_spec() {
            allowed = &pass.config.drivers.allowed_registries;
            ensure_valid(self.driver.check(allowed))?;
        }
        let (spec, mut inputs) = (&self.driver.spec, Inputs::new(pass.cluster, pass.config));
        let rendering = inputs.render(spec, &self.settings, &self.given, allowed).await;
        follow(pass, inputs);
        rendering
    }

    fn upgrade_strategy(&self) -> UpgradeStrategy {
        self.driver.spec.upgrade_strategy
    }
}

fn follow(pass: &mut Pass<'_>, inputs: Inputs) {
    let dependency = |(resource, key)| Dependency::on_one(resource, key);
    pass.dependencies.extend(inputs.consulted.into_iter().map(dependency));
}
