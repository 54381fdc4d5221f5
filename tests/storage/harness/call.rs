//! Futures that are polled only after a wake-up, so that a lost one fails the test.

use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;
use std::task::{Context, Poll, Wake, Waker};
use std::thread::{self, Thread};
use std::time::{Duration, Instant};

/// Turns a hang into a failure. No passing test comes near it.
pub const WATCHDOG: Duration = Duration::from_secs(120);

pub struct Pending<'a, T> {
    future: Pin<Box<dyn Future<Output = T> + 'a>>,
    signal: Arc<Signal>,
}

struct Signal {
    woken: AtomicBool,
    thread: Thread,
}

impl Wake for Signal {
    fn wake(self: Arc<Self>) {
        self.woken.store(true, SeqCst);
        self.thread.unpark();
    }
}

impl<'a, T> Pending<'a, T> {
    pub fn unpolled(future: impl Future<Output = T> + 'a) -> Self {
        let signal = Signal { woken: AtomicBool::new(true), thread: thread::current() };
        Self { future: Box::pin(future), signal: Arc::new(signal) }
    }

    /// Polls a call that must not finish yet.
    #[track_caller]
    pub fn start(future: impl Future<Output = T> + 'a) -> Self {
        let mut call = Self::unpolled(future);
        assert!(call.poll().is_none(), "the call did not wait");
        call
    }

    pub fn poll(&mut self) -> Option<T> {
        let waker = Waker::from(self.signal.clone());
        while self.signal.woken.swap(false, SeqCst) {
            if let Poll::Ready(result) = self.future.as_mut().poll(&mut Context::from_waker(&waker))
            {
                return Some(result);
            }
        }
        None
    }

    /// For a call that another thread completes.
    #[track_caller]
    pub fn wait(mut self) -> T {
        let began = Instant::now();
        loop {
            if let Some(result) = self.poll() {
                return result;
            }
            assert!(began.elapsed() < WATCHDOG, "the call was never woken");
            thread::park_timeout(WATCHDOG);
        }
    }
}

#[track_caller]
pub fn wait<T>(future: impl Future<Output = T>) -> T {
    Pending::unpolled(future).wait()
}
