//! Finding and cancelling one message.

use crate::engine::Search;
use crate::error::Result;
use crate::store::AnyMessage;
use crate::store::local::{LocalMessage, LocalQueue};
use crate::types::content::Content;
use crate::types::id::MessageId;
use crate::types::status::{MessageInfo, MessageQuery};

impl LocalQueue {
    pub(crate) async fn original_of(
        &self,
        group: Option<&str>,
        dedup_id: &str,
    ) -> Result<Option<MessageId>> {
        self.engine.check_not_deleted()?;
        Ok(self.engine.original_of(group, dedup_id))
    }

    /// The message may lack its body.
    pub(crate) async fn find(
        &self,
        query: &MessageQuery,
    ) -> Result<Option<(AnyMessage, MessageInfo)>> {
        self.engine.check_not_deleted()?;
        let matches = |content: &Content| query.wanted.matches(content);
        let search = query.wanted.id().map_or(Search::Matching(&matches), Search::Id);
        let found = self.engine.find(query.group.as_deref(), &search).await?;
        Ok(found.map(|(view, info)| (LocalMessage::new(view.into()).into(), info)))
    }

    pub(crate) async fn history_has(&self, id: MessageId, group: Option<&str>) -> Result<bool> {
        Ok(self.engine.history_has(id, group))
    }

    pub(crate) async fn cancel(&self, query: &MessageQuery) -> Result<bool> {
        let matches = |content: &Content| query.wanted.matches(content);
        let search = query.wanted.id().map_or(Search::Matching(&matches), Search::Id);
        self.confirm(self.engine.cancel(query.group.as_deref(), &search).await).await
    }
}
