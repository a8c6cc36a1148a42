//! The `install-config` rule: finds the install-config of a ClusterDeployment, and validates it.

use std::collections::BTreeMap;

use k8s_openapi::ByteString;
use serde::Deserialize;

use crate::hive::api::keys::{INSTALL_CONFIG_KEY, PULL_SECRET_KEY};
use crate::hive::api::name_of;
use crate::hive::install_config::validate;
use crate::model::Key;
use crate::model::finding::Finding;
use crate::model::meta::null_as_default;
use crate::model::resource::SECRETS;
use crate::rules::hive::{Reviewed, changes};
use crate::rules::{Context, Fetched, Lookup, Outcome, Verdict};

const FIELD: &str = "spec.provisioning.installConfigSecretRef";

#[derive(Deserialize)]
struct Secret {
    #[serde(default, deserialize_with = "null_as_default")]
    data: BTreeMap<String, ByteString>,
}

impl Secret {
    fn get(&self, key: &str) -> Option<&[u8]> {
        self.data.get(key).map(|bytes| bytes.0.as_slice())
    }
}

/// Checks the install-config when a ClusterDeployment is created, or its platform or provisioning changes.
pub fn check(context: &Context) -> Outcome {
    let Some((old, deployment)) = Reviewed::written(context)? else {
        return Ok(Verdict::default());
    };
    if !deployment.awaits_provisioning() {
        return Ok(Verdict::default());
    }
    let Some(name) = deployment.view.install_config_secret() else {
        return Ok(Verdict::default());
    };
    // Hive itself rewrites the vSphere block, on which no check here depends.
    if let Some(old) = old
        && changes::between(&old.spec, &deployment.spec, &["platform", "provisioning"])
            .iter()
            .all(changes::FieldChange::is_within_vsphere)
    {
        return Ok(Verdict::default());
    }

    let key_of = |name| Key::new(&context.request.namespace, name);
    let key = key_of(name);
    let pull_key = name_of(deployment.view.spec.pull_secret_ref.as_ref()).map(key_of);
    context.prefetch(
        [&key].into_iter().chain(&pull_key).map(|key| Lookup::Object(SECRETS, key.clone())),
    )?;

    let secret: Secret = match context.fetch_if_allowed(SECRETS, &key)? {
        Fetched::Found(secret) => secret,
        Fetched::Absent => {
            return Ok(Finding::warn(
                FIELD,
                format!("Secret {key} does not exist yet, so it was not checked"),
            )
            .into());
        }
        Fetched::Forbidden => {
            let message = format!(
                "nothing was checked, as Plimsoll may not read Secret {key}; add its namespace to the chart value hive.namespaces"
            );
            return Ok(Finding::warn(FIELD, message).into());
        }
    };
    let Some(source) = secret.get(INSTALL_CONFIG_KEY).map(<[u8]>::to_vec) else {
        return Ok(Finding::deny(FIELD, lacks(&key, &secret, INSTALL_CONFIG_KEY)).into());
    };

    // The install-config is worth checking whatever became of the pull secret.
    let pull = pull_key.and_then(|key| Some((context.fetch::<Secret>(SECRETS, &key).ok()??, key)));
    Ok(Verdict::deferring(move || {
        let pull_json = pull.as_ref().and_then(|(secret, _)| secret.get(PULL_SECRET_KEY));
        let mut findings = validate(&source, Some(&deployment.view), pull_json);
        if let (Some((secret, key)), None) = (&pull, pull_json) {
            findings.push(Finding::warn("spec.pullSecretRef", lacks(key, secret, PULL_SECRET_KEY)));
        }
        findings
    }))
}

fn lacks(key: &Key, secret: &Secret, wanted: &str) -> String {
    let keys: Vec<_> = secret.data.keys().map(String::as_str).collect();
    let keys = if keys.is_empty() { "none".to_owned() } else { keys.join(", ") };
    format!("Secret {key} needs the key {wanted}; the keys it has: {keys}")
}
