//! The `cluster-deployment` rule: what Hive's own webhook checks, and the labels its controller adds.

mod always;
mod create;
mod platform;
#[cfg(test)]
mod tests;
mod update;

use super::Reviewed;
use crate::config::hive::Hive;
use crate::hive::api::{ClusterDeployment, keys};
use crate::model::finding::Finding;
use crate::model::patch::Patch;
use crate::model::text::is_label_value;
use crate::rules::{Context, Outcome};

/// Judges a creation, an update or a deletion.
pub fn check(context: &Context) -> Outcome {
    let findings = match Reviewed::written(context)? {
        Some((None, new)) => on_create(&new.view, &context.config.hive),
        Some((Some(old), new)) => on_update(&old, &new),
        None => Vec::from_iter(Reviewed::stored(context)?.and_then(|old| on_delete(&old.view))),
    };
    Ok(findings.into())
}

/// Judges a stored one.
pub fn check_stored(context: &Context) -> Outcome {
    let deployment = Reviewed::sent(context)?.view;
    let mut report = always::check(&deployment);
    create::check(&deployment, &context.config.hive, &mut report);
    Ok(report.finish().into())
}

/// Adds the platform and region labels.
pub fn label(context: &Context) -> Outcome {
    Ok(labels(&Reviewed::sent(context)?.view).into())
}

fn on_create(deployment: &ClusterDeployment, settings: &Hive) -> Vec<Finding> {
    let mut report = always::check(deployment);
    create::check(deployment, settings, &mut report);
    create::not_yet_claimed(deployment, &mut report);
    report.finish()
}

fn on_update(old: &Reviewed, new: &Reviewed) -> Vec<Finding> {
    let mut report = always::check(&new.view).without(&always::check(&old.view));
    update::check(old, new, &mut report);
    report.finish()
}

fn on_delete(deployment: &ClusterDeployment) -> Option<Finding> {
    deployment.flag(keys::PROTECTED_DELETE).then(|| {
        Finding::deny(
            annotation_field(keys::PROTECTED_DELETE),
            "protects this cluster; remove the annotation to delete it",
        )
    })
}

fn labels(deployment: &ClusterDeployment) -> Patch {
    let current = deployment.metadata.labels.clone().unwrap_or_default();
    let mut wanted = current.clone();
    // The API server would refuse the whole object over a label that the user never wrote.
    let missing = deployment.missing_labels().filter(|(_, value)| is_label_value(value));
    wanted.extend(missing.map(|(key, value)| (key.to_owned(), value.to_owned())));
    let mut patch = Patch::default();
    patch.set_metadata("labels", &current, &wanted);
    patch
}

/// An annotation's path as Hive's webhook writes it.
fn annotation_field(key: &str) -> String {
    format!("metadata.annotations.{key}")
}
