//! Receipt handles: the library's receipt, and the time of the receive, which limits extensions.

use std::fmt;
use std::str::FromStr;
use std::time::Duration;

use laneq::Receipt;

use super::text::VISIBILITY_SECONDS;
use super::{Code, Fault, Result, quote};

/// The digits of the receive time, in hexadecimal milliseconds. They last until the year 2500.
const TIME_DIGITS: usize = 11;

pub(super) struct Handle {
    pub(super) receipt: Receipt,
    /// The time of the receive, on the broker's monotonic clock.
    received_millis: u64,
}

impl Handle {
    pub(super) fn new(receipt: Receipt, received_at: Duration) -> Self {
        Self { receipt, received_millis: received_at.as_millis() as u64 }
    }

    pub(super) fn latest_deadline(&self) -> Duration {
        let longest = Duration::from_secs(*VISIBILITY_SECONDS.end());
        Duration::from_millis(self.received_millis) + longest
    }
}

impl fmt::Display for Handle {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{:0TIME_DIGITS$x}", self.receipt, self.received_millis)
    }
}

impl FromStr for Handle {
    type Err = Fault;

    fn from_str(text: &str) -> Result<Self> {
        let parse = || {
            let (receipt, time) = text.split_at_checked(text.len().checked_sub(TIME_DIGITS)?)?;
            let received_millis = u64::from_str_radix(time, 16).ok()?;
            Some(Self { receipt: receipt.parse().ok()?, received_millis })
        };
        parse().ok_or_else(|| {
            let cause =
                format!("The input receipt handle {} is not a valid receipt handle.", quote(text));
            Code::ReceiptHandleIsInvalid.fault(cause)
        })
    }
}
