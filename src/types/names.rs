//! The rules for naming and counting a broker's queues and fact stores, which every store shares.

use crate::error::{Error, Result};
use crate::limits::{self, check_name, quote};

/// Refuses a new queue if the broker's `count` of queues is at the limit.
pub(crate) fn check_queue_count(name: &str, count: usize) -> Result<()> {
    if count < limits::QUEUES {
        return Ok(());
    }
    let remedy = format!("a broker holds {} queues, so use groups or delete some", limits::QUEUES);
    Err(Error::invalid("queue", format!("{} is one too many", quote(name)), remedy))
}

pub(crate) fn check_queue_name(name: &str) -> Result<()> {
    check_name("queue name", name, limits::QUEUE_NAME_BYTES)
}

pub(crate) fn queue_not_found(name: &str) -> Error {
    Error::QueueNotFound { name: name.to_owned() }
}

/// Refuses a new fact store if the broker's `count` of fact stores is at the limit.
pub(crate) fn check_fact_store_count(name: &str, count: usize) -> Result<()> {
    if count < limits::FACT_STORES {
        return Ok(());
    }
    let remedy =
        format!("a broker holds {}, so share one and prefix its keys", limits::FACT_STORES);
    Err(Error::invalid("fact store", format!("{} is one too many", quote(name)), remedy))
}

pub(crate) fn checked_fact_store_name(name: &str) -> Result<&str> {
    check_name("fact store name", name, limits::QUEUE_NAME_BYTES).map(|()| name)
}

pub(crate) fn fact_store_not_found(name: &str) -> Error {
    Error::FactStoreNotFound { name: name.to_owned() }
}
