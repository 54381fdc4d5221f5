//! The same broker and queues for plain threads. No async runtime is needed.
//!
//! Each method blocks its thread, so do not call one that waits from an async task.
//!
//! ```
//! use laneq::{Message, QueueConfig, blocking::Broker};
//!
//! let jobs = Broker::memory().create_queue("jobs", QueueConfig::fifo())?;
//! jobs.send(Message::new("resize").group("photo-1"))?;
//! jobs.close()?;
//!
//! for delivery in jobs.iter() {
//!     delivery?.ack()?;
//! }
//! # Ok::<(), laneq::Error>(())
//! ```
//!
//! Facts, transactions and replay need no types of their own. Give their futures to [`wait`]:
//!
//! ```
//! use laneq::{Message, QueueConfig, blocking::{Broker, wait}};
//!
//! let broker = Broker::memory();
//! let jobs = broker.create_queue("jobs", QueueConfig::fifo())?;
//! let resize = Message::new("resize").group("photo-1");
//! wait(broker.as_ref().transaction().send(jobs.as_ref(), resize).commit())?;
//! # Ok::<(), laneq::Error>(())
//! ```

use std::ops::Deref;
use std::path::Path;
use std::time::{Duration, SystemTime};

use crate::api::delivery::sealed::{Handle, Sealed};
use crate::kinds::QueueKind;
use crate::types::batch::BatchResults;
use crate::types::group::{GroupInfo, GroupPage, GroupQuery};
use crate::types::head_version::HeadVersion;
use crate::types::id::{MessageId, Sent};
use crate::types::message::Message;
use crate::types::nack::Nack;
use crate::types::query::{PeekQuery, Redrive};
use crate::types::receipt::Receipt;
use crate::types::stats::{Stats, Totals};
use crate::{
    AsReceipt, CloseReport, Envelope, Peeked, QueueConfig, ReceiveOptions, Report, Result,
    SalvageReport, SendError,
};

/// Runs one of this crate's futures to its end on the current thread.
#[inline]
pub fn wait<F: Future>(future: F) -> F::Output {
    futures_lite::future::block_on(future)
}

/// Defines the blocking form of each method. `=> convert` turns its value into a blocking type.
macro_rules! forward {
    ($type:ident: $(
        fn $name:ident($($argument:ident: $argument_type:ty),*) -> $result:ty $(=> $convert:expr)?;
    )*) => {$(
        #[doc = concat!(
            "See [`laneq::", stringify!($type), "::", stringify!($name), "`]",
            "(crate::", stringify!($type), "::", stringify!($name), ").",
        )]
        #[inline]
        pub fn $name(&self $(, $argument: $argument_type)*) -> $result {
            wait(self.0.$name($($argument),*))$(.map($convert))?
        }
    )*};
}

/// Defines a wrapper that converts to and from its async type.
macro_rules! wrapper {
    ($(#[$attribute:meta])* $type:ident) => {
        #[doc = concat!(
            "The blocking form of [`laneq::", stringify!($type), "`](crate::", stringify!($type),
            "). `From` converts both ways, and `AsRef` lends the async form. The ",
            "[module](self) has examples.",
        )]
        $(#[$attribute])*
        pub struct $type(crate::$type);

        impl From<crate::$type> for $type {
            fn from(inner: crate::$type) -> Self {
                Self(inner)
            }
        }

        impl AsRef<crate::$type> for $type {
            fn as_ref(&self) -> &crate::$type {
                &self.0
            }
        }

        impl From<$type> for crate::$type {
            fn from(wrapper: $type) -> Self {
                wrapper.0
            }
        }
    };
}

fn wrap_all<T, W: From<T>>(values: Vec<T>) -> Vec<W> {
    values.into_iter().map(W::from).collect()
}

wrapper! {
    #[derive(Clone, Debug)]
    Broker
}

