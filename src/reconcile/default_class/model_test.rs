//! Promises 2 and 4 as properties. People and controllers act at random, through the real rule and
//! the controller's plan, and an account of what people asked for says what must come of it.

use std::collections::BTreeMap;

use jiff::{SignedDuration, Timestamp};
use proptest::prelude::*;
use serde_json::value::to_raw_value;
use serde_json::{Value, json};

use super::plan::{Plan, plan};
use crate::admission::Review;
use crate::admission::testing::{review_of, seeded};
use crate::capacity::fuel::Fuel;
use crate::config::Config;
use crate::model::meta::{Meta, MetaOnly};
use crate::model::reservation::Reservation;
use crate::model::storage_class::{Class, DEMOTED, IS_DEFAULT};
use crate::model::{Key, class_choices};
use crate::rules::table::DEFAULT_CLASS;
use crate::rules::{Answer, Answers, Context, Halt, Lookup, Operation, Phase, Verdict};
use crate::snapshot::Snapshot;

const PERSON: &str = "alice";
const OPERATOR: &str = "system:serviceaccount:storage:operator";
const PLIMSOLL: &str = "system:serviceaccount:plimsoll-system:plimsoll";
// In seconds, and spelt out so as not to change along with Plimsoll's.
const TEN_MINUTES: i64 = 600;
const GRACE: i64 = 30;

type Name = &'static str;

#[derive(Clone, Debug)]
enum Step {
    /// Creates the class or updates it. A replace sends none of the stored annotations.
    Apply {
        user: Name,
        class: Name,
        asks: bool,
        replaces: bool,
    },
    /// An operator applies a copy of a class that was refused.
    ApplyCopy(Name),
    Delete {
        user: Name,
        class: Name,
    },
    /// As Longhorn edits a class.
    Recreate {
        class: Name,
        asks: bool,
    },
    Wait(i64),
}

/// An API server with Plimsoll in it, and a clock in seconds.
#[derive(Default)]
struct Cluster {
    classes: BTreeMap<String, Value>,
    leases: BTreeMap<String, String>,
    config: Config,
    now: i64,
    version: u64,
}

fn meta(class: &Value) -> Meta {
    serde_json::from_value::<MetaOnly>(class.clone()).unwrap().metadata
}

fn has_event(verdict: &Verdict, reason: &str, text: &str) -> bool {
    verdict.events.iter().any(|(_, event)| event.reason == reason && event.note.contains(text))
}

impl Cluster {
    fn time(&self) -> Timestamp {
        Timestamp::UNIX_EPOCH + SignedDuration::from_secs(self.now)
    }

    fn defaults(&self) -> Vec<String> {
        let classes = self.snapshot().classes.into_values();
        classes.filter(|class| class.default).map(|class| class.name).collect()
    }

    fn snapshot(&self) -> Snapshot {
        let class = |(name, class)| (Key::cluster(name), Class::from(&meta(class)));
        let choices = self.leases.get(class_choices::LEASE).into_iter();
        Snapshot {
            classes: self.classes.iter().map(|(name, it)| class((name.as_str(), it))).collect(),
            class_choices: choices
                .map(|it| (Key::default(), serde_json::from_str(it).unwrap()))
                .collect(),
            ..Snapshot::default()
        }
    }

    fn look_up(&self, lookup: &Lookup) -> Answer {
        let raw = |class| to_raw_value(class).unwrap();
        match lookup {
            Lookup::List(..) => Answer::Objects(self.classes.values().map(raw).collect()),
            Lookup::Object(_, key) => {
                Answer::Objects(Vec::from_iter(self.classes.get(&key.name).map(raw)))
            }
            Lookup::Reservation(name) => Answer::Reservation(Reservation {
                content: self.leases.get(name).cloned(),
                version: None,
            }),
            other => panic!("{other:?}"),
        }
    }

