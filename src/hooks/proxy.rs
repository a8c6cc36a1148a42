//! Gives the cluster's proxy to the containers that the workload names.

use serde_json::json;

use super::annotations::INJECT_PROXY;
use super::digest::fnv1;
use super::draft::Draft;
use super::record::Record;
use super::{Inputs, Stored};
use crate::model::tree::Cursor;

/// In the order that they are appended.
const NAMES: [&str; 3] = ["HTTPS_PROXY", "HTTP_PROXY", "NO_PROXY"];

pub fn render(draft: &mut Draft, before: &Record, inputs: &Inputs) {
    let named = &inputs.annotations.proxy_containers;
    let containers = draft.containers();
    draft.warn_of_missing_containers(INJECT_PROXY, named, &containers);

    for (name, container) in containers {
        let is_named = named.contains(name.as_str());
        if !is_named && !before.env.contains_key(&name) {
            continue;
        }
        let (ours, theirs): (Vec<_>, Vec<_>) = container
            .get("env")
            .items()
            .partition(|variable| is_injected(*variable, container, before));
        let values = if is_named { values(&name, inputs) } else { [""; 3] };
        let wanted: Vec<(&str, &str)> = NAMES
            .into_iter()
            .zip(values)
            .filter(|(name, value)| {
                !value.is_empty()
                    && !theirs.iter().any(|set| draft.text(set.get("name")) == Some(name))
            })
            .collect();

        let fingerprints =
            wanted.iter().map(|(name, value)| ((*name).to_owned(), fnv1(value))).collect();
        if before.env.get(&name).is_some_and(|recorded| *recorded != fingerprints) {
            draft.refreshed.insert("the proxy".to_owned());
        }
        if !wanted.is_empty() {
            draft.record.env.insert(name, fingerprints);
        }

        // In place where possible, as a later variable of the user's may refer to `$(HTTP_PROXY)`.
        if ours
            .iter()
            .map(|variable| variable.get("name").text())
            .eq(wanted.iter().map(|(name, _)| Some(*name)))
        {
            for (variable, (_, value)) in ours.iter().zip(wanted) {
                if variable.get("value").text() != Some(value) {
                    draft.patch.replace(variable.get("value").pointer(), value);
                }
            }
        } else {
            draft.remove_items(&ours);
            draft.append(
                container,
                "env",
                wanted.iter().map(|(name, value)| json!({"name": name, "value": value})).collect(),
            );
        }
    }
}

/// What each of [`NAMES`] is to be in a container that asks for the proxy. Empty is not set.
fn values<'a>(name: &str, inputs: &Inputs<'a>) -> [&'a str; 3] {
    let proxy = inputs.facts.proxy;
    let mut values = proxy.map_or([""; 3], |proxy| [&*proxy.https, &proxy.http, &proxy.except]);
    let had_asked = |stored: &&Stored| {
        stored.kept.as_ref().is_some_and(|kept| kept.proxy_containers.contains(name))
    };
    let Some(stored) = inputs.kept().filter(had_asked) else { return values };
    let mut containers = ["initContainers", "containers"]
        .into_iter()
        .flat_map(|list| stored.template().get("spec").get(list).items());
    let Some(container) = containers.find(|container| container.get("name").text() == Some(name))
    else {
        return values;
    };
    for (name, value) in NAMES.into_iter().zip(&mut values) {
        match container
            .get("env")
            .items()
            .find(|variable| variable.get("name").text() == Some(name))
        {
            None => *value = "",
            Some(variable) if is_injected(variable, container, &stored.record) => {
                *value = variable.get("value").text().unwrap_or_default();
            }
            // The user's own took its place, so there is none to keep.
            Some(_) => {}
        }
    }
    values
}

/// The values that an earlier rendering added, and that nobody has edited since.
pub fn injected_values<'t>(draft: &Draft<'t>, before: &Record) -> impl Iterator<Item = Cursor<'t>> {
    let containers = if before.env.is_empty() { Vec::new() } else { draft.containers() };
    containers.into_iter().flat_map(move |(_, container)| {
        let injected = container
            .get("env")
            .items()
            .filter(move |variable| is_injected(*variable, container, before));
        injected.map(|variable| variable.get("value"))
    })
}

pub fn is_injected(variable: Cursor, container: Cursor, before: &Record) -> bool {
    let recorded = || {
        let name = variable.get("name").text().filter(|name| NAMES.contains(name))?;
        before.env.get(container.get("name").text()?)?.get(name).copied()
    };
    recorded()
        .is_some_and(|fingerprint| variable.get("value").text().map(fnv1) == Some(fingerprint))
}
