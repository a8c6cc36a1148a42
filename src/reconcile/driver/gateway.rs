//! Reads and writes objects of any kind, as plain JSON.

use std::collections::HashMap;

use kube::api::{
    ApiResource, DeleteParams, DynamicObject, GetParams, Patch, PatchParams, PostParams,
    Preconditions,
};
use kube::core::{GroupVersionKind, Request};
use kube::discovery::{Scope, pinned_kind};
use kube::error::DiscoveryError;
use kube::{Client, Error, Resource, ResourceExt};
use parking_lot::Mutex;
use serde_json::Value;

use crate::cluster::api::{self, FIELD_MANAGER};
use crate::driver::plan::fields;
use crate::model::ObjectId;

pub struct Gateway {
    client: Client,
    discovered: Mutex<HashMap<GroupVersionKind, Served>>,
}

/// A kind that the API server has.
#[derive(Clone)]
pub struct Served {
    pub resource: ApiResource,
    pub namespaced: bool,
}

/// One object's place in the API.
pub struct Target<'a> {
    gateway: &'a Gateway,
    id: &'a ObjectId,
    request: Request,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Effect {
    Real,
    DryRun,
}

/// Whether a write failed because its object has changed since it was read.
pub fn is_conflict(error: &anyhow::Error) -> bool {
    error.downcast_ref().and_then(api::status) == Some(409)
}

impl Gateway {
    pub fn new(client: Client) -> Self {
        Self { client, discovered: Mutex::default() }
    }

    /// `None` if the object's kind is not installed.
    pub async fn served(&self, id: &ObjectId) -> Result<Option<Served>, Error> {
        let kind = id.gvk();
        if let Some(served) = self.discovered.lock().get(&kind) {
            return Ok(Some(served.clone()));
        }
        match pinned_kind(&self.client, &kind).await {
            Ok((resource, capabilities)) => {
                let served =
                    Served { resource, namespaced: capabilities.scope == Scope::Namespaced };
                self.discovered.lock().insert(kind, served.clone());
                Ok(Some(served))
            }
            Err(Error::Discovery(DiscoveryError::MissingKind(_))) => Ok(None),
            Err(error) if api::status(&error) == Some(404) => Ok(None),
            Err(error) => Err(error),
        }
    }

    /// The served kind that differs from the object's only in case, if any.
    pub async fn kind_in_other_case(&self, id: &ObjectId) -> Result<Option<String>, Error> {
        let served = unless_gone(self.client.list_api_group_resources(&id.api_version).await)?;
        let mut kinds = served.into_iter().flat_map(|list| list.resources).map(|entry| entry.kind);
        Ok(kinds.find(|kind| *kind != id.kind && kind.eq_ignore_ascii_case(&id.kind)))
    }

    pub fn at<'a>(&'a self, resource: &ApiResource, id: &'a ObjectId) -> Target<'a> {
        let namespace = Some(id.namespace.as_str()).filter(|namespace| !namespace.is_empty());
        Target {
            gateway: self,
            id,
            request: Request::new(DynamicObject::url_path(resource, namespace)),
        }
    }
}

impl Target<'_> {
    pub async fn get(&self) -> Result<Option<DynamicObject>, Error> {
        unless_gone(self.send(self.request.get(&self.id.name, &GetParams::default())).await)
    }

    /// A forced server-side apply.
    pub async fn apply(&self, body: &Value, effect: Effect) -> Result<DynamicObject, Error> {
        let mut params = PatchParams::apply(fields::MANAGER).force();
        params.dry_run = effect == Effect::DryRun;
        self.send(self.request.patch(&self.id.name, &params, &Patch::Apply(body))).await
    }

    /// Under another field manager than [`apply`](Self::apply), so that what `body` has beyond the
    /// manifest outlasts the next apply.
    pub async fn create(&self, body: &Value, effect: Effect) -> Result<DynamicObject, Error> {
        let field_manager = Some(FIELD_MANAGER.to_owned());
        let params = PostParams { field_manager, dry_run: effect == Effect::DryRun };
        self.send(self.request.create(&params, body.to_string().into_bytes())).await
    }

    pub async fn merge(&self, patch: &Value) -> Result<DynamicObject, Error> {
        self.send(self.request.patch(&self.id.name, &merging(), &Patch::Merge(patch))).await
    }

    pub async fn merge_status(&self, patch: &Value) -> Result<DynamicObject, Error> {
        let patch = Patch::Merge(patch);
        self.send(self.request.patch_subresource("status", &self.id.name, &merging(), &patch)).await
    }

    /// Deletes the object if it still is `live`. Already gone counts as done.
    pub async fn delete(&self, live: &DynamicObject) -> Result<(), Error> {
        // A workload's version moves with each of its pods.
        let resource_version =
            if self.id.part().is_workload() { None } else { live.resource_version() };
        let preconditions = Preconditions { uid: live.uid(), resource_version };
        let params = DeleteParams::background().preconditions(preconditions);
        unless_gone(self.send(self.request.delete(&self.id.name, &params)).await).map(drop)
    }

    async fn send(
        &self,
        request: Result<http::Request<Vec<u8>>, kube::core::request::Error>,
    ) -> Result<DynamicObject, Error> {
        let request = request.map_err(Error::BuildRequest)?;
        let is_write = request.method() != http::Method::GET;
        let result = self.gateway.client.request(request).await;
        // The kind's CRD may have been deleted.
        if is_write && result.as_ref().err().and_then(api::status) == Some(404) {
            self.gateway.discovered.lock().remove(&self.id.gvk());
        }
        result
    }
}

fn merging() -> PatchParams {
    PatchParams { field_manager: Some(FIELD_MANAGER.to_owned()), ..PatchParams::default() }
}

fn unless_gone<T>(result: Result<T, Error>) -> Result<Option<T>, Error> {
    match result {
        Err(error) if api::status(&error) == Some(404) => Ok(None),
        result => result.map(Some),
    }
}
