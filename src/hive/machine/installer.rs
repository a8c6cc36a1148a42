//! What Hive's pods are given in a cluster's namespace: an account, a network and an AWS role.

use serde_json::json;

use super::ownership::{self, DerivedSecret};
use super::walk::{Flow, Walk};
use super::{names, requirements};
use crate::hive::api::keys;
use crate::model::resource::{NETWORK_POLICIES, ROLE_BINDINGS, ROLES, SECRETS, SERVICE_ACCOUNTS};

/// The name of the ServiceAccount, its Role and their binding.
pub(super) const ACCOUNT: &str = "cluster-installer";
const AWS_CONFIG_KEY: &str = "aws_config";

/// Lets pods of this job type run, reach out, and report back.
pub(super) fn admit(walk: &Walk, job_type: &str) -> Flow {
    let hive = |resources: &[&str], verbs: &[&str]| json!({"apiGroups": ["hive.openshift.io"], "resources": resources, "verbs": verbs});
    let role = json!({"rules": [
        {
            "apiGroups": [""],
            "resources": ["secrets", "configmaps"],
            "verbs": ["create", "delete", "get", "list", "update"],
        },
        hive(&["dnszones"], &["get"]),
        hive(
            &["clusterdeployments", "clusterdeployments/finalizers", "clusterdeployments/status"],
            &["get", "update"],
        ),
        hive(
            &["clusterprovisions", "clusterprovisions/finalizers", "clusterprovisions/status"],
            &["get", "list", "update", "watch"],
        ),
        hive(&["machinepools"], &["get", "list", "update"]),
        hive(&["clusterdeploymentcustomizations"], &["get"]),
    ]});
    let binding = json!({
        "roleRef": {"apiGroup": "rbac.authorization.k8s.io", "kind": "Role", "name": ACCOUNT},
        "subjects": [{"kind": "ServiceAccount", "name": ACCOUNT, "namespace": walk.cd.namespace()}],
    });
    walk.create_once(walk.id(SERVICE_ACCOUNTS, ACCOUNT), &json!({}))?;
    walk.create_once(walk.id(ROLES, ACCOUNT), &role)?;
    walk.patch(walk.id(ROLES, ACCOUNT), role)?;
    walk.create_once(walk.id(ROLE_BINDINGS, ACCOUNT), &binding)?;

    let labels = json!({keys::JOB_TYPE_LABEL: job_type});
    let policy = json!({
        "metadata": ownership::child(walk.cd, &labels),
        "spec": {
            "podSelector": {"matchLabels": labels},
            "policyTypes": ["Ingress", "Egress"],
            "egress": [{}],
        },
    });
    let name = names::short(walk.cd.name(), job_type);
    walk.create_once(walk.id(NETWORK_POLICIES, &name), &policy)
}

/// For an AWS cluster that gives a role instead of credentials, stores a profile that assumes
/// the role, and a copy of the profile that it starts from. Returns the name of the copy.
pub(super) fn assume_role(walk: &mut Walk) -> Flow<Option<String>> {
    const REASON: &str = "AssumeRoleNotPossible";
    let (cd, settings) = (walk.cd, walk.settings);
    let aws = cd.spec.platform.aws.as_ref();
    let aws = aws.filter(|aws| aws.credentials_secret_ref.name.is_empty());
    let Some(role) = aws.and_then(|aws| aws.credentials_assume_role.as_ref()) else {
        return Ok(None);
    };
    // A line break would let the role add settings, such as a command to run, to the profile.
    if role.role_arn.contains(char::is_control) || role.external_id.contains(char::is_control) {
        let message = "credentialsAssumeRole must not contain control characters";
        return Err(requirements::unmet(walk, REASON, message));
    }
    let Some(name) = &settings.hive.aws_service_provider_secret else {
        let message = "set hive.awsServiceProviderSecret in Plimsoll's settings";
        return Err(requirements::unmet(walk, REASON, message));
    };
    let source = walk.secret_value(&SECRETS.at(settings.namespace, name), AWS_CONFIG_KEY)?;
    let source = source.map_err(|message| requirements::unmet(walk, REASON, message))?;

    let external_id = match role.external_id.as_str() {
        "" => String::new(),
        id => format!("external_id = {id}\n"),
    };
    let profile = format!(
        "[default]\nsource_profile = source\nrole_arn = {}\n{external_id}\n{}\n",
        role.role_arn,
        String::from_utf8_lossy(&source).replacen("[default]", "[profile source]", 1),
    );
    let copy = format!("{}-{name}", cd.name());
    let assumed = names::assumed_role_secret(cd);
    for (name, value) in [(&copy, source.as_slice()), (&assumed, profile.as_bytes())] {
        let secret = DerivedSecret { name, purpose: None, entry: AWS_CONFIG_KEY, value };
        secret.store(walk)?.map_err(|message| requirements::unmet(walk, REASON, message))?;
    }
    Ok(Some(copy))
}
