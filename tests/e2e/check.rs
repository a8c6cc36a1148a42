//! `plimsoll check` says what `kubectl apply` then does, from the live cluster and from a saved state.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use crate::capacity::manifests::{
    annotated, claim, class, driver, ephemeral_volume, node, pod, pod_with_two, pool, stateful_set,
    with,
};
use crate::harness::{
    Cluster, Crds, NAMESPACE, Output, assert_mentions, comparable, elements, eventually,
    plimsoll_command, run, stream,
};
use crate::support::hive_fixtures::{PASSWORD, config_secret, deployment, install_config};

const CONFIG: &str = "
hookNamespaces: [default]
rules: {claim-fits: enforce, duplicate-cluster: off}
variables: {DRIVER_IMAGE: 'driver:1', ENDPOINT: canary-variable}
cluster:
  topology: HighlyAvailable
  proxy: {httpsProxy: 'http://me:canary-proxy@proxy.test'}
";
const IS_DEFAULT: &str = "storageclass.kubernetes.io/is-default-class";

/// What the API server fills in, which `check` does not print unless it is stored already.
#[rustfmt::skip]
const DEFAULTED: [&str; 27] = [
    "apiVersion", "defaultMode", "dnsPolicy", "enableServiceLinks", "finalizers", "imagePullPolicy",
    "kind", "persistentVolumeClaimRetentionPolicy", "podManagementPolicy", "preemptionPolicy",
    "priority", "progressDeadlineSeconds", "protocol", "reclaimPolicy", "restartPolicy",
    "revisionHistoryLimit", "schedulerName", "serviceName", "status", "strategy",
    "terminationGracePeriodSeconds", "terminationMessagePath", "terminationMessagePolicy",
    "tolerations", "updateStrategy", "volumeBindingMode", "volumeMode",
];

#[derive(Clone, Copy, Debug)]
enum Expected {
    Unchanged,
    /// With the rules that warn.
    Admitted(&'static [&'static str]),
    DeniedBy(&'static str),
    /// The API server's own words, and the way round that `check` gives.
    Refused(&'static str, &'static str),
}
use Expected::{Admitted, DeniedBy, Refused, Unchanged};

fn edited(object: &Value, changes: &str) -> Value {
    with(object.clone(), &serde_saphyr::from_str(changes).unwrap())
}

fn sized(claim: &Value, size: &str) -> Value {
    edited(claim, &format!("spec: {{resources: {{requests: {{storage: {size}}}}}}}"))
}

fn workload(name: &str, changes: &str) -> Value {
    let base = json!({
        "apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": name, "namespace": "default"},
        "spec": {"selector": {"matchLabels": {"app": name}}, "template": {"metadata": {"labels": {"app": name}}}},
    });
    edited(&base, changes)
}

fn web(containers: &str) -> Value {
    let volumes =
        "[{name: info, downwardAPI: {items: [{path: a, fieldRef: {fieldPath: metadata.name}}]}}]";
    let pod = format!("{{hostNetwork: false, volumes: {volumes}, containers: {containers}}}");
    workload("web", &format!("spec: {{template: {{spec: {pod}}}}}"))
}

const WEB: &str = "[{name: app, image: 'app:1', args: [--key=canary-argument], resources: {limits: {cpu: 500m}},
    ports: [{containerPort: 53}, {containerPort: 54, protocol: UDP}],
    env: [{name: MODE, value: canary-mode}, {name: PASSWORD, value: canary-password}, {name: EMPTY, value: ''}]}]";

fn controller(arguments: &str) -> Value {
    workload(
        "controller",
        &format!(
            "
metadata:
  labels: {{plimsoll.dev/hooks: 'true'}}
  annotations:
    plimsoll.dev/replicas: topology
    plimsoll.dev/roll-on-secrets: credentials
    plimsoll.dev/ca-bundle: trust
    config.openshift.io/inject-proxy: driver
    config.openshift.io/inject-proxy-cabundle: driver
spec:
  replicas: 1
  template: {{spec: {{containers: [{{name: driver, image: '${{DRIVER_IMAGE}}', args: {arguments}}}]}}}}"
        ),
    )
}

