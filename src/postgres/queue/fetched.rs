//! A copy of a message that has been received or looked at.

use std::sync::Arc;
use std::sync::atomic::AtomicU32;

use crossbeam_utils::atomic::AtomicCell;

use super::SharedQueue;
use crate::content::Content;
use crate::engine::stored::Stored;
use crate::id::MessageId;
use crate::postgres::work::{LaneId, Origin};
use crate::receipt::Receipt;
use crate::time::Time;

pub(crate) struct Fetched {
    pub(crate) queue: Arc<SharedQueue>,
    pub(crate) id: MessageId,
    pub(crate) sequence: u64,
    pub(crate) group: Box<str>,
    pub(crate) content: Content,
    pub(crate) receive_count: u32,
    pub(crate) attempts: u32,
    pub(crate) sent_at: Time,
    pub(crate) first_received_at: Time,
    pub(crate) last_error: Option<String>,
    /// As far as the holder knows. The group's row decides.
    pub(crate) deadline: AtomicCell<Time>,
    /// Acks through this value that have committed, or may. They tell a repeat from a loss.
    pub(crate) acks: AtomicU32,
    pub(super) received_at: Time,
    lane: LaneId,
}

impl Fetched {
    pub(super) fn new(
        queue: &Arc<SharedQueue>,
        (lane, group): (LaneId, &str),
        entry: &Stored<Origin>,
        content: Content,
    ) -> Self {
        let word = entry.lease.load();
        Self {
            queue: queue.clone(),
            id: queue.id_of(entry),
            sequence: entry.sequence,
            group: group.into(),
            content,
            receive_count: entry.lease.receive_count(),
            attempts: entry.attempts(word),
            sent_at: entry.sent_at,
            first_received_at: entry.first_received_at.load(),
            last_error: entry.last_error(),
            deadline: AtomicCell::new(word.time()),
            acks: AtomicU32::new(0),
            received_at: entry.last_received_at.load(),
            lane,
        }
    }

    pub(crate) fn receipt(&self) -> Receipt {
        Receipt {
            queue: self.queue.id,
            lane: self.lane.key.into(),
            sequence: self.sequence,
            receive_count: self.receive_count,
            epoch: 0,
            received_at: self.received_at,
            deadline: self.deadline.load(),
        }
    }
}
