//! Install attempts: starting one, following it, and deciding on the next.

use jiff::SignedDuration;
use kube::api::DeleteParams;
use serde_json::json;

use super::conditions::{INSTALL_LAUNCH_ERROR, PROVISION_FAILED, PROVISION_STOPPED, PROVISIONED};
use super::ownership::{self, Tie};
use super::requirements::{self, InstallConfig, Release};
use super::walk::{Break, Flow, Walk};
use super::{Action, deletion, installed, installer, metadata, names, pods};
use crate::hive::api::ConditionStatus::{False, True, Unknown};
use crate::hive::api::cluster_deployment::Provisioning;
use crate::hive::api::related::{Provision, Stage};
use crate::hive::api::{NameRef, keys};
use crate::model::event::Event;
use crate::model::resource::{CLUSTER_PROVISIONS, SECRETS};

const FAILED: &str = "ClusterProvisionFailed";
/// On a provision: the version of the Secret whose install-config it was given.
const INSTALL_CONFIG_VERSION: &str = "plimsoll.dev/install-config-version";
/// The failure reasons by which Hive says that the installer refused the install-config.
/// `FallbackInvalidInstallConfig` is not one: the installer calls the cloud as it loads the file,
/// so a passing error there gets that reason too.
const BAD_INSTALL_CONFIG: [&str; 2] = ["InvalidAWSTags", "InvalidInstallConfigSubnet"];

/// The cluster's provisions, oldest first.
pub(super) fn all(walk: &Walk) -> Flow<Vec<Provision>> {
    let mut all: Vec<Provision> = walk.labelled(CLUSTER_PROVISIONS)?;
    all.retain(|provision| ownership::tie(walk.cd, &provision.metadata) != Tie::Foreign);
    all.sort_by_key(|provision| provision.spec.attempt);
    Ok(all)
}

/// The provision that the status refers to, if it exists.
pub(super) fn current(walk: &Walk) -> Flow<Option<Provision>> {
    let Some(reference) = &walk.status.provision_ref else {
        return Ok(None);
    };
    // From the list if possible: a second read could show another version of the same provision.
    match all(walk)?.into_iter().find(|provision| provision.name() == reference.name) {
        None => walk.get(&walk.id(CLUSTER_PROVISIONS, &reference.name)),
        listed => Ok(listed),
    }
}

/// Makes a provision that has not been accounted for the current one. Says whether there is a
/// current one.
pub(super) fn adopt(walk: &mut Walk) -> Flow<bool> {
    if walk.status.provision_ref.is_some() {
        return Ok(true);
    }
    let restarts = walk.status.install_restarts;
    let all = all(walk)?;
    let running = all.iter().find(|p| p.spec.stage != Stage::Failed);
    // It may have been created, and have failed, without ever being recorded.
    let uncounted = all.last().filter(|p| p.spec.attempt >= restarts);
    let provision = match running.or(uncounted) {
        Some(provision) => Some(provision.clone()),
        // Or have lost its label.
        None => walk.get(&walk.id(CLUSTER_PROVISIONS, &names::provision(walk.cd, restarts)))?,
    };
    let Some(provision) = provision else {
        return Ok(false);
    };
    let name = provision.name().to_owned();
    walk.status.provision_ref = Some(NameRef { name });
    walk.status.install_restarts = restarts.max(provision.spec.attempt);
    let now = walk.stamp();
    walk.status.install_started_timestamp.get_or_insert(now);
    Ok(true)
}

/// Reports on the current provision, and moves on when it has ended.
pub(super) fn follow(walk: &mut Walk) -> Flow {
    let Some(provision) = current(walk)? else {
        return Err(count_attempt(walk));
    };
    metadata::record(walk, &provision)?;
    metadata::store_document(walk, &provision)?;
    let name = provision.name();
    match provision.spec.stage {
        Stage::Initializing => {
            under_way(walk, name);
            if let Some(stuck) = provision.holds("InstallPodStuck") {
                walk.conditions.mirror(INSTALL_LAUNCH_ERROR, stuck);
            }
        }
        Stage::Provisioning => {
            under_way(walk, name);
            let message = "The installer pod is running";
            walk.conditions.set(INSTALL_LAUNCH_ERROR, False, "InstallLaunchSuccessful", message);
        }
        Stage::Failed => return back_off(walk, &provision),
        Stage::Complete => {
            let message = format!("ClusterProvision {name} succeeded");
            walk.conditions.set(PROVISION_FAILED, False, "ProvisionSucceeded", message);
            return installed::enter(walk, None);
        }
        Stage::Unknown => {
            let message = format!("ClusterProvision {name} is in an unknown stage");
            walk.conditions.set(PROVISIONED, Unknown, "Error", message);
        }
    }
    Ok(())
}

fn under_way(walk: &mut Walk, name: &str) {
    let message = format!("ClusterProvision {name} is installing the cluster");
    walk.conditions.set(PROVISIONED, False, "Provisioning", message);
}

fn back_off(walk: &mut Walk, provision: &Provision) -> Flow {
    let failure = provision.holds(FAILED);
    if let Some(failure) = failure {
        walk.conditions.mirror(PROVISION_FAILED, failure);
    } else {
        let message = format!("ClusterProvision {} gave no cause", provision.name());
        walk.conditions.set(PROVISION_FAILED, True, failure_reason(provision), message);
    }
    let delay = match walk.status.install_restarts {
        restarts @ ..=10 => SignedDuration::from_mins(1 << restarts.max(0)),
        _ => SignedDuration::from_hours(24),
    };
    match failure.and_then(|failure| failure.last_transition_time) {
        Some(failed_at) if !walk.elapsed(failed_at, delay) => Ok(()),
        _ => Err(count_attempt(walk)),
    }
}

