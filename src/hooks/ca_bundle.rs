//! Mounts a ConfigMap's CA bundle where RHEL-based images look for trusted certificates.

use serde_json::json;

use super::annotations::INJECT_CA_BUNDLE;
use super::digest::CA_BUNDLE_KEY;
use super::draft::Draft;
use super::record::Record;
use super::{Inputs, Source, hashes};
use crate::model::tree::Cursor;

const VOLUME: &str = "non-standard-root-system-trust-ca-bundle";
const MOUNT_PATH: &str = "/etc/pki/ca-trust/extracted/pem";
const FILE: &str = "tls-ca-bundle.pem";

/// The ConfigMap to mount. One that was mounted stays while it is absent, so that deleting it and
/// creating it again restarts nothing.
pub fn source<'a>(draft: &Draft, inputs: &'a Inputs) -> Option<&'a Source> {
    inputs.annotations.ca_bundle.as_ref().filter(|source| match inputs.digests.get(source) {
        Some(digest) => digest.has_ca_bundle,
        None => hashes::last(draft, source, inputs).is_some(),
    })
}

pub fn render(draft: &mut Draft, before: &Record, inputs: &Inputs) {
    let config_map = source(draft, inputs).map(|source| source.key.name.as_str());
    let containers = draft.containers();
    draft.warn_of_missing_containers(
        INJECT_CA_BUNDLE,
        &inputs.annotations.ca_containers,
        &containers,
    );

    let mut mounted_by_user = false;
    for (name, container) in containers {
        let mounts = || container.get("volumeMounts").items();
        let is_ours = |mount: &Cursor| {
            before.ca_mounts.contains(&name)
                && is_named(*mount)
                && mount.get("mountPath").text() == Some(MOUNT_PATH)
        };
        let is_at_path = |mount: Cursor| {
            draft
                .text(mount.get("mountPath"))
                .is_some_and(|path| path.trim_end_matches('/') == MOUNT_PATH)
        };
        let wanted = config_map.is_some()
            && inputs.annotations.ca_containers.contains(name.as_str())
            && !mounts().any(|mount| !is_ours(&mount) && is_at_path(mount));
        mounted_by_user |=
            before.ca_volume.is_some() && mounts().any(|mount| !is_ours(&mount) && is_named(mount));

        match (mounts().find(is_ours), wanted) {
            (Some(mount), false) => draft.remove_items(&[mount]),
            (None, true) => {
                draft.append(
                    container,
                    "volumeMounts",
                    vec![json!({"name": VOLUME, "mountPath": MOUNT_PATH, "readOnly": true})],
                );
            }
            _ => {}
        }
        if wanted {
            draft.record.ca_mounts.insert(name);
        }
    }
    draft.record.ca_volume =
        volume(draft, before.ca_volume.as_deref(), config_map, mounted_by_user).map(str::to_owned);
}

/// Adds, updates or removes the volume, and returns the ConfigMap of the one that is now ours.
fn volume<'a>(
    draft: &mut Draft,
    recorded: Option<&'a str>,
    wanted: Option<&'a str>,
    mounted_by_user: bool,
) -> Option<&'a str> {
    let Some(volume) = draft.pod().get("volumes").items().find(|volume| is_named(*volume)) else {
        let source = json!({"name": wanted?, "items": [{"key": CA_BUNDLE_KEY, "path": FILE}]});
        draft.append(draft.pod(), "volumes", vec![json!({"name": VOLUME, "configMap": source})]);
        return wanted;
    };
    let current = volume.get("configMap").get("name");
    let recorded = recorded.filter(|recorded| current.text() == Some(recorded))?;
    match wanted {
        Some(wanted) if wanted != recorded => draft.patch.replace(current.pointer(), wanted),
        None if !mounted_by_user => draft.remove_items(&[volume]),
        _ => {}
    }
    wanted
}

fn is_named(volume_or_mount: Cursor) -> bool {
    volume_or_mount.get("name").text() == Some(VOLUME)
}
