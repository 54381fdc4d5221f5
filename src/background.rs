//! Long, blocking work, kept off the caller's executor.

use std::thread::{self, JoinHandle};

use futures_channel::oneshot;

use crate::error::{Error, Result};

pub(crate) fn spawn(name: &str, work: impl FnOnce() + Send + 'static) -> Result<JoinHandle<()>> {
    let thread = thread::Builder::new().name(name.to_owned());
    thread.spawn(work).map_err(no_thread)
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

/// Runs `other` on a thread of its own, and `own` on this one, and waits for both.
pub(crate) fn beside<T>(other: impl FnOnce() + Send, own: impl FnOnce() -> T) -> Result<T> {
    thread::scope(|scope| {
        thread::Builder::new().spawn_scoped(scope, other).map_err(no_thread)?;
        Ok(own())
    })
}

fn no_thread(cause: std::io::Error) -> Error {
    Error::system("start a thread", cause)
}
