//! An operator's tools for single groups.

use crate::error::Result;
use crate::store::local::LocalQueue;
use crate::types::head_version::HeadVersion;
use crate::types::id::MessageId;

impl LocalQueue {
    pub(crate) async fn set_paused(&self, is_paused: bool) -> Result<()> {
        self.engine.check_alive()?;
        if is_paused {
            self.engine.pause()
        } else {
            self.engine.resume()
        }
        self.confirm(Ok(())).await
    }

    pub(crate) async fn pause_group(&self, group: &str) -> Result<()> {
        self.confirm(self.engine.pause_group(group)).await
    }

    pub(crate) async fn resume_group(
        &self,
        group: &str,
        only: Option<HeadVersion>,
    ) -> Result<bool> {
        self.confirm(self.engine.resume_group(group, only)).await
    }

    pub(crate) async fn revoke_leases(
        &self,
        group: &str,
        only: Option<HeadVersion>,
    ) -> Result<u64> {
        self.confirm(self.engine.revoke_leases(group, only)).await
    }

    pub(crate) async fn retry_now(&self, group: &str) -> Result<bool> {
        self.confirm(self.engine.retry_now(group)).await
    }

    pub(crate) async fn dead_letter_head(
        &self,
        group: &str,
        only: Option<HeadVersion>,
    ) -> Result<MessageId> {
        self.confirm(self.engine.dead_letter_head(group, only)).await
    }

    pub(crate) async fn purge_head(
        &self,
        group: &str,
        only: Option<HeadVersion>,
    ) -> Result<MessageId> {
        self.confirm(self.engine.purge_head(group, only)).await
    }
}
