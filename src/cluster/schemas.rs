//! The API server's own account of the fields that each kind has.

use std::collections::HashMap;
use std::sync::Arc;

use anyhow::Context;
use kube::{Client, Error};
use parking_lot::Mutex;
use serde::Deserialize;
use serde::de::DeserializeOwned;

use super::Cluster;
use crate::driver::schema::{Schemas, built_in};

const OPEN_API: &str = "/openapi/v3";

/// The schemas that have been read, by API version.
pub type SchemaCache = Mutex<HashMap<String, (Published, Arc<Schemas>)>>;

#[derive(Deserialize)]
struct Index {
    paths: HashMap<String, Published>,
}

#[derive(Clone, PartialEq, Eq, Deserialize)]
pub struct Published {
    /// It ends with a hash of the document.
    #[serde(rename = "serverRelativeURL")]
    url: String,
}

#[derive(Deserialize)]
struct Document {
    #[serde(default)]
    components: Components,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Components {
    schemas: Schemas,
}

impl Cluster {
    /// The schemas of those of `api_versions` that are served. A document runs to megabytes, so it is
    /// read again only when its hash changes.
    pub async fn schemas(
        &self,
        api_versions: impl IntoIterator<Item = String>,
    ) -> anyhow::Result<HashMap<String, Arc<Schemas>>> {
        let mut found = HashMap::new();
        let Some(client) = &self.client else {
            for api_version in api_versions {
                let schemas = Arc::new(built_in(&api_version)?);
                found.insert(api_version, schemas);
            }
            return Ok(found);
        };
        let index: Index = get(client, OPEN_API).await?;
        for api_version in api_versions {
            let root = if api_version.contains('/') { "apis" } else { "api" };
            let path = format!("{root}/{api_version}");
            let Some(published) = index.paths.get(&path) else { continue };
            let cached = self.schemas.lock().get(&api_version).cloned();
            let schemas = match cached {
                Some((read, schemas)) if read == *published => schemas,
                _ => {
                    // With the hash, a document that has changed since would be a redirect.
                    let document: Document = get(client, &format!("{OPEN_API}/{path}")).await?;
                    Arc::new(document.components.schemas)
                }
            };
            self.schemas.lock().insert(api_version.clone(), (published.clone(), schemas.clone()));
            found.insert(api_version, schemas);
        }
        Ok(found)
    }
}

async fn get<T: DeserializeOwned>(client: &Client, path: &str) -> anyhow::Result<T> {
    let request = http::Request::get(path).header(http::header::ACCEPT, "application/json");
    let request = request.body(Vec::new()).map_err(Error::HttpError)?;
    client.request(request).await.with_context(|| format!("cannot read {path}"))
}
