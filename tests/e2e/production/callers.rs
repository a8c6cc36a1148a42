//! Only the API server may send reviews.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use super::demotes;
use crate::capacity::manifests::{
    SELECTED_NODE, annotated, claim, class, driver, named_volume, pod, pod_with_two, pool,
};
use crate::harness::pki::Authority;
use crate::harness::{
    Cluster, NAMESPACE, SERVICE, assert_mentions, eventually, in_repository, read, send, stream,
};
use crate::storage_classes;

/// The scheduler gives a claim its node.
fn placement(stored: &Value) -> Value {
    json!({
        "apiVersion": "admission.k8s.io/v1",
        "kind": "AdmissionReview",
        "request": {
            "uid": "1",
            "kind": {"group": "", "version": "v1", "kind": "PersistentVolumeClaim"},
            "resource": {"group": "", "version": "v1", "resource": "persistentvolumeclaims"},
            "operation": "UPDATE",
            "namespace": "default",
            "name": "data",
            "userInfo": {"username": "system:kube-scheduler"},
            "oldObject": stored,
            "object": annotated(stored.clone(), SELECTED_NODE, "a"),
        },
    })
}

#[test]
fn a_review_without_the_token_is_refused_and_reserves_nothing() {
    let cluster = Cluster::start();
    cluster.add_node("a", &[]);
    cluster.apply(stream(&[
        driver(),
        class("local"),
        pool("local", "a", 100),
        claim("data", "local", 100),
        pod("db", &[named_volume("data")]),
    ]));
    let release = cluster.install("replicas: 1").start();
    let (client, token) = (release.client_builder().build().unwrap(), release.secret("token"));
    let review = placement(&cluster.get("pvc data"));
    let post = |path: &str| send(client.post(release.url(path)).json(&review)).unwrap();
    let reservations =
        || cluster.list(&format!("leases -n {NAMESPACE} -l plimsoll.dev/reservation"));

    let near_miss = format!("/token/{}/validate", token.get(1..).unwrap());
    for path in ["/validate", "/mutate", "/scheduler/filter", &near_miss] {
        let reply = post(path);
        assert_eq!(reply.status, 403, "{path}");
        assert_mentions(&reply.body, &["token"]);
    }
    assert_eq!(reservations(), [] as [Value; 0]);
    assert_eq!(release.replicas[0].metrics().count("plimsoll_unauthorized_requests_total", &[]), 4);

    assert_eq!(post(&format!("/token/{token}/validate")).json()["response"]["allowed"], true);
    assert_eq!(reservations().len(), 1, "the same review reserves when it has the token");
    assert!(!release.log().contains(&token));
}

#[test]
fn the_scheduler_reaches_the_extender_by_the_recipe_in_the_manual() {
    let cluster = Cluster::start();
    cluster.add_node("a", &[]);
    cluster.apply(stream(&[driver(), class("local"), pool("local", "a", 100)]));
    let release = cluster.install("replicas: 1").start();

    let manual = read(in_repository("docs/reference/placement.md"));
    let (_, recipe) = manual.split_once("kind: KubeSchedulerConfiguration").unwrap();
    let mut recipe = recipe.split_once("```").unwrap().0.to_owned();
    for (command, name) in manual.lines().filter_map(|line| line.split_once("  # ")) {
        if let Some(words) = command.strip_prefix("kubectl get ") {
            let words = words.split('|').next().unwrap().replace('\'', "");
            let value = cluster.kubectl(&format!("get {words}")).succeeds().stdout;
            let is_encoded = command.contains("base64 --decode");
            let value =
                if is_encoded { BASE64_STANDARD.decode(value).unwrap() } else { value.into() };
            recipe = recipe.replace(name, &String::from_utf8(value).unwrap());
        }
    }
    cluster.start_controllers(&["persistentvolume-binder", "ephemeral-volume"]);
    cluster.start_scheduler_with(&recipe);
    cluster.apply(pod_with_two("db", "local", 60));
    let status = || cluster.fetch("/api/v1/namespaces/default/pods/db")["status"].to_string();
    eventually("the extender refuses the node", status, |it| it.contains("plimsoll: 120Gi"));
    drop(release);
}

#[test]
fn with_a_mounted_certificate_and_no_token_the_api_server_gets_in_by_its_own_certificate() {
    let cluster = Cluster::start();
    cluster.apply(storage_classes::class("standard", true));
    let [servers, clients] = ["servers", "clients"].map(Authority::new);
    let serving = servers.issue(SERVICE);
    cluster.apply(json!({
        "apiVersion": "v1",
        "kind": "Secret",
        "metadata": {"name": "mine", "namespace": NAMESPACE},
        "stringData": {"tls.crt": serving.certificate, "tls.key": serving.key},
    }));
    let values = json!({
        "replicas": 1,
        "webhooks": {"failurePolicy": "Fail"},
        "certificate": {"source": "secret", "secretName": "mine", "caBundle": servers.pem()},
        "callers": {"token": false, "clientCA": clients.pem()},
    });
    let release = cluster.install(&values.to_string()).start();
    assert_eq!(release.clients()[0]["service"]["path"], "/mutate");
    assert_eq!([release.secret("token"), release.secret("ca.key")], ["", ""]);
    assert_mentions(&demotes(&cluster).unwrap_err(), &["trusted client certificate"]);

    let identity = clients.issue("kube-apiserver");
    let user = json!({
        "client-certificate": cluster.sandbox.write("client.crt", identity.certificate),
        "client-key": cluster.sandbox.write("client.key", identity.key),
    });
    let name = format!("{SERVICE}:{}", release.address().port());
    let kubeconfig =
        json!({"apiVersion": "v1", "kind": "Config", "users": [{"name": name, "user": user}]});
    let configuration = json!({
        "apiVersion": "apiserver.config.k8s.io/v1",
        "kind": "WebhookAdmissionConfiguration",
        "kubeConfigFile": cluster.sandbox.write("webhooks.kubeconfig", kubeconfig.to_string()),
    });
    let plugins = ["MutatingAdmissionWebhook", "ValidatingAdmissionWebhook"]
        .map(|name| json!({"name": name, "configuration": configuration}));
    let admission = json!({"apiVersion": "apiserver.config.k8s.io/v1", "kind": "AdmissionConfiguration", "plugins": plugins});
    cluster.sandbox.write("admission.yaml", admission.to_string());
    cluster.restart_api_server();
    assert_eq!(demotes(&cluster), Ok(true));
    release.upgrade(&values.to_string());
}
