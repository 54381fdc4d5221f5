//! Facts, transactions and replay from plain threads, which race.

use std::sync::Barrier;
use std::thread;

use laneq::blocking::{Broker, wait};
use laneq::{Claim, ClaimOutcome, Error, FactConfig, FactStore, Message, QueueConfig};
use laneq::{ReplayQuery, Result};

use crate::support::{manual_queue, message, secs};

const THREADS: usize = 4;

fn work(broker: &Broker) -> FactStore {
    wait(broker.as_ref().create_fact_store("work", FactConfig::new())).unwrap()
}

fn try_claim(facts: &FactStore, key: &str) -> Option<Claim> {
    match wait(facts.claim(key, secs(30))).unwrap() {
        ClaimOutcome::Claimed(claim) => Some(claim),
        _ => None,
    }
}

/// The results of `run(index)` on threads that start together.
fn race<T: Send>(run: impl Fn(usize) -> T + Sync) -> Vec<T> {
    let (start, run) = (&Barrier::new(THREADS), &run);
    thread::scope(|scope| {
        let spawn = |index| scope.spawn(move || (start.wait(), run(index)).1);
        let threads = Vec::from_iter((0..THREADS).map(spawn));
        threads.into_iter().map(|thread| thread.join().unwrap()).collect()
    })
}

#[test]
fn blocking_handles_claim_commit_and_replay_with_no_runtime() -> Result<()> {
    let (_clock, broker, jobs) = manual_queue(QueueConfig::fifo().keep_history(secs(60)));
    let (facts, out) = (work(&broker), broker.create_queue("out", QueueConfig::fifo())?);
    jobs.send(message("A1"))?;
    let (delivery, claim) = (jobs.receive()?, try_claim(&facts, "k").unwrap());
    let settles = broker.as_ref().transaction().ack(jobs.as_ref(), &delivery).complete(&claim, "7");
    wait(settles.send(out.as_ref(), message("B1")).commit())?;
    assert_eq!(wait(facts.get("k"))?.unwrap().result, "7");
    assert_eq!(out.receive()?.body(), "B1");
    let mut replay = wait(jobs.as_ref().replay(ReplayQuery::new()))?;
    assert_eq!(wait(replay.next()).unwrap()?.id(), delivery.id());
    Ok(())
}

#[test]
fn a_transaction_keeps_to_one_broker_and_a_replay_need_not() -> Result<()> {
    let (_clock, here, jobs) = manual_queue(QueueConfig::fifo().keep_history(secs(60)));
    let (_clock, there, foreign) = manual_queue(QueueConfig::fifo());
    foreign.send(message("F1"))?;
    let (delivery, claim) = (foreign.receive()?, try_claim(&work(&there), "k").unwrap());
    let local = here.as_ref().transaction().send(jobs.as_ref(), message("A1"));
    for mixed in [
        local.clone().send(foreign.as_ref(), message("F2")),
        local.clone().ack(foreign.as_ref(), &delivery),
        local.clone().complete(&claim, ""),
    ] {
        let error = wait(mixed.commit()).unwrap_err();
        assert!(error.to_string().contains("another broker"), "{error}");
    }
    assert_eq!((jobs.stats()?.messages(), foreign.stats()?.messages()), (0, 1));

    wait(local.commit())?;
    jobs.receive()?.ack()?;
    assert_eq!(wait(jobs.as_ref().replay_into(ReplayQuery::new(), foreign.as_ref()))?, 1);
    assert_eq!(foreign.receive()?.body(), "A1");
    Ok(())
}

#[test]
fn each_key_has_one_winner_when_it_is_new_and_when_it_is_taken_over() {
    let (clock, broker, _jobs) = manual_queue(QueueConfig::fifo());
    let (facts, keys) = (work(&broker), Vec::from_iter((0..20_000).map(|n| n.to_string())));
    let mut tokens = Vec::new();
    for is_takeover in [false, true] {
        let won = race(|_| {
            Vec::from_iter(keys.iter().filter_map(|key| Some((key, try_claim(&facts, key)?))))
        });
        let mut winners = Vec::from_iter(won.iter().flatten().map(|(key, _)| *key));
        winners.sort_by_key(|key| (key.len(), *key));
        assert!(winners.into_iter().eq(&keys), "a key has no winner, or two");
        for (_, claim) in won.iter().flatten() {
            assert_eq!(claim.earlier_outcome_unknown(), is_takeover);
            tokens.push(claim.token());
        }
        clock.advance(secs(30));
    }
    tokens.sort();
    tokens.dedup();
    assert_eq!(tokens.len(), 2 * keys.len());
}

#[test]
fn a_late_completion_and_a_takeover_never_both_succeed() {
    let (clock, broker, _jobs) = manual_queue(QueueConfig::fifo());
    let (facts, keys) = (work(&broker), Vec::from_iter((0..20_000).map(|n| n.to_string())));
    let late = Vec::from_iter(keys.iter().map(|key| (key, try_claim(&facts, key).unwrap())));
    clock.advance(secs(30));
    let wins = race(|index| {
        Vec::from_iter(late.iter().map(|(key, claim)| match index % 2 {
            0 => wait(claim.complete("")).is_ok(),
            _ => try_claim(&facts, key).is_some(),
        }))
    });
    let winners = |key: usize| wins.iter().filter(|wins| wins[key]).count();
    assert_eq!((0..keys.len()).find(|&key| winners(key) != 1), None);
}

#[test]
fn of_threads_that_commit_one_delivery_one_sends_and_none_deadlocks() -> Result<()> {
    const INPUTS: usize = 3000;
    let (_clock, broker, jobs) = manual_queue(QueueConfig::fifo());
    let outputs = ["left", "right"].map(|name| broker.create_queue(name, QueueConfig::fifo()));
    let outputs = outputs.map(Result::unwrap);
    jobs.send_batch((0..INPUTS).map(|n| Message::new("").group(n.to_string())))?.all_ok()?;
    let inputs = jobs.receive_batch(INPUTS)?;
    let wins = race(|index| {
        let commits = inputs.iter().map(|input| {
            // Keys of its own, so that the window hides nothing, and in an order of its own.
            let output = message("A1").dedup_id(format!("{index} {}", input.id()));
            let transaction = (broker.as_ref().transaction().ack(jobs.as_ref(), input))
                .send(outputs[index % 2].as_ref(), output.clone())
                .send(outputs[1 - index % 2].as_ref(), output);
            wait(transaction.commit()).inspect_err(|error| {
                assert!(matches!(error, Error::LeaseLost { .. }), "{error}");
            })
        });
        commits.flatten().count()
    });
    assert_eq!(wins.iter().sum::<usize>(), INPUTS);
    for output in outputs {
        let stats = output.stats()?;
        assert_eq!((stats.messages(), stats.window_keys), (INPUTS as u64, INPUTS as u64));
    }
    Ok(())
}
