//! Two promises over random clusters, each checked against a plain model of its own.

use std::collections::{BTreeMap, BTreeSet};

use proptest::collection::vec;
use proptest::option::of;
use proptest::prelude::*;
use proptest::sample::{select, subsequence};

use super::properties::config;
use super::*;
use crate::capacity::nomination::Nominated;
use crate::capacity::volumes::Volume;

const NODES: [&str; 4] = ["a", "b", "c", "d"];
const ZONES: [&str; 2] = ["east", "west"];
const TAINTS: [&str; 3] = ["gpu", "spot", "node.kubernetes.io/unschedulable"];

#[derive(Clone, Debug)]
struct Machine {
    zone: &'static str,
    cores: u8,
    free: i64,
    cordoned: bool,
    /// A key and an effect.
    taint: Option<(&'static str, &'static str)>,
}

/// Each way in which a pod is kept off nodes.
#[derive(Clone, Debug)]
struct Wishes {
    tolerated: Vec<&'static str>,
    zone: Option<&'static str>,
    /// Two terms of required affinity: more cores than this, or that name.
    cores_or_name: Option<(u8, &'static str)>,
    class_zone: Option<&'static str>,
    volume_not_in: Option<&'static str>,
    claim_on: Option<&'static str>,
}

fn machine() -> impl Strategy<Value = Machine> {
    let taint =
        (select(&TAINTS[..2]), select(&["NoSchedule", "NoExecute", "PreferNoSchedule"][..]));
    (select(&ZONES[..]), 0..4_u8, 0..4_i64, proptest::bool::weighted(0.2), of(taint)).prop_map(
        |(zone, cores, free, cordoned, taint)| Machine {
            zone,
            cores,
            free: free * 50,
            cordoned,
            taint,
        },
    )
}

fn wishes() -> impl Strategy<Value = Wishes> {
    let rarely = |values: &'static [&'static str]| proptest::option::weighted(0.25, select(values));
    let affinity = of((0..3_u8, select(&NODES[..])));
    (
        subsequence(&TAINTS[..], 0..=3),
        rarely(&ZONES),
        affinity,
        rarely(&ZONES),
        rarely(&ZONES),
        rarely(&NODES),
    )
        .prop_map(|(tolerated, zone, cores_or_name, class_zone, volume_not_in, claim_on)| {
            Wishes { tolerated, zone, cores_or_name, class_zone, volume_not_in, claim_on }
        })
}

impl Wishes {
    fn allow(&self, name: &str, machine: &Machine) -> bool {
        let bars = |(key, effect)| effect != "PreferNoSchedule" && !self.tolerated.contains(&key);
        !machine.taint.is_some_and(bars)
            && (!machine.cordoned || self.tolerated.contains(&TAINTS[2]))
            && [self.zone, self.class_zone].iter().flatten().all(|zone| *zone == machine.zone)
            && self.cores_or_name.is_none_or(|(cores, or)| machine.cores > cores || name == or)
            && self.volume_not_in != Some(machine.zone)
            && self.claim_on.is_none_or(|node| node == name)
    }

    /// Adds the pod `db`, which needs 60Gi, and all else that restricts it.
    fn add_to(&self, replica: &mut Replica) {
        let term = |key, operator, value: &str| json!([{"key": key, "operator": operator, "values": [value]}]);
        let allowed = self
            .class_zone
            .map(|zone| json!([{"matchLabelExpressions": [{"key": "zone", "values": [zone]}]}]));
        replica.set::<Class>("local", with(class(), &json!({"allowedTopologies": allowed})));
        let affinity = self.volume_not_in.map(|zone| {
            json!({"required": {"nodeSelectorTerms": [{"matchExpressions": term("zone", "NotIn", zone)}]}})
        });
        replica
            .set::<Volume>("volume", json!({"spec": {"claimRef": {}, "nodeAffinity": affinity}}));
        replica.set::<Claim>("made", bound(10, "a"));
        replica.set::<Claim>("data", claim(30));
        replica.set::<Claim>("logs", self.claim_on.map_or(claim(30), |node| placed(30, node)));

        let required = self.cores_or_name.map(|(cores, name)| {
            json!({"nodeSelectorTerms": [
                {"matchExpressions": term("cores", "Gt", &cores.to_string())},
                {"matchFields": term("metadata.name", "In", name)},
            ]})
        });
        let tolerations =
            self.tolerated.iter().map(|key| json!({"key": key, "operator": "Exists"}));
        let spec = json!({"spec": {
            "nodeSelector": {"zone": self.zone},
            "affinity": {"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": required}},
            "tolerations": tolerations.collect::<Value>(),
        }});
        replica.set::<Pod>("db", with(pod(&["made", "data", "logs"]), &spec));
    }
}

/// `local` and `xfs` share the disk of each node. `fast` has another.
const CLASSES: [&str; 3] = ["local", "xfs", "fast"];
const DISK: i64 = 100;

