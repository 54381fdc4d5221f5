//! The memory that all large requests and replies share.
//!
//! A request is counted as it arrives, and is refused if it does not fit. A reply that carries
//! messages has a [`Reservation`], which is made before they are leased or read, and waits for room.

mod reservation;

use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use tokio::sync::{Notify, Semaphore};

pub(crate) use self::reservation::Reservation;

const TOTAL_BYTES: usize = 256 << 20;
/// A request or reply up to this size is not charged, since the limit on connections bounds their
/// total. So deletes get through a busy server.
pub(crate) const FREE_BYTES: usize = 16 << 10;
/// Large reservations stop here, so that consumers of large messages do not crowd out the others.
/// The allocator can hold as much again as they do.
const LARGE_REPLIES_BYTES: usize = 100 << 20;
/// Small reservations stop here, so that consumers do not crowd out producers.
const SMALL_REPLIES_BYTES: usize = 224 << 20;
const SMALL_REPLY_BYTES: usize = 1 << 20;
/// One reply takes no more messages beyond this, which has room for SQS's ten of 1 MiB.
const REPLY_BYTES: usize = 96 << 20;

#[derive(Clone, Default)]
pub(crate) struct Budget(Arc<Shared>);

struct Shared {
    used: AtomicUsize,
    /// The reservation that has waited longest holds the only permit.
    waiting: Semaphore,
    /// Wakes the holder of the permit when memory is freed.
    freed: Notify,
}

impl Default for Shared {
    fn default() -> Self {
        Self { used: AtomicUsize::new(0), waiting: Semaphore::new(1), freed: Notify::new() }
    }
}

/// A share of the budget, which is given back when it is dropped.
pub(crate) struct Charge {
    budget: Budget,
    bytes: usize,
}

impl Budget {
    /// Returns a charge of zero bytes.
    pub(crate) fn charge(&self) -> Charge {
        Charge { budget: self.clone(), bytes: 0 }
    }

    /// Waits, first come first served, until there is room for a reply of this size.
    async fn wait_for(&self, bytes: usize) -> Charge {
        let mut charge = self.charge();
        if !charge.grow_for_reply(bytes) {
            let _permit = self.0.waiting.acquire().await;
            while !charge.grow_if_room(bytes) {
                self.0.freed.notified().await;
            }
        }
        charge
    }
}

impl Charge {
    /// Counts memory that is in use already, whether or not it fits.
    fn set(&mut self, bytes: usize) {
        let (shared, bytes) = (&self.budget.0, if bytes > FREE_BYTES { bytes } else { 0 });
        let before = std::mem::replace(&mut self.bytes, bytes);
        if bytes > before {
            shared.used.fetch_add(bytes - before, Relaxed);
        } else if bytes < before {
            shared.used.fetch_sub(before - bytes, Relaxed);
            shared.freed.notify_one();
        }
    }

    /// Returns whether a request of this size may go on.
    pub(crate) fn grow_for_request(&mut self, bytes: usize) -> bool {
        self.set(bytes);
        self.bytes == 0 || self.budget.0.used.load(Relaxed) <= TOTAL_BYTES
    }

    /// Grows the charge if there is room. A large reply does not overtake the replies that are
    /// waiting.
    fn grow_for_reply(&mut self, bytes: usize) -> bool {
        if bytes <= self.bytes.max(FREE_BYTES) {
            return true;
        }
        let may_go_ahead =
            bytes <= SMALL_REPLY_BYTES || self.budget.0.waiting.available_permits() > 0;
        may_go_ahead && self.grow_if_room(bytes)
    }

    fn grow_if_room(&mut self, bytes: usize) -> bool {
        let limit =
            if bytes <= SMALL_REPLY_BYTES { SMALL_REPLIES_BYTES } else { LARGE_REPLIES_BYTES };
        let more = bytes - self.bytes;
        // One message can be larger than the budget. It is then let in as if it were a full reply.
        let grow = |used| (used + more.min(REPLY_BYTES) <= limit).then(|| used + more);
        let has_grown = self.budget.0.used.fetch_update(Relaxed, Relaxed, grow).is_ok();
        if has_grown {
            self.bytes = bytes;
        }
        has_grown
    }
}

impl Drop for Charge {
    fn drop(&mut self) {
        self.set(0);
    }
}

#[cfg(test)]
mod tests;
