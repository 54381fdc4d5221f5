//! The rules of a claim on a key of a fact store.

use bytes::Bytes;

use super::fingerprint::Fingerprint;
use crate::error::{Error, Result};
use crate::limits;
use crate::sys::time::{Millis, Time};

/// A key that has been claimed, and not completed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Pending {
    pub(crate) token: u64,
    pub(crate) until: Time,
    /// The token is still valid. It stays so after the lock ends, until the key is taken over.
    pub(crate) owned: bool,
    /// An earlier attempt ended with no word on its outcome.
    pub(crate) in_doubt: bool,
}

impl Pending {
    /// The claim that follows `earlier`, whose lock has ended.
    pub(crate) fn after(earlier: Option<Self>, token: u64, until: Time) -> Self {
        Self { token, until, owned: true, in_doubt: earlier.is_some() }
    }

    pub(crate) fn is_locked(&self, now: Time) -> bool {
        now < self.until
    }

    pub(crate) fn is_owned_by(&self, token: u64) -> bool {
        self.owned && self.token == token
    }

    /// What is left of the claim after `change`.
    pub(crate) fn changed(self, change: &ClaimChange, now: Time) -> Option<Self> {
        match *change {
            ClaimChange::Extend(lock) => Some(Self { until: now.after(lock), ..self }),
            ClaimChange::Complete(_) => None,
            // This attempt did nothing, but an earlier one that is in doubt stays in doubt.
            ClaimChange::Release => self.in_doubt.then(|| self.abandoned(now)),
            ClaimChange::Abandon => Some(self.abandoned(now)),
        }
    }

    /// What is left when the owner has gone, and may have done the work.
    pub(crate) fn abandoned(self, now: Time) -> Self {
        Self { until: self.until.min(now.after(Millis::ZERO)), owned: false, ..self }
    }
}

/// What a claim on a key finds.
pub(crate) enum Standing {
    Claimed(Pending),
    InProgress(Time),
    Completed(Time, Bytes),
}

/// What the owner of a claim does with it.
#[derive(Clone)]
pub(crate) enum ClaimChange {
    Extend(Millis),
    Complete(Bytes),
    Release,
    Abandon,
}

pub(crate) fn check_result(result: &[u8]) -> Result<()> {
    if result.len() <= limits::FACT_RESULT_BYTES {
        return Ok(());
    }
    let most = limits::FACT_RESULT_BYTES;
    let remedy = format!("use at most {most} bytes, or keep it elsewhere and record where");
    Err(Error::invalid("fact result", format!("{} bytes", result.len()), remedy))
}

/// Names one claim.
#[derive(Clone, Copy)]
pub(crate) struct ClaimId {
    pub(crate) key: Fingerprint,
    pub(crate) token: u64,
}

#[cfg(all(test, not(loom)))]
mod tests {
    use super::*;

    const NOW: Time = Time::from_millis(10);
    const UNTIL: Time = Time::from_millis(30);

    #[test]
    fn a_token_outlasts_its_lock_until_a_takeover() {
        let first = Pending::after(None, 1, UNTIL);
        assert!(first.is_locked(NOW) && !first.is_locked(UNTIL));
        assert!(first.is_owned_by(1) && !first.in_doubt);
        let second = Pending::after(Some(first), 2, Time::from_millis(60));
        assert!(second.is_owned_by(2) && !second.is_owned_by(1) && second.in_doubt);
    }

    #[test]
    fn a_release_keeps_the_doubt_about_an_earlier_attempt() {
        let first = Pending::after(None, 1, UNTIL);
        assert_eq!(first.changed(&ClaimChange::Release, NOW), None);
        let second = Pending::after(first.changed(&ClaimChange::Abandon, NOW), 2, UNTIL);
        let left = Pending { token: 2, until: NOW, owned: false, in_doubt: true };
        assert_eq!(second.changed(&ClaimChange::Release, NOW), Some(left));
        assert_eq!(second.changed(&ClaimChange::Complete(Bytes::new()), NOW), None);
    }
}
