//! The fixed limits on input. A later release may raise them. The limits that a queue can set are
//! on [`QueueConfig`].
//!
//! [`QueueConfig`]: crate::QueueConfig

use std::ops::RangeInclusive;
use std::time::Duration;

use crate::error::{Error, Result};

/// The most queues in one broker.
pub const QUEUES: usize = 100_000;
/// The longest name of a queue or a fact store, in bytes of UTF-8.
pub const QUEUE_NAME_BYTES: usize = 256;
/// The most labels on one queue.
pub const LABELS: usize = 1024;
/// The longest label name, in bytes of UTF-8.
pub const LABEL_NAME_BYTES: usize = 1024;
/// The most bytes in all the label names and values of one queue.
pub const LABEL_BYTES: usize = 1 << 20;
/// The longest group name, in bytes of UTF-8.
pub const GROUP_BYTES: usize = 1024;
/// The longest tenant name, in bytes of UTF-8.
pub const TENANT_BYTES: usize = GROUP_BYTES;
/// The highest weight of a tenant.
pub const TENANT_WEIGHT: u32 = 1000;
/// The most tenants of one queue that have settings of their own.
pub const TENANT_CONFIGS: usize = 1_000_000;
/// The longest deduplication ID, in bytes of UTF-8.
pub const DEDUP_ID_BYTES: usize = 1024;
/// The highest value of [`QueueConfig::max_body_bytes`](crate::QueueConfig::max_body_bytes).
pub const BODY_BYTES: u64 = 1 << 30;
/// The most attributes on one message.
pub const ATTRIBUTES: usize = 256;
/// The longest attribute name, in bytes of UTF-8.
pub const ATTRIBUTE_NAME_BYTES: usize = 1024;
/// The most bytes in all the attribute names and values of one message.
pub const ATTRIBUTE_BYTES: usize = 2 << 20;
/// The part of a failure reason that is kept, in bytes. A longer one is cut, not refused.
pub const REASON_BYTES: usize = 4096;
/// The most fact stores in one broker.
pub const FACT_STORES: usize = 10_000;
/// The longest key of a fact, in bytes of UTF-8.
pub const FACT_KEY_BYTES: usize = 4096;
/// The largest result of a fact.
pub const FACT_RESULT_BYTES: usize = 1 << 20;
/// The most sends in one transaction.
pub const TRANSACTION_SENDS: usize = 10_000;
/// The most handlers that one worker runs at a time.
pub const WORKER_CONCURRENCY: usize = 100_000;
/// The most messages that a worker prefetches for one handler.
pub const WORKER_PREFETCH: usize = 10_000;
/// The most messages in one batch of a worker.
pub const WORKER_BATCH: usize = 10_000;
/// The largest body on PostgreSQL, whatever `max_body_bytes` allows.
pub const POSTGRES_BODY_BYTES: u64 = 128 << 20;
/// The most connections in the pool of one broker.
pub const POSTGRES_CONNECTIONS: usize = 10_000;
/// The largest file of certificates, or of a key, that a connection to PostgreSQL reads.
pub const CERTIFICATE_FILE_BYTES: u64 = 1 << 20;
/// The largest password file or service file that a connection to PostgreSQL reads.
pub const POSTGRES_FILE_BYTES: u64 = 1 << 20;
/// The longest timeout, delay, wait, window or retention period: 3,650 days.
pub const DURATION: Duration = Duration::from_secs(3650 * 24 * 60 * 60);
/// The values of [`BrokerBuilder::segment_bytes`](crate::BrokerBuilder::segment_bytes).
pub const SEGMENT_BYTES: RangeInclusive<u64> = 1 << 10..=1 << 30;

#[inline(always)]
pub(crate) fn is_name(name: &str, max: usize) -> bool {
    (1..=max).contains(&name.len())
}

/// Refuses a name that is empty or longer than `max` bytes.
#[inline]
pub(crate) fn check_name(field: &'static str, name: &str, max: usize) -> Result<()> {
    if is_name(name, max) { Ok(()) } else { Err(bad_name(field, name, max)) }
}

#[cold]
fn bad_name(field: &'static str, name: &str, max: usize) -> Error {
    let value = format!("{} ({} bytes)", quote(name), name.len());
    Error::invalid(field, value, format!("use 1 to {max} bytes"))
}

/// Refuses a number outside `min..=max`.
#[inline]
pub(crate) fn check_range(field: &'static str, value: u64, min: u64, max: u64) -> Result<()> {
    if (min..=max).contains(&value) {
        return Ok(());
    }
    let remedy = match max {
        u64::MAX => format!("use {min} or more"),
        _ => format!("use {min} to {max}"),
    };
    Err(Error::invalid(field, value, remedy))
}

/// The start of a user's text, escaped so that it is safe in a log or a terminal.
pub(crate) fn quote(text: &str) -> String {
    let start = &text[..text.floor_char_boundary(48)];
    let ellipsis = if start.len() < text.len() { "..." } else { "" };
    format!("{start:?}{ellipsis}")
}
