//! The `default-class` controller: enforces a pin on the classes that exist. Without a pin it
//! changes nothing, and reports when several classes are default.

use std::sync::Arc;
use std::time::Duration;

use futures::{FutureExt, Stream, stream};
use kube::ResourceExt;
use kube::api::DynamicObject;
use kube::runtime::controller::{Action, Controller};
use kube::runtime::watcher;
use parking_lot::Mutex;
use prometheus_client::metrics::gauge::Gauge;
use serde_json::json;

use super::nudge::{merge, nudge};
use super::{Manager, drive};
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

/// The least time between two changes, so that a fight with another controller stays slow.
const PACE: Duration = Duration::from_millis(500);
/// Switching the default by hand passes through having two.
const SETTLE: Duration = Duration::from_secs(1);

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

struct State {
    manager: Arc<Manager>,
    pace: tokio::sync::Mutex<()>,
    reported: Mutex<Option<String>>,
}

fn plan(name: &str, classes: &Table<Class>, config: &Config) -> Plan {
    let Some(class) = classes.get(&Key::cluster(name)) else { return Plan::Leave };
    let mode = DEFAULT_CLASS.mode(config);
    if let Some(pinned) = pin(config, |name| classes.contains_key(&Key::cluster(name)))
        .filter(|_| mode == Mode::Enforce)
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

pub async fn run(manager: Arc<Manager>) {
    let classes = api::dynamic(&manager.client, STORAGE_CLASSES, "");
    let controller = Controller::new_with(
        classes,
        watcher::Config::default(),
        api::api_resource(STORAGE_CLASSES),
    )
    .reconcile_all_on(class_changes(manager.clone()));
    let state = Arc::new(State {
        manager: manager.clone(),
        pace: tokio::sync::Mutex::default(),
        reported: Mutex::default(),
    });
    drive(
        "default-class",
        controller,
        manager,
        Box::new(move |class| state.clone().reconcile(class).boxed()),
    )
    .await;
}

impl State {
    async fn reconcile(self: Arc<Self>, class: Arc<DynamicObject>) -> anyhow::Result<Action> {
        let plan = || {
            plan(&class.name_any(), &self.manager.cluster.snapshot().classes, &self.manager.config)
        };
        match plan() {
            Plan::Leave => {}
            Plan::Set { default } if is_default(class.annotations()) == default => {}
            Plan::Set { default } => self.set(&class, default).await?,
            report @ Plan::Report { .. } => {
                tokio::time::sleep(SETTLE).await;
                if let Plan::Report { others } = &report
                    && report == plan()
                {
                    self.report(&class, others);
                }
            }
        }
        if self.manager.cluster.snapshot().classes.values().filter(|class| class.default).count()
            < 2
        {
            *self.reported.lock() = None;
        }
        Ok(Action::await_change())
    }

    async fn set(&self, class: &DynamicObject, default: bool) -> anyhow::Result<()> {
        let _turn = self.pace.lock().await;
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
        self.manager.cluster.publish(
            kube::Resource::object_ref(class, &api::api_resource(STORAGE_CLASSES)),
            Event::normal(reason, note),
        );
        tokio::time::sleep(PACE).await;
        Ok(())
    }

    fn report(&self, class: &DynamicObject, others: &[String]) {
        let note = format!(
            "New claims get {}, but {} also default; unmark all but one",
            class.name_any(),
            match others {
                [other] => format!("{other} is"),
                others => format!("{} are", some_of(others)),
            }
        );
        if self.reported.lock().replace(note.clone()).as_ref() != Some(&note) {
            self.manager.cluster.publish(
                kube::Resource::object_ref(class, &api::api_resource(STORAGE_CLASSES)),
                Event::warning("SeveralDefaults", note),
            );
        }
    }
}

/// Fires when any class changes its standing, since each class's plan depends on the others.
fn class_changes(manager: Arc<Manager>) -> impl Stream<Item = ()> {
    let defaults: Gauge = manager.metric(
        "default_classes",
        "StorageClasses that are marked default, as the leader sees them",
    );
    let state = (manager.cluster.changes(), manager, super::Zeroed(defaults), None);
    stream::unfold(state, |(mut changes, manager, defaults, before)| async move {
        while before.as_ref() == Some(&manager.cluster.snapshot().classes) {
            changes.changed().await.ok()?;
        }
        let classes = manager.cluster.snapshot().classes.clone();
        defaults.0.set(classes.values().map(|class| i64::from(class.default)).sum());
        Some(((), (changes, manager, defaults, Some(classes))))
    })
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
