//! Talking to the API server in raw JSON.

use kube::api::{Api, ApiResource, DynamicObject, GetParams};
use kube::core::{Request, Status};
use kube::{Client, Error, Resource as _};
use serde::de::Error as _;
use serde::{Deserialize, Deserializer};
use serde_json::value::RawValue;

use crate::driver::refusal;
use crate::model::Key;
use crate::model::redaction::without_token;
use crate::model::resource::Resource;

/// Plimsoll's name in `managedFields`.
pub const FIELD_MANAGER: &str = "plimsoll";

/// An object whose body is left unparsed, so that a malformed one cannot fail the list it is in.
#[derive(Clone)]
pub struct Raw {
    pub key: Key,
    pub version: String,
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
pub fn dynamic(client: &Client, resource: &Resource, namespace: &str) -> Api<DynamicObject> {
    match namespace {
        "" => Api::all_with(client.clone(), &api_resource(resource)),
        _ => Api::namespaced_with(client.clone(), namespace, &api_resource(resource)),
    }
}

/// Builds requests for the resource in one namespace, or with an empty one across the cluster.
pub fn requests(resource: &ApiResource, namespace: &str) -> Request {
    Request::new(DynamicObject::url_path(resource, (!namespace.is_empty()).then_some(namespace)))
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

/// A failed write, without the values that the API server may have quoted.
pub fn without_values(error: Error) -> Error {
    let Error::Api(status) = error else { return error };
    let told = Status::failure(&refusal::without_values(&status), &status.reason);
    Error::Api(told.with_code(status.code).boxed())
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
    let request =
        requests(&api_resource(resource), &key.namespace).get(&key.name, &GetParams::default());
    unless_not_found(client.request(request.map_err(Error::BuildRequest)?).await)
}

impl<'de> Deserialize<'de> for Raw {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        #[derive(Deserialize)]
        struct Head {
            metadata: Identity,
        }
        #[derive(Default, Deserialize)]
        #[serde(default, rename_all = "camelCase")]
        struct Identity {
            name: String,
            namespace: String,
            resource_version: String,
        }

        let json = Box::<RawValue>::deserialize(deserializer)?;
        let head: Head = serde_json::from_str(json.get()).map_err(D::Error::custom)?;
        let Identity { name, namespace, resource_version } = head.metadata;
        Ok(Self { key: Key { namespace, name }, version: resource_version, json })
    }
}

/// The body may be a Secret's.
impl std::fmt::Debug for Raw {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        std::fmt::Display::fmt(&self.key, f)
    }
}
