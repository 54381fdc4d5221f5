//! `OwnedLanes` hands each value over once, and blocks its group until the guard is dropped.

use std::cell::Cell;
use std::fmt::Debug;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::pin::Pin;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::sync::{Arc, Mutex};
use std::task::{Context, Waker};
use std::thread;
use std::time::Duration;

use laneq::blocking::wait;
use laneq::{
    DedupScope, Error, GroupGuard, GroupQuery, Limit, ManualClock, OwnedLanes, OwnedLanesBuilder,
    Result, SendError, limits,
};
use tokio::sync::oneshot;
use tokio::task::JoinSet;

use crate::support::{Drops, Flag, PATIENCE, park, secs};

/// More groups than the lanes keep once they are empty.
const MANY_GROUPS: usize = 40_000;

/// It is `Send`, but not `Sync`, `Clone` or `Debug`.
struct OnlySend(Cell<u32>);

const _: fn(&OwnedLanes<OnlySend>) = |lanes| {
    fn handle<T: Clone + Debug + Default + Send + Sync + 'static>() {}
    fn shareable<T: Debug + Send + Sync + Unpin + 'static>() {}
    fn sendable(_: impl Send) {}
    handle::<OwnedLanes<OnlySend>>();
    shareable::<GroupGuard<OnlySend>>();
    shareable::<OwnedLanesBuilder<OnlySend>>();
    sendable(lanes.receive_async());
    sendable(lanes.receive_batch_async(2));
    sendable(lanes.send_wait_async("A", None, OnlySend(Cell::new(0))));
    sendable(lanes.iter());
};

fn manual<T: Send>(builder: OwnedLanesBuilder<T>) -> (ManualClock, OwnedLanes<T>) {
    let clock = ManualClock::new();
    let lanes = builder.clock(&clock).build().unwrap();
    (clock, lanes)
}

/// Takes the next value, and drops its guard.
fn next<T: Send>(lanes: &OwnedLanes<T>) -> Option<T> {
    lanes.try_receive().map(|(value, _guard)| value)
}

/// As `park`, for a receive that yields once before it waits.
fn park_receive<F: Future>(receive: F) -> (Pin<Box<F>>, Arc<Flag>) {
    let ((mut receive, yielded), woken) = (park(receive, Flag::default()), Arc::<Flag>::default());
    assert!(yielded.is_set());
    let poll = receive.as_mut().poll(&mut Context::from_waker(&Waker::from(woken.clone())));
    assert!(poll.is_pending() && !woken.is_set());
    (receive, woken)
}

/// Leaves so many lanes empty that a guard reclaims any other that it empties.
fn crowd(lanes: &OwnedLanes<u32>) {
    for group in 0..MANY_GROUPS {
        lanes.send(group.to_string(), 0).unwrap();
        assert_eq!(next(lanes), Some(0));
    }
}

#[test]
fn a_value_that_is_not_sync_moves_to_another_thread() {
    let lanes = OwnedLanes::new();
    lanes.send("A", OnlySend(Cell::new(7))).unwrap();
    let received = thread::spawn(move || lanes.receive().unwrap().0).join().unwrap();
    assert_eq!(received.0.get(), 7);
}

#[test]
fn boxed_closures_run_in_order() -> Result<()> {
    let lanes = OwnedLanes::<Box<dyn FnOnce(String) -> String + Send>>::new();
    for word in ["one ", "two"].map(String::from) {
        lanes.send("A", Box::new(move |text| text + &word))?;
    }
    lanes.close();
    assert_eq!(lanes.iter().fold(String::new(), |text, (add, _guard)| add(text)), "one two");
    Ok(())
}

#[tokio::test(flavor = "multi_thread", worker_threads = 4)]
async fn tasks_reply_through_oneshot_senders() {
    let lanes = OwnedLanes::<(u32, oneshot::Sender<u32>)>::new();
    let handler = |lanes: OwnedLanes<(u32, oneshot::Sender<u32>)>| async move {
        while let Ok(((number, reply), _guard)) = lanes.receive_async().await {
            tokio::task::yield_now().await;
            reply.send(number + 1).unwrap();
        }
    };
    let client = |lanes: OwnedLanes<_>| async move {
        for number in 0..500 {
            let (reply, answer) = oneshot::channel();
            lanes.send_wait_async((number % 3).to_string(), None, (number, reply)).await.unwrap();
            assert_eq!(answer.await, Ok(number + 1));
        }
    };
    let handlers = JoinSet::from_iter((0..4).map(|_| handler(lanes.clone())));
    JoinSet::from_iter((0..8).map(|_| client(lanes.clone()))).join_all().await;
    lanes.close();
    handlers.join_all().await;
    assert_eq!(lanes.totals().acked, 4000);
}

