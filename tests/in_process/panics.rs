//! A panic in the user's code does not wedge the queue.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::task::Wake;

use laneq::{Lanes, Queue, QueueConfig, Result};

use crate::support::{Drops, Flag, PATIENCE, manual_lanes, manual_queue, message, park, secs};

/// Panics when it is dropped, if it is armed.
#[derive(Debug)]
struct Bomb(bool);

impl Drop for Bomb {
    fn drop(&mut self) {
        assert!(!self.0, "a destructor panics on purpose");
    }
}

struct PanickingWaker;

impl Wake for PanickingWaker {
    fn wake(self: Arc<Self>) {
        panic!("a waker panics on purpose");
    }
}

fn panics<T>(action: impl FnOnce() -> T) -> bool {
    catch_unwind(AssertUnwindSafe(action)).is_err()
}

#[test]
fn a_destructor_that_panics_after_an_ack() -> Result<()> {
    let (_clock, lanes) = manual_lanes(Lanes::builder());
    lanes.send("A", Bomb(true))?;
    lanes.send("A", Bomb(false))?;
    let head = lanes.receive()?;
    let (_receive, woken) = park(lanes.receive_async(), Flag::default());
    assert!(panics(move || head.ack()));
    assert!(woken.is_set());
    assert_eq!(lanes.try_receive().unwrap().ack(), Ok(()));
    Ok(())
}

#[test]
fn a_destructor_that_panics_in_a_purge() -> Result<()> {
    let (_clock, lanes) = manual_lanes(Lanes::builder().capacity(1));
    lanes.send("A", Bomb(true))?;
    let (_send, woken) = park(lanes.send_wait_async("A", None, Bomb(false)), Flag::default());
    assert!(panics(|| lanes.purge_group("A")));
    assert!(woken.is_set());
    assert_eq!((lanes.stats().backlog, lanes.totals().purged), (0, 1));
    Ok(())
}

#[test]
fn a_destructor_that_panics_in_a_duplicate_send() -> Result<()> {
    let (_clock, lanes) = manual_lanes(Lanes::builder());
    lanes.send_dedup("A", "x", Bomb(false))?;
    assert!(panics(|| lanes.send_dedup("A", "x", Bomb(true))));
    assert!(lanes.send_dedup("A", "x", Bomb(false))?.is_duplicate());
    Ok(())
}

#[test]
fn a_waker_that_panics_in_a_send() -> Result<()> {
    let (_clock, lanes) = manual_lanes(Lanes::builder());
    let (broken, _) = park(lanes.receive_async(), PanickingWaker);
    let (_receive, woken) = park(lanes.receive_async(), Flag::default());
    lanes.send("A", 1)?;
    drop(broken);
    assert!(woken.is_set());
    assert_eq!(lanes.try_receive().unwrap().value(), &1);
    Ok(())
}

#[test]
fn a_waker_that_panics_in_a_close_costs_the_others_no_wake_up() {
    let (_clock, lanes) = manual_lanes(Lanes::<u8>::builder());
    let (broken, _) = park(lanes.receive_async(), PanickingWaker);
    let (_receive, woken) = park(lanes.receive_async(), Flag::default());
    lanes.close();
    drop(broken);
    assert!(woken.is_set());
}

#[test]
fn a_waker_that_panics_in_a_timer_does_not_stop_the_other_timers() -> Result<()> {
    let (clock, lanes) = manual_lanes(Lanes::builder());
    for group in ["A", "B"] {
        lanes.send(group, 1)?;
        drop(lanes.receive()?);
    }
    let _broken = park(lanes.receive_async(), PanickingWaker);
    clock.advance(secs(30));
    assert_eq!(lanes.totals().leases_expired, 2);
    Ok(())
}

#[test]
fn the_timer_thread_outlives_a_waker_that_panics() -> Result<()> {
    let lanes = Lanes::builder().visibility_timeout(None).build()?;
    lanes.send("A", 1)?;
    lanes.send("B", 2)?;
    let (a, b) = (lanes.receive()?, lanes.receive()?);
    let _broken = park(lanes.receive_async(), PanickingWaker);
    a.nack_after(secs(1) / 100)?;
    b.nack_after(secs(1) / 50)?;
    for _ in 0..2 {
        assert_eq!(lanes.receive_timeout(PATIENCE)?.unwrap().receive_count(), 2);
    }
    Ok(())
}

#[test]
fn a_destructor_that_panics_in_the_last_drop_leaks_no_other_value() -> Result<()> {
    let (drops, (_clock, lanes)) = (Drops::default(), manual_lanes(Lanes::builder()));
    for n in 0..1000 {
        lanes.send(n.to_string(), (Bomb(n == 0), drops.token()))?;
    }
    assert!(panics(|| drop(lanes)));
    assert_eq!(drops.count(), 1000);
    Ok(())
}

#[test]
fn a_waker_that_panics_costs_the_dead_letter_queue_no_wake_up() -> Result<()> {
    let (_clock, broker, dead) = manual_queue(QueueConfig::fifo());
    let source =
        broker.create_queue("source", QueueConfig::fifo().dead_letter_after(1, dead.name()))?;
    source.send_batch([message("A1"), message("A2")])?.all_ok()?;
    let head = source.receive()?;
    let (source, dead) = (Queue::from(source), Queue::from(dead));
    let _broken = park(source.receive(), PanickingWaker);
    let (_receive, woken) = park(dead.receive(), Flag::default());
    head.nack()?;
    assert!(woken.is_set());
    Ok(())
}
