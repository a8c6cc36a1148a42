//! `default-class`: keeps one default StorageClass, and lets people choose which.

use std::collections::BTreeMap;

use super::succession::{self, Rival};
use super::{choices, explanation};
use crate::config::Config;
use crate::model::Key;
use crate::model::class_choices::RECREATION_GRACE;
use crate::model::meta::{Meta, MetaOnly};
use crate::model::resource::STORAGE_CLASSES;
use crate::model::storage_class::{
    CHOICE, Class, DEMOTED, REPLACES, choice, is_default, set_default,
};
use crate::rules::{Context, Halt, Outcome, Verdict};

/// Why a class ends up default or not.
pub enum Ruling {
    Pinned {
        default: bool,
    },
    /// The default that stood in the way of this user's request has gone.
    Promoted {
        user: String,
    },
    KeptChoice {
        default: bool,
    },
    AsSent,
    /// A person marks the new default before unmarking the old, or a class is re-created meanwhile.
    SecondDefault {
        others: Vec<Class>,
    },
    Demoted {
        rival: Rival,
    },
}

/// The request, as far as this rule cares.
pub struct Write<'a> {
    pub sent: &'a Meta,
    pub stored: Option<&'a Meta>,
    pub asks: bool,
    pub was_default: bool,
    pub by_person: bool,
}

impl Write<'_> {
    pub fn ends_as_default(&self, ruling: &Ruling) -> bool {
        match *ruling {
            Ruling::Pinned { default } | Ruling::KeptChoice { default } => default,
            Ruling::Promoted { .. } => true,
            Ruling::AsSent | Ruling::SecondDefault { .. } => self.asks,
            Ruling::Demoted { .. } => false,
        }
    }

    /// A person marks or unmarks an existing class, and has their way.
    pub fn is_choice(&self, ruling: &Ruling) -> bool {
        self.by_person
            && self.stored.is_some()
            && self.asks != self.was_default
            && matches!(ruling, Ruling::AsSent | Ruling::SecondDefault { .. })
    }

    /// A person gives the class back to its controller.
    pub fn withdraws_choice(&self) -> bool {
        self.by_person && self.sent.annotation(CHOICE) == Some("")
    }

    /// It is marked as demoted, and no person is taking the mark off.
    fn stays_demoted(&self) -> bool {
        self.stored.is_some_and(|stored| stored.annotation(DEMOTED) == Some("true"))
            && !(self.by_person && self.sent.annotation(DEMOTED) == Some("false"))
    }
}

/// The pinned class, or `""` for "no default". Pinning a class that does not exist would leave the
/// cluster without a default, so that pin waits.
pub fn pin(config: &Config, exists: impl FnOnce(&str) -> bool) -> Option<&str> {
    config.default_storage_class.as_deref().filter(|name| name.is_empty() || exists(name))
}

pub fn default_class(cx: &Context) -> Outcome {
    let MetaOnly { metadata: sent } = cx.object()?;
    let write = Write {
        sent: &sent,
        stored: cx.stored,
        asks: is_default(&sent.annotations),
        was_default: cx.stored.is_some_and(|stored| is_default(&stored.annotations)),
        by_person: !cx.config.users.is_controller(&cx.request.user.username),
    };
    let mut verdict = Verdict::default();
    let ruling = rule(cx, &write, &mut verdict)?;
    verdict.patch.set_metadata("annotations", &sent.annotations, &annotations(&write, &ruling));
    explanation::explain(cx, &write, &ruling, &mut verdict);
    choices::record(cx, &write, &ruling, &mut verdict)?;

    // The API server asks about a create before it finds that the name is taken.
    let has_side_effects = !verdict.events.is_empty() || !verdict.reservations.is_empty();
    if has_side_effects
        && cx.stored.is_none()
        && succession::classes(cx)?.iter().any(|class| class.name == sent.name)
    {
        verdict.events.clear();
        verdict.reservations.clear();
    }
    Ok(verdict)
}

