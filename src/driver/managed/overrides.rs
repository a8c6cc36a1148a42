//! OpenShift's ClusterCSIDriver, whose settings win over those of the ManagedDriver of its name.

use serde::Deserialize;
use serde::de::IntoDeserializer;
use serde_json::Value;

use super::{Spec, State};
use crate::config::cluster::{LogLevel, Proxy};
use crate::hooks::{Facts, TlsSettings};
use crate::model::finding::Finding;
use crate::model::json::{at, items, text};
use crate::model::resource::Resource;

pub const CLUSTER_CSI_DRIVERS: &Resource =
    &Resource::cluster("operator.openshift.io", "v1", "ClusterCSIDriver", "clustercsidrivers");

/// The settings in force for one driver.
#[derive(Clone, Debug, Default)]
pub struct Settings {
    pub management: State,
    pub classes: State,
    log_level: Option<LogLevel>,
    proxy: Option<Proxy>,
    min_tls_version: String,
    cipher_suites: String,
}

impl Settings {
    pub fn new(spec: &Spec, cluster_csi_driver: Option<&Value>) -> Result<Self, Finding> {
        let Some(object) = cluster_csi_driver else {
            let Spec {
                management_state: management, storage_class_state: classes, log_level, ..
            } = *spec;
            return Ok(Self { management, classes, log_level, ..Self::default() });
        };
        let observed = at(object, "/spec/observedConfig/targetcsiconfig");
        let proxy = at(observed, "/proxy");
        let variable = |pointer| text(proxy, pointer).to_owned();
        let suites: Vec<&str> =
            items(observed, "/servingInfo/cipherSuites").iter().filter_map(Value::as_str).collect();
        Ok(Self {
            management: choice(object, "managementState")?,
            classes: choice(object, "storageClassState")?,
            log_level: Some(choice(object, "logLevel")?),
            proxy: proxy.is_object().then(|| Proxy {
                http: variable("/HTTP_PROXY"),
                https: variable("/HTTPS_PROXY"),
                except: variable("/NO_PROXY"),
            }),
            min_tls_version: text(observed, "/servingInfo/minTLSVersion").to_owned(),
            cipher_suites: suites.join(","),
        })
    }

    /// Runs `render` with the `cluster`'s facts as these settings amend them.
    pub(super) fn with_facts<T>(&self, cluster: Facts, render: impl FnOnce(&Facts) -> T) -> T {
        let either =
            |ours: &String, theirs: &String| if ours.is_empty() { theirs } else { ours }.clone();
        let tls = TlsSettings {
            min_version: either(&self.min_tls_version, &cluster.tls.min_version),
            cipher_suites: either(&self.cipher_suites, &cluster.tls.cipher_suites),
        };
        let log_level = self.log_level.unwrap_or(cluster.log_level);
        render(&Facts {
            proxy: self.proxy.as_ref().or(cluster.proxy),
            tls: &tls,
            log_level,
            ..cluster
        })
    }
}

/// One of the spec's enumerations, in which empty stands for the default.
fn choice<'a, T: Default + Deserialize<'a>>(object: &'a Value, field: &str) -> Result<T, Finding> {
    match text(object, &format!("/spec/{field}")) {
        "" => Ok(T::default()),
        value => {
            T::deserialize(value.into_deserializer()).map_err(|error: serde::de::value::Error| {
                Finding::deny(format!("spec.{field}"), error.to_string())
            })
        }
    }
}
