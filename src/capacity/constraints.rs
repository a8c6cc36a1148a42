//! Node affinity, taints and tolerations, with the meaning that the scheduler gives them.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::model::meta::null_as_default;
use crate::model::selector::{Label, Requirement};

/// A pod may be a megabyte, and the ledger keeps the constraints of each one that waits.
const MAX_BYTES: usize = 16 << 10;
const BYTES_PER_STRING: usize = 32;
const CORDON: &str = "node.kubernetes.io/unschedulable";

/// What constraints are checked against.
#[derive(Debug)]
pub struct NodeTraits {
    /// Sorted by key, and shared with the other nodes that have them.
    pub labels: Vec<Arc<Label>>,
    /// Only those that keep new pods off.
    pub taints: Vec<Taint>,
}

impl NodeTraits {
    pub fn label(&self, key: &str) -> Option<&str> {
        let at = self.labels.binary_search_by(|label| label.0.as_str().cmp(key)).ok()?;
        Some(self.labels.get(at)?.1.as_str())
    }
}

/// A `v1.NodeSelector`. A node must match one of its terms.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Deserialize)]
pub struct NodeSelector {
    #[serde(default, rename = "nodeSelectorTerms", deserialize_with = "null_as_default")]
    pub terms: Vec<Term>,
}

/// A `v1.NodeSelectorTerm`. An empty one matches no node.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Term {
    #[serde(deserialize_with = "null_as_default", skip_serializing_if = "Vec::is_empty")]
    match_expressions: Vec<Requirement>,
    /// The node's name is the only field that may be named.
    #[serde(deserialize_with = "null_as_default", skip_serializing_if = "Vec::is_empty")]
    match_fields: Vec<Requirement>,
}

impl Term {
    pub fn of_labels(match_expressions: Vec<Requirement>) -> Self {
        Self { match_expressions, match_fields: Vec::new() }
    }

    fn requirements(&self) -> impl Iterator<Item = &Requirement> {
        self.match_expressions.iter().chain(&self.match_fields)
    }
}

impl NodeSelector {
    pub fn matches(&self, name: &str, node: &NodeTraits) -> bool {
        self.terms.iter().any(|term| {
            term.requirements().next().is_some()
                && term.match_expressions.iter().all(|it| it.accepts(node.label(&it.key)))
                && term.match_fields.iter().all(|it| it.accepts(Some(name)))
        })
    }

    /// Labels that every selected node has.
    pub fn required_labels(&self) -> impl Iterator<Item = Label> {
        let only_term = if let [term] = self.terms.as_slice() { Some(term) } else { None };
        only_term
            .into_iter()
            .flat_map(|term| &term.match_expressions)
            .filter_map(Requirement::label)
    }
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
pub struct Taint {
    key: String,
    #[serde(deserialize_with = "null_as_default")]
    value: String,
    effect: String,
}

impl Taint {
    /// What a pod must tolerate to be placed on a cordoned node.
    pub fn cordon() -> Self {
        Self { key: CORDON.to_owned(), value: String::new(), effect: "NoSchedule".to_owned() }
    }

    pub fn is_cordon(&self) -> bool {
        self.key == CORDON
    }

    pub fn keeps_pods_off(&self) -> bool {
        matches!(self.effect.as_str(), "NoSchedule" | "NoExecute")
    }
}

impl fmt::Display for Taint {
    /// As `kubectl taint` takes it.
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { key, value, effect } = self;
        write!(f, "{key}{}{value}:{effect}", if value.is_empty() { "" } else { "=" })
    }
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
pub struct Toleration {
    #[serde(deserialize_with = "null_as_default")]
    key: String,
    #[serde(deserialize_with = "null_as_default")]
    operator: String,
    #[serde(deserialize_with = "null_as_default")]
    value: String,
    #[serde(deserialize_with = "null_as_default")]
    effect: String,
}

impl Toleration {
    fn tolerates(&self, taint: &Taint) -> bool {
        let value_matches = match self.operator.as_str() {
            "Exists" => true,
            "" | "Equal" => self.value == taint.value,
            _ => false,
        };
        value_matches
            && (self.key.is_empty() || self.key == taint.key)
            && (self.effect.is_empty() || self.effect == taint.effect)
    }
}

/// What a pod's own spec says of its node.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Constraints {
    pub labels: BTreeMap<String, String>,
    pub affinity: Option<NodeSelector>,
    pub tolerations: Vec<Toleration>,
}

impl Constraints {
    /// `None` if they are too large to keep.
    pub fn bounded(self) -> Option<Self> {
        let bytes: usize = self.strings().map(|text| BYTES_PER_STRING + text.len()).sum();
        let terms = self.affinity.as_ref().map_or(0, |affinity| affinity.terms.len());
        (bytes + terms * BYTES_PER_STRING <= MAX_BYTES).then_some(self)
    }

    pub fn selects(&self, name: &str, node: &NodeTraits) -> bool {
        self.labels.iter().all(|(key, value)| node.label(key) == Some(value))
            && self.affinity.as_ref().is_none_or(|affinity| affinity.matches(name, node))
    }

    pub fn untolerated<'a>(&self, node: &'a NodeTraits) -> Option<&'a Taint> {
        node.taints.iter().find(|taint| !self.tolerations.iter().any(|it| it.tolerates(taint)))
    }

    fn strings(&self) -> impl Iterator<Item = &String> {
        let labels = self.labels.iter().flat_map(<[_; 2]>::from);
        let terms = self.affinity.iter().flat_map(|affinity| &affinity.terms);
        let requirements = terms
            .flat_map(Term::requirements)
            .flat_map(|it| std::iter::once(&it.key).chain(it.values()));
        let tolerations =
            self.tolerations.iter().flat_map(|it| [&it.key, &it.operator, &it.value, &it.effect]);
        labels.chain(requirements).chain(tolerations)
    }
}
