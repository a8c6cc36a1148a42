//! Two replicas whose configurations differ for a while, with another webhook between their calls.

use jiff::Timestamp;
use proptest::prelude::*;
use serde_json::{Value, json};

use super::{call, deployment, driver, leaders_field_manager};
use crate::admission::testing::{Bench, seeded};
use crate::config::Config;
use crate::reconcile::superseded::Superseded;
use crate::rules::table::NAMES;

/// Which replica answers the first call of a request, and which the second.
type Route = [usize; 2];

#[derive(Clone, Copy, Debug)]
enum Move {
    /// Once both replicas have the last change.
    ChangeInputs,
    Reload(usize),
    Failover,
    Reconcile(Route),
    Apply(Route),
    Replace(Route),
    EditLabel(Route),
    EditManifest(Route),
}

struct Replica {
    version: u32,
    bench: Bench,
}

struct World {
    latest: u32,
    replicas: [Replica; 2],
    leader: usize,
    superseded: Superseded,
    has_mirror: bool,
    manifest: Value,
    stored: Value,
}

fn config(version: u32) -> String {
    let topology = if version.is_multiple_of(2) { "HighlyAvailable" } else { "External" };
    let cluster =
        json!({"topology": topology, "proxy": {"httpProxy": format!("http://v{version}")}});
    json!({"variables": {"IMAGE": format!("registry/driver:v{version}")}, "cluster": cluster})
        .to_string()
}

fn parsed(version: u32) -> Config {
    Config::parse(config(version).as_bytes(), &NAMES).unwrap()
}

fn replica(version: u32) -> Replica {
    Replica { version, bench: Bench::new(&config(version), &[]) }
}

impl World {
    fn new(has_mirror: bool) -> Self {
        let annotations = json!({"config.openshift.io/inject-proxy": "driver", "plimsoll.dev/replicas": "topology"});
        let mut manifest = deployment(&annotations, &json!({"image": "${IMAGE}", "args": ["0"]}));
        manifest["spec"]["template"]["spec"]["nodeSelector"] =
            json!({"node-role.kubernetes.io/master": ""});
        let mut world = Self {
            latest: 0,
            replicas: [replica(0), replica(0)],
            leader: 0,
            superseded: Superseded::default(),
            has_mirror,
            manifest,
            stored: Value::Null,
        };
        world.write(&world.manifest.clone(), [0, 0], None);
        world
    }

    /// As the API server does: Plimsoll, the other webhook, and after a change by that one Plimsoll again.
    fn write(&mut self, sent: &Value, [first, second]: Route, field_manager: Option<&str>) {
        let stored = Some(&self.stored).filter(|stored| !stored.is_null());
        let mut object = call(&self.replicas[first].bench, sent, stored, field_manager);
        let image = driver(&mut object, "image");
        if self.has_mirror
            && let Some(path) = image.as_str().unwrap().strip_prefix("registry/")
        {
            *image = format!("mirror/{path}").into();
            object = call(&self.replicas[second].bench, &object, stored, field_manager);
        }
        self.stored = object;
    }

    /// The manifest's fields over the stored object, as `kubectl apply` merges them.
    fn applied(&self) -> Value {
        let (mut sent, mut manifest) = (self.stored.clone(), self.manifest.clone());
        for field in ["image", "args"] {
            *driver(&mut sent, field) = driver(&mut manifest, field).take();
        }
        for field in ["/spec/replicas", "/spec/template/spec/nodeSelector"] {
            *sent.pointer_mut(field).unwrap() = manifest.pointer_mut(field).unwrap().take();
        }
        sent
    }

    fn play(&mut self, next: Move) {
        match next {
            Move::ChangeInputs => {
                self.latest += u32::from(self.replicas.iter().all(|it| it.version == self.latest));
            }
            Move::Reload(index) if self.replicas[index].version == self.latest => {}
            Move::Reload(index) => {
                let old = std::mem::replace(&mut self.replicas[index], replica(self.latest));
                self.superseded.note(
                    &parsed(old.version),
                    &parsed(self.latest),
                    Timestamp::UNIX_EPOCH,
                );
            }
            Move::Failover => self.leader = 1 - self.leader,
            Move::Reconcile(route) => {
                let leader = &self.replicas[self.leader];
                if !self.superseded.holds(&parsed(leader.version), Timestamp::UNIX_EPOCH) {
                    let field_manager = leaders_field_manager(&leader.bench, &self.stored);
                    self.write(&self.stored.clone(), route, Some(&field_manager));
                }
            }
            Move::Apply(route) => self.write(&self.applied(), route, None),
            Move::Replace(route) => self.write(&self.manifest.clone(), route, None),
            Move::EditLabel(route) => {
                let mut sent = self.stored.clone();
                sent["metadata"]["labels"]["edited"] = format!("{route:?}").into();
                self.write(&sent, route, None);
            }
            Move::EditManifest(route) => {
                driver(&mut self.manifest, "args").as_array_mut().unwrap().push("more".into());
                self.write(&self.applied(), route, None);
            }
        }
    }

    /// The version that is stored, on which the image, the proxy and the topology must agree.
    fn version(&mut self) -> u32 {
        let prefix = if self.has_mirror { "mirror/driver:v" } else { "registry/driver:v" };
        let image = driver(&mut self.stored, "image").as_str().unwrap();
        let version: u32 = image.strip_prefix(prefix).expect(image).parse().unwrap();
        let proxy = json!([{"name": "HTTP_PROXY", "value": format!("http://v{version}")}]);
        assert_eq!(*driver(&mut self.stored, "env"), proxy);
        let spec = &self.stored["spec"];
        let selects = spec["template"]["spec"]["nodeSelector"] != json!({});
        let expected = if version.is_multiple_of(2) { (json!(2), true) } else { (json!(1), false) };
        assert_eq!((spec["replicas"].clone(), selects), expected);
        version
    }
}

fn moves() -> impl Strategy<Value = Vec<Move>> {
    let route = || [0..2_usize, 0..2];
    let one = prop_oneof![
        Just(Move::ChangeInputs),
        (0..2_usize).prop_map(Move::Reload),
        Just(Move::Failover),
        route().prop_map(Move::Reconcile),
        route().prop_map(Move::Apply),
        route().prop_map(Move::Replace),
        route().prop_map(Move::EditLabel),
        route().prop_map(Move::EditManifest),
    ];
    prop::collection::vec(one, 1..60)
}

proptest! {
    #![proptest_config(seeded(200))]

    #[test]
    fn pods_roll_only_with_cause_never_backwards_and_end_on_the_last_values(moves in moves(), has_mirror: bool) {
        let mut world = World::new(has_mirror);
        for next in moves {
            let (version, template) = (world.version(), world.stored["spec"]["template"].clone());
            world.play(next);
            match next {
                Move::Reconcile(_) if world.version() > version => {}
                Move::EditManifest(_) => prop_assert_eq!(world.version(), version),
                _ => prop_assert_eq!(&world.stored["spec"]["template"], &template, "{:?}", next),
            }
        }
        for next in [Move::Reload(0), Move::Reload(1), Move::Reconcile([0, 1])] {
            world.play(next);
        }
        prop_assert_eq!(world.version(), world.latest);
    }
}
