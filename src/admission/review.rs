//! An AdmissionReview as it arrives.
//!
//! kube's own types lose the uid when the object does not parse, and an answer without the uid
//! counts as a failed call.

use std::borrow::Cow;

use serde::Deserialize;

use crate::model::json;
use crate::model::meta::null_as_default;
use crate::model::resource::WORKLOADS;
use crate::model::tree::Tree;
use crate::rules::Request;

/// How much of a review comes before its resource is named.
const HEAD_BYTES: usize = 512;

#[derive(Deserialize)]
struct Envelope<'a, R> {
    #[serde(borrow)]
    kind: Option<Cow<'a, str>>,
    request: R,
}

/// A body that has a uid, and so must get an answer.
#[derive(Debug)]
#[expect(clippy::large_enum_variant, reason = "nearly every review is the large one")]
pub enum Review<'a> {
    Readable(Request<'a>),
    Unreadable { uid: String, cause: String },
}

impl<'a> Review<'a> {
    /// The error is one line, for a body that cannot be answered.
    pub fn parse(body: &'a [u8]) -> Result<Self, String> {
        #[derive(Deserialize)]
        struct UidOnly {
            #[serde(default, deserialize_with = "null_as_default")]
            uid: String,
        }

        let body = str::from_utf8(body).map_err(|_| "the body is not JSON: it is not UTF-8")?;
        let envelope = read_workload(body).map_or_else(|| serde_json::from_str(body), Ok);
        let (kind, review) = match envelope {
            Ok(Envelope { kind, request }) => (kind, Self::Readable(request)),
            Err(error) => {
                let Envelope { kind, request: UidOnly { uid } } = serde_json::from_str(body)
                    .map_err(|error| {
                        let what = if error.is_data() { "an AdmissionReview" } else { "JSON" };
                        format!("the body is not {what}: {}", json::cause(&error))
                    })?;
                (kind, Self::Unreadable { uid, cause: json::cause(&error) })
            }
        };
        if kind.is_some_and(|kind| kind != "AdmissionReview") {
            return Err("the body is not an AdmissionReview".to_owned());
        }
        if review.uid().is_empty() {
            return Err("the AdmissionReview has no request.uid".to_owned());
        }
        Ok(review)
    }

    pub fn uid(&self) -> &str {
        match self {
            Self::Readable(request) => &request.uid,
            Self::Unreadable { uid, .. } => uid,
        }
    }
}

/// `None` for another resource, and for any fault, which the general path then explains.
fn read_workload(body: &str) -> Option<Envelope<'_, Request<'_>>> {
    // The API server names the resource ahead of the objects. This is only a guess, checked below.
    let head = body.get(..body.floor_char_boundary(HEAD_BYTES))?;
    let resource = WORKLOADS.into_iter().find(|it| head.contains(it.plural))?;
    let envelope: Envelope<Request<Option<Tree>>> = serde_json::from_str(body).ok()?;
    let request = envelope.request.within(body);
    request.is_for(resource).then_some(Envelope { kind: envelope.kind, request })
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::rules::request::Object;

    fn is_read_as_a_tree(group: &str, resource: &str, object: &Value) -> bool {
        let resource = json!({"group": group, "resource": resource});
        let request =
            json!({"uid": "1", "resource": resource, "name": "deployments", "object": object});
        let body = json!({"request": request}).to_string();
        let Ok(Review::Readable(request)) = Review::parse(body.as_bytes()) else {
            panic!("{body}")
        };
        matches!(request.object.unwrap(), Object::Workload { .. })
    }

    #[test]
    fn only_a_sound_workload_takes_the_short_path() {
        assert!(is_read_as_a_tree("apps", "deployments", &json!({})));
        assert!(!is_read_as_a_tree("apps", "deployments", &json!([])));
        assert!(!is_read_as_a_tree("", "pods", &json!({})));
        assert!(!is_read_as_a_tree("example.com", "deployments", &json!({})));
    }

    #[test]
    fn a_missing_uid_is_named() {
        for request in [r#"{"name": 1}"#, r#"{"uid": null}"#, "{}"] {
            let body = format!(r#"{{"request": {request}}}"#);
            assert!(
                Review::parse(body.as_bytes()).unwrap_err().contains("no request.uid"),
                "{body}"
            );
        }
    }
}
