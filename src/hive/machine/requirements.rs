//! What must be in place before anything is started. Each lack is told in `RequirementsMet`.

use super::conditions::{AUTHENTICATION_FAILURE, DELETION_BLOCKED, REQUIREMENTS_MET};
use super::walk::{Break, Flow, Walk};
use super::{names, pull_secret};
use crate::hive::api::ConditionStatus::{False, True, Unknown};
use crate::hive::api::cluster_deployment::Provisioning;
use crate::hive::api::{ClusterImageSet, keys, name_of};
use crate::hive::install_config::{Purpose, validate};
use crate::model::finding::Finding;
use crate::model::resource::{CLUSTER_IMAGE_SETS, CUSTOMIZATIONS, SECRETS};

const IMAGE_SET_NOT_FOUND: &str = "ClusterImageSetNotFound";
pub(super) const INVALID_INSTALL_CONFIG: &str = "InstallConfigValidationFailed";
/// A condition has to fit in its object, however bad the install-config is.
const FAULTS_SHOWN: usize = 10;

/// What to install, and with what.
pub(super) struct Release<'a> {
    pub image: String,
    /// Hive's own image.
    pub hive_image: &'a str,
}

/// The Secret that holds a valid install-config.
pub(super) struct InstallConfig<'a> {
    pub secret: &'a str,
    pub version: String,
}

pub(super) fn unmet(walk: &mut Walk, reason: &str, message: impl Into<String>) -> Break {
    walk.conditions.set(REQUIREMENTS_MET, False, reason, message);
    Break::Wait
}

pub(super) fn met(walk: &mut Walk) {
    let message = "Everything that an install needs is in place";
    walk.conditions.set(REQUIREMENTS_MET, True, "AllRequirementsMet", message);
}

/// Withdraws a complaint that no longer holds.
pub(super) fn found(walk: &mut Walk) {
    let complaint = walk.conditions.stored(REQUIREMENTS_MET);
    match complaint.filter(|condition| condition.status == False) {
        Some(complaint) if complaint.reason == IMAGE_SET_NOT_FOUND => {
            let message = "The ClusterImageSet exists";
            walk.conditions.set(REQUIREMENTS_MET, Unknown, "ClusterImageSetFound", message);
        }
        Some(_) => walk.conditions.reset(REQUIREMENTS_MET),
        None => {}
    }
}

/// Checks what both kinds of install need, and stores the merged pull secret.
pub(super) fn release<'a>(walk: &mut Walk<'a>, image_set: Option<&str>) -> Flow<Release<'a>> {
    let message = "Credentials are not tried before the install";
    walk.conditions.set(AUTHENTICATION_FAILURE, False, "PlatformAuthSuccess", message);
    if walk.conditions.is(DELETION_BLOCKED, True) {
        let message = "the cluster would not be deleted on time; DeletionBlocked says why";
        return Err(unmet(walk, DELETION_BLOCKED, message));
    }
    let image = release_image(walk, image_set)?;
    if let Err(message) = pull_secret::merge(walk)? {
        return Err(unmet(walk, "PullSecretNotAvailable", message));
    }
    let settings = walk.settings;
    if let Some(name) = &settings.hive.image_pull_secret {
        let source = SECRETS.at(settings.namespace, name);
        if let Err(message) = walk.secret_value(&source, keys::PULL_SECRET_KEY)? {
            return Err(unmet(walk, "PullSecretNotAvailable", message));
        }
    }
    let Some(hive_image) = &settings.hive.image else {
        let message = "set hive.image in Plimsoll's settings";
        return Err(unmet(walk, "HiveImageNotSet", message));
    };
    Ok(Release { image, hive_image })
}

fn release_image(walk: &mut Walk, image_set: Option<&str>) -> Flow<String> {
    let mut from_set = None;
    if let Some(name) = image_set {
        let id = walk.id(CLUSTER_IMAGE_SETS, name);
        let Some(set) = walk.get::<ClusterImageSet>(&id)? else {
            let message = format!("{id} does not exist; create it");
            return Err(unmet(walk, IMAGE_SET_NOT_FOUND, message));
        };
        from_set = Some(set.spec.release_image);
    }
    let image = walk.cd.release_image().map(str::to_owned).or(from_set);
    image.filter(|image| !image.is_empty()).ok_or_else(|| {
        let message = "give a releaseImage, or an imageSetRef to a ClusterImageSet that has one";
        unmet(walk, "ReleaseImageNotSet", message)
    })
}

/// Checks what OpenShift's installer will read: the install-config and the customizations.
pub(super) fn install_config<'a>(
    walk: &mut Walk<'a>,
    provisioning: &Provisioning,
) -> Flow<InstallConfig<'a>> {
    let cd = walk.cd;
    let Some(secret) = cd.install_config_secret() else {
        let message = "set spec.provisioning.installConfigSecretRef";
        return Err(unmet(walk, "InstallConfigRefNotSet", message));
    };
    let id = walk.id(SECRETS, secret);
    let stored = walk.object(&id)?;
    let source = match walk.secret_value(&id, keys::INSTALL_CONFIG_KEY)? {
        Ok(source) => source,
        Err(message) if stored.is_none() => {
            return Err(unmet(walk, "InstallConfigSecretNotFound", message));
        }
        Err(message) => return Err(unmet(walk, INVALID_INSTALL_CONFIG, message)),
    };
    if let Some(faults) = faults(walk, &source)? {
        return Err(unmet(walk, INVALID_INSTALL_CONFIG, faults));
    }
    let version = stored.and_then(|secret| secret.metadata.resource_version);
    let version = version.unwrap_or_default();

    let pool = cd.spec.cluster_pool_ref.as_ref();
    let of_pool = pool.and_then(|pool| pool.cluster_deployment_customization.as_ref());
    let customizations = [provisioning.customization_ref.as_ref(), of_pool];
    for name in customizations.into_iter().filter_map(name_of) {
        let id = walk.id(CUSTOMIZATIONS, name);
        if walk.object(&id)?.is_none() {
            let message = format!("{id} does not exist; create it");
            return Err(unmet(walk, "CustomizationRefNotAvailable", message));
        }
    }
    Ok(InstallConfig { secret, version })
}

fn faults(walk: &Walk, source: &[u8]) -> Flow<Option<String>> {
    if !walk.settings.check_install_config {
        return Ok(None);
    }
    let merged = walk.id(SECRETS, &names::merged_pull_secret(walk.cd));
    let pull_secret = walk.secret_value(&merged, keys::PULL_SECRET_KEY)?.ok();
    let faults: Vec<_> =
        validate(source, Purpose::Deployment(&walk.cd.spec), pull_secret.as_deref())
            .into_iter()
            .filter(Finding::denies)
            .take(FAULTS_SHOWN)
            .map(|finding| match finding.field.as_str() {
                "" => finding.message,
                field => format!("{field}: {}", finding.message),
            })
            .collect();
    Ok((!faults.is_empty()).then(|| faults.join("; ")))
}
