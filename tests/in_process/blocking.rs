//! The blocking forms of the broker and its queues, with no async runtime.

use std::thread;

use laneq::blocking::{Broker, wait};
use laneq::{Error, Message, Nack, QueueConfig, Receipt, Redrive, Result};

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
