//! The values that errors name, which must therefore come before every other module.

use std::fmt;

/// Whether a queue keeps order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum QueueKind {
    /// Each group is delivered in order, and repeated sends are dropped.
    Fifo,
    /// Every message is independent. There is no deduplication, and a group is only a label.
    Standard,
}

impl fmt::Display for QueueKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Fifo => "FIFO",
            Self::Standard => "standard",
        })
    }
}

/// Why a group is held. It prints with the remedy.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum HoldReason {
    /// The head used up its attempts under [`HoldAfter`](crate::PoisonPolicy::HoldAfter), or
    /// failed [for good](crate::Nack::permanent) with no dead-letter queue to go to.
    Poison,
    /// The dead-letter queue had no room for the head.
    DeadLetterQueueFull,
    /// The dead-letter queue was deleted, closed, or replaced by one of the other kind.
    DeadLetterQueueGone,
    /// The head's body on disk fails its checksum. Its last error says where.
    BodyDamaged,
    /// The head's body could not be read from disk. The hold ends by itself after 5 seconds, for
    /// another try.
    ReadFailed,
}

impl fmt::Display for HoldReason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (cause, remedy) = match self {
            Self::Poison => ("its head used up its attempts, or failed for good", "fix the cause"),
            Self::DeadLetterQueueFull => ("the dead-letter queue is full", "make room there"),
            Self::DeadLetterQueueGone => {
                ("the dead-letter queue is deleted or closed", "configure an open one")
            }
            Self::BodyDamaged => ("its head's body is damaged on disk", "restore that file"),
            Self::ReadFailed => {
                return f.write_str("its head's body could not be read, and will be tried again");
            }
        };
        write!(f, "{cause}; {remedy}, then resume the group, or else dead-letter or purge its head")
    }
}
