//! Returning dead letters to work.

use super::Queue;
use crate::broker::redrive_one;
use crate::error::Result;

/// # Redrive
impl Queue {
    /// Moves messages from this dead-letter queue back to their source, and returns how many.
    ///
    /// Each joins the end of its group as a new message: it has a new ID, no receives, and no record
    /// of its source or its failure. The order within a group is kept, and none is dropped as a
    /// duplicate. If one cannot move, it and the rest of its group stay, the other groups move, and
    /// the result is [`Error::RedriveIncomplete`](crate::Error::RedriveIncomplete).
    pub async fn redrive(&self, redrive: Redrive) -> Result<u64> {
        let engine = in_process!(&self.home, |queue| queue.redrive(
            redrive.group,
            redrive.target,
            redrive.limit
        ));
        let (registry, newest) = (self.broker.registry()?.clone(), engine.last_sequence());
        let target = redrive.target.map(|name| registry.find(&name)).transpose()?;
        let moved = engine.run_bulk(move |engine, pacer| {
            engine.redrive(
                redrive.group.as_deref(),
                redrive.limit,
                newest,
                pacer,
                |message, now| redrive_one(&registry, target.as_ref(), message, now),
            )
        });
        moved.await
    }
}

/// Which messages a [`redrive`](Queue::redrive) moves, and where.
#[derive(Clone, Debug)]
#[must_use]
pub struct Redrive {
    group: Option<String>,
    target: Option<String>,
    limit: u64,
}

impl Redrive {
    /// Every message that is in the queue when the redrive starts.
    pub fn all() -> Self {
        Self { group: None, target: None, limit: u64::MAX }
    }

    /// Only this group.
    pub fn group(mut self, group: impl AsRef<str>) -> Self {
        self.group = Some(group.as_ref().to_owned());
        self
    }

    /// To this queue, which must be of the same kind, rather than to each message's source.
    pub fn to(mut self, queue: impl AsRef<str>) -> Self {
        self.target = Some(queue.as_ref().to_owned());
        self
    }

    /// At most this many messages.
    pub fn limit(mut self, limit: u64) -> Self {
        self.limit = limit;
        self
    }
}