#[test]
fn a_guard_blocks_its_own_group_and_no_other() -> Result<()> {
    let (_clock, lanes) = manual(OwnedLanes::builder());
    let sent = lanes.send("A", 1)?;
    lanes.send("A", 2)?;
    lanes.send("B", 3)?;
    let (first, guard) = lanes.receive()?;
    assert_eq!((first, guard.group()), (1, "A"));
    assert_eq!((guard.id(), guard.sequence()), (sent.id(), sent.sequence()));
    assert_eq!((next(&lanes), next(&lanes)), (Some(3), None));
    thread::spawn(move || drop(guard)).join().unwrap();
    assert_eq!((next(&lanes), next(&lanes)), (Some(2), None));
    Ok(())
}

#[test]
fn no_length_of_time_frees_a_group_or_repeats_a_value() -> Result<()> {
    let (clock, lanes) = manual(OwnedLanes::builder());
    lanes.send_batch([("A", 1), ("A", 2)]).all_ok()?;
    let (_, guard) = lanes.receive()?;
    for time in [secs(31), limits::DURATION, Duration::MAX] {
        clock.advance(time);
        assert_eq!(next(&lanes), None);
    }
    drop(guard);
    assert_eq!((next(&lanes), next(&lanes)), (Some(2), None));
    let totals = lanes.totals();
    assert_eq!((totals.received, totals.acked), (2, 2));
    assert_eq!((totals.redelivered, totals.leases_expired, totals.late_acks), (0, 0, 0));
    Ok(())
}

#[test]
fn pausing_and_resuming_a_group_leaves_its_guard_in_force() -> Result<()> {
    let (_clock, lanes) = manual(OwnedLanes::builder());
    lanes.send_batch([("A", 1), ("A", 2)]).all_ok()?;
    let (_, guard) = lanes.receive()?;
    lanes.pause_group("A")?;
    assert!(lanes.resume_group("A")? && !lanes.resume_group("A")?);
    assert_eq!(next(&lanes), None);
    lanes.pause_group("A")?;
    drop(guard);
    assert_eq!(next(&lanes), None);
    lanes.resume_group("A")?;
    assert_eq!((next(&lanes), next(&lanes)), (Some(2), None));
    Ok(())
}

#[test]
fn a_value_is_in_flight_until_its_guard_is_dropped() -> Result<()> {
    let (clock, lanes) = manual(OwnedLanes::builder());
    lanes.send_batch([("A", 1), ("A", 2)]).all_ok()?;
    let (_, guard) = lanes.receive()?;
    clock.advance(secs(100));
    let (counts, stats, group) = (lanes.counts(), lanes.stats(), lanes.group("A")?.unwrap());
    assert_eq!((counts.visible, counts.in_flight), (1, 1));
    assert_eq!((stats.visible, stats.in_flight, stats.backlog, stats.totals.acked), (1, 1, 2, 0));
    assert_eq!((group.depth, group.head.unwrap().lease_age), (2, Some(secs(100))));
    assert_eq!(lanes.groups(GroupQuery::new().blocked_only())?.groups.len(), 1);
    drop(guard);
    let stats = lanes.stats();
    assert_eq!((stats.visible, stats.in_flight, stats.backlog, stats.totals.acked), (1, 0, 1, 1));
    Ok(())
}

#[test]
fn a_timed_receive_gives_a_value_or_nothing() -> Result<()> {
    let lanes = OwnedLanes::new();
    lanes.send_batch([("A", 1), ("A", 2)]).all_ok()?;
    let (first, guard) = lanes.receive_timeout(PATIENCE)?.unwrap();
    assert!(lanes.receive_timeout(Duration::from_millis(2))?.is_none());
    drop(guard);
    assert_eq!((first, lanes.receive_timeout(Duration::MAX)?.unwrap().0), (1, 2));
    Ok(())
}

