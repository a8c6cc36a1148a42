//! Finds the objects that the input would update.

use std::collections::BTreeSet;

use anyhow::bail;
use futures::{StreamExt, stream};
use kube::core::Status;
use serde_json::Value;

use super::Checker;
use super::input::Entry;
use crate::apply::Stored;
use crate::cluster::api;
use crate::cluster::gateway::Gateway;
use crate::input::manifests::Manifest;
use crate::model::ObjectId;
use crate::model::text::some_of;

const READS_AT_ONCE: usize = 16;

/// The stored object of each entry, in order.
pub async fn find_all(
    checker: Checker<'_>,
    entries: &[Entry],
    warnings: &mut Vec<String>,
) -> anyhow::Result<Vec<Option<Stored>>> {
    let gateway = checker.cluster.client().cloned().map(Gateway::new);
    let read = async |entry: &Entry| match &entry.manifest {
        Some(manifest) => find(checker, gateway.as_ref(), manifest).await,
        None => Ok(None),
    };
    let mut answers = stream::iter(entries).map(read).buffered(READS_AT_ONCE);
    let (mut all, mut unread) = (Vec::with_capacity(entries.len()), BTreeSet::new());
    for entry in entries {
        let Some(answer) = answers.next().await else { break };
        let found = match (answer, &entry.manifest) {
            // No rule sees other kinds, so a sick API of theirs must not stop the check.
            (Err(error), Some(manifest))
                if api::answered(&error, Status::is_forbidden)
                    || manifest.identify().0.is_none() =>
            {
                unread.insert(manifest.kind.as_str());
                None
            }
            (Err(error), _) => bail!("{}: {}", entry.document.origin, api::explain(&error)),
            (Ok(found), _) => found,
        };
        all.push(found.map(Stored::new));
    }
    if !unread.is_empty() {
        let kinds = some_of(unread);
        warnings.push(format!(
            "objects of these kinds could not be read, and are taken for new: {kinds}"
        ));
    }
    Ok(all)
}

/// Files come before the live cluster.
async fn find(
    checker: Checker<'_>,
    gateway: Option<&Gateway>,
    manifest: &Manifest,
) -> kube::Result<Option<Value>> {
    let mut id = manifest.id();
    if id.name.is_empty() {
        return Ok(None);
    }
    // The scope of a kind may not be known, but an object is filed under only one of the two.
    if id.namespace.is_empty() {
        checker.default_namespace.clone_into(&mut id.namespace);
    }
    let unscoped = ObjectId { namespace: String::new(), ..id.clone() };
    if let Some(object) = [&id, &unscoped].into_iter().find_map(|id| checker.cluster.in_files(id)) {
        return serde_json::from_str(object.get()).map_err(kube::Error::SerdeError);
    }
    let Some(gateway) = gateway else { return Ok(None) };
    if !fits_a_url(&id) {
        return Ok(None);
    }
    let namespaced = match id.resource() {
        Some(known) => Some(known.namespaced),
        None => gateway.discover(&id).await?.map(|served| served.namespaced),
    };
    match namespaced {
        Some(true) => gateway.get(&id).await,
        Some(false) => gateway.get(&unscoped).await,
        None => Ok(None),
    }
}

/// The parts of an address are whatever a user typed. Names of roles may have colons.
fn fits_a_url(id: &ObjectId) -> bool {
    let is_segment = |text: &str| {
        text.starts_with(|c: char| c.is_ascii_alphanumeric())
            && text.chars().all(|c| c.is_ascii_alphanumeric() || "-._:".contains(c))
    };
    id.api_version.splitn(2, '/').chain([&*id.namespace, &id.name]).all(is_segment)
}
