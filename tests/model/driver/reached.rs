//! Which outcomes a run reached, so that a test can show that it was not vacuous.

use std::collections::BTreeMap;

use laneq::{HoldReason, LeaseEnd, Limit, MessageState};

use crate::reference::{Refusal, Snapshot};

/// How often each outcome was seen.
#[derive(Debug, Default)]
pub struct Reached(pub BTreeMap<&'static str, u64>);

impl Reached {
    pub fn note(&mut self, outcome: &'static str, happened: bool) {
        if happened {
            *self.0.entry(outcome).or_default() += 1;
        }
    }

    pub fn note_refusal(&mut self, refusal: &Refusal) {
        let outcome = match refusal {
            Refusal::Invalid(_) => "invalid",
            Refusal::Full(Limit::Window, _) => "full window",
            Refusal::Full(Limit::Backlog, _) => "full backlog",
            Refusal::Full(..) => "full group",
            Refusal::LeaseLost { cause: LeaseEnd::Expired, .. } => "expired receipt",
            Refusal::LeaseLost { cause: LeaseEnd::Released, .. } => "released receipt",
            Refusal::LeaseLost { cause: LeaseEnd::Superseded, .. } => "superseded receipt",
            Refusal::LeaseLost { .. } => "receipt of a removed message",
            Refusal::QueueNotFound | Refusal::GroupNotFound => "not found",
            Refusal::WrongKind => "wrong kind",
            Refusal::DeadLetterRefused(_) => "dead letter refused",
            Refusal::RedriveIncomplete { .. } | Refusal::InFlight => "incomplete redrive",
            Refusal::QueueClosed => "queue closed",
            Refusal::Drained => "drained",
            Refusal::QueueDeleted => "queue deleted",
            Refusal::BrokerClosed => "broker closed",
        };
        self.note(outcome, true);
    }

    pub fn note_snapshot(&mut self, Snapshot { stats, messages, .. }: &Snapshot) {
        let totals = &stats.totals;
        self.note("ack", totals.acked > 0);
        self.note("redelivery", totals.redelivered > 0);
        self.note("lease expiry", totals.leases_expired > 0);
        self.note("retention", totals.expired_by_retention > 0);
        self.note("dead letter", totals.dead_lettered > 0);
        self.note("redrive", totals.redriven > 0);
        self.note("purge", totals.purged > 0);
        self.note("delay", stats.delayed > 0);
        self.note("paused group", stats.paused_groups > 0);
        for (outcome, reason) in [
            ("poison hold", HoldReason::Poison),
            ("hold for a full queue", HoldReason::DeadLetterQueueFull),
            ("hold for a missing queue", HoldReason::DeadLetterQueueGone),
        ] {
            self.note(outcome, messages.iter().any(|m| m.1 == MessageState::Held(reason)));
        }
    }
}
