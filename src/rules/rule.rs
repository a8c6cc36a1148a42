//! What the [table](super::table) is made of: rules, and the ways by which objects reach them.

use super::Operation::{Create, Update};
use super::{Context, Operation, Outcome, Phase, Request};
use crate::config::{Config, FailurePolicy, Mode};
use crate::hooks;
use crate::model::Selection;
use crate::model::resource::{PODS, Resource, WORKLOADS};

pub type Check = fn(&Context) -> Outcome;

pub struct Rule {
    pub name: &'static str,
    pub default_mode: Mode,
    pub steps: &'static [(&'static Route, Check)],
    /// What it asks of objects that are already stored. Each is put to it as a new one.
    pub audits: &'static [(AuditScope, Check)],
    /// The reason of the Event that the `audit` controller puts on an object that it would deny.
    pub audit_event: Option<&'static str>,
    /// It denies when it cannot decide. Other rules allow, with a warning.
    pub fails_closed: bool,
    /// Neither the global mode nor an exemption holds it back.
    pub unconditional: bool,
    /// Its patches hold nothing secret, so a warning may quote their values.
    pub shows_values: bool,
    /// Whether it has the settings that it needs to run at all.
    pub configured: fn(&Config) -> bool,
}

/// One webhook. No two routes of a phase may match the same request, or its rules would run twice.
#[derive(Debug)]
pub struct Route {
    pub name: &'static str,
    pub phase: Phase,
    pub resources: &'static [&'static Resource],
    pub operations: &'static [Operation],
    pub objects: Objects,
    /// CEL that spares needless calls. Rules must not count on it: `plimsoll check` has no CEL.
    pub condition: Option<&'static str>,
    pub reserves: bool,
    pub failure_policy: fn(&Config) -> FailurePolicy,
}

/// Which objects a route sees, by the hooks' label.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Objects {
    All,
    /// Those that have it before or after the request.
    Hooked,
    Unhooked,
}

/// The objects of one resource that an audit lists.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct AuditScope {
    pub resource: &'static Resource,
    label: Option<&'static str>,
    unset_field: Option<&'static str>,
}

impl AuditScope {
    pub(super) const UNSCHEDULED_PODS: Self =
        Self { unset_field: Some("spec.nodeName"), ..Self::all(PODS) };

    pub(super) const fn all(resource: &'static Resource) -> Self {
        Self { resource, label: None, unset_field: None }
    }

    pub(super) const fn hooked(resource: &'static Resource) -> Self {
        Self { label: Some(hooks::LABEL_SELECTOR), ..Self::all(resource) }
    }

    pub fn selection(self) -> Selection {
        let field = self.unset_field.map(|field| (field, String::new()));
        Selection { field, label: self.label, ..Selection::default() }
    }
}

impl Rule {
    pub(super) const fn enforced(
        name: &'static str,
        steps: &'static [(&'static Route, Check)],
    ) -> Self {
        Self {
            name,
            default_mode: Mode::Enforce,
            steps,
            audits: &[],
            audit_event: None,
            fails_closed: false,
            unconditional: false,
            shows_values: false,
            configured: |_| true,
        }
    }

    pub(super) const fn advisory(
        name: &'static str,
        steps: &'static [(&'static Route, Check)],
    ) -> Self {
        Self { default_mode: Mode::Warn, ..Self::enforced(name, steps) }
    }

    pub(super) const fn showing_values(self) -> Self {
        Self { shows_values: true, ..self }
    }

    pub(super) const fn auditing(self, audits: &'static [(AuditScope, Check)]) -> Self {
        Self { audits, ..self }
    }

    pub(super) const fn failing_closed(self) -> Self {
        Self { fails_closed: true, ..self }
    }

    pub(super) const fn unconditional(self) -> Self {
        Self { unconditional: true, ..self }
    }

    /// How far the rule may go for an object in `namespace` that `user` sent. An exemption reads as
    /// `Off`.
    ///
    /// The namespace is empty for the cluster as a whole, and a stored object has no user.
    pub fn mode(&self, config: &Config, namespace: &str, user: Option<&str>) -> Mode {
        let own = config.rules.get(self.name).copied().unwrap_or(self.default_mode);
        if !(self.configured)(config) {
            Mode::Off
        } else if self.unconditional {
            own
        } else if config.exempt.covers(namespace, user) {
            Mode::Off
        } else {
            own.min(config.mode)
        }
    }

    /// What this rule runs for a request, if anything.
    pub fn check(&self, phase: Phase, request: &Request) -> Option<Check> {
        self.steps
            .iter()
            .find(|(route, _)| route.phase == phase && route.resource_of(request).is_some())
            .map(|(_, check)| *check)
    }
}

