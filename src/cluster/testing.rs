//! A scripted API server in this process, for tests of timing on a paused clock.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use futures::{StreamExt, stream};
use http::{Method, Request, Response, StatusCode, Uri};
use http_body_util::StreamBody;
use hyper::body::Frame;
use kube::Client;
use kube::client::Body;
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::time::{Instant, sleep};

#[derive(Clone, Debug)]
pub struct Call {
    pub method: Method,
    pub uri: Uri,
    pub body: Value,
    pub at: Instant,
}

pub enum Reply {
    Object(Value),
    Refusal(StatusCode),
    Watch { events: Vec<Value>, lasts: Duration },
    Silence,
}

impl Call {
    pub fn parameter(&self, name: &str) -> Option<String> {
        let mut pairs = url::form_urlencoded::parse(self.uri.query()?.as_bytes());
        pairs.find(|(key, _)| key == name).map(|(_, value)| value.into_owned())
    }

    pub fn is_watch(&self) -> bool {
        self.parameter("watch").is_some()
    }
}

/// A client whose requests `server` answers, and the record of them.
pub fn client(
    server: impl FnMut(&Call) -> Reply + Send + 'static,
) -> (Client, Arc<Mutex<Vec<Call>>>) {
    let (server, calls) = (Arc::new(Mutex::new(server)), Arc::<Mutex<Vec<Call>>>::default());
    let record = calls.clone();
    let service = tower::service_fn(move |request: Request<Body>| {
        let (server, calls) = (server.clone(), record.clone());
        async move {
            let (head, body) = request.into_parts();
            let body =
                serde_json::from_slice(&body.collect_bytes().await.unwrap()).unwrap_or_default();
            let call = Call { method: head.method, uri: head.uri, body, at: Instant::now() };
            let reply = server.lock()(&call);
            calls.lock().push(call);
            let (status, lines, lasts) = match reply {
                Reply::Object(object) => (StatusCode::OK, vec![object], Duration::ZERO),
                Reply::Refusal(status) => {
                    let body =
                        json!({"code": status.as_u16(), "message": status.canonical_reason()});
                    (status, vec![body], Duration::ZERO)
                }
                Reply::Watch { events, lasts } => (StatusCode::OK, events, lasts),
                Reply::Silence => std::future::pending().await,
            };
            let frame = |line| Ok::<_, Infallible>(Frame::data(Bytes::from(format!("{line}\n"))));
            let end = stream::pending().take_until(sleep(lasts));
            let body = StreamBody::new(stream::iter(lines).map(frame).chain(end));
            Response::builder().status(status).body(body)
        }
    });
    (Client::new(service, "default"), calls)
}