#[derive(Clone, Debug)]
enum Step {
    /// A pod's claims, by class and size, are sent to a node.
    Schedule(&'static str, Vec<(&'static str, i64)>),
    /// The oldest claim gets its volume.
    Provision,
    Publish(&'static str, &'static str),
}

fn step() -> impl Strategy<Value = Step> {
    let (node, class) = (|| select(&NODES[..2]), || select(&CLASSES[..]));
    let claims = vec((class(), (1..5_i64).prop_map(|n| n * 10)), 1..4);
    prop_oneof![
        (node(), claims).prop_map(|(node, claims)| Step::Schedule(node, claims)),
        Just(Step::Provision),
        (node(), class()).prop_map(|(node, class)| Step::Publish(node, class)),
    ]
}

/// Gi by node, and by whether it is the disk of `fast`.
type ByDisk = BTreeMap<(&'static str, bool), i64>;

proptest! {
    #![proptest_config(config())]

    #[test]
    fn a_node_is_called_fitting_exactly_when_the_pod_can_use_it_and_it_has_room(
        machines in vec(machine(), NODES.len()),
        wishes in wishes(),
    ) {
        let mut replica = Replica::new(Ledger::default(), &[]);
        let mut expected = BTreeSet::new();
        for (name, machine) in NODES.into_iter().zip(&machines) {
            let labels = json!({"host": name, "zone": machine.zone, "cores": machine.cores.to_string()});
            let taints = machine.taint.map(|(key, effect)| json!([{"key": key, "effect": effect}]));
            let spec = json!({"unschedulable": machine.cordoned, "taints": taints});
            replica.set::<Node>(name, json!({"metadata": {"labels": labels}, "spec": spec}));
            replica.set::<Published>(name, pool(name, machine.free));
            expected.extend((wishes.allow(name, machine) && machine.free >= 60).then_some(name));
        }
        wishes.add_to(&mut replica);

        let (what_if, fresh) = (replica.what_if(), Fresh::new());
        let pod = replica.ledger.pod(&Key::new(NS, "db")).unwrap();
        let demand = replica.ledger.demand_of_pod(NS, pod, &fresh, None);
        let steered = what_if.roomiest_for(&demand.groups[0], &demand, 64);
        let nominated = (0..NODES.len()).filter_map(|turn| Nominated::default().choose(what_if, &demand, turn));
        let mut judge = what_if.judge(&demand.groups, &demand.usable);
        let answers: [BTreeSet<&str>; 4] = [
            what_if.destinations(&demand).collect(),
            steered.iter().map(|room| room.pool.key.name.as_str()).collect(),
            nominated.collect(),
            NODES.into_iter().filter(|node| judge.node(node).fits()).collect(),
        ];
        for answer in answers {
            prop_assert_eq!(&answer, &expected);
        }
    }

    #[test]
    fn a_shared_disk_is_promised_once_however_its_classes_publish(steps in vec(step(), 0..60)) {
        let (mut replica, mut stored) = (Replica::new(Ledger::default(), &[]), Stored::new());
        replica.set::<Class>("xfs", class());
        replica.set::<Class>("fast", on_other_disks());
        let publish = |replica: &mut Replica, node, class, free| {
            replica.set::<Published>(&format!("{class}-{node}"), in_class(class, pool(node, free)));
        };
        for node in NODES {
            replica.set::<Node>(node, json!({"metadata": {"labels": {"host": node}}}));
            for class in CLASSES {
                publish(&mut replica, node, class, DISK);
            }
        }
        let (mut promised, mut used, mut unmade) = (ByDisk::new(), ByDisk::new(), Vec::new());
        for (number, step) in steps.into_iter().enumerate() {
            match step {
                Step::Schedule(node, claims) => {
                    let names: Vec<_> = (0..claims.len()).map(|index| format!("{number}-{index}")).collect();
                    let mut wanted = promised.clone();
                    for (name, &(class, size)) in names.iter().zip(&claims) {
                        replica.set::<Claim>(name, in_class(class, claim(size)));
                        *wanted.entry((node, class == "fast")).or_default() += size;
                    }
                    replica.set::<Pod>(&names[0], pod(&names.iter().map(String::as_str).collect::<Vec<_>>()));
                    let fits = wanted.values().all(|size| *size <= DISK);
                    prop_assert_eq!(replica.reserve(&mut stored, &names[0], &names[0], node), fits);
                    if fits {
                        promised = wanted;
                        replica.watch_books(&stored);
                        for (name, (class, size)) in names.into_iter().zip(claims) {
                            replica.set::<Claim>(&name, in_class(class, placed(size, node)));
                            unmade.insert(0, (name, node, class, size));
                        }
                    }
                }
                Step::Provision => {
                    let Some((name, node, class, size)) = unmade.pop() else { continue };
                    *used.entry((node, class == "fast")).or_default() += size;
                    replica.set::<Claim>(&name, in_class(class, bound(size, node)));
                }
                Step::Publish(node, class) => {
                    let used = used.get(&(node, class == "fast")).unwrap_or(&0);
                    publish(&mut replica, node, class, DISK - used);
                }
            }
        }
    }
}
