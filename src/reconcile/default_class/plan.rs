//! What the controller is to do with one class.

use jiff::Timestamp;

use crate::config::{Config, Mode};
use crate::model::Key;
use crate::model::class_choices::Successor;
use crate::model::storage_class::in_effect;
use crate::rules::storage_class::{self, pin};
use crate::rules::table::DEFAULT_CLASS;
use crate::snapshot::Snapshot;

#[derive(Debug, PartialEq, Eq)]
pub enum Plan {
    Leave,
    /// To agree with the pin.
    Set {
        default: bool,
    },
    /// A person asked for it, and the default that stood in the way has gone.
    Promote {
        not_before: Option<Timestamp>,
    },
    /// It is the default in effect, but not the only one.
    Report {
        others: Vec<String>,
    },
}

pub fn successor(snapshot: &Snapshot, config: &Config, now: Timestamp) -> Option<Successor> {
    let choices = snapshot.class_choices.values().next()?;
    storage_class::successor(choices, snapshot.classes.values(), config, now)
}

pub fn plan(name: &str, snapshot: &Snapshot, config: &Config, now: Timestamp) -> Plan {
    let classes = &snapshot.classes;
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
    if let Some(successor) = successor(snapshot, config, now).filter(|it| it.class == name) {
        return Plan::Promote { not_before: successor.not_before };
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

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::storage_class::Class;
    use crate::rules::table::NAMES;

    fn plans(config: &str, defaults: [bool; 2]) -> [Plan; 2] {
        let class = |(name, default): (&str, bool)| {
            (
                Key::cluster(name),
                Class { name: name.to_owned(), created: None, default, demoted: false },
            )
        };
        let classes = ["a", "b"].into_iter().zip(defaults).map(class).collect();
        let snapshot = Snapshot { classes, ..Snapshot::default() };
        let config = Config::parse(config.as_bytes(), &NAMES).unwrap();
        ["a", "b"].map(|name| plan(name, &snapshot, &config, Timestamp::UNIX_EPOCH))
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
