//! The timer thread. These tests wait for events, and never measure how long those take.

use std::cell::Cell;
use std::sync::Arc;
use std::sync::mpsc::{RecvTimeoutError, Sender, channel};
use std::task::Wake;
use std::thread;
use std::time::Duration;

use laneq::blocking::{Broker, Delivery, Queue};
use laneq::{QueueConfig, ReceiveOptions, Result};

use crate::support::{PATIENCE, message, park, secs};

const MOMENT: Duration = Duration::from_millis(10);

fn queue(config: QueueConfig) -> Result<Queue> {
    Broker::memory().create_queue("jobs", config)
}

/// Receives with no timeout, whose own timer would make up for a lost wake-up.
fn woken(queue: &Queue) -> Result<Delivery> {
    let (queue, (sender, result)) = (queue.clone(), channel());
    thread::spawn(move || sender.send(queue.receive()).is_ok());
    result.recv_timeout(PATIENCE).expect("the receiver was never woken")
}

#[test]
fn an_expired_lease_wakes_a_receiver() -> Result<()> {
    let queue = queue(QueueConfig::fifo().visibility_timeout(MOMENT))?;
    queue.send(message("A1"))?;
    drop(queue.receive()?);
    assert_eq!(woken(&queue)?.receive_count(), 2);
    Ok(())
}

#[test]
fn a_near_timer_is_not_held_up_by_a_distant_one() -> Result<()> {
    let queue = queue(QueueConfig::fifo())?;
    queue.send(message("A1").delay(secs(86_400)))?;
    assert!(queue.receive_timeout(MOMENT)?.is_none());
    queue.send(message("B1").delay(MOMENT))?;
    assert_eq!(woken(&queue)?.body(), "B1");
    Ok(())
}

#[test]
fn a_dead_letter_moves_while_nobody_uses_its_source() -> Result<()> {
    let broker = Broker::memory();
    let dead = broker.create_queue("dead", QueueConfig::fifo())?;
    let queue = broker.create_queue("jobs", QueueConfig::fifo().dead_letter_after(1, "dead"))?;
    queue.send(message("A1"))?;
    drop(queue.receive_with(ReceiveOptions::new().visibility_timeout(MOMENT))?);
    assert_eq!(woken(&dead)?.body(), "A1");
    Ok(())
}

#[test]
fn retention_and_expiring_keys_make_room_for_a_waiting_send() -> Result<()> {
    let config = QueueConfig::fifo().retention(MOMENT).max_group_bytes(300);
    let queue = queue(config.dedup_window(2 * MOMENT).max_window_bytes(40))?;
    for id in ["x", "y", "z"] {
        queue.send_wait(message("A1").dedup_id(id))?;
    }
    queue.close()?;
    queue.drained()?;
    assert_eq!(queue.totals()?.expired_by_retention, 3);
    Ok(())
}

#[test]
fn the_timer_thread_ends_with_the_last_handle() -> Result<()> {
    thread_local! {
        static UNTIL_THREAD_ENDS: Cell<Option<Sender<String>>> = const { Cell::new(None) };
    }

    /// Reports the name of the thread that wakes it, and hangs up when that thread ends.
    struct Spy(Sender<String>);

    impl Wake for Spy {
        fn wake(self: Arc<Self>) {
            UNTIL_THREAD_ENDS.set(Some(self.0.clone()));
            self.0.send(thread::current().name().unwrap().to_owned()).unwrap();
        }
    }

    let queue = queue(QueueConfig::fifo())?;
    let (reports, reported) = channel();
    let receiver = laneq::Queue::from(queue.clone());
    let waiting = park(receiver.receive(), Spy(reports));
    queue.send(message("A1").delay(MOMENT))?;
    assert_eq!(reported.recv_timeout(PATIENCE).as_deref(), Ok("laneq-timers"));
    drop(waiting);
    drop((receiver, queue));
    assert_eq!(reported.recv_timeout(PATIENCE), Err(RecvTimeoutError::Disconnected));
    Ok(())
}
