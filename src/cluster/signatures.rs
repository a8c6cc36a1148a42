//! Verifies release images by the ConfigMap that the configuration names, as it is now.

use std::sync::Arc;
use std::time::Duration;

use tokio::time::Instant;

use super::{Cluster, api};
use crate::model::Key;
use crate::model::resource::CONFIG_MAPS;
use crate::signature::{self, Signer, Untrusted, Verifier};

/// The search ends this long before the deadline, so that the answer can name the silent store.
const TIME_TO_ANSWER: Duration = Duration::from_millis(200);

impl Cluster {
    /// Verifies `image` by the ConfigMap of this name in Plimsoll's namespace.
    pub async fn verify_release(
        &self,
        config_map: &str,
        image: &str,
        deadline: Instant,
    ) -> Result<Vec<Signer>, Untrusted> {
        let key = Key::new(&self.namespace, config_map);
        let verifier =
            self.verifier(&key).await.map_err(|cause| Untrusted::Setup { key, cause })?;
        let timeout =
            deadline.saturating_duration_since(Instant::now()).saturating_sub(TIME_TO_ANSWER);
        Ok(verifier.verify(image, timeout).await?)
    }

    async fn verifier(&self, key: &Key) -> Result<Arc<Verifier>, String> {
        let watched = self.snapshot().verifiers.get(key).cloned();
        let loaded = if let Some(loaded) = watched {
            loaded
        } else {
            // The watch may not have caught up, or may be failing for a reason that the user should hear.
            let object = self.get(CONFIG_MAPS, key).await.map_err(|error| api::explain(&error))?;
            signature::load(&object.ok_or("it does not exist")?)
                .map_err(|error| error.to_string())?
        };
        loaded.map_err(|error| error.to_string())
    }
}
