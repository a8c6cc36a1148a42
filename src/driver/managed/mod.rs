//! ManagedDriver: a CSI driver that runs from its vendor's own manifests.

mod assets;
pub mod helm;
mod overrides;
pub mod package;
mod render;
pub mod status;
#[cfg(test)]
mod tests;
mod unset;

use std::collections::BTreeMap;

use kube::api::DynamicObject;
use kube::{CustomResource, CustomResourceExt};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

pub use self::assets::{Assets, assets, refuse_excess, refuse_repeats};
pub use self::overrides::{CLUSTER_CSI_DRIVERS, Settings};
pub use self::render::{Renderer, Surroundings};
use self::status::Status;
pub use self::unset::Unset;
use super::image;
use crate::config::cluster::LogLevel;
use crate::config::variables::is_variable_name;
use crate::driver::object::LiveExt;
use crate::model::finding::Finding;
use crate::model::json::{self, DecodeError, decode_value};
use crate::model::text::is_object_name;

/// Kubernetes' limit for a CSI driver's name, and for a label value.
const LONGEST_NAME: usize = 63;
/// Each is read on every pass, and may hold a MiB.
const MAX_CONFIG_MAPS: usize = 64;

/// How to run the driver.
#[derive(Clone, Debug, Default, CustomResource, Deserialize, Serialize, JsonSchema)]
#[kube(
    group = "plimsoll.dev",
    version = "v1alpha1",
    kind = "ManagedDriver",
    status = "Status",
    doc = "A CSI driver that Plimsoll installs, repairs and removes. It is named after the driver.",
    printcolumn = r#"{"name":"Available","type":"string","jsonPath":".status.conditions[?(@.type==\"Available\")].status"}"#,
    printcolumn = r#"{"name":"Progressing","type":"string","jsonPath":".status.conditions[?(@.type==\"Progressing\")].status"}"#,
    printcolumn = r#"{"name":"Degraded","type":"string","jsonPath":".status.conditions[?(@.type==\"Degraded\")].status"}"#,
    printcolumn = r#"{"name":"Blocked","type":"string","jsonPath":".status.conditions[?(@.type==\"RemovalBlocked\")].status"}"#,
    printcolumn = r#"{"name":"Age","type":"date","jsonPath":".metadata.creationTimestamp"}"#,
    printcolumn = r#"{"name":"Message","type":"string","priority":1,"jsonPath":".status.conditions[?(@.type==\"Degraded\")].message"}"#
)]
#[serde(rename_all = "camelCase")]
pub struct Spec {
    /// A ConfigMap in Plimsoll's namespace. Each of its keys is a file of manifests.
    pub assets_config_map: String,
    /// Further ConfigMaps, for assets that are too large for one.
    #[serde(default)]
    pub more_assets_config_maps: Vec<String>,
    /// The namespace of the assets that name none. By default, Plimsoll's own.
    pub driver_namespace: Option<String>,
    /// Staged upgrades the node plugins once the controllers have rolled out. AllAtOnce does not wait.
    #[serde(default)]
    pub upgrade_strategy: UpgradeStrategy,
    /// Values for `${NAME}` placeholders in the assets.
    #[serde(default)]
    pub variables: BTreeMap<String, String>,
    /// Managed installs and repairs the driver, Unmanaged leaves it as it is, and Removed removes it.
    #[serde(default)]
    pub management_state: State,
    /// The same choice, for the driver's storage classes alone.
    #[serde(default)]
    pub storage_class_state: State,
    /// Sets `${LOG_LEVEL}`. By default, the level in Plimsoll's configuration.
    pub log_level: Option<LogLevel>,
    /// Hooks for every workload in the assets.
    #[serde(default)]
    pub hooks: Hooks,
    /// Merged into the parameters of each storage class.
    #[serde(default)]
    pub storage_class_parameters: BTreeMap<String, String>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, Serialize, JsonSchema)]
#[schemars(extend("enum" = ["", "Managed", "Unmanaged", "Removed"]))]
pub enum State {
    #[default]
    // `Force` is OpenShift's, and means managed even during an upgrade.
    #[serde(alias = "", alias = "Force")]
    Managed,
    Unmanaged,
    Removed,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, Serialize, JsonSchema)]
