//! What one pass over a driver found, from which its status is written.

use super::health::Health;
use super::object::LeftAlone;
use super::owner::FORCE_REMOVAL;
use crate::model::ObjectId;
use crate::model::text::clipped;

/// How many things a message names.
pub const NAMED: usize = 10;
/// The API server may quote a whole object in a refusal.
pub const LONGEST: usize = 2000;

#[derive(Clone, Debug, Default)]
pub struct Observation {
    pub failures: Vec<String>,
    pub class_failures: Vec<String>,
    pub workloads: Vec<Health>,
    /// Objects of a kind that the cluster does not serve yet.
    pub waiting: Vec<ObjectId>,
    pub left_alone: Vec<LeftAlone>,
    /// What is doubtful in the assets.
    pub warnings: Vec<String>,
    /// Which node plugins are not upgraded yet, and what they wait for.
    pub staged: Option<String>,
    /// Roles that are bound, and that neither the driver nor the cluster has.
    pub missing_roles: Vec<ObjectId>,
    /// What still needs the driver, while a removal waits.
    pub blockers: Vec<ObjectId>,
    /// Nothing of the driver is left, as was asked.
    pub removed: bool,
}

impl Observation {
    /// Everything that went wrong, in one message.
    pub fn failure(&self) -> Option<String> {
        listed(self.failures.iter().chain(&self.class_failures), "; ")
    }

    pub fn blocked(&self) -> Option<String> {
        let blockers = listed(&self.blockers, ", ")?;
        Some(format!(
            "removal waits for {blockers}; delete them, or annotate this resource with {FORCE_REMOVAL}=true"
        ))
    }

    pub fn unbound(&self) -> Option<String> {
        let roles = listed(&self.missing_roles, ", ")?;
        Some(format!("bound but missing: {roles}; create them, or add them to the assets"))
    }
}

/// The first [`NAMED`] things, or nothing when there are none.
pub fn listed(things: impl IntoIterator<Item = impl ToString>, separator: &str) -> Option<String> {
    let mut things = things.into_iter();
    let mut named: Vec<String> = things
        .by_ref()
        .take(NAMED)
        .map(|thing| clipped(&thing.to_string(), LONGEST).into_owned())
        .collect();
    named.extend(things.next().map(|_| "and more".to_owned()));
    (!named.is_empty()).then(|| named.join(separator))
}
