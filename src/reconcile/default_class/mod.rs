//! The `default-class` controller: enforces a pin on the classes that exist. Without a pin it
//! promotes the class that a person asked for once the default has gone, and reports when several
//! classes are default.

#[cfg(test)]
mod model_test;
mod plan;

use std::sync::Arc;
use std::time::Duration;

use anyhow::ensure;
use futures::{Stream, stream};
use jiff::Timestamp;
use kube::api::DynamicObject;
use kube::{Resource, ResourceExt};
use parking_lot::Mutex;
use serde_json::{Value, json};

use self::plan::{Plan, plan, successor};
use super::controller::{Controller, Dependencies, Requeue};
use super::manager::{LeaderGauge, Manager};
use crate::cluster::api;
use crate::model::Key;
use crate::model::event::Event;
use crate::model::resource::STORAGE_CLASSES;
use crate::model::storage_class::{is_default, set_default};
use crate::model::text::some_of;
use crate::snapshot::{Snapshot, fingerprint};

/// The least time between two changes, so that a fight with another controller stays slow.
const PACE: Duration = Duration::from_millis(500);
/// Switching the default by hand passes through having two.
const SETTLE: Duration = Duration::from_secs(1);
/// For a class that changed and changed back between two looks at the snapshot.
const RESYNC: Duration = Duration::from_secs(30);

pub struct DefaultClass {
    defaults: LeaderGauge,
    waiting_claims: LeaderGauge,
    manager: Arc<Manager>,
    pace: tokio::sync::Mutex<()>,
    reported: Mutex<Option<String>>,
}

impl Controller for DefaultClass {
    /// Each class's plan depends on all the others.
    fn triggers(&self) -> impl Stream<Item = Key> + Send {
        let changes = self.manager.snapshot_changes(|snapshot| {
            self.export(snapshot);
            let all = fingerprint(&snapshot.classes);
            snapshot.classes.keys().map(|key| (key.clone(), all)).collect()
        });
        stream::select(self.successors(), changes)
    }

    async fn reconcile(&self, key: &Key, _: &mut Dependencies) -> anyhow::Result<Requeue> {
        let (cluster, config) = (&self.manager.cluster, &self.manager.config);
        let plan = || plan(&key.name, &cluster.snapshot(), config, Timestamp::now());
        let planned = plan();
        match &planned {
            Plan::Leave => {}
            Plan::Set { default } => {
                let class = self.get(key).await?;
                if let Some(class) =
                    class.filter(|class| is_default(class.annotations()) != *default)
                {
                    self.set(&class, *default).await?;
                }
                return Ok(Some(PACE));
            }
            Plan::Promote { not_before: Some(time) } => {
                return Ok(Some(
                    Timestamp::now().duration_until(*time).try_into().unwrap_or_default(),
                ));
            }
            Plan::Promote { not_before: None } => self.promote(key).await?,
            Plan::Report { others } => {
                tokio::time::sleep(SETTLE).await;
                if planned == plan() {
                    self.report(key, others).await?;
                }
            }
        }
        let snapshot = cluster.snapshot();
        if snapshot.classes.values().filter(|class| class.default).count() < 2 {
            *self.reported.lock() = None;
        }
        Ok(snapshot.classes.contains_key(key).then_some(RESYNC))
    }
}

impl DefaultClass {
    pub fn new(manager: Arc<Manager>) -> Self {
        let gauge = |name, help| LeaderGauge(manager.metric(name, help));
        Self {
            defaults: gauge(
                "default_classes",
                "StorageClasses that are marked default, as the leader sees them",
            ),
            waiting_claims: gauge(
                "claims_awaiting_default_class",
                "Unbound claims that name no class, while none is default",
            ),
            manager,
            pace: tokio::sync::Mutex::default(),
            reported: Mutex::default(),
        }
    }

