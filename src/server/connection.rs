//! Accepts connections, closes those that stall, and drains them at shutdown.
//!
//! The API server does not retry a review whose connection closed under it. So an idle connection
//! is left open for longer than its client keeps it, and at shutdown a connection is closed by
//! saying so in an answer.

use std::convert::Infallible;
use std::io;
use std::net::SocketAddr;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use axum::Router;
use http::header::CONNECTION;
use http::{HeaderValue, Version};
use hyper::service::service_fn;
use hyper_util::rt::{TokioExecutor, TokioIo};
use hyper_util::server::conn::auto;
use tokio::io::{AsyncRead, AsyncWrite, BufReader};
use tokio::net::{TcpListener, TcpSocket, TcpStream};
use tokio::runtime;
use tokio::sync::{Semaphore, oneshot};
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;
use tower::ServiceExt;

use super::caller::Certified;
use super::clock::{Busy, Clock, Clocked, STALL, overdue};
use super::tls::{Peer, Tls};

const READ_AHEAD: usize = 24 << 10;
const MAX_CONNECTIONS: usize = 4096;
const MAX_HEADER_BYTES: u32 = 32 << 10;

pub struct Listener {
    socket: TcpListener,
    tls: Option<Tls>,
}

#[derive(Clone)]
struct Service {
    routes: Router,
    /// Answers now close their connections, so that clients move to another replica.
    stopping: CancellationToken,
    /// Idle connections are closed too.
    closing: CancellationToken,
}

impl Listener {
    pub fn bind(address: SocketAddr, tls: Option<Tls>) -> anyhow::Result<Self> {
        let bind = || {
            let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
            socket.set_reuseaddr(true)?;
            socket.set_nodelay(true)?;
            socket.bind(address)?;
            socket.listen(4096)
        };
        Ok(Self { socket: bind().with_context(|| format!("cannot listen on {address}"))?, tls })
    }

    pub fn address(&self) -> io::Result<SocketAddr> {
        self.socket.local_addr()
    }

    /// Serves from a thread of its own until the process ends, however busy the async workers are.
    /// The future that it returns ends only if that thread does.
    pub fn serve_apart(
        self,
        routes: Router,
        stopping: CancellationToken,
    ) -> io::Result<impl Future<Output: Send> + Send> {
        let (socket, tls) = (self.socket.into_std()?, self.tls);
        let serve = async move {
            let listener = Self { socket: TcpListener::from_std(socket)?, tls };
            listener.serve(routes, stopping, CancellationToken::new()).await;
            io::Result::Ok(())
        };
        let (alive, ended) = oneshot::channel::<()>();
        std::thread::Builder::new().name("admin".to_owned()).spawn(move || {
            let runtime = runtime::Builder::new_current_thread().enable_all().build();
            if let Err(error) = runtime.and_then(|runtime| runtime.block_on(serve)) {
                tracing::error!(%error, "cannot serve");
            }
            drop(alive);
        })?;
        Ok(ended)
    }

    /// Serves until `closing`, and then until the requests in flight are answered.
    pub async fn serve(
        self,
        routes: Router,
        stopping: CancellationToken,
        closing: CancellationToken,
    ) {
        let service = Service { routes, stopping, closing };
        let slots = Arc::new(Semaphore::new(MAX_CONNECTIONS));
        let connections = TaskTracker::new();
        while let Some(accepted) = service.closing.run_until_cancelled(self.socket.accept()).await {
            match (accepted, slots.clone().try_acquire_owned()) {
                (Ok((stream, _)), Ok(slot)) => {
                    let connection = service.clone().accept(stream, self.tls.clone());
                    connections.spawn(async move { (connection.await, slot) });
                }
                (Ok((_, peer)), Err(_)) => {
                    tracing::debug!(%peer, "refused a connection past the limit");
                }
                // Most likely out of file descriptors, which only time mends.
                (Err(error), _) => {
                    tracing::warn!(%error, "cannot accept a connection");
                    sleep(Duration::from_millis(100)).await;
                }
            }
        }
        drop(self.socket);
        connections.close();
        connections.wait().await;
    }
}

impl Service {
    async fn accept(self, stream: TcpStream, tls: Option<Tls>) {
        let Some(tls) = tls else { return self.converse(stream, None).await };
        // rustls reads 4 KiB at a time, which would be five system calls for a typical review.
        let stream = BufReader::with_capacity(READ_AHEAD, stream);
        match timeout(STALL, tls.accept(stream)).await {
            Ok(Ok((stream, peer))) => self.converse(stream, peer).await,
            Ok(Err(error)) => tracing::debug!(%error, "a TLS handshake failed"),
            Err(_) => tracing::debug!("a TLS handshake stalled"),
        }
    }

    async fn converse(
        self,
        stream: impl AsyncRead + AsyncWrite + Unpin + Send + 'static,
        peer: Option<Peer>,
    ) {
        let (routes, stopping, closing) = (self.routes, self.stopping, self.closing.child_token());
        let clock = Clock::start();
        let io = TokioIo::new(Clocked { stream, clock: clock.clone() });
        let service = service_fn(|mut request: http::Request<hyper::body::Incoming>| {
            match peer.as_ref().map(Peer::is_trusted) {
                Some(true) => drop(request.extensions_mut().insert(Certified)),
                // The caller shows its new certificate only on a new connection.
                Some(false) => closing.cancel(),
                None => {}
            }
            let busy = Busy::new(clock.clone(), request.version());
            let (routes, stopping) = (routes.clone(), stopping.clone());
            async move {
                let Ok(mut response) = routes.oneshot(request).await;
                if busy.version < Version::HTTP_2 && stopping.is_cancelled() {
                    response.headers_mut().insert(CONNECTION, HeaderValue::from_static("close"));
                }
                drop(busy);
                Ok::<_, Infallible>(response)
            }
        });

        let mut builder = auto::Builder::new(TokioExecutor::new());
        builder.http1().max_buf_size(2 * MAX_HEADER_BYTES as usize);
        builder.http2().max_header_list_size(MAX_HEADER_BYTES).initial_stream_window_size(64 << 10);
        let mut connection = pin!(builder.serve_connection(io, service));
        let mut overdue = pin!(overdue(&clock));
        tokio::select! {
            biased;
            _ = &mut connection => return,
            () = &mut overdue => return,
            () = closing.cancelled() => connection.as_mut().graceful_shutdown(),
        }
        tokio::select! {
            _ = connection => {}
            () = overdue => {}
        }
    }
}

#[cfg(test)]
mod tests {
    use std::io::{Read, Write};

    use super::*;

    #[tokio::test]
    async fn a_listener_apart_answers_while_every_worker_is_blocked() {
        let listener = Listener::bind(([127, 0, 0, 1], 0).into(), None).unwrap();
        let address = listener.address().unwrap();
        let routes = Router::new().fallback(async || "ok");
        let _ended = listener.serve_apart(routes, CancellationToken::new()).unwrap();

        // This blocks the test's only worker until the answer is in.
        let (mut socket, mut answer) =
            (std::net::TcpStream::connect(address).unwrap(), String::new());
        socket.set_read_timeout(Some(Duration::from_mins(1))).unwrap();
        socket.write_all(b"GET /healthz HTTP/1.0\r\n\r\n").unwrap();
        socket.read_to_string(&mut answer).unwrap();
        assert!(answer.starts_with("HTTP/1.0 200"), "{answer}");
    }
}
