//! Looking at a queue.

use crate::error::Result;
use crate::rules::reserve::Reserve;
use crate::rules::snapshot::QueueSnapshot;
use crate::store::AnyMessage;
use crate::store::local::{LocalMessage, LocalQueue};
use crate::types::group::{GroupInfo, GroupPage, GroupQuery, MessageState};
use crate::types::query::PeekQuery;
use crate::types::stats::{MessageCounts, Stats, Totals};

impl LocalQueue {
    pub(crate) async fn counts(&self) -> Result<MessageCounts> {
        self.engine.check_not_deleted()?;
        Ok(self.engine.counts())
    }

    pub(crate) async fn stats(&self) -> Result<Stats> {
        self.engine.check_not_deleted()?;
        Ok(self.engine.stats().await)
    }

    pub(crate) async fn snapshot(&self) -> Result<QueueSnapshot> {
        self.engine.check_not_deleted()?;
        Ok(self.engine.snapshot().await)
    }

    pub(crate) async fn totals(&self) -> Result<Totals> {
        self.engine.check_not_deleted()?;
        Ok(self.engine.totals())
    }

    pub(crate) async fn group(&self, name: &str) -> Result<Option<GroupInfo>> {
        self.engine.check_not_deleted()?;
        self.engine.group(name)
    }

    pub(crate) async fn groups(&self, query: GroupQuery) -> Result<GroupPage> {
        self.engine.check_not_deleted()?;
        self.engine.groups(&query).await
    }

    pub(crate) async fn peek(
        &self,
        query: PeekQuery,
        reserve: Reserve,
    ) -> Result<Vec<(AnyMessage, MessageState)>> {
        self.engine.check_not_deleted()?;
        let (mut page, mut after) = (Vec::new(), query.after);
        loop {
            let wanted = query.limit - page.len();
            let found = self.engine.peek(query.group.as_deref(), after, wanted).await?;
            let found = found.take_while(|(view, _)| reserve.grants(view.stored().weight));
            let mut found =
                Vec::from_iter(found.map(|(view, state)| (LocalMessage::new(view.into()), state)));
            if let Some(store) = self.disk().filter(|_| query.needs_bodies) {
                // The error is ignored, so that a stopped store can still show what is in memory.
                _ = store.journal.committed().await;
                store.fetch_bodies(found.iter_mut().map(|(message, _)| message).collect()).await?;
            }
            let is_last = found.len() < wanted;
            after = found.last().map_or(after, |(last, _)| last.sequence());
            // Later messages make up for those that have left meanwhile, since a short page is the last.
            let whole =
                found.into_iter().filter(|(one, _)| !(query.needs_bodies && one.lacks_body()));
            page.extend(whole.map(|(message, state)| (message.into(), state)));
            if is_last || page.len() == query.limit {
                return Ok(page);
            }
        }
    }
}
