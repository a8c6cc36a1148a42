//! The pull secret of a cluster: its own, the global one, or both merged.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::names;
use super::ownership::DerivedSecret;
use super::walk::{Flow, Walk};
use crate::hive::api::{keys, name_of};
use crate::model::resource::SECRETS;

#[derive(Default, Deserialize, Serialize)]
struct DockerConfig {
    auths: Option<BTreeMap<String, Value>>,
}

/// Stores the merged pull secret and returns it, or a sentence that says what is in the way.
pub(super) fn merge(walk: &Walk) -> Flow<Result<Vec<u8>, String>> {
    let settings = walk.settings;
    let global = settings.hive.global_pull_secret.as_deref();
    let global = global.map(|name| SECRETS.at(settings.namespace, name));
    let local = name_of(walk.cd.spec.pull_secret_ref.as_ref());
    let local = local.map(|name| walk.id(SECRETS, name));

    let mut sources = Vec::new();
    let mut auths = BTreeMap::new();
    // The cluster's own comes last, and so wins for a registry that is in both.
    for id in [global, local].into_iter().flatten() {
        let source = match walk.secret_value(&id, keys::PULL_SECRET_KEY)? {
            Ok(source) => source,
            missing => return Ok(missing),
        };
        // The parser's own message could quote a credential.
        let Ok(config) = serde_json::from_slice::<DockerConfig>(&source) else {
            return Ok(Err(format!("{id} does not hold a JSON object with auths")));
        };
        auths.extend(config.auths.unwrap_or_default());
        sources.push(source);
    }
    let merged = match <[_; 1]>::try_from(sources) {
        Ok([only]) => only,
        Err(none) if none.is_empty() => {
            let advice = "set spec.pullSecretRef, or hive.globalPullSecret in Plimsoll's settings";
            return Ok(Err(advice.to_owned()));
        }
        Err(_) => {
            let mut merged = serde_json::json!(DockerConfig { auths: Some(auths) });
            merged.sort_all_objects();
            merged.to_string().into_bytes()
        }
    };
    let secret = DerivedSecret {
        name: &names::merged_pull_secret(walk.cd),
        purpose: Some("merged-pull-secret"),
        entry: keys::PULL_SECRET_KEY,
        value: &merged,
    };
    Ok(secret.store(walk)?.map(|()| merged))
}
