//! Short forms for messages that are named like `A1`.

use std::ops::Deref;
use std::time::Duration;

use laneq::{
    Blocked, Delivery, Envelope, Message, PeekQuery, Queue, QueueConfig, ReceiveOptions, Result,
};

/// What a message such as `A1` counts against the backlog limits: body, group and 200 bytes.
pub const SIZE: u64 = 203;

pub fn secs(seconds: u64) -> Duration {
    Duration::from_secs(seconds)
}

pub fn millis(milliseconds: u64) -> Duration {
    Duration::from_millis(milliseconds)
}

pub fn fifo() -> QueueConfig {
    QueueConfig::fifo()
}

pub fn standard() -> QueueConfig {
    QueueConfig::standard()
}

/// The message with the body `name`, in the group named by its first letter.
pub fn message(name: &str) -> Message {
    Message::new(name.to_owned()).group(&name[..1])
}

pub fn text(message: &Envelope) -> &str {
    str::from_utf8(message.body()).unwrap()
}

/// The bodies, with spaces between them.
pub fn bodies(messages: &[impl Deref<Target = Envelope>]) -> String {
    Vec::from_iter(messages.iter().map(|message| text(message))).join(" ")
}

/// None of these waits.
pub trait Shorthand {
    /// Sends each of `names`, such as `"A1 A2 B1"`.
    async fn put(&self, names: &str) -> Result<()>;
    /// Receives the next message, which must be `name`.
    async fn take(&self, name: &str) -> Result<Delivery>;
    /// Receives the leading run of every ready group.
    async fn take_runs(&self) -> Result<Vec<Delivery>>;
    /// The bodies of `take_runs`. The messages stay in flight.
    async fn offers(&self) -> Result<String>;
    /// Receives and acks one at a time until nothing is ready, and returns the bodies.
    async fn consume(&self) -> Result<String>;
    /// Receives and nacks each of `names` in turn.
    async fn fail(&self, names: &str) -> Result<()>;
    /// The bodies of all that the queue holds, by peeking.
    async fn contents(&self) -> Result<String>;
    /// The numbers of visible, in-flight and delayed messages.
    async fn counts(&self) -> Result<(u64, u64, u64)>;
    /// Why a group, which must exist, is blocked.
    async fn blocked(&self, group: &str) -> Result<Option<Blocked>>;
}

impl Shorthand for Queue {
    async fn put(&self, names: &str) -> Result<()> {
        for name in names.split(' ') {
            self.send(message(name)).await?;
        }
        Ok(())
    }

    async fn take(&self, name: &str) -> Result<Delivery> {
        let delivery = self.try_receive().await?;
        assert_eq!(delivery.as_deref().map(text), Some(name), "the next message");
        Ok(delivery.unwrap())
    }

    async fn take_runs(&self) -> Result<Vec<Delivery>> {
        let options = ReceiveOptions::new().leading_run().wait(Duration::ZERO);
        self.receive_batch_with(1000, options).await
    }

    async fn offers(&self) -> Result<String> {
        Ok(bodies(&self.take_runs().await?))
    }

    async fn consume(&self) -> Result<String> {
        let mut done = Vec::new();
        while let Some(delivery) = self.try_receive().await? {
            delivery.ack().await?;
            done.push(delivery);
        }
        Ok(bodies(&done))
    }

    async fn fail(&self, names: &str) -> Result<()> {
        for name in names.split(' ') {
            self.take(name).await?.nack().await?;
        }
        Ok(())
    }

    async fn contents(&self) -> Result<String> {
        Ok(bodies(&self.peek(PeekQuery::new().limit(1000)).await?))
    }

    async fn counts(&self) -> Result<(u64, u64, u64)> {
        let stats = self.stats().await?;
        Ok((stats.visible, stats.in_flight, stats.delayed))
    }

    async fn blocked(&self, group: &str) -> Result<Option<Blocked>> {
        Ok(self.group(group).await?.expect("the group exists").blocked)
    }
}
