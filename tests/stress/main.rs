//! Real threads on the system clock. Each round records every call on a fresh queue, and then
//! checks the history, so memory does not grow with the number of messages.
//!
//! `LANEQ_STRESS_SEED` sets the first round's seed. `LANEQ_STRESS_MESSAGES` sets the messages of
//! all the rounds in memory, and `LANEQ_STRESS_DISK_MESSAGES` those on disk. A seed fixes the
//! settings and each thread's choices, but not the interleaving.

mod cancel;
#[macro_use]
mod check;
mod consumer;
mod history;
mod inspector;
mod payload;
mod plan;
mod producer;
mod round;
mod store;
mod target;
mod tenants;
mod watchdog;

use std::time::Duration;

use tempfile::TempDir;

use crate::history::Tally;
use crate::plan::{OnDisk, Plan, Shape};
use crate::store::Store;

fn setting(name: &str, default: u64) -> u64 {
    let Ok(text) = std::env::var(name) else { return default };
    let number = text.replace('_', "").parse();
    number.unwrap_or_else(|_| panic!("{name} is {text:?}; set it to a whole number"))
}

fn first_seed() -> u64 {
    setting("LANEQ_STRESS_SEED", 1)
}

fn run_and_check(plan: Plan) -> Tally {
    let checked = round::run(plan).and_then(|(mut history, totals)| {
        history.accept_abandoned_sends_that_arrived();
        check::history(&history, &totals)?;
        Ok(Tally::of(&history, &totals))
    });
    checked.unwrap_or_else(|violation| {
        panic!("{violation}\n\nin {plan:?}\nstart from it with LANEQ_STRESS_SEED={}", plan.seed)
    })
}

/// Each shape has a third of the messages.
fn stress(shape: Shape) {
    let messages = setting("LANEQ_STRESS_MESSAGES", 450_000).div_ceil(3);
    run_rounds(messages, |seed| Plan::new(shape, seed));
}

/// Each shape has half of the messages, as `Lanes` has no store.
fn stress_on_disk(shape: Shape) {
    let messages = setting("LANEQ_STRESS_DISK_MESSAGES", 12_000).div_ceil(2);
    run_rounds(messages, |seed| Plan::on_disk(shape, seed));
}

fn run_rounds(messages: u64, plan: impl Fn(u64) -> Plan) {
    let (mut seed, mut tally) = (first_seed(), Tally::default());
    while tally.messages < messages {
        tally += run_and_check(plan(seed));
        seed = seed.wrapping_add(1);
    }
    let Plan { shape, on_disk, .. } = plan(seed);
    println!("{shape:?}{}: {tally:?}", on_disk.map_or("", |_| " on disk"));
}

#[test]
fn lanes() {
    stress(Shape::Lanes);
}

#[test]
fn queue() {
    stress(Shape::Queue);
}

#[test]
fn two_queues_that_dead_letter_into_each_other() {
    stress(Shape::DeadLetterPair);
}

#[test]
fn queue_on_disk() {
    stress_on_disk(Shape::Queue);
}

#[test]
fn two_queues_on_disk_that_dead_letter_into_each_other() {
    stress_on_disk(Shape::DeadLetterPair);
}

#[test]
fn tenants_with_limits_and_messages_with_options() {
    tenants::run(Store::Memory, first_seed(), setting("LANEQ_STRESS_MESSAGES", 450_000) / 15);
}

#[test]
fn tenants_with_limits_and_messages_with_options_on_disk() {
    let store = Store::Disk(TempDir::new().unwrap(), OnDisk { syncs_at_intervals: true });
    tenants::run(store, first_seed(), setting("LANEQ_STRESS_DISK_MESSAGES", 12_000) / 4);
}

/// A lane is reclaimed after a second or two of idleness, which is longer than most rounds.
#[test]
fn groups_that_are_reclaimed_and_refilled() {
    let plan = Plan::new(Shape::Queue, first_seed());
    let spread_over = Duration::from_secs(4);
    run_and_check(Plan { groups: 4_000, messages: 12_000, capacity: 256, spread_over, ..plan });
}
