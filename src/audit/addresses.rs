//! Reads the install-configs of a whole hub, to find the addresses that its clusters share.
//!
//! That is a request for each cluster on premises, which is why no webhook does it.

use std::pin::pin;

use futures::TryStreamExt;
use serde_json::value::RawValue;
use tokio::task::spawn_blocking;

use crate::admission::{Decision, Reported};
use crate::cluster::Cluster;
use crate::config::{Config, Mode};
use crate::hive::address_book::AddressBook;
use crate::hive::api::keys::INSTALL_CONFIG_KEY;
use crate::hive::api::platform::Provider;
use crate::hive::api::related::Object;
use crate::hive::api::{self as hive_api, ClusterDeployment};
use crate::hive::install_config::{self, Address};
use crate::input::yaml;
use crate::model::resource::{CLUSTER_DEPLOYMENTS, SECRETS};
use crate::model::{Key, Selection, json};
use crate::rules::table::DUPLICATE_CLUSTER;

/// What `duplicate-cluster` has to say of each ClusterDeployment, which is given by key and UID.
pub async fn shared(
    cluster: &Cluster,
    config: &Config,
) -> anyhow::Result<Vec<((Key, String), Vec<Reported>)>> {
    let mode = |namespace: &str| DUPLICATE_CLUSTER.mode(config, namespace, None);
    if mode("") == Mode::Off {
        return Ok(Vec::new());
    }
    let (mut book, mut holders) = (AddressBook::default(), Vec::new());
    let everywhere = Selection::default();
    let mut pages = pin!(cluster.pages_or_explain(CLUSTER_DEPLOYMENTS, &everywhere));
    while let Some(page) = pages.try_next().await? {
        for (key, object) in page.objects {
            if let Some((uid, addresses)) = addresses_of(cluster, &key, &object).await {
                book.add(&key.namespace, format!("ClusterDeployment {}", key.name), addresses);
                holders.push((key, uid));
            }
        }
    }
    let reported = holders.into_iter().zip(book.findings()).filter_map(|(holder, findings)| {
        let mode = match mode(&holder.0.namespace) {
            Mode::Audit => Mode::Warn,
            mode => mode,
        };
        let findings = Decision::told(&DUPLICATE_CLUSTER, mode, findings);
        (!findings.is_empty()).then_some((holder, findings))
    });
    Ok(reported.collect())
}

/// A Secret that is missing or cannot be read is for `install-config` to report.
async fn addresses_of(
    cluster: &Cluster,
    key: &Key,
    object: &RawValue,
) -> Option<(String, Vec<(String, Address)>)> {
    let deployment: ClusterDeployment = hive_api::read(&json::decode(object).ok()?).ok()?;
    let is_in_a_cloud = deployment.spec.platform.provider().and_then(Provider::region).is_some();
    if is_in_a_cloud || deployment.metadata.deletion_timestamp.is_some() {
        return None;
    }
    let secret = Key::new(&key.namespace, deployment.install_config_secret()?);
    let secret: Object = json::decode(&cluster.get(SECRETS, &secret).await.ok()??).ok()?;
    let source = secret.secret_value(INSTALL_CONFIG_KEY)?;
    let parse =
        move || Some(install_config::addresses(yaml::untrusted_documents(&source).ok()?.first()?));
    let addresses = spawn_blocking(parse).await.ok()??;
    Some((deployment.metadata.uid.unwrap_or_default(), addresses))
}
