//! From a release image to the installer and CLI images inside it.

use jiff::SignedDuration;

use super::conditions::IMAGES_NOT_RESOLVED;
use super::ownership::{self, Tie};
use super::pass::{Flow, Halt, Pass};
use super::requirements::Release;
use super::{Action, Kind, installer, names, pods};
use crate::hive::api::ConditionStatus::{False, True};
use crate::hive::api::keys;

const JOB_FAILED: &str = "JobToResolveImagesFailed";
/// Hive's word for an image that the install does without.
const NO_IMAGE: &str = "<NONE>";
/// A signature store may be down, or get the signature later, and no watch would tell.
const VERIFY_AGAIN: SignedDuration = SignedDuration::from_mins(1);

/// Goes on once the release is verified and both images are in the status.
pub(super) fn resolve(pass: &mut Pass, release: &Release) -> Flow {
    if let Err(cause) = pass.signature(&release.image)? {
        pass.retry_in(VERIFY_AGAIN);
        return Err(unresolved(pass, "ReleaseImageVerificationFailed", cause));
    }
    match given_installer(pass) {
        None => run_job(pass, release)?,
        Some(_) if is_resolved(pass) => {}
        Some("") => {
            let message = "minimal-install-mode needs spec.provisioning.installerImageOverride";
            return Err(unresolved(pass, "MinimalInstallModeWithoutImageOverride", message));
        }
        Some(image) => {
            pass.status.installer_image = Some(image.to_owned());
            pass.status.cli_image = Some(NO_IMAGE.to_owned());
        }
    }
    let message = "The installer and CLI images are known";
    pass.conditions.set(IMAGES_NOT_RESOLVED, False, "ImagesResolved", message);
    Ok(())
}

fn is_resolved(pass: &Pass) -> bool {
    pass.status.installer_image.is_some() && pass.status.cli_image.is_some()
}

fn unresolved(pass: &mut Pass, reason: &str, message: &str) -> Halt {
    pass.conditions.set(IMAGES_NOT_RESOLVED, True, reason, message);
    Halt::Wait
}

/// The installer image, where it is not for a Job to find.
fn given_installer<'a>(pass: &Pass<'a>) -> Option<&'a str> {
    let spec = &pass.cd.spec;
    let mut kinds = pass.settings.hive.cluster_install_kinds.iter().flatten();
    if let Some(reference) = &spec.cluster_install_ref
        && kinds.any(|kind| kind.skip_image_set_job && reference.is_of(kind))
    {
        return Some(NO_IMAGE);
    }
    let provisioning = spec.provisioning.as_ref();
    let image = provisioning.map_or("", |provisioning| &provisioning.installer_image_override);
    pass.cd.flag(keys::MINIMAL_INSTALL).then_some(image)
}

/// The Job writes the two images into the ClusterDeployment's status itself.
fn run_job(pass: &mut Pass, release: &Release) -> Flow {
    let complaint = pass.conditions.stored(IMAGES_NOT_RESOLVED);
    if complaint.is_some_and(|old| old.status == True && old.reason != JOB_FAILED) {
        pass.conditions.reset(IMAGES_NOT_RESOLVED);
    }
    let key = pass.key(Kind::Job, &names::image_set_job(pass.cd));
    let job = match pass.object(&key)? {
        Some(job) if ownership::tie(pass.cd, &job.metadata) != Tie::Foreign => job,
        _ if is_resolved(pass) => return Ok(()),
        Some(_) => {
            let message = format!("{key} belongs to something else; remove it");
            return Err(unresolved(pass, "JobConflict", &message));
        }
        None => {
            installer::admit(pass, "imageset")?;
            return Err(Action::create(key, &pods::image_set_job(pass, release)).into());
        }
    };
    let Some(end) = job.holds("Failed").or(job.holds("Complete")) else {
        return Err(Halt::Wait);
    };
    let outcome = if is_resolved(pass) {
        Ok(())
    } else {
        let (kind, reason, message) = (&end.kind, &end.reason, &end.message);
        let message = format!("{key} ended without the images: {kind} ({reason}) {message}");
        Err(unresolved(pass, JOB_FAILED, message.trim_end()))
    };
    pass.delete(Kind::Job, &job.metadata)?;
    outcome
}
