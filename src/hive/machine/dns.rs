//! The DNSZone of a cluster with `manageDNS`.

use jiff::SignedDuration;
use serde_json::{Value, json};

use super::conditions::DNS_NOT_READY;
use super::ownership::{self, Tie};
use super::walk::{Flow, Walk};
use super::{Action, names};
use crate::hive::api::ConditionStatus::{False, True};
use crate::hive::api::platform::Provider;
use crate::hive::api::related::Zone;
use crate::hive::api::{ClusterDeployment, keys};
use crate::model::ObjectId;
use crate::model::resource::DNS_ZONES;

const TIMEOUT: SignedDuration = SignedDuration::from_mins(10);

/// The zone's conditions that waiting will not cure, with the reason that each one gives.
const FATAL: [(&str, &str); 3] = [
    ("InsufficientCredentials", "InsufficientCredentials"),
    ("AuthenticationFailure", "AuthenticationFailure"),
    ("APIOptInRequired", "APIOptInRequiredForDNS"),
];

fn id(walk: &Walk) -> ObjectId {
    walk.id(DNS_ZONES, &names::zone(walk.cd))
}

/// Makes the zone, reports on it, and says whether an install may go ahead.
pub(super) fn ensure(walk: &mut Walk) -> Flow<bool> {
    let cd = walk.cd;
    if !cd.spec.manage_dns {
        return Ok(true);
    }
    let Some(wanted) = zone_for(cd) else {
        let message = "manageDNS works only on aws, azure and gcp";
        walk.conditions.set(DNS_NOT_READY, True, "DNSUnsupportedPlatform", message);
        return Ok(false);
    };
    let id = id(walk);
    let Some(zone) = walk.get::<Zone>(&id)? else {
        return Err(Action::create(id, &wanted).into());
    };
    if ownership::tie(cd, &zone.metadata) == Tie::Foreign {
        let message = format!("{id} belongs to something else; remove it");
        walk.conditions.set(DNS_NOT_READY, True, "DNSZoneResourceConflict", message);
        return Ok(false);
    }
    ownership::adopt(walk, DNS_ZONES, &zone.metadata)?;
    copy_preservation(walk, &zone)?;
    if zone.holds("ZoneAvailable").is_some() {
        walk.conditions.set(DNS_NOT_READY, False, "DNSReady", "The zone is available");
        return Ok(true);
    }
    report_unavailable(walk, &zone);
    Ok(false)
}

fn report_unavailable(walk: &mut Walk, zone: &Zone) {
    let fatal = (FATAL.iter()).find_map(|(kind, reason)| Some((zone.holds(kind)?, reason)));
    let stop = if let Some((cause, reason)) = fatal {
        walk.conditions.set(DNS_NOT_READY, True, reason, &cause.message);
        "DNSZoneFailedToReconcile"
    } else if let Some(error) = zone.holds("DNSError") {
        return walk.conditions.mirror(DNS_NOT_READY, error);
    } else {
        let waiting = walk.conditions.stored(DNS_NOT_READY);
        let waiting = waiting.filter(|condition| condition.status == True);
        if waiting.is_some_and(|condition| !condition.reason.starts_with("DNSNotReady")) {
            // An error has just cleared. Its time must not count against the zone.
            return walk.conditions.reset(DNS_NOT_READY);
        }
        let since = waiting.and_then(|condition| condition.last_transition_time);
        let since = since.unwrap_or(walk.stamp());
        if !walk.elapsed(since, TIMEOUT) {
            let message = "Waiting for the zone to become available";
            return walk.conditions.set(DNS_NOT_READY, True, "DNSNotReady", message);
        }
        let message = "The zone was not available within 10 minutes";
        walk.conditions.set(DNS_NOT_READY, True, "DNSNotReadyTimedOut", message);
        "DNSNotReadyTimedOut"
    };
    if !walk.cd.spec.installed && walk.status.provision_ref.is_none() {
        let message = "The DNS zone could not be set up; DNSNotReady says why";
        walk.conditions.stop(stop, message);
    }
}

/// Deletes the zone, and says whether it is gone.
pub(super) fn remove(walk: &Walk) -> Flow<bool> {
    if !walk.cd.spec.manage_dns {
        return Ok(true);
    }
    let zone = walk.get::<Zone>(&id(walk))?;
    let Some(zone) = zone.filter(|zone| ownership::tie(walk.cd, &zone.metadata) != Tie::Foreign)
    else {
        return Ok(true);
    };
    copy_preservation(walk, &zone)?;
    walk.delete(DNS_ZONES, &zone.metadata)?;
    Ok(false)
}

fn copy_preservation(walk: &Walk, zone: &Zone) -> Flow {
    let preserve = walk.cd.spec.preserve_on_delete;
    if zone.spec.preserve_on_delete == preserve {
        return Ok(());
    }
    walk.patch(id(walk), json!({"spec": {"preserveOnDelete": preserve}}))
}

fn zone_for(cd: &ClusterDeployment) -> Option<Value> {
    let provider = cd.spec.platform.provider()?;
    let cloud = match provider {
        Provider::Aws(aws) => {
            let tags = aws.user_tags.iter();
            let tags: Vec<_> = tags.map(|(k, v)| json!({"key": k, "value": v})).collect();
            json!({
                "credentialsSecretRef": aws.credentials_secret_ref,
                "credentialsAssumeRole": aws.credentials_assume_role,
                "additionalTags": tags,
                // Route 53 has a separate endpoint in China.
                "region": aws.region.starts_with("cn-").then_some("cn-northwest-1"),
            })
        }
        Provider::Azure(azure) => json!({
            "credentialsSecretRef": azure.credentials_secret_ref,
            "resourceGroupName": azure.base_domain_resource_group_name,
            "cloudName": azure.cloud_name,
        }),
        Provider::Gcp(gcp) => json!({"credentialsSecretRef": gcp.credentials_secret_ref}),
        _ => return None,
    };
    Some(json!({
        "metadata": ownership::child(cd, &json!({keys::ZONE_TYPE_LABEL: "child"})),
        "spec": {
            "zone": cd.spec.base_domain,
            "linkToParentDomain": true,
            "preserveOnDelete": cd.spec.preserve_on_delete,
            provider.key(): cloud,
        },
    }))
}
