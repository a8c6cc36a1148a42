//! Hive's other controllers, its pods and the garbage collector, one move at a time.

use serde_json::json;

use super::hub::{Hub, at, demo};
use crate::hive::machine::walk::encode;
use crate::model::ObjectId;
use crate::model::resource::{CLUSTER_DEPROVISIONS, CLUSTER_PROVISIONS, DNS_ZONES, JOBS};

impl Hub {
    /// Makes the next move that is due. Attempts below `first_success` fail.
    pub fn others_move(&mut self, first_success: i64) -> bool {
        let (job, zone) = (at(JOBS, "demo-imageset"), at(DNS_ZONES, "demo-zone"));
        let request = at(CLUSTER_DEPROVISIONS, "demo");
        let untouched = |address| self.has(address) && self.get(address)["status"].is_null();
        let provision = self.all(CLUSTER_PROVISIONS).into_iter().find(|address| {
            let provision = self.get(address);
            provision["metadata"]["deletionTimestamp"].is_string()
                || !matches!(provision["spec"]["stage"].as_str(), Some("failed" | "complete"))
        });
        if untouched(&zone) {
            self.report(&zone, &[("ZoneAvailable", "")]);
        } else if untouched(&job) && self.has(&demo()) {
            self.edit("status: {installerImage: installer, cliImage: cli}");
            self.report(&job, &[("Complete", "")]);
        } else if untouched(&request) {
            let infra_id = self.get(&request)["spec"]["infraID"].as_str().unwrap().to_owned();
            self.cloud.remove(&infra_id);
            self.put(&request, &json!({"status": {"completed": true}}));
        } else if let Some(provision) = provision {
            self.advance(&provision, first_success);
        } else {
            return false;
        }
        true
    }

    fn advance(&mut self, address: &ObjectId, first_success: i64) {
        let provision = self.get(address).clone();
        let spec = &provision["spec"];
        if provision["metadata"]["deletionTimestamp"].is_string() {
            self.put(address, &json!({"metadata": {"finalizers": []}}));
        } else if spec["stage"] == "initializing" {
            self.cloud.remove(spec["prevInfraID"].as_str().unwrap_or_default());
            let infra_id = format!("infra-{}", spec["attempt"]);
            let document = json!({"infraID": infra_id, "aws": {"hostedZoneRole": "zone-role"}});
            let spec = json!({
                "stage": "provisioning",
                "infraID": infra_id,
                "clusterID": "id",
                "metadataJSON": encode(document.to_string()),
                "adminKubeconfigSecretRef": {"name": "admin"},
            });
            self.put(address, &json!({"spec": spec}));
            self.cloud.insert(infra_id);
        } else if spec["attempt"].as_i64() < Some(first_success) {
            self.fail(address, "QuotaExceeded");
        } else {
            self.put(address, &json!({"spec": {"stage": "complete"}}));
        }
    }

    pub fn fail(&mut self, provision: &ObjectId, reason: &str) {
        self.put(provision, &json!({"spec": {"stage": "failed"}}));
        self.report(provision, &[("ClusterProvisionFailed", reason)]);
    }

    /// Lets everyone move until nobody can. Time stands still.
    pub fn play(&mut self, first_success: i64) -> Option<jiff::SignedDuration> {
        loop {
            let wake = self.settle();
            if !self.others_move(first_success) {
                return wake;
            }
        }
    }

    /// Goes as far as the first provision, which stays untouched.
    pub fn start(&mut self) -> ObjectId {
        self.settle();
        while self.all(CLUSTER_PROVISIONS).is_empty() {
            assert!(self.others_move(0), "nothing started: {}", self.cd());
            self.settle();
        }
        self.current()
    }

    pub fn current(&self) -> ObjectId {
        at(CLUSTER_PROVISIONS, self.cd()["status"]["provisionRef"]["name"].as_str().unwrap())
    }
}
