//! Each value is dropped exactly once, as soon as neither the queue nor a receiver needs it.

use std::thread;

use laneq::{Bytes, Error, Lanes, Message, QueueConfig, Result};

use crate::support::{Drops, manual_lanes, manual_queue, message, secs};

fn counted(drops: &Drops, group: &str) -> Message {
    Message::new(Bytes::from_owner(drops.token())).group(group)
}

#[test]
fn an_acked_value_is_dropped_with_its_last_receiver() -> Result<()> {
    let (drops, (clock, lanes)) = (Drops::default(), manual_lanes(Lanes::builder()));
    lanes.send("A", drops.token())?;
    let stalled = lanes.receive()?;
    clock.advance(secs(30));
    lanes.receive()?.ack()?;
    assert_eq!(drops.count(), 0);
    drop(stalled);
    assert_eq!(drops.count(), 1);
    Ok(())
}

#[test]
fn duplicates_and_purged_values_are_dropped_at_once() -> Result<()> {
    let (drops, (_clock, lanes)) = (Drops::default(), manual_lanes(Lanes::builder()));
    lanes.send_dedup("A", "x", drops.token())?;
    lanes.send_dedup("A", "x", drops.token())?;
    assert_eq!(drops.count(), 1);
    lanes.purge_group("A")?;
    assert_eq!(drops.count(), 2);
    Ok(())
}

#[test]
fn dropping_the_last_handle_drops_values_in_every_state() -> Result<()> {
    let (drops, (_clock, lanes)) = (Drops::default(), manual_lanes(Lanes::builder().hold_after(2)));
    for group in ["in flight", "backing off", "held", "held", "paused"] {
        lanes.send(group, drops.token())?;
    }
    lanes.pause_group("paused")?;
    let survivor = lanes.receive()?;
    lanes.receive()?.nack_after(secs(5))?;
    lanes.receive()?.nack()?;
    lanes.receive()?.nack()?;
    lanes.send("ready", drops.token())?;
    drop(lanes.clone());
    assert_eq!(drops.count(), 0);
    drop(lanes);
    assert_eq!(drops.count(), 5);
    assert_eq!(survivor.ack(), Err(Error::BrokerClosed));
    drop(survivor);
    assert_eq!(drops.count(), 6);
    Ok(())
}

#[test]
fn racing_sends_acks_nacks_and_purges_drop_each_value_once() {
    let (drops, (clock, lanes)) = (Drops::default(), manual_lanes(Lanes::builder()));
    thread::scope(|scope| {
        for seed in 0..4 {
            let (mut random, drops, clock, lanes) =
                (fastrand::Rng::with_seed(seed), &drops, &clock, &lanes);
            scope.spawn(move || {
                for _ in 0..5000 {
                    let group = random.u8(..4).to_string();
                    lanes.send_dedup(&group, random.u16(..500).to_string(), drops.token()).unwrap();
                    match (random.u8(..10), lanes.try_receive()) {
                        (0, _) => drop(lanes.purge_group(&group)),
                        (1, _) => clock.advance(secs(20)),
                        (2, Some(value)) => drop(value.nack()),
                        (_, value) => drop(value.map(|value| value.ack())),
                    }
                }
            });
        }
    });
    assert_eq!(drops.count() as u64 + lanes.stats().messages(), 20_000);
    drop(lanes);
    assert_eq!(drops.count(), 20_000);
}

#[test]
fn a_queue_handle_keeps_the_broker_alive_and_the_last_frees_every_body() -> Result<()> {
    let (drops, (_clock, broker, queue)) = (Drops::default(), manual_queue(QueueConfig::fifo()));
    let other = broker.create_queue("other", QueueConfig::fifo().dead_letter_after(1, "jobs"))?;
    queue.reconfigure(QueueConfig::fifo().dead_letter_after(1, "other"))?;
    other.send(counted(&drops, "A").delay(secs(60)))?;
    drop((broker, other));
    queue.send(counted(&drops, "B"))?;
    queue.receive()?.nack()?;
    assert_eq!((queue.totals()?.dead_lettered, drops.count()), (1, 0));
    drop(queue);
    assert_eq!(drops.count(), 2);
    Ok(())
}

#[test]
fn retention_and_deleting_a_queue_free_bodies_while_handles_remain() -> Result<()> {
    let drops = Drops::default();
    let (clock, broker, queue) = manual_queue(QueueConfig::fifo().retention(secs(60)));
    queue.send(counted(&drops, "A"))?;
    clock.advance(secs(60));
    assert_eq!(drops.count(), 1);
    queue.send(counted(&drops, "A"))?;
    broker.delete_queue("jobs")?;
    assert_eq!(drops.count(), 2);
    Ok(())
}

#[test]
fn a_body_is_never_copied() -> Result<()> {
    let (_clock, _broker, queue) = manual_queue(QueueConfig::fifo());
    let sent = message("A1");
    queue.send(sent.clone())?;
    assert_eq!(queue.receive()?.body().as_ptr(), sent.body().as_ptr());
    Ok(())
}

#[test]
fn a_destructor_can_use_the_lanes_that_dropped_it() -> Result<()> {
    struct Echo(Option<Lanes<Echo>>);

    impl Drop for Echo {
        fn drop(&mut self) {
            if let Some(lanes) = self.0.take() {
                lanes.send_dedup("A", "x", Echo(None)).unwrap();
                lanes.stats();
            }
        }
    }

    let (_clock, lanes) = manual_lanes(Lanes::builder());
    for _original_then_duplicate in 0..2 {
        lanes.send_dedup("A", "x", Echo(Some(lanes.clone())))?;
    }
    lanes.purge_group("A")?;
    assert_eq!(lanes.totals().duplicates, 3);
    Ok(())
}
