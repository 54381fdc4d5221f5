//! Calls that must not run in the task of a request.

use tokio::task::JoinHandle;

/// For a call that visits every group, and so would hold up the other connections of its thread.
pub(crate) async fn off_thread<T: Send + 'static, E: From<laneq::Error> + Send + 'static>(
    call: impl Future<Output = Result<T, E>> + Send + 'static,
) -> Result<T, E> {
    let runtime = tokio::runtime::Handle::current();
    join(tokio::task::spawn_blocking(move || runtime.block_on(call))).await?
}

pub(crate) async fn join<T>(task: JoinHandle<T>) -> laneq::Result<T> {
    match task.await {
        Ok(output) => Ok(output),
        Err(error) if error.is_panic() => std::panic::resume_unwind(error.into_panic()),
        Err(_the_runtime_is_ending) => Err(laneq::Error::BrokerClosed),
    }
}
