//! Checks on a container image reference.

use std::sync::LazyLock;

use regex_lite::Regex;

/// The longest repository that the container runtimes accept.
const LONGEST_REPOSITORY: usize = 255;

/// Why `image` cannot be used, if it cannot. An empty `allowed` list allows every registry.
pub fn fault(image: &str, allowed: &[String]) -> Option<String> {
    let Some(repository) = repository(image) else {
        return Some("is not an image reference; write REGISTRY/PATH:TAG or REGISTRY/PATH@DIGEST, in lower case".to_owned());
    };
    let within = |prefix: &String| {
        repository
            .strip_prefix(prefix.trim_end_matches('/'))
            .is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
    };
    (!allowed.is_empty() && !allowed.iter().any(within)).then(|| {
        format!("{repository} is not in an allowed registry; use one of {}", allowed.join(", "))
    })
}

/// The tag of an image, or else its digest, or else the tag that a runtime assumes.
pub fn version(image: &str) -> &str {
    let (name, digest) = image.split_once('@').unwrap_or((image, "latest"));
    name.rsplit_once(':').map(|(_, tag)| tag).filter(|tag| !tag.contains('/')).unwrap_or(digest)
}

/// The last step of an image's path, which a mirror keeps.
pub fn short_name(image: &str) -> &str {
    let last = image.rsplit('/').next().unwrap_or_default();
    last.split([':', '@']).next().unwrap_or_default()
}

/// The registry and path of a well-formed reference, with Docker Hub's short forms spelt out.
fn repository(image: &str) -> Option<String> {
    static REFERENCE: LazyLock<Option<Regex>> = LazyLock::new(|| {
        let label = "[a-zA-Z0-9](?:[a-zA-Z0-9-]*[a-zA-Z0-9])?";
        let registry = format!(r"(?:{label}(?:\.{label})*|\[[0-9a-fA-F:]+\])(?::[0-9]+)?");
        let step = "[a-z0-9]+(?:(?:[._]|__|-+)[a-z0-9]+)*";
        let (tag, digest) =
            (r"\w[\w.-]{0,127}", "sha256:[0-9a-f]{64}|sha384:[0-9a-f]{96}|sha512:[0-9a-f]{128}");
        Regex::new(&format!("^((?:{registry}/)?{step}(?:/{step})*)(?::{tag})?(?:@(?:{digest}))?$"))
            .ok()
    });
    if image.len() > 4 * LONGEST_REPOSITORY {
        return None;
    }
    let name = REFERENCE.as_ref()?.captures(image)?.get(1)?.as_str();
    let is_registry = |first: &str| {
        first == "localhost"
            || first.contains(|c: char| c == '.' || c == ':' || c.is_ascii_uppercase())
    };
    (name.len() <= LONGEST_REPOSITORY).then(|| match name.split_once('/') {
        Some((first, _)) if is_registry(first) => name.to_owned(),
        Some(_) => format!("docker.io/{name}"),
        None => format!("docker.io/library/{name}"),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn references_are_read_as_a_runtime_reads_them() {
        let digest = format!("quay.io/a/b:v1@sha256:{}", "a".repeat(64));
        for good in ["busybox", "localhost:5000/a_b/c--d:V1.2", "[::1]:5000/a", digest.as_str()] {
            assert_eq!(fault(good, &[]), None, "{good}");
        }
        for bad in [
            "",
            "quay.io/Upper",
            "a:b:c",
            "https://quay.io/a",
            "a b",
            "quay.io/a:",
            "a@sha256:12",
            "a\n",
        ] {
            assert!(
                fault(bad, &[]).is_some_and(|fault| fault.contains("not an image reference")),
                "{bad}"
            );
        }
    }

    #[test]
    fn an_allowed_prefix_ends_at_a_slash() {
        let allowed = [
            "quay.io/ibm/".to_owned(),
            "docker.io/library".to_owned(),
            "registry.k8s.io".to_owned(),
        ];
        for good in ["quay.io/ibm/node:1", "busybox", "registry.k8s.io/a/b"] {
            assert_eq!(fault(good, &allowed), None, "{good}");
        }
        for bad in [
            "quay.io/ibm-not/node",
            "registry.k8s.io.example.com/a",
            "registry.k8s.io:8443/a",
            "someone/busybox",
        ] {
            assert!(
                fault(bad, &allowed)
                    .is_some_and(|fault| fault.contains("not in an allowed registry")),
                "{bad}"
            );
        }
    }

    #[test]
    fn a_port_is_not_a_tag() {
        assert_eq!(
            ["a/b:1.2", "host:5000/b", "host:5000/b@sha256:ab", "b:1@sha256:ab"].map(version),
            ["1.2", "latest", "sha256:ab", "1"]
        );
    }
}
