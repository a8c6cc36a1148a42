//! Placement under the real scheduler: as stock, with Plimsoll, and with its extender too.

use http::Method;
use serde_json::{Value, json};

use super::manifests::{claim, named_volume, pod, with};
use super::scenarios::{
    Claims, EIGHT, GATED, Node, PAIR, RIVALS, SHORT_GIVE_WAY, SMALL, Scenario, THIN,
    TWO_FILE_SYSTEMS, favourite, node,
};
use super::stage::{Setup, Stage, claim_name};
use super::{CLAIMS, PODS, create, events, items, leases};
use crate::harness::{Cluster, assert_mentions, eventually, wait_until};

/// Only fragmentation, on a class that is known to be `total`, may leave a pod waiting.
#[track_caller]
fn assert_ends_well(stage: &Stage, scenario: &Scenario) {
    let ending = stage.play(scenario);
    let waits_unharmed = (ending.failed_provisions, ending.stranded) == (0, 0)
        && scenario.is_known_total
        && ending.placed + 2 >= ending.pods;
    assert!(ending.is_clean() || waits_unharmed, "{}: {ending:#?}", scenario.title);
}

fn fetch_pod(cluster: &Cluster, name: &str) -> Value {
    cluster.fetch(&format!("{PODS}/{name}"))
}

#[test]
fn without_plimsoll_provisions_fail_and_volumes_are_stranded() {
    let cluster = Cluster::start();
    let stage = Stage::new(&cluster, Setup::Stock, "");
    let healed = stage.play(&EIGHT);
    assert!(healed.placed == 8 && healed.failed_provisions > 0, "{healed:#?}");
    for scenario in [PAIR, TWO_FILE_SYSTEMS] {
        let ending = stage.play(&scenario);
        assert_eq!((ending.placed, ending.stranded), (0, 1), "{}: {ending:#?}", scenario.title);
    }
}

#[test]
fn with_the_webhook_alone_every_scenario_ends_well_and_leaves_no_lease() {
    let cluster = Cluster::start();
    let stage = Stage::new(&cluster, Setup::Plimsoll, "");
    for scenario in &SMALL {
        assert_ends_well(&stage, scenario);
    }
    for scenario in [EIGHT, PAIR] {
        assert_ends_well(&stage, &Scenario { claims: Claims::Ephemeral, ..scenario });
    }
    for scenario in [RIVALS, TWO_FILE_SYSTEMS] {
        assert_ends_well(&stage, &Scenario { claims: Claims::Late, ..scenario });
    }
    // A claim that fragmentation left waiting keeps the time of its first denial.
    cluster.request(Method::DELETE, CLAIMS, &Value::Null).unwrap();
    eventually("the denials are forgotten", || leases(&cluster, "wait-"), Vec::is_empty);
}

#[test]
fn with_the_extender_every_scenario_ends_well_and_a_pod_is_woken_when_room_appears() {
    let cluster = Cluster::start();
    let stage = Stage::new(&cluster, Setup::Extender, "");
    for scenario in &SMALL {
        assert_ends_well(&stage, scenario);
    }

    // Nothing in the cluster changes when the first volume stops counting against a thin pool.
    let mut trial = stage.prepare(&THIN);
    let first = trial.start(&[&[60]]);
    wait_until("the first is reserved", || !trial.provisioner.storage().volumes.is_empty());
    let second = trial.start(&[&[60]]);
    assert!(trial.settle().is_clean());
    let retries = |pods: &[String]| {
        fetch_pod(&cluster, &pods[0])["metadata"]["annotations"]["plimsoll.dev/scheduling-retries"]
            .take()
    };
    assert!(retries(&first).is_null() && retries(&second).is_string());
}

#[test]
fn pods_that_waited_at_a_gate_are_not_given_way_to() {
    let cluster = Cluster::start();
    assert_ends_well(&Stage::new(&cluster, Setup::Plimsoll, SHORT_GIVE_WAY), &GATED);
}

#[test]
fn a_pod_whose_roomiest_node_lacks_cpu_or_is_tainted_or_cordoned_runs_elsewhere() {
    const fn around(roomiest: Node) -> [Node; 3] {
        [favourite(100), roomiest, node(200)]
    }
    static CLUSTERS: [[Node; 3]; 3] = [
        around(Node { cpus: 0, ..node(400) }),
        around(Node { tainted: true, ..node(400) }),
        around(Node { cordoned: true, ..node(400) }),
    ];
    let cluster = Cluster::start();
    let stage = Stage::new(&cluster, Setup::Plimsoll, "");
    for nodes in &CLUSTERS {
        for claims in [Claims::Named, Claims::Late] {
            assert_ends_well(&stage, &Scenario { nodes, claims, ..PAIR });
        }
    }
}

