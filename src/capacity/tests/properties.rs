//! The ledger under random events.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::RngSeed;

use super::*;
use crate::capacity::volumes::Volume;

const NAMES: [&str; 4] = ["a", "b", "c", "d"];

pub fn config() -> ProptestConfig {
    ProptestConfig {
        cases: 200,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Kind {
    Class,
    Node,
    Pool,
    Claim,
    Pod,
    Volume,
}

/// Runs `$body` with `$view` as the type of the kind's view.
macro_rules! with_view {
    ($kind:expr, $view:ident => $body:expr) => {
        with_view!(@ $kind, $view, $body, Class Class, Node Node, Pool Published, Claim Claim, Pod Pod, Volume Volume)
    };
    (@ $kind:expr, $view:ident, $body:expr, $($variant:ident $type:ty),*) => {
        match $kind { $(Kind::$variant => { type $view = $type; $body })* }
    };
}

impl Kind {
    fn key(self, name: &str) -> Key {
        if matches!(self, Self::Pool | Self::Claim | Self::Pod) {
            Key::new(NS, name)
        } else {
            Key::cluster(name)
        }
    }

    fn set(self, ledger: &mut Ledger, name: &str, object: Option<&Value>) {
        let (key, now) = (self.key(name), Timestamp::UNIX_EPOCH);
        with_view!(self, V => V::set(ledger, &key, object.map(|o| serde_json::from_value(o.clone()).unwrap()), now));
    }
}

#[derive(Clone, Debug)]
enum Event {
    /// An object changes or goes. If the watch misses it, only a relist shows it.
    Change {
        kind: Kind,
        name: &'static str,
        object: Option<Value>,
        missed: bool,
    },
    Relist(Kind),
}

fn object() -> impl Strategy<Value = (Kind, Value)> {
    let name = || select(&NAMES[..]);
    let class_name = || select(&NAMES[..2]);
    let size = || (0..5_i64).prop_map(|n| gi(n * 10));
    let maybe = proptest::option::weighted;
    let selector = (name(), class_name(), 0..7).prop_map(|(host, zone, shape)| match shape {
        0 => Value::Null,
        1 => json!({}),
        2 => json!({"matchLabels": {"zone": zone}}),
        3 => json!({"matchLabels": {"zone": zone, "host": host}}),
        4 => json!({"matchExpressions": [{"key": "host", "operator": "NotIn", "values": [host]}]}),
        _ => json!({"matchLabels": {"host": host}}),
    });
    prop_oneof![
        1 => select(&["1", "2.5"][..]).prop_map(|factor| {
            let annotations = json!({"metadata": {"annotations": {"plimsoll.dev/overcommit": factor}}});
            (Kind::Class, with(class(), &annotations))
        }),
        2 => (name(), class_name())
            .prop_map(|(host, zone)| (Kind::Node, json!({"metadata": {"labels": {"host": host, "zone": zone}}}))),
        3 => (class_name(), selector, maybe(0.9, size()), maybe(0.3, size())).prop_map(|(class, nodes, free, limit)| {
            (Kind::Pool, json!({"storageClassName": class, "nodeTopology": nodes, "capacity": free, "maximumVolumeSize": limit}))
        }),
        3 => (class_name(), size(), any::<bool>(), any::<bool>(), name(), name()).prop_map(
            |(class, size, has_node, is_bound, node, owner)| (Kind::Claim, json!({
                "metadata": {
                    "annotations": {SELECTED_NODE: has_node.then_some(node)},
                    "ownerReferences": [{"kind": "Pod", "name": owner}],
                },
                "spec": {
                    "storageClassName": class,
                    "volumeName": is_bound.then_some(node),
                    "resources": {"requests": {"storage": size}},
                },
            })),
        ),
        3 => (vec(name(), 0..4), select(&["Pending", "Succeeded"][..]), proptest::option::of(name())).prop_map(
            |(claims, phase, node)| {
                (Kind::Pod, with(pod(&claims), &json!({"spec": {"nodeName": node}, "status": {"phase": phase}})))
            },
        ),
        1 => (select(&["Delete", "Retain"][..]), class_name(), size()).prop_map(|(policy, class, size)| {
            let spec = json!({"persistentVolumeReclaimPolicy": policy, "storageClassName": class, "capacity": {"storage": size}});
            (Kind::Volume, json!({"spec": spec}))
        }),
    ]
}

fn event() -> impl Strategy<Value = Event> {
    (object(), select(&NAMES[..]), 0..10, 0..5).prop_map(|((kind, object), name, what, missed)| {
        match what {
            0 => Event::Relist(kind),
            _ => Event::Change {
                kind,
                name,
                object: (what > 2).then_some(object),
                missed: missed == 0,
            },
        }
    })
}

type Objects = BTreeMap<(Kind, &'static str), Value>;

fn relist(ledger: &mut Ledger, kind: Kind, objects: &Objects) {
    let mut listed = HashSet::new();
    for ((_, name), object) in objects.iter().filter(|((of, _), _)| *of == kind) {
        kind.set(ledger, name, Some(object));
        listed.insert(kind.key(name));
    }
    with_view!(kind, V => ledger.fold::<V>(Change::Retain(&|key| listed.contains(key)), Timestamp::UNIX_EPOCH));
}

/// Everything that can be asked of a ledger. On the way it checks each shortcut by a full search.
fn answers(ledger: &Ledger) -> Vec<String> {
    let what_if = WhatIf { ledger, now: Timestamp::UNIX_EPOCH, fuel: &Fuel::unlimited() };
    let pools = NAMES.iter().filter_map(|name| ledger.topology.pool(&Key::new(NS, *name)));
    let loads = pools
        .clone()
        .map(|pool| format!("{pool} {:?} {:?}", pool.nodes, ledger.load(pool, what_if.now)));
    let mut answers: Vec<String> = loads.collect();
    let fresh = Fresh::new();
    for pod in NAMES.iter().filter_map(|name| ledger.pod(&Key::new(NS, *name))) {
        let demand = ledger.demand_of_pod(NS, pod, &fresh, None);
        let fits = |node: &&str| what_if.judge(&demand.groups, &demand.usable).node(node).fits();
        let nodes: BTreeSet<&str> = what_if.fitting_nodes(&demand).collect();
        assert_eq!(nodes, NAMES.into_iter().filter(fits).collect());
        for group in &demand.groups {
            let mut all = pools.clone().filter(|pool| pool.published.class == group.class_name);
            let any_fits = all
                .any(|pool| pool.published.topology.is_some() && what_if.room(pool, group).fits());
            assert_eq!(what_if.best(group, |_| true).is_some_and(|room| room.fits()), any_fits);
        }
        answers.push(format!("{nodes:?}"));
    }
    answers
}

/// A step of one claim's life, or one watch of one replica catching up by one event.
#[derive(Clone, Debug)]
enum Step {
    Schedule { replica: usize, size: i64 },
    Provision,
    Deliver { replica: usize, watch: usize },
}

fn step() -> impl Strategy<Value = Step> {
    prop_oneof![
        2 => (0..2_usize, 1..4_i64).prop_map(|(replica, size)| Step::Schedule { replica, size: size * 10 }),
        1 => Just(Step::Provision),
        6 => (0..2_usize, 0..4_usize).prop_map(|(replica, watch)| Step::Deliver { replica, watch }),
    ]
}

type Delivery = Box<dyn Fn(&mut Replica)>;

/// One 100Gi pool, and the history of each of its four watches.
#[derive(Default)]
struct Cluster {
    stored: Stored,
    version: u64,
    watches: [Vec<Delivery>; 4],
    unprovisioned: Vec<(String, i64)>,
    admitted: i64,
    provisioned: i64,
}

impl Cluster {
    fn write<V: Fold + DeserializeOwned>(&mut self, watch: usize, name: &str, object: Value) {
        self.version += 1;
        let (name, version) = (name.to_owned(), self.version);
        self.watches[watch].push(Box::new(move |replica| {
            replica.version = version - 1;
            replica.set::<V>(&name, object.clone());
        }));
    }

    /// The replica answers from the request's own claim and pod, which its watches may lack.
    fn schedule(&mut self, replica: &Replica, size: i64) -> bool {
        let name = format!("claim-{}", self.version);
        self.write::<Claim>(0, &name, claim(size));
        let stamp = |object, version: u64| {
            with(object, &json!({"metadata": {"resourceVersion": version.to_string()}}))
        };
        let asked: Claim = serde_json::from_value(stamp(claim(size), self.version)).unwrap();
        self.write::<Pod>(1, &name, pod(&[&name]));
        let user: Pod = serde_json::from_value(stamp(pod(&[&name]), self.version)).unwrap();

        let demand = replica.ledger.demand_of_claim(NS, &name, &asked, None);
        let placement = Placement { node: "a", claim: &name, demand: &demand, pod: Some(&user) };
        let read = self.stored.iter().map(|(name, book)| (name.as_str(), book.clone())).collect();
        let outcome = replica.what_if().place(&placement, read);
        if outcome.shortfall.is_some() {
            return false;
        }
        self.stored =
            outcome.books.into_iter().map(|(name, book)| (name.to_owned(), book)).collect();
        let stored = self.stored.clone();
        self.watches[2].push(Box::new(move |replica| replica.watch_books(&stored)));
        self.write::<Claim>(0, &name, placed(size, "a"));
        self.unprovisioned.push((name, size));
        self.admitted += size;
        true
    }

    /// Makes the newest volume, since drivers keep to no order.
    fn provision(&mut self) {
        let Some((name, size)) = self.unprovisioned.pop() else { return };
        self.provisioned += size;
        self.write::<Published>(3, "a", pool("a", 100 - self.provisioned));
        self.write::<Claim>(0, &name, bound(size, "a"));
    }
}

proptest! {
    #![proptest_config(config())]

    #[test]
    fn after_any_events_and_relists_the_ledger_equals_one_built_from_scratch(events in vec(event(), 0..120)) {
        let empty = || {
            let mut replica = Replica::new(Ledger::trusting(), &[]);
            replica.delete::<Class>("local");
            replica.ledger
        };
        let (mut incremental, mut objects, mut behind) = (empty(), Objects::new(), BTreeSet::new());
        for event in events {
            match event {
                Event::Change { kind, name, object, missed } => {
                    if missed { behind.insert(kind); } else { kind.set(&mut incremental, name, object.as_ref()); }
                    objects.remove(&(kind, name));
                    objects.extend(object.map(|object| ((kind, name), object)));
                }
                Event::Relist(kind) => {
                    relist(&mut incremental, kind, &objects);
                    behind.remove(&kind);
                }
            }
        }
        for kind in behind {
            relist(&mut incremental, kind, &objects);
        }

        let mut rebuilt = empty();
        for ((kind, name), object) in objects.iter().rev() {
            kind.set(&mut rebuilt, name, Some(object));
        }
        prop_assert_eq!(answers(&incremental), answers(&rebuilt));
        prop_assert_eq!(&incremental.workloads, &rebuilt.workloads);
        prop_assert_eq!(&incremental.volumes, &rebuilt.volumes);
        for pool in incremental.topology.pools() {
            let selects = |name: &&str| objects.get(&(Kind::Node, *name)).is_some_and(|node| {
                let label = |key: &str| node["metadata"]["labels"][key].as_str();
                pool.published.topology.as_ref().is_some_and(|selector| selector.matches(label))
            });
            prop_assert!(pool.nodes.iter().map(AsRef::as_ref).eq(NAMES.into_iter().filter(selects)));
        }
    }

    #[test]
    fn however_their_watches_lag_replicas_admit_exactly_what_the_pool_holds(steps in vec(step(), 0..80)) {
        let mut replicas = [(); 2].map(|()| (Replica::new(Ledger::default(), &[("a", 100)]), [0; 4]));
        let mut cluster = Cluster { version: 100, ..Cluster::default() };
        for step in steps {
            match step {
                Step::Schedule { replica, size } => {
                    let fits = cluster.admitted + size <= 100;
                    prop_assert_eq!(cluster.schedule(&replicas[replica].0, size), fits);
                }
                Step::Provision => cluster.provision(),
                Step::Deliver { replica, watch } => {
                    let (replica, seen) = &mut replicas[replica];
                    if let Some(deliver) = cluster.watches[watch].get(seen[watch]) {
                        deliver(replica);
                        seen[watch] += 1;
                    }
                }
            }
        }

        // Once they have caught up they agree, and so does a replica that starts only now.
        let restarted = (Replica::new(Ledger::default(), &[("a", 100)]), [0; 4]);
        for (mut replica, seen) in replicas.into_iter().chain([restarted]) {
            for (history, seen) in cluster.watches.iter().zip(seen).rev() {
                history[seen..].iter().for_each(|deliver| deliver(&mut replica));
            }
            prop_assert_eq!(replica.load("a").allocatable, Some(gi(100 - cluster.admitted)));
        }
    }
}
