//! Default classes and claims, through the real API server.

use serde_json::{Value, json};

use crate::harness::{Cluster, Output, assert_mentions, at_once, elements, eventually};

const DEFAULT: &str = "storageclass.kubernetes.io/is-default-class";
const BETA_DEFAULT: &str = "storageclass.beta.kubernetes.io/is-default-class";
pub const OPERATOR: &str = "system:serviceaccount:csi:operator";
pub const CLASSES: &str = "/apis/storage.k8s.io/v1/storageclasses";

fn annotated_class(name: &str, annotations: &Value) -> Value {
    json!({
        "apiVersion": "storage.k8s.io/v1",
        "kind": "StorageClass",
        "metadata": {"name": name, "annotations": annotations},
        "provisioner": "csi.example.com",
    })
}

pub fn class(name: &str, is_default: bool) -> Value {
    annotated_class(name, &json!({DEFAULT: is_default.to_string()}))
}

/// The names of the classes that Kubernetes takes for defaults.
pub fn defaults(cluster: &Cluster) -> Vec<String> {
    let is_default = |class: &&Value| {
        [DEFAULT, BETA_DEFAULT].iter().any(|key| class["metadata"]["annotations"][key] == "true")
    };
    let name = |class: &Value| class["metadata"]["name"].as_str().unwrap().to_owned();
    elements(&cluster.fetch(CLASSES)["items"]).iter().filter(is_default).map(name).collect()
}

/// Plimsoll's Events about StorageClasses, as `NAME: MESSAGE`.
pub fn class_events(cluster: &Cluster) -> Vec<String> {
    let events = cluster.fetch("/api/v1/events?fieldSelector=involvedObject.kind%3DStorageClass");
    let line = |event: &Value| {
        format!("{}: {}", event["involvedObject"]["name"].as_str().unwrap(), event["message"])
    };
    elements(&events["items"]).iter().map(line).collect()
}

/// A person marks or unmarks a class.
pub fn mark(cluster: &Cluster, name: &str, is_default: bool) -> Output {
    cluster
        .kubectl(&format!("annotate storageclass {name} {DEFAULT}={is_default} --overwrite"))
        .succeeds()
}

