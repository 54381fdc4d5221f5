//! An open connection.

use std::future::poll_fn;
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::task::{Context, Poll, Waker, ready};
use std::time::Duration;

use futures_lite::FutureExt;
use tokio::sync::{mpsc, oneshot};
use tokio::time::timeout;
use tokio_postgres::{AsyncMessage, Client, Connection};

use super::wire::Wire;

/// How many times within its limit a silence is checked on.
const CHECKS: u32 = 8;

/// Dropping it closes the socket, even if the server is silent.
pub(crate) struct Session {
    pub(crate) client: Client,
    /// `host:port` or the socket's path, for error messages.
    pub(crate) host: Arc<str>,
    /// A pooler stands between, so the next transaction can run in another process of the server.
    pub(crate) is_pooled: bool,
    /// The payloads of `NOTIFY`. It ends when the connection does.
    pub(crate) notifications: mpsc::UnboundedReceiver<String>,
    traffic: Arc<AtomicUsize>,
    /// Ends the task. It is dropped after `client`, whose end lets the driver say goodbye.
    _keeps_open: oneshot::Sender<()>,
}

impl Session {
    pub(super) fn start(
        (client, connection): (Client, Connection<Wire, Wire>),
        host: Arc<str>,
        traffic: Arc<AtomicUsize>,
    ) -> Self {
        let (payloads, notifications) = mpsc::unbounded_channel();
        let (_keeps_open, dropped) = oneshot::channel();
        let mut driver = Driver { connection, payloads, has_ended: false };
        tokio::spawn(async move { _ = dropped.or(poll_fn(|cx| driver.poll(cx).map(Ok))).await });
        Self { client, host, is_pooled: false, notifications, traffic, _keeps_open }
    }

    /// Returns `None` if no byte has moved on the socket, in either direction, for `limit` or up to
    /// an eighth longer, before `work` ends.
    pub(crate) async fn unless_silent<T>(
        &self,
        limit: Duration,
        work: impl Future<Output = T>,
    ) -> Option<T> {
        let mut work = pin!(work);
        // Counting checks spares each read and write a look at the clock. It also keeps a pause of
        // this whole process from being taken for the server's silence.
        let (mut seen, mut silent_checks) = (self.traffic.load(Relaxed), 0);
        while silent_checks < CHECKS {
            if let Ok(output) = timeout(limit / CHECKS, &mut work).await {
                return Some(output);
            }
            let traffic = self.traffic.load(Relaxed);
            silent_checks = if traffic == seen { silent_checks + 1 } else { 0 };
            seen = traffic;
        }
        None
    }
}

struct Driver {
    connection: Connection<Wire, Wire>,
    payloads: mpsc::UnboundedSender<String>,
    has_ended: bool,
}

impl Driver {
    fn poll(&mut self, cx: &mut Context<'_>) -> Poll<()> {
        while !self.has_ended {
            match ready!(self.connection.poll_message(cx)) {
                // The send fails only if nobody wants notifications any more.
                Some(Ok(AsyncMessage::Notification(it))) => {
                    _ = self.payloads.send(it.payload().into())
                }
                Some(Ok(_)) => {}
                // The client's calls report that the connection is closed.
                Some(Err(_)) | None => self.has_ended = true,
            }
        }
        Poll::Ready(())
    }
}

impl Drop for Driver {
    /// Sends `Terminate` if nothing is in flight and the socket takes it at once. It is done here
    /// so that it also happens when the runtime stops before the task can run again.
    fn drop(&mut self) {
        if !self.has_ended {
            _ = self.connection.poll_message(&mut Context::from_waker(Waker::noop()));
        }
    }
}
