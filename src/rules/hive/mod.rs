//! Rules for Hive's ClusterDeployments and pools, and what they refer to.

mod changes;
pub mod cluster_deployment;
pub mod duplicate_cluster;
pub mod install_config;
pub mod machine_pool;
pub mod release_signature;
#[cfg(test)]
mod tests;

use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::hive::api::{self, ClusterDeployment};
use crate::model::json::DecodeError;
use crate::rules::{Context, Halt, Operation};

/// An object under review.
struct Reviewed<View = ClusterDeployment> {
    view: View,
    /// As written, with the fields that the view leaves out, for telling what an update changes.
    spec: Value,
}

impl<View: DeserializeOwned> Reviewed<View> {
    fn sent(context: &Context) -> Result<Self, Halt> {
        Ok(Self::read(context.object()?)?)
    }

    /// The stored and the sent version, unless the request is a deletion.
    fn written(context: &Context) -> Result<Option<(Option<Self>, Self)>, Halt> {
        if context.request.operation == Operation::Delete {
            return Ok(None);
        }
        Ok(Some((Self::stored(context)?, Self::sent(context)?)))
    }

    fn stored(context: &Context) -> Result<Option<Self>, Halt> {
        Ok(context.old_object()?.map(Self::read).transpose()?)
    }

    fn read(mut object: Value) -> Result<Self, DecodeError> {
        // No rule reads the status, so nothing in it should keep them from deciding.
        if let Some(status) = object.get_mut("status") {
            status.take();
        }
        Ok(Self {
            view: api::read(&object)?,
            spec: object.get_mut("spec").map(Value::take).unwrap_or_default(),
        })
    }
}

impl Reviewed {
    /// Whether Hive is still to run OpenShift's installer for it.
    fn awaits_provisioning(&self) -> bool {
        !self.view.spec.installed && self.view.spec.provisioning.is_some()
    }
}