const ARGUMENTS: &str = "['--endpoint=${ENDPOINT}', '--v=${LOG_LEVEL}']";

/// What is in the cluster before any case.
struct Objects {
    local: Value,
    fixed: Value,
    second: Value,
    bound: Value,
    rigid: Value,
    pending: Value,
    database: Value,
    service: Value,
}

impl Objects {
    fn new() -> Self {
        let local = edited(&class("local"), "allowVolumeExpansion: true");
        let template = edited(&claim("data", "local", 1), "{apiVersion: null, kind: null}");
        let service =
            "{apiVersion: v1, kind: Service, metadata: {name: web}, spec: {ports: [{port: 80}]}}";
        Self {
            local: annotated(local, IS_DEFAULT, "true"),
            fixed: edited(&class("fixed"), "parameters: {restuserkey: canary-parameter}"),
            second: annotated(class("second"), IS_DEFAULT, "true"),
            bound: claim("bound", "local", 50),
            rigid: claim("rigid", "fixed", 1),
            pending: edited(&claim("pending", "", 1), "spec: {storageClassName: null}"),
            database: stateful_set("db", 1, &[template]),
            service: edited(&json!({}), service),
        }
    }

    fn install(&self, cluster: &Cluster) {
        cluster.apply(stream([&self.local, &self.fixed, &self.second]));
        cluster
            .kubectl("create secret generic credentials --from-literal=a=canary-secret")
            .succeeds();
        cluster
            .kubectl("create configmap trust --from-literal=ca-bundle.crt=canary-map")
            .succeeds();
        let installed = cluster.kubectl("create configmap plimsoll --namespace").arg(NAMESPACE);
        installed.arg(format!("--from-literal=config.yaml={CONFIG}")).succeeds();
        cluster.apply(stream([
            &self.bound,
            &self.rigid,
            &self.pending,
            &self.database,
            &self.service,
        ]));
        cluster.apply(stream(&[web(WEB), controller(ARGUMENTS)]));
        cluster.apply(stream(&[config_secret(&install_config()), deployment("{}")]));
        for (name, size) in [("bound", "50Gi"), ("rigid", "1Gi")] {
            let bind = cluster.kubectl(&format!("patch pvc {name} --patch"));
            bind.arg("spec: {volumeName: volume}").succeeds();
            let status = json!({"phase": "Bound", "capacity": {"storage": size}});
            cluster.set_status(&format!("pvc {name}"), &status);
        }
        // What others add must outlast an apply.
        let sidecar = "spec: {template: {spec: {containers: [{name: mesh, image: mesh}]}}}";
        cluster.kubectl("patch deployment web --patch").arg(sidecar).succeeds();
        cluster.kubectl("label deployment web team=blue").succeeds();
        // Last, so that the disks have filled since the claims were made.
        cluster.apply(stream(&[
            driver(),
            node("a"),
            node("b"),
            pool("local", "a", 10),
            pool("local", "b", 40),
        ]));
    }

