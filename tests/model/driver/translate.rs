//! Between the library's types and the model's.

use std::cell::Cell;
use std::collections::BTreeMap;
use std::time::SystemTime;

use laneq::{
    AttributeValue, Delivery, Envelope, Error, GroupInfo, Message, MessageId, MessageState, Nack,
    Peeked, ReceiveOptions, Redrive, SendError, Sent,
};

use super::from_end;
use crate::reference::{
    Accepted, Answer, Batch, GroupState, HeadState, Id, Letter, NEVER, Origin, QueueNo, Refusal,
    Request, Seen, Ticket, Time,
};

thread_local! {
    /// What the wall clock would show at the model's time zero. Each step of that clock moves it.
    pub static ORIGIN: Cell<SystemTime> = const { Cell::new(SystemTime::UNIX_EPOCH) };
}

pub fn time(time: SystemTime) -> Time {
    time.duration_since(ORIGIN.get()).unwrap()
}

/// `time`, so many days later or earlier.
pub fn stepped(time: SystemTime, days: i16) -> SystemTime {
    let step = Time::from_hours(24) * days.unsigned_abs().into();
    if days < 0 { time - step } else { time + step }
}

pub fn deadline(delivery: &Delivery) -> Time {
    delivery.deadline().map_or(NEVER, time)
}

pub fn message(letter: &Letter) -> Message {
    let mut message = Message::new(letter.body.clone());
    message = letter.group.iter().fold(message, Message::group);
    message = letter.dedup_id.iter().fold(message, Message::dedup_id);
    message = letter.delay.into_iter().fold(message, Message::delay);
    message = letter.tenant.iter().fold(message, Message::tenant);
    message = letter
        .enqueue_at
        .map(|time| ORIGIN.get() + time)
        .into_iter()
        .fold(message, Message::enqueue_at);
    message = letter.expires_after.into_iter().fold(message, Message::expires_after);
    message = if letter.supersedes { message.supersede() } else { message };
    letter.attributes.iter().fold(message, |message, (name, value)| message.attribute(name, value))
}

pub fn options(request: Request) -> ReceiveOptions {
    let mut options = ReceiveOptions::new();
    options = request.visibility.into_iter().fold(options, ReceiveOptions::visibility_timeout);
    options = request.wait.into_iter().fold(options, ReceiveOptions::wait);
    match (request.one_group, request.leading_run) {
        (true, _) => options.one_group(),
        (false, true) => options.leading_run(),
        (false, false) => options,
    }
}

pub fn nack(delay: Time, counted: bool, reason: &Option<String>) -> Nack {
    let nack = reason.iter().fold(Nack::new().after(delay), Nack::reason);
    if counted { nack } else { nack.uncounted() }
}

/// With a delay and no charge, which must both mean nothing.
pub fn rejection(reason: &Option<String>) -> Nack {
    nack(Time::from_secs(1), false, reason).permanent()
}

pub fn letter<'a>(
    body: &[u8],
    group: &str,
    dedup_id: Option<&str>,
    tenant: Option<&str>,
    attributes: impl Iterator<Item = (&'a str, &'a AttributeValue)>,
) -> Letter {
    Letter {
        body: body.to_vec(),
        group: Some(group.to_owned()).filter(|group| !group.is_empty()),
        dedup_id: dedup_id.map(str::to_owned),
        tenant: tenant.map(str::to_owned),
        attributes: attributes.map(|(k, v)| (k.into(), v.as_text().unwrap().into())).collect(),
        ..Letter::default()
    }
}

pub fn redrive(group: Option<&str>, to: Option<&str>, limit: u64) -> Redrive {
    to.into_iter()
        .fold(group.into_iter().fold(Redrive::all(), Redrive::group).limit(limit), Redrive::to)
}

pub fn refusal(error: Error) -> Refusal {
    assert!(!error.to_string().is_empty());
    match error {
        Error::Invalid { field, .. } => Refusal::Invalid(field),
        Error::Full { limit, max, .. } => Refusal::Full(limit, max),
        Error::LeaseLost { cause, late_by, receive_count, .. } => {
            Refusal::LeaseLost { cause, late_by, receive_count }
        }
        Error::QueueNotFound { .. } => Refusal::QueueNotFound,
        Error::GroupNotFound { .. } => Refusal::GroupNotFound,
        Error::WrongKind { .. } => Refusal::WrongKind,
        Error::DeadLetterRefused { reason, .. } => Refusal::DeadLetterRefused(reason),
        Error::RedriveIncomplete { moved, remaining, cause, .. } => {
            Refusal::RedriveIncomplete { moved, remaining, cause: refusal(*cause).into() }
        }
        Error::ClaimLost { completed, .. } => Refusal::ClaimLost { completed },
        Error::FactStoreNotFound { .. } => Refusal::FactStoreNotFound,
        Error::FactStoreDeleted => Refusal::FactStoreDeleted,
        Error::ReplayIncomplete { sent, last_sequence, cause, .. } => {
            Refusal::ReplayIncomplete { sent, last_sequence, cause: refusal(*cause).into() }
        }
        Error::InFlight { .. } => Refusal::InFlight,
        Error::QueueClosed => Refusal::QueueClosed,
        Error::Drained => Refusal::Drained,
        Error::QueueDeleted => Refusal::QueueDeleted,
        Error::BrokerClosed => Refusal::BrokerClosed,
        other => panic!("the model has no such error: {other}"),
    }
}

