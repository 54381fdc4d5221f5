//! The room for one reply, taken before its messages are leased or read.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use bytes::Bytes;
use laneq::{Delivery, PeekQuery, Peeked, Queue, QueueConfig, ReceiveOptions, limits};

use super::{Budget, Charge, FREE_BYTES, REPLY_BYTES};

/// The most memory that a byte of a message takes on its way out: one as it is read from the store,
/// one as text, and six once it is escaped.
const EXPANSION: u64 = 8;
/// How many bytes a replay may have read beyond the message that it returns.
const READ_AHEAD_BYTES: u64 = 256 << 10;

/// The memory that is reserved for one reply. Clones share the reservation, so it lasts until a
/// store has finished a call that was cancelled.
#[derive(Clone)]
pub(crate) struct Reservation(Arc<Mutex<State>>);

struct State {
    charge: Charge,
    /// The part of the charge that messages have been granted.
    spent: usize,
    /// The cost of the message for which there was no room.
    refused: Option<usize>,
}

fn cost(message_bytes: u64) -> usize {
    usize::try_from(message_bytes.saturating_mul(EXPANSION)).unwrap_or(usize::MAX / 2)
}

impl Reservation {
    pub(crate) fn new(budget: &Budget) -> Self {
        Self(Arc::new(Mutex::new(State { charge: budget.charge(), spent: 0, refused: None })))
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Adds room for a message of this size, if that needs no wait.
    pub(crate) fn try_add(&self, message_bytes: u64) -> bool {
        let (mut state, cost) = (self.state(), cost(message_bytes));
        let spent = state.spent + cost;
        if (state.spent == 0 || spent <= REPLY_BYTES) && state.charge.grow_for_reply(spent) {
            state.spent = spent;
            return true;
        }
        state.refused = Some(cost);
        false
    }

    /// Releases all the reserved memory, so that waiting reservations cannot deadlock. Returns the
    /// cost of the message that was refused, if one was.
    pub(crate) fn release(&self) -> Option<usize> {
        let mut state = self.state();
        state.charge.set(0);
        state.spent = 0;
        state.refused.take()
    }

    async fn wait_for(&self, bytes: usize) {
        let budget = self.state().charge.budget.clone();
        let charge = budget.wait_for(bytes).await;
        self.state().charge = charge;
    }

    /// Waits for room for the worst case, for a call that learns the sizes only by reading.
    pub(crate) async fn add_largest(&self, messages: usize, config: &QueueConfig) {
        let largest = config.get_max_body_bytes() + limits::ATTRIBUTE_BYTES as u64;
        let bytes = cost(messages as u64 * largest + READ_AHEAD_BYTES).min(REPLY_BYTES);
        self.wait_for(bytes).await;
        self.state().spent = bytes;
    }

    /// Receives as many messages as there is room for. If one is ready and there is none, it waits
    /// for room however short `wait` is, since an empty reply would say that none is ready.
    pub(crate) async fn receive(
        &self,
        queue: &Queue,
        max: usize,
        options: ReceiveOptions,
        wait: Duration,
    ) -> laneq::Result<Vec<Delivery>> {
        let (began, mut next_wait) = (queue.broker().monotonic_time()?, wait);
        loop {
            let (reservation, options) = (self.clone(), options.clone().wait(next_wait));
            let reserve = move |bytes| reservation.try_add(bytes);
            let batch = queue.receive_batch_within(max, options, reserve).await?;
            if !batch.is_empty() {
                return Ok(batch);
            }
            if let Some(bytes) = self.release() {
                self.wait_for(bytes).await;
                // Another receiver may have the message by now, and an idle poll must hold no room.
                next_wait = Duration::ZERO;
                continue;
            }
            let waited = queue.broker().monotonic_time()?.saturating_sub(began);
            if !next_wait.is_zero() || waited >= wait {
                return Ok(batch);
            }
            next_wait = wait - waited;
        }
    }

    /// Peeks at as many messages as there is room for, and waits for room for the first.
    pub(crate) async fn peek(&self, queue: &Queue, query: PeekQuery) -> laneq::Result<Vec<Peeked>> {
        loop {
            let reservation = self.clone();
            let reserve = move |bytes| reservation.try_add(bytes);
            let page = queue.peek_within(query.clone(), reserve).await?;
            if !page.is_empty() {
                return Ok(page);
            }
            let Some(bytes) = self.release() else { return Ok(page) };
            self.wait_for(bytes).await;
        }
    }

    /// Charges the reply's real size in place of the reservation, until the reply has been written.
    /// The request has taken effect, so the reply is never refused.
    pub(crate) fn hold(self, mut reply: Vec<u8>) -> Bytes {
        if reply.capacity() <= FREE_BYTES {
            return reply.into();
        }
        reply.shrink_to_fit();
        self.state().charge.set(reply.len());
        Bytes::from_owner(Held { reply, _reservation: self })
    }
}

struct Held {
    reply: Vec<u8>,
    _reservation: Reservation,
}

impl AsRef<[u8]> for Held {
    fn as_ref(&self) -> &[u8] {
        &self.reply
    }
}
