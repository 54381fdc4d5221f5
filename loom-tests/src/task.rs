//! The smallest executor: one future, polled only when it has been woken.

use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, Wake, Waker};

use loom::sync::{Condvar, Mutex};

pub(crate) struct Task<T> {
    future: Pin<Box<dyn Future<Output = T>>>,
    signal: Arc<Signal>,
}

struct Signal {
    woken: Mutex<bool>,
    changed: Condvar,
}

impl Wake for Signal {
    fn wake(self: Arc<Self>) {
        *self.woken.lock().unwrap() = true;
        self.changed.notify_one();
    }
}

impl<T> Task<T> {
    pub(crate) fn new(future: impl Future<Output = T> + 'static) -> Self {
        let signal = Arc::new(Signal { woken: Mutex::new(false), changed: Condvar::new() });
        Self { future: Box::pin(future), signal }
    }

    /// Polls once, and hands the task back if it has to wait.
    pub(crate) fn start(mut self) -> Result<T, Self> {
        let waker = Waker::from(self.signal.clone());
        match self.future.as_mut().poll(&mut Context::from_waker(&waker)) {
            Poll::Ready(output) => Ok(output),
            Poll::Pending => Err(self),
        }
    }

    /// Starts a task that must have to wait.
    pub(crate) fn parked(self) -> Self {
        self.start().err().expect("there was no need to wait")
    }

    /// Runs a new task to its end. Loom reports a lost wake-up as a deadlock.
    pub(crate) fn wait(self) -> T {
        self.start().unwrap_or_else(Self::resume)
    }

    /// Runs a parked task to its end, starting when it is woken.
    pub(crate) fn resume(self) -> T {
        let mut woken = self.signal.woken.lock().unwrap();
        while !std::mem::take(&mut *woken) {
            woken = self.signal.changed.wait(woken).unwrap();
        }
        drop(woken);
        self.wait()
    }
}
