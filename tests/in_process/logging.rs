//! The engine's `tracing` events.

use std::cell::RefCell;
use std::io;
use std::sync::Once;

use laneq::{Message, Nack, QueueConfig, Result};
use tracing::Level;
use tracing_subscriber::filter::dynamic_filter_fn;
use tracing_subscriber::prelude::*;

use crate::support::{manual_queue, message, secs};

thread_local! {
    static LOG: RefCell<Option<Vec<u8>>> = const { RefCell::new(None) };
}

struct ThisThread;

impl io::Write for ThisThread {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        LOG.with_borrow_mut(|log| log.get_or_insert_default().write(bytes))
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// The lines that `action` logs on this thread at `level`.
fn logged(level: Level, action: impl FnOnce() -> Result<()>) -> Vec<String> {
    // A global subscriber, because `tracing` caches across threads whether anyone listens.
    static SUBSCRIBE: Once = Once::new();
    SUBSCRIBE.call_once(|| {
        let format = tracing_subscriber::fmt().without_time().with_ansi(false);
        let subscriber = format.with_max_level(Level::TRACE).with_writer(|| ThisThread).finish();
        let recording = || LOG.try_with(|log| log.borrow().is_some()).unwrap_or(false);
        subscriber.with(dynamic_filter_fn(move |_, _| recording())).init();
    });
    LOG.set(Some(Vec::new()));
    action().unwrap();
    let log = String::from_utf8(LOG.take().unwrap()).unwrap();
    let lines = log.lines().map(str::trim_start);
    lines.filter(|line| line.starts_with(level.as_str())).map(str::to_owned).collect()
}

#[track_caller]
fn assert_one_line(lines: &[String], fragments: &[&str]) {
    assert_eq!(lines.len(), 1, "{lines:#?}");
    for fragment in fragments {
        assert!(lines[0].contains(fragment), "{fragment:?} is not in {:?}", lines[0]);
    }
}

#[test]
fn each_receive_is_logged_at_debug_level() -> Result<()> {
    let (_clock, _broker, queue) = manual_queue(QueueConfig::fifo());
    let id = queue.send(message("A1"))?.id();
    let lines = logged(Level::DEBUG, || (0..2).try_for_each(|_| queue.receive()?.nack()));
    let fields = format!(r#"queue="jobs" message_id={id} group="A""#);
    assert_eq!(lines, [1, 2].map(|n| format!("DEBUG laneq: received {fields} receive_count={n}")));
    Ok(())
}

#[test]
fn ordinary_work_warns_of_nothing() {
    let (clock, _broker, queue) = manual_queue(QueueConfig::fifo().content_dedup(true));
    let lines = logged(Level::WARN, || {
        queue.send_batch([message("A1"), message("A1")])?.all_ok()?;
        queue.receive()?.nack()?;
        queue.receive()?.ack()?;
        clock.advance(secs(3600));
        Ok(())
    });
    assert_eq!(lines, [""; 0]);
}

#[test]
fn an_expired_lease_and_a_late_ack_name_cause_and_remedy() -> Result<()> {
    let (clock, _broker, queue) = manual_queue(QueueConfig::fifo());
    let id = queue.send(message("A1"))?.id().to_string();
    let stalled = queue.receive()?;
    let lines = logged(Level::WARN, || {
        clock.advance(secs(32));
        Ok(())
    });
    assert_one_line(&lines, &["a lease expired", "extend the lease", &id, r#"group="A""#]);
    let lines = logged(Level::WARN, || stalled.ack().or(Ok(())));
    assert_one_line(&lines, &["after its lease had ended", "extend the lease", &id, "late_by=2s"]);
    Ok(())
}

#[test]
fn an_ack_after_a_revocation_does_not_blame_the_timeout() -> Result<()> {
    let (_clock, _broker, queue) = manual_queue(QueueConfig::fifo());
    queue.send(message("A1"))?;
    let revoked = queue.receive()?;
    queue.revoke_lease("A")?;
    let lines = logged(Level::WARN, || revoked.ack().or(Ok(())));
    assert_one_line(&lines, &["after its lease had ended", "look for a revocation"]);
    Ok(())
}

#[test]
fn a_held_group_names_cause_and_remedy() -> Result<()> {
    let (_clock, _broker, queue) = manual_queue(QueueConfig::fifo().hold_after(1));
    queue.send(message("A1"))?;
    let lines = logged(Level::WARN, || queue.receive()?.nack_with(Nack::new().reason("bad JSON")));
    assert_one_line(&lines, &["is held", "used up its attempts", "resume the group", "bad JSON"]);
    Ok(())
}

#[test]
fn a_dead_letter_names_cause_and_remedy() -> Result<()> {
    let (_clock, broker, _dead) = manual_queue(QueueConfig::fifo());
    let queue = broker.create_queue("source", QueueConfig::fifo().dead_letter_after(1, "jobs"))?;
    queue.send(message("A1"))?;
    let lines = logged(Level::WARN, || queue.receive()?.nack_with(Nack::new().reason("bad JSON")));
    assert_one_line(&lines, &[r#"dead_letter_queue="jobs""#, "bad JSON", "then redrive it"]);
    Ok(())
}

#[test]
fn each_warning_comes_once_in_ten_seconds_and_counts_those_left_out() -> Result<()> {
    let brief = QueueConfig::fifo().visibility_timeout(secs(1));
    let (clock, broker, holding) = manual_queue(brief.clone().hold_after(1));
    broker.create_queue("dead", QueueConfig::fifo())?;
    let moving = broker.create_queue("moving", brief.dead_letter_after(1, "dead"))?;
    for (queue, outcome) in [(holding, "is held"), (moving, "was moved")] {
        // One message a second expires, meets the policy and is acked too late.
        let lines = logged(Level::WARN, || {
            for group in 0..11 {
                queue.send(Message::new("").group(group.to_string()))?;
                let stalled = queue.receive()?;
                clock.advance(secs(1));
                stalled.ack().unwrap_err();
            }
            Ok(())
        });
        assert_eq!(lines.len(), 6, "{lines:#?}");
        for (index, kind) in ["a lease expired", outcome, "an ack came after"].iter().enumerate() {
            assert_one_line(&lines[index..][..1], &[kind, "suppressed=0"]);
            assert_one_line(&lines[index + 3..][..1], &[kind, "suppressed=9"]);
        }
    }
    Ok(())
}

#[test]
fn the_users_text_is_escaped() -> Result<()> {
    let text = "x\nWARN forged \x1b[2J";
    let (_clock, broker, _jobs) = manual_queue(QueueConfig::fifo());
    let queue = broker.create_queue(text, QueueConfig::fifo().hold_after(1))?;
    queue.send(Message::new("").group(text))?;
    let lines = logged(Level::WARN, || queue.receive()?.nack_with(Nack::new().reason(text)));
    assert_eq!(lines.len(), 1);
    assert_eq!(lines[0].matches(r#""x\nWARN forged \u{1b}[2J""#).count(), 3, "{lines:?}");
    Ok(())
}

#[test]
fn opening_a_queue_logs_only_what_changed() {
    let (_clock, broker, _jobs) = manual_queue(QueueConfig::fifo());
    let open = || broker.create_queue("jobs", QueueConfig::fifo().delay(secs(5))).map(drop);
    assert_one_line(&logged(Level::INFO, open), &["reconfigured", "changes=delay: 0ns -> 5s"]);
    assert_eq!(logged(Level::INFO, open), [""; 0]);
}

#[test]
fn dropping_a_broker_with_messages_warns_unless_it_was_closed() {
    let abandon = |close: bool| {
        logged(Level::WARN, || {
            let (_clock, broker, queue) = manual_queue(QueueConfig::fifo());
            queue.send_batch([message("A1"), message("B1")])?.all_ok()?;
            if close { broker.close().map(drop) } else { Ok(()) }
        })
    };
    assert_one_line(&abandon(false), &["last handle was dropped", r#"queue="jobs" messages=2"#]);
    assert_eq!(abandon(true), [""; 0]);
}

#[test]
fn retention_drops_are_logged_at_a_limited_rate() {
    let (clock, _broker, queue) = manual_queue(QueueConfig::fifo().retention(secs(60)));
    let lines = logged(Level::WARN, || {
        queue.send_batch(["A1", "A2", "B1", "C1"].map(message))?.all_ok()?;
        clock.advance(secs(60));
        Ok(())
    });
    assert_one_line(&lines, &["end of their retention", r#"queue="jobs""#, "messages=2"]);
}
