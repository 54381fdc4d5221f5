//! Keeps jobs from starting between the moment of a shutdown and the supervisor's next poll.
//!
//! Only a poll can tell whether the user's future is ready, and busy slots can keep the supervisor
//! from a thread for long. So each wake-up of that future makes the slots wait for the poll.

use std::future::poll_fn;
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::SeqCst;
use std::task::{Context, Wake, Waker};

use tokio::sync::Notify;

use crate::sys::sync::Mutex;

pub(super) struct ShutdownWatch {
    /// Counts the wake-ups of the user's future, and its first poll.
    wake_ups: AtomicU64,
    /// How many of those the supervisor has acted on.
    handled: AtomicU64,
    on_handled: Notify,
    supervisor: Mutex<Waker>,
}

impl ShutdownWatch {
    pub(super) fn new() -> Arc<Self> {
        Arc::new(Self {
            wake_ups: AtomicU64::new(1),
            handled: AtomicU64::new(0),
            on_handled: Notify::new(),
            supervisor: Mutex::new(Waker::noop().clone()),
        })
    }

    /// Awaits `shutdown`. The caller then tells the slots to stop, and calls `finish`.
    pub(super) async fn watch(self: &Arc<Self>, shutdown: impl Future<Output = ()>) {
        let (mut shutdown, waker) = (pin!(shutdown), Waker::from(self.clone()));
        poll_fn(|cx| {
            self.supervisor.lock().clone_from(cx.waker());
            let wake_ups = self.wake_ups.load(SeqCst);
            let poll = shutdown.as_mut().poll(&mut Context::from_waker(&waker));
            if poll.is_pending() {
                self.mark_handled(wake_ups);
            }
            poll
        })
        .await;
    }

    pub(super) fn finish(&self) {
        self.mark_handled(u64::MAX);
    }

    fn mark_handled(&self, wake_ups: u64) {
        self.handled.store(wake_ups, SeqCst);
        self.on_handled.notify_waiters();
    }

    pub(super) fn is_caught_up(&self) -> bool {
        self.wake_ups.load(SeqCst) <= self.handled.load(SeqCst)
    }

    /// Waits until the supervisor has acted on every wake-up so far.
    pub(super) async fn caught_up(&self) {
        let wake_ups = self.wake_ups.load(SeqCst);
        while self.handled.load(SeqCst) < wake_ups {
            let handled = self.on_handled.notified();
            if self.handled.load(SeqCst) < wake_ups {
                handled.await;
            }
        }
    }
}

impl Wake for ShutdownWatch {
    fn wake(self: Arc<Self>) {
        self.wake_ups.fetch_add(1, SeqCst);
        let supervisor = self.supervisor.lock().clone();
        supervisor.wake();
    }
}
