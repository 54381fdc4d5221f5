//! Which outcomes a run reached, so that a test can show that it was not vacuous.

use std::collections::BTreeMap;

use laneq::{Blocked, HoldReason, LeaseEnd, Limit, MessageState, Stats, Status};

use crate::reference::{
    Accepted, Answer, Commit, Fate, Found, Kept, Lock, Model, Query, Refusal, Remembered, Search,
    Snapshot, Step, Time, Wanted,
};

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
            Refusal::Full(Limit::Facts, _) => "full fact store",
            Refusal::Full(Limit::TenantBacklog(_), _) => "full tenant",
            Refusal::Full(..) => "full group",
            Refusal::LeaseLost { cause: LeaseEnd::Expired, .. } => "expired receipt",
            Refusal::LeaseLost { cause: LeaseEnd::Released, .. } => "released receipt",
            Refusal::LeaseLost { cause: LeaseEnd::Superseded, .. } => "superseded receipt",
            Refusal::LeaseLost { .. } => "receipt of a removed message",
            Refusal::QueueNotFound | Refusal::GroupNotFound | Refusal::FactStoreNotFound => {
                "not found"
            }
            Refusal::ClaimLost { completed: true } => "claim lost to a completion",
            Refusal::ClaimLost { completed: false } => "claim lost",
            Refusal::FactStoreDeleted => "fact store deleted",
            Refusal::ReplayIncomplete { .. } => "incomplete replay",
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

    /// Compares the model before and after time has passed.
    pub fn note_expiry(&mut self, before: Remembered, after: Remembered) {
        self.note("forgotten fact", after.facts < before.facts);
        self.note("forgotten claim", after.claims < before.claims);
        self.note("history expiry", after.acked < before.acked);
    }

    /// A rule counts only if it was applied in every state that is possible.
    pub fn note_applied(&mut self, states: &[Model]) {
        for rule in states.iter().take(1).flat_map(Model::applied) {
            self.note(rule, states.iter().all(|state| state.applied().any(|other| other == rule)));
        }
    }

    pub fn note_fate(&mut self, search: &Search, fate: &Fate) {
        let outcome = match fate.status {
            Status::Scheduled => "status: scheduled",
            Status::Delayed => "status: delayed",
            Status::Waiting if fate.ahead > 0 => "status: waiting behind others",
            Status::Waiting => "status: waiting",
            Status::InFlight => "status: in flight",
            Status::BackingOff => "status: backing off",
            Status::Held(_) => "status: held",
            Status::DeadLettered => "status: dead-lettered",
            Status::Acked => "status: acked",
            _ => "status: gone",
        };
        self.note(outcome, true);
        let by_dedup_id = matches!(search.wanted, Wanted::DedupId(_));
        self.note("status by dedup ID", by_dedup_id && fate.status != Status::Gone);
    }

    pub fn note_cancel(&mut self, search: &Search, answer: &Answer<bool>) {
        let by_dedup_id = matches!(search.wanted, Wanted::DedupId(_));
        self.note("cancelled by dedup ID", by_dedup_id && *answer == Ok(true));
        self.note("nothing to cancel", *answer == Ok(false));
        self.note("too late to cancel", *answer == Err(Refusal::InFlight));
    }

    pub fn note_claim(&mut self, found: &Found) {
        let outcome = match found {
            Found::Claimed(Lock { in_doubt: true, .. }) => "takeover",
            Found::Claimed(_) => "claim",
            Found::InProgress(_) => "work in progress",
            Found::Completed(done) if done.result.is_empty() => "fact without a result",
            Found::Completed(_) => "fact with a result",
        };
        self.note(outcome, true);
    }

    /// For a step that succeeded.
    pub fn note_step(&mut self, step: &Step, lock: Lock, now: Time) {
        let outcome = match step {
            Step::Extend(_) => "extended claim",
            Step::Complete(_) if lock.until <= now => "late completion",
            Step::Complete(_) => "completion",
            Step::Release if lock.in_doubt => "released claim in doubt",
            Step::Release => "released claim",
            Step::Abandon => "abandoned claim",
        };
        self.note(outcome, true);
    }

    pub fn note_commit(&mut self, commit: &Commit, answer: &Answer<Vec<Accepted>>) {
        let Commit { acks, facts, sends } = commit;
        let has_parts = acks.len() + facts.len() + sends.len() > 1;
        let outcome = match answer {
            Ok(sent) => {
                self.note("duplicate in a commit", sent.iter().any(|sent| sent.duplicate));
                self.note("commit to several queues", sends.iter().any(|s| s.0 != sends[0].0));
                let is_whole = !(acks.is_empty() || facts.is_empty() || sends.is_empty());
                if is_whole { "commit of an ack, a fact and a send" } else { "commit" }
            }
            Err(Refusal::LeaseLost { .. }) => "commit with a lost lease",
            Err(Refusal::ClaimLost { .. }) => "commit with a lost claim",
            Err(Refusal::Full(..)) => "commit to a full queue",
            Err(Refusal::QueueDeleted) => "commit to a deleted queue",
            Err(_) => "refused commit",
        };
        self.note(outcome, has_parts);
    }

    /// A filter counts only if it both passed and stopped something.
    pub fn note_replay(&mut self, query: &Query, found: &[Kept], stats: Answer<Stats>) {
        let is_part = stats.is_ok_and(|stats| (1..stats.history).contains(&(found.len() as u64)));
        let by_time = query.since.or(query.until).is_some();
        self.note("replay of a range", is_part && by_time && query.group.is_none());
        self.note("replay of a group", is_part && !by_time && query.group.is_some());
        self.note("replay of acks out of order", !found.is_sorted_by_key(|kept| kept.acked_at));
    }

    pub fn note_snapshot(
        &mut self,
        snapshot @ Snapshot { stats, messages, history, .. }: &Snapshot,
    ) {
        self.note_options(snapshot);
        let totals = &stats.totals;
        self.note("history", !history.is_empty());
        self.note("large body in the history", history.iter().any(|k| k.letter.body.len() > 256));
        self.note("history eviction", totals.history_evicted > 0);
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

    fn note_options(&mut self, Snapshot { stats, messages, groups, history, tenants }: &Snapshot) {
        self.note("scheduled", stats.scheduled > 0);
        self.note("superseded", stats.totals.superseded > 0);
        self.note("expired", stats.totals.expired > 0);
        self.note("tenant in the history", history.iter().any(|kept| kept.letter.tenant.is_some()));
        for (seen, _) in messages {
            let reason =
                seen.origin.as_ref().map(|origin| origin.reason.as_deref().unwrap_or_default());
            self.note("joined", reason.is_none() && (1..seen.sequence).contains(&seen.id.1));
            self.note(
                "dead letter by expiry",
                reason.is_some_and(|why| why.starts_with("it expired")),
            );
            self.note(
                "dead letter by retention",
                reason.is_some_and(|why| why.starts_with("its ret")),
            );
        }
        self.note(
            "limited group",
            groups.iter().any(|g| g.blocked == Some(Blocked::TenantLimited)),
        );
        for tenant in tenants.iter().filter(|tenant| tenant.limited) {
            let max = tenant.config.get_max_in_flight().map_or(u64::MAX, u64::from);
            self.note(
                if tenant.in_flight >= max { "at max_in_flight" } else { "at its rate" },
                true,
            );
            self.note("limited by the defaults", !tenant.has_own_config);
            self.note("limited shared tenant", tenant.name.is_empty());
        }
    }
}
