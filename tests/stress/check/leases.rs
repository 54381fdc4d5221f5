//! The life of each message: delivered as sent, under one lease at a time, and acked once.

use std::collections::HashMap;
use std::time::Duration;

use super::Checked;
use crate::history::{Action, History, Lane, Lease, Outcome, Revoke, Send};
use crate::plan::ATTEMPTS_BEFORE_DEAD_LETTER;

/// The engine's clock drops fractions of a microsecond, and deadlines round up to milliseconds.
const EARLY: Duration = Duration::from_micros(2);
const LATE: Duration = Duration::from_micros(1_002);

/// A message's time in one queue. It ends with an ack or a move to the other queue.
#[derive(Debug)]
pub struct Stay<'a> {
    pub lane: Lane,
    pub sequence: u64,
    pub leases: Vec<&'a Lease>,
    /// Leases that a nack ended.
    pub nacked: u64,
    /// Leases that ended before their receiver had them.
    pub unseen: u64,
    /// A stamp at which it was certainly still there.
    pub present_at: u64,
    /// Its sequence number in the other queue, if it was dead-lettered.
    pub moved_to: Option<u64>,
}

/// What is certain about the end of a lease.
struct End {
    /// The stamp of the last moment at which it was known to be live.
    live_at: u64,
    /// Unless the lease was revoked, its message stays hidden until this time.
    hidden_until: Duration,
    by: Option<Action>,
}

pub fn follow_each_message(history: &History, dead_letters: bool) -> Checked<Vec<Stay<'_>>> {
    let mut leases: HashMap<_, Vec<_>> = HashMap::new();
    for lease in &history.leases {
        leases.entry(lease.token).or_default().push(lease);
    }
    let mut stays = Vec::new();
    for send in history.sends.iter().filter(|send| matches!(send.outcome, Outcome::Original(_))) {
        let mut leases = leases.remove(&send.token).unwrap_or_default();
        leases.sort_by_key(|lease| lease.receive_count);
        follow(send, &leases, history, dead_letters, &mut stays)?;
    }
    let invented = leases.values().next();
    ensure!(invented.is_none(), "invented, or delivered though not accepted: {invented:#?}");
    Ok(stays)
}

fn follow<'a>(
    send: &Send,
    leases: &[&'a Lease],
    History { revokes, leases_can_end_unseen, .. }: &History,
    dead_letters: bool,
    stays: &mut Vec<Stay<'a>>,
) -> Checked {
    let Some(first) = leases.first() else { return Err(format!("lost: {send:#?}")) };
    let as_sent = (first.lane, Outcome::Original(first.sequence)) == (send.lane, send.outcome)
        && send.call.invoked.stamp < first.call.returned.stamp
        && leases.iter().all(|lease| lease.lane.group == send.lane.group);
    ensure!(as_sent, "not delivered as sent: {send:#?} as {leases:#?}");
    let receives = u64::from(leases[leases.len() - 1].receive_count);
    let unseen = receives.saturating_sub(leases.len() as u64);
    let counted = first.receive_count > 0
        && leases.is_sorted_by(|a, b| a.receive_count < b.receive_count)
        && (unseen == 0 || *leases_can_end_unseen);
    ensure!(counted, "receive counts skip or repeat: {leases:#?}");

    let mut stay = Stay { unseen, ..Stay::starting_with(first) };
    for (index, &lease) in leases.iter().enumerate() {
        let next = leases.get(index + 1).copied();
        let end = end_of(lease, next.is_some(), revokes)?;
        let acked = end.by == Some(Action::Ack);
        stay.leases.push(lease);
        stay.nacked += u64::from(end.by.is_some() && !acked);
        stay.present_at = end.live_at;
        let Some(next) = next else {
            ensure!(acked, "lost, as it left without an ack: {leases:#?}");
            break;
        };
        ensure!(!acked, "doubled, as it came back after its ack: {leases:#?}");

        let due = dead_letters && stay.leases.len() >= ATTEMPTS_BEFORE_DEAD_LETTER as usize;
        // The poison policy acts at once, and neither a move nor a resume keeps a nack's delay.
        let poisoned = due && matches!(end.by, Some(Action::Nack { counted: true, .. }));
        let returned = next.call.returned;
        let waited = end.hidden_until <= returned.time
            || poisoned
            || (end.by.is_none() && revoked(lease, returned.stamp, revokes));
        let in_turn = end.live_at < returned.stamp && waited;
        ensure!(in_turn, "two leases at a time, or back too soon: {lease:#?} and {next:#?}");

        if (next.lane, next.sequence) != (stay.lane, stay.sequence) {
            ensure!(due && next.lane != stay.lane, "moved without cause: {leases:#?}");
            stay.moved_to = Some(next.sequence);
            stays.push(std::mem::replace(&mut stay, Stay::starting_with(next)));
        }
    }
    stays.push(stay);
    Ok(())
}

impl Stay<'_> {
    fn starting_with(&Lease { lane, sequence, .. }: &Lease) -> Self {
        Self {
            lane,
            sequence,
            leases: Vec::new(),
            nacked: 0,
            unseen: 0,
            present_at: 0,
            moved_to: None,
        }
    }
}

/// Checks that each settlement succeeded if the lease was certainly live, and failed if it was
/// certainly over.
fn end_of(lease: &Lease, superseded: bool, revokes: &[Revoke]) -> Checked<End> {
    let (mut granted, mut length) = (lease.call, lease.length);
    let mut live_at = lease.call.invoked.stamp;
    for settle in &lease.settles {
        let (invoked, returned) = (settle.call.invoked, settle.call.returned);
        let revoked = || revoked(lease, returned.stamp, revokes);
        if !settle.succeeded {
            let over = granted.invoked.time + length <= returned.time + EARLY;
            ensure!(over || revoked(), "a live lease was refused: {lease:#?}");
            continue;
        }
        let live = invoked.time < granted.returned.time + length + LATE;
        ensure!(live, "a lease was settled after its deadline: {lease:#?}");
        let hidden_until = match settle.action {
            // As documented: if its message has gone, an ack by receipt passes for a repeat until
            // the receipt's deadline. Only a revocation lets the message go that early.
            Action::Ack if settle.by_receipt && superseded && revoked() => continue,
            Action::Ack => Duration::ZERO,
            Action::Nack { delay, .. } => (invoked.time + delay).saturating_sub(EARLY),
            Action::Extend(extension) => {
                (granted, length, live_at) = (settle.call, extension, invoked.stamp);
                continue;
            }
        };
        return Ok(End { live_at: invoked.stamp, hidden_until, by: Some(settle.action) });
    }
    Ok(End { live_at, hidden_until: granted.invoked.time + length - EARLY, by: None })
}

/// Whether a revocation can have ended `lease` before the stamp `by`.
fn revoked(lease: &Lease, by: u64, revokes: &[Revoke]) -> bool {
    revokes.iter().any(|Revoke { call, lane, .. }| {
        *lane == lease.lane
            && lease.call.invoked.stamp < call.returned.stamp
            && call.invoked.stamp < by
    })
}
