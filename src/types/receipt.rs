//! The printable form of a lease.

use std::fmt;
use std::hash::{Hash, Hasher};
use std::str::FromStr;
use std::time::Duration;

use base64::Engine as _;
use base64::display::Base64Display;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use bytes::{Buf, BufMut};

use crate::error::{Error, Result};
use crate::limits::quote;
use crate::sys::time::Time;

const VERSION: u8 = 1;
/// Seven bytes hold any `Time` in microseconds.
const TIME_BYTES: usize = 7;
const FIELD_BYTES: usize = 1 + 8 + 16 + 8 + 4 + 4 + 2 * TIME_BYTES;
const CHECKSUM_BYTES: usize = 8;
const BYTES: usize = FIELD_BYTES + CHECKSUM_BYTES;
const CHARACTERS: usize = BYTES / 3 * 4;

/// Settles one delivery without the [`Delivery`](crate::Delivery) value.
///
/// It prints as a short string of `A-Z a-z 0-9 - _`, which parses back to the same receipt. It
/// stays valid when the lease is extended. A checksum catches damaged text; it is no signature.
///
/// ```
/// # use laneq::{Broker, Message, QueueConfig, Receipt};
/// # laneq::blocking::wait(async {
/// # let queue = Broker::memory().create_queue("jobs", QueueConfig::fifo()).await?;
/// # queue.send(Message::new("resize").group("photo-1")).await?;
/// let text = queue.receive().await?.receipt().to_string();
/// queue.ack(text.parse::<Receipt>()?).await?;
/// # Ok::<(), laneq::Error>(()) }).unwrap();
/// ```
#[derive(Clone)]
pub struct Receipt {
    pub(crate) queue: u64,
    pub(crate) lane: u128,
    pub(crate) sequence: u64,
    pub(crate) receive_count: u32,
    /// The opening of the store in which the receipt was issued.
    pub(crate) epoch: u32,
    /// When the message was received. A settlement measures the handling time from here.
    pub(crate) received_at: Time,
    /// When the lease was due to end. It lets a late call be told how late it is, even after the
    /// message has gone.
    pub(crate) deadline: Time,
}

impl Receipt {
    /// When the message was received, on the clock of
    /// [`Broker::monotonic_time`](crate::Broker::monotonic_time). Subtract it from that time to get
    /// the age of the lease. An extension does not change it.
    pub fn received_at(&self) -> Duration {
        self.received_at.since(Time::ZERO)
    }

    /// The fields that identify the lease. The deadline is left out, because an extension changes
    /// it.
    fn lease(&self) -> (u64, u128, u64, u32, u32) {
        (self.queue, self.lane, self.sequence, self.receive_count, self.epoch)
    }

    fn encode(&self) -> [u8; BYTES] {
        let mut bytes = [0; BYTES];
        let (fields, checksum) = bytes.split_at_mut(FIELD_BYTES);
        let mut writer = &mut *fields;
        writer.put_u8(VERSION);
        writer.put_u64(self.queue);
        writer.put_u128(self.lane);
        writer.put_u64(self.sequence);
        writer.put_u32(self.receive_count);
        writer.put_u32(self.epoch);
        writer.put_uint(self.received_at.micros(), TIME_BYTES);
        writer.put_uint(self.deadline.micros(), TIME_BYTES);
        checksum.copy_from_slice(&blake3::hash(fields).as_bytes()[..CHECKSUM_BYTES]);
        bytes
    }

    fn decode(text: &str) -> Option<Self> {
        if text.len() != CHARACTERS {
            return None;
        }
        let mut bytes = [0; BYTES];
        URL_SAFE_NO_PAD.decode_slice(text, &mut bytes).ok()?;
        let mut reader = &bytes[1..];
        let receipt = Self {
            queue: reader.get_u64(),
            lane: reader.get_u128(),
            sequence: reader.get_u64(),
            receive_count: reader.get_u32(),
            epoch: reader.get_u32(),
            received_at: Time::from_micros(reader.get_uint(TIME_BYTES)),
            deadline: Time::from_micros(reader.get_uint(TIME_BYTES)),
        };
        // Encoding again checks the version and the checksum at once.
        (receipt.encode() == bytes).then_some(receipt)
    }
}

impl PartialEq for Receipt {
    fn eq(&self, other: &Self) -> bool {
        self.lease() == other.lease()
    }
}

impl Eq for Receipt {}

impl Hash for Receipt {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.lease().hash(state);
    }
}

impl fmt::Display for Receipt {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        Base64Display::new(&self.encode(), &URL_SAFE_NO_PAD).fmt(f)
    }
}

impl fmt::Debug for Receipt {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Receipt({self})")
    }
}

impl FromStr for Receipt {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        Self::decode(text).ok_or_else(|| {
            let remedy = format!("pass the {CHARACTERS} characters of a printed receipt unchanged");
            Error::invalid("receipt", quote(text), remedy)
        })
    }
}