impl Route {
    pub(super) const fn new(
        name: &'static str,
        phase: Phase,
        resources: &'static [&'static Resource],
        operations: &'static [Operation],
    ) -> Self {
        let failure_policy = |_: &Config| FailurePolicy::Ignore;
        Self {
            name,
            phase,
            resources,
            operations,
            objects: Objects::All,
            condition: None,
            reserves: false,
            failure_policy,
        }
    }

    /// Admitting one of these unrendered would roll out pods whose image is `${DRIVER_IMAGE}`.
    pub(super) const fn workloads(phase: Phase) -> Self {
        let route = Self::new("workloads", phase, &WORKLOADS, &[Create, Update]);
        Self { objects: Objects::Hooked, failure_policy: |_| FailurePolicy::Fail, ..route }
    }

    /// While releases are verified, an outage must not let an unsigned one in.
    pub(super) const fn guarding_releases(self) -> Self {
        let failure_policy = |config: &Config| match config.release_verification {
            Some(_) => FailurePolicy::Fail,
            None => FailurePolicy::Ignore,
        };
        Self { failure_policy, ..self }
    }

    /// The hooked ones reach the same rules through the route of the workloads.
    pub(super) const fn unless_hooked(self) -> Self {
        Self { objects: Objects::Unhooked, ..self }
    }

    pub(super) const fn when(self, condition: &'static str) -> Self {
        Self { condition: Some(condition), ..self }
    }

    pub(super) const fn reserving(self) -> Self {
        Self { reserves: true, ..self }
    }

    pub fn resource_of(&self, request: &Request) -> Option<&'static Resource> {
        let resource = self.resources.iter().find(|resource| request.is_for(resource))?;
        self.operations.contains(&request.operation).then_some(resource)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::rules::table::{NAMES, RULES};

    #[test]
    fn a_mode_follows_the_rules_entry_the_global_cap_and_the_exemptions() {
        let exempt = "exempt: {namespaces: ['kube-*'], users: ['*']}";
        let capped = "{mode: audit, rules: {claim-fits: enforce}}";
        for (config, rule, namespace, user, expected) in [
            ("", "claim-fits", "shop", Some("alice"), Mode::Warn),
            ("rules: {claim-fits: enforce}", "claim-fits", "shop", None, Mode::Enforce),
            (capped, "claim-fits", "shop", None, Mode::Audit),
            (capped, "unresolved-placeholder", "shop", None, Mode::Enforce),
            (exempt, "claim-fits", "kube-system", None, Mode::Off),
            (exempt, "claim-fits", "shop", Some("alice"), Mode::Off),
            (exempt, "claim-fits", "shop", None, Mode::Warn),
            (exempt, "unresolved-placeholder", "kube-system", Some("alice"), Mode::Enforce),
            ("exempt: {namespaces: ['*']}", "default-class", "", None, Mode::Enforce),
            ("rules: {release-signature: enforce}", "release-signature", "", None, Mode::Off),
        ] {
            let parsed = Config::parse(config.as_bytes(), &NAMES).unwrap();
            let found = RULES.iter().find(|it| it.name == rule).unwrap();
            assert_eq!(found.mode(&parsed, namespace, user), expected, "{rule} under {config}");
        }
    }
}
