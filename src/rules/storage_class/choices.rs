//! Keeps the record of people's [`Choices`], as classes are written and deleted.

use jiff::{SignedDuration, Timestamp};

use super::default_class::{Ruling, Write};
use super::{explanation, succession};
use crate::config::{Config, ControllerName, Mode};
use crate::model::class_choices::{Choices, LEASE, RECREATION_GRACE, Successor};
use crate::model::meta::Meta;
use crate::model::storage_class::{Class, choice, is_default};
use crate::rules::table::DEFAULT_CLASS;
use crate::rules::{Context, Halt, Outcome, Verdict};

pub fn read(cx: &Context) -> Result<Choices, Halt> {
    Ok(cx.reservation(LEASE)?.unwrap_or_default())
}

fn save(cx: &Context, choices: &Choices, verdict: &mut Verdict) -> Result<(), Halt> {
    if *choices == read(cx)? { Ok(()) } else { verdict.reserve(LEASE, choices) }
}

/// Whether a refused request is granted once the default goes.
pub fn promotes(config: &Config) -> bool {
    config.default_storage_class.is_none()
        && config.controllers.contains(&ControllerName::DefaultClass)
}

/// The class that is to be promoted. The rule and the controller both ask here.
pub fn successor<'a>(
    choices: &Choices,
    classes: impl Iterator<Item = &'a Class> + Clone,
    config: &Config,
    now: Timestamp,
) -> Option<Successor> {
    if promotes(config) && DEFAULT_CLASS.mode(config, "", None) == Mode::Enforce {
        choices.successor(classes, now)
    } else {
        None
    }
}

/// The class that is to be promoted now.
pub fn due_successor(cx: &Context) -> Result<Option<Successor>, Halt> {
    let classes = succession::classes(cx)?;
    if classes.iter().any(|class| class.default) {
        return Ok(None);
    }
    let successor = successor(&read(cx)?, classes.iter(), cx.config, cx.now);
    Ok(successor.filter(|successor| successor.not_before.is_none()))
}

/// Notes what a create or an update says of people's wishes.
pub fn record(
    cx: &Context,
    write: &Write,
    ruling: &Ruling,
    verdict: &mut Verdict,
) -> Result<(), Halt> {
    let (name, default) = (&write.sent.name, write.ends_as_default(ruling));
    let promoted = matches!(ruling, Ruling::Promoted { .. });
    let refused = write.by_person && matches!(ruling, Ruling::Demoted { .. });
    let starts_afresh = write.by_person && write.stored.is_none() || write.withdraws_choice();
    // Most updates change nothing here, and need no call to the API server.
    if name.is_empty() || !(refused || starts_afresh || default != write.was_default) {
        return Ok(());
    }

    let mut choices = read(cx)?;
    if default && !write.was_default && (promoted || write.by_person) {
        let others = succession::others(cx, write.sent)?;
        choices.forget_deleted_defaults(|class| others.iter().any(|other| other.name == class));
    }
    if promoted {
        // The request stays, as this write may yet fail. Without the mark it is spent.
        choices.choose(name, Some(true), cx.now);
    } else if write.is_choice(ruling) {
        choices.choose(name, Some(default), cx.now);
    } else if starts_afresh {
        choices.choose(name, None, cx.now);
    }
    if refused {
        choices.refuse(name, cx.request.sender().unwrap_or("a person"), cx.now);
    }
    if write.was_default && !default {
        // It has been granted, whoever made the class default.
        choices.forget_request(name);
        if !matches!(ruling, Ruling::Pinned { .. }) {
            vacate_if_last(cx, write.sent, SignedDuration::ZERO, &mut choices, verdict)?;
        }
    }
    save(cx, &choices, verdict)
}

/// Keeps the choice that a deleted class carries, for the day that a controller creates it again.
pub fn class_deleted(cx: &Context) -> Outcome {
    let mut verdict = Verdict::default();
    let Some(class) = cx.stored else { return Ok(verdict) };
    let by_person = !cx.config.users.is_controller(&cx.request.user.username);
    let default = is_default(&class.annotations);

    let mut choices = read(cx)?;
    choices.forget_request(&class.name);
    // To edit a class, a controller deletes it and creates it again.
    let wait = if by_person { SignedDuration::ZERO } else { RECREATION_GRACE };
    let was_last = default && vacate_if_last(cx, class, wait, &mut choices, &mut verdict)?;
    // A person who deletes one of two defaults has chosen the other.
    let is_switch = by_person && default && !was_last;
    let chosen = choice(class).filter(|chosen| *chosen == default && !is_switch);
    choices.choose(&class.name, chosen, cx.now);
    save(cx, &choices, &mut verdict)?;

    succession::release_default(cx, class, &mut verdict)?;
    Ok(verdict)
}

/// For a class that stops being default. Returns whether it was the last.
fn vacate_if_last(
    cx: &Context,
    class: &Meta,
    wait: SignedDuration,
    choices: &mut Choices,
    verdict: &mut Verdict,
) -> Result<bool, Halt> {
    let others = succession::others(cx, class)?;
    if others.iter().any(|other| other.default) {
        return Ok(false);
    }
    choices.vacate(cx.now, wait);
    let successor = successor(choices, others.iter(), cx.config, cx.now);
    explanation::explain_vacancy(cx, class, &others, successor, verdict);
    Ok(true)
}
