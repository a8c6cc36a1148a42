//! Schemas for when there is no API server to ask.

use k8s_openapi::api::admissionregistration::v1 as admission;
use k8s_openapi::api::{apps, batch, core, networking, policy, rbac, scheduling, storage};
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use schemars::{JsonSchema, SchemaGenerator};
use serde::Deserialize;
use serde_json::Value;

use super::{Kind, Schemas};

/// The kinds of Kubernetes that drivers ship.
const KINDS: &[fn(&mut Collector)] = &[
    Collector::add::<admission::MutatingWebhookConfiguration>,
    Collector::add::<admission::ValidatingWebhookConfiguration>,
    Collector::add::<apps::v1::DaemonSet>,
    Collector::add::<apps::v1::Deployment>,
    Collector::add::<apps::v1::StatefulSet>,
    Collector::add::<batch::v1::CronJob>,
    Collector::add::<batch::v1::Job>,
    Collector::add::<core::v1::ConfigMap>,
    Collector::add::<core::v1::Namespace>,
    Collector::add::<core::v1::PersistentVolume>,
    Collector::add::<core::v1::PersistentVolumeClaim>,
    Collector::add::<core::v1::Pod>,
    Collector::add::<core::v1::Secret>,
    Collector::add::<core::v1::Service>,
    Collector::add::<core::v1::ServiceAccount>,
    Collector::add::<CustomResourceDefinition>,
    Collector::add::<networking::v1::NetworkPolicy>,
    Collector::add::<policy::v1::PodDisruptionBudget>,
    Collector::add::<rbac::v1::ClusterRole>,
    Collector::add::<rbac::v1::ClusterRoleBinding>,
    Collector::add::<rbac::v1::Role>,
    Collector::add::<rbac::v1::RoleBinding>,
    Collector::add::<scheduling::v1::PriorityClass>,
    Collector::add::<storage::v1::CSIDriver>,
    Collector::add::<storage::v1::StorageClass>,
];

struct Collector {
    api_version: String,
    generator: SchemaGenerator,
    /// Each kind that was added, after the name of its schema.
    kinds: Vec<(String, &'static str)>,
}

impl Collector {
    fn add<T: k8s_openapi::Resource + JsonSchema>(&mut self) {
        if T::API_VERSION == self.api_version {
            self.generator.subschema_for::<T>();
            self.kinds.push((T::schema_name().into_owned(), T::KIND));
        }
    }
}

/// The schemas of an API version in the newest Kubernetes that Plimsoll is built for.
pub fn built_in(api_version: &str) -> serde_json::Result<Schemas> {
    let mut collector = Collector {
        api_version: api_version.to_owned(),
        generator: SchemaGenerator::default(),
        kinds: Vec::new(),
    };
    for add in KINDS {
        add(&mut collector);
    }
    let mut schemas =
        Schemas::deserialize(Value::Object(collector.generator.take_definitions(false)))?;
    for (name, kind) in collector.kinds {
        if let Some(schema) = schemas.0.get_mut(&name) {
            schema.kinds.push(Kind { kind: kind.to_owned() });
        }
    }
    Ok(schemas)
}
