//! Takes part in tokio's cooperative scheduling, so that a loop that always finds work lets other
//! tasks run. Outside a tokio task there is no budget, and nothing yields.

use std::pin::Pin;
use std::task::{Context, Poll};

/// Spends one unit of the task's budget. If none is left, it yields once.
///
/// Tokio's own resources wait until the budget is refilled, which never happens under another
/// executor's `block_on` inside a tokio task.
#[derive(Default)]
pub(crate) struct Cooperate {
    was_polled: bool,
}

#[inline]
pub(crate) fn cooperate() -> Cooperate {
    Cooperate::default()
}

impl Future for Cooperate {
    type Output = ();

    #[inline]
    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<()> {
        if std::mem::replace(&mut self.was_polled, true) || spend_budget() {
            return Poll::Ready(());
        }
        cx.waker().wake_by_ref();
        Poll::Pending
    }
}

#[cfg(feature = "tokio")]
#[inline]
pub(crate) fn spend_budget() -> bool {
    let mut cx = Context::from_waker(std::task::Waker::noop());
    tokio::task::coop::poll_proceed(&mut cx).map(|unit| unit.made_progress()).is_ready()
}

#[cfg(not(feature = "tokio"))]
fn spend_budget() -> bool {
    true
}
