//! Runs calls outside the task of a request.
//!
//! Tokio compiles its task code anew for each type of future and of output. Every call is therefore
//! boxed and returns its output through a channel, so that they all share one instance.

use futures_util::future::BoxFuture;
use tokio::sync::oneshot;
use tokio::task::JoinHandle;
use tokio_util::task::TaskTracker;

/// Runs `call` on a blocking thread. A call that visits every group would otherwise hold up the
/// other connections of its thread.
pub(crate) fn off_thread<T: Send + 'static, E: From<laneq::Error> + Send + 'static>(
    call: impl Future<Output = Result<T, E>> + Send + 'static,
) -> impl Future<Output = Result<T, E>> {
    run(Executor::BlockingThread, Box::pin(call))
}

/// Runs `call` as a task of `tasks`, so that it finishes even if its caller is dropped.
pub(crate) fn in_task<T: Send + 'static, E: From<laneq::Error> + Send + 'static>(
    tasks: &TaskTracker,
    call: impl Future<Output = Result<T, E>> + Send + 'static,
) -> impl Future<Output = Result<T, E>> {
    run(Executor::Tracker(tasks), Box::pin(call))
}

enum Executor<'a> {
    BlockingThread,
    Tracker(&'a TaskTracker),
}

impl Executor<'_> {
    fn spawn(self, job: BoxFuture<'static, ()>) -> JoinHandle<()> {
        match self {
            Self::BlockingThread => {
                let runtime = tokio::runtime::Handle::current();
                tokio::task::spawn_blocking(move || runtime.block_on(job))
            }
            Self::Tracker(tasks) => tasks.spawn(job),
        }
    }
}

async fn run<T: Send + 'static, E: From<laneq::Error> + Send + 'static>(
    executor: Executor<'_>,
    call: BoxFuture<'static, Result<T, E>>,
) -> Result<T, E> {
    let (sender, mut output) = oneshot::channel();
    let task = executor.spawn(Box::pin(async move { _ = sender.send(call.await) }));
    if let Err(error) = task.await
        && error.is_panic()
    {
        std::panic::resume_unwind(error.into_panic());
    }
    // A task ends with no output only if the runtime is shutting down.
    output.try_recv().unwrap_or_else(|_| Err(laneq::Error::BrokerClosed.into()))
}
