//! Reads and writes objects of any kind, given only their address.
//!
//! Where a kind is served is asked of the API server's discovery, and remembered. Its CRD may then
//! be deleted, or come back with another plural or scope. A request that finds nothing served at
//! its path therefore asks again before it calls the object absent.

use std::collections::HashMap;
use std::time::Duration;

use kube::api::{
    ApiResource, DeleteParams, DynamicObject, GetParams, ListParams, Patch, PatchParams, PostParams,
};
use kube::core::response::reason;
use kube::core::{GroupVersionKind, Request, Status, request};
use kube::discovery::{Scope, pinned_kind};
use kube::error::DiscoveryError;
use kube::{Client, Error, Result};
use parking_lot::Mutex;
use serde::Deserialize;
use serde::de::{DeserializeOwned, IgnoredAny};
use serde_json::value::RawValue;
use serde_json::{Value, json};
use tokio::time::Instant;

use super::api::{self, FIELD_MANAGER};
use crate::model::ObjectId;

/// How long discovery is believed, for the change that no request reveals: another kind has taken
/// the old plural.
const DISCOVERY_TTL: Duration = Duration::from_mins(10);

pub struct Gateway {
    client: Client,
    discovered: Mutex<HashMap<GroupVersionKind, (Served, Instant)>>,
}

/// A kind that the API server has.
#[derive(Clone)]
pub struct Served {
    pub resource: ApiResource,
    pub namespaced: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Effect {
    Real,
    DryRun,
}

impl Gateway {
    pub fn new(client: Client) -> Self {
        Self { client, discovered: Mutex::default() }
    }

    /// `None` if the object's kind is not installed. That answer is not remembered.
    pub async fn discover(&self, id: &ObjectId) -> Result<Option<Served>> {
        let kind = id.gvk();
        if let Some((served, since)) = self.discovered.lock().get(&kind)
            && since.elapsed() < DISCOVERY_TTL
        {
            return Ok(Some(served.clone()));
        }
        let found = match pinned_kind(&self.client, &kind).await {
            Err(Error::Discovery(DiscoveryError::MissingKind(_))) => None,
            found => api::unless_not_found(found)?,
        };
        let Some((resource, capabilities)) = found else { return Ok(None) };
        let served = Served { resource, namespaced: capabilities.scope == Scope::Namespaced };
        self.discovered.lock().insert(kind, (served.clone(), Instant::now()));
        Ok(Some(served))
    }

    /// The resource that could hold `id`. One that Plimsoll knows need not be installed.
    pub async fn resource(&self, id: &ObjectId) -> Result<Option<ApiResource>> {
        if let Some(known) = id.resource() {
            return Ok(Some(api::api_resource(known)));
        }
        let fits = |served: &Served| served.namespaced != id.namespace.is_empty();
        // No request would be sent that could show the remembered scope to be wrong.
        if self.discovered.lock().get(&id.gvk()).is_some_and(|(served, _)| !fits(served)) {
            self.forget(id);
        }
        Ok(self.discover(id).await?.filter(fits).map(|served| served.resource))
    }

    /// The served kind that differs from the object's only in case, if any.
    pub async fn kind_in_other_case(&self, id: &ObjectId) -> Result<Option<String>> {
        let served =
            api::unless_not_found(self.client.list_api_group_resources(&id.api_version).await)?;
        let mut kinds = served.into_iter().flat_map(|list| list.resources).map(|entry| entry.kind);
        Ok(kinds.find(|kind| *kind != id.kind && kind.eq_ignore_ascii_case(&id.kind)))
    }

    /// `None` if the object is absent, or its kind is not installed.
    pub async fn get<T: DeserializeOwned>(&self, id: &ObjectId) -> Result<Option<T>> {
        api::unless_not_found(self.send(id, |at| at.get(&id.name, &GetParams::default())).await)
    }

    /// The objects of the kind and namespace of `id` that have these labels. It is not paged.
    pub async fn list(&self, id: &ObjectId, selector: &str) -> Result<Vec<Value>> {
        #[derive(Deserialize)]
        struct List {
            items: Vec<Value>,
        }
        let params = ListParams::default().labels(selector);
        self.send(id, |at| at.list(&params)).await.map(|List { items }| items)
    }

    pub async fn create(
        &self,
        id: &ObjectId,
        body: &Value,
        effect: Effect,
    ) -> Result<DynamicObject> {
        let field_manager = Some(FIELD_MANAGER.to_owned());
        let params = PostParams { field_manager, dry_run: effect == Effect::DryRun };
        self.send(id, |at| at.create(&params, body.to_string().into_bytes())).await
    }

    /// A forced server-side apply. Under a `manager` of its own, it leaves what the other writes set.
    pub async fn apply(
        &self,
        id: &ObjectId,
        manager: &str,
        body: &Value,
        effect: Effect,
    ) -> Result<DynamicObject> {
        let mut params = PatchParams::apply(manager).force();
        params.dry_run = effect == Effect::DryRun;
        self.send(id, |at| at.patch(&id.name, &params, &Patch::Apply(body))).await
    }

    pub async fn merge(&self, id: &ObjectId, patch: &Value) -> Result<DynamicObject> {
        self.send(id, |at| at.patch(&id.name, &merging(), &Patch::Merge(patch))).await
    }

    /// An empty patch, which goes through admission like any update. Webhooks see the `manager`.
    pub async fn nudge(&self, id: &ObjectId, manager: &str) -> Result<Box<RawValue>> {
        let params =
            PatchParams { field_manager: Some(manager.to_owned()), ..PatchParams::default() };
        self.send(id, |at| at.patch(&id.name, &params, &Patch::Merge(json!({})))).await
    }

