//! Dropping a future at an awkward moment.

use std::pin::pin;
use std::sync::Arc;
use std::task::{Context, Poll, Wake, Waker};
use std::thread::{self, Thread};
use std::time::Duration;

use fastrand::Rng;

struct Unpark(Thread);

impl Wake for Unpark {
    fn wake(self: Arc<Self>) {
        self.0.unpark();
    }
}

/// Polls once or twice, then drops the future. It sleeps just before, so that the future has often
/// been woken and takes that wake-up with it unless it passes it on.
pub fn or_cancel<F: Future>(rng: &mut Rng, future: F) -> Option<F::Output> {
    let waker = Waker::from(Arc::new(Unpark(thread::current())));
    let mut future = pin!(future);
    for _ in 0..rng.u8(1..=2) {
        if let Poll::Ready(output) = future.as_mut().poll(&mut Context::from_waker(&waker)) {
            return Some(output);
        }
        if rng.u8(..4) > 0 {
            thread::park_timeout(Duration::from_micros(rng.u64(..500)));
        }
    }
    None
}
