//! From a release image to the installer and CLI images inside it.

use jiff::SignedDuration;

use super::conditions::IMAGES_NOT_RESOLVED;
use super::ownership::{self, Tie};
use super::requirements::Release;
use super::walk::{Break, Flow, Walk};
use super::{Action, installer, names, pods};
use crate::hive::api::ConditionStatus::{False, True};
use crate::hive::api::keys;
use crate::model::resource::JOBS;

const JOB_FAILED: &str = "JobToResolveImagesFailed";
/// Hive's word for an image that the install does without.
const NO_IMAGE: &str = "<NONE>";
/// A signature store may be down, or get the signature later, and no watch would tell.
const VERIFY_AGAIN: SignedDuration = SignedDuration::from_mins(1);

/// Goes on once the release is verified and both images are in the status.
pub(super) fn resolve(walk: &mut Walk, release: &Release) -> Flow {
    if let Err(cause) = walk.signature(&release.image)? {
        walk.retry_in(VERIFY_AGAIN);
        return Err(unresolved(walk, "ReleaseImageVerificationFailed", cause));
    }
    match given_installer(walk) {
        None => run_job(walk, release)?,
        Some(_) if is_resolved(walk) => {}
        Some("") => {
            let message = "minimal-install-mode needs spec.provisioning.installerImageOverride";
            return Err(unresolved(walk, "MinimalInstallModeWithoutImageOverride", message));
        }
        Some(image) => {
            walk.status.installer_image = Some(image.to_owned());
            walk.status.cli_image = Some(NO_IMAGE.to_owned());
        }
    }
    let message = "The installer and CLI images are known";
    walk.conditions.set(IMAGES_NOT_RESOLVED, False, "ImagesResolved", message);
    Ok(())
}

fn is_resolved(walk: &Walk) -> bool {
    walk.status.installer_image.is_some() && walk.status.cli_image.is_some()
}

fn unresolved(walk: &mut Walk, reason: &str, message: &str) -> Break {
    walk.conditions.set(IMAGES_NOT_RESOLVED, True, reason, message);
    Break::Wait
}

/// The installer image, where it is not for a Job to find.
fn given_installer<'a>(walk: &Walk<'a>) -> Option<&'a str> {
    let spec = &walk.cd.spec;
    let mut kinds = walk.settings.hive.cluster_install_kinds.iter().flatten();
    if let Some(reference) = &spec.cluster_install_ref
        && kinds.any(|kind| kind.skip_image_set_job && reference.is_of(kind))
    {
        return Some(NO_IMAGE);
    }
    let provisioning = spec.provisioning.as_ref();
    let image = provisioning.map_or("", |provisioning| &provisioning.installer_image_override);
    walk.cd.flag(keys::MINIMAL_INSTALL).then_some(image)
}

/// The Job writes the two images into the ClusterDeployment's status itself.
fn run_job(walk: &mut Walk, release: &Release) -> Flow {
    let complaint = walk.conditions.stored(IMAGES_NOT_RESOLVED);
    if complaint.is_some_and(|old| old.status == True && old.reason != JOB_FAILED) {
        walk.conditions.reset(IMAGES_NOT_RESOLVED);
    }
    let id = walk.id(JOBS, &names::image_set_job(walk.cd));
    let job = match walk.object(&id)? {
        Some(job) if ownership::tie(walk.cd, &job.metadata) != Tie::Foreign => job,
        _ if is_resolved(walk) => return Ok(()),
        Some(_) => {
            let message = format!("{id} belongs to something else; remove it");
            return Err(unresolved(walk, "JobConflict", &message));
        }
        None => {
            installer::admit(walk, "imageset")?;
            return Err(Action::create(id, &pods::image_set_job(walk, release)).into());
        }
    };
    let Some(end) = job.holds("Failed").or(job.holds("Complete")) else {
        return Err(Break::Wait);
    };
    let outcome = if is_resolved(walk) {
        Ok(())
    } else {
        let (kind, reason, message) = (&end.kind, &end.reason, &end.message);
        let message = format!("{id} ended without the images: {kind} ({reason}) {message}");
        Err(unresolved(walk, JOB_FAILED, message.trim_end()))
    };
    walk.delete(JOBS, &job.metadata)?;
    outcome
}
