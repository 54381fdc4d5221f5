//! What a receiver does with its lease.

use std::time::Duration;

use super::nack::Nack;
use crate::error::Result;
use crate::sys::time::Millis;

/// An ack, a nack or an extension, with its duration checked.
#[derive(Clone, Debug)]
pub(crate) enum Settlement {
    Ack,
    Nack {
        delay: Millis,
        counted: bool,
        reason: Option<Box<str>>,
    },
    /// A permanent nack.
    Reject {
        reason: Option<Box<str>>,
    },
    Extend(Millis),
}

impl Settlement {
    pub(crate) fn nack(nack: Nack) -> Result<Self> {
        let (delay, reason) = (Millis::checked("nack delay", nack.delay)?, nack.reason);
        Ok(if nack.permanent {
            Self::Reject { reason }
        } else {
            Self::Nack { delay, counted: !nack.uncounted, reason }
        })
    }

    pub(crate) fn extend(timeout: Duration) -> Result<Self> {
        Millis::checked("lease extension", timeout).map(Self::Extend)
    }

    /// Whether it would put a message in flight whose lease has ended.
    pub(crate) fn begins_lease(&self) -> bool {
        matches!(self, Self::Extend(length) if *length != Millis::ZERO)
    }
}
