//! Lists and watches some objects of one resource, in memory that follows bytes and not counts.

use futures::stream::{self, BoxStream, Stream};
use futures::{AsyncReadExt, StreamExt};
use kube::api::{ApiResource, ListParams, ObjectList, WatchEvent, WatchParams};
use kube::core::Request;
use kube::{Client, Error};

use super::api::{self, Raw, unless_not_found};
use crate::model::Selection;

const MOST_OBJECTS: u32 = 500;
/// A list can be limited only by count, and any tenant can make objects of a megabyte. So a page
/// that runs past this is abandoned, and asked for again with fewer objects.
const MOST_BYTES: usize = 8 << 20;

#[derive(Clone)]
pub struct Collection {
    client: Client,
    request: Request,
    field_selector: Option<String>,
    label_selector: Option<String>,
    metadata_only: bool,
}

impl Collection {
    pub fn new(client: &Client, resource: &ApiResource, selection: &Selection) -> Self {
        Self {
            client: client.clone(),
            request: api::requests(resource, &selection.namespace),
            field_selector: selection.field_selector(),
            label_selector: selection.label.map(str::to_owned),
            metadata_only: false,
        }
    }

    pub fn metadata_only(self) -> Self {
        Self { metadata_only: true, ..self }
    }

    pub fn url(&self) -> &str {
        &self.request.url_path
    }

    /// A kind that is not installed has no page, not even an empty one.
    pub fn pages(self) -> impl Stream<Item = Result<ObjectList<Raw>, Error>> {
        let first = ListParams {
            field_selector: self.field_selector.clone(),
            label_selector: self.label_selector.clone(),
            ..ListParams::default().limit(MOST_OBJECTS)
        };
        stream::try_unfold((self, Some(first)), |(this, params)| async move {
            let Some(mut params) = params else { return Ok(None) };
            let Some(page) = unless_not_found(this.page(&mut params).await)? else {
                return Ok(None);
            };
            let token = page.metadata.continue_.as_deref().filter(|token| !token.is_empty());
            let next = token.map(|token| params.continue_token(token));
            Ok(Some((page, (this, next))))
        })
    }

    /// Leaves in `params` the limit that suits objects like these.
    async fn page(&self, params: &mut ListParams) -> Result<ObjectList<Raw>, Error> {
        let build = if self.metadata_only { Request::list_metadata } else { Request::list };
        loop {
            let limit = params.limit.unwrap_or(MOST_OBJECTS);
            let request = build(&self.request, params).map_err(Error::BuildRequest)?;
            // One object is as large as the API server lets it be.
            let most = if limit == 1 { u64::MAX } else { MOST_BYTES as u64 };
            let (mut reader, mut body) =
                (self.client.request_stream(request).await?.take(most), Vec::new());
            reader.read_to_end(&mut body).await.map_err(Error::ReadEvents)?;
            if reader.limit() == 0 {
                params.limit = Some(limit.div_ceil(16));
                continue;
            }
            let page: ObjectList<Raw> = serde_json::from_slice(&body).map_err(Error::SerdeError)?;
            let fitting = page.items.len() * (MOST_BYTES / 2) / body.len();
            params.limit = Some(u32::try_from(fitting).unwrap_or(u32::MAX).clamp(1, MOST_OBJECTS));
            return Ok(page);
        }
    }

    /// What changes after `version`, until the API server ends the watch after `seconds`.
    pub async fn watch(
        &self,
        version: &str,
        seconds: u32,
    ) -> Result<BoxStream<'static, Result<WatchEvent<Raw>, Error>>, Error> {
        let params = WatchParams {
            field_selector: self.field_selector.clone(),
            label_selector: self.label_selector.clone(),
            ..WatchParams::default().timeout(seconds)
        };
        let build = if self.metadata_only { Request::watch_metadata } else { Request::watch };
        let request = build(&self.request, &params, version).map_err(Error::BuildRequest)?;
        Ok(self.client.request_events(request).await?.boxed())
    }
}

#[cfg(test)]
mod tests {
    use futures::TryStreamExt;
    use serde_json::json;

    use super::*;
    use crate::cluster::api::api_resource;
    use crate::cluster::testing::{self, Reply};
    use crate::model::resource::PODS;

    /// The names that were listed, and the bytes of each page that was kept.
    async fn list(sizes: Vec<usize>) -> (Vec<String>, Vec<usize>) {
        let (client, _) = testing::client(move |call| {
            let number = |name| call.parameter(name).map_or(0, |text| text.parse().unwrap());
            let (from, to) = (number("continue"), number("continue") + number("limit"));
            let pod = |(index, size): (usize, &usize)| json!({"metadata": {"name": index.to_string()}, "spec": "x".repeat(*size)});
            let items: Vec<_> = sizes.iter().enumerate().take(to).skip(from).map(pod).collect();
            let token = (to < sizes.len()).then(|| to.to_string());
            Reply::Object(json!({"metadata": {"continue": token}, "items": items}))
        });
        let pods = Collection::new(&client, &api_resource(PODS), &Selection::default());
        let pages: Vec<_> = pods.pages().try_collect().await.unwrap();
        let bytes = |page: &ObjectList<Raw>| page.iter().map(|pod| pod.json.get().len()).sum();
        (
            pages.iter().flatten().map(|pod| pod.key.name.clone()).collect(),
            pages.iter().map(bytes).collect(),
        )
    }

    #[tokio::test]
    async fn small_objects_come_in_full_pages() {
        let (names, pages) = list(vec![10; 1200]).await;
        assert_eq!((names.len(), pages.len()), (1200, 3));
    }

    #[tokio::test]
    async fn large_objects_amid_small_ones_come_in_bounded_pages_and_none_is_lost() {
        let (names, pages) = list([vec![10; 600], vec![1 << 20; 10], vec![10; 600]].concat()).await;
        assert_eq!(names, (0..1210).map(|index| index.to_string()).collect::<Vec<_>>());
        assert!(pages.iter().all(|bytes| *bytes < MOST_BYTES), "{pages:?}");
        assert!(pages.len() < 40, "pages grow again: {pages:?}");
    }
}
