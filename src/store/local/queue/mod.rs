//! One queue in this process. Each file here is one family of its calls.

mod bulk;
mod inspect;
mod receive;
mod repair;
mod replay;
mod send;
mod settle;
mod single;
mod tenants;

use std::sync::Arc;

pub(crate) use self::receive::LocalReceiver;
pub(crate) use self::replay::LocalCursor;
use super::Registry;
use super::disk::{self, DiskStore};
use crate::engine::Engine;
use crate::error::{Error, Result};
use crate::kinds::QueueKind;
use crate::rules::events::log_changes;
use crate::sys::timeline::Timeline;
use crate::types::config::QueueConfig;
use crate::types::content::Content;

#[derive(Clone)]
pub(crate) struct LocalQueue {
    pub(super) engine: Arc<Engine<Content>>,
    pub(super) registry: Arc<Registry>,
}

impl LocalQueue {
    pub(crate) fn name(&self) -> &str {
        self.engine.name()
    }

    pub(crate) fn kind(&self) -> QueueKind {
        self.engine.kind()
    }

    pub(crate) fn timeline(&self) -> &Timeline {
        self.engine.timeline()
    }

    /// `None` in memory.
    #[inline]
    fn disk(&self) -> Option<&Arc<DiskStore>> {
        disk::store_of(&self.engine)
    }

    /// Gives the result of a call once all that the call did, or saw, is stored.
    #[inline]
    fn confirm<T>(&self, result: Result<T>) -> impl Future<Output = Result<T>> + use<'_, T> {
        disk::confirm(self.disk(), result)
    }

    pub(crate) async fn config(&self) -> Result<QueueConfig> {
        self.engine.check_not_deleted()?;
        Ok(self.engine.config().read_back())
    }

    pub(crate) async fn update_config<E: From<Error>>(
        &self,
        mut change: impl FnMut(QueueConfig) -> Result<QueueConfig, E>,
    ) -> Result<(), E> {
        loop {
            self.engine.check_alive()?;
            let old = self.config().await?;
            let new = old.checked_change(self.name(), change(old.clone())?)?;
            if self.replace_config(old, new).await? {
                return Ok(());
            }
        }
    }

    /// Returns false, and changes nothing, if `old` is no longer the queue's config.
    async fn replace_config(&self, old: QueueConfig, new: QueueConfig) -> Result<bool> {
        if old.affects_dead_letter_queue(&new) {
            self.registry.check_dead_letter_queue(self.name(), &new)?;
        }
        let replace = self.run_bulk(move |engine, pacer| {
            let changes = old.changes(&new);
            let is_replaced = engine.replace_config(&old, new, pacer);
            if is_replaced {
                log_changes(engine.name(), &changes);
            }
            Ok(is_replaced)
        });
        replace.await
    }

    pub(crate) fn close(&self) -> Result<()> {
        self.engine.check_alive()?;
        self.engine.close();
        Ok(())
    }

    pub(crate) async fn drained(&self) -> Result<()> {
        self.confirm(self.engine.drained().await).await
    }

    pub(crate) async fn is_drained(&self) -> Result<bool> {
        if self.engine.is_drained() {
            return self.confirm(Ok(true)).await;
        }
        self.engine.check_alive().map(|()| false)
    }
}
