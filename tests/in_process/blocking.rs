//! The blocking forms of the broker and its queues, with no async runtime.

use std::thread;

use laneq::blocking::{Broker, Claim, ClaimOutcome, FactStore, wait};
use laneq::{Error, FactConfig, Message, Nack, QueueConfig, Receipt, Redrive, ReplayQuery, Result};

use crate::support::{manual_queue, message, secs};

#[test]
fn a_message_fails_is_redriven_and_succeeds() -> Result<()> {
    let (clock, broker, dead) = manual_queue(QueueConfig::fifo());
    let queue = broker.create_queue("source", QueueConfig::fifo().dead_letter_after(2, "jobs"))?;
    queue.send(message("A1"))?;
    queue.receive()?.nack_after(secs(5))?;
    assert!(queue.try_receive()?.is_none());
    clock.advance(secs(5));
    queue.nack_batch(queue.receive_batch(10)?, Nack::new())?.all_ok()?;
    assert_eq!(dead.redrive(Redrive::all())?, 1);
    queue.ack(queue.receive()?.receipt().to_string().parse::<Receipt>()?)?;
    assert_eq!(broker.close()?.messages(), 0);
    Ok(())
}

#[test]
fn blocking_and_async_handles_share_one_queue() -> Result<()> {
    let (_clock, _broker, queue) = manual_queue(QueueConfig::fifo());
    let same = laneq::Queue::from(queue.clone());
    wait(same.send(message("A1")))?;
    wait(same.ack(queue.receive()?))?;
    assert_eq!(queue.totals()?.acked, 1);
    Ok(())
}

#[test]
fn threads_iterate_until_the_queue_is_drained() -> Result<()> {
    let queue =
        Broker::memory().create_queue("jobs", QueueConfig::fifo().max_backlog_bytes(2000))?;
    let consumers = [queue.iter(), queue.iter(), queue.iter()].map(|deliveries| {
        thread::spawn(|| deliveries.map(|delivery| delivery.unwrap().ack().unwrap()).count())
    });
    for n in 0..3000 {
        queue.send_wait(Message::new("").group((n % 7).to_string()))?;
    }
    queue.close()?;
    queue.drained()?;
    assert!(queue.is_drained()?);
    assert_eq!(consumers.into_iter().map(|thread| thread.join().unwrap()).sum::<usize>(), 3000);
    Ok(())
}

#[test]
fn closing_the_broker_ends_an_iterator_after_one_error() -> Result<()> {
    let (_clock, broker, queue) = manual_queue(QueueConfig::fifo());
    let consumer = thread::spawn(move || Vec::from_iter(queue.iter().map(Result::unwrap_err)));
    broker.close()?;
    assert_eq!(consumer.join().unwrap(), [Error::BrokerClosed]);
    Ok(())
}

fn claimed(facts: &FactStore, key: &str) -> Result<Claim> {
    match facts.claim(key, secs(30))? {
        ClaimOutcome::Claimed(claim) => Ok(claim),
        other => panic!("expected a claim, got {other:?}"),
    }
}

#[test]
fn a_key_is_claimed_given_up_and_completed() -> Result<()> {
    let (_clock, broker, _queue) = manual_queue(QueueConfig::fifo());
    let facts = broker.create_fact_store("work", FactConfig::new())?;
    claimed(&facts, "k")?.release()?;
    claimed(&facts, "k")?.abandon()?;
    let claim = claimed(&facts, "k")?;
    assert!(claim.earlier_outcome_unknown());
    claim.extend(secs(60))?;
    let outcome = facts.claim("k", secs(30))?;
    assert!(matches!(outcome, ClaimOutcome::InProgress { until, .. } if until == claim.deadline()));

    facts.find_claim("k", claim.token())?.complete("done")?;
    let outcome = broker.fact_store("work")?.claim("k", secs(30))?;
    assert!(matches!(outcome, ClaimOutcome::Completed(fact) if fact.result == "done"));
    assert_eq!(facts.stats()?.completed, 1);
    facts.broker().delete_fact_store(facts.name())?;
    assert!(broker.list_fact_stores()?.is_empty());
    Ok(())
}

#[test]
fn a_transaction_acks_completes_and_sends_once() -> Result<()> {
    let (_clock, broker, queue) = manual_queue(QueueConfig::fifo());
    let facts = broker.create_fact_store("work", FactConfig::new())?;
    queue.send(message("A1"))?;
    let transaction = queue.broker().transaction().ack(&queue, queue.receive()?);
    let transaction =
        transaction.complete(&claimed(&facts, "k")?, "done").send(&queue, message("A2"));
    assert_eq!(transaction.commit()?.len(), 1);
    assert!(transaction.commit().is_err());
    assert_eq!(facts.get("k")?.unwrap().result, "done");
    assert_eq!(queue.receive()?.body(), "A2");
    assert_eq!(queue.stats()?.messages(), 1);
    Ok(())
}

#[test]
fn a_history_is_replayed_to_an_iterator_and_into_a_queue() -> Result<()> {
    let (_clock, broker, queue) = manual_queue(QueueConfig::fifo().keep_history(secs(60)));
    for name in ["A1", "A2"] {
        queue.send(message(name))?;
        queue.receive()?.ack()?;
    }
    let bodies = queue.replay(ReplayQuery::new())?.map(|acked| acked.unwrap().body().clone());
    assert_eq!(Vec::from_iter(bodies), ["A1", "A2"]);
    let target = broker.create_queue("target", QueueConfig::fifo())?;
    assert_eq!(queue.replay_into(ReplayQuery::new(), &target)?, 2);
    assert_eq!(target.receive()?.body(), "A1");
    Ok(())
}

#[test]
fn a_broker_tells_its_time_and_its_health() -> Result<()> {
    let (clock, broker, _queue) = manual_queue(QueueConfig::fifo());
    assert_eq!((broker.now()?, broker.is_shared()), (clock.now(), false));
    broker.check_health()?;
    broker.close()?;
    assert_eq!(broker.check_health(), Err(Error::BrokerClosed));
    Ok(())
}

#[test]
fn connect_refuses_a_url_that_does_not_parse() {
    let error = Broker::connect("postgres://127.0.0.1:port/shop").unwrap_err();
    assert!(matches!(error, Error::Invalid { .. }), "{error}");
}