/// `last_error` is read when it is asked for, and by then a lease of no length has replaced it.
pub fn without_instant_expiry(
    mut answer: Answer<Option<Batch>>,
    now: Time,
) -> Answer<Option<Batch>> {
    for (seen, deadline) in answer.iter_mut().flatten().flatten() {
        seen.last_error.take_if(|_| *deadline <= now);
    }
    answer
}

/// Stands for an ID that no answer has shown yet.
const UNTOLD: Id = (QueueNo::MAX, 0);

/// Which message each real ID names. It also checks that IDs and messages pair off one to one.
#[derive(Default)]
pub struct Ids {
    of_real: BTreeMap<MessageId, Id>,
    of_model: BTreeMap<Id, MessageId>,
    /// In the order in which they were learnt.
    known: Vec<Id>,
    tickets: Vec<Ticket>,
}

impl Ids {
    pub fn learn_token(&mut self, ticket: &Ticket) {
        let last = self.tickets.last().map_or(0, |last| last.token);
        assert!(ticket.token > last, "the store gave token {} after {last}", ticket.token);
        self.tickets.push(ticket.clone());
    }

    pub fn recent_tokens(&self, store: &str, key: &str) -> impl Iterator<Item = u64> {
        let of_key = self.tickets.iter().rev().filter(move |t| t.store == store && t.key == key);
        of_key.take(2).map(|ticket| ticket.token)
    }

    pub fn learn(&mut self, real: MessageId, id: Id) {
        self.known.extend((!self.knows(real)).then_some(id));
        assert_eq!(*self.of_real.entry(real).or_insert(id), id, "two messages share {real}");
        assert_eq!(*self.of_model.entry(id).or_insert(real), real, "{id:?} has two IDs");
    }

    pub fn knows(&self, real: MessageId) -> bool {
        self.of_real.contains_key(&real)
    }

    pub fn recent(&self, back: usize) -> Option<Id> {
        Some(self.known[from_end(&self.known, back)?])
    }

    pub fn real(&self, id: Id) -> Option<MessageId> {
        self.of_model.get(&id).copied()
    }

    pub fn get(&self, real: MessageId) -> Id {
        *self.of_real.get(&real).unwrap_or(&UNTOLD)
    }

    /// What [`get`](Self::get) gives for the message that the model calls `id`.
    pub fn as_told(&self, id: Id) -> Id {
        if self.of_model.contains_key(&id) { id } else { UNTOLD }
    }

    pub fn sent(
        &mut self,
        queue: QueueNo,
        letter: &Letter,
        result: Result<Sent, SendError<Message>>,
    ) -> Answer<Accepted> {
        let sent = result.map_err(|refused| {
            let (error, back) = refused.into_parts();
            assert_eq!(
                (&back.body()[..], back.get_group(), back.get_dedup_id(), back.get_delay()),
                (
                    &letter.body[..],
                    letter.group.as_deref(),
                    letter.dedup_id.as_deref(),
                    letter.delay
                ),
                "a refused message must come back unchanged"
            );
            assert_eq!(back.get_tenant(), letter.tenant.as_deref());
            refusal(error)
        })?;
        let id = (queue, sent.sequence());
        self.learn(sent.id(), id);
        Ok(Accepted { id, duplicate: sent.is_duplicate() })
    }

    pub fn seen(&self, envelope: &Envelope) -> Seen {
        let attributes = envelope.attributes();
        Seen {
            id: self.get(envelope.id()),
            sequence: envelope.sequence(),
            letter: letter(
                envelope.body(),
                envelope.group(),
                envelope.dedup_id(),
                envelope.tenant(),
                attributes,
            ),
            receive_count: envelope.receive_count(),
            attempts: envelope.attempts(),
            sent_at: time(envelope.sent_at()),
            first_received_at: envelope.first_received_at().map(time),
            last_error: envelope.last_error(),
            origin: envelope.dead_letter().map(|dead| Origin {
                source: dead.source.clone(),
                receive_count: dead.receive_count,
                reason: dead.reason.clone(),
                sent_at: time(dead.sent_at),
                moved_at: time(dead.moved_at),
            }),
        }
    }

    pub fn peeked(&self, found: &[Peeked]) -> Vec<(Seen, MessageState)> {
        found.iter().map(|peeked| (self.seen(peeked), peeked.state())).collect()
    }

    pub fn group(&self, info: GroupInfo) -> GroupState {
        GroupState {
            name: info.name,
            depth: info.depth,
            in_flight: info.in_flight,
            blocked: info.blocked,
            paused: info.paused,
            head: info.head.map(|head| HeadState {
                id: self.get(head.id),
                tenant: head.tenant,
                age: head.age,
                receive_count: head.receive_count,
                attempts: head.attempts,
                last_error: head.last_error,
                lease_age: head.lease_age,
                blocked_until: head.blocked_until.map(time),
            }),
        }
    }
}
