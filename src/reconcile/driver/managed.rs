//! One pass over a ManagedDriver.

use anyhow::anyhow;
use jiff::Timestamp;
use serde_json::json;

use super::inputs::Inputs;
use super::install::Profile;
use super::pass::Pass;
use crate::cluster::wakeups::Dependency;
use crate::driver::ensure_valid;
use crate::driver::managed::status::{self, Status};
use crate::driver::managed::{ManagedDriver, Settings, State};
use crate::driver::object::DriverManifest;
use crate::model::event::Event;

struct FromAssets {
    driver: ManagedDriver,
    settings: Settings,
}

pub async fn reconcile(pass: &mut Pass<'_>) -> anyhow::Result<()> {
    // The status is the only record of what may be deleted, so nothing is done without it.
    let before = Status::read(&pass.resource).map_err(|error| {
 let note = format!("{error}; the driver is left as it is until this is corrected, with kubectl edit --subresource=status");
 pass.publish(Event::warning("StatusUnreadable", &note));
 anyhow!(note)
})?;
    pass.inventory = before.inventory.clone();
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
    let generation = pass.resource.metadata.generation.unwrap_or_default();
    let after =
        before.after(&pass.observed, pass.inventory.clone(), state, generation, Timestamp::now());
    pass.set_status(json!(after)).await?;
    for condition in after.changed_conditions(&before) {
        pass.publish(status::event(condition));
    }
    Ok(())
}

impl FromAssets {
    async fn read(pass: &mut Pass<'_>) -> anyhow::Result<Self> {
        let driver = ManagedDriver::read(&pass.resource)?;
        let mut inputs = inputs(pass);
        let settings = inputs.settings(&pass.owner.key.name, &driver.spec).await;
        follow(pass, inputs);
        Ok(Self { driver, settings: settings? })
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
    async fn render(&self, pass: &mut Pass<'_>) -> anyhow::Result<Vec<DriverManifest>> {
        let mut allowed: &[String] = &[];
        if pass.enforces_spec() {
            allowed = &pass.engine.manager.config.drivers.allowed_registries;
            ensure_valid(self.driver.check(allowed))?;
        }
        let (spec, mut inputs) = (&self.driver.spec, inputs(pass));
        let manifests = match inputs.assets(spec).await {
            Ok(assets) => inputs.render(spec, &self.settings, assets, allowed).await,
            Err(error) => Err(error),
        };
        follow(pass, inputs);
        manifests
    }
}

fn inputs<'a>(pass: &Pass<'a>) -> Inputs<'a> {
    Inputs::new(&pass.engine.manager.cluster, &pass.engine.manager.config)
}

fn follow(pass: &mut Pass<'_>, inputs: Inputs) {
    let dependency = |(resource, key)| Dependency::on_one(resource, key);
    pass.dependencies.extend(inputs.consulted.into_iter().map(dependency));
}
