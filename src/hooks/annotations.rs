//! The label and annotations that turn on a workload's hooks.

use std::collections::BTreeSet;

use super::{Source, SourceKind, TooLarge};
use crate::model::Key;
use crate::model::finding::{Finding, annotation_field};
use crate::model::text::is_object_name;
use crate::model::tree::Cursor;

pub const LABEL: &str = "plimsoll.dev/hooks";
pub const LABEL_SELECTOR: &str = "plimsoll.dev/hooks=true";

pub const INJECT_PROXY: &str = "config.openshift.io/inject-proxy";
pub const INJECT_CA_BUNDLE: &str = "config.openshift.io/inject-proxy-cabundle";
pub const CA_BUNDLE: &str = "plimsoll.dev/ca-bundle";
pub const REPLICAS: &str = "plimsoll.dev/replicas";
pub const ROLL_ON_CONFIG_MAPS: &str = "plimsoll.dev/roll-on-configmaps";
pub const ROLL_ON_SECRETS: &str = "plimsoll.dev/roll-on-secrets";
const VARIABLES: &str = "plimsoll.dev/variables";

/// Each source costs a watch, and perhaps a read while the API server waits.
const MAX_SOURCES: usize = 32;

pub fn is_hooked(workload: Cursor) -> bool {
    workload.get("metadata").get("labels").get(LABEL).text() == Some("true")
}

/// A workload's hook annotations, parsed.
#[derive(Debug, Default)]
pub struct HookAnnotations<'a> {
    pub has_replicas: bool,
    pub replicas_by_topology: bool,
    pub proxy_containers: BTreeSet<&'a str>,
    pub ca_containers: BTreeSet<&'a str>,
    pub ca_bundle: Option<Source>,
    pub roll_on: BTreeSet<Source>,
    pub variables: Option<Source>,
    /// A warning for each annotation that has no effect.
    pub mistakes: Vec<Finding>,
}

impl<'a> HookAnnotations<'a> {
    pub fn read(
        workload: Cursor<'a>,
        namespace: &str,
        has_replicas: bool,
    ) -> Result<Self, TooLarge> {
        let annotations = workload.get("metadata").get("annotations");
        let value =
            |key| annotations.get(key).text().map(str::trim).filter(|value| !value.is_empty());
        let list = |key| {
            value(key)
                .into_iter()
                .flat_map(|list| list.split(','))
                .map(str::trim)
                .filter(|item| !item.is_empty())
        };

        let mut mistakes = Vec::new();
        let mut mistake =
            |key, message: String| mistakes.push(Finding::warn(annotation_field(key), message));

        let replicas_by_topology = has_replicas && value(REPLICAS) == Some("topology");
        if value(REPLICAS).is_some() && !replicas_by_topology {
            mistake(
                REPLICAS,
                "has no effect; its one value is \"topology\", on a Deployment or StatefulSet"
                    .to_owned(),
            );
        }
        let ca_containers: BTreeSet<_> = list(INJECT_CA_BUNDLE).collect();
        match (value(CA_BUNDLE), ca_containers.is_empty()) {
            (Some(_), true) => mistake(
                CA_BUNDLE,
                format!("has no effect until {INJECT_CA_BUNDLE} names containers"),
            ),
            (None, false) => mistake(
                INJECT_CA_BUNDLE,
                format!("has no effect until {CA_BUNDLE} names a ConfigMap"),
            ),
            _ => {}
        }

        if list(ROLL_ON_CONFIG_MAPS).chain(list(ROLL_ON_SECRETS)).count() > MAX_SOURCES {
            return Err(TooLarge(format!(
                "a workload may roll on at most {MAX_SOURCES} ConfigMaps and Secrets"
            )));
        }
        let mut source = |key, kind, name: &str| {
            let valid = is_object_name(name);
            if !valid {
                mistake(key, format!("{name:?} is not the name of a {kind} in this namespace"));
            }
            valid.then(|| Source { kind, key: Key::new(namespace, name) })
        };
        let mut roll_on = BTreeSet::new();
        for (key, kind) in
            [(ROLL_ON_CONFIG_MAPS, SourceKind::ConfigMap), (ROLL_ON_SECRETS, SourceKind::Secret)]
        {
            roll_on.extend(list(key).filter_map(|name| source(key, kind, name)));
        }
        let mut config_map = |key| source(key, SourceKind::ConfigMap, value(key)?);
        let ca_bundle = config_map(CA_BUNDLE);
        let variables = config_map(VARIABLES);

        let proxy_containers = list(INJECT_PROXY).collect();
        Ok(Self {
            has_replicas,
            replicas_by_topology,
            proxy_containers,
            ca_bundle: if ca_containers.is_empty() { None } else { ca_bundle },
            ca_containers,
            roll_on,
            variables,
            mistakes,
        })
    }

    pub fn asks_the_same_as(&self, other: &HookAnnotations) -> bool {
        self.replicas_by_topology == other.replicas_by_topology
            && (&self.proxy_containers, &self.ca_containers)
                == (&other.proxy_containers, &other.ca_containers)
            && (&self.ca_bundle, &self.roll_on, &self.variables)
                == (&other.ca_bundle, &other.roll_on, &other.variables)
    }

    /// Every ConfigMap and Secret that the rendering depends on.
    pub fn sources(&self) -> BTreeSet<&Source> {
        self.roll_on.iter().chain(&self.ca_bundle).chain(&self.variables).collect()
    }
}
