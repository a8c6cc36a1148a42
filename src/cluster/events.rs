//! Kubernetes Events.

use k8s_openapi::api::core::v1::ObjectReference;
use kube::Client;
use kube::runtime::events::{self, EventType, Recorder, Reporter};

use super::{Cluster, api};
use crate::hooks::fnv1;
use crate::model::Key;
use crate::model::event::Event;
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
    pub fn publish(&self, regarding: ObjectReference, event: Event) {
        let Some(recorder) = self.recorder.clone() else { return };
        let Event { is_warning, reason, note } = event;
        let note = clipped(&printable(&without_token(&note)), MAX_NOTE_BYTES).into_owned();
        let object = Key::new(
            regarding.namespace.as_deref().unwrap_or_default(),
            regarding.name.as_deref().unwrap_or_default(),
        );
        tracing::info!(kind = regarding.kind, object = %object, reason, note, "event");
        let event = events::Event {
            type_: if is_warning { EventType::Warning } else { EventType::Normal },
            reason: reason.to_owned(),
            // kube folds Events that differ only in their notes into the first, and loses the rest.
            action: format!("{reason}-{:08x}", fnv1(&note)),
            note: Some(note),
            secondary: None,
        };
        tokio::spawn(async move {
            if let Err(error) = recorder.publish(&event, &regarding).await {
                tracing::warn!(reason, error = api::explain(&error), "cannot publish an Event");
            }
        });
    }
}