#[test]
fn a_pod_that_fits_no_usable_node_is_let_through_or_on_a_total_class_held_until_it_does() {
    static NODES: [Node; 2] = [node(100), Node { cordoned: true, ..node(200) }];
    let cluster = Cluster::start();
    let stage = Stage::new(&cluster, Setup::Plimsoll, "");

    // The driver has more room than it publishes, and stock Kubernetes would run the pod.
    let unknown = Scenario { nodes: &NODES, thin: true, ..PAIR };
    let mut trial = stage.prepare(&unknown);
    let pods = trial.start(&[&[80, 80]]);
    assert!(trial.settle().is_clean());
    let notes = || events(&cluster, &pods[0], "PoolOvercommitted");
    let notes = eventually("an Event", notes, |notes| !notes.is_empty());
    assert_mentions(&notes[0], &["160Gi in 2 claims", "fits no node that its pod can use"]);
    drop(trial);

    let total = Scenario { nodes: &NODES, is_known_total: true, ..PAIR };
    let mut trial = stage.prepare(&total);
    let pods = trial.start(&[&[80, 80]]);
    let complaint = || trial.observe().complaints.remove(&pods[0]).unwrap();
    eventually("it is held", complaint, |it| it.contains("would tie the pod"));
    cluster.kubectl(&format!("uncordon {}-node-1", trial.name)).succeeds();
    assert!(trial.settle().is_clean());
}

#[test]
fn preemption_works_as_before() {
    static NODES: [Node; 2] = [Node { cpus: 1, ..node(200) }, Node { cpus: 0, ..node(400) }];
    let cluster = Cluster::start();
    let stage = Stage::new(&cluster, Setup::Plimsoll, "");
    cluster.kubectl("create priorityclass urgent --value=1000").succeeds();
    let scenario = Scenario { nodes: &NODES, ..PAIR };
    let mut trial = stage.prepare(&scenario);
    let victims = trial.start(&[&[]]);
    assert!(trial.settle().is_clean());

    let urgent = trial.start_with(&[&[60, 60]], &json!({"priorityClassName": "urgent"}));
    let nominated = || fetch_pod(&cluster, &urgent[0])["status"]["nominatedNodeName"].take();
    assert_eq!(
        eventually("it preempts", nominated, Value::is_string),
        format!("{}-node-0", trial.name)
    );
    wait_until("the victim is told to go", || {
        fetch_pod(&cluster, &victims[0])["metadata"]["deletionTimestamp"].is_string()
    });
    trial.delete(&victims);
    assert!(trial.settle().is_clean());
}

#[test]
fn with_nomination_off_nothing_is_stranded_and_turning_it_on_places_the_pod() {
    let cluster = Cluster::start();
    let stage = Stage::new(&cluster, Setup::Plimsoll, "capacity: {nominate: false}");
    let plimsoll = stage.plimsoll.as_ref().unwrap();
    let scenario = Scenario { claims: Claims::Late, ..RIVALS };
    let mut trial = stage.prepare(&scenario);
    (scenario.script)(&mut trial);
    let denials = [("rule", "pool-overcommit"), ("severity", "deny")];
    wait_until("one is placed and the other denied again and again", || {
        trial.observe().placed == 1 && plimsoll.metric("plimsoll_findings_total", &denials) >= 4
    });
    let ending = trial.observe();
    assert_eq!((ending.placed, ending.failed_provisions, ending.stranded), (1, 0, 0));
    assert!(items(&cluster, PODS).iter().all(|pod| pod["status"]["nominatedNodeName"].is_null()));

    plimsoll.set_config("");
    assert!(trial.settle().is_clean());
}

#[test]
fn a_clone_goes_to_its_sources_node_and_the_stand_in_grows_and_deletes_as_the_real_one() {
    let cluster = Cluster::start();
    let stage = Stage::new(&cluster, Setup::Plimsoll, "");
    let mut trial = stage.prepare(&EIGHT);
    let on_node = |index| json!({"nodeSelector": {"kubernetes.io/hostname": format!("{}-node-{index}", trial.name)}});
    let (beside, elsewhere) = (on_node(2), on_node(1));
    let pods = trial.start_with(&[&[20]], &beside);
    assert!(trial.settle().is_clean());

    let (source, class) = (claim_name(&pods[0], 0), format!("{}-ext4", trial.name));
    let clone = |name: &str, spec: &Value| {
        let source =
            json!({"spec": {"dataSource": {"kind": "PersistentVolumeClaim", "name": source}}});
        create(&cluster, &with(claim(name, &class, 20), &source));
        create(&cluster, &with(pod(name, &[named_volume(name)]), &json!({"spec": spec})));
    };
    clone("clone", &json!({}));
    let node = eventually(
        "it runs",
        || fetch_pod(&cluster, "clone")["spec"]["nodeName"].take(),
        Value::is_string,
    );
    assert_eq!(node, beside["nodeSelector"]["kubernetes.io/hostname"]);

    // An error other than a full disk is tried again, and the claim keeps its node.
    clone("astray", &elsewhere);
    wait_until("it is retried", || trial.provisioner.storage().errors.get("astray") > Some(&1));
    assert_mentions(&cluster.fetch(&format!("{CLAIMS}/astray")).to_string(), &["selected-node"]);

    let grow = json!({"spec": {"resources": {"requests": {"storage": "30Gi"}}}});
    cluster.request(Method::PATCH, &format!("{CLAIMS}/clone"), &grow).unwrap();
    wait_until("it has grown", || {
        cluster.fetch(&format!("{CLAIMS}/clone"))["status"]["capacity"]["storage"] == "30Gi"
    });
    trial.delete(&pods);
    wait_until("the space is back, less the growth", || {
        items(&cluster, super::POOLS).iter().any(|pool| pool["capacity"] == "70Gi")
            && items(&cluster, "/api/v1/persistentvolumes").len() == 1
    });
}
