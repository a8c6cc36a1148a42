//! The `default-class` controller: enforces a pin on the classes that exist. Without a pin it
//! changes nothing, and reports when several classes are default.

use std::sync::Arc;
use std::time::Duration;

use futures::Stream;
use kube::api::DynamicObject;
use kube::{Resource, ResourceExt};
use parking_lot::Mutex;
use serde_json::json;

use super::controller::{Controller, Dependencies, Requeue};
use super::manager::{LeaderGauge, Manager};
use super::nudge::{merge, nudge};
use crate::cluster::api;
use crate::config::{Config, Mode};
use crate::model::Key;
use crate::model::change::Table;
use crate::model::event::Event;
use crate::model::resource::STORAGE_CLASSES;
use crate::model::storage_class::{Class, in_effect, is_default, set_default};
use crate::model::text::some_of;
use crate::rules::storage_class::pin;
use crate::rules::table::DEFAULT_CLASS;
use crate::snapshot::fingerprint;

/// The least time between two changes, so that a fight with another controller stays slow.
const PACE: Duration = Duration::from_millis(500);
/// Switching the default by hand passes through having two.
const SETTLE: Duration = Duration::from_secs(1);
/// For a class that changed and changed back between two looks at the snapshot.
const RESYNC: Duration = Duration::from_secs(30);

#[derive(Debug, PartialEq, Eq)]
enum Plan {
    Leave,
    Set {
        default: bool,
    },
    /// It is the default in effect, but not the only one.
    Report {
        others: Vec<String>,
    },
}

pub struct DefaultClass {
    defaults: LeaderGauge,
    manager: Arc<Manager>,
    pace: tokio::sync::Mutex<()>,
    reported: Mutex<Option<String>>,
}

fn plan(name: &str, classes: &Table<Class>, config: &Config) -> Plan {
    let Some(class) = classes.get(&Key::cluster(name)) else { return Plan::Leave };
    let mode = DEFAULT_CLASS.mode(config, "", None);
    if mode == Mode::Enforce
        && let Some(pinned) = pin(config, |name| classes.contains_key(&Key::cluster(name)))
    {
        // The pinned class is promoted first, so that no claim is made while there is no default.
        let promoted = classes.get(&Key::cluster(pinned)).is_none_or(|pinned| pinned.default);
        return match (name == pinned, class.default) {
            (true, false) => Plan::Set { default: true },
            (false, true) if promoted => Plan::Set { default: false },
            _ => Plan::Leave,
        };
    }
    let others: Vec<_> = classes
        .values()
        .filter(|other| other.default && *other != class)
        .map(|other| other.name.clone())
        .collect();
    if mode > Mode::Off && !others.is_empty() && in_effect(classes.values()) == Some(class) {
        Plan::Report { others }
    } else {
        Plan::Leave
    }
}

impl Controller for DefaultClass {
    /// Each class's plan depends on all the others.
    fn triggers(&self) -> impl Stream<Item = Key> + Send {
        self.manager.snapshot_changes(|snapshot| {
            self.defaults
                .0
                .set(snapshot.classes.values().map(|class| i64::from(class.default)).sum());
            let all = fingerprint(&snapshot.classes);
            snapshot.classes.keys().map(|key| (key.clone(), all)).collect()
        })
    }

    async fn reconcile(&self, key: &Key, _: &mut Dependencies) -> anyhow::Result<Requeue> {
        let (cluster, config) = (&self.manager.cluster, &self.manager.config);
        let plan = || plan(&key.name, &cluster.snapshot().classes, config);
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
        let help = "StorageClasses that are marked default, as the leader sees them";
        Self {
            defaults: LeaderGauge(manager.metric("default_classes", help)),
            manager,
            pace: tokio::sync::Mutex::default(),
            reported: Mutex::default(),
        }
    }

    async fn get(&self, key: &Key) -> kube::Result<Option<DynamicObject>> {
        api::dynamic(&self.manager.client, STORAGE_CLASSES, "").get_opt(&key.name).await
    }

    fn publish(&self, class: &DynamicObject, event: Event) {
        self.manager.cluster.publish(class.object_ref(&api::api_resource(STORAGE_CLASSES)), event);
    }

    async fn set(&self, class: &DynamicObject, default: bool) -> anyhow::Result<()> {
        let _one_at_a_time = self.pace.lock().await;
        let Some(stored) = nudge(&self.manager, STORAGE_CLASSES, class).await? else {
            return Ok(());
        };
        // This webhook fails open, and a pin must hold without it.
        if is_default(stored.annotations()) != default {
            let mut annotations = stored.annotations().clone();
            set_default(&mut annotations, default);
            let patch = json!({"metadata": {"resourceVersion": stored.resource_version(), "annotations": annotations}});
            merge(&self.manager, STORAGE_CLASSES, &stored, &patch).await?;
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

#[cfg(test)]
mod tests {
    use super::*;
    use crate::rules::table::NAMES;

    fn plans(config: &str, defaults: [bool; 2]) -> [Plan; 2] {
        let class = |(name, default): (&str, bool)| {
            (
                Key::cluster(name),
                Class { name: name.to_owned(), created: None, default, demoted: false },
            )
        };
        let classes = ["a", "b"].into_iter().zip(defaults).map(class).collect();
        ["a", "b"]
            .map(|name| plan(name, &classes, &Config::parse(config.as_bytes(), &NAMES).unwrap()))
    }

    #[test]
    fn the_pinned_class_is_promoted_before_another_is_demoted() {
        assert_eq!(
            plans("defaultStorageClass: b", [true, false]),
            [Plan::Leave, Plan::Set { default: true }]
        );
        assert_eq!(
            plans("defaultStorageClass: b", [true, true]),
            [Plan::Set { default: false }, Plan::Leave]
        );
    }

    #[test]
    fn without_an_enforced_pin_of_a_real_class_it_only_reports() {
        for config in ["", "defaultStorageClass: absent", "{defaultStorageClass: b, mode: warn}"] {
            assert_eq!(
                plans(config, [true, true]),
                [Plan::Report { others: vec!["b".to_owned()] }, Plan::Leave]
            );
        }
    }
}
