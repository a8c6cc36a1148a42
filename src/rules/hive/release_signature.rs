//! The `release-signature` rule: clusters are installed only from signed releases.

use super::Reviewed;
use crate::hive::api::{self, ClusterImageSet};
use crate::model::Key;
use crate::model::finding::Finding;
use crate::model::resource::CLUSTER_IMAGE_SETS;
use crate::rules::{Answer, Context, Halt, Lookup, Outcome, Verdict};

/// Where a ClusterDeployment's release image comes from.
#[derive(PartialEq)]
enum Release<'a> {
    Image(&'a str),
    ImageSet(&'a str),
    Unnamed,
}

/// Judges a ClusterDeployment when it is created, or comes to need another release.
pub fn check_deployment(context: &Context) -> Outcome {
    let Some((old, new)) = Reviewed::written(context)? else { return Ok(Verdict::default()) };
    let Some(wanted) =
        release(&new).filter(|wanted| old.as_ref().and_then(release).as_ref() != Some(wanted))
    else {
        return Ok(Verdict::default());
    };
    let (field, problem) = match wanted {
        Release::Image(image) => ("spec.provisioning.releaseImage", distrust(context, image)?),
        Release::ImageSet(name) => ("spec.provisioning.imageSetRef", distrust_set(context, name)?),
        Release::Unnamed => (
            "spec.provisioning",
            Some("names no release to verify; set releaseImage or imageSetRef".to_owned()),
        ),
    };
    let mut findings = Vec::from_iter(problem.map(|problem| Finding::deny(field, problem)));
    // Only whole releases have signatures in a store, so denying this would forbid the field.
    if new
        .view
        .spec
        .provisioning
        .as_ref()
        .is_some_and(|provisioning| !provisioning.installer_image_override.is_empty())
    {
        let message = "this image is not covered by the release's signature";
        findings.push(Finding::warn("spec.provisioning.installerImageOverride", message));
    }
    Ok(findings.into())
}

/// Judges a ClusterImageSet when it is created, or its image changes.
pub fn check_image_set(context: &Context) -> Outcome {
    let image = api::read::<ClusterImageSet>(&context.object()?)?.spec.release_image;
    let old = context.old_object()?.and_then(|old| api::read::<ClusterImageSet>(&old).ok());
    if old.is_some_and(|old| old.spec.release_image == image) {
        return Ok(Verdict::default());
    }
    let problem = distrust(context, &image)?;
    Ok(problem
        .map(|problem| Finding::deny("spec.releaseImage", problem).into())
        .unwrap_or_default())
}

/// `None` if Hive installs nothing itself. A ClusterInstall's image set is judged when that is written.
fn release(deployment: &Reviewed) -> Option<Release<'_>> {
    let image = deployment.view.release_image().map(Release::Image);
    let set = deployment.view.image_set().map(Release::ImageSet);
    deployment.awaits_provisioning().then(|| image.or(set).unwrap_or(Release::Unnamed))
}

/// The set may predate the rule or today's keyrings, so its image is verified again.
fn distrust_set(context: &Context, name: &str) -> Result<Option<String>, Halt> {
    let Some(set) = context.fetch::<ClusterImageSet>(CLUSTER_IMAGE_SETS, &Key::cluster(name))?
    else {
        return Ok(Some(format!(
            "ClusterImageSet {name} does not exist, so its image cannot be verified; create it first"
        )));
    };
    Ok(distrust(context, &set.spec.release_image)?
        .map(|problem| format!("ClusterImageSet {name}: {problem}")))
}

/// Why the image is not trusted, unless it is.
fn distrust(context: &Context, image: &str) -> Result<Option<String>, Halt> {
    let undecided = || Halt::Undecided("release verification is not set up".to_owned());
    let settings = context.config.release_verification.as_ref().ok_or_else(undecided)?;
    let lookup =
        Lookup::Signature { config_map: settings.config_map.clone(), image: image.to_owned() };
    match context.answer(lookup)? {
        Answer::Signature(verdict) => Ok(verdict.as_ref().err().map(ToString::to_string)),
        _ => Err(undecided()),
    }
}
