//! `unresolved-placeholder`: whether a workload would run with `${NAME}` in place of a value.

use std::collections::HashSet;

use crate::hooks::{self, is_expected, placeholders};
use crate::model::finding::{Finding, Severity};
use crate::model::text::some_of;
use crate::model::tree::{Cursor, Tree};
use crate::rules::{Context, Outcome, Verdict};

pub fn unresolved_placeholder(cx: &Context) -> Outcome {
    let workload = cx.workload()?;
    let was_hooked = cx.stored.is_some_and(|stored| stored.label(hooks::LABEL) == Some("true"));
    let is_hooked = hooks::is_hooked(workload.root());
    let found: Vec<_> = unresolved(workload.root()).collect();
    if found.is_empty() && was_hooked && !is_hooked {
        return Ok(Vec::from_iter(left_behind(cx)).into());
    }
    if found.is_empty() || !(is_hooked || was_hooked) {
        return Ok(Verdict::default());
    }
    let advice = if is_hooked && cx.config.hooks_apply_in(&cx.request.namespace) {
        "set it in Plimsoll's variables or the plimsoll.dev/variables ConfigMap, with workload-hooks enforced"
    } else {
        "the hooks do not run on this workload, so write the value out"
    };
    let stored: Option<Tree> = cx.old_object()?;
    let stored = stored.iter().flat_map(|stored| unresolved(stored.root()));
    let already_stored: HashSet<_> = stored.map(|(at, _)| (owner(at), at.text())).collect();
    let findings = found.into_iter().map(|(at, placeholder)| Finding {
        describes_patch: false,
        severity: if already_stored.contains(&(owner(at), at.text())) {
            Severity::Warn
        } else {
            Severity::Deny
        },
        field: at.field(),
        message: format!("{placeholder} has no value; {advice}"),
    });
    Ok(findings.collect::<Vec<_>>().into())
}

/// Once the label is gone no request for this workload comes here, so now is the time to say it.
fn left_behind(cx: &Context) -> Option<Finding> {
    let names = hooks::recorded_placeholders(cx.stored?.annotation(hooks::RECORD)?);
    let message = format!(
        "without {}, applying the manifest again rolls out {} as written; put the values in it first",
        hooks::LABEL,
        some_of(&names)
    );
    (!names.is_empty()).then(|| Finding::warn("metadata.labels", message))
}

/// In a stored workload the placeholder may well have a value, and just never have been given it.
pub fn stored_placeholder(cx: &Context) -> Outcome {
    let workload = cx.workload()?;
    let findings = unresolved(workload.root()).map(|(at, placeholder)| {
        let advice = "give it a value if it has none, and enforce workload-hooks in this namespace";
        Finding::deny(at.field(), format!("{placeholder} was stored as it is; {advice}"))
    });
    Ok(findings.collect::<Vec<_>>().into())
}

/// Each string that cannot be meant as it stands, with the placeholder that it holds.
fn unresolved(workload: Cursor<'_>) -> impl Iterator<Item = (Cursor<'_>, &str)> {
    workload.get("spec").get("template").strings().filter_map(|(at, text)| {
        let is_image =
            at.key() == Some("image") && at.parent().is_some_and(|parent| parent.key().is_none());
        let named = placeholders(text)
            .find(|(_, name)| is_image || is_expected(name))
            .and_then(|(span, _)| text.get(span));
        match named {
            None if is_image => Some((at, text.get(text.find("${")?..)?)),
            _ => Some((at, named?)),
        }
    })
}

/// The name of the nearest thing around a string that has one, such as its container.
fn owner(at: Cursor<'_>) -> Option<&str> {
    let mut items =
        std::iter::successors(at.parent(), |at| at.parent()).filter(|at| at.key().is_none());
    items.find_map(|item| item.get("name").text())
}
