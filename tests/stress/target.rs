//! One face for `Lanes` and `Queue`, so that the same threads drive both.

use std::time::Duration;

use laneq::blocking::wait;
use laneq::{
    AsReceipt, Bytes, Delivery, Error, Lanes, Leased, Message, Nack, Queue, QueueConfig, Receipt,
    Result, Sent, Stats,
};

use crate::history::Action;
use crate::payload::{Payload, Token, token_of};
use crate::plan::{ATTEMPTS_BEFORE_DEAD_LETTER, Plan, Shape};
use crate::store::Store;

/// A little more than any message here counts against a backlog limit, besides its body.
const OVERHEAD_BYTES: u64 = 252;
/// No key may expire in a round, however long the machine stalls.
const WINDOW: Duration = Duration::from_secs(24 * 60 * 60);

pub enum Target {
    Lanes(Lanes<Payload>),
    Queue(Queue),
}

pub struct Outgoing {
    pub group: String,
    pub id: Option<String>,
    pub payload: Payload,
}

impl From<Outgoing> for Message {
    fn from(Outgoing { group, id, payload }: Outgoing) -> Self {
        id.into_iter().fold(Self::new(Bytes::from_owner(payload)).group(group), Self::dedup_id)
    }
}

impl Target {
    pub fn create(plan: Plan, store: &Store) -> Result<Vec<Self>> {
        if plan.shape == Shape::Lanes {
            let lanes = Lanes::builder().visibility_timeout(plan.lease).dedup_window(WINDOW);
            return Ok(vec![Self::Lanes(lanes.capacity(plan.capacity as usize).build()?)]);
        }
        let config = QueueConfig::fifo()
            .visibility_timeout(plan.lease)
            .dedup_window(WINDOW)
            .max_backlog_bytes(plan.capacity * (OVERHEAD_BYTES + plan.body_bytes as u64));
        let broker = store.open()?;
        let create = |name, config| wait(broker.create_queue(name, config)).map(Self::Queue);
        let first = create("a", config.clone())?;
        if plan.shape == Shape::Queue {
            return Ok(vec![first]);
        }
        let spilling_into =
            |name| config.clone().dead_letter_after(ATTEMPTS_BEFORE_DEAD_LETTER, name);
        let second = create("b", spilling_into("a"))?;
        Ok(vec![create("a", spilling_into("b"))?, second])
    }

    /// For what `Lanes` lacks: batches, receipts and more.
    pub fn as_queue(&self) -> Option<&Queue> {
        match self {
            Self::Lanes(_) => None,
            Self::Queue(queue) => Some(queue),
        }
    }

    pub fn send(&self, outgoing: Outgoing) -> Result<Sent> {
        Ok(match (self, outgoing) {
            (Self::Lanes(lanes), Outgoing { group, id, payload }) => match id {
                Some(id) => lanes.send_dedup(group, id, payload)?,
                None => lanes.send(group, payload)?,
            },
            (Self::Queue(queue), outgoing) => wait(queue.send(outgoing.into()))?,
        })
    }

    pub async fn send_wait(&self, outgoing: Outgoing) -> Result<Sent> {
        Ok(match (self, outgoing) {
            (Self::Lanes(lanes), Outgoing { group, id, payload }) => {
                lanes.send_wait_async(group, id.as_deref(), payload).await?
            }
            (Self::Queue(queue), outgoing) => queue.send_wait(outgoing.into()).await?,
        })
    }

    pub async fn receive(&self) -> Result<Held> {
        match self {
            Self::Lanes(lanes) => lanes.receive_async().await.map(Held::Value),
            Self::Queue(queue) => queue.receive().await.map(Held::Message),
        }
    }

    pub fn receive_timeout(&self, timeout: Duration) -> Result<Option<Held>> {
        Ok(match self {
            Self::Lanes(lanes) => lanes.receive_timeout(timeout)?.map(Held::Value),
            Self::Queue(queue) => wait(queue.receive_timeout(timeout))?.map(Held::Message),
        })
    }

    pub fn try_receive(&self) -> Result<Option<Held>> {
        Ok(match self {
            Self::Lanes(lanes) => lanes.try_receive().map(Held::Value),
            Self::Queue(queue) => wait(queue.try_receive())?.map(Held::Message),
        })
    }

    pub fn stats(&self) -> Stats {
        match self {
            Self::Lanes(lanes) => lanes.stats(),
            Self::Queue(queue) => wait(queue.stats()).unwrap(),
        }
    }

    pub fn close(&self) {
        match self {
            Self::Lanes(lanes) => lanes.close(),
            Self::Queue(queue) => wait(queue.close()).unwrap(),
        }
    }
}

pub enum Held {
    Value(Leased<Payload>),
    Message(Delivery),
}

impl Held {
    /// Its group, token, sequence number and receive count.
    pub fn describe(&self) -> (u32, Token, u64, u32) {
        let (group, body, sequence, receive_count) = match self {
            Self::Value(it) => (it.group(), it.value().as_ref(), it.sequence(), it.receive_count()),
            Self::Message(it) => (it.group(), &it.body()[..], it.sequence(), it.receive_count()),
        };
        (group.parse().expect("a group is a number"), token_of(body), sequence, receive_count)
    }

    pub fn delivery(&self) -> Option<&Delivery> {
        match self {
            Self::Value(_) => None,
            Self::Message(delivery) => Some(delivery),
        }
    }

    /// Its receipt, after a trip through text.
    pub fn receipt(&self) -> Option<Receipt> {
        self.delivery().map(|delivery| delivery.receipt().to_string().parse().unwrap())
    }

    pub fn settle(&self, action: Action) -> Result<()> {
        match (self, action) {
            (Self::Value(it), Action::Ack) => it.ack(),
            (Self::Value(it), Action::Nack { delay, counted }) => {
                it.nack_with(nack(delay, counted))
            }
            (Self::Value(it), Action::Extend(length)) => it.extend(length),
            (Self::Message(it), Action::Ack) => wait(it.ack()),
            (Self::Message(it), Action::Nack { delay, counted }) => {
                wait(it.nack_with(nack(delay, counted)))
            }
            (Self::Message(it), Action::Extend(length)) => wait(it.extend(length)),
        }
    }
}

pub fn settle_batch(
    queue: &Queue,
    batch: impl IntoIterator<Item: AsReceipt>,
    action: Action,
) -> Vec<Result<()>> {
    let results = match action {
        Action::Ack => wait(queue.ack_batch(batch)),
        Action::Nack { delay, counted } => wait(queue.nack_batch(batch, nack(delay, counted))),
        Action::Extend(length) => wait(queue.extend_batch(batch, length)),
    };
    results.unwrap().into_iter().collect()
}

fn nack(delay: Duration, counted: bool) -> Nack {
    let nack = Nack::new().after(delay);
    if counted { nack.reason("failed") } else { nack.uncounted() }
}

/// A lost lease is the only way in which a settlement may fail.
pub fn succeeded(result: Result<()>) -> bool {
    match result {
        Ok(()) => true,
        Err(Error::LeaseLost { .. }) => false,
        Err(error) => panic!("a settlement failed: {error}"),
    }
}
