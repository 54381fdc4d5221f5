//! The fuzz targets, fed with seeded random bytes.
//!
//! `LANEQ_SEED=n` replays one case, and `LANEQ_CASES=n` runs that many.

use std::collections::BTreeMap;
use std::panic::{AssertUnwindSafe, catch_unwind};

use arbitrary::{Arbitrary, Unstructured};

use crate::cases::{api, dedup, facts, receipt, tenants};
use crate::driver::{Reached, run};
use crate::recovery;

pub fn setting(name: &str) -> Option<u64> {
    let text = std::env::var(name).ok()?;
    Some(text.parse().unwrap_or_else(|_| panic!("{name} must be a number, not {text:?}")))
}

/// Runs the cases, and fails unless each of `outcomes` was reached by several of them.
fn check<C: for<'a> Arbitrary<'a>>(
    test: &str,
    (cases, max_bytes): (u64, usize),
    outcomes: &[&str],
    run: impl Fn(C) -> Reached,
) {
    let replay = setting("LANEQ_SEED");
    let seeds = replay.map_or(0..setting("LANEQ_CASES").unwrap_or(cases), |seed| seed..seed + 1);
    let mut counts = BTreeMap::<_, u64>::new();
    for seed in seeds.clone() {
        let mut rng = fastrand::Rng::with_seed(seed);
        let mut bytes = vec![0; rng.usize(max_bytes / 8..=max_bytes)];
        rng.fill(&mut bytes);
        let case = C::arbitrary_take_rest(Unstructured::new(&bytes)).unwrap();
        let Ok(reached) = catch_unwind(AssertUnwindSafe(|| run(case))) else {
            panic!(
                "seed {seed} failed; replay it with \
                 `LANEQ_SEED={seed} LANEQ_TRACE=1 cargo test --test model {test}`"
            );
        };
        reached.0.into_keys().for_each(|outcome| *counts.entry(outcome).or_default() += 1);
    }
    println!("cases that reached each outcome: {counts:#?}");
    let ran = seeds.end - seeds.start;
    if ran >= cases {
        let count = |outcome: &str| counts.get(outcome).copied().unwrap_or(0);
        let rare: Vec<_> = outcomes.iter().filter(|outcome| count(outcome) < 3).collect();
        assert!(rare.is_empty(), "hardly any case reached {rare:?}");
        assert!(count("undecided") < ran / 20, "too many cases were cut short");
    }
}

#[test]
fn deduplication_follows_the_model() {
    let outcomes = [
        "accepted retry",
        "duplicate",
        "duplicate after the ack",
        "duplicate by content",
        "duplicate in a batch",
        "edge of the window",
        "full backlog",
        "full group",
        "full window",
        "purge",
        "reused ID",
        "woken sender",
    ];
    check("deduplication_follows", (400, 600), &outcomes, |dedup::Case(ops)| run(&ops));
}

#[test]
fn the_api_follows_the_model() {
    let outcomes = [
        "ack",
        "broker closed",
        "cancellation",
        "clock set back",
        "clock set forward",
        "dead letter",
        "dead letter refused",
        "delay",
        "drained",
        "duplicate",
        "expired receipt",
        "full backlog",
        "full group",
        "full window",
        "hold for a full queue",
        "hold for a missing queue",
        "incomplete redrive",
        "invalid",
        "leading run",
        "lease expiry",
        "paused group",
        "permanent nack",
        "poison hold",
        "purge",
        "queue closed",
        "queue deleted",
        "receipt of a removed message",
        "redelivery",
        "redrive",
        "released receipt",
        "retention",
        "run of one group",
        "superseded receipt",
        "tied dead letters",
        "woken by draining",
        "woken receiver",
        "woken sender",
        "wrong kind",
    ];
    check("the_api_follows", (1500, 1600), &outcomes, |api::Case(ops)| run(&ops));
}

#[test]
fn facts_transactions_and_replay_follow_the_model() {
    let outcomes = [
        "abandoned claim",
        "claim lost",
        "claim lost to a completion",
        "commit of an ack, a fact and a send",
        "commit to a deleted queue",
        "commit to a full queue",
        "commit to several queues",
        "commit with a lost claim",
        "commit with a lost lease",
        "completion",
        "duplicate in a commit",
        "extended claim",
        "fact store deleted",
        "fact with a result",
        "fact without a result",
        "forgotten claim",
        "forgotten fact",
        "full fact store",
        "history eviction",
        "history expiry",
        "history lost",
        "incomplete replay",
        "late completion",
        "released claim",
        "released claim in doubt",
        "replay into a full queue",
        "replay into a queue",
        "replay of a group",
        "replay of a range",
        "replay of acks out of order",
        "replay read later",
        "resumed claim",
        "takeover",
        "work in progress",
    ];
    check("facts_transactions", (1000, 1600), &outcomes, |facts::Case(ops)| run(&ops));
}

#[test]
fn tenants_and_single_messages_follow_the_model() {
    let outcomes = [
        "at its rate",
        "at max_in_flight",
        "cancelled behind the head",
        "cancelled by dedup ID",
        "cancelled deep in a group",
        "cancelled head",
        "cancelled while scheduled",
        "dead letter by expiry",
        "dead letter by retention",
        "due at its send",
        "ended backoff",
        "ended backoff of a run",
        "ended delay",
        "expired",
        "expiry behind the head",
        "expiry put off by a lease",
        "full tenant",
        "joined",
        "joined together",
        "limited by the defaults",
        "limited group",
        "limited shared tenant",
        "nothing to cancel",
        "ready group changes tenant",
        "refused behind the head",
        "run stopped by a limit",
        "run stopped by another tenant",
        "scheduled",
        "second round of turns",
        "status by dedup ID",
        "status: acked",
        "status: backing off",
        "status: dead-lettered",
        "status: delayed",
        "status: gone",
        "status: held",
        "status: in flight",
        "status: scheduled",
        "status: waiting",
        "status: waiting behind others",
        "superseded",
        "superseded by a join",
        "tenant back on the defaults",
        "tenant in the history",
        "too late to cancel",
        "too late to supersede",
        "turns in a row by weight",
        "woken sender of a tenant",
    ];
    check("tenants_and_single", (500, 1600), &outcomes, |tenants::Case(ops)| run(&ops));
}

#[test]
fn a_damaged_receipt_settles_nothing() {
    check("a_damaged_receipt", (2000, 160), &["damaged", "intact"], |case| {
        Reached([(if receipt::run(&case) { "damaged" } else { "intact" }, 1)].into())
    });
}

#[test]
fn a_damaged_store_is_refused_or_loses_only_its_tail() {
    let outcomes = [
        "damaged body",
        "damaged manifest",
        "damaged segment",
        "forgery opened",
        "forgery refused",
        "harmless damage",
        "salvaged fact",
        "salvaged history",
        "salvaged message",
        "salvaged schedule",
        "salvaged tenant",
        "trimmed commit",
    ];
    check("a_damaged_store", (600, 400), &outcomes, |case| recovery::run(&case));
}
