//! The message that a handler is given.

use std::fmt;
use std::ops::Deref;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Arc, OnceLock};

use bytes::Bytes;
use tokio::sync::Notify;
use tokio::time::Instant;

#[cfg(feature = "postgres")]
use crate::store::postgres::{UserTransaction, not_on_postgres};
use crate::sys::sync::{Mutex, MutexGuard};
use crate::types::message::Message;
use crate::{Claim, Delivery, Envelope, Failure, Queue, Transaction};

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
    origin: Origin,
    attempts: u32,
    pub(super) claim: OnceLock<Box<Claim>>,
    /// When the lease or the claim ends, unless a renewal gets through.
    pub(super) held_until: Mutex<Instant>,
    /// The job's queue, if a handler could ack there in a transaction of its own.
    #[cfg(feature = "postgres")]
    pub(super) shared_queue: Option<Box<Queue>>,
    /// Most handlers have none, and then the ack needs no lock.
    output: OnceLock<Box<Mutex<Output>>>,
    lost: AtomicBool,
    loss: Notify,
}

/// Where a job's delivery is.
enum Origin {
    Received(Delivery),
    /// An earlier try of the same lease has it. That job cannot be used again, because tasks that
    /// its handler has spawned may still hold it.
    Retried(Job),
}

/// What the handler has said of a job, beside what it returns.
#[derive(Default)]
struct Output {
    sends: Vec<(Queue, Message)>,
    result: Bytes,
    failure: Option<Failure>,
    /// If the handler has put the ack in a transaction of its own, how many of `sends` went with it.
    sent_by_handler: Option<usize>,
}

impl Job {
    pub(super) fn new(
        queue: &Queue,
        delivery: Delivery,
        attempts: u32,
        held_until: Instant,
    ) -> Self {
        Self::with_origin(queue, Origin::Received(delivery), attempts, held_until)
    }

    /// A job for the same lease, with no claim and no output.
    pub(super) fn for_another_try(&self, queue: &Queue, held_until: Instant) -> Self {
        Self::with_origin(queue, Origin::Retried(self.clone()), self.0.attempts, held_until)
    }

