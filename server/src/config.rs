//! Updates the config of a queue.

use futures_util::future::BoxFuture;
use laneq::{Queue, QueueConfig};

type Change<'a, E> = Box<dyn FnMut(QueueConfig) -> Result<QueueConfig, E> + Send + 'a>;

/// Calls [`Queue::try_update_config`] with a boxed closure. That method is generic over its closure,
/// so each direct call would compile the update of every kind of store again.
pub(crate) fn update_config<'a, E: From<laneq::Error> + Send + 'static>(
    queue: &'a Queue,
    change: impl FnMut(QueueConfig) -> Result<QueueConfig, E> + Send + 'a,
) -> BoxFuture<'a, Result<(), E>> {
    let change: Change<'a, E> = Box::new(change);
    Box::pin(queue.try_update_config(change))
}
