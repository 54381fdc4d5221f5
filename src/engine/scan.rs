//! Reading every lane of a queue, in slices that yield to the caller's executor.

use std::cell::Cell;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::pin::{Pin, pin};
use std::sync::{Arc, OnceLock, Weak};
use std::task::{Context, Poll, Waker};

use futures_lite::future::yield_now;

use super::lane::Lane;
use super::{Engine, Payload};
use crate::sys::sync::Mutex;

/// Reading this many lanes takes about a tenth of a millisecond.
const LANES_PER_SLICE: usize = 256;

/// Yields before each slice but the first. `read` is how many lanes or queues have been read.
pub(crate) async fn end_slice_after(read: usize) {
    if read > 0 && read.is_multiple_of(LANES_PER_SLICE) {
        yield_now().await;
    }
}

impl<P: Payload> Engine<P> {
    pub(super) async fn scan(&self, mut visit: impl FnMut(&Arc<Lane<P>>)) {
        for (number, lane) in self.directory.lanes().enumerate() {
            end_slice_after(number).await;
            visit(&lane);
        }
    }
}

/// Runs a scan to its end, on a thread that may block.
pub(crate) fn complete<T>(scan: impl Future<Output = T>) -> T {
    let mut scan = pin!(scan);
    loop {
        if let Poll::Ready(result) = next_slice(scan.as_mut()) {
            return result;
        }
    }
}

/// A scan waits for nothing, so it needs no waker.
fn next_slice<T>(scan: Pin<&mut (impl Future<Output = T> + ?Sized)>) -> Poll<T> {
    scan.poll(&mut Context::from_waker(Waker::noop()))
}

/// Lets any number of callers share two scans: the one under way, and the next.
///
/// A caller joins a scan that has not begun, so it sees all that it did before. Any caller's poll
/// runs the next slice, so one that is not polled holds up nobody. A scan ends with its last
/// caller.
pub(super) struct SharedScan<T>(Mutex<Runs<T>>);

struct Runs<T> {
    current: Weak<Run<T>>,
    next: Weak<Run<T>>,
}

struct Run<T> {
    scan: Mutex<Pin<Box<dyn Future<Output = T> + Send>>>,
    /// `None` if the scan has panicked.
    result: OnceLock<Option<T>>,
}

thread_local! {
    /// A slice can run the user's wakers, subscribers and destructors, which may call for a scan.
    static IS_IN_SLICE: Cell<bool> = const { Cell::new(false) };
}

impl<T> Run<T> {
    fn step(&self) {
        let mut scan = self.scan.lock();
        if self.result.get().is_some() {
            return;
        }
        IS_IN_SLICE.set(true);
        let slice = catch_unwind(AssertUnwindSafe(|| next_slice(scan.as_mut())));
        IS_IN_SLICE.set(false);
        match slice {
            Ok(Poll::Pending) => {}
            Ok(Poll::Ready(result)) => _ = self.result.set(Some(result)),
            Err(panic) => {
                _ = self.result.set(None);
                resume_unwind(panic);
            }
        }
    }
}

impl<T: Clone> SharedScan<T> {
    pub(super) fn new() -> Self {
        Self(Mutex::new(Runs { current: Weak::new(), next: Weak::new() }))
    }

    /// Gives the result of `scan`, or of another caller's like it.
    pub(super) async fn run<F>(&self, scan: impl Fn() -> F) -> T
    where
        F: Future<Output = T> + Send + 'static,
    {
        let own = self.join(scan());
        while !IS_IN_SLICE.get() {
            self.current().inspect(|run| run.step());
            match own.result.get() {
                Some(Some(result)) => return result.clone(),
                Some(None) => break,
                None => yield_now().await,
            }
        }
        Box::pin(scan()).await
    }

    fn join(&self, scan: impl Future<Output = T> + Send + 'static) -> Arc<Run<T>> {
        let next = &mut self.0.lock().next;
        next.upgrade().unwrap_or_else(|| {
            let run = Arc::new(Run { scan: Mutex::new(Box::pin(scan)), result: OnceLock::new() });
            *next = Arc::downgrade(&run);
            run
        })
    }

    fn current(&self) -> Option<Arc<Run<T>>> {
        let mut runs = self.0.lock();
        runs.current.upgrade().filter(|run| run.result.get().is_none()).or_else(|| {
            runs.current = std::mem::take(&mut runs.next);
            runs.current.upgrade()
        })
    }
}
