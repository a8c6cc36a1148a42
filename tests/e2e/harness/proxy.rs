//! A proxy on loopback between Plimsoll and the API server, which can be made sick.
//!
//! ```text
//! let proxy = cluster.proxy();
//! let plimsoll = cluster.plimsoll_with("").env("KUBECONFIG", proxy.kubeconfig()).start();
//! proxy.drop_reply_to(|call| call.is_write() && call.uri.contains("/deployments/"));
//! wait_until("the write has landed", || proxy.dropped().len() == 1);
//! ```

use std::convert::Infallible;
use std::future::pending;
use std::path::PathBuf;
use std::pin::pin;
use std::sync::Arc;

use http::header::{CONTENT_TYPE, HOST, RETRY_AFTER};
use http::{Method, Request, Response, StatusCode};
use http_body_util::BodyExt;
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use kube::client::Body;
use kube::config::{KubeConfigOptions, Kubeconfig};
use parking_lot::Mutex;
use serde_json::json;
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::Notify;
use tokio::task::JoinSet;
use tokio_util::task::AbortOnDropHandle;

use super::balancer::ANY_PORT;
use super::{Cluster, NAMESPACE};
use crate::support::{block_on, spawn};

type Trap = Box<dyn Fn(&Call) -> bool + Send>;

/// One request that reached the proxy.
#[derive(Clone, Debug)]
pub struct Call {
    pub method: Method,
    pub uri: String,
}

/// Whoever calls through it acts as Plimsoll's service account.
pub struct Proxy {
    kubeconfig: PathBuf,
    shared: Arc<Shared>,
    _task: AbortOnDropHandle<()>,
}

struct Shared {
    api_server: kube::Client,
    state: Mutex<State>,
    freeze: Notify,
    cut: Notify,
}

#[derive(Default)]
struct State {
    calls: Vec<Call>,
    traps: Vec<Trap>,
    dropped: Vec<Call>,
    refusal: Option<StatusCode>,
}

impl Call {
    /// Dry runs are no writes.
    pub fn is_write(&self) -> bool {
        self.method != Method::GET && !self.uri.contains("dryRun=")
    }

    pub fn is_watch(&self) -> bool {
        self.uri.contains("watch=true")
    }

    /// A page of a list.
    pub fn is_list(&self) -> bool {
        self.uri.contains("limit=")
    }
}

impl Cluster {
    pub fn proxy(&self) -> Proxy {
        let kubeconfig = Kubeconfig::read_from(self.plimsoll_kubeconfig()).unwrap();
        let (api_server, listener) = block_on(async {
            let options = KubeConfigOptions::default();
            let mut config =
                kube::Config::from_custom_kubeconfig(kubeconfig, &options).await.unwrap();
            (config.proxy_url, config.default_retry) = (None, false);
            (config.try_into().unwrap(), TcpListener::bind(ANY_PORT).await.unwrap())
        });
        let address = listener.local_addr().unwrap();
        let kubeconfig = json!({
            "current-context": "proxy",
            "contexts": [{"name": "proxy", "context": {"cluster": "proxy", "namespace": NAMESPACE}}],
            "clusters": [{"name": "proxy", "cluster": {"server": format!("http://{address}")}}],
        });
        let name = format!("proxy-{}.kubeconfig", address.port());
        let kubeconfig = self.sandbox.write(&name, kubeconfig.to_string());
        let shared = Arc::new(Shared {
            api_server,
            state: Mutex::default(),
            freeze: Notify::new(),
            cut: Notify::new(),
        });
        Proxy { kubeconfig, _task: spawn(shared.clone().accept(listener)), shared }
    }
}

impl Proxy {
    pub fn kubeconfig(&self) -> PathBuf {
        self.kubeconfig.clone()
    }

    /// Every request so far, those that were refused too.
    pub fn calls(&self) -> Vec<Call> {
        self.shared.state.lock().calls.clone()
    }

    /// The next such request is carried out, and then never answered.
    pub fn drop_reply_to(&self, is_it: impl Fn(&Call) -> bool + Send + 'static) {
        self.shared.state.lock().traps.push(Box::new(is_it));
    }

    /// The requests that the API server has answered, and whose replies went no further.
    pub fn dropped(&self) -> Vec<Call> {
        self.shared.state.lock().dropped.clone()
    }

    /// The open connections stay open and never carry another byte, as when a firewall has
    /// forgotten them. New ones work.
    pub fn freeze_connections(&self) {
        self.shared.freeze.notify_waiters();
    }

    pub fn cut_connections(&self) {
        self.shared.cut.notify_waiters();
    }

    /// Ends every watch, and answers all requests with this status until it is healed.
    pub fn refuse_with(&self, status: StatusCode) {
        self.shared.state.lock().refusal = Some(status);
        self.cut_connections();
    }

    /// Stops refusing, and forgets the replies that it was still to drop.
    pub fn heal(&self) {
        let mut state = self.shared.state.lock();
        state.refusal = None;
        state.traps.clear();
    }
}

impl Shared {
    async fn accept(self: Arc<Self>, listener: TcpListener) {
        let mut connections = JoinSet::new();
        while let Ok((socket, _)) = listener.accept().await {
            connections.spawn(self.clone().serve(socket));
        }
    }

    async fn serve(self: Arc<Self>, socket: TcpStream) {
        socket.set_nodelay(true).unwrap();
        let service = service_fn(|request| self.answer(request));
        let mut connection =
            pin!(http1::Builder::new().serve_connection(TokioIo::new(socket), service));
        tokio::select! {
            _ = &mut connection => {}
            () = self.cut.notified() => {}
            () = self.freeze.notified() => pending().await,
        }
    }

    async fn answer(&self, request: Request<Incoming>) -> anyhow::Result<Response<Body>> {
        let call = Call { method: request.method().clone(), uri: request.uri().to_string() };
        let is_trapped = {
            let mut state = self.state.lock();
            state.calls.push(call.clone());
            if let Some(status) = state.refusal {
                return Ok(refusal(status));
            }
            let trap = state.traps.iter().position(|is_it| is_it(&call));
            trap.map(|index| state.traps.remove(index)).is_some()
        };
        let (mut head, body) = request.into_parts();
        head.headers.remove(HOST);
        let body = body.collect().await?.to_bytes();
        let response = self.api_server.send(Request::from_parts(head, body.into())).await?;
        if is_trapped {
            self.state.lock().dropped.push(call);
            pending::<Infallible>().await;
        }
        Ok(response)
    }
}

/// As the API server refuses: its flow control in plain text with `Retry-After`, and otherwise
/// with a Status.
fn refusal(status: StatusCode) -> Response<Body> {
    let response = Response::builder().status(status);
    let (response, body) = if status == StatusCode::TOO_MANY_REQUESTS {
        (response.header(RETRY_AFTER, "1"), "Too many requests, please try again later.".to_owned())
    } else {
        let body = json!({
            "kind": "Status",
            "apiVersion": "v1",
            "status": "Failure",
            "message": "the server is currently unable to handle the request",
            "reason": "ServiceUnavailable",
            "code": status.as_u16(),
        });
        (response.header(CONTENT_TYPE, "application/json"), body.to_string())
    };
    response.body(body.into_bytes().into()).unwrap()
}
