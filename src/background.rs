//! Long, blocking work, kept off the caller's executor.

use std::thread::{self, JoinHandle};

use futures_channel::oneshot;

use crate::error::{Error, Result};

pub(crate) fn spawn(name: &str, work: impl FnOnce() + Send + 'static) -> Result<JoinHandle<()>> {
    let thread = thread::Builder::new().name(name.to_owned());
    thread.spawn(work).map_err(|cause| Error::system("start a thread", cause))
}

/// Runs `work` on a thread of its own. It goes on to its end if the future is dropped.
pub(crate) async fn run<T: Send + 'static>(
    name: &str,
    work: impl FnOnce() -> Result<T> + Send + 'static,
) -> Result<T> {
    let (reply, result) = oneshot::channel();
    spawn(name, move || drop(reply.send(work())))?;
    result.await.map_err(|_| Error::system("finish the call", "its thread panicked"))?
}
