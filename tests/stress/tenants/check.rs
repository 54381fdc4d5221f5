//! What the round of tenants must have done, however its threads interleaved.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::time::Duration;

use laneq::Stats;

use crate::history::Call;
use crate::payload::Token;

/// Each with its `max_in_flight`. The first is the shared tenant.
pub const TENANTS: [(&str, u32); 3] = [("", 2), ("narrow", 1), ("wide", 5)];
pub const RATE: u32 = 40;
pub const PERIOD: Duration = Duration::from_millis(5);
/// The engine's clock drops fractions of a microsecond.
const EARLY: Duration = Duration::from_micros(2);

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Kind {
    Plain,
    Scheduled,
    Expiring,
    Superseding,
}

pub enum Event {
    Sent {
        token: Token,
        group: u64,
        kind: Kind,
    },
    Cancelled(Token),
    /// The lease was certainly live from the return of `call` until the stamp `settled`.
    Delivered {
        token: Token,
        tenant: String,
        call: Call,
        settled: u64,
        is_acked: bool,
    },
}

pub fn events(events: &[Event], stats: &Stats) -> Result<(), String> {
    TENANTS.into_iter().try_for_each(|(name, max)| limits_hold(events, name, max))?;
    each_message_leaves_once_and_in_order(events, stats)
}

fn limits_hold(events: &[Event], name: &str, max_in_flight: u32) -> Result<(), String> {
    let (mut changes, mut calls) = (Vec::new(), Vec::new());
    for event in events {
        if let Event::Delivered { tenant, call, settled, .. } = event
            && tenant == name
        {
            changes.extend([(call.returned.stamp, 1), (*settled, -1)]);
            calls.push((call.invoked.time, call.returned.time));
        }
    }
    changes.sort_unstable();
    let mut in_flight = 0;
    for (stamp, change) in changes {
        in_flight += change;
        ensure!(
            in_flight <= i64::from(max_in_flight),
            "{name:?} has {in_flight} in flight at #{stamp}"
        );
    }
    calls.sort_unstable();
    for (index, &(from, _)) in calls.iter().enumerate() {
        let begun = calls[index..].iter().take_while(|(invoked, _)| *invoked < from + PERIOD);
        let within = begun.filter(|(_, returned)| *returned + EARLY < from + PERIOD).count();
        ensure!(within <= RATE as usize, "{name:?} got {within} in the period from {from:?}");
    }
    Ok(())
}

fn each_message_leaves_once_and_in_order(events: &[Event], stats: &Stats) -> Result<(), String> {
    let (mut sent, mut left, mut received) = (BTreeMap::new(), HashMap::new(), HashSet::new());
    for event in events {
        let (token, acked_at) = match *event {
            Event::Sent { token, group, kind } => {
                sent.insert((group, token), kind);
                continue;
            }
            Event::Cancelled(token) => (token, None),
            Event::Delivered { token, settled, is_acked, .. } => {
                received.insert(token);
                if !is_acked {
                    continue;
                }
                (token, Some(settled))
            }
        };
        ensure!(left.insert(token, acked_at).is_none(), "{token} has left twice");
    }
    let (mut expired, mut superseded, mut last_ack) = (0, 0, (0, 0));
    for (&(group, token), &kind) in &sent {
        match (left.get(&token), kind) {
            (Some(None), _) | (Some(_), Kind::Scheduled) => {}
            (Some(&Some(acked_at)), _) => {
                ensure!(last_ack < (group, acked_at), "{token} has overtaken in group {group}");
                last_ack = (group, acked_at);
            }
            (None, Kind::Expiring) => expired += 1,
            (None, Kind::Superseding) => {
                let mut later = sent.range((group, token + 1)..(group + 1, 0));
                let has_successor = later.any(|(_, kind)| *kind == Kind::Superseding);
                ensure!(
                    has_successor && !received.contains(&token),
                    "{token} was wrongly superseded"
                );
                superseded += 1;
            }
            (None, _) => return Err(format!("{token} of group {group} is lost: {kind:?}")),
        }
    }
    let (totals, acked) = (&stats.totals, left.values().flatten().count() as u64);
    let found = [sent.len() as u64, acked, left.len() as u64 - acked, expired, superseded];
    let counted = [totals.sent, totals.acked, totals.cancelled, totals.expired, totals.superseded];
    ensure!(found == counted, "the events give {found:?}, but the totals are {totals:#?}");
    ensure!(!found.contains(&0), "one way of leaving was never taken: {totals:#?}");
    ensure!(stats.messages() + stats.backlog == 0, "a drained queue is not empty: {stats:?}");
    Ok(())
}