    #[rustfmt::skip]
    fn cases(&self) -> Vec<(Value, Expected)> {
        let Self { local, fixed, second, bound, rigid, pending, database, service } = self;
        let immutable = "spec is immutable after creation";
        let resized = sized(&database["spec"]["volumeClaimTemplates"][0], "2Gi");
        let forbidden = "updates to statefulset spec for fields other than";
        vec![
            (claim("new", "local", 30), Admitted(&[])),
            (claim("new", "local", 41), DeniedBy("claim-fits")),
            (claim("new", "lcoal", 1), Admitted(&["claim-class"])),
            (bound.clone(), Unchanged),
            (sized(bound, "51200Mi"), Unchanged),
            (edited(bound, "spec: {volumeMode: Filesystem}"), Unchanged),
            (edited(bound, "metadata: {labels: {a: b}}"), Admitted(&[])),
            (sized(bound, "60Gi"), Admitted(&[])),
            (sized(bound, "100Gi"), DeniedBy("claim-fits")),
            (sized(bound, "40Gi"), Refused("can not be less than", "cannot shrink from 50Gi to 40Gi")),
            (edited(bound, "spec: {storageClassName: fixed}"), Refused(immutable, "make a new claim")),
            (edited(bound, "spec: {storageClassName: null}"), Refused(immutable, r#"set it to "local""#)),
            (edited(bound, "spec: {accessModes: [ReadWriteMany]}"), Refused(immutable, "make a new claim")),
            (edited(bound, "spec: {volumeName: ''}"), Refused(immutable, "put it back")),
            (annotated(bound.clone(), "volume.beta.kubernetes.io/storage-class", "local"), Refused("field is immutable", "put it back")),
            (sized(rigid, "2Gi"), Refused("must support resize", "set allowVolumeExpansion: true")),
            (edited(bound, "spec: {resources: {limits: {storage: 90Gi}}}"), Refused(immutable, "put it back")),
            (pending.clone(), Unchanged),
            (sized(pending, "2Gi"), Refused("", "wait until it is bound")),

            (annotated(class("third"), IS_DEFAULT, "true"), Admitted(&["default-class"])),
            (local.clone(), Unchanged),
            (fixed.clone(), Unchanged),
            (second.clone(), Unchanged),
            (edited(fixed, "reclaimPolicy: Delete"), Unchanged),
            (edited(fixed, "mountOptions: [noatime]"), Admitted(&[])),
            (annotated(fixed.clone(), IS_DEFAULT, "true"), Admitted(&["default-class"])),
            (edited(fixed, "parameters: {disk: other}"), Refused("updates to parameters are forbidden", "kubectl delete storageclass fixed")),
            (edited(fixed, "parameters: {restuserkey: other}"), Refused("updates to parameters are forbidden", "a new name")),
            (edited(fixed, "parameters: {disk: null}"), Refused("updates to parameters are forbidden", "a new name")),
            (edited(fixed, "volumeBindingMode: null"), Refused("field is immutable", "a new name")),

            (database.clone(), Unchanged),
            (edited(database, "spec: {replicas: 3}"), Admitted(&[])),
            (edited(database, "spec: {replicas: 60}"), DeniedBy("claim-fits")),
            (with(database.clone(), &json!({"spec": {"volumeClaimTemplates": [resized]}})), Refused(forbidden, "--cascade=orphan")),
            (edited(database, "spec: {volumeClaimTemplates: null}"), Refused(forbidden, "--cascade=orphan")),

            (pod_with_two("steered", "local", 15), Admitted(&[])),
            (pod_with_two("stuck", "local", 25), Admitted(&["claims-fit-together"])),

            (service.clone(), Unchanged),
            (edited(service, "spec: {ports: [{port: 80, name: http}]}"), Admitted(&[])),
            (web(WEB), Unchanged),
            (web(&WEB.replace("500m", "0.5")), Unchanged),
            (web(&WEB.replace("500m", "600m")), Admitted(&[])),
            (web(&WEB.replace("canary-mode", "other")), Admitted(&[])),
            (web("[{name: new, image: new}, {name: app, image: 'app:2', env: [{name: B, value: b}, {name: MODE, value: a}]}]"), Admitted(&[])),
            (edited(&web(WEB), "spec: {strategy: {type: Recreate}}"), Admitted(&[])),

            (controller(ARGUMENTS), Unchanged),
            (controller("['--endpoint=${ENDPOINT}', '--also=${DRIVER_IMAGE}']"), Admitted(&[])),
            (controller("['--sidecar=${RESIZER_IMAGE}']"), DeniedBy("unresolved-placeholder")),
            (edited(&controller(ARGUMENTS), "metadata: {name: another}"), Admitted(&[])),

            (deployment("{}"), Unchanged),
            (deployment("spec: {powerState: Hibernating}"), Admitted(&[])),
            (deployment("spec: {baseDomain: other.example.com}"), DeniedBy("cluster-deployment")),
        ]
    }
}

fn only_result(output: &Output) -> Value {
    output.json()["results"][0].clone()
}

/// Each finding as the API server passes it on.
fn lines(result: &Value) -> Vec<String> {
    let line = |finding: &Value| {
        let parts = ["rule", "field", "message"].map(|key| finding[key].as_str().unwrap());
        parts.into_iter().filter(|part| !part.is_empty()).collect::<Vec<_>>().join(": ")
    };
    elements(&result["findings"]).iter().map(line).collect()
}

fn without_bookkeeping(object: &Value) -> Value {
    let bookkeeping = "
status: null
metadata:
  {uid: null, resourceVersion: null, generation: null, creationTimestamp: null, namespace: null,
   annotations: {kubectl.kubernetes.io/last-applied-configuration: null}}";
    comparable(&edited(object, bookkeeping))
}

/// The paths at which the two differ, but for the API server's defaults.
fn differences(checked: &Value, real: &Value, path: &str) -> Vec<String> {
    match (checked, real) {
        (Value::Object(ours), Value::Object(theirs)) => {
            let keys: BTreeSet<_> = ours.keys().chain(theirs.keys()).collect();
            let keys = keys
                .into_iter()
                .filter(|key| ours.contains_key(*key) || !DEFAULTED.contains(&key.as_str()));
            keys.flat_map(|key| differences(&checked[key], &real[key], &format!("{path}.{key}")))
                .collect()
        }
        (Value::Array(ours), Value::Array(theirs)) if ours.len() == theirs.len() => ours
            .iter()
            .zip(theirs)
            .flat_map(|(ours, theirs)| differences(ours, theirs, path))
            .collect(),
        _ if checked == real => Vec::new(),
        // The proxy's password, which is not the manifest's to show.
        (_, Value::String(real)) if checked == "(hidden)" && real.contains("canary-proxy") => {
            Vec::new()
        }
        _ => vec![format!("{path}: {checked} and {real}")],
    }
}

fn assert_agrees(cluster: &Cluster, manifest: &Value, result: &Value, expected: Expected) {
    let real = cluster.kubectl("apply --dry-run=server -o json").manifest(manifest).run();
    let context = format!("{manifest}\n{result:#}\n{real:#?}");
    let rules: Vec<_> =
        elements(&result["findings"]).iter().map(|it| it["rule"].as_str().unwrap()).collect();
    assert_eq!(result["allowed"], real.is_success(), "{context}");
    assert_eq!(result["operation"] == "unchanged", matches!(expected, Unchanged), "{context}");
    match expected {
        Unchanged => {
            let stored = cluster.kubectl("get -o json").manifest(manifest).succeeds().json();
            assert_eq!(
                without_bookkeeping(&real.json()),
                without_bookkeeping(&stored["items"][0]),
                "{context}"
            );
            assert_eq!(rules, [] as [&str; 0], "{context}");
        }
        Admitted(warning) => {
            assert_eq!(rules, warning, "{context}");
            assert_eq!(lines(result).join("\n"), real.warnings(), "{context}");
            let [ours, theirs] = [&result["object"], &real.json()].map(without_bookkeeping);
            assert_eq!(differences(&ours, &theirs, ""), [] as [&str; 0], "{context}");
        }
        DeniedBy(rule) => {
            assert_eq!((rules.first(), real.is_success()), (Some(&rule), false), "{context}");
            let denials = lines(result).into_iter().filter(|line| line.starts_with(rule));
            denials.for_each(|denial| assert_mentions(&real.stderr, &[&denial]));
        }
        Refused(reason, way_round) => {
            assert_eq!(rules, ["storage-update"], "{context}");
            assert!(!real.stderr.contains("admission webhook"), "{context}");
            real.fails_with(reason);
            assert_mentions(&lines(result)[0], &[way_round]);
        }
    }
}

#[test]
fn creates_and_updates_get_the_api_servers_verdicts_findings_and_patches() {
    let cluster = Cluster::start();
    cluster.install_crds(Crds::Hive);
    let _plimsoll = cluster.plimsoll(CONFIG);
    let objects = Objects::new();
    objects.install(&cluster);
    let probe =
        || cluster.kubectl("apply --dry-run=server").manifest(claim("new", "local", 41)).run();
    eventually("Plimsoll has seen the pools", probe, |output| output.stderr.contains("has 40Gi"));

    let saved = cluster.run_plimsoll("save-state").succeeds().stdout;
    assert!(!saved.contains("canary") && !saved.contains(PASSWORD), "{saved}");
    let state = cluster.sandbox.write("state.yaml", saved);

    for (manifest, expected) in objects.cases() {
        let live =
            only_result(&cluster.pipe_to_plimsoll(&manifest.to_string(), "check --live -o json -"));
        assert_agrees(&cluster, &manifest, &live, expected);

        let mut offline = plimsoll_command();
        offline.args(["check", "-o", "json", "-", "--state"]).arg(&state);
        let offline = only_result(&run(&mut offline, manifest.to_string()));
        assert_eq!(lines(&offline), lines(&live), "{manifest}");
        // No rule reads a Service, so none is saved.
        if manifest["kind"] != "Service" {
            assert_eq!(offline["operation"], live["operation"], "{manifest}\n{offline:#}");
        }
    }
}

#[test]
fn a_pod_template_gets_the_warning_that_its_pod_does() {
    let cluster = Cluster::start();
    let _plimsoll = cluster.plimsoll("");
    cluster.apply(stream(&[driver(), class("local"), node("a"), pool("local", "a", 40)]));
    let pod = pod("web", &[ephemeral_volume("a", "local", 25), ephemeral_volume("b", "local", 25)]);
    let warn = || cluster.kubectl("apply --dry-run=server").manifest(&pod).succeeds().warnings();
    let warning =
        eventually("the pod is warned of", warn, |warning| warning.contains("no node has room"));

    let manifest =
        with(workload("web", "{}"), &json!({"spec": {"template": {"spec": pod["spec"]}}}));
    let result =
        only_result(&cluster.pipe_to_plimsoll(&manifest.to_string(), "check --live -o json -"));
    assert_eq!(lines(&result), [warning.replace("spec.volumes", "spec.template.spec.volumes")]);
}

#[test]
fn a_reader_with_few_rights_is_told_what_was_not_read_and_a_context_can_be_named() {
    let cluster = Cluster::start();
    cluster.grant("");
    cluster.kubectl("create serviceaccount app").succeeds();
    let as_plimsoll = |words: &str, input: &str| {
        let mut command = plimsoll_command();
        command.args(words.split(' ')).arg("--kubeconfig").arg(cluster.plimsoll_kubeconfig());
        run(&mut command, input)
    };
    let account = "{apiVersion: v1, kind: ServiceAccount, metadata: {name: app}}";
    let output = as_plimsoll("check --live --context loopback -o json -", account).succeeds();
    assert_mentions(&output.stderr, &["taken for new: ServiceAccount"]);
    assert_eq!(only_result(&output)["operation"], "create");
    assert_eq!(
        only_result(&cluster.pipe_to_plimsoll(account, "check --live -o json -"))["operation"],
        "unchanged"
    );

    as_plimsoll("check --live --context other -", account).exits_with(2).fails_with("other");
    let partial = as_plimsoll("save-state", "").exits_with(2).fails_with("cannot list jobs.batch");
    assert_eq!(partial.stdout, "");
}
