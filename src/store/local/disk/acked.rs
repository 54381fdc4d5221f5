//! Reads a page of a queue's history back from disk.

use super::QueueRecorder;
use crate::codec;
use crate::engine::{Acked, Engine};
use crate::error::{Error, Result};
use crate::journal::Kind;
use crate::types::content::Content;
use crate::types::replayed::Replayed;

impl QueueRecorder {
    /// Reads the messages of `page`, and leaves out those that have left the history meanwhile.
    pub(crate) async fn read_acked(
        &self,
        engine: &Engine<Content>,
        page: Vec<(u64, Acked<Content>)>,
    ) -> Result<Vec<Replayed>> {
        let journal = &self.store.journal;
        let record_keys = page.iter().map(|&(sequence, _)| Kind::Acked.of(self.number, sequence));
        let values = journal.read(record_keys.collect()).await?;
        let (mut messages, timeline) = (Vec::new(), engine.timeline());
        for ((sequence, Acked { summary, .. }), value) in page.into_iter().zip(values) {
            let Some(value) = value? else { continue };
            let unreadable = || Error::system("read the history", codec::UNREADABLE);
            let (header, content) = codec::get_acked(&value, sequence).ok_or_else(unreadable)?;
            messages.push(Replayed {
                id: engine.id_of(sequence, &content),
                sequence,
                sent_at: timeline.to_wall(header.sent_at),
                acked_at: timeline.to_wall(summary.acked_at),
                group: header.group.into(),
                content,
            });
        }
        let on_disk = messages.iter().filter_map(|message| message.content.body_on_disk());
        let bodies = journal.read(on_disk.map(|body| body.record_key()).collect()).await?;
        let mut bodies = bodies.into_iter().collect::<Result<Vec<_>>>()?.into_iter();
        messages.retain_mut(|Replayed { content, .. }| {
            if content.body_on_disk().is_some() {
                let Some(body) = bodies.next().flatten() else { return false };
                content.take_body_back(body);
            }
            true
        });
        Ok(messages)
    }
}
