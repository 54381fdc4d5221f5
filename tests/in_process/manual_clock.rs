//! `ManualClock`, and the seed that makes a run repeatable.

use std::time::UNIX_EPOCH;

use laneq::{Broker, Lanes, ManualClock, QueueConfig, Result, blocking};

use crate::support::{manual_queue, message, secs};

#[test]
fn one_long_step_fires_each_timer_at_its_own_time() -> Result<()> {
    let (clock, broker, dead) = manual_queue(QueueConfig::fifo());
    let queue = broker.create_queue("source", QueueConfig::fifo().dead_letter_after(1, "jobs"))?;
    let start = clock.now();
    assert_eq!(start, UNIX_EPOCH + secs(1_704_067_200));
    queue.send(message("A1"))?;
    drop(queue.receive()?);
    clock.advance(secs(3600));
    assert_eq!(dead.try_receive()?.unwrap().dead_letter().unwrap().moved_at, start + secs(30));
    Ok(())
}

#[test]
fn a_shared_clock_goes_on_when_one_of_its_users_is_closed() -> Result<()> {
    let (clock, broker, _queue) = manual_queue(QueueConfig::fifo());
    let lanes = Lanes::builder().clock(&clock).build()?;
    lanes.send("A", 1)?;
    drop(lanes.receive()?);
    broker.close()?;
    clock.advance(secs(30));
    assert_eq!(lanes.totals().leases_expired, 1);
    Ok(())
}

#[test]
fn a_seed_makes_ids_and_receipts_repeatable() -> Result<()> {
    let run = |seed| -> Result<_> {
        let broker = Broker::builder().clock(ManualClock::new()).seed(seed).memory();
        let queue = blocking::Broker::from(broker).create_queue("jobs", QueueConfig::fifo())?;
        Ok((queue.send(message("A1"))?.id(), queue.receive()?.receipt()))
    };
    assert_eq!(run(1)?, run(1)?);
    assert_ne!(run(1)?.0, run(2)?.0);
    Ok(())
}