    pub async fn merge_status(&self, id: &ObjectId, patch: &Value) -> Result<DynamicObject> {
        let patch = Patch::Merge(patch);
        self.send(id, |at| at.patch_subresource("status", &id.name, &merging(), &patch)).await
    }

    pub async fn delete(&self, id: &ObjectId, params: &DeleteParams) -> Result<()> {
        self.send(id, |at| at.delete(&id.name, params)).await.map(|IgnoredAny| ())
    }

    fn forget(&self, id: &ObjectId) {
        self.discovered.lock().remove(&id.gvk());
    }

    async fn send<T: DeserializeOwned>(
        &self,
        id: &ObjectId,
        build: impl Fn(Request) -> Result<http::Request<Vec<u8>>, request::Error>,
    ) -> Result<T> {
        let request = |resource: &ApiResource| {
            build(api::requests(resource, &id.namespace)).map_err(Error::BuildRequest)
        };
        let resource = self.resource(id).await?.ok_or_else(not_installed)?;
        let error = match self.client.request(request(&resource)?).await {
            Err(error) if api::answered(&error, is_unserved_path) => error,
            result => return result,
        };
        self.forget(id);
        match self.resource(id).await? {
            Some(moved) if moved != resource => self.client.request(request(&moved)?).await,
            _ => Err(error),
        }
    }
}

/// A resource that is served names the object that it did not find.
fn is_unserved_path(status: &Status) -> bool {
    status.is_not_found() && status.details.as_ref().is_none_or(|details| details.name.is_empty())
}

fn not_installed() -> Error {
    let status = Status::failure("its kind is not installed", reason::NOT_FOUND);
    Error::Api(status.with_code(http::StatusCode::NOT_FOUND.as_u16()).boxed())
}

fn merging() -> PatchParams {
    PatchParams { field_manager: Some(FIELD_MANAGER.to_owned()), ..PatchParams::default() }
}

#[cfg(test)]
mod tests {
    use std::convert::Infallible;
    use std::sync::Arc;

    use kube::client::Body;

    use super::*;

    const API: &str = "/apis/example.com/v1";

    /// An API server with at most one kind, Widget, and one object of it, `a`.
    struct Server {
        /// The plural, and whether it is namespaced.
        crd: Option<(&'static str, bool)>,
        discoveries: usize,
    }

    impl Server {
        fn answer(&mut self, path: &str) -> (u16, String) {
            let unserved = (404, "404 page not found".to_owned());
            let Some((plural, namespaced)) = self.crd else { return unserved };
            if path == API {
                self.discoveries += 1;
                let widget = json!({"name": plural, "kind": "Widget", "namespaced": namespaced});
                let list = json!({"groupVersion": "example.com/v1", "resources": [widget]});
                return (200, list.to_string());
            }
            let scope = if namespaced { "/namespaces/team" } else { "" };
            match path.strip_prefix(&format!("{API}{scope}/{plural}/")) {
                Some("a") => (200, json!({"metadata": {"name": "a"}}).to_string()),
                Some(name) => {
                    (404, json!({"reason": "NotFound", "details": {"name": name}}).to_string())
                }
                None => unserved,
            }
        }
    }

    /// A gateway that has discovered a namespaced Widget.
    async fn start() -> (Gateway, Arc<Mutex<Server>>) {
        let server = Arc::new(Mutex::new(Server { crd: Some(("widgets", true)), discoveries: 0 }));
        let shared = server.clone();
        let service = tower::service_fn(move |request: http::Request<Body>| {
            let (code, body) = shared.lock().answer(request.uri().path());
            let response =
                http::Response::builder().status(code).body(Body::from(body.into_bytes()));
            std::future::ready(Ok::<_, Infallible>(response.unwrap()))
        });
        let gateway = Gateway::new(Client::new(service, "default"));
        assert!(exists(&gateway, "team", "a").await);
        (gateway, server)
    }

    fn widget(namespace: &str, name: &str) -> ObjectId {
        ObjectId::new("example.com/v1", "Widget", namespace, name)
    }

    async fn exists(gateway: &Gateway, namespace: &str, name: &str) -> bool {
        gateway.get::<Value>(&widget(namespace, name)).await.unwrap().is_some()
    }

    #[tokio::test]
    async fn an_absent_object_costs_no_discovery() {
        let (gateway, server) = start().await;
        assert!(!exists(&gateway, "team", "b").await);
        assert_eq!(server.lock().discoveries, 1);
    }

    #[tokio::test]
    async fn reads_and_writes_follow_a_new_plural_at_once() {
        let (gateway, server) = start().await;
        server.lock().crd = Some(("gadgets", true));
        assert!(exists(&gateway, "team", "a").await);
        server.lock().crd = Some(("gizmos", true));
        gateway.merge(&widget("team", "a"), &json!({})).await.unwrap();
    }

    #[tokio::test]
    async fn a_read_reveals_that_a_kind_is_gone_and_its_return_is_noticed() {
        let (gateway, server) = start().await;
        server.lock().crd = None;
        assert!(!exists(&gateway, "team", "a").await);
        assert!(gateway.discover(&widget("team", "a")).await.unwrap().is_none());
        server.lock().crd = Some(("widgets", true));
        assert!(exists(&gateway, "team", "a").await);
    }

    #[tokio::test]
    async fn a_new_scope_is_followed_from_either_address() {
        let (gateway, server) = start().await;
        server.lock().crd = Some(("widgets", false));
        assert!(!exists(&gateway, "team", "a").await);
        assert!(!gateway.discover(&widget("team", "a")).await.unwrap().unwrap().namespaced);
        server.lock().crd = Some(("widgets", true));
        assert!(exists(&gateway, "team", "a").await);
    }
}
