//! The webhook configurations that send requests to the rules.

use serde_json::{Value, json};

use crate::config::{Config, FailurePolicy};
use crate::hooks;
use crate::model::resource::{DEPLOYMENTS, PODS, Resource};
use crate::rules::table::{self, Objects, RULES, Route};
use crate::rules::{Operation, Phase};

/// The name of both configurations.
pub const NAME: &str = "plimsoll";
/// In Plimsoll's namespace it marks its own pods and Deployment, which must never wait for Plimsoll.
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
#[derive(Default)]
pub struct Endpoint {
    /// Plimsoll's own, which has its Service.
    pub namespace: String,
    /// For a server outside the cluster, its URL and its CA in base64.
    pub outside: Option<(String, String)>,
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
        "webhooks": routes.flat_map(|route| webhooks(route, endpoint, config)).collect::<Value>(),
    })
}

/// The hooks fail closed, so their webhook selects only the namespaces that they serve. Elsewhere a
/// twin that fails open gives the findings.
fn webhooks(route: &Route, endpoint: &Endpoint, config: &Config) -> Vec<Value> {
    let webhook = webhook(route, endpoint, config);
    if route.objects != Objects::Hooked || config.hooks_everywhere() {
        return vec![webhook];
    }
    let amended = |changes: Value| {
        let mut webhook = webhook.clone();
        json_patch::merge(&mut webhook, &changes);
        webhook
    };
    let served = &config.hook_namespaces;
    let selector = |operator| {
        let expression =
            json!({"key": "kubernetes.io/metadata.name", "operator": operator, "values": served});
        (!served.is_empty()).then(|| json!({"matchExpressions": [expression]}))
    };
    let here = selector("In").map(|selector| amended(json!({"namespaceSelector": selector})));
    let elsewhere = amended(json!({
        "name": format!("{}-elsewhere.plimsoll.dev", route.name),
        "namespaceSelector": selector("NotIn"),
        "failurePolicy": FailurePolicy::Ignore,
    }));
    here.into_iter().chain([elsewhere]).collect()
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
            match &endpoint.outside {
                None => {
                    json!({"service": {"namespace": endpoint.namespace, "name": NAME, "path": path}})
                }
                Some((url, ca_bundle)) => {
                    json!({"url": format!("{url}{path}"), "caBundle": ca_bundle})
                }
            },
        ),
        ("rules", rules.collect()),
        ("objectSelector", object_selector(route)),
        ("matchConditions", match_conditions(route, &endpoint.namespace)),
        ("failurePolicy", json!(failure_policy.unwrap_or_else(|| (route.failure_policy)(config)))),
        ("timeoutSeconds", json!(settings.timeout_seconds)),
        ("sideEffects", json!(if route.reserves { "NoneOnDryRun" } else { "None" })),
        ("reinvocationPolicy", json!((route.phase == Phase::Mutate).then_some("IfNeeded"))),
    ];
    fields.into_iter().filter(|(_, value)| !value.is_null()).collect()
}

fn object_selector(route: &Route) -> Value {
    let operator = match route.objects {
        Objects::All => return Value::Null,
        Objects::Hooked => "In",
        Objects::Unhooked => "NotIn",
    };
    json!({"matchExpressions": [{"key": hooks::LABEL, "operator": operator, "values": ["true"]}]})
}

fn match_conditions(route: &Route, own_namespace: &str) -> Value {
    // An object selector could not ask for the namespace as well, and anyone can set a label.
    let could_be_own =
        route.resources.iter().any(|resource| [PODS, DEPLOYMENTS].contains(resource));
    let not_own = format!(
        "request.namespace != {} || object.metadata.?labels[?'{OWN_LABEL}'].orValue('') != '{NAME}'",
        json!(own_namespace)
    );
    // Even under `Fail`, with Plimsoll down, a finalizer can be removed.
    let not_terminating = route.operations.contains(&Operation::Update).then_some((
        "not-terminating",
        "request.operation != 'UPDATE' || !has(oldObject.metadata.deletionTimestamp)",
    ));
    let conditions = not_terminating
        .into_iter()
        .chain(could_be_own.then_some(("not-plimsoll", not_own.as_str())))
        .chain(route.condition.map(|condition| ("relevant", condition)));
    let conditions: Vec<Value> = conditions
        .map(|(name, expression)| json!({"name": name, "expression": expression}))
        .collect();
    if conditions.is_empty() { Value::Null } else { conditions.into() }
}
