//! Takes one document through the steps that the API server would.

use serde_json::Value;
use serde_json::value::{RawValue, to_raw_value};
use tokio::time::Instant;

use super::input::Entry;
use super::{Checker, Judged, Operation, PATIENCE, saved};
use crate::admission::Reported;
use crate::apply::refusals::{self, ClassOfClaim};
use crate::apply::{self, Stored};
use crate::hive::install_config;
use crate::input::manifests::Manifest;
use crate::model::Key;
use crate::model::resource::{CLAIMS, Resource, SECRETS, STATEFUL_SETS, STORAGE_CLASSES};
use crate::rules::table::INSTALL_CONFIG;
use crate::rules::{Phase, Request};
use crate::trace::Span;

/// A request, but for its object.
pub struct Target {
    pub resource: &'static Resource,
    pub key: Key,
    pub stored: Option<Box<RawValue>>,
}

impl Target {
    /// `None` for a kind that no rule reads.
    pub fn of(manifest: &Manifest, stored: Option<&Stored>) -> serde_json::Result<Option<Self>> {
        let (Some(resource), key) = manifest.identify() else { return Ok(None) };
        let stored = stored.map(|stored| to_raw_value(&stored.object)).transpose()?;
        Ok(Some(Self { resource, key, stored }))
    }

    pub fn request<'a>(&'a self, object: &'a RawValue) -> Request<'a> {
        let request = Request::create(self.resource, &self.key, object);
        match &self.stored {
            Some(stored) => request.updating(stored),
            None => request,
        }
    }
}

impl Checker<'_> {
    /// Makes a Secret or a ConfigMap state before its turn, as what refers to it may come first.
    pub(super) fn join_early(self, entry: &Entry, stored: Option<&Stored>) -> anyhow::Result<()> {
        let written = &entry.document.value;
        let stored = stored.cloned().map(|stored| saved::reveal(stored, written));
        self.join(&merged(entry, stored.as_ref())?)
    }

    fn join(self, object: &Value) -> anyhow::Result<()> {
        Ok(self.cluster.store(&Manifest::new(object)?)?)
    }

    /// Fails if the document does not have the shape of its kind.
    pub(super) async fn judge(self, judged: &mut Judged) -> anyhow::Result<()> {
        let (entry, written) = (&judged.entry, &judged.entry.document.value);
        let Some(manifest) = &entry.manifest else {
            let findings = install_config::validate_document(written);
            judged.findings = self.in_mode(&INSTALL_CONFIG, "", findings);
            return Ok(());
        };
        if let Some(stored) = judged.stored.take() {
            judged.stored = Some(self.restore(manifest, stored, written).await?);
        }
        let stored = judged.stored.as_ref();
        let mut object = merged(entry, stored)?;
        let is_as_stored =
            |object: &Value| stored.is_some_and(|it| apply::is_same(&it.object, object));
        let mut is_unchanged = is_as_stored(&object);

        if !is_unchanged && let Some(target) = Target::of(manifest, stored)? {
            let unpatched = object.clone();
            let mut findings = self.review(Phase::Mutate, &target, &mut object).await?;
            // The patch may give back what it gave before, as to a placeholder. If it undoes an edit,
            // the author must hear of it.
            let undoes_an_edit = !stored.is_some_and(|stored| stored.was_applied_from(written))
                && findings.iter().any(|reported| reported.finding.describes_patch);
            let is_denied = findings.iter().any(|reported| reported.finding.denies());
            is_unchanged = is_as_stored(&object) && !undoes_an_edit && !is_denied;
            if !is_unchanged {
                let refusals = self.refusals(&target, stored, &object).await?;
                // The API server validates between the two phases.
                if !refusals.iter().any(|reported| reported.finding.denies()) {
                    findings.extend(self.review(Phase::Validate, &target, &mut object).await?);
                }
                judged.findings = [findings, refusals].concat();
                judged.unpatched = (unpatched != object).then_some(unpatched);
            }
        }
        if is_unchanged {
            judged.operation = Operation::Unchanged;
        } else if judged.allowed() {
            self.join(&object)?;
        }
        judged.object = object;
        Ok(())
    }

    /// Undoes what `plimsoll save-state` did to an object, as far as the manifest can tell.
    async fn restore(
        self,
        manifest: &Manifest,
        stored: Stored,
        written: &Value,
    ) -> anyhow::Result<Stored> {
        let mut stored = saved::reveal(stored, written);
        if saved::take_mark(&mut stored.object)
            && let Some(target) = Target::of(manifest, None)?
        {
            self.review(Phase::Mutate, &target, &mut stored.object).await?;
        }
        Ok(stored)
    }

    /// Runs one phase, and applies its patch.
    pub(super) async fn review(
        self,
        phase: Phase,
        target: &Target,
        object: &mut Value,
    ) -> anyhow::Result<Vec<Reported>> {
        let json = to_raw_value(object)?;
        let deadline = Instant::now() + PATIENCE;
        let decision =
            self.pipeline.review(phase, &target.request(&json), deadline, &Span::default()).await;
        if let Some(error) = decision.unreadable {
            return Err(error.into());
        }
        decision.patch.apply_to(object)?;
        Ok(decision.findings)
    }

    async fn refusals(
        self,
        target: &Target,
        stored: Option<&Stored>,
        new: &Value,
    ) -> anyhow::Result<Vec<Reported>> {
        let Some(Stored { object: old, .. }) = stored else { return Ok(Vec::new()) };
        let findings = if target.resource == CLAIMS {
            let name = Key::cluster(refusals::class_name(old).unwrap_or_default());
            let class = self.cluster.get(STORAGE_CLASSES, &name).await?;
            let class: Option<Value> =
                class.map(|it| serde_json::from_str(it.get())).transpose()?;
            let is_live = self.cluster.client().is_some();
            let missing = if is_live { ClassOfClaim::Absent } else { ClassOfClaim::Unknown };
            refusals::of_claim(old, new, class.as_ref().map_or(missing, ClassOfClaim::Found))
        } else if target.resource == STORAGE_CLASSES {
            refusals::of_class(old, new)
        } else if target.resource == STATEFUL_SETS {
            refusals::of_stateful_set(old, new)
        } else {
            Vec::new()
        };
        let findings = findings.into_iter().map(|refusal| refusals::unless_replaced(new, refusal));
        Ok(findings.map(|finding| Reported::new(refusals::NAME, &finding)).collect())
    }
}

/// The object that the API server would be sent.
fn merged(entry: &Entry, stored: Option<&Stored>) -> anyhow::Result<Value> {
    let Some(stored) = stored else { return Ok(entry.document.value.clone()) };
    let merged = apply::merge(stored, &entry.document.value);
    if entry.is(SECRETS) {
        return Ok(serde_json::from_str(Manifest::new(&merged)?.json.get())?);
    }
    Ok(merged)
}
