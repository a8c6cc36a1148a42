//! Puts reviews through the server's parser and pipeline, over state given as objects.

use std::sync::Arc;
use std::time::Duration;

use proptest::test_runner::{Config as ProptestConfig, RngSeed};
use serde_json::{Value, json};
use tokio::time::Instant;

use super::{Decision, Pipeline, Review};
use crate::cluster::Cluster;
use crate::config::{Config, reload};
use crate::input::manifests::Manifest;
use crate::metrics::Metrics;
use crate::rules::table::NAMES;
use crate::rules::{Operation, Phase};
use crate::trace::Span;

pub const PATIENCE: Duration = Duration::from_mins(1);

pub struct Bench {
    pub cluster: Arc<Cluster>,
    pub pipeline: Pipeline,
    pub runtime: tokio::runtime::Runtime,
    user: String,
}

/// The object as both phases leave it, and what they said.
#[derive(Debug)]
pub struct Admitted {
    pub object: Value,
    pub patched: bool,
    /// Each as `rule: field: message`.
    pub denials: Vec<String>,
    pub warnings: Vec<String>,
}

impl Bench {
    pub fn new(config: &str, state: &[Value]) -> Self {
        let metrics = Metrics::new();
        let cluster = Arc::new(Cluster::offline("plimsoll-system".to_owned(), &metrics));
        for object in state {
            cluster.store(&Manifest::new(object).unwrap()).unwrap();
        }
        let config = reload::fixed(Config::parse(config.as_bytes(), &NAMES).unwrap());
        let runtime = tokio::runtime::Builder::new_current_thread().enable_time().build().unwrap();
        Self {
            pipeline: Pipeline::new(cluster.clone(), config, &metrics),
            cluster,
            runtime,
            user: "alice".to_owned(),
        }
    }

    pub fn by(self, user: &str) -> Self {
        Self { user: user.to_owned(), ..self }
    }

    pub fn create(&self, object: &Value) -> Admitted {
        self.admit(Operation::Create, object, None)
    }

    pub fn update(&self, stored: &Value, object: &Value) -> Admitted {
        self.admit(Operation::Update, object, Some(stored))
    }

    pub fn delete(&self, stored: &Value) -> Admitted {
        self.admit(Operation::Delete, stored, Some(stored))
    }

    fn admit(&self, operation: Operation, sent: &Value, stored: Option<&Value>) -> Admitted {
        let mut object = sent.clone();
        let mutated = self.review(Phase::Mutate, operation, &object, stored);
        mutated.patch.apply_to(&mut object).unwrap();
        let validated = self.review(Phase::Validate, operation, &object, stored);
        let lines = |denies: bool| {
            let findings = mutated.findings.iter().chain(&validated.findings);
            findings
                .filter(|reported| reported.finding.denies() == denies)
                .map(super::Reported::line)
                .collect()
        };
        Admitted {
            object,
            patched: !mutated.patch.is_empty(),
            denials: lines(true),
            warnings: lines(false),
        }
    }

    fn review(
        &self,
        phase: Phase,
        operation: Operation,
        object: &Value,
        stored: Option<&Value>,
    ) -> Decision {
        let body = review_of(operation, object, stored, &self.user);
        self.runtime.block_on(answer(&self.pipeline, phase, &body))
    }
}

/// An AdmissionReview, with its fields in the API server's order.
pub fn review_of(
    operation: Operation,
    object: &Value,
    stored: Option<&Value>,
    user: &str,
) -> String {
    let (resource, key) = Manifest::new(object).unwrap().identify();
    let resource = resource.unwrap();
    let request = json!({
        "uid": "1",
        "resource": {"group": resource.group, "resource": resource.plural},
        "name": key.name,
        "namespace": key.namespace,
        "operation": operation,
        "userInfo": {"username": user},
        "object": (operation != Operation::Delete).then_some(object),
        "oldObject": stored,
    });
    json!({"kind": "AdmissionReview", "apiVersion": "admission.k8s.io/v1", "request": request})
        .to_string()
}

/// What the pipeline makes of a review, given [`PATIENCE`].
pub async fn answer(pipeline: &Pipeline, phase: Phase, body: &str) -> Decision {
    match Review::parse(body.as_bytes()).unwrap() {
        Review::Readable(request) => {
            pipeline.review(phase, &request, Instant::now() + PATIENCE, &Span::default()).await
        }
        Review::Unreadable { cause, .. } => panic!("{cause}"),
    }
}

impl Admitted {
    /// Asserts that it was allowed with one warning, and that the warning holds the text.
    #[track_caller]
    pub fn warned(&self, text: &str) -> &Self {
        assert!(
            self.denials.is_empty() && matches!(&*self.warnings, [only] if only.contains(text)),
            "{self:#?}"
        );
        self
    }

    #[track_caller]
    pub fn denied(&self, text: &str) -> &Self {
        assert!(self.denials.iter().any(|denial| denial.contains(text)), "{self:#?}");
        self
    }

    #[track_caller]
    pub fn silent(&self) -> &Self {
        assert!(self.denials.is_empty() && self.warnings.is_empty(), "{self:#?}");
        self
    }
}

/// The settings of a property test that runs the same cases every time.
pub fn seeded(cases: u32) -> ProptestConfig {
    ProptestConfig {
        cases,
        rng_seed: RngSeed::Fixed(1876),
        failure_persistence: None,
        ..ProptestConfig::default()
    }
}
