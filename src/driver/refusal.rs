//! The API server's reason for refusing an object, without the values that it may quote.
//!
//! Any manifest may hold a credential: an environment variable, an argument, a class's parameter.

use http::StatusCode;
use kube::core::Status;
use kube::core::response::StatusCause;

use super::observation::listed;

/// An apply that does not fit its kind's schema is answered with this, as an internal error.
const MISFIT: &str = "failed to create typed patch object";
/// A webhook's or a policy's own words follow this.
const DENIAL: &str = " denied ";
/// Internal errors that are not about the object.
const OUTAGES: [&str; 2] = ["failed calling webhook", "etcdserver:"];
const MORE: &str = "kubectl apply --dry-run=server says more";

/// Whether the fault is in the object, so that sending it again cannot help.
pub fn is_invalid(status: &Status) -> bool {
    status.is_invalid() || status.code == StatusCode::BAD_REQUEST || status.message.contains(MISFIT)
}

pub fn without_values(status: &Status) -> String {
    let message = status.message.as_str();
    if is_from_admission(message)
        && let Some((denier, _)) = message.split_once(DENIAL)
    {
        return format!("{denier} denied the request ({MORE})");
    }
    let is_outage = OUTAGES.iter().any(|words| message.contains(words));
    if !is_invalid(status) && (status.code != StatusCode::INTERNAL_SERVER_ERROR || is_outage) {
        return message.to_owned();
    }
    let faults = if message.contains(MISFIT) {
        listed(message.lines().filter_map(misfit), ", ")
    } else {
        let causes = status.details.iter().flat_map(|details| &details.causes);
        listed(causes.filter(|cause| !cause.field.is_empty()).map(fault), ", ")
    };
    let faults = faults.unwrap_or_else(|| format!("refused with status {}", status.code));
    format!("{faults} ({MORE})")
}

fn is_from_admission(message: &str) -> bool {
    message.starts_with("admission webhook ") || message.contains("ValidatingAdmissionPolicy '")
}

/// Reads `.path: reason`, which follows the object's name or has a line of its own.
fn misfit(line: &str) -> Option<String> {
    let fault = line.strip_prefix("  .").or_else(|| Some(line.split_once("): .")?.1))?;
    let (field, reason) = fault.split_once(": ")?;
    let reason = match reason.split_once(", got ") {
        Some((expected, _)) if expected.starts_with("expected ") => expected,
        _ if reason == "field not declared in schema" => reason,
        _ if reason.starts_with("duplicate entries") => "duplicate entries",
        _ => "invalid value",
    };
    Some(format!("{field}: {reason}"))
}

fn fault(StatusCause { reason, message, field }: &StatusCause) -> String {
    let reason = match reason.as_str() {
        _ if message.ends_with("field is immutable") => "field is immutable",
        "FieldValueRequired" => "required value",
        "FieldValueDuplicate" => "duplicate value",
        "FieldValueNotSupported" => "unsupported value",
        "FieldValueNotFound" => "not found",
        "FieldValueForbidden" => "forbidden",
        "FieldValueTooLong" => "too long",
        "FieldValueTooMany" => "too many",
        _ => "invalid value",
    };
    format!("{field}: {reason}")
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_refusal_keeps_its_fields_and_reasons_and_loses_its_values() {
        let cause = json!({"reason": "FieldValueInvalid", "field": "spec.template", "message": r#"Invalid value: {"value":"hunter2"}: field is immutable"#});
        let misfit = format!(
            "{MISFIT} (a/b; v1, Kind=Pod): errors:\n  .spec.a: expected string, got hunter2\n  .spec.b: field not declared in schema"
        );
        for (status, expected) in [
            (
                json!({"code": 422, "message": "hunter2", "details": {"causes": [cause]}}),
                "spec.template: field is immutable",
            ),
            (
                json!({"code": 500, "message": misfit}),
                "spec.a: expected string, spec.b: field not declared in schema",
            ),
            (
                json!({"code": 403, "message": r#"admission webhook "w" denied the request: hunter2"#}),
                r#"admission webhook "w" denied the request"#,
            ),
            (json!({"code": 400, "message": "cannot decode hunter2"}), "refused with status 400"),
        ] {
            let status = serde_json::from_value(status).unwrap();
            assert_eq!(without_values(&status), format!("{expected} ({MORE})"));
        }
        let forbidden = Status::failure("jobs is forbidden", "Forbidden").with_code(403);
        assert_eq!(without_values(&forbidden), "jobs is forbidden");
    }
}
