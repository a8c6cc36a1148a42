//! Reads a workload's pods, and deletes one that holds up its rollout.

use anyhow::Context;
use kube::ResourceExt;
use kube::api::DynamicObject;

use super::pass::Pass;
use crate::driver::object::LiveExt;
use crate::driver::pods;
use crate::model::event::Event;
use crate::model::json::decode_value;
use crate::model::resource::{PODS, STATEFUL_SETS};

impl Pass<'_> {
    /// The pods that run for `workload`.
    pub async fn pods(&self, workload: &DynamicObject) -> anyhow::Result<Vec<DynamicObject>> {
        let id = workload.id();
        let listed =
            self.gateway.list(&PODS.at(&id.namespace, ""), &pods::selector(workload)).await;
        let listed = listed.with_context(|| format!("cannot list the pods of {id}"))?;
        let mut found: Vec<_> = listed.iter().map(decode_value).collect::<Result<_, _>>()?;
        found.retain(|pod| pods::runs_for(workload, pod));
        Ok(found)
    }

    /// Lets each [observed](Self::observe) StatefulSet get past a pod that will never be ready.
    pub async fn replace_stuck_pods(&self) -> anyhow::Result<()> {
        let unfinished = self.observed.workloads.iter().filter(|it| it.waiting_for.is_some());
        let ids: Vec<_> = unfinished.map(|it| &it.id).filter(|id| id.is(STATEFUL_SETS)).collect();
        for stateful_set in self.all_live(ids) {
            if !self.owner.owns(stateful_set) {
                continue;
            }
            for pod in self.pods(stateful_set).await? {
                if pods::is_stuck(stateful_set, &pod) {
                    let id = PODS.at(&stateful_set.id().namespace, &pod.name_any());
                    self.delete(&id, &pod).await.with_context(|| format!("cannot delete {id}"))?;
                    let note = format!("Deleted {id}, which was not ready and held up the rollout");
                    self.publish(Event::normal("StuckPodDeleted", note));
                }
            }
        }
        Ok(())
    }
}
