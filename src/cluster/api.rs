//! Talking to the API server in raw JSON.

use std::borrow::Cow;

use futures::{Stream, stream};
use kube::api::{Api, ApiResource, DynamicObject, ListParams, ObjectList, ObjectMeta};
use kube::core::{DynamicResourceScope, Status};
use kube::{Client, Error};
use serde::de::Error as _;
use serde::{Deserialize, Deserializer};
use serde_json::value::RawValue;

use crate::model::redaction::without_token;
use crate::model::resource::Resource;
use crate::model::{Key, Selection};

/// Plimsoll's name in `managedFields`.
pub const FIELD_MANAGER: &str = "plimsoll";
const PAGE: u32 = 500;

/// An object whose body is left unparsed, so that a malformed one cannot fail the list it is in.
#[derive(Clone)]
pub struct Raw {
    /// Only the name, namespace and resourceVersion.
    meta: ObjectMeta,
    pub json: Box<RawValue>,
}

pub fn api_resource(resource: &Resource) -> ApiResource {
    ApiResource {
        group: resource.group.to_owned(),
        version: resource.version.to_owned(),
        api_version: resource.api_version(),
        kind: resource.kind.to_owned(),
        plural: resource.plural.to_owned(),
    }
}

/// The resource in one namespace, or with an empty namespace across the cluster.
pub fn api<K>(client: &Client, resource: &Resource, namespace: &str) -> Api<K>
where
    K: kube::Resource<DynamicType = ApiResource, Scope = DynamicResourceScope>,
{
    match namespace {
        "" => Api::all_with(client.clone(), &api_resource(resource)),
        _ => Api::namespaced_with(client.clone(), namespace, &api_resource(resource)),
    }
}

pub fn dynamic(client: &Client, resource: &Resource, namespace: &str) -> Api<DynamicObject> {
    api(client, resource, namespace)
}

/// The HTTP status, if the API server answered at all.
pub fn status(error: &Error) -> Option<u16> {
    match error {
        Error::Api(status) => Some(status.code),
        _ => None,
    }
}

/// Whether the API server answered, with a status that passes `test`, such as [`Status::is_conflict`].
pub fn answered(error: &Error, test: fn(&Status) -> bool) -> bool {
    matches!(error, Error::Api(status) if test(status))
}

/// Whether someone else wrote the object, or created it, since it was read.
pub fn lost_race(error: &Error) -> bool {
    answered(error, Status::is_conflict) || answered(error, Status::is_already_exists)
}

/// `None` if the object is absent, or its kind is not installed.
pub fn unless_not_found<T>(result: Result<T, Error>) -> Result<Option<T>, Error> {
    match result {
        Err(error) if answered(&error, Status::is_not_found) => Ok(None),
        result => result.map(Some),
    }
}

/// The cause in one line, without kube's dump of the whole Status.
pub fn explain(error: &Error) -> String {
    match error {
        Error::Api(status) => without_token(status.message.trim()),
        other => {
            let causes = std::iter::successors(Some(other as &dyn std::error::Error), |error| {
                error.source()
            });
            format!("the API server cannot be reached: {}", causes.last().unwrap_or(other))
        }
    }
}

/// The chain of causes, cut at the API server's own words.
pub fn describe(error: &anyhow::Error) -> String {
    let mut causes = Vec::new();
    for cause in error.chain() {
        if let Some(error) = cause.downcast_ref::<Error>() {
            causes.push(explain(error));
            break;
        }
        causes.push(cause.to_string());
    }
    causes.join(": ")
}

/// `None` if the object is absent, or its kind is not installed.
pub async fn get(client: &Client, resource: &Resource, key: &Key) -> Result<Option<Raw>, Error> {
    unless_not_found(api(client, resource, &key.namespace).get(&key.name).await)
}

/// A list, one page at a time. A kind that is not installed has no page, not even an empty one.
pub fn pages(
    client: &Client,
    resource: &Resource,
    selection: &Selection,
) -> impl Stream<Item = Result<ObjectList<Raw>, Error>> + use<> {
    let api = api::<Raw>(client, resource, &selection.namespace);
    let first = ListParams {
        field_selector: selection.field_selector(),
        label_selector: selection.label.map(str::to_owned),
        ..ListParams::default()
    };
    stream::try_unfold((api, Some(first.limit(PAGE))), |(api, params)| async move {
        let Some(params) = params else { return Ok(None) };
        let page = match api.list(&params).await {
            Err(error) if status(&error) == Some(404) => return Ok(None),
            page => page?,
        };
        let token = page.metadata.continue_.as_deref().filter(|token| !token.is_empty());
        let next = token.map(|token| params.continue_token(token));
        Ok(Some((page, (api, next))))
    })
}

impl Raw {
    pub fn key(&self) -> Key {
        Key::of(&self.meta)
    }
}

impl<'de> Deserialize<'de> for Raw {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        #[derive(Deserialize)]
        struct Head {
            metadata: Identity,
        }
        #[derive(Deserialize)]
        #[serde(rename_all = "camelCase")]
        struct Identity {
            name: Option<String>,
            namespace: Option<String>,
            resource_version: Option<String>,
        }

        let json = Box::<RawValue>::deserialize(deserializer)?;
        let head: Head = serde_json::from_str(json.get()).map_err(D::Error::custom)?;
        let Identity { name, namespace, resource_version } = head.metadata;
        Ok(Self {
            meta: ObjectMeta { name, namespace, resource_version, ..ObjectMeta::default() },
            json,
        })
    }
}

/// The body may be a Secret's.
impl std::fmt::Debug for Raw {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_tuple("Raw").field(&self.key()).finish()
    }
}

impl kube::Resource for Raw {
    type DynamicType = ApiResource;
    type Scope = DynamicResourceScope;

    fn kind(resource: &ApiResource) -> Cow<'_, str> {
        DynamicObject::kind(resource)
    }

    fn group(resource: &ApiResource) -> Cow<'_, str> {
        DynamicObject::group(resource)
    }

    fn version(resource: &ApiResource) -> Cow<'_, str> {
        DynamicObject::version(resource)
    }

    fn plural(resource: &ApiResource) -> Cow<'_, str> {
        DynamicObject::plural(resource)
    }

    fn meta(&self) -> &ObjectMeta {
        &self.meta
    }

    fn meta_mut(&mut self) -> &mut ObjectMeta {
        &mut self.meta
    }
}