#[test]
fn each_value_of_a_batch_has_its_own_guard() -> Result<()> {
    let (_clock, lanes) = manual(OwnedLanes::builder());
    lanes.send_batch([("A", 1), ("B", 2), ("A", 3), ("B", 4), ("A", 5)]).all_ok()?;
    let [(1, a), (2, b)] = <[_; 2]>::try_from(lanes.receive_batch(10)?).unwrap() else { panic!() };
    let values = |batch: Vec<_>| Vec::from_iter(batch.into_iter().map(|(value, _guard)| value));
    assert!(lanes.try_receive_batch(10).is_empty());
    drop(b);
    assert_eq!(values(lanes.try_receive_batch(10)), [4]);
    drop(a);
    assert_eq!(values(wait(lanes.receive_batch_async(10))?), [3]);
    assert!(matches!(lanes.receive_batch(0), Err(Error::Invalid { .. })));
    assert_eq!(next(&lanes), Some(5));
    Ok(())
}

#[test]
fn a_duplicate_is_dropped_at_once() -> Result<()> {
    let builder = OwnedLanes::builder().dedup_scope(DedupScope::Group).dedup_window(secs(5));
    let ((clock, lanes), drops) = (manual(builder), Drops::default());
    assert!(!lanes.send_dedup("A", "x", drops.token())?.is_duplicate());
    let batch = [("A", "x", drops.token()), ("B", "x", drops.token())];
    let sent = lanes.send_dedup_batch(batch).all_ok()?;
    assert_eq!((sent[0].is_duplicate(), sent[1].is_duplicate(), drops.count()), (true, false, 1));
    clock.advance(secs(6));
    assert!(!lanes.send_wait("A", Some("x"), drops.token())?.is_duplicate());
    Ok(())
}

#[test]
fn every_refusal_hands_the_value_back() -> Result<()> {
    let (_clock, lanes) = manual(OwnedLanes::builder().capacity(2).group_capacity(1));
    let refusal = |sent: Result<_, SendError<u32>>| sent.unwrap_err().into_parts();
    lanes.send_batch([("A", 1), ("B", 2)]).all_ok()?;
    assert!(matches!(refusal(lanes.send("", 3)), (Error::Invalid { .. }, 3)));
    let (group, all) = (refusal(lanes.send_dedup("A", "x", 4)), refusal(lanes.send("C", 5)));
    assert!(matches!(group, (Error::Full { limit: Limit::GroupBacklog(_), .. }, 4)));
    assert!(matches!(all, (Error::Full { limit: Limit::Backlog, .. }, 5)));
    assert_eq!(refusal(lanes.send_batch([("C", 6)]).all_ok().map(|sent| sent[0])).1, 6);
    lanes.close();
    assert_eq!(refusal(lanes.send_wait("C", None, 7)), (Error::QueueClosed, 7));
    assert_eq!(refusal(wait(lanes.send_wait_async("C", None, 8))), (Error::QueueClosed, 8));
    Ok(())
}

#[test]
fn a_sender_waits_for_the_guard_and_not_only_for_the_receive() -> Result<()> {
    for is_crowded in [false, true] {
        let (_clock, lanes) = manual(OwnedLanes::builder().capacity(1));
        is_crowded.then(|| crowd(&lanes));
        lanes.send("A", 1)?;
        let (send, woken) = park(lanes.send_wait_async("A", None, 2), Flag::default());
        let (_, guard) = lanes.receive()?;
        assert!(!woken.is_set());
        drop(guard);
        assert!(woken.is_set());
        wait(send)?;
        assert_eq!(next(&lanes), Some(2));
    }
    Ok(())
}

#[test]
fn a_dropped_receive_loses_no_value_and_passes_on_its_wake_up() -> Result<()> {
    let (_clock, lanes) = manual(OwnedLanes::builder());
    let yielding = park(lanes.receive_async(), Flag::default());
    let (single, single_woken) = park_receive(lanes.receive_async());
    let (batch, batch_woken) = park_receive(lanes.receive_batch_async(5));
    let (last, last_woken) = park_receive(lanes.receive_async());
    lanes.send("A", 1)?;
    assert!(single_woken.is_set() && !batch_woken.is_set());
    drop((yielding, single));
    assert!(batch_woken.is_set() && !last_woken.is_set());
    drop(batch);
    assert!(last_woken.is_set());
    assert_eq!((wait(last)?.0, lanes.totals().received), (1, 1));
    Ok(())
}