    #[cfg_attr(not(feature = "postgres"), expect(unused_variables))]
    #[inline]
    fn with_origin(queue: &Queue, origin: Origin, attempts: u32, held_until: Instant) -> Self {
        let (claim, output, lost, loss) = Default::default();
        Self(Arc::new(Shared {
            origin,
            attempts,
            claim,
            held_until: Mutex::new(held_until),
            #[cfg(feature = "postgres")]
            shared_queue: queue.broker().is_shared().then(|| Box::new(queue.clone())),
            output,
            lost,
            loss,
        }))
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

    /// Fails this job although the handler returns `Ok`, so that the others of its
    /// [batch](crate::Worker::batch) can succeed. It takes any error, as `?` does. If the handler
    /// fails as a whole, that counts instead.
    pub fn fail(&self, failure: impl Into<Failure>) {
        let failure = failure.into();
        self.output().failure = Some(failure);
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
    /// A [permanent](Failure::permanent) failure if the body does not parse as a `T`.
    #[cfg(feature = "serde")]
    pub fn json<'a, T: serde::Deserialize<'a>>(&'a self) -> Result<T, Failure> {
        self.delivery().json().map_err(Failure::permanent)
    }

    #[inline]
    pub(super) fn delivery(&self) -> &Delivery {
        let mut job = self;
        loop {
            match &job.0.origin {
                Origin::Received(delivery) => return delivery,
                Origin::Retried(earlier) => job = earlier,
            }
        }
    }

    /// What the handler has given to [`fail`](Self::fail).
    pub(super) fn failure(&self) -> Option<Failure> {
        self.0.output.get()?.lock().failure.clone()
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
        (!self.is_bare()).then(|| self.transaction_of(queue, &self.output()))
    }

    fn transaction_of(&self, queue: &Queue, Output { sends, result, .. }: &Output) -> Transaction {
        let mut transaction = queue.broker().transaction().ack(queue, self.delivery());
        if let Some(claim) = self.0.claim.get() {
            transaction = transaction.complete(claim, result.clone());
        }
        with_sends(transaction, sends)
    }

    /// Whether the handler has put the ack in a transaction of its own, which may have committed.
    pub(super) fn acks_itself(&self) -> bool {
        self.0.output.get().is_some_and(|output| output.lock().sent_by_handler.is_some())
    }

    /// The follow-ups that the handler added after its own ack, if there are any.
    pub(super) fn late_sends(&self, queue: &Queue) -> Option<Transaction> {
        let Output { sends, sent_by_handler, .. } = &*self.output();
        let late = sends.get((*sent_by_handler)?..).filter(|late| !late.is_empty())?;
        Some(with_sends(queue.broker().transaction(), late))
    }

    /// Records work that ended after its lease, so that the next delivery skips it. A job with
    /// follow-ups has to run again, because they are sent only with an ack.
    pub(super) async fn complete_without_ack(&self) {
        let result = {
            let Output { sends, result, .. } = &*self.output();
            sends.is_empty().then(|| result.clone())
        };
        if let Some((claim, result)) = self.0.claim.get().zip(result) {
            // If this fails, the caller abandons the claim next.
            _ = claim.complete(result).await;
        }
    }
}

/// # The ack in a transaction of your own
#[cfg(feature = "postgres")]
impl Job {
    /// Acks the job inside your database transaction, with its fact and what it [sends on
    /// ack](Self::send_on_ack), so that its effect in that database happens exactly once. It needs
    /// the feature `postgres`, and a broker on the same database.
    ///
    /// Call it last, then commit, then return `Ok`. Until then the worker extends the lease as
    /// ever. If you roll back and fail, the job backs off and runs again. If you return `Ok` with
    /// no commit, the worker acks. A follow-up that is added after your commit is sent on its own,
    /// so a fault can lose or repeat it.
    ///
    /// An extension of the lease conflicts with a transaction above `READ COMMITTED` that began
    /// before it. Do slow work before you begin such a transaction.
    ///
    /// ```no_run
    /// # use laneq::{Failure, Job, tokio_postgres::Client};
    /// async fn credit(job: Job, client: &mut Client) -> Result<(), Failure> {
    ///     let mut database = client.transaction().await?;
    ///     database.execute("UPDATE accounts SET paid = paid + 1 WHERE id = $1", &[&job.group()]).await?;
    ///     job.ack_in(&mut database).await?;
    ///     Ok(database.commit().await?)
    /// }
    /// ```
    ///
    /// # Errors
    ///
    /// As [`Transaction::apply_in`].
    ///
    /// # Cancel safety
    ///
    /// As [`Transaction::apply_in`].
    pub async fn ack_in(
        &self,
        database: &mut tokio_postgres::Transaction<'_>,
    ) -> crate::Result<()> {
        self.ack_in_any(UserTransaction::Native(database)).await
    }

    /// As [`ack_in`](Self::ack_in), in a transaction of [`sqlx`]. It needs the feature `sqlx`.
    ///
    /// # Errors
    ///
    /// As [`Transaction::apply_in`].
    ///
    /// # Cancel safety
    ///
    /// As [`Transaction::apply_in_sqlx`].
    #[cfg(feature = "sqlx")]
    pub async fn ack_in_sqlx(
        &self,
        database: &mut sqlx::Transaction<'_, sqlx::Postgres>,
    ) -> crate::Result<()> {
        self.ack_in_any(UserTransaction::Sqlx(database)).await
    }

    async fn ack_in_any(&self, database: UserTransaction<'_, '_>) -> crate::Result<()> {
        let queue = self.0.shared_queue.as_ref().ok_or_else(not_on_postgres)?;
        let (transaction, sent) = {
            let output = self.output();
            (self.transaction_of(queue, &output), output.sends.len())
        };
        transaction.apply_in_any(database).await?;
        self.output().sent_by_handler = Some(sent);
        Ok(())
    }
}

fn with_sends(transaction: Transaction, sends: &[(Queue, Message)]) -> Transaction {
    sends.iter().fold(transaction, |all, (to, message)| all.send(to, message.clone()))
}

impl Deref for Job {
    type Target = Envelope;

    fn deref(&self) -> &Envelope {
        self.delivery()
    }
}

impl fmt::Debug for Job {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.debug("Job", f).finish_non_exhaustive()
    }
}