    fn review(&mut self, user: Name, operation: Operation, object: &Value) -> Verdict {
        let stored = self.classes.get(&meta(object).name);
        let body = review_of(operation, object, stored, user);
        let Review::Readable(request) = Review::parse(body.as_bytes()).unwrap() else {
            panic!("{body}")
        };
        let phase = if operation == Operation::Delete { Phase::Validate } else { Phase::Mutate };
        let check = DEFAULT_CLASS.check(phase, &request).unwrap();
        let (snapshot, stored, mut answers) = (self.snapshot(), stored.map(meta), Answers::new());
        let verdict = loop {
            match check(&Context {
                request: &request,
                stored: stored.as_ref(),
                snapshot: &snapshot,
                config: &self.config,
                now: self.time(),
                answers: &answers,
                fuel: &Fuel::unlimited(),
            }) {
                Err(Halt::Needs(lookups)) => {
                    answers.extend(lookups.iter().map(|it| (it.clone(), self.look_up(it))));
                }
                outcome => break outcome.unwrap(),
            }
        };
        assert!(verdict.findings.iter().all(|finding| !finding.denies()), "an apply is broken");
        self.leases.extend(verdict.reservations.iter().cloned());
        verdict
    }

    fn write(&mut self, user: Name, mut object: Value) -> Verdict {
        let name = meta(&object).name;
        let operation =
            if self.classes.contains_key(&name) { Operation::Update } else { Operation::Create };
        let verdict = self.review(user, operation, &object);
        verdict.patch.apply_to(&mut object).unwrap();
        // As the API server does when a later webhook has changed the object.
        let again = self.review(user, operation, &object);
        assert!(again.patch.is_empty(), "{again:?}");
        self.version += 1;
        object["metadata"]["resourceVersion"] = self.version.to_string().into();
        self.classes.insert(name, object);
        verdict
    }

    fn reconcile(&mut self) {
        for (name, class) in self.classes.clone() {
            match plan(&name, &self.snapshot(), &self.config, self.time()) {
                Plan::Promote { not_before: None } => {
                    let verdict = self.write(PLIMSOLL, class);
                    assert!(has_event(&verdict, "MadeDefault", PERSON), "{verdict:?}");
                }
                Plan::Set { .. } => panic!("there is no pin"),
                Plan::Leave | Plan::Promote { .. } | Plan::Report { .. } => {}
            }
        }
    }
}

/// The cluster, and what its owner is owed.
#[derive(Default)]
struct Model {
    cluster: Cluster,
    chosen: BTreeMap<Name, bool>,
    refused_at: BTreeMap<Name, i64>,
    deleted_at: BTreeMap<Name, i64>,
    /// When the last default went, and from when another is to take its place.
    vacancy: Option<(i64, i64)>,
}

impl Model {
    fn take(&mut self, step: &Step) {
        match *step {
            Step::Apply { user, class, asks, replaces } => {
                let stored =
                    self.cluster.classes.get(class).map(|it| &it["metadata"]["annotations"]);
                let kept = if replaces { None } else { stored.cloned() };
                self.apply(user, class, asks, kept.unwrap_or_default());
            }
            Step::ApplyCopy(class) => self.apply(OPERATOR, class, false, json!({DEMOTED: "true"})),
            Step::Delete { user, class } => self.delete(user, class),
            Step::Recreate { class, asks } => {
                self.delete(OPERATOR, class);
                self.wait(2);
                self.apply(OPERATOR, class, asks, Value::Null);
            }
            Step::Wait(seconds) => self.wait(seconds),
        }
        self.wait(1);
    }

    fn apply(&mut self, user: Name, class: Name, asks: bool, mut annotations: Value) {
        let (before, existed) = (self.cluster.defaults(), self.cluster.classes.contains_key(class));
        let was_default = before.iter().any(|name| name == class);
        annotations[IS_DEFAULT] = asks.to_string().into();
        let metadata = json!({"name": class, "annotations": annotations});
        let object = json!({"apiVersion": "storage.k8s.io/v1", "kind": "StorageClass", "metadata": metadata});
        let verdict = self.cluster.write(user, object);
        let default = self.cluster.defaults().iter().any(|name| name == class);

        if default {
            // A request is spent once its class is default, whoever made it so.
            self.refused_at.remove(class);
        }
        if default != asks {
            assert!(has_event(&verdict, "Overruled", user), "overruled in silence: {verdict:?}");
            assert!(!verdict.findings.is_empty(), "overruled with no warning");
        }
        if user == PERSON {
            assert!(asks || !default, "a person can always unmark");
            assert!(default == asks || !before.is_empty(), "a person is left with no default");
            if !existed {
                self.chosen.remove(class);
            }
            if default != asks {
                self.refused_at.insert(class, self.cluster.now);
            } else if existed && default != was_default {
                self.chosen.insert(class, default);
                self.refused_at.remove(class);
            }
            if default && !was_default {
                self.supersede_deleted_defaults();
            }
        } else {
            let is_prompt = existed
                || self.deleted_at.get(class).is_some_and(|at| self.cluster.now - at < GRACE);
            match self.chosen.get(class) {
                Some(&chosen) if !chosen || is_prompt || before.is_empty() => {
                    assert_eq!(default, chosen, "a person's choice of {class} is lost");
                }
                _ => {
                    assert_eq!(default, asks && (was_default || before.is_empty()));
                    // A choice lapses if its class is back late, and another has taken its place.
                    self.chosen.remove(class);
                }
            }
        }
        self.note_vacancy(&before, &verdict, 0);
    }

