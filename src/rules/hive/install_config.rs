//! The `install-config` rule: finds the install-config of a ClusterDeployment, or the template of a
//! ClusterPool, and validates it.

use std::collections::BTreeMap;

use k8s_openapi::ByteString;
use serde::Deserialize;

use crate::hive::api::cluster_deployment::Spec;
use crate::hive::api::keys::{INSTALL_CONFIG_KEY, PULL_SECRET_KEY};
use crate::hive::api::pools::ClusterPool;
use crate::hive::api::{ClusterDeployment, name_of};
use crate::hive::install_config::{Purpose, names_no_registry, validate};
use crate::model::Key;
use crate::model::finding::Finding;
use crate::model::meta::null_as_default;
use crate::model::resource::SECRETS;
use crate::rules::hive::{Reviewed, changes};
use crate::rules::{Context, Fetched, Lookup, Outcome, Verdict};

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

#[derive(Clone, Copy)]
enum Referrer {
    Deployment,
    /// Its customizations, if it has any, patch the template before it is used.
    Pool {
        is_customized: bool,
    },
}

/// Checks the install-config when a ClusterDeployment is created, or its platform or provisioning changes.
pub fn check(context: &Context) -> Outcome {
    let Some((old, deployment)) = Reviewed::<ClusterDeployment>::written(context)? else {
        return Ok(Verdict::default());
    };
    match deployment.view.install_config_secret().map(str::to_owned) {
        Some(name)
            if deployment.awaits_provisioning()
                && differs(old, &deployment, &["platform", "provisioning"]) =>
        {
            check_secret(context, &name, deployment.view.spec, Referrer::Deployment)
        }
        _ => Ok(Verdict::default()),
    }
}

/// Checks the template when a ClusterPool is created, or what its clusters are made from changes.
pub fn check_template(context: &Context) -> Outcome {
    let Some((old, pool)) = Reviewed::<ClusterPool>::written(context)? else {
        return Ok(Verdict::default());
    };
    let is_news =
        differs(old, &pool, &["platform", "baseDomain", "installConfigSecretTemplateRef"]);
    let pool = pool.view.spec;
    let (Some(name), true) = (name_of(pool.install_config_secret_template_ref.as_ref()), is_news)
    else {
        return Ok(Verdict::default());
    };
    let is_customized = !pool.inventory.is_empty() || pool.customization_ref.is_some();
    let cluster = Spec {
        // Hive ends each cluster's name with five random characters.
        cluster_name: format!("{}-xxxxx", context.request.name),
        base_domain: pool.base_domain,
        platform: pool.platform,
        pull_secret_ref: pool.pull_secret_ref,
        ..Spec::default()
    };
    check_secret(context, name, cluster, Referrer::Pool { is_customized })
}

/// Hive itself rewrites the vSphere block, on which no check here depends.
fn differs<View>(old: Option<Reviewed<View>>, new: &Reviewed<View>, keys: &[&str]) -> bool {
    old.is_none_or(|old| {
        !changes::between(&old.spec, &new.spec, keys)
            .iter()
            .all(changes::FieldChange::is_within_vsphere)
    })
}

fn check_secret(context: &Context, name: &str, cluster: Spec, referrer: Referrer) -> Outcome {
    let field = match referrer {
        Referrer::Deployment => "spec.provisioning.installConfigSecretRef",
        Referrer::Pool { .. } => "spec.installConfigSecretTemplateRef",
    };
    let key_of = |name| Key::new(&context.request.namespace, name);
    let key = key_of(name);
    let pull_key = name_of(cluster.pull_secret_ref.as_ref()).map(key_of);
    context.prefetch(
        [&key].into_iter().chain(&pull_key).map(|key| Lookup::Object(SECRETS, key.clone())),
    )?;

    let secret: Secret = match context.fetch_if_allowed(SECRETS, &key)? {
        Fetched::Found(secret) => secret,
        Fetched::Absent => {
            let message = format!("Secret {key} does not exist yet, so it was not checked");
            return Ok(Finding::warn(field, message).into());
        }
        Fetched::Forbidden => {
            let message = format!(
                "nothing was checked, as Plimsoll may not read Secret {key}; add its namespace to the chart value hive.namespaces"
            );
            return Ok(Finding::warn(field, message).into());
        }
    };
    let Some(source) = secret.get(INSTALL_CONFIG_KEY).map(<[u8]>::to_vec) else {
        return Ok(Finding::deny(field, lacks(&key, &secret, INSTALL_CONFIG_KEY)).into());
    };

    // The install-config is worth checking whatever became of the pull secret.
    let pull = pull_key.and_then(|key| Some((context.fetch::<Secret>(SECRETS, &key).ok()??, key)));
    let knows_global = context.config.hive.global_pull_secret.is_some();
    Ok(Verdict::deferring(move || {
        let (pull_json, remark) =
            pull.as_ref().map_or((None, None), |it| pull_secret(it, knows_global));
        let purpose = match referrer {
            Referrer::Deployment => Purpose::Deployment(&cluster),
            Referrer::Pool { .. } => Purpose::Template(&cluster),
        };
        let mut findings = validate(&source, purpose, pull_json);
        if let Referrer::Pool { is_customized: true } = referrer {
            findings = findings.into_iter().map(unless_patched).collect();
        }
        findings.extend(remark.map(|message| Finding::warn("spec.pullSecretRef", message)));
        findings
    }))
}

/// The pull secret to validate, or else what there is to say of it.
fn pull_secret(
    (secret, key): &(Secret, Key),
    knows_global: bool,
) -> (Option<&[u8]>, Option<String>) {
    match secret.get(PULL_SECRET_KEY) {
        None => (None, Some(lacks(key, secret, PULL_SECRET_KEY))),
        Some(json) if names_no_registry(json) => {
            let message = format!(
                "Secret {key} names no registry, so the hub needs a global pull secret; if it has one, name it in hive.globalPullSecret"
            );
            (None, (!knows_global).then_some(message))
        }
        json => (json, None),
    }
}

/// No patch mends a file that does not parse, or a pull secret.
fn unless_patched(finding: Finding) -> Finding {
    if finding.denies() && !matches!(finding.field.as_str(), "" | "pullSecret") {
        Finding::warn(
            finding.field,
            format!("unless a customization changes it: {}", finding.message),
        )
    } else {
        finding
    }
}

fn lacks(key: &Key, secret: &Secret, wanted: &str) -> String {
    let keys: Vec<_> = secret.data.keys().map(String::as_str).collect();
    let keys = if keys.is_empty() { "none".to_owned() } else { keys.join(", ") };
    format!("Secret {key} needs the key {wanted}; the keys it has: {keys}")
}
