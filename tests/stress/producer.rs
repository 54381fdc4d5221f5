//! A thread that sends: fresh keys, its own retries, and keys that other threads race for.

use std::sync::atomic::Ordering::Relaxed;

use fastrand::Rng;
use laneq::blocking::wait;
use laneq::{Error, Message, Result, Sent};

use crate::cancel::or_cancel;
use crate::history::{Call, History, Lane, Outcome, Send};
use crate::payload::Token;
use crate::round::Round;
use crate::target::Outgoing;

/// Consecutive draws that get the same contested key.
const RIVALS: u64 = 3;

#[derive(Clone, Copy)]
struct Draft {
    lane: Lane,
    key: Option<u64>,
    token: Token,
}

struct Producer<'a> {
    round: &'a Round,
    rng: Rng,
    last_token: Token,
    last_key: Option<u64>,
    accepted: u64,
    history: History,
}

pub fn produce(round: &Round, number: u64, rng: Rng) -> History {
    // Tokens, and the keys made from them, lie above the contested keys and apart from each other.
    let last_token = (number + 1) << 40;
    let history = History::default();
    let mut producer = Producer { round, rng, last_token, last_key: None, accepted: 0, history };
    let quota = round.plan.messages.div_ceil(round.plan.threads);
    while producer.accepted < quota {
        producer.step();
        if !round.plan.spread_over.is_zero() {
            let due = round.plan.spread_over.mul_f64(producer.accepted as f64 / quota as f64);
            std::thread::sleep(due.saturating_sub(round.stamper.now().time));
        }
    }
    producer.history
}

impl Producer<'_> {
    fn step(&mut self) {
        let Round { targets, stamper, plan, .. } = self.round;
        let draft = self.draft();
        let (target, outgoing) = (&targets[draft.lane.queue], self.outgoing(draft));
        let (call, result) = match (self.rng.u8(..10), target.as_queue()) {
            (0, Some(queue)) => {
                let mut drafts = vec![draft];
                drafts.extend((0..self.rng.u8(..24)).map(|_| self.draft()));
                drafts.retain(|other| other.lane.queue == draft.lane.queue);
                let rest = drafts[1..].iter().map(|&draft| self.outgoing(draft));
                let batch: Vec<_> = [outgoing].into_iter().chain(rest).map(Message::from).collect();
                let (call, results) = stamper.call(|| wait(queue.send_batch(batch)).unwrap());
                assert_eq!(results.len(), drafts.len());
                for (draft, result) in drafts.into_iter().zip(results) {
                    self.record(draft, call, Some(result.map_err(Error::from)));
                }
                return;
            }
            (0..3, _) => stamper.call(|| Some(target.send(outgoing))),
            (3..6, _) if plan.impatient => {
                stamper.call(|| or_cancel(&mut self.rng, target.send_wait(outgoing)))
            }
            _ => stamper.call(|| Some(Ok(wait(target.send_wait(outgoing)).unwrap()))),
        };
        self.record(draft, call, result);
    }

    fn draft(&mut self) -> Draft {
        self.last_token += 1;
        let token = self.last_token;
        let key = match self.rng.u8(..10) {
            0 => None,
            // Whether the last send was accepted, refused or cancelled.
            1 => self.last_key,
            2..6 => Some(self.round.contested_draws.fetch_add(1, Relaxed) / RIVALS),
            _ => Some(token),
        };
        self.last_key = key;
        let mut place = Rng::with_seed(key.unwrap_or(token));
        let plan = self.round.plan;
        let lane = Lane { queue: place.usize(..plan.queues()), group: place.u32(..plan.groups) };
        Draft { lane, key, token }
    }

    fn outgoing(&self, draft: Draft) -> Outgoing {
        Outgoing {
            group: draft.lane.group.to_string(),
            id: draft.key.map(|key| key.to_string()),
            payload: self.round.alive.payload(draft.token, self.round.plan.body_bytes),
        }
    }

    fn record(
        &mut self,
        Draft { lane, key, token }: Draft,
        call: Call,
        sent: Option<Result<Sent>>,
    ) {
        let outcome = match sent {
            Some(Ok(sent)) if sent.is_duplicate() => Outcome::Duplicate(sent.sequence()),
            Some(Ok(sent)) => {
                self.accepted += 1;
                Outcome::Original(sent.sequence())
            }
            Some(Err(Error::Full { .. })) => Outcome::Full,
            Some(Err(error)) => panic!("a send failed: {error}"),
            None if self.round.plan.on_disk.is_some() => Outcome::Abandoned,
            None => Outcome::Cancelled,
        };
        self.history.sends.push(Send { call, lane, key, token, outcome });
    }
}
