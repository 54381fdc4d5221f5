//! Short forms for messages that are named like `A1`.

use std::ops::Deref;
use std::time::Duration;

use laneq::{Blocked, Envelope, Message, PeekQuery, QueueConfig, ReceiveOptions, Result};

use super::Call;
use super::handles::{Delivery, Queue};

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

/// Each of `names`, repeated until it is too large for a store with no cache to keep in memory.
pub fn large(names: &str) -> String {
    Vec::from_iter(names.split(' ').map(|name| name.repeat(150))).join(" ")
}

pub fn text(message: &Envelope) -> &str {
    str::from_utf8(message.body()).unwrap()
}

/// The bodies, with spaces between them.
pub fn bodies(messages: &[impl Deref<Target = Envelope>]) -> String {
    Vec::from_iter(messages.iter().map(|message| text(message))).join(" ")
}

/// None of these waits.
impl Queue {
    /// Sends each of `names`, such as `"A1 A2 B1"`.
    pub fn put<'a>(&'a self, names: &'a str) -> Call<'a, Result<()>> {
        Box::pin(async move {
            for name in names.split(' ') {
                self.send(message(name)).await?;
            }
            Ok(())
        })
    }

    /// Receives the next message, which must be `name`.
    pub fn take<'a>(&'a self, name: &'a str) -> Call<'a, Result<Delivery>> {
        Box::pin(async move {
            let delivery = self.try_receive().await?;
            assert_eq!(delivery.as_deref().map(text), Some(name), "the next message");
            Ok(delivery.unwrap())
        })
    }

    /// Receives the leading run of every ready group.
    pub fn take_runs(&self) -> Call<'_, Result<Vec<Delivery>>> {
        Box::pin(async move {
            let options = ReceiveOptions::new().leading_run().wait(Duration::ZERO);
            self.receive_batch_with(1000, options).await
        })
    }

    /// The bodies of `take_runs`. The messages stay in flight.
    pub fn offers(&self) -> Call<'_, Result<String>> {
        Box::pin(async move { Ok(bodies(&self.take_runs().await?)) })
    }

    /// Receives and acks one at a time until nothing is ready, and returns the bodies.
    pub fn consume(&self) -> Call<'_, Result<String>> {
        Box::pin(async move {
            let mut done = Vec::new();
            while let Some(delivery) = self.try_receive().await? {
                delivery.ack().await?;
                done.push(delivery);
            }
            Ok(bodies(&done))
        })
    }

    /// Receives and nacks each of `names` in turn.
    pub fn fail<'a>(&'a self, names: &'a str) -> Call<'a, Result<()>> {
        Box::pin(async move {
            for name in names.split(' ') {
                self.take(name).await?.nack().await?;
            }
            Ok(())
        })
    }

    /// The bodies of all that the queue holds, by peeking.
    pub fn contents(&self) -> Call<'_, Result<String>> {
        Box::pin(async move { Ok(bodies(&self.peek(PeekQuery::new().limit(1000)).await?)) })
    }

    /// The numbers of visible, in-flight and delayed messages, on which counters and groups agree.
    pub fn counts(&self) -> Call<'_, Result<(u64, u64, u64)>> {
        Box::pin(async move {
            let (counted, stats) = (self.counted().await?, self.stats().await?);
            let counts = (stats.visible, stats.in_flight, stats.delayed);
            assert_eq!((counted.visible, counted.in_flight, counted.delayed), counts);
            assert_eq!(counted.scheduled, stats.scheduled);
            Ok(counts)
        })
    }

    /// Why a group, which must exist, is blocked.
    pub fn blocked<'a>(&'a self, group: &'a str) -> Call<'a, Result<Option<Blocked>>> {
        Box::pin(async move { Ok(self.group(group).await?.expect("the group exists").blocked) })
    }
}