    fn delete(&mut self, user: Name, class: Name) {
        let before = self.cluster.defaults();
        let Some(stored) = self.cluster.classes.get(class).cloned() else { return };
        let verdict = self.cluster.review(user, Operation::Delete, &stored);
        self.cluster.classes.remove(class);
        self.refused_at.remove(class);
        self.deleted_at.insert(class, self.cluster.now);
        if user == PERSON && before.len() > 1 && before.iter().any(|name| name == class) {
            self.chosen.remove(class);
        }
        self.note_vacancy(&before, &verdict, if user == PERSON { 0 } else { GRACE });
    }

    fn note_vacancy(&mut self, before: &[String], verdict: &Verdict, wait: i64) {
        if !before.is_empty() && self.cluster.defaults().is_empty() {
            self.vacancy = Some((self.cluster.now, self.cluster.now + wait));
            assert!(!verdict.findings.is_empty(), "the last default went with no warning");
            assert_eq!(has_event(verdict, "NoDefault", ""), self.asked_for().is_none());
        }
    }

    /// The class that a person last asked for in vain, in the ten minutes before the vacancy.
    fn asked_for(&self) -> Option<Name> {
        let (vacated, _) = self.vacancy?;
        let recent = self.refused_at.iter().filter(|(_, at)| vacated - **at <= TEN_MINUTES);
        recent.max_by_key(|(_, at)| **at).map(|(class, _)| *class)
    }

    fn supersede_deleted_defaults(&mut self) {
        self.chosen.retain(|class, default| !*default || self.cluster.classes.contains_key(*class));
    }

    /// The controller runs at once, when a vacancy is due, and at the end.
    fn wait(&mut self, seconds: i64) {
        let (start, end) = (self.cluster.now, self.cluster.now + seconds);
        let due = self.vacancy.map_or(start, |(_, due)| due);
        for now in [start, due.clamp(start, end), end] {
            self.cluster.now = now;
            let mut expected = self.cluster.defaults();
            if expected.is_empty()
                && now >= due
                && let Some(class) = self.asked_for()
            {
                expected.push(class.to_owned());
                self.chosen.insert(class, true);
                self.refused_at.remove(class);
                self.supersede_deleted_defaults();
            }
            self.cluster.reconcile();
            assert_eq!(self.cluster.defaults(), expected, "the default is not the one asked for");
        }
    }
}

fn any_step() -> impl Strategy<Value = Step> {
    let user = || prop::sample::select(&[PERSON, OPERATOR][..]);
    let class = || prop::sample::select(&["a", "b", "c"][..]);
    let asks = || prop::bool::weighted(0.6);
    prop_oneof![
        8 => (user(), class(), asks(), any::<bool>())
            .prop_map(|(user, class, asks, replaces)| Step::Apply { user, class, asks, replaces }),
        1 => class().prop_map(Step::ApplyCopy),
        3 => (user(), class()).prop_map(|(user, class)| Step::Delete { user, class }),
        2 => (class(), asks()).prop_map(|(class, asks)| Step::Recreate { class, asks }),
        2 => prop::sample::select(&[20, 45, 300, 590, 700][..]).prop_map(Step::Wait),
    ]
}

proptest! {
    #![proptest_config(seeded(256))]

    #[test]
    fn the_default_is_the_one_that_people_asked_for_and_never_changes_in_silence(
        steps in prop::collection::vec(any_step(), 1..40),
    ) {
        let mut model = Model::default();
        for step in &steps {
            model.take(step);
        }
    }
}