impl Broker {
    /// See [`laneq::Broker::memory`](crate::Broker::memory). For another clock, convert the result
    /// of [`laneq::Broker::builder`](crate::Broker::builder).
    pub fn memory() -> Self {
        Self(crate::Broker::memory())
    }

    /// See [`laneq::Broker::open`](crate::Broker::open). For other settings, [`wait`] for
    /// [`BrokerBuilder::open`](crate::BrokerBuilder::open) and convert the result.
    pub fn open(directory: impl AsRef<Path>) -> Result<Self> {
        wait(crate::Broker::open(directory)).map(Self)
    }

    /// See [`laneq::Broker::verify`](crate::Broker::verify).
    pub fn verify(directory: impl AsRef<Path>) -> Result<crate::Verification> {
        wait(crate::Broker::verify(directory))
    }

    /// See [`laneq::Broker::salvage`](crate::Broker::salvage).
    pub fn salvage(from: impl AsRef<Path>, to: impl AsRef<Path>) -> Result<SalvageReport> {
        wait(crate::Broker::salvage(from, to))
    }

    forward! { Broker:
        fn report() -> Result<Report>;
        fn sync() -> Result<()>;
        fn backup(directory: impl AsRef<Path>) -> Result<()>;
        fn create_queue(name: impl AsRef<str>, config: QueueConfig) -> Result<Queue> => Queue;
        fn queue(name: impl AsRef<str>) -> Result<Queue> => Queue;
        fn list_queues() -> Result<Vec<Queue>> => wrap_all;
        fn delete_queue(name: impl AsRef<str>) -> Result<()>;
        fn close() -> Result<CloseReport>;
    }
}

wrapper! {
    #[derive(Clone, Debug)]
    Queue
}

impl Queue {
    /// The queue's name.
    pub fn name(&self) -> &str {
        self.0.name()
    }

    /// FIFO or standard.
    pub fn kind(&self) -> QueueKind {
        self.0.kind()
    }

    /// Receives until the queue is closed and empty. After an error it ends.
    pub fn iter(&self) -> impl Iterator<Item = Result<Delivery>> + use<> {
        let queue = self.clone();
        let mut ended = false;
        // Not a stream: a blocked thread is sure to use its wake-up, so only one need be woken.
        std::iter::from_fn(move || {
            let result = (!ended).then(|| queue.receive())?;
            ended = result.is_err();
            Some(result).filter(|result| !matches!(result, Err(crate::Error::Drained)))
        })
    }

    /// See [`laneq::Queue::try_update_config`](crate::Queue::try_update_config).
    pub fn try_update_config<E: From<crate::Error>>(
        &self,
        change: impl FnMut(QueueConfig) -> Result<QueueConfig, E>,
    ) -> Result<(), E> {
        wait(self.0.try_update_config(change))
    }