/// One status write does both, so an attempt is counted exactly once.
fn count_attempt(walk: &mut Walk) -> Break {
    walk.status.provision_ref = None;
    walk.status.install_restarts = walk.status.install_restarts.saturating_add(1);
    Break::Wait
}

fn failure_reason(provision: &Provision) -> &str {
    let failure = provision.holds(FAILED);
    failure.map_or("MissingCondition", |failure| &failure.reason)
}

/// Whether the installer refused this very install-config, and so would only refuse it again.
fn refused(provision: &Provision, install_config: &InstallConfig) -> bool {
    let annotations = provision.metadata.annotations.as_ref();
    let version = annotations.and_then(|all| all.get(INSTALL_CONFIG_VERSION));
    BAD_INSTALL_CONFIG.contains(&failure_reason(provision))
        && version == Some(&install_config.version)
}

/// Creates the next provision, unless a limit forbids it. All earlier ones have failed.
pub(super) fn start(
    walk: &mut Walk,
    provisioning: &Provisioning,
    release: &Release,
    install_config: &InstallConfig,
) -> Flow {
    let failed = all(walk)?;
    // The first failure and the last two say the most.
    if let [_, stale @ .., _, _] = failed.as_slice() {
        for provision in stale {
            walk.delete(CLUSTER_PROVISIONS, &provision.metadata)?;
        }
    }
    let last = failed.last();
    requirements::met(walk);
    if let Some((reason, message)) = limit_reached(walk, last) {
        walk.conditions.stop(reason, message);
        return Ok(());
    }
    if let Some(last) = last.filter(|last| refused(last, install_config)) {
        let (name, secret) = (last.name(), walk.id(SECRETS, install_config.secret));
        let message = format!(
            "the installer refused the install-config (see the log in ClusterProvision {name}); \
             any change to {secret} starts the next attempt"
        );
        return Err(requirements::unmet(walk, requirements::INVALID_INSTALL_CONFIG, message));
    }
    let message = "Another attempt is allowed";
    walk.conditions.set(PROVISION_STOPPED, False, "ProvisionNotStopped", message);
    let service_provider_secret = installer::assume_role(walk)?;
    installer::admit(walk, "provision")?;

    let (cd, number) = (walk.cd, walk.status.install_restarts);
    let name = names::provision(cd, number);
    let attempt = pods::Attempt {
        name: &name,
        provisioning,
        release,
        install_config,
        service_provider_secret: service_provider_secret.as_deref(),
    };
    // The installer first destroys what its predecessor left. One that failed before it made
    // anything may not have finished that job either, and hands it on.
    let (cluster_id, infra_id) = match last.map(|last| &last.spec) {
        Some(last) if last.infra_id.is_some() => (&last.cluster_id, &last.infra_id),
        Some(last) => (&last.prev_cluster_id, &last.prev_infra_id),
        None => (&None, &None),
    };
    let mut metadata = ownership::child(cd, &json!(cd.metadata.labels));
    let version = json!({"annotations": {INSTALL_CONFIG_VERSION: install_config.version}});
    json_patch::merge(&mut metadata, &version);
    let provision = json!({
        "metadata": metadata,
        "spec": {
            "clusterDeploymentRef": {"name": cd.name()},
            "attempt": number,
            "stage": "initializing",
            "podSpec": pods::installer(walk, &attempt),
            "prevProvisionName": last.map(Provision::name),
            "prevClusterID": cluster_id,
            "prevInfraID": infra_id,
        },
    });
    let event = Event::normal("Provisioning", format!("Created ClusterProvision {name}"));
    let create = Action::create(walk.id(CLUSTER_PROVISIONS, &name), &provision);
    Err(create.with_event(event).into())
}

fn limit_reached(walk: &Walk, last: Option<&Provision>) -> Option<(&'static str, String)> {
    let (cd, attempts) = (walk.cd, walk.status.install_restarts);
    if attempts > 0 && cd.annotation(keys::TRY_INSTALL_ONCE) == Some("true") {
        let message = format!("{} allows one attempt", keys::TRY_INSTALL_ONCE);
        return Some(("InstallOnlyOnceSet", message));
    }
    if let Some(limit) = cd.spec.install_attempts_limit
        && attempts >= limit
    {
        let message = format!("spec.installAttemptsLimit is {limit}");
        return Some(("InstallAttemptsLimitReached", message));
    }
    let reason = failure_reason(last?);
    let retryable = walk.settings.hive.retry_reasons.as_ref()?;
    (!retryable.iter().any(|listed| listed == reason)).then(|| {
        let message = format!("{reason} is not in hive.retryReasons in Plimsoll's settings");
        ("FailureReasonNotRetryable", message)
    })
}

/// Goes on once no installer can be running. What the last one made is recorded first.
pub(super) fn stop(walk: &mut Walk) -> Flow {
    let installing = !walk.cd.spec.installed;
    if installing {
        adopt(walk)?;
    }
    let current = current(walk)?;
    if installing && let Some(current) = &current {
        metadata::record(walk, current)?;
        if deletion::may_create(walk)? {
            metadata::store_document(walk, current)?;
        }
    }
    let mut doomed = all(walk)?;
    doomed.retain(|provision| provision.spec.stage != Stage::Failed);
    doomed.extend(current);
    if let Some(provision) = doomed.iter().find(|provision| !provision.is_terminating()) {
        // In the foreground, so that the provision outlasts its pod.
        let id = walk.id(CLUSTER_PROVISIONS, provision.name());
        return Err(Action::delete(id, &provision.metadata, DeleteParams::foreground()).into());
    }
    if doomed.is_empty() { Ok(()) } else { Err(Break::Wait) }
}
