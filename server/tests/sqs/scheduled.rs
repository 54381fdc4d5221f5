//! What SQS clients see of the messages that the library schedules or lets expire.

use std::time::Duration;

use laneq::Message;

use crate::harness::*;

/// Sends `count` messages named `S1`, which are due in an hour.
fn schedule(t: &Fixture, queue: &str, count: usize) {
    let due = t.broker().now().unwrap() + Duration::from_secs(3600);
    let message =
        |id: usize| Message::new("S1").group("S").dedup_id(id.to_string()).enqueue_at(due);
    let queue = wait(t.broker().queue(queue)).unwrap();
    wait(queue.send_batch((0..count).map(message))).unwrap().all_ok().unwrap();
}

fn a_scheduled_message_counts_as_delayed_and_blocks_nothing(t: &Fixture) {
    let queue = t.fifo();
    schedule(t, "jobs.fifo", 1);
    queue.put("S2");
    assert_eq!(queue.counts(), [1, 0, 1]);
    assert_eq!(bodies(&queue.consume()), "S2");
    t.advance(3600);
    assert_eq!(queue.offers(), "S1");
}

fn a_move_task_neither_counts_nor_waits_for_scheduled_messages(t: &Fixture) {
    let (queue, dead) = t.with_dead_letters(".fifo", 1);
    schedule(t, "dead.fifo", 100);
    queue.put("A1");
    queue.fail("A1");
    t.advance(1);
    dead.start_move(json!({})).ok();
    let task = dead.task_with("Status", "COMPLETED");
    let counts = ["ToMove", "Moved"].map(|it| &task[format!("ApproximateNumberOfMessages{it}")]);
    assert_eq!(counts, [1, 1]);
    assert_eq!((queue.offers(), dead.counts()), ("A1".into(), [0, 0, 100]));
}

fn expired_messages_keep_their_dead_letter_queue_without_a_redrive_policy(t: &Fixture) {
    let (queue, dead) = t.with_dead_letters("", 1);
    let direct = wait(t.broker().queue("jobs")).unwrap();
    wait(direct.update_config(|config| config.dead_letter_expired(true))).unwrap();
    queue.set(json!({ "RedrivePolicy": "" })).ok();
    assert_eq!(queue.attributes().get("RedrivePolicy"), None);
    wait(direct.send(Message::new("A1").expires_after(Duration::from_secs(5)))).unwrap();
    t.advance(5);
    eventually(|| dead.offers() == "A1");
}

cases! {
    a_scheduled_message_counts_as_delayed_and_blocks_nothing,
    a_move_task_neither_counts_nor_waits_for_scheduled_messages,
    expired_messages_keep_their_dead_letter_queue_without_a_redrive_policy,
}
