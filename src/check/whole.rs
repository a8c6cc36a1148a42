//! What shows only once every document has joined the state, in whatever order they came.

use std::collections::HashMap;

use jiff::Timestamp;
use serde_json::value::to_raw_value;
use serde_json::{Value, json};
use tokio::time::Instant;

use super::request::Target;
use super::{Checker, Judged, Operation, PATIENCE, Report};
use crate::admission::Reported;
use crate::apply::{self, Stored};
use crate::audit::addresses;
use crate::capacity::total::NewClaims;
use crate::hive::address_book::AddressBook;
use crate::hive::install_config;
use crate::model::finding::Finding;
use crate::model::json::{self, DecodeError, at};
use crate::model::resource::{CLUSTER_DEPLOYMENTS, CRON_JOBS, DEPLOYMENTS, JOBS, PODS, Resource};
use crate::model::{Key, ObjectId};
use crate::rules::Phase;
use crate::rules::capacity::new_claims;
use crate::rules::table::{CLAIM_FITS, CLAIMS_FIT_TOGETHER, DUPLICATE_CLUSTER};

/// Where each kind has its pod template. A StatefulSet has a rule of its own.
const TEMPLATES: [(&Resource, &str); 3] = [
    (DEPLOYMENTS, "spec.template"),
    (JOBS, "spec.template"),
    (CRON_JOBS, "spec.jobTemplate.spec.template"),
];

pub async fn judge(checker: Checker<'_>, all: &mut [Judged], report: &mut Report) {
    let mut changed: Vec<_> =
        all.iter_mut().filter(|judged| judged.operation != Operation::Unchanged).collect();
    for judged in &mut changed {
        match judge_pod(checker, judged).await {
            Ok(findings) => judged.findings.extend(findings),
            Err(error) => report.unreadable.push(judged.entry.unreadable(&error)),
        }
    }
    add_up_claims(checker, &mut changed).await;
    compare_install_configs(checker, &mut changed);
    if let Err(error) = compare_deployments(checker, &mut changed).await {
        report.warnings.push(format!("the clusters' addresses were not compared: {error}"));
    }
}

/// A pod that a change makes a workload's controller create.
struct Replica {
    /// The path of its template.
    field: &'static str,
    target: Target,
    pod: Value,
}

impl Replica {
    fn of(checker: Checker, judged: &Judged) -> Option<Self> {
        let (_, field) = TEMPLATES.into_iter().find(|(resource, _)| judged.entry.is(resource))?;
        let template = |workload| field.split('.').try_fold(workload, Value::get);
        let (new, wanted) = (template(&judged.object)?, replicas(&judged.object));
        // The pods that run have their room, however little is left.
        let starts_pods = judged.stored.as_ref().is_none_or(|Stored { object, .. }| {
            wanted > replicas(object)
                || template(object).is_none_or(|old| !apply::is_same(old, new))
        });
        if wanted == 0 || !starts_pods {
            return None;
        }
        let spec = new.get("spec")?;
        let ObjectId { namespace, name, .. } = judged.entry.id()?;
        let namespace = if namespace.is_empty() { checker.default_namespace } else { &namespace };
        let pod = json!({"metadata": {"generateName": format!("{name}-")}, "spec": spec});
        let target = Target { resource: PODS, key: Key::new(namespace, ""), stored: None };
        Some(Self { field, target, pod })
    }
}

fn replicas(workload: &Value) -> usize {
    at(workload, "/spec/replicas")
        .as_u64()
        .map_or(1, |count| count.try_into().unwrap_or(usize::MAX))
}

/// The pod is only validated: steering patches each pod, and never the template.
async fn judge_pod(checker: Checker<'_>, judged: &Judged) -> anyhow::Result<Vec<Reported>> {
    let Some(Replica { field, target, mut pod }) = Replica::of(checker, judged) else {
        return Ok(Vec::new());
    };
    let within = |inner: &str| format!("{field}.{inner}").trim_end_matches('.').to_owned();
    let mut findings =
        checker.review(Phase::Validate, &target, &mut pod).await.map_err(|mut error| {
            if let Some(error) = error.downcast_mut::<DecodeError>() {
                error.field = within(&error.field);
            }
            error
        })?;
    for Reported { finding, .. } in &mut findings {
        finding.field = within(&finding.field);
    }
    Ok(findings)
}

