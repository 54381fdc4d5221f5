//! A caller's handle to a queue, which can be tied to one version of the queue's settings.

use std::ops::Deref;
use std::sync::Arc;

use super::{PgQueue, Version};
use crate::error::{Error, Result};
use crate::store::AnyQueue;
use crate::types::config::QueueConfig;

#[derive(Clone)]
pub(crate) struct PgHandle {
    queue: Arc<PgQueue>,
    pub(super) assumed: Assumed,
}

/// The version of the settings that a caller has gone by, if it has gone by any.
#[derive(Clone, Copy, Default)]
pub(super) struct Assumed(Option<i64>);

impl Assumed {
    pub(super) fn check(self, latest: &Version) -> Result<()> {
        let holds = self.0.is_none_or(|assumed| assumed == latest.number);
        if holds { Ok(()) } else { Err(Error::ConfigChanged) }
    }
}

impl PgHandle {
    pub(crate) fn assume_config(&self) -> Result<(AnyQueue, QueueConfig)> {
        self.check_not_deleted()?;
        let version = self.version();
        let handle = Self { queue: self.queue.clone(), assumed: Assumed(Some(version.number)) };
        Ok((handle.into(), version.config.clone().read_back()))
    }
}

impl From<Arc<PgQueue>> for AnyQueue {
    fn from(queue: Arc<PgQueue>) -> Self {
        PgHandle { queue, assumed: Assumed::default() }.into()
    }
}

impl Deref for PgHandle {
    type Target = Arc<PgQueue>;

    fn deref(&self) -> &Arc<PgQueue> {
        &self.queue
    }
}