    fn export(&self, snapshot: &Snapshot) {
        let defaults = snapshot.classes.values().map(|class| i64::from(class.default)).sum();
        let waiting = if defaults == 0 { snapshot.ledger.claims_without_class() } else { 0 };
        self.defaults.0.set(defaults);
        self.waiting_claims.0.set(waiting.try_into().unwrap_or(i64::MAX));
    }

    /// Each class as it becomes the successor. There is no default meanwhile, so this does not wait
    /// for changes to settle.
    fn successors(&self) -> impl Stream<Item = Key> + Send {
        let (cluster, config) = (&self.manager.cluster, &self.manager.config);
        stream::unfold((cluster.changes(), None), move |(mut changes, mut known)| async move {
            loop {
                changes.changed().await.ok()?;
                let latest = successor(&cluster.snapshot(), config, Timestamp::now());
                let before = std::mem::replace(&mut known, latest);
                if known != before
                    && let Some(successor) = &known
                {
                    return Some((Key::cluster(&successor.class), (changes, known)));
                }
            }
        })
    }

    /// The webhook decides, by fresher state than the snapshot, and publishes the Event.
    async fn promote(&self, key: &Key) -> anyhow::Result<()> {
        if let Some(class) = self.get(key).await?
            && !is_default(class.annotations())
            && let Some(stored) = self.nudge(&class).await?
        {
            ensure!(
                is_default(stored.annotations()),
                "the webhook did not make the class default; plimsoll doctor checks its registration"
            );
        }
        Ok(())
    }

    async fn get(&self, key: &Key) -> kube::Result<Option<DynamicObject>> {
        api::dynamic(&self.manager.client, STORAGE_CLASSES, "").get_opt(&key.name).await
    }

    /// Makes the webhook look at a class again. What it then changes belongs to no field manager.
    /// Written from here, the same fields would make the user's next server-side apply conflict.
    async fn nudge(&self, class: &DynamicObject) -> kube::Result<Option<DynamicObject>> {
        self.merge(class, &json!({})).await
    }

    /// Returns the class as it was then stored, or `None` if it is gone.
    async fn merge(
        &self,
        class: &DynamicObject,
        patch: &Value,
    ) -> kube::Result<Option<DynamicObject>> {
        let id = STORAGE_CLASSES.at("", &class.name_any());
        api::unless_not_found(self.manager.gateway.merge(&id, patch).await)
    }

    fn publish(&self, class: &DynamicObject, event: Event) {
        self.manager.cluster.publish(class.object_ref(&api::api_resource(STORAGE_CLASSES)), event);
    }

    async fn set(&self, class: &DynamicObject, default: bool) -> anyhow::Result<()> {
        let _one_at_a_time = self.pace.lock().await;
        let Some(stored) = self.nudge(class).await? else {
            return Ok(());
        };
        // This webhook fails open, and a pin must hold without it.
        if is_default(stored.annotations()) != default {
            let mut annotations = stored.annotations().clone();
            set_default(&mut annotations, default);
            let patch = json!({"metadata": {"resourceVersion": stored.resource_version(), "annotations": annotations}});
            self.merge(&stored, &patch).await?;
        }
        let pinned = self.manager.config.default_storage_class.as_deref().unwrap_or_default();
        let (reason, what) = if default {
            ("MadeDefault", "Made default")
        } else {
            ("Demoted", "No longer default")
        };
        let note = format!("{what}, as defaultStorageClass is pinned to {pinned:?}");
        self.publish(class, Event::normal(reason, note));
        tokio::time::sleep(PACE).await;
        Ok(())
    }

    async fn report(&self, key: &Key, others: &[String]) -> kube::Result<()> {
        let note = format!(
            "New claims get {}, but {} also default; unmark all but one",
            key.name,
            match others {
                [other] => format!("{other} is"),
                others => format!("{} are", some_of(others)),
            }
        );
        let is_news = self.reported.lock().as_ref() != Some(&note);
        if is_news && let Some(class) = self.get(key).await? {
            self.publish(&class, Event::warning("SeveralDefaults", &note));
            *self.reported.lock() = Some(note);
        }
        Ok(())
    }
}
