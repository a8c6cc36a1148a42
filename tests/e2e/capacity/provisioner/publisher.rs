//! Publishes free space as external-provisioner does.
//!
//! Each class has a CSIStorageCapacity of its own on each node, with all of that disk's free space.
//! A figure is read when its turn in the queue comes, and written only if it has changed and when
//! the rate limit allows. So changes merge, and a write can be stale.

use std::collections::VecDeque;
use std::time::Duration;

use k8s_openapi::api::storage::v1::CSIStorageCapacity;
use kube::api::{Patch, PatchParams, PostParams};
use kube::{Api, Client, ResourceExt};
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::sync::Notify;
use tokio::time::{Instant, sleep, sleep_until};

use super::{Driver, Error, HOST};

const POLL: Duration = Duration::from_mins(1);
const BETWEEN_WRITES: Duration = Duration::from_secs(1);
const BURST: u32 = 5;

pub struct Publisher {
    api: Api<CSIStorageCapacity>,
    limits_volume_size: bool,
    pools: Vec<Pool>,
    /// Indexes into `pools`, each at most once.
    queue: Mutex<VecDeque<usize>>,
    queued: Notify,
}

struct Pool {
    name: String,
    node: String,
    published: Mutex<i64>,
}

impl Publisher {
    /// The first figures are not held to the rate limit: it plays one that has been up for a while.
    pub async fn start(client: Client, driver: &Driver) -> Result<Self, Error> {
        let mut this = Self {
            api: Api::default_namespaced(client),
            limits_volume_size: driver.limits_volume_size,
            pools: Vec::new(),
            queue: Mutex::default(),
            queued: Notify::new(),
        };
        for (node, &size) in &driver.disks {
            for class in &driver.classes {
                let mut pool = json!({
                    "metadata": {"generateName": "csisc-"},
                    "storageClassName": class,
                    "nodeTopology": {"matchLabels": {HOST: node}},
                });
                json_patch::merge(&mut pool, &this.figures(size));
                let pool = serde_json::from_value(pool)?;
                let name = this.api.create(&PostParams::default(), &pool).await?.name_any();
                this.pools.push(Pool { name, node: node.clone(), published: Mutex::new(size) });
            }
        }
        Ok(this)
    }

    pub fn refresh(&self, node: &str) {
        let mut queue = self.queue.lock();
        for (index, pool) in self.pools.iter().enumerate() {
            if pool.node == node && !queue.contains(&index) {
                queue.push_back(index);
            }
        }
        self.queued.notify_one();
    }

    pub async fn run(&self, free_on: impl Fn(&str) -> i64) {
        tokio::join!(self.poll(), self.write(free_on));
    }

    async fn poll(&self) {
        loop {
            sleep(POLL).await;
            self.pools.iter().for_each(|pool| self.refresh(&pool.node));
        }
    }

    async fn write(&self, free_on: impl Fn(&str) -> i64) {
        // When the token bucket will be full again.
        let mut full = Instant::now();
        loop {
            let next = self.queue.lock().pop_front();
            let Some(pool) = next.and_then(|index| self.pools.get(index)) else {
                self.queued.notified().await;
                continue;
            };
            let free = free_on(&pool.node);
            if free == *pool.published.lock() {
                continue;
            }
            full = full.max(Instant::now()) + BETWEEN_WRITES;
            sleep_until(full - BETWEEN_WRITES * BURST).await;
            let patch = Patch::Merge(self.figures(free));
            match self.api.patch(&pool.name, &PatchParams::default(), &patch).await {
                Ok(_) => *pool.published.lock() = free,
                Err(_) => self.refresh(&pool.node),
            }
        }
    }

    fn figures(&self, free: i64) -> Value {
        let free = format!("{free}Gi");
        json!({"maximumVolumeSize": self.limits_volume_size.then_some(&free), "capacity": free})
    }
}