#[test]
fn closed_lanes_drain_when_the_last_guard_is_dropped() -> Result<()> {
    for is_crowded in [false, true] {
        let (_clock, lanes) = manual(OwnedLanes::builder());
        is_crowded.then(|| crowd(&lanes));
        lanes.send("A", 1)?;
        lanes.close();
        let (_, guard) = lanes.receive()?;
        let (receive, woken) = park_receive(lanes.receive_async());
        assert!(!lanes.is_drained());
        drop(guard);
        assert!(woken.is_set() && lanes.is_drained());
        assert_eq!(wait(receive).unwrap_err(), Error::Drained);
        assert_eq!(lanes.iter().count(), 0);
    }
    Ok(())
}

#[test]
fn a_handler_that_panics_frees_its_group_and_is_not_tried_again() -> Result<()> {
    let (_clock, lanes) = manual(OwnedLanes::builder());
    lanes.send_batch([("A", 1), ("A", 2)]).all_ok()?;
    let received = lanes.receive()?;
    let (receive, woken) = park_receive(lanes.receive_async());
    let handler = move || {
        let (value, _guard) = received;
        assert_ne!(value, 1, "a handler panics on purpose");
    };
    assert!(catch_unwind(AssertUnwindSafe(handler)).is_err() && woken.is_set());
    assert_eq!(wait(receive)?.0, 2);
    assert_eq!(next(&lanes), None);
    Ok(())
}

#[test]
fn each_value_is_dropped_once_when_the_last_handle_is() -> Result<()> {
    let ((_clock, lanes), drops) = (manual(OwnedLanes::builder()), Drops::default());
    lanes.send_batch(["A", "A", "B", "C"].map(|group| (group, drops.token()))).all_ok()?;
    drop(lanes.receive()?);
    let (value, guard) = lanes.receive()?;
    let other = lanes.clone();
    drop(lanes);
    assert_eq!(drops.count(), 1);
    drop(other);
    assert_eq!((drops.count(), guard.group()), (3, "B"));
    drop(guard);
    assert_eq!(drops.count(), 3);
    drop(value);
    assert_eq!(drops.count(), 4);
    Ok(())
}

#[test]
fn groups_that_are_used_once_take_bounded_memory() {
    let (clock, lanes) = manual(OwnedLanes::builder());
    let first = allocation_counter::measure(|| crowd(&lanes)).bytes_current;
    let later = allocation_counter::measure(|| {
        for group in MANY_GROUPS..3 * MANY_GROUPS {
            lanes.send(group.to_string(), 1).unwrap();
            assert_eq!(next(&lanes), Some(1));
        }
    });
    assert!(later.bytes_current < first / 4, "{first} bytes, and then {later:?}");
    let idle = allocation_counter::measure(|| clock.advance(secs(5))).bytes_current;
    assert!(first + later.bytes_current + idle < 64 << 10, "the empty lanes were not reclaimed");
    let stats = lanes.stats();
    assert_eq!((stats.totals.acked, stats.backlog), (3 * MANY_GROUPS as u64, 0));
    assert_eq!(lanes.counts().messages(), 0);
}

#[test]
fn many_threads_take_each_value_once_in_order_and_one_for_each_group_at_a_time() {
    const GROUPS: usize = 8;
    const VALUES: u32 = 3000;
    for is_crowded in [false, true] {
        let (_clock, lanes) = manual(OwnedLanes::builder().group_capacity(2));
        is_crowded.then(|| crowd(&lanes));
        let groups = [(); GROUPS].map(|()| (AtomicBool::new(false), Mutex::new(Vec::new())));
        let senders = AtomicUsize::new(GROUPS);
        let send = |group: usize| {
            for value in 0..VALUES {
                lanes.send_wait(format!("g{group}"), None, value).unwrap();
            }
            if senders.fetch_sub(1, SeqCst) == 1 {
                lanes.close();
            }
        };
        let handle = || {
            for (value, guard) in lanes.iter() {
                let (is_busy, seen) = &groups[guard.group()[1..].parse::<usize>().unwrap()];
                assert!(!is_busy.swap(true, SeqCst), "two handlers have one group");
                seen.lock().unwrap().push(value);
                is_busy.store(false, SeqCst);
            }
        };
        thread::scope(|scope| {
            for group in 0..GROUPS {
                scope.spawn(move || send(group));
                scope.spawn(handle);
            }
        });
        for (_, seen) in groups {
            assert_eq!(seen.into_inner().unwrap(), Vec::from_iter(0..VALUES));
        }
    }
}
