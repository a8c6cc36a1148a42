//! `/scheduler/filter`: kube-scheduler's extender protocol.
//!
//! The scheduler's Go types have no JSON tags, so their fields arrive capitalised.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::time::Duration;

use axum::extract::Request;
use axum::response::{IntoResponse, Response};
use http::StatusCode;
use http::header::CONTENT_TYPE;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use tokio::time::Instant;

use super::Refusal;
use super::review::Reviewer;
use crate::model::meta::{MetaOnly, null_as_default};
use crate::model::resource::PODS;
use crate::model::{Key, json};
use crate::rules;
use crate::rules::capacity::nodes_without_room;
use crate::rules::table::EXTENDER;
use crate::trace::Span;

/// The scheduler places one pod at a time, so every other pod waits for this answer.
const TIME_TO_ANSWER: Duration = Duration::from_secs(2);

/// `ExtenderArgs`. It has names under `nodeCacheCapable`, and whole Nodes otherwise.
#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Arguments<'a> {
    #[serde(borrow, alias = "pod")]
    pod: &'a RawValue,
    #[serde(borrow, alias = "nodes")]
    nodes: Option<NodeList<'a>>,
    #[serde(borrow, alias = "nodenames", alias = "nodeNames")]
    node_names: Option<Vec<Cow<'a, str>>>,
}

#[derive(Deserialize, Serialize)]
struct NodeList<'a> {
    #[serde(borrow, default, deserialize_with = "null_as_default")]
    items: Vec<&'a RawValue>,
}

/// `ExtenderFilterResult`.
#[derive(Serialize)]
#[serde(rename_all = "PascalCase")]
struct Filtered<'a> {
    nodes: Option<NodeList<'a>>,
    node_names: Option<Vec<Cow<'a, str>>>,
    /// Unresolvable, because evicting pods frees no disk: the scheduler must not preempt for it.
    failed_and_unresolvable_nodes: BTreeMap<String, String>,
}

impl Reviewer {
    pub async fn filter_nodes(&self, request: Request) -> Response {
        let span = self.tracer.serve("filter", request.headers());
        match self.filter(request, &span).await {
            Ok(body) => ([(CONTENT_TYPE, "application/json")], body).into_response(),
            Err(refusal) => self.refuse(refusal, &span),
        }
    }

    async fn filter(&self, request: Request, span: &Span) -> Result<Vec<u8>, Refusal> {
        let deadline = Instant::now() + TIME_TO_ANSWER;
        let body = self.budget.read_json(request).await?;
        let Arguments { pod, mut nodes, mut node_names } =
            serde_json::from_slice(&body.bytes).map_err(|error| unreadable(json::cause(&error)))?;
        let MetaOnly { metadata } = json::decode(pod).map_err(unreadable)?;
        let listed = nodes.iter().flat_map(|list| &list.items);
        let listed = listed
            .map(|node| Ok(json::decode::<MetaOnly>(node).map_err(unreadable)?.metadata.name));
        let listed: Vec<String> = listed.collect::<Result<_, Refusal>>()?;

        let by_name = node_names.iter().flatten().map(AsRef::as_ref);
        let candidates: Vec<&str> = listed.iter().map(String::as_str).chain(by_name).collect();
        let key = Key::new(metadata.namespace, metadata.name);
        let question = rules::Request::create(PODS, &key, pod);
        let mut evaluation = self.pipeline.begin(&question, deadline);
        evaluation.turn_to(&EXTENDER, span);
        let failed = evaluation.ask(|cx| nodes_without_room(cx, &candidates)).await;
        // Unknown is not full.
        let failed = failed.unwrap_or_else(|failure| {
            tracing::warn!(pod = %key, %failure, "the extender kept every node");
            self.pipeline.record_failure(&EXTENDER, &evaluation, &failure);
            BTreeMap::new()
        });

        if let Some(names) = &mut node_names {
            names.retain(|name| !failed.contains_key(name.as_ref()));
        }
        if let Some(NodeList { items }) = &mut nodes {
            let mut names = listed.iter();
            items.retain(|_| names.next().is_none_or(|name| !failed.contains_key(name)));
        }
        serde_json::to_vec(&Filtered { nodes, node_names, failed_and_unresolvable_nodes: failed })
            .map_err(|error| Refusal::new(StatusCode::INTERNAL_SERVER_ERROR, error.to_string()))
    }
}

fn unreadable(cause: impl std::fmt::Display) -> Refusal {
    Refusal::new(
        StatusCode::BAD_REQUEST,
        format!("the body is not the scheduler's ExtenderArgs: {cause}"),
    )
}
