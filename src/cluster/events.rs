//! Kubernetes Events.

use k8s_openapi::api::core::v1::ObjectReference;
use kube::Client;
use kube::runtime::events::{Event, EventType, Recorder, Reporter};

use super::{Cluster, api};
use crate::hooks::fnv1;
use crate::model::event::Notice;
use crate::model::redaction::without_token;
use crate::model::text::{clipped, printable};

/// The API server refuses a longer note.
const MAX_NOTE_BYTES: usize = 1024;

pub fn recorder(client: Client, replica: &str) -> Recorder {
    Recorder::new(
        client,
        Reporter { controller: "plimsoll".to_owned(), instance: Some(replica.to_owned()) },
    )
}

impl Cluster {
    /// Publishes in the background. An Event is a courtesy, so nothing waits for it or fails with it.
    pub fn publish(&self, notice: Notice) {
        let Some(recorder) = self.recorder.clone() else { return };
        let Notice { resource, key, uid, is_warning, reason, note } = notice;
        let note = clipped(&printable(&without_token(&note)), MAX_NOTE_BYTES).into_owned();
        tracing::info!(resource = %resource, object = %key, reason, note, "event");
        let event = Event {
            type_: if is_warning { EventType::Warning } else { EventType::Normal },
            reason: reason.to_owned(),
            // kube folds Events that differ only in their notes into the first, and loses the rest.
            action: format!("{reason}-{:08x}", fnv1(&note)),
            note: Some(note),
            secondary: None,
        };
        let regarding = ObjectReference {
            api_version: Some(resource.api_version()),
            kind: Some(resource.kind.to_owned()),
            name: Some(key.name),
            namespace: resource.namespaced.then_some(key.namespace),
            uid: Some(uid),
            ..ObjectReference::default()
        };
        tokio::spawn(async move {
            if let Err(error) = recorder.publish(&event, &regarding).await {
                tracing::warn!(reason, error = api::explain(&error), "cannot publish an Event");
            }
        });
    }
}