fn rule(cx: &Context, write: &Write, verdict: &mut Verdict) -> Result<Ruling, Halt> {
    let Write { sent, stored, asks, was_default, by_person } = *write;
    if let Some(pinned) = live_pin(cx, sent)? {
        return Ok(Ruling::Pinned { default: !pinned.is_empty() && pinned == sent.name });
    }
    // The controller promotes by an empty update, so that no field changes its manager.
    if write.stays_demoted()
        && let Some(due) = choices::due_successor(cx)?
        && due.class == sent.name
        && succession::claim_default(cx, write, verdict)?.is_none()
    {
        return Ok(Ruling::Promoted { user: due.user });
    }

    // From a person, the mark is only a leftover in a copy of the class.
    let is_replacement = stored.is_none() && !by_person && sent.annotation(REPLACES).is_some();
    if !by_person
        && !is_replacement
        && let Some(default) = choice_to_keep(cx, write, verdict)?
    {
        return Ok(Ruling::KeptChoice { default });
    }
    if !asks || was_default {
        return Ok(Ruling::AsSent);
    }

    let Some(rival) = succession::claim_default(cx, write, verdict)? else {
        return Ok(Ruling::AsSent);
    };
    let is_switch = by_person && stored.is_some() && !write.stays_demoted();
    Ok(if is_switch || is_replacement {
        Ruling::SecondDefault { others: succession::other_defaults(cx, sent)? }
    } else {
        Ruling::Demoted { rival }
    })
}

/// As [`pin`], for a pinned class that is being created or that the watch has yet to bring.
fn live_pin<'a>(cx: &Context<'a>, sent: &Meta) -> Result<Option<&'a str>, Halt> {
    let Some(name) = cx.config.default_storage_class.as_deref() else { return Ok(None) };
    let key = Key::cluster(name);
    let holds = name.is_empty()
        || name == sent.name
        || cx.snapshot.classes.contains_key(&key)
        || cx.fetch::<MetaOnly>(STORAGE_CLASSES, &key)?.is_some();
    Ok(holds.then_some(name))
}

/// What a person chose for the class that a controller writes, if that still holds.
fn choice_to_keep(
    cx: &Context,
    write: &Write,
    verdict: &mut Verdict,
) -> Result<Option<bool>, Halt> {
    let (chosen, just_deleted) = match write.stored {
        Some(stored) => (choice(stored), false),
        None => choices::read(cx)?.of(&write.sent.name).map_or((None, false), |chosen| {
            (Some(chosen.default), cx.now.duration_since(chosen.at) < RECREATION_GRACE)
        }),
    };
    if chosen != Some(true) || write.was_default {
        return Ok(chosen);
    }
    // A choice can go stale, under a pin or while Plimsoll is down, so it makes no second default.
    // But a class that was one a moment ago keeps its standing.
    let rival = succession::claim_default(cx, write, verdict)?;
    let holds = match rival {
        None => true,
        Some(Rival::Successor(_)) => false,
        Some(Rival::Default(_) | Rival::InFlight(_)) => just_deleted,
    };
    Ok(holds.then_some(true))
}

/// The annotations to store. Both marks come from the stored class, so a replace loses neither.
fn annotations(write: &Write, ruling: &Ruling) -> BTreeMap<String, String> {
    let default = write.ends_as_default(ruling);
    let stored = |key| write.stored.and_then(|stored| stored.annotation(key));
    let text = |value: bool| if value { "true" } else { "false" };

    let fits = |mark: &&str| !(default && *mark == "true");
    let demoted = match ruling {
        Ruling::Demoted { .. } | Ruling::Pinned { default: false } if write.asks => Some("true"),
        // Only a person takes a request back.
        _ if !default && write.stays_demoted() => Some("true"),
        _ => write.sent.annotation(DEMOTED).filter(fits).or(stored(DEMOTED).filter(fits)),
    };
    let choice = match ruling {
        Ruling::Promoted { .. } | Ruling::KeptChoice { .. } => Some(text(default)),
        _ if write.is_choice(ruling) => Some(text(default)),
        // A copy of another class may carry a choice that contradicts it.
        _ if write.stored.is_none() => {
            write.sent.annotation(CHOICE).filter(|choice| *choice != text(!default))
        }
        _ if write.withdraws_choice() => Some(""),
        _ => stored(CHOICE),
    };

    let mut annotations = write.sent.annotations.clone();
    set_default(&mut annotations, default);
    for (key, value) in [(DEMOTED, demoted), (CHOICE, choice)] {
        match value {
            Some(value) => annotations.insert(key.to_owned(), value.to_owned()),
            None => annotations.remove(key),
        };
    }
    annotations
}
