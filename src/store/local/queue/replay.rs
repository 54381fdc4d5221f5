//! Reading a queue's acked messages.

use std::ops::Range;
use std::sync::Arc;

use futures_lite::future;

use crate::engine::{Acked, Cursor, Engine};
use crate::error::{Error, Result};
use crate::store::local::LocalQueue;
use crate::sys::time::Time;
use crate::types::content::Content;
use crate::types::replayed::Replayed;

/// The position of one replay in the history.
pub(crate) struct LocalCursor {
    engine: Arc<Engine<Content>>,
    cursor: Cursor,
}

impl LocalQueue {
    /// Begins a replay of what was acked in `times`, with a sequence number above `after`.
    pub(crate) async fn cursor(
        &self,
        group: Option<&str>,
        times: Range<Time>,
        after: u64,
    ) -> Result<LocalCursor> {
        let mut cursor = self.engine.cursor(group, times, after)?;
        // The range is counted now, so that messages that leave before the first read count as
        // lost.
        while self.engine.count_replay_range(&mut cursor) {
            future::yield_now().await;
        }
        Ok(LocalCursor { engine: self.engine.clone(), cursor })
    }
}

impl LocalCursor {
    /// Messages that were in the range when the replay began, and that have not been read.
    pub(crate) fn unread(&self) -> u64 {
        self.cursor.expected
    }

    /// The page is empty only at the end.
    pub(crate) async fn next_page(&mut self) -> Result<Vec<Replayed>> {
        let Self { engine, cursor } = self;
        loop {
            // A long replay must not keep its thread from live traffic.
            future::yield_now().await;
            engine.check_readable()?;
            let Some(page) = engine.next_page(cursor) else { return Ok(Vec::new()) };
            let page = match engine.recorder() {
                Some(recorder) => recorder.read_acked(engine, page).await?,
                None => page
                    .into_iter()
                    .map(|(sequence, acked)| in_memory(engine, sequence, acked))
                    .collect::<Result<_>>()?,
            };
            cursor.expected = cursor.expected.saturating_sub(page.len() as u64);
            if !page.is_empty() {
                return Ok(page);
            }
        }
    }
}

fn in_memory(engine: &Engine<Content>, sequence: u64, acked: Acked<Content>) -> Result<Replayed> {
    let kept =
        acked.kept.ok_or_else(|| Error::impossible("a history in memory lacks a message"))?;
    let timeline = engine.timeline();
    Ok(Replayed {
        id: engine.id_of(sequence, &kept.node.payload),
        sequence,
        sent_at: timeline.to_wall(kept.node.sent_at),
        acked_at: timeline.to_wall(acked.summary.acked_at),
        group: kept.group.clone(),
        content: kept.node.payload.clone(),
    })
}
