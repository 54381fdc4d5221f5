//! Calls that wait, and calls that race.

use std::sync::{Arc, Barrier};
use std::task::{Context, Poll, Wake, Waker};
use std::time::Duration;

use futures_lite::future::poll_once;
use tokio::runtime::Handle;
use tokio::sync::{Notify, oneshot};

use super::Call;
use super::checks::Outcome;
use super::handles::Queue;
use super::runs::Runs;

/// A call that is polled only after it has been woken, so that a lost wake-up fails the case.
pub struct Waiting<'a, T> {
    runs: &'a Runs,
    call: Call<'a, T>,
    signal: Arc<Signal>,
}

struct Signal(Notify);

impl Wake for Signal {
    fn wake(self: Arc<Self>) {
        self.0.notify_one();
    }
}

impl<'a, T> Waiting<'a, T> {
    pub(super) fn new(runs: &'a Runs, call: impl Future<Output = T> + 'a) -> Self {
        let signal = Arc::new(Signal(Notify::new()));
        signal.0.notify_one();
        Self { runs, call: Box::pin(call), signal }
    }

    fn poll(&mut self) -> Poll<T> {
        self.call.as_mut().poll(&mut Context::from_waker(&Waker::from(self.signal.clone())))
    }

    /// Lets the call do all that it can, and says whether it is then still unfinished.
    pub async fn still_waits(&mut self) -> bool {
        loop {
            self.runs.quiesce().await;
            if poll_once(self.signal.0.notified()).await.is_none() {
                return true;
            }
            if self.poll().is_ready() {
                return false;
            }
        }
    }

    /// The call's result, which it must reach with no further step of the clock.
    pub async fn woken(mut self) -> T {
        loop {
            let wake_up = tokio::time::timeout(Duration::from_secs(10), self.signal.0.notified());
            wake_up.await.expect("the call was never woken");
            if let Poll::Ready(result) = self.poll() {
                return result;
            }
        }
    }
}

/// Starts `work(queue, index)` on `count` threads at once, and returns their results in order.
/// It is one step: reopening the broker would make the threads take turns.
pub async fn in_parallel<T: Send + 'static>(
    count: usize,
    queue: &Queue,
    work: impl AsyncFn(Queue, usize) -> Outcome<T> + Clone + Send + 'static,
) -> Outcome<Vec<T>> {
    let _step = queue.runs.step();
    let start = Arc::new(Barrier::new(count));
    let spawn = |index| {
        let (sender, result) = oneshot::channel();
        let (runtime, start) = (Handle::current(), start.clone());
        let (queue, work) = (queue.clone(), work.clone());
        std::thread::spawn(move || {
            start.wait();
            drop(sender.send(runtime.block_on(work(queue, index))));
        });
        result
    };
    let mut results = Vec::new();
    for result in Vec::from_iter((0..count).map(spawn)) {
        results.push(result.await.expect("a thread panicked")?);
    }
    Ok(results)
}
