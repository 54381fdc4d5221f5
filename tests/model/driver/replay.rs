//! Replays, on both sides.

use std::task::Poll;

use laneq::{Error, Queue, Replay, ReplayQuery, Replayed, Result};

use super::op::Range;
use super::translate::{Ids, ORIGIN, letter, refusal, time};
use super::{Checked, Driver, at_once, poll_eagerly};
use crate::reference::{Kept, Query, QueueNo, Time};

/// A replay that has begun and has not been read, with all that it covers.
pub(super) struct Unread(QueueNo, Replay, Vec<Kept>);

impl Range {
    pub fn at(&self, now: Time) -> Query {
        let (since, until) = (self.since.map(|ago| now - ago), self.until.map(|ago| now - ago));
        Query { group: self.group.clone(), since, until, after: self.after }
    }
}

fn translate(Query { group, since, until, after }: &Query) -> ReplayQuery {
    let system = |time: &Time| ORIGIN.get() + *time;
    let mut query = group.iter().fold(ReplayQuery::new().after(*after), ReplayQuery::group);
    query = since.iter().map(system).fold(query, ReplayQuery::since);
    until.iter().map(system).fold(query, ReplayQuery::until)
}

async fn read(mut replay: Replay) -> (Vec<Replayed>, Result<()>) {
    let mut found = Vec::new();
    while let Some(next) = replay.next().await {
        match next {
            Ok(message) => found.push(message),
            Err(error) => {
                assert!(replay.next().await.is_none(), "a replay goes on after an error");
                return (found, Err(error));
            }
        }
    }
    (found, Ok(()))
}

pub async fn replay(queue: Queue, query: Query) -> Result<Vec<Replayed>> {
    let (found, end) = read(queue.replay(translate(&query)).await?).await;
    end.map(|()| found)
}

pub fn kept(found: &[Replayed], ids: &Ids) -> Vec<Kept> {
    let kept = |one: &Replayed| Kept {
        id: ids.get(one.id()),
        sequence: one.sequence(),
        letter: letter(one.body(), one.group(), one.dedup_id(), one.tenant(), one.attributes()),
        sent_at: time(one.sent_at()),
        acked_at: time(one.acked_at()),
    };
    found.iter().map(kept).collect()
}

impl Driver {
    /// With `again`, a second one begins, to be read later.
    pub(super) fn replay(&mut self, number: QueueNo, range: &Range, again: bool) -> Checked {
        let (queue, query) = (self.queues[number].clone(), range.at(self.now()));
        let real = at_once(replay(queue.clone(), query.clone()));
        let real = real.map(|found| kept(&found, &self.ids)).map_err(refusal);
        if let Ok(found) = &real {
            self.reached.note_replay(&query, found, self.models[0].stats(number));
            let unread = again.then(|| at_once(queue.replay(translate(&query))).unwrap());
            self.unread.extend(unread.map(|replay| Unread(number, replay, found.clone())));
        }
        self.check(real, |model| model.replay(number, &query))
    }

    /// It may still give a message that has left, but must own up to each that it does not give.
    pub(super) fn finish_replay(&mut self) {
        let Some(Unread(queue, replay, covered)) = self.unread.pop() else { return };
        let (found, end) = at_once(read(replay));
        let found = kept(&found, &self.ids);
        assert!(covered.iter().filter(|one| found.contains(one)).eq(&found), "replayed {found:?}");
        let missed = match end {
            Ok(()) => Ok(0),
            Err(Error::HistoryLost { missed, .. }) => Ok(missed),
            Err(other) => Err(refusal(other)),
        };
        self.reached.note("history lost", missed.as_ref().is_ok_and(|&missed| missed > 0));
        self.reached.note("replay read later", !found.is_empty());
        self.compare(&missed.map(|missed| (missed, Vec::new())), |model| {
            let mut skipped = model.still_kept(queue, &covered)?;
            skipped.retain(|one| !found.contains(one));
            Ok(((covered.len() - found.len()) as u64, skipped))
        });
    }

    /// It is cancelled if it must wait for room.
    pub(super) fn replay_into(&mut self, from: QueueNo, range: &Range, to: QueueNo) -> Checked {
        let query = range.at(self.now());
        let call = self.queues[from].replay_into(translate(&query), &self.queues[to]);
        let polled = poll_eagerly(call);
        let real = match polled {
            Poll::Ready(sent) => sent.map(Some).map_err(refusal),
            Poll::Pending => Ok(None),
        };
        self.learn_new_ids();
        self.reached.note("replay into a queue", matches!(real, Ok(Some(1..))));
        self.reached.note("replay into a full queue", real == Ok(None));
        self.check(real, |model| model.replay_into(from, &query, to))
    }
}
