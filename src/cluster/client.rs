//! The client for an API server that may be sick. Every request goes through it.
//!
//! By default kube waits for ever on a silent connection, and retries a 503 for minutes without a
//! word. Here a failure reaches the caller soon, to be counted, shown and retried there.

use std::error::Error as StdError;
use std::io;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use arc_swap::ArcSwap;
use http::header::{RETRY_AFTER, USER_AGENT};
use http::{HeaderValue, Request, Response, StatusCode};
use http_body_util::BodyExt;
use kube::client::{Body, DynBody};
use kube::config::{KubeConfigOptions, Kubeconfig};
use kube::{Client, Config, Error};
use tokio::time::{Instant, sleep};
use tower::BoxError;

use crate::metrics::{Counters, Metrics};

/// The longest that a connection may be silent. The API server gives a write 34 s, webhooks
/// included, and [watches](super::watcher) ask to be ended sooner than this.
const SILENCE: Duration = Duration::from_secs(45);
const CONNECTING: Duration = Duration::from_secs(10);
/// For how long `Retry-After` is obeyed, before the refusal is the caller's.
const THROTTLING: Duration = Duration::from_secs(5);

struct Transport {
    config: Config,
    pool: ArcSwap<Client>,
    requests: Counters<1>,
}

/// Which cluster to talk to. With neither, that of the usual kubeconfig or the service account.
pub struct Target {
    pub kubeconfig: Option<PathBuf>,
    pub context: Option<String>,
}

pub async fn connect(
    Target { kubeconfig, context }: Target,
    metrics: &Metrics,
) -> anyhow::Result<Client> {
    let options = KubeConfigOptions { context, ..KubeConfigOptions::default() };
    let mut config = match kubeconfig {
        Some(path) => {
            Config::from_custom_kubeconfig(Kubeconfig::read_from(path)?, &options).await?
        }
        None if options.context.is_some() => Config::from_kubeconfig(&options).await?,
        None => Config::infer().await?,
    };
    config.connect_timeout = Some(CONNECTING);
    config.read_timeout = Some(SILENCE);
    config.write_timeout = Some(SILENCE);
    config.reset_reader_on_write = true;
    config.default_retry = false;
    let agent = HeaderValue::from_static(concat!("plimsoll/", env!("CARGO_PKG_VERSION")));
    config.headers.push((USER_AGENT, agent));

    let namespace = config.default_namespace.clone();
    let transport = Arc::new(Transport {
        pool: ArcSwap::from_pointee(config.clone().try_into()?),
        config,
        requests: metrics.add("api_requests", "Requests to the API server, by how they ended"),
    });
    Ok(Client::new(tower::service_fn(move |request| transport.clone().send(request)), namespace))
}

impl Transport {
    async fn send(
        self: Arc<Self>,
        request: Request<Body>,
    ) -> Result<Response<Box<DynBody>>, Error> {
        // A watch has a back-off of its own, and its failure should show at once.
        let is_watch = request.uri().query().is_some_and(|query| query.contains("watch=true"));
        let give_up = Instant::now() + if is_watch { Duration::ZERO } else { THROTTLING };
        let (head, body) = request.into_parts();
        let body = body.collect_bytes().await?;
        loop {
            let pool = self.pool.load_full();
            let response = pool.send(Request::from_parts(head.clone(), body.clone().into())).await;
            let response = response.inspect_err(|error| self.broke(&pool, error))?;
            self.count(match response.status() {
                StatusCode::TOO_MANY_REQUESTS => "throttled",
                status if status.is_server_error() => "server_error",
                _ => "answered",
            });
            match retry_after(&response) {
                Some(wait) if wait < give_up.duration_since(Instant::now()) => sleep(wait).await,
                _ => {
                    let broke = move |error| {
                        self.broke(&pool, &error);
                        BoxError::from(error)
                    };
                    return Ok(response.map(|body| Box::new(body.map_err(broke)) as Box<DynBody>));
                }
            }
        }
    }

    /// Connections seldom freeze alone, so one that times out takes the idle ones with it.
    /// Otherwise each retry could wait on another of them.
    fn broke(&self, pool: &Arc<Client>, error: &Error) {
        if !is_timeout(error) {
            return self.count("disconnected");
        }
        self.count("timeout");
        if Arc::ptr_eq(pool, &self.pool.load())
            && let Ok(fresh) = Client::try_from(self.config.clone())
        {
            self.pool.store(Arc::new(fresh));
        }
    }

    fn count(&self, result: &'static str) {
        self.requests.get_or_create(&[("result", result)]).inc();
    }
}

/// Only a request that was turned away unread is safe to send again.
fn retry_after(response: &Response<Body>) -> Option<Duration> {
    if response.status() != StatusCode::TOO_MANY_REQUESTS {
        return None;
    }
    let seconds: u64 = response.headers().get(RETRY_AFTER)?.to_str().ok()?.parse().ok()?;
    Some(Duration::from_secs(seconds.max(1)))
}

fn is_timeout(error: &(dyn StdError + 'static)) -> bool {
    std::iter::successors(Some(error), |error| (*error).source())
        .filter_map(<dyn StdError>::downcast_ref::<io::Error>)
        .any(|error| error.kind() == io::ErrorKind::TimedOut)
}
