//! The hooks beside a stale replica, another webhook, a policy, and tenants.

use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use http::Method;
use serde_json::{Value, json};

use crate::capacity::manifests::{self, named_volume, pod, with};
use crate::harness::{
    Cluster, HttpsServer, NAMESPACE, Server, assert_mentions, consistently, documents, eventually,
    fixture, stream, wait_until,
};
use crate::workload_hooks::driver;

const WORKLOAD: &str = "/apis/apps/v1/namespaces/default/deployments/drv";

/// A ConfigMap of variables, and a Deployment whose image is one of them.
fn objects() -> [Value; 2] {
    documents(&fixture("hooks/cases/rewritten-registry.yaml")).try_into().unwrap()
}

/// The Deployment, with its image from the configuration.
fn workload() -> Value {
    let [_, workload] = objects();
    with(workload, &json!({"metadata": {"annotations": null}}))
}

fn image(cluster: &Cluster) -> Value {
    driver(&cluster.fetch(WORKLOAD))["image"].clone()
}

/// Registers a webhook, called after Plimsoll, that moves the first image to a mirror.
fn mirror(cluster: &Cluster) -> HttpsServer {
    let routes = axum::Router::new().fallback(async |body: String| {
        let mut review: Value = body.parse().unwrap();
        let request = review["request"].take();
        let image = driver(&request["object"])["image"].as_str().unwrap().replace("registry.", "mirror.");
        let patch = json!([{"op": "replace", "path": "/spec/template/spec/containers/0/image", "value": image}]);
        let patch = BASE64_STANDARD.encode(patch.to_string());
        review["response"] = json!({"uid": request["uid"], "allowed": true, "patchType": "JSONPatch", "patch": patch});
        ([("content-type", "application/json")], review.to_string())
    });
    let server = HttpsServer::start(routes);
    cluster.apply(json!({
        "apiVersion": "admissionregistration.k8s.io/v1",
        "kind": "MutatingWebhookConfiguration",
        "metadata": {"name": "zz-mirror"},
        "webhooks": [{
            "name": "mirror.example.com",
            "admissionReviewVersions": ["v1"],
            "sideEffects": "None",
            "clientConfig": {"url": server.url, "caBundle": BASE64_STANDARD.encode(&server.ca_pem)},
            "rules": [{"apiGroups": ["apps"], "apiVersions": ["v1"], "operations": ["CREATE", "UPDATE"], "resources": ["deployments"]}],
        }],
    }));
    cluster.wait_for_webhooks();
    server
}

#[test]
fn an_image_that_another_webhook_rewrites_follows_its_variable_and_one_set_by_hand_is_reported() {
    let cluster = Cluster::start();
    let _plimsoll = cluster.plimsoll("");
    let _mirror = mirror(&cluster);
    let [_, workload] = objects();
    cluster.apply(stream(&objects()));
    assert_eq!(image(&cluster), "mirror.example.com/driver:v1");

    let patch = json!({"data": {"DRIVER_IMAGE": "registry.example.com/driver:v2"}});
    cluster.kubectl("patch configmap images -p").arg(patch).succeeds();
    eventually(
        "it is upgraded",
        || image(&cluster),
        |image| image == "mirror.example.com/driver:v2",
    );
    let generation = cluster.fetch(WORKLOAD)["metadata"]["generation"].take();
    cluster.apply(&workload);
    cluster.kubectl("label deployment drv team=storage").succeeds();
    assert_eq!(cluster.fetch(WORKLOAD)["metadata"]["generation"], generation);
    let audit = || cluster.run_plimsoll("audit").succeeds().stdout;
    assert!(!audit().contains("default/drv"));

    cluster.kubectl("set image deployment/drv driver=debug").succeeds();
    assert_mentions(&audit(), &["default/drv", "set by hand", "${DRIVER_IMAGE}"]);
    cluster.apply(&workload);
    assert_eq!(image(&cluster), "mirror.example.com/driver:v2");
    assert!(!audit().contains("default/drv"));

    // A copy brings its record along, and its edited image is its author's.
    let mut copy = with(
        cluster.get("deployment drv"),
        &json!({"metadata": {"name": "copy", "resourceVersion": null}}),
    );
    copy["spec"]["template"]["spec"]["containers"][0]["image"] = "mine".into();
    cluster.kubectl("create").manifest(copy).succeeds();
    assert_mentions(&audit(), &["default/copy", "set by hand"]);
}

