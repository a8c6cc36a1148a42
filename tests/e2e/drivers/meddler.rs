//! Somebody else's mutating webhook. It gives each Deployment a toleration and its first image a
//! mirror, and each StorageClass a parameter.

use axum::routing::post;
use axum::{Router, body::Bytes};
use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use super::{image, pod};
use crate::harness::{Cluster, HttpsServer, elements};

pub const TOLERATION: &str = "example.com/meddled";

/// Serves and registers the webhook. It ends with the handle.
pub fn start(cluster: &Cluster) -> HttpsServer {
    let server =
        HttpsServer::start(Router::new().route("/", post(async |body: Bytes| review(&body))));
    cluster.apply(json!({
        "apiVersion": "admissionregistration.k8s.io/v1",
        "kind": "MutatingWebhookConfiguration",
        "metadata": {"name": "meddler"},
        "webhooks": [{
            "name": "meddler.example.com",
            "admissionReviewVersions": ["v1"],
            "sideEffects": "None",
            "clientConfig": {"url": server.url, "caBundle": BASE64_STANDARD.encode(&server.ca_pem)},
            "rules": [{"apiGroups": ["*"], "apiVersions": ["v1"], "resources": ["deployments", "storageclasses"], "operations": ["CREATE", "UPDATE"]}],
        }],
    }));
    cluster.wait_for_webhooks();
    server
}

fn review(body: &[u8]) -> ([(&'static str, &'static str); 1], String) {
    let request = serde_json::from_slice::<Value>(body).unwrap()["request"].take();
    let patch = meddle(&request["object"]);
    let response = json!({"uid": request["uid"], "allowed": true, "patchType": "JSONPatch", "patch": BASE64_STANDARD.encode(patch.to_string())});
    let review = json!({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "response": response});
    ([("content-type", "application/json")], review.to_string())
}

fn meddle(object: &Value) -> Value {
    if object["kind"] == "StorageClass" {
        return json!([{"op": "add", "path": "/parameters/meddled", "value": "true"}]);
    }
    let mut tolerations = elements(&pod(object)["tolerations"]).to_vec();
    if tolerations.iter().all(|toleration| toleration["key"] != TOLERATION) {
        tolerations.push(json!({"key": TOLERATION, "operator": "Exists"}));
    }
    json!([
        {"op": "add", "path": "/spec/template/spec/tolerations", "value": tolerations},
        {"op": "add", "path": "/spec/template/spec/containers/0/image", "value": image(object).replace("registry.", "mirror.")},
    ])
}
