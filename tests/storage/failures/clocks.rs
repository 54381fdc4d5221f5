//! A wall clock that is set while the store is open, or is wrong when it is opened again.

use std::time::{Duration, SystemTime};

use laneq::{Error, ManualClock, MessageState, QueueConfig, Receipt, Sent};

use crate::harness::{DIRECTORY, Machine, NOTHING, Store, large, message, name_of, secs, wait};

const YEAR: u64 = 365 * 24 * 3600;

/// What a run leaves: A1 leased for 30 s, B1 delayed for 60 s, and their keys for 300 s.
struct FirstRun {
    machine: Machine,
    time: SystemTime,
    sent: Sent,
    receipt: Receipt,
}

fn first_run(config: QueueConfig, clock_ahead_by: Duration) -> FirstRun {
    let machine = Machine::cramped().with(|settings| settings.keep_leases(true));
    machine.clock.advance(clock_ahead_by);
    let store = machine.create(config);
    store.send("A1");
    let receipt = store.receive().receipt();
    let sent = store.ok(store.jobs().send(message("B1").delay(secs(60))));
    store.cut_power();
    FirstRun { time: machine.clock.now(), machine: machine.fork(), sent, receipt }
}

fn states(store: &Store) -> Vec<MessageState> {
    store.peek("jobs").iter().map(|message| message.state()).collect()
}

#[test]
fn a_clock_that_is_behind_shortens_and_lengthens_nothing() {
    let FirstRun { machine, time, sent, .. } = first_run(QueueConfig::fifo(), secs(YEAR));
    let (store, clock) = (machine.open(), &machine.clock);
    assert_eq!(clock.now(), time);
    assert_eq!(store.ok(store.jobs().stats()).oldest_age, Some(Duration::ZERO));

    clock.advance(secs(29));
    assert_eq!(store.drain(), NOTHING);
    clock.advance(secs(1));
    assert_eq!(store.drain(), ["A1"]);
    clock.advance(secs(29));
    assert_eq!(store.drain(), NOTHING);
    clock.advance(secs(1));
    assert_eq!(store.drain(), ["B1"]);
    clock.advance(secs(239));
    assert!(store.send("B1").is_duplicate());
    clock.advance(secs(1));
    assert!(store.send("B1").sequence() > sent.sequence());
}

#[test]
fn a_clock_that_is_behind_revives_no_key_that_had_expired() {
    for closes in [false, true] {
        let FirstRun { machine, .. } = first_run(QueueConfig::fifo(), secs(YEAR));
        let store = machine.open();
        machine.clock.advance(secs(300));
        store.send("C1");
        if closes {
            store.close()
        } else {
            store.cut_power()
        }
        assert!(!machine.fork().open().send("A1").is_duplicate());
    }
}

#[test]
fn a_clean_close_saves_the_time_although_nothing_has_changed() {
    let machine = Machine::new();
    let store = machine.create(QueueConfig::fifo());
    store.send("A1");
    store.drain();
    machine.clock.advance(secs(300));
    store.close();

    let behind = machine.fork();
    let store = behind.open();
    assert_eq!(behind.clock.now(), machine.clock.now());
    assert!(!store.send("A1").is_duplicate());
}

#[test]
fn the_time_of_a_store_survives_the_compaction_of_the_commits_that_had_it() {
    let FirstRun { machine, time, .. } = first_run(QueueConfig::fifo(), secs(YEAR));
    let (store, segment) = (machine.open(), machine.segments().remove(0));
    for number in 0..30 {
        store.ok(store.jobs().send(large(&format!("C{number}"))));
        store.drain();
    }
    assert!(!machine.segments().contains(&segment));
    store.cut_power();

    let behind = machine.fork();
    assert_eq!(states(&behind.open()), [MessageState::InFlight, MessageState::Delayed]);
    assert_eq!(behind.clock.now(), time);
}

