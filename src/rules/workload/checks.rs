//! `unresolved-placeholder` and `rollout-can-finish`: whether a rendered workload can run.

use std::collections::HashSet;

use crate::hooks::{self, is_expected, placeholders};
use crate::model::finding::{Finding, Severity};
use crate::model::resource::DEPLOYMENTS;
use crate::model::tree::{Cursor, Tree};
use crate::rules::{Context, Halt, Outcome, Verdict};

pub fn unresolved_placeholder(cx: &Context) -> Outcome {
    let workload = cx.workload()?;
    let was_hooked = cx.stored.is_some_and(|stored| stored.label(hooks::LABEL) == Some("true"));
    let is_hooked = hooks::is_hooked(workload.root());
    let found: Vec<_> = unresolved(workload.root()).collect();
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

pub fn rollout_can_finish(cx: &Context) -> Outcome {
    if !cx.request.is_for(DEPLOYMENTS) {
        return Ok(Verdict::default());
    }
    let deployment = cx.workload()?;
    if !hooks::is_hooked(deployment.root()) {
        return Ok(Verdict::default());
    }
    let Some(port) = contested_port(deployment.root()) else {
        return Ok(Verdict::default());
    };
    let message = format!(
        "an extra pod may find host port {port} taken on every node; set maxSurge: 0 and maxUnavailable: 1"
    );
    let severity = if was_contested(cx)? { Severity::Warn } else { Severity::Deny };
    Ok(Finding { severity, field: "spec.strategy".to_owned(), message }.into())
}

fn was_contested(cx: &Context) -> Result<bool, Halt> {
    Ok(cx.old_object::<Tree>()?.is_some_and(|stored| contested_port(stored.root()).is_some()))
}

/// A host port that an old and a new pod would want at the same time.
fn contested_port(deployment: Cursor) -> Option<i64> {
    let strategy = deployment.get("spec").get("strategy");
    let surge = strategy.get("rollingUpdate").get("maxSurge");
    if strategy.get("type").text() == Some("Recreate")
        || surge.integer() == Some(0)
        || surge.text() == Some("0%")
    {
        return None;
    }
    let pod = deployment.get("spec").get("template").get("spec");
    let key = if pod.get("hostNetwork").is_true() { "containerPort" } else { "hostPort" };
    let containers = pod.get("containers").items().chain(pod.get("initContainers").items());
    containers
        .flat_map(|container| container.get("ports").items())
        .find_map(|port| port.get(key).integer().filter(|port| *port != 0))
}