    forward! { Queue:
        fn send(message: Message) -> Result<Sent, SendError<Message>>;
        fn send_wait(message: Message) -> Result<Sent, SendError<Message>>;
        fn send_batch(messages: impl IntoIterator<Item = Message>)
            -> Result<BatchResults<Sent, SendError<Message>>>;

        fn receive() -> Result<Delivery> => Delivery;
        fn try_receive() -> Result<Option<Delivery>> => |found| found.map(Delivery);
        fn receive_timeout(wait: Duration) -> Result<Option<Delivery>> => |found| found.map(Delivery);
        fn receive_with(options: ReceiveOptions)
            -> Result<Option<Delivery>> => |found| found.map(Delivery);
        fn receive_batch(max: usize) -> Result<Vec<Delivery>> => wrap_all;
        fn receive_batch_with(max: usize, options: ReceiveOptions)
            -> Result<Vec<Delivery>> => wrap_all;
        fn receive_batch_within(
            max: usize,
            options: ReceiveOptions,
            reserve: impl Fn(u64) -> bool + Send + Sync + 'static
        ) -> Result<Vec<Delivery>> => wrap_all;
        fn ready() -> Result<()>;
        fn find_delivery(receipt: &Receipt) -> Result<Delivery> => Delivery;

        fn ack(receipt: impl AsReceipt) -> Result<()>;
        fn nack(receipt: impl AsReceipt) -> Result<()>;
        fn nack_after(receipt: impl AsReceipt, delay: Duration) -> Result<()>;
        fn nack_with(receipt: impl AsReceipt, nack: Nack) -> Result<()>;
        fn extend(receipt: impl AsReceipt, timeout: Duration) -> Result<()>;
        fn ack_batch(receipts: impl IntoIterator<Item: AsReceipt>) -> Result<BatchResults<()>>;
        fn nack_batch(receipts: impl IntoIterator<Item: AsReceipt>, nack: Nack)
            -> Result<BatchResults<()>>;
        fn extend_batch(receipts: impl IntoIterator<Item: AsReceipt>, timeout: Duration)
            -> Result<BatchResults<()>>;

        fn stats() -> Result<Stats>;
        fn totals() -> Result<Totals>;
        fn group(name: impl AsRef<str>) -> Result<Option<GroupInfo>>;
        fn groups(query: GroupQuery) -> Result<GroupPage>;
        fn peek(query: PeekQuery) -> Result<Vec<Peeked>>;
        fn peek_within(query: PeekQuery, reserve: impl Fn(u64) -> bool + Send + Sync + 'static)
            -> Result<Vec<Peeked>>;

        fn pause() -> Result<()>;
        fn resume() -> Result<()>;
        fn pause_group(group: impl AsRef<str>) -> Result<()>;
        fn resume_group(group: impl AsRef<str>) -> Result<bool>;
        fn resume_group_if(group: impl AsRef<str>, head: impl Into<HeadVersion>) -> Result<bool>;
        fn resume_held() -> Result<u64>;
        fn revoke_lease(group: impl AsRef<str>) -> Result<u64>;
        fn revoke_lease_if(group: impl AsRef<str>, head: impl Into<HeadVersion>) -> Result<u64>;
        fn dead_letter_head(group: impl AsRef<str>) -> Result<MessageId>;
        fn dead_letter_head_if(group: impl AsRef<str>, head: impl Into<HeadVersion>)
            -> Result<bool>;
        fn purge_head(group: impl AsRef<str>) -> Result<MessageId>;
        fn purge_head_if(group: impl AsRef<str>, head: impl Into<HeadVersion>) -> Result<bool>;
        fn purge_group(group: impl AsRef<str>) -> Result<u64>;
        fn purge() -> Result<u64>;
        fn purge_and_forget() -> Result<u64>;
        fn redrive(redrive: Redrive) -> Result<u64>;

        fn config() -> Result<QueueConfig>;
        fn update_config(change: impl FnMut(QueueConfig) -> QueueConfig) -> Result<()>;
        fn reconfigure(config: QueueConfig) -> Result<()>;
        fn close() -> Result<()>;
        fn drained() -> Result<()>;
    }
}

wrapper! {
    #[derive(Debug)]
    #[must_use = "ack or nack it, or its group waits for the lease to end"]
    Delivery
}

impl Delivery {
    forward! { Delivery:
        fn ack() -> Result<()>;
        fn nack() -> Result<()>;
        fn nack_after(delay: Duration) -> Result<()>;
        fn nack_with(nack: Nack) -> Result<()>;
        fn extend(timeout: Duration) -> Result<()>;
    }

    /// See [`laneq::Delivery::deadline`](crate::Delivery::deadline).
    pub fn deadline(&self) -> Option<SystemTime> {
        self.0.deadline()
    }

    /// See [`laneq::Delivery::receipt`](crate::Delivery::receipt).
    pub fn receipt(&self) -> Receipt {
        self.0.receipt()
    }
}

impl Deref for Delivery {
    type Target = Envelope;

    fn deref(&self) -> &Envelope {
        &self.0
    }
}

impl Sealed for Delivery {
    fn handle(&self) -> Handle<'_> {
        self.0.handle()
    }
}