#[test]
fn the_system_clock_goes_on_from_a_store_that_is_far_in_the_future() {
    let config = QueueConfig::fifo().visibility_timeout(secs(3600)).dedup_window(secs(3600));
    let FirstRun { machine, time, sent, receipt } = first_run(config, secs(150 * YEAR));
    let builder = machine.builder().clock(laneq::Clock::system());
    let broker = wait(builder.open(DIRECTORY)).unwrap();
    let jobs = laneq::blocking::Broker::from(broker).queue("jobs").unwrap();

    assert!(jobs.send(message("B1")).unwrap().is_duplicate());
    jobs.ack(receipt).unwrap();
    jobs.purge_group("B").unwrap();
    // If time stood still until the wall clock caught up, this delay would take 150 years.
    let later = jobs.send(message("B2").delay(Duration::from_millis(5))).unwrap();
    let delivery = wait(laneq::Queue::from(jobs).receive()).unwrap();
    assert_eq!(name_of(&delivery), "B2");
    assert!(later.sequence() > sent.sequence());
    assert!(delivery.sent_at() < time, "the times that it shows follow the wall clock");
}

#[test]
fn a_clock_far_ahead_ends_leases_delays_and_keys_and_loses_nothing() {
    // The last is beyond the end of the clock.
    for ahead in [secs(300), secs(100 * YEAR), Duration::MAX] {
        let FirstRun { machine, sent, receipt, .. } = first_run(QueueConfig::fifo(), secs(0));
        machine.clock.advance(ahead);
        let store = machine.open();
        let late = store.run(store.jobs().ack(receipt)).unwrap_err();
        assert!(matches!(late, Error::LeaseLost { .. }), "{late}");
        assert!(store.send("B1").sequence() > sent.sequence());
        store.cut_power();

        let corrected = machine.fork();
        assert!(corrected.clock.now() == ManualClock::new().now());
        assert_eq!(corrected.open().drain(), ["A1", "B1", "B1"]);
    }
}

#[test]
fn retention_counts_only_the_time_that_the_store_is_open() {
    let FirstRun { machine, .. } = first_run(QueueConfig::fifo().retention(secs(3600)), secs(0));
    for open_for in [1000, 2599] {
        machine.clock.advance(secs(YEAR));
        let store = machine.open();
        machine.clock.advance(secs(open_for));
        assert_eq!(store.names(), ["A1", "B1"]);
        store.close();
    }
    let store = machine.open();
    machine.clock.advance(secs(1));
    assert_eq!(store.ok(store.jobs().totals()).expired_by_retention, 2);
}

#[test]
fn a_step_while_it_is_open_ends_nothing_at_the_next_open() {
    let steps: [fn(SystemTime) -> SystemTime; 2] = [|now| now + secs(YEAR), |now| now - secs(YEAR)];
    for (step, closes) in steps.into_iter().flat_map(|step| [(step, false), (step, true)]) {
        let FirstRun { machine, .. } = first_run(QueueConfig::fifo().retention(secs(99)), secs(0));
        let (store, clock) = (machine.open(), &machine.clock);
        clock.set(step(clock.now()));
        let sent_at = clock.now();
        store.send("C1");
        if closes {
            store.close()
        } else {
            store.cut_power()
        }

        clock.advance(secs(29));
        let store = machine.open();
        use MessageState::{Delayed, InFlight, Visible};
        assert_eq!(states(&store), [InFlight, Delayed, Visible]);
        assert!(store.send("A1").is_duplicate());
        assert_eq!(store.peek("jobs")[2].sent_at(), sent_at);
        clock.advance(secs(31));
        assert_eq!(states(&store), [Visible; 3]);
    }
}

#[test]
fn one_open_with_the_clock_a_year_ahead_destroys_nothing_and_leaves_no_wrong_time() {
    let config = QueueConfig::fifo().retention(secs(3600)).keep_history(secs(3600));
    let FirstRun { machine, time, .. } = first_run(config, secs(0));
    let store = machine.open();
    store.send("H1");
    store.drain();
    store.close();
    machine.clock.set(time + secs(YEAR));
    machine.open().close();

    machine.clock.set(time + secs(10));
    let store = machine.open();
    store.send("C1");
    assert_eq!((store.names(), store.history_of("jobs")), (names("A1 B1 C1"), names("H1")));
    let times = Vec::from_iter(store.peek("jobs").iter().map(|message| message.sent_at()));
    assert_eq!(times, [time, time, time + secs(10)]);
}

fn names(list: &str) -> Vec<String> {
    list.split(' ').map(str::to_owned).collect()
}