/// Sets all that the input adds against the pools. What has no room even alone has been reported,
/// and is left out.
async fn add_up_claims(checker: Checker<'_>, all: &mut [&mut Judged]) {
    if !checker.cluster.snapshot().ledger.is_in_use() {
        return;
    }
    let last = last_of_each(all);
    let (mut sources, mut claims) = (Vec::new(), Vec::new());
    for (position, judged) in all.iter().enumerate() {
        let Some(id) = judged.entry.id() else {
            continue;
        };
        let lacks_room = judged
            .findings
            .iter()
            .any(|reported| [CLAIM_FITS.name, CLAIMS_FIT_TOGETHER.name].contains(&reported.rule));
        if judged.allowed()
            && !lacks_room
            && (id.name.is_empty() || last.get(&id) == Some(&position))
        {
            for (field, new) in added_by(checker, judged).await.unwrap_or_default() {
                sources.push((position, id.namespace.clone(), field));
                claims.push(new);
            }
        }
    }
    let overflows = checker.cluster.snapshot().ledger.overflows(&claims, Timestamp::now());
    for (source, message) in overflows {
        if let Some((position, namespace, field)) = sources.get(source)
            && let Some(judged) = all.get_mut(*position)
        {
            let finding = Finding::deny(field, message);
            judged.findings.extend(checker.in_mode(&CLAIM_FITS, namespace, vec![finding]));
        }
    }
}

/// `None` if the rules could not tell, which they have said.
async fn added_by(checker: Checker<'_>, judged: &Judged) -> Option<Vec<(String, NewClaims)>> {
    let ask = async |target: &Target, object: &Value| {
        let json = to_raw_value(object).ok()?;
        let request = target.request(&json);
        checker.pipeline.begin(&request, Instant::now() + PATIENCE).ask(new_claims).await.ok()
    };
    // Jobs come and go, so their volumes need not all fit at once, and no rule reads them.
    let target = Target::of(judged.entry.manifest.as_ref()?, judged.stored.as_ref()).ok()??;
    let Some(replica) = Replica::of(checker, judged) else {
        let added = ask(&target, &judged.object).await?;
        return Some(added.into_iter().map(|(field, new)| (field.to_owned(), new)).collect());
    };
    let has_volumes = |workload: &&Value| {
        json::items(workload, "/spec/template/spec/volumes")
            .iter()
            .any(|it| it.get("ephemeral").is_some())
    };
    let running =
        judged.stored.as_ref().map(|it| &it.object).filter(has_volumes).map_or(0, replicas);
    let count = replicas(&judged.object).saturating_sub(running);
    let added = ask(&replica.target, &replica.pod).await?.into_iter();
    Some(
        added
            .map(|(field, new)| (format!("{}.{field}", replica.field), NewClaims { count, ..new }))
            .collect(),
    )
}

/// The position of each object's last document.
fn last_of_each(all: &[&mut Judged]) -> HashMap<ObjectId, usize> {
    let ids = all.iter().map(|judged| judged.entry.id());
    ids.enumerate().filter_map(|(position, id)| Some((id?, position))).collect()
}

/// Adds the addresses that the input's bare install-configs share with each other.
fn compare_install_configs(checker: Checker, all: &mut [&mut Judged]) {
    let mut bare: Vec<_> =
        all.iter_mut().filter(|judged| judged.entry.manifest.is_none()).collect();
    let mut book = AddressBook::default();
    for document in bare.iter().map(|judged| &judged.entry.document) {
        book.add("", document.origin.clone(), install_config::addresses(&document.value));
    }
    for (judged, findings) in bare.iter_mut().zip(book.findings()) {
        judged.findings.extend(checker.in_mode(&DUPLICATE_CLUSTER, "", findings));
    }
}

/// Adds those that its ClusterDeployments share, with each other or with the state's.
async fn compare_deployments(checker: Checker<'_>, all: &mut [&mut Judged]) -> anyhow::Result<()> {
    let deployments = all.iter_mut().filter(|judged| judged.entry.is(CLUSTER_DEPLOYMENTS));
    let mut by_key: HashMap<Key, _> = deployments
        .filter_map(|judged| Some((judged.entry.manifest.as_ref()?.identify().1, judged)))
        .collect();
    if by_key.is_empty() {
        return Ok(());
    }
    for ((key, _), findings) in addresses::shared(checker.cluster, checker.config).await? {
        if let Some(judged) = by_key.get_mut(&key) {
            judged.findings.extend(findings);
        }
    }
    Ok(())
}
