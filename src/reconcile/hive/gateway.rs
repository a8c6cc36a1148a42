//! Carries the machine's queries and actions to the API server, as plain JSON.

use std::collections::HashMap;

use kube::api::{
    ApiResource, DeleteParams, DynamicObject, GetParams, ListParams, Patch, PatchParams,
    PostParams, Preconditions, PropagationPolicy,
};
use kube::core::{GroupVersionKind, Request};
use kube::discovery::{Scope, pinned_kind};
use kube::error::DiscoveryError;
use kube::{Client, Error, Resource};
use parking_lot::Mutex;
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::Value;

use crate::cluster::api::{self, FIELD_MANAGER};
use crate::hive::api::keys;
use crate::hive::machine::{Action, Verb};
use crate::model::ObjectId;

pub struct Gateway {
    client: Client,
    discovered: Mutex<HashMap<GroupVersionKind, ApiResource>>,
}

impl Gateway {
    pub fn new(client: Client) -> Self {
        Self { client, discovered: Mutex::default() }
    }

    /// `None` for a ClusterInstall kind that the API server does not serve in namespaces.
    pub async fn resource(&self, id: &ObjectId) -> Result<Option<ApiResource>, Error> {
        if let Some(resource) = id.resource() {
            return Ok(Some(api::api_resource(resource)));
        }
        let gvk = &id.gvk();
        if let Some(resource) = self.discovered.lock().get(gvk) {
            return Ok(Some(resource.clone()));
        }
        match pinned_kind(&self.client, gvk).await {
            Ok((resource, capabilities)) if capabilities.scope == Scope::Namespaced => {
                self.discovered.lock().insert(gvk.clone(), resource.clone());
                Ok(Some(resource))
            }
            Ok(_) | Err(Error::Discovery(DiscoveryError::MissingKind(_))) => Ok(None),
            Err(error) if api::status(&error) == Some(404) => Ok(None),
            Err(error) => Err(error),
        }
    }

    pub async fn get(&self, resource: &ApiResource, at: &ObjectId) -> Result<Vec<Value>, Error> {
        let request = request(resource, at).get(&at.name, &GetParams::default());
        match self.client.request(request.map_err(Error::BuildRequest)?).await {
            Err(error) if api::status(&error) == Some(404) => Ok(Vec::new()),
            object => Ok(vec![object?]),
        }
    }

    /// Not paged: a cluster has a handful of provisions.
    pub async fn labelled(
        &self,
        resource: &ApiResource,
        at: &ObjectId,
    ) -> Result<Vec<Value>, Error> {
        #[derive(Deserialize)]
        struct List {
            items: Vec<Value>,
        }
        let selector = format!("{}={}", keys::DEPLOYMENT_LABEL, at.name);
        let request = request(resource, at).list(&ListParams::default().labels(&selector));
        let list: List = self.client.request(request.map_err(Error::BuildRequest)?).await?;
        Ok(list.items)
    }

    pub async fn apply(&self, resource: &ApiResource, action: &Action) -> Result<(), Error> {
        let (request, name) = (request(resource, &action.target), &action.target.name);
        let field_manager = Some(FIELD_MANAGER.to_owned());
        let patching = PatchParams { field_manager: field_manager.clone(), ..Default::default() };
        let request = match &action.verb {
            Verb::Create(object) => {
                let creating = PostParams { field_manager, dry_run: false };
                request.create(&creating, object.to_string().into_bytes())
            }
            Verb::Patch(patch) => request.patch(name, &patching, &Patch::Merge(patch)),
            Verb::PatchStatus(patch) => {
                request.patch_subresource("status", name, &patching, &Patch::Merge(patch))
            }
            Verb::Delete { version, foreground } => {
                let deleting = DeleteParams {
                    // Never the default, which would leave a Job's pods behind.
                    propagation_policy: Some(if *foreground {
                        PropagationPolicy::Foreground
                    } else {
                        PropagationPolicy::Background
                    }),
                    preconditions: Some(Preconditions {
                        resource_version: version.clone(),
                        uid: None,
                    }),
                    ..DeleteParams::default()
                };
                request.delete(name, &deleting)
            }
        };
        let _: IgnoredAny = self.client.request(request.map_err(Error::BuildRequest)?).await?;
        Ok(())
    }
}

fn request(resource: &ApiResource, at: &ObjectId) -> Request {
    Request::new(DynamicObject::url_path(
        resource,
        Some(at.namespace.as_str()).filter(|namespace| !namespace.is_empty()),
    ))
}
