//! SQS's minute of waiting after a purge or a deletion, for a strict server.
//!
//! Each is a claim that is left to expire, so it follows the broker's clock and outlasts a restart.

use std::time::Duration;

use laneq::{Claim, ClaimOutcome};

use super::{Code, Result, Service};

const LENGTH: Duration = Duration::from_secs(60);

#[derive(Clone, Copy, Debug)]
pub(super) enum Cooldown {
    Purge,
    Deletion,
}

impl Service {
    /// Starts a cooldown, or fails if that cooldown is running already.
    pub(super) async fn start_cooldown(&self, cooldown: Cooldown, queue: &str) -> Result<()> {
        self.claim_cooldown(cooldown, queue, LENGTH).await.map(drop)
    }

    pub(super) async fn check_cooldown(&self, cooldown: Cooldown, queue: &str) -> Result<()> {
        match self.claim_cooldown(cooldown, queue, Duration::ZERO).await? {
            Some(claim) => match claim.release().await {
                // A check at the same moment has taken the claim over.
                Err(laneq::Error::ClaimLost { .. }) => Ok(()),
                released => Ok(released?),
            },
            None => Ok(()),
        }
    }

    async fn claim_cooldown(
        &self,
        cooldown: Cooldown,
        queue: &str,
        length: Duration,
    ) -> Result<Option<Claim>> {
        if !self.settings.strict {
            return Ok(None);
        }
        let claimed = match self.recent.claim(format!("{cooldown:?} {queue}"), length).await {
            // A purge or a deletion is how a full disk gets its room back.
            Err(laneq::Error::Full { limit: laneq::Limit::Disk, .. }) => return Ok(None),
            claimed => claimed?,
        };
        match (claimed, cooldown) {
            (ClaimOutcome::Claimed(claim), _) => Ok(Some(claim)),
            (_, Cooldown::Purge) => Err(Code::PurgeQueueInProgress.fault(format!(
                "Only one PurgeQueue operation on {queue} is allowed every 60 seconds."
            ))),
            (_, Cooldown::Deletion) => Err(Code::QueueDeletedRecently.fault(
                "You must wait 60 seconds after deleting a queue before you can create another \
                 with the same name.",
            )),
        }
    }
}
