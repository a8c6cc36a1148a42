//! The webhook configurations that send requests to the rules.

use serde_json::{Value, json};

use crate::config::Config;
use crate::hooks;
use crate::model::resource::{DEPLOYMENTS, PODS, Resource};
use crate::rules::table::{self, RULES, Route};
use crate::rules::{Operation, Phase};

/// The name of both configurations.
pub const NAME: &str = "plimsoll";
/// Marks Plimsoll's own pods and Deployment, which must never wait for Plimsoll.
const OWN_LABEL: &str = "app.kubernetes.io/name";

const GROUP: &str = "admissionregistration.k8s.io";
const MUTATING: &Resource = &Resource::cluster(
    GROUP,
    "v1",
    "MutatingWebhookConfiguration",
    "mutatingwebhookconfigurations",
);
const VALIDATING: &Resource = &Resource::cluster(
    GROUP,
    "v1",
    "ValidatingWebhookConfiguration",
    "validatingwebhookconfigurations",
);

/// Where the API server finds Plimsoll.
pub enum Endpoint {
    Service { namespace: String },
    Url { base: String, ca_bundle: String },
}

pub fn resource(phase: Phase) -> &'static Resource {
    match phase {
        Phase::Mutate => MUTATING,
        Phase::Validate => VALIDATING,
    }
}

/// A rule that is `off` is registered all the same, so that a reload can turn it on.
pub fn configuration(phase: Phase, endpoint: &Endpoint, config: &Config) -> Value {
    let is_used = |route: &Route| {
        RULES.iter().any(|rule| {
            (rule.configured)(config)
                && rule.steps.iter().any(|(used, _)| std::ptr::eq(*used, route))
        })
    };
    let routes = table::routes().into_iter().filter(|route| route.phase == phase && is_used(route));
    json!({
        "apiVersion": resource(phase).api_version(),
        "kind": resource(phase).kind,
        "metadata": {"name": NAME, "labels": {OWN_LABEL: NAME}},
        "webhooks": routes.map(|route| webhook(route, endpoint, config)).collect::<Value>(),
    })
}

fn webhook(route: &Route, endpoint: &Endpoint, config: &Config) -> Value {
    let settings = &config.webhooks;
    let failure_policy =
        settings.failure_policies.get(route.name).copied().or(settings.failure_policy);
    let path = format!("/{}", route.phase.as_str());
    let rules = route.resources.iter().map(|resource| {
        json!({
            "apiGroups": [resource.group],
            "apiVersions": [resource.version],
            "resources": [resource.plural],
            "operations": route.operations,
            "scope": if resource.namespaced { "Namespaced" } else { "Cluster" },
        })
    });
    let fields = [
        ("name", json!(format!("{}.plimsoll.dev", route.name))),
        ("admissionReviewVersions", json!(["v1"])),
        (
            "clientConfig",
            match endpoint {
                Endpoint::Service { namespace } => {
                    json!({"service": {"namespace": namespace, "name": NAME, "path": path}})
                }
                Endpoint::Url { base, ca_bundle } => {
                    json!({"url": format!("{base}{path}"), "caBundle": ca_bundle})
                }
            },
        ),
        ("rules", rules.collect()),
        ("objectSelector", object_selector(route)),
        ("matchConditions", match_conditions(route)),
        ("failurePolicy", json!(failure_policy.unwrap_or_else(|| (route.failure_policy)(config)))),
        ("timeoutSeconds", json!(settings.timeout_seconds)),
        ("sideEffects", json!(if route.reserves { "NoneOnDryRun" } else { "None" })),
        ("reinvocationPolicy", json!((route.phase == Phase::Mutate).then_some("IfNeeded"))),
    ];
    fields.into_iter().filter(|(_, value)| !value.is_null()).collect()
}

fn object_selector(route: &Route) -> Value {
    let could_be_own =
        route.resources.iter().any(|resource| [PODS, DEPLOYMENTS].contains(resource));
    let not_own =
        could_be_own.then(|| json!({"key": OWN_LABEL, "operator": "NotIn", "values": [NAME]}));
    let hooked = route
        .hooked_only
        .then(|| json!({"key": hooks::LABEL, "operator": "In", "values": ["true"]}));
    let expressions: Vec<Value> = hooked.into_iter().chain(not_own).collect();
    if expressions.is_empty() { Value::Null } else { json!({"matchExpressions": expressions}) }
}

fn match_conditions(route: &Route) -> Value {
    // Even under `Fail`, with Plimsoll down, a finalizer can be removed.
    let not_terminating = route.operations.contains(&Operation::Update).then_some((
        "not-terminating",
        "request.operation != 'UPDATE' || !has(oldObject.metadata.deletionTimestamp)",
    ));
    let conditions =
        not_terminating.into_iter().chain(route.condition.map(|condition| ("relevant", condition)));
    let conditions: Vec<Value> = conditions
        .map(|(name, expression)| json!({"name": name, "expression": expression}))
        .collect();
    if conditions.is_empty() { Value::Null } else { conditions.into() }
}
