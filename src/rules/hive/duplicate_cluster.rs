//! The `duplicate-cluster` rule: two clusters with one name and base domain share their DNS records.
//!
//! The addresses that clusters share are found by an audit, and by `plimsoll check`.

use crate::hive::address_book::ELSEWHERE;
use crate::hive::report::Quoted;
use crate::model::Key;
use crate::model::cluster_domains::Named;
use crate::model::finding::Finding;
use crate::rules::{Context, Outcome, Verdict};

pub fn check(context: &Context) -> Outcome {
    let Some(domain) = context.object::<Named>()?.domain() else {
        return Ok(Verdict::default());
    };
    let key = Key::new(&context.request.namespace, &context.request.name);
    let other = match context.snapshot.cluster_domains.other_than(&key, &domain) {
        None => return Ok(Verdict::default()),
        Some(other) if other.namespace == key.namespace => {
            format!("ClusterDeployment {}", other.name)
        }
        Some(_) => ELSEWHERE.to_owned(),
    };
    let message = format!(
        "{} is also the domain of {other}, so their DNS records would collide; change clusterName or baseDomain",
        Quoted(&domain)
    );
    Ok(Finding::warn("spec.clusterName", message).into())
}
