//! `default-class`: keeps one default StorageClass, and lets people choose which.

use std::collections::BTreeMap;

use super::succession::{self, Rival};
use crate::config::Config;
use crate::model::Key;
use crate::model::finding::Finding;
use crate::model::meta::{Meta, MetaOnly};
use crate::model::resource::STORAGE_CLASSES;
use crate::model::storage_class::{
    CHOICE, Class, DEFAULT_ANNOTATIONS, DEMOTED, IS_DEFAULT, REPLACES, in_effect, is_default,
    set_default,
};
use crate::model::text::some_of;
use crate::rules::{Context, Halt, Outcome, Verdict};

/// Why a class ends up default or not.
enum Ruling {
    Pinned {
        default: bool,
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
struct Write<'a> {
    sent: &'a Meta,
    stored: Option<&'a Meta>,
    asks: bool,
    was_default: bool,
    by_person: bool,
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
    let warnings = explain(cx, &write, &ruling)?;
    verdict
        .findings
        .extend(warnings.into_iter().map(|message| Finding::warn("metadata.annotations", message)));
    Ok(verdict)
}

/// A stored class that goes against the pin, or is one of several defaults.
pub fn stored_default(cx: &Context) -> Outcome {
    let MetaOnly { metadata } = cx.object()?;
    let (this, classes) = (Class::from(&metadata), &cx.snapshot.classes);
    let defaults = || classes.values().filter(|class| class.default);
    let problem = match pin(cx.config, |name| classes.contains_key(&Key::cluster(name))) {
        Some(pinned) if this.default != (pinned == this.name) => Some(format!(
            "is {}, but Plimsoll's defaultStorageClass is pinned to {pinned:?}",
            standing(this.default)
        )),
        None if this.default && defaults().count() > 1 => in_effect(defaults()).map(|winner| {
            let count = defaults().count();
            format!(
                "is one of {count} defaults, and new claims get {:?}; unmark all but one",
                winner.name
            )
        }),
        _ if this.default => None,
        _ => near_miss(&metadata),
    };
    Ok(Vec::from_iter(problem.map(|message| Finding::warn("metadata.annotations", message))).into())
}

fn rule(cx: &Context, write: &Write, verdict: &mut Verdict) -> Result<Ruling, Halt> {
    let Write { sent, stored, asks, was_default, by_person } = *write;
    let pinned_exists = match cx.config.default_storage_class.as_deref() {
        Some(name)
            if name != sent.name && !cx.snapshot.classes.contains_key(&Key::cluster(name)) =>
        {
            !name.is_empty()
                && cx.fetch::<MetaOnly>(STORAGE_CLASSES, &Key::cluster(name))?.is_some()
        }
        _ => true,
    };
    if let Some(pinned) = pin(cx.config, |_| pinned_exists) {
        return Ok(Ruling::Pinned { default: !pinned.is_empty() && pinned == sent.name });
    }

    let choice = match stored {
        Some(stored) if !by_person => stored.annotation(CHOICE).and_then(|it| it.parse().ok()),
        _ => None,
    };
    // A choice can go stale, under a pin or while Plimsoll is down. It makes no second default.
    let is_stale = |default: bool| {
        Ok::<_, Halt>(default && !was_default && !succession::other_defaults(cx, sent)?.is_empty())
    };
    if let Some(default) = choice
        && !is_stale(default)?
    {
        return Ok(Ruling::KeptChoice { default });
    }
    if !asks || was_default {
        return Ok(Ruling::AsSent);
    }

    let others = succession::other_defaults(cx, sent)?;
    // From a person, the mark is only a leftover in a copy of the class.
    if stored.is_none() && !by_person && sent.annotation(REPLACES).is_some() {
        return Ok(if others.is_empty() {
            Ruling::AsSent
        } else {
            Ruling::SecondDefault { others }
        });
    }
    let rival = match in_effect(&others) {
        Some(class) => Some(Rival::Default(class.name.clone())),
        None => succession::claim_vacancy(cx, sent, verdict)?,
    };
    let Some(rival) = rival else { return Ok(Ruling::AsSent) };
    let insists = |stored: &Meta| {
        stored.annotation(DEMOTED) != Some("true") || sent.annotation(DEMOTED) == Some("false")
    };
    Ok(if by_person && stored.is_some_and(insists) {
        Ruling::SecondDefault { others }
    } else {
        Ruling::Demoted { rival }
    })
}

/// The annotations to store. Both marks come from the stored class, so a replace loses neither.
fn annotations(write: &Write, ruling: &Ruling) -> BTreeMap<String, String> {
    let (default, demoted) = match *ruling {
        Ruling::Pinned { default } => (default, write.asks && !default),
        Ruling::KeptChoice { default } => (default, false),
        Ruling::AsSent | Ruling::SecondDefault { .. } => (write.asks, false),
        Ruling::Demoted { .. } => (false, true),
    };
    let mut annotations = write.sent.annotations.clone();
    set_default(&mut annotations, default);
    let mut mark = |key: &str, value: Option<&str>| match value {
        Some(value) => annotations.insert(key.to_owned(), value.to_owned()),
        None => annotations.remove(key),
    };
    let stored = |key| write.stored.and_then(|stored| stored.annotation(key));

    let fits = |mark: &&str| !(default && *mark == "true");
    let carried = write.sent.annotation(DEMOTED).filter(fits).or(stored(DEMOTED).filter(fits));
    mark(DEMOTED, if demoted { Some("true") } else { carried });

    if write.stored.is_some() {
        let chose = write.by_person
            && default != write.was_default
            && !matches!(ruling, Ruling::Pinned { .. });
        let withdraws = write.by_person && write.sent.annotation(CHOICE) == Some("");
        let choice = if chose {
            Some(if default { "true" } else { "false" })
        } else if withdraws {
            Some("")
        } else {
            stored(CHOICE)
        };
        mark(CHOICE, choice);
    }
    annotations
}

fn explain(cx: &Context, write: &Write, ruling: &Ruling) -> Result<Vec<String>, Halt> {
    let name = &write.sent.name;
    Ok(match ruling {
        Ruling::Pinned { default } if *default != write.asks => {
            let pinned = cx.config.default_storage_class.as_deref().unwrap_or_default();
            vec![format!(
                "stored as {}: Plimsoll's defaultStorageClass is pinned to {pinned:?}",
                standing(*default)
            )]
        }
        Ruling::KeptChoice { default } if *default != write.asks => {
            vec![format!("kept as {}, as a person chose; see {CHOICE}", standing(*default))]
        }
        Ruling::Pinned { .. } | Ruling::KeptChoice { .. } => Vec::new(),
        Ruling::AsSent if write.asks => Vec::new(),
        Ruling::AsSent => {
            near_miss(write.sent).into_iter().chain(last_default_unmarked(cx, write)?).collect()
        }
        Ruling::SecondDefault { others } => {
            let created = write.stored.map_or(Some(cx.now), |stored| stored.creation_timestamp);
            let this = Class { created, ..Class::from(write.sent) };
            let winner = in_effect(others.iter().chain([&this])).map_or(name, |class| &class.name);
            let unmark = match &**others {
                [] => "the other".to_owned(),
                others => some_of(others.iter().map(|class| format!("{:?}", class.name))),
            };
            vec![format!(
                "several classes are now default, and new claims get {winner:?}; to finish the switch, unmark {unmark}"
            )]
        }
        Ruling::Demoted { rival } => {
            let name = if name.is_empty() { "NAME" } else { name };
            vec![format!(
                "stored as not default, as {rival}; to switch, unmark that one and run: \
                 kubectl annotate storageclass {name} --overwrite {IS_DEFAULT}=true {DEMOTED}=false"
            )]
        }
    })
}

fn standing(default: bool) -> &'static str {
    if default { "default" } else { "not default" }
}

fn near_miss(sent: &Meta) -> Option<String> {
    DEFAULT_ANNOTATIONS.iter().find_map(|key| {
        let value = sent.annotation(key)?;
        let meant = ["true", "yes", "y", "on", "t", "1"].contains(&value.trim_matches([' ', '\t', '\n', '"', '\'']).to_lowercase().as_str());
        meant.then(|| format!("is-default-class is {value:?}, which Kubernetes ignores; only \"true\" makes a class default"))
    })
}

fn last_default_unmarked(cx: &Context, write: &Write) -> Result<Option<String>, Halt> {
    if !write.was_default {
        return Ok(None);
    }
    let others = succession::others(cx, write.sent)?;
    if others.iter().any(|class| class.default) {
        return Ok(None);
    }
    let demoted = some_of(
        others.iter().filter(|class| class.demoted).map(|class| format!("{:?}", class.name)),
    );
    let candidates = if demoted.is_empty() {
        demoted
    } else {
        format!("; {demoted} asked to be default and was demoted")
    };
    Ok(Some(format!("no class is default now, so claims that name none will wait{candidates}")))
}