pub enum UpgradeStrategy {
    #[default]
    Staged,
    AllAtOnce,
}

/// ConfigMaps and Secrets, each in the namespace of the workload.
#[derive(Clone, Debug, Default, Deserialize, Serialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Hooks {
    /// The ConfigMap to mount in the containers that `config.openshift.io/inject-proxy-cabundle` names.
    pub ca_bundle: String,
    /// Secrets whose change restarts the pods.
    pub roll_on_secrets: Vec<String>,
    /// ConfigMaps whose change restarts the pods.
    pub roll_on_config_maps: Vec<String>,
}

/// The CustomResourceDefinition.
pub fn crd() -> Value {
    let mut crd = json!(ManagedDriver::crd());
    // In the schema too, because a longer name could not label the driver's objects.
    let name = json!({"type": "string", "maxLength": LONGEST_NAME});
    if let Some(schema) = crd.pointer_mut("/spec/versions/0/schema/openAPIV3Schema") {
        json::set(
            schema,
            "/properties",
            "metadata",
            json!({"type": "object", "properties": {"name": name}}),
        );
    }
    crd
}

impl Spec {
    /// The names of all the ConfigMaps of assets.
    pub fn config_maps(&self) -> impl Iterator<Item = &String> {
        [&self.assets_config_map].into_iter().chain(&self.more_assets_config_maps)
    }
}

impl ManagedDriver {
    /// Reads the name and the spec. The status is Plimsoll's own, and must not get in the way.
    pub fn read(resource: &DynamicObject) -> Result<Self, DecodeError> {
        #[derive(Deserialize)]
        struct SpecOnly {
            spec: Spec,
        }
        let SpecOnly { spec } = decode_value(&resource.data)?;
        Ok(Self::new(&resource.id().name, spec))
    }

    /// Everything that is wrong with the resource itself. Images must come from the `allowed` registries.
    pub fn check(&self, allowed: &[String]) -> Vec<Finding> {
        let Spec {
            assets_config_map,
            more_assets_config_maps,
            driver_namespace,
            variables,
            hooks,
            ..
        } = &self.spec;
        let mut findings = Vec::new();
        if self.metadata.name.as_ref().is_some_and(|name| name.len() > LONGEST_NAME) {
            findings.push(Finding::deny(
                "metadata.name",
                format!("a CSI driver's name has at most {LONGEST_NAME} characters"),
            ));
        }

        if more_assets_config_maps.len() >= MAX_CONFIG_MAPS {
            findings.push(Finding::deny(
                "spec.moreAssetsConfigMaps",
                format!("a driver has at most {MAX_CONFIG_MAPS} ConfigMaps of assets"),
            ));
        }

        let references = [("spec.assetsConfigMap", assets_config_map)]
            .into_iter()
            .chain(more_assets_config_maps.iter().map(|name| ("spec.moreAssetsConfigMaps", name)))
            .chain(driver_namespace.iter().map(|name| ("spec.driverNamespace", name)))
            .chain(
                (!hooks.ca_bundle.is_empty()).then_some(("spec.hooks.caBundle", &hooks.ca_bundle)),
            )
            .chain(hooks.roll_on_secrets.iter().map(|name| ("spec.hooks.rollOnSecrets", name)))
            .chain(
                hooks.roll_on_config_maps.iter().map(|name| ("spec.hooks.rollOnConfigMaps", name)),
            );
        for (field, name) in references.filter(|(_, name)| !is_object_name(name)) {
            findings.push(Finding::deny(
                field,
                format!("{name:?} is not an object's name; give the name without a namespace"),
            ));
        }

        for (name, value) in variables {
            let field = format!("spec.variables[{name}]");
            if !is_variable_name(name) {
                findings.push(Finding::deny(
                    field,
                    "a variable's name holds only letters, digits and underscores",
                ));
            } else if name.ends_with("_IMAGE") {
                findings.extend(
                    image::fault(value, allowed)
                        .map(|fault| Finding::deny(field, format!("the image {fault}"))),
                );
            }
        }
        findings
    }
}
