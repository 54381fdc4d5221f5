//! The stand-in for a replay.

use laneq::{ReplayQuery, Replayed, Result};

use super::Queue;
use crate::harness::Call;
use crate::harness::runs::Step;

/// It has state of its own, so it is one step for as long as it lives.
pub struct Replay {
    stream: laneq::Replay,
    _step: Step,
}

impl Replay {
    pub fn next(&mut self) -> Call<'_, Option<Result<Replayed>>> {
        Box::pin(self.stream.next())
    }

    /// All that is left, and how it ended.
    pub fn rest(mut self) -> Call<'static, (Vec<Replayed>, Result<()>)> {
        Box::pin(async move {
            let mut messages = Vec::new();
            let end = loop {
                match self.next().await {
                    Some(Ok(message)) => messages.push(message),
                    Some(Err(error)) => break Err(error),
                    None => break Ok(()),
                }
            };
            assert!(self.next().await.is_none(), "the replay went on after its end");
            (messages, end)
        })
    }
}

impl Queue {
    pub fn replay(&self, query: ReplayQuery) -> Call<'_, Result<Replay>> {
        Box::pin(async move {
            let (step, queue) = self.step();
            Ok(Replay { stream: queue.replay(query).await?, _step: step })
        })
    }

    pub fn replay_into<'a>(&'a self, query: ReplayQuery, to: &'a Queue) -> Call<'a, Result<u64>> {
        Box::pin(async move {
            let (_step, queue) = self.step();
            queue.replay_into(query, &to.current().0).await
        })
    }

    /// The bodies of a whole replay, with spaces between them.
    pub fn replayed(&self, query: ReplayQuery) -> Call<'_, Result<String>> {
        Box::pin(async move {
            let (messages, end) = self.replay(query).await?.rest().await;
            let bodies = messages.iter().map(|message| str::from_utf8(message.body()).unwrap());
            end.map(|()| Vec::from_iter(bodies).join(" "))
        })
    }

    pub fn history(&self) -> Call<'_, Result<String>> {
        self.replayed(ReplayQuery::new())
    }
}
