//! Annotations and pins that do not do what their author meant.

use super::explanation::{FIELD, standing};
use super::pin;
use crate::model::finding::Finding;
use crate::model::meta::{Meta, MetaOnly};
use crate::model::storage_class::{Class, DEFAULT_ANNOTATIONS, in_effect};
use crate::model::{Key, nearest};
use crate::rules::{Context, Outcome};

/// A stored class that goes against the pin, is one of several defaults, or has a mistake.
pub fn stored_default(cx: &Context) -> Outcome {
    let MetaOnly { metadata } = cx.object()?;
    let (this, classes) = (Class::from(&metadata), &cx.snapshot.classes);
    let defaults = || classes.values().filter(|class| class.default);
    let pinned = pin(cx.config, |name| classes.contains_key(&Key::cluster(name)));
    let mut problems = Vec::from_iter(match pinned {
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
        _ => None,
    });
    problems.extend(ignored_annotation(&metadata));
    // A finding needs an object, and one is enough.
    let bearer = in_effect(defaults()).or(classes.values().next());
    if pinned.is_none() && bearer.is_some_and(|class| class.name == this.name) {
        problems.extend(missing_pin(cx, &metadata));
    }
    let findings = problems.into_iter().map(|message| Finding::warn(FIELD, message));
    Ok(findings.collect::<Vec<_>>().into())
}

/// For when no pin is in force: the one that is configured, if any, names no class.
pub fn missing_pin(cx: &Context, class: &Meta) -> Option<String> {
    let pinned = cx.config.default_storage_class.as_deref()?;
    let names = cx.snapshot.classes.keys().map(|key| key.name.as_str());
    Some(format!(
        "Plimsoll's defaultStorageClass has no effect, as there is no class {pinned:?}{}",
        nearest::hint(pinned, names.chain([class.name.as_str()]))
    ))
}

/// A `false` beside the twin annotation's `true`, or a near miss of `true`.
pub fn ignored_annotation(class: &Meta) -> Option<String> {
    let with =
        |value| DEFAULT_ANNOTATIONS.into_iter().find(|key| class.annotation(key) == Some(value));
    if let Some(marked) = with("true") {
        let unmarked = with("false")?;
        return Some(format!(
            "{unmarked} is \"false\", but the class is default while {marked} is \"true\"; give both the same value"
        ));
    }
    DEFAULT_ANNOTATIONS.iter().find_map(|key| {
        let value = class.annotation(key)?;
        let bare = value.trim_matches([' ', '\t', '\n', '"', '\'']).to_lowercase();
        ["true", "yes", "y", "on", "t", "1"].contains(&bare.as_str()).then(|| {
            format!("is-default-class is {value:?}, which Kubernetes ignores; only \"true\" makes a class default")
        })
    })
}
