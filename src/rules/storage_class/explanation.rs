//! What `default-class` tells the writer of a class, and in Events everyone else.

use k8s_openapi::api::core::v1::ObjectReference;

use super::default_class::{Ruling, Write};
use super::succession::Rival;
use super::{choices, mistakes};
use crate::model::Key;
use crate::model::class_choices::{RECREATION_GRACE, REQUEST_LIFETIME, Successor};
use crate::model::event::Event;
use crate::model::finding::Finding;
use crate::model::meta::Meta;
use crate::model::resource::STORAGE_CLASSES;
use crate::model::storage_class::{CHOICE, Class, DEMOTED, IS_DEFAULT, in_effect};
use crate::model::text::{shell_word, some_of};
use crate::rules::{Context, Verdict};

pub const FIELD: &str = "metadata.annotations";

pub fn standing(default: bool) -> &'static str {
    if default { "default" } else { "not default" }
}

pub fn explain(cx: &Context, write: &Write, ruling: &Ruling, verdict: &mut Verdict) {
    let default = write.ends_as_default(ruling);
    let standing = standing(default);
    let outcome = match ruling {
        Ruling::Promoted { user } => {
            let note =
                format!("Made default, as {user} asked for that and the last default has gone");
            verdict.events.push((reference(write.sent), Event::normal("MadeDefault", note)));
            (!write.asks).then(|| format!("stored as default, as {user} asked"))
        }
        Ruling::AsSent | Ruling::SecondDefault { .. } => None,
        _ if default == write.asks => None,
        Ruling::Pinned { .. } => {
            let pinned = cx.config.default_storage_class.as_deref().unwrap_or_default();
            Some(format!(
                "stored as {standing}: Plimsoll's defaultStorageClass is pinned to {pinned:?}"
            ))
        }
        Ruling::KeptChoice { .. } => {
            Some(format!("kept as {standing}, as a person chose; see {CHOICE}"))
        }
        Ruling::Demoted { rival } => Some(demotion(cx, write, rival)),
    };
    if let Some(outcome) = outcome {
        // Controllers and pipelines show their warnings to nobody.
        let tried_to_change = write.stored.is_none() || write.asks != write.was_default;
        if tried_to_change
            && !write.sent.name.is_empty()
            && let Some(user) = cx.request.sender()
        {
            let note = format!("Overruled {user}: {outcome}");
            verdict.events.push((reference(write.sent), Event::warning("Overruled", note)));
        }
        verdict.findings.push(Finding::patched(FIELD, outcome));
    }

    let mut warnings = Vec::new();
    if let Ruling::SecondDefault { others } = ruling {
        warnings.push(second_default(cx, write, others));
    }
    if default == write.asks {
        warnings.extend(mistakes::ignored_annotation(write.sent));
    }
    if write.asks && !matches!(ruling, Ruling::Pinned { .. }) {
        warnings.extend(mistakes::missing_pin(cx, write.sent));
    }
    verdict.findings.extend(warnings.into_iter().map(|message| Finding::warn(FIELD, message)));
}

fn demotion(cx: &Context, write: &Write, rival: &Rival) -> String {
    let name = write.sent.name.as_str();
    let how = if write.by_person && !name.is_empty() && choices::promotes(cx.config) {
        format!("unmark or delete that one within {} minutes, or run", REQUEST_LIFETIME.as_mins())
    } else {
        "unmark that one and run".to_owned()
    };
    // No quoting keeps kubectl from reading a leading dash as an option.
    let name = shell_word(if name.is_empty() || name.starts_with('-') { "NAME" } else { name });
    format!(
        "stored as not default, as {rival}; to switch, {how}: \
         kubectl annotate storageclass {name} --overwrite {IS_DEFAULT}=true {DEMOTED}=false"
    )
}

fn second_default(cx: &Context, write: &Write, others: &[Class]) -> String {
    let created = write.stored.map_or(Some(cx.now), |stored| stored.creation_timestamp);
    let this = Class { created, ..Class::from(write.sent) };
    let winner = &in_effect(others.iter().chain([&this])).unwrap_or(&this).name;
    let unmark = if others.is_empty() { "the other".to_owned() } else { names(others.iter()) };
    format!(
        "several classes are now default, and new claims get {winner:?}; to finish the switch, unmark {unmark}"
    )
}

/// Says what follows now that `class`, the last default, is unmarked or deleted.
pub fn explain_vacancy(
    cx: &Context,
    class: &Meta,
    others: &[Class],
    successor: Option<Successor>,
    verdict: &mut Verdict,
) {
    let message = match successor {
        Some(Successor { class, user, not_before: None }) => {
            format!("{class:?} becomes the default, as {user} asked")
        }
        Some(Successor { class, user, .. }) => format!(
            "{class:?} becomes the default, as {user} asked, unless this class is back within {} s",
            RECREATION_GRACE.as_secs()
        ),
        None => {
            let mut message =
                "no class is default now, so claims that name none will wait".to_owned();
            let user = cx.request.sender().unwrap_or("A person");
            let note = format!("{user} took away the last default: {message}");
            verdict.events.push((reference(class), Event::warning("NoDefault", note)));
            let demoted = names(others.iter().filter(|other| other.demoted));
            if !demoted.is_empty() {
                message = format!(
                    "{message}; {demoted} asked to be default and was stored as not default"
                );
            }
            message
        }
    };
    verdict.findings.push(Finding::warn(FIELD, message));
}

fn names<'a>(classes: impl Iterator<Item = &'a Class>) -> String {
    some_of(classes.map(|class| format!("{:?}", class.name)))
}

fn reference(class: &Meta) -> ObjectReference {
    STORAGE_CLASSES.reference(&Key::cluster(&class.name), &class.uid)
}
