//! The message that a handler is given.

use std::fmt;
use std::ops::Deref;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Arc, OnceLock};

use bytes::Bytes;
use tokio::sync::Notify;
use tokio::time::Instant;

use crate::sys::sync::{Mutex, MutexGuard};
use crate::types::message::Message;
use crate::{Claim, Delivery, Envelope, Queue, Transaction};

/// What a [`Worker`](crate::Worker) gives its handler. Clones share it.
///
/// Its body and metadata are on the [`Envelope`] that it dereferences to. The worker extends its
/// lease, and settles it by what the handler returns.
///
/// ```
/// # use laneq::{Failure, Job, Message, Queue};
/// async fn bill(job: Job, invoices: Queue) -> Result<(), Failure> {
///     let order = str::from_utf8(job.body()).map_err(Failure::permanent)?;
///     job.send_on_ack(&invoices, Message::new(format!("invoice for {order}")).group(job.group()));
///     Ok(())
/// }
/// ```
#[derive(Clone)]
pub struct Job(pub(super) Arc<Shared>);

pub(super) struct Shared {
    pub(super) delivery: Delivery,
    attempts: u32,
    pub(super) claim: OnceLock<Box<Claim>>,
    /// When the lease or the claim ends, unless a renewal gets through.
    pub(super) held_until: Mutex<Instant>,
    /// Most handlers have none, and then the ack needs no lock.
    output: OnceLock<Box<Mutex<Output>>>,
    lost: AtomicBool,
    loss: Notify,
}

/// What is committed with the ack.
#[derive(Default)]
struct Output {
    sends: Vec<(Queue, Message)>,
    result: Bytes,
}

impl Job {
    pub(super) fn new(delivery: Delivery, attempts: u32, held_until: Instant) -> Self {
        let (claim, output, lost, loss) = Default::default();
        let held_until = Mutex::new(held_until);
        Self(Arc::new(Shared { delivery, attempts, claim, held_until, output, lost, loss }))
    }

    /// Which attempt this is, as the queue's poison policy counts them: 1 at first.
    pub fn attempts(&self) -> u32 {
        self.0.attempts
    }

    /// Sends `message` in one [`Transaction`] with the ack: once if the handler succeeds, and
    /// otherwise not at all. If `queue` is full, the worker waits for room, up to the time limit.
    /// The job's own message still takes its room meanwhile.
    pub fn send_on_ack(&self, queue: &Queue, message: Message) {
        self.output().sends.push((queue.clone(), message));
    }

    /// With [facts](crate::Worker::facts), what the fact is completed with if the handler succeeds.
    pub fn set_result(&self, result: impl Into<Bytes>) {
        self.output().result = result.into();
    }

    /// With [facts](crate::Worker::facts), the claim's [fencing token](Claim::token).
    pub fn token(&self) -> Option<u64> {
        self.0.claim.get().map(|claim| claim.token())
    }

    /// With [facts](crate::Worker::facts), whether an earlier attempt may have done this work in
    /// whole or in part. Without them it is always false.
    ///
    /// That attempt may be only stalled. Shut it out with the [`token`](Self::token) first, and then
    /// look whether the work was done.
    pub fn earlier_outcome_unknown(&self) -> bool {
        self.0.claim.get().is_some_and(|claim| claim.earlier_outcome_unknown())
    }

    /// Whether the lease or the claim was taken away or could not be extended in time, or the worker
    /// has given up on the handler. Somebody else may be doing the work, and whatever the handler
    /// returns is ignored.
    pub fn is_lost(&self) -> bool {
        self.0.lost.load(SeqCst)
    }

    /// Waits until the job [is lost](Self::is_lost), so that a handler can stop its work.
    ///
    /// # Cancel safety
    ///
    /// This method is cancel safe. A loss is permanent, so a later call sees it too.
    pub async fn lost(&self) {
        let loss = self.0.loss.notified();
        if !self.is_lost() {
            loss.await;
        }
    }

    /// The body, parsed as JSON. It needs the feature `serde`.
    ///
    /// # Errors
    ///
    /// A [permanent](crate::Failure::permanent) failure if the body does not parse as a `T`.
    #[cfg(feature = "serde")]
    pub fn json<'a, T: serde::Deserialize<'a>>(&'a self) -> Result<T, crate::Failure> {
        self.0.delivery.json().map_err(crate::Failure::permanent)
    }

    pub(super) fn mark_lost(&self) {
        self.0.lost.store(true, SeqCst);
        self.0.loss.notify_waiters();
    }

    fn output(&self) -> MutexGuard<'_, Output> {
        self.0.output.get_or_init(Box::default).lock()
    }

    /// Whether the job has no claim and no output.
    pub(super) fn is_bare(&self) -> bool {
        self.0.output.get().is_none() && self.0.claim.get().is_none()
    }

    /// Returns the transaction that ends the job, or `None` if an ack alone will do.
    pub(super) fn transaction(&self, queue: &Queue) -> Option<Transaction> {
        let output = self.0.output.get().map(|output| output.lock());
        let none = Output::default();
        let Output { sends, result } = output.as_deref().unwrap_or(&none);
        if sends.is_empty() && self.0.claim.get().is_none() {
            return None;
        }
        let mut transaction = queue.broker().transaction().ack(queue, &self.0.delivery);
        if let Some(claim) = self.0.claim.get() {
            transaction = transaction.complete(claim, result.clone());
        }
        Some(sends.iter().fold(transaction, |all, (to, message)| all.send(to, message.clone())))
    }

    /// Records work that ended after its lease, so that the next delivery skips it. A job with
    /// follow-ups has to run again, because they are sent only with an ack.
    pub(super) async fn complete_without_ack(&self) {
        let result = {
            let Output { sends, result } = &*self.output();
            sends.is_empty().then(|| result.clone())
        };
        if let Some((claim, result)) = self.0.claim.get().zip(result) {
            // If this fails, the caller abandons the claim next.
            _ = claim.complete(result).await;
        }
    }
}

impl Deref for Job {
    type Target = Envelope;

    fn deref(&self) -> &Envelope {
        &self.0.delivery
    }
}

impl fmt::Debug for Job {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.debug("Job", f).finish_non_exhaustive()
    }
}