fn claim(namespace: &str, class: Option<&str>) -> Value {
    let mut spec =
        json!({"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}});
    if let Some(class) = class {
        spec["storageClassName"] = class.into();
    }
    json!({
        "apiVersion": "v1",
        "kind": "PersistentVolumeClaim",
        "metadata": {"name": "data", "namespace": namespace},
        "spec": spec,
    })
}

fn dry_run(cluster: &Cluster, verb: &str, object: &Value) -> Output {
    cluster.kubectl(&format!("{verb} --dry-run=server -o json")).manifest(object).succeeds()
}

#[test]
fn a_second_default_is_stored_as_not_default_however_it_is_applied() {
    let cluster = Cluster::start_with_http2();
    let _plimsoll = cluster.plimsoll("");
    dry_run(&cluster, "create", &class("rehearsal", true));
    assert_eq!(cluster.apply(class("first", true)).warnings(), "", "a dry run takes no place");

    let verbs = ["apply", "apply", "replace", "apply --server-side --force-conflicts"];
    for verb in verbs {
        let warnings = cluster.kubectl(verb).manifest(class("second", true)).succeeds().warnings();
        assert_mentions(&warnings, &["first", "kubectl"]);
        assert_eq!(defaults(&cluster), ["first"], "{verb}");
    }
    assert_eq!(
        cluster.get("storageclass second")["metadata"]["annotations"]["plimsoll.dev/demoted"],
        "true"
    );

    let beta = annotated_class("beta", &json!({BETA_DEFAULT: "true"}));
    cluster.kubectl("apply").manifest(beta).as_user(OPERATOR).succeeds();
    let near_miss = cluster.apply(annotated_class("near-miss", &json!({DEFAULT: "True"})));
    assert_mentions(&near_miss.warnings(), &["True"]);
    assert_eq!(defaults(&cluster), ["first"]);

    assert_mentions(&mark(&cluster, "first", false).warnings(), &["second"]);
    eventually("the person's class is promoted", || defaults(&cluster), |it| *it == ["second"]);
}

#[test]
fn the_command_in_the_warning_makes_a_demoted_class_the_default() {
    let cluster = Cluster::start();
    let _plimsoll = cluster.plimsoll("");
    cluster.apply(class("first", true));
    let warnings = cluster.apply(class("second", true)).warnings();

    let (_, words) = warnings.split_once("kubectl ").unwrap();
    cluster.kubectl(words).succeeds();
    mark(&cluster, "first", false);
    assert_eq!(defaults(&cluster), ["second"]);
}

#[test]
fn twenty_defaults_created_at_once_through_two_replicas_leave_one() {
    let cluster = Cluster::start();
    let plimsoll = cluster.plimsoll_with("").replicas(2).start();
    for round in 0..3 {
        at_once(20, |index| {
            let class = class(&format!("class-{round}-{index}"), true);
            cluster.request(http::Method::POST, CLASSES, &class).unwrap()
        });
        assert_eq!(defaults(&cluster).len(), 1, "round {round}: {:?}", defaults(&cluster));
        cluster.request(http::Method::DELETE, CLASSES, &Value::Null).unwrap();
    }
    for replica in &plimsoll.replicas {
        let demotions =
            replica.metrics().count("plimsoll_findings_total", &[("rule", "default-class")]);
        assert!(demotions > 0, "both replicas took part");
    }
}

#[test]
fn a_person_switches_the_default_in_either_order() {
    let cluster = Cluster::start();
    let _plimsoll = cluster.plimsoll("");
    cluster.apply(class("a", true));
    cluster.apply(class("b", false));

    assert_ne!(
        mark(&cluster, "b", true).warnings(),
        "",
        "two defaults for a moment earn a warning"
    );
    mark(&cluster, "a", false);
    assert_eq!(defaults(&cluster), ["b"]);

    mark(&cluster, "b", false);
    assert_eq!(mark(&cluster, "a", true).warnings(), "");
    assert_eq!(defaults(&cluster), ["a"]);

    // With no pause between unmarking one and creating the next, the watch is behind.
    let unmark = json!({"metadata": {"annotations": {DEFAULT: "false"}}});
    for [old, new] in [["a", "c"], ["c", "d"], ["d", "e"]] {
        cluster.request(http::Method::PATCH, &format!("{CLASSES}/{old}"), &unmark).unwrap();
        cluster.request(http::Method::POST, CLASSES, &class(new, true)).unwrap();
        assert_eq!(defaults(&cluster), [new]);
    }
}

#[test]
fn a_persons_choice_survives_a_controllers_reapply_in_either_direction() {
    let cluster = Cluster::start();
    let _plimsoll = cluster.plimsoll("");
    let reapply = |verb, user| {
        for shipped in [class("shipped-default", true), class("shipped-plain", false)] {
            cluster.kubectl(verb).manifest(shipped).as_user(user).succeeds();
        }
    };
    reapply("apply", OPERATOR);
    mark(&cluster, "shipped-default", false);
    mark(&cluster, "shipped-plain", true);

    for verb in ["apply", "replace", "replace", "apply --server-side --force-conflicts"] {
        reapply(verb, OPERATOR);
        assert_eq!(defaults(&cluster), ["shipped-plain"], "{verb}");
    }

    reapply("replace", "system:serviceaccount:argocd:argocd-application-controller");
    assert_eq!(defaults(&cluster), ["shipped-default"], "Argo CD acts for a person");
}

#[test]
fn a_claim_that_names_no_class_gets_that_of_its_namespace() {
    let cluster = Cluster::start();
    cluster.apply(class("standard", true));
    cluster.apply(class("fast", false));
    for (namespace, class) in [("team", "fast"), ("mistaken", "fats")] {
        let metadata = json!({"name": namespace, "annotations": {"plimsoll.dev/default-storage-class": class}});
        cluster.apply(json!({"apiVersion": "v1", "kind": "Namespace", "metadata": metadata}));
    }
    let _plimsoll = cluster.plimsoll("");
    let class_of = |verb, claim: &Value| {
        dry_run(&cluster, verb, claim).json()["spec"]["storageClassName"].take()
    };

    let mut bound = claim("team", None);
    bound["spec"]["volumeName"] = "existing".into();
    for verb in ["create", "apply", "apply --server-side"] {
        assert_eq!(class_of(verb, &claim("team", None)), "fast", "{verb}");
        assert_eq!(class_of(verb, &claim("team", Some("standard"))), "standard", "{verb}");
        assert_eq!(class_of(verb, &claim("team", Some(""))), "", "{verb}");
        assert_eq!(class_of(verb, &claim("default", None)), "standard", "{verb}");
        assert_eq!(class_of(verb, &bound), "standard", "{verb}");
    }

    let mistaken = dry_run(&cluster, "create", &claim("mistaken", None));
    assert_eq!(mistaken.json()["spec"]["storageClassName"], "standard");
    assert_mentions(&mistaken.warnings(), &["fats"]);

    // The class of a stored claim cannot change, so a second apply must not try to.
    for _ in 0..2 {
        cluster.kubectl("apply --server-side").manifest(claim("team", None)).succeeds();
    }
    assert_eq!(cluster.get("pvc data -n team")["spec"]["storageClassName"], "fast");
}

#[test]
fn claims_that_would_wait_and_deleting_a_class_in_use_earn_warnings() {
    let cluster = Cluster::start();
    cluster.apply(class("standard", false));
    cluster.start_controllers(&["persistentvolume-binder"]);
    let _plimsoll = cluster.plimsoll("");
    let warnings = |class| dry_run(&cluster, "create", &claim("default", class)).warnings();
    assert_mentions(&warnings(Some("standrad")), &["standrad", "standard"]);
    assert_eq!(warnings(Some("standard")) + &warnings(Some("")), "");

    assert_mentions(&cluster.apply(claim("default", None)).warnings(), &["default"]);
    mark(&cluster, "standard", true);
    let waiting = || cluster.get("pvc data")["spec"].take();
    eventually("the waiting claim gets the new default", waiting, |spec| {
        spec["storageClassName"] == "standard"
    });

    let rehearsal =
        || cluster.kubectl("delete storageclass standard --dry-run=server").succeeds().warnings();
    eventually("deleting the class warns", rehearsal, |warnings| warnings.contains("1 claim"));
    cluster.kubectl("delete storageclass standard").succeeds();
    assert!(!cluster.exists("storageclass standard"));
}

#[test]
fn warn_mode_changes_nothing_and_audit_mode_tells_only_the_audit_log() {
    let cluster = Cluster::start();
    cluster.apply(class("first", true));
    let plimsoll = cluster.plimsoll("mode: warn");
    assert_mentions(&cluster.apply(class("second", true)).warnings(), &["first"]);

    plimsoll.set_config("mode: audit");
    eventually(
        "the warning stops",
        || dry_run(&cluster, "create", &class("probe", true)).warnings(),
        String::is_empty,
    );
    cluster.apply(class("third", true));
    assert_eq!(defaults(&cluster), ["first", "second", "third"]);

    let annotations = || {
        let mut events = cluster.audit_log().into_iter();
        events
            .find(|event| event.verb == "create" && event.object_ref.name == "third")
            .map(|event| event.annotations)
    };
    eventually("the audit log has the finding", annotations, |annotations| {
        annotations.iter().flatten().any(|(key, _)| key.ends_with("/default-class"))
    });
}