#[test]
fn a_replica_with_the_old_file_takes_nothing_back_neither_as_webhook_nor_as_leader() {
    let cluster = Cluster::start();
    let config = |version: &str| format!("variables: {{DRIVER_IMAGE: {version}}}");
    let mut fresh = cluster.plimsoll(&config("v1"));
    let leads = |server: &Server| server.metrics().count("plimsoll_leader", &[]) == 1;
    wait_until("the first leads", || leads(&fresh.replicas[0]));
    let stale = cluster.plimsoll_with(&config("v1")).start_unregistered();
    cluster.apply(workload());

    fresh.set_config(&config("v2"));
    eventually("the image is new", || image(&cluster), |image| image == "v2");
    stale.register();
    cluster.kubectl("label deployment drv team=storage").succeeds();
    for verb in ["apply", "replace", "apply --server-side --force-conflicts"] {
        cluster.kubectl(verb).manifest(workload()).succeeds();
        assert_eq!(image(&cluster), "v2", "{verb}");
    }

    assert!(fresh.replicas[0].terminate().success());
    let passes = || stale.metric("plimsoll_reconciles_total", &[("controller", "workload-hooks")]);
    wait_until("the stale one has looked at the workload", || passes() > 0);
    consistently(
        "the image stays",
        Duration::from_secs(2),
        || image(&cluster),
        |image| image == "v2",
    );
    stale.set_config(&config("v3"));
    eventually("it goes on with a newer file", || image(&cluster), |image| image == "v3");
}

#[test]
fn a_stateful_set_is_rendered_and_rolled_and_a_refused_value_is_never_shown() {
    let cluster = Cluster::start();
    let plimsoll = cluster.plimsoll("variables: {DRIVER_IMAGE: v1, POLICY: Always}");
    cluster.apply(fixture("hooks/cases/statefulset.yaml"));
    let template = || {
        cluster.fetch("/apis/apps/v1/namespaces/default/statefulsets/ctl")["spec"]["template"]
            .take()
    };
    let before = template();
    assert_eq!(before["spec"]["containers"][0]["image"], "v1");
    cluster.kubectl("patch secret creds -p").arg(json!({"stringData": {"k": "2"}})).succeeds();
    eventually("it rolls", template, |now| *now != before);

    let mut workload = workload();
    workload["spec"]["template"]["spec"]["containers"][0]["imagePullPolicy"] = "${POLICY}".into();
    cluster.apply(workload);
    plimsoll.set_config("variables: {DRIVER_IMAGE: v1, POLICY: hunter2}");
    let events =
        || cluster.fetch("/api/v1/events?fieldSelector=reason%3DHooksNotApplied").to_string();
    let events =
        eventually("the refusal is reported", events, |events| events.contains("imagePullPolicy"));
    wait_until("it is logged", || plimsoll.log().contains("a pass failed"));
    assert!(!(events + &plimsoll.log()).contains("hunter2"));
}

#[test]
fn a_tenant_can_neither_skip_the_webhooks_nor_be_stopped_by_them_while_plimsoll_is_down() {
    let cluster = Cluster::start();
    cluster.add_node("a", &[]);
    let own = json!({"metadata": {"labels": {"app.kubernetes.io/name": "plimsoll"}}});
    let claim = manifests::claim("data", "local", 500);
    cluster.apply(stream(&[
        manifests::driver(),
        manifests::class("local"),
        manifests::pool("local", "a", 100),
        claim,
    ]));
    let mut plimsoll = cluster.plimsoll(&format!("hookNamespaces: [{NAMESPACE}]"));
    let create = |object: &Value| cluster.kubectl("create --dry-run=server").manifest(object);

    let pod = with(pod("db", &[named_volume("data")]), &own);
    assert_mentions(&create(&pod).succeeds().warnings(), &["claims-fit-together"]);
    let refusal = create(&with(workload(), &own)).fails_with("${DRIVER_IMAGE} has no value");
    assert_mentions(&refusal.warnings(), &["hookNamespaces"]);

    plimsoll.kill();
    cluster
        .request(Method::POST, "/apis/apps/v1/namespaces/default/deployments", &workload())
        .unwrap();
    let served = with(workload(), &json!({"metadata": {"namespace": NAMESPACE}}));
    create(&served).fails_with("failed calling webhook");
    create(&with(served, &own)).succeeds();
}
