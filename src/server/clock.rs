//! Tells when a connection has stalled, or been idle for too long. hyper's header timeout cannot tell
//! one from the other.

use std::io;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::Duration;

use http::Version;
use parking_lot::Mutex;
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::time::{Instant, sleep_until};

/// How long a handshake, a header or a body may take.
pub const STALL: Duration = Duration::from_secs(10);
/// Go's client drops an idle connection after 90 s.
const IDLE: Duration = Duration::from_mins(2);

/// When a connection that has no request in flight is closed.
pub struct Clock {
    in_flight: usize,
    deadline: Instant,
    /// The next byte starts a request. Never so for HTTP/2, which also sends frames of its own.
    expects_head: bool,
}

impl Clock {
    pub fn start() -> Arc<Mutex<Self>> {
        let deadline = Instant::now() + STALL;
        Arc::new(Mutex::new(Self { in_flight: 0, deadline, expects_head: false }))
    }
}

pub async fn overdue(clock: &Mutex<Clock>) {
    loop {
        let now = Instant::now();
        let deadline =
            Some(clock.lock()).filter(|clock| clock.in_flight == 0).map(|clock| clock.deadline);
        if deadline.is_some_and(|deadline| deadline <= now) {
            return;
        }
        // A deadline is never set nearer than this, so none is slept through.
        sleep_until(deadline.map_or(now + STALL, |deadline| deadline.min(now + STALL))).await;
    }
}

/// Stops the clock while a request is handled, under deadlines of its own.
pub struct Busy {
    clock: Arc<Mutex<Clock>>,
    pub version: Version,
}

impl Busy {
    pub fn new(clock: Arc<Mutex<Clock>>, version: Version) -> Self {
        clock.lock().in_flight += 1;
        Self { clock, version }
    }
}

impl Drop for Busy {
    fn drop(&mut self) {
        let mut clock = self.clock.lock();
        *clock = Clock {
            in_flight: clock.in_flight - 1,
            deadline: Instant::now() + IDLE,
            expects_head: self.version < Version::HTTP_2,
        };
    }
}

/// A stream that starts the stall clock at the first byte of each request.
pub struct Clocked<S> {
    pub stream: S,
    pub clock: Arc<Mutex<Clock>>,
}

impl<S: AsyncRead + Unpin> AsyncRead for Clocked<S> {
    fn poll_read(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        let polled = Pin::new(&mut self.stream).poll_read(cx, buffer);
        if polled.is_ready() {
            let mut clock = self.clock.lock();
            if std::mem::take(&mut clock.expects_head) {
                clock.deadline = Instant::now() + STALL;
            }
        }
        polled
    }
}

impl<S: AsyncWrite + Unpin> AsyncWrite for Clocked<S> {
    fn poll_write(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.stream).poll_write(cx, bytes)
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        parts: &[io::IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.stream).poll_write_vectored(cx, parts)
    }

    fn is_write_vectored(&self) -> bool {
        self.stream.is_write_vectored()
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_flush(cx)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_shutdown(cx)
    }
}
