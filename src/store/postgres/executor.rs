//! The store's own thread. With it a caller needs no runtime, and a transaction runs to its end
//! even if the caller's future is dropped.

use std::pin::Pin;
use std::task::{Context, Poll};
use std::time::Duration;

use futures_channel::oneshot;
use futures_lite::FutureExt;
use tokio::sync::{mpsc, watch};
use tokio::task::coop::unconstrained;
use tokio::task::{LocalSet, spawn_local};

use crate::error::{Error, Result};
use crate::sys::background;

/// A task makes its future on the store's thread, so the future need not be `Send`.
type Task = Box<dyn FnOnce() -> LocalFuture<'static, ()> + Send>;

/// A future that stays on the store's thread. Its code is compiled once, where it is boxed.
pub(super) type LocalFuture<'a, T> = Pin<Box<dyn Future<Output = T> + 'a>>;

pub(super) struct Executor {
    /// `None` ends the thread.
    tasks: mpsc::UnboundedSender<Option<Task>>,
    /// How many calls are under way.
    calls: watch::Sender<usize>,
}

struct Call(watch::Sender<usize>);

impl Drop for Call {
    fn drop(&mut self) {
        self.0.send_if_modified(|calls| {
            *calls -= 1;
            *calls == 0
        });
    }
}

impl Executor {
    pub(super) fn start() -> Result<Self> {
        let (tasks, mut inbox) = mpsc::unbounded_channel::<Option<Task>>();
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
        let runtime =
            runtime.map_err(|cause| Error::refused_by_system("start a runtime", cause))?;
        background::spawn("laneq-postgres", move || {
            LocalSet::new().block_on(&runtime, async {
                while let Some(Some(task)) = inbox.recv().await {
                    spawn_local(task());
                }
            });
        })?;
        Ok(Self { tasks, calls: watch::Sender::new(0) })
    }

    /// Starts a task that nothing waits for.
    pub(super) fn spawn(&self, task: impl AsyncFnOnce() + Send + 'static) {
        // If the thread has stopped, the task is dropped, and any `Reply` to it reports that.
        _ = self.tasks.send(Some(Box::new(|| Box::pin(task()))));
    }

    /// Starts a task that [`idle`](Self::idle) waits for.
    pub(super) fn spawn_call(&self, task: impl AsyncFnOnce() + Send + 'static) {
        self.spawn_counted(Box::new(|| Box::pin(task())));
    }

    fn spawn_counted(&self, task: Task) {
        self.calls.send_if_modified(|calls| {
            *calls += 1;
            false
        });
        let call = Call(self.calls.clone());
        self.spawn(async move || {
            task().await;
            drop(call);
        });
    }

    /// Waits in real time, for a caller that may have no runtime.
    pub(super) async fn sleep(&self, length: Duration) {
        let (mut wake, woken) = oneshot::channel::<()>();
        self.spawn(async move || tokio::time::sleep(length).or(wake.cancellation()).await);
        // The task wakes the caller by dropping its sender, so the result is always an error.
        _ = woken.await;
    }

    /// Returns at a moment when no call is under way.
    pub(super) async fn idle(&self) {
        let mut calls = self.calls.subscribe();
        // The caller may block a task of tokio's, whose budget would then never be renewed.
        // The wait cannot fail, because `self` holds a sender.
        _ = unconstrained(calls.wait_for(|&calls| calls == 0)).await;
    }

    /// Drops every task, and with them every connection.
    pub(super) fn stop(&self) {
        // This fails only if the thread has stopped already.
        _ = self.tasks.send(None);
    }
}

pub(super) type Replier<T> = oneshot::Sender<Result<T>>;

/// The result of a call that is already running. Dropping it does not stop the call.
pub(crate) struct Reply<T>(oneshot::Receiver<Result<T>>);

impl<T> Reply<T> {
    pub(super) fn channel() -> (Replier<T>, Self) {
        let (replier, reply) = oneshot::channel();
        (replier, Self(reply))
    }
}

impl<T> Future for Reply<T> {
    type Output = Result<T>;

    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Result<T>> {
        let cut_short = || Error::OutcomeUnknown { cause: Box::new(Error::BrokerClosed) };
        self.0.poll(cx).map(|reply| reply.unwrap_or_else(|_| Err(cut_short())))
    }
}
