//! `ReceiveRequestAttemptId`.

use crate::harness::*;

fn with_id(id: &str) -> Value {
    json!({ "ReceiveRequestAttemptId": id })
}

fn attempt(queue: &Queue) -> Vec<Value> {
    queue.receive(with_id("x"))
}

fn a_retry_gets_the_same_answer_and_restarts_its_timeout(t: &Fixture) {
    let queue = t.fifo();
    queue.put("A1 A2 B1");
    let first = attempt(&queue);
    assert_eq!(bodies(&first), "A1 A2 B1");
    queue.put("C1");
    for _ in 0..3 {
        t.advance(29);
        assert_eq!(attempt(&queue), first);
    }
    t.advance(29);
    assert_eq!(bodies(&queue.receive(with_id("y"))), "C1");
    queue.delete(&first[0]).ok();
    t.advance(1);
    assert_eq!(queue.offers(), "A2 B1");
}

fn after_any_change_a_retry_is_a_fresh_receive(t: &Fixture) {
    type Change<'a> = &'a dyn Fn(&Queue, &Value);
    let changes: [(Change, _); 4] = [
        (&|queue, message| _ = queue.delete(message).ok(), "C1"),
        (&|queue, message| _ = queue.hide(message, 60).ok(), "C1"),
        (&|queue, message| _ = queue.hide(message, 0).ok(), "C1 B1"),
        (&|_, _| t.advance(30), "C1 A1 B1"),
    ];
    for (number, (change, offered)) in changes.into_iter().enumerate() {
        let queue = t.create(&format!("{number}.fifo"), json!({}));
        queue.put("A1 B1");
        let first = attempt(&queue);
        queue.put("C1");
        change(&queue, &first[1]);
        let fresh = attempt(&queue);
        assert_eq!(bodies(&fresh), offered);
        assert_eq!(attempt(&queue), fresh);
    }
}

fn an_answer_is_remembered_for_five_minutes_and_an_empty_one_not_at_all(t: &Fixture) {
    let queue = t.create("jobs.fifo", json!({ "VisibilityTimeout": "1000" }));
    assert_eq!(bodies(&attempt(&queue)), "");
    queue.put("A1");
    for (seconds, offered) in [(100, "A1"), (299, "A1"), (2, "")] {
        t.advance(seconds);
        assert_eq!(bodies(&attempt(&queue)), offered);
    }
}

fn an_id_belongs_to_one_fifo_queue(t: &Fixture) {
    let queues = [t.fifo(), t.create("other.fifo", json!({})), t.standard()];
    for (queue, name) in queues.iter().zip(["A1", "B1", "C1"]) {
        queue.put(name);
        assert_eq!(bodies(&attempt(queue)), name);
    }
    assert_eq!(queues.each_ref().map(|queue| bodies(&attempt(queue))), ["A1", "B1", ""]);
    for bad in ["", "a b", &"a".repeat(129)] {
        queues[0].call("ReceiveMessage", with_id(bad)).refused(INVALID, "ReceiveRequestAttemptId");
    }
    queues[0].call("DeleteQueue", json!({})).ok();
    t.fifo().put("D1");
    assert_eq!(bodies(&attempt(&queues[0])), "D1");
}

fn a_client_that_never_changes_its_id_still_gets_every_message(t: &Fixture) {
    let queue = t.fifo();
    for name in (0..40).map(|number| format!("A{number}")) {
        queue.put(&name);
        let messages = attempt(&queue);
        assert_eq!(bodies(&messages), name);
        queue.delete(&messages[0]).ok();
    }
}

/// The client has given up on the first, and the server has not heard.
fn a_retry_that_overlaps_its_original_gets_the_same_answer(t: &Fixture) {
    let queue = t.fifo();
    let (original, retry) = (queue.waiting(with_id("x")), queue.waiting(with_id("x")));
    queue.call("SendMessageBatch", json!({ "Entries": [entry("A1"), entry("B1")] })).ok();
    let answer = original.finish().ok();
    assert_eq!(bodies(&items(&answer["Messages"])), "A1");
    assert_eq!(retry.finish().ok(), answer);
}

fn a_retry_waits_no_longer_for_having_overlapped(t: &Fixture) {
    let queue = t.fifo();
    let original = queue.waiting(with_id("x"));
    t.advance(5);
    let retry = queue.waiting(with_id("x"));
    t.advance(15);
    assert_eq!(original.finish().ok(), json!({}));
    t.catch_up();
    assert!(retry.still_waits());
    t.advance(5);
    assert_eq!(retry.finish().ok(), json!({}));
}

fn retries_at_the_same_time_all_get_the_answer(t: &Fixture) {
    let queue = t.fifo();
    queue.put("A1 B1");
    let answer = queue.call("ReceiveMessage", with_id("x")).ok();
    t.advance(1);
    for retry in [(); 8].map(|()| queue.begin("ReceiveMessage", with_id("x"))) {
        assert_eq!(retry.finish().ok(), answer);
    }
}

fn a_retry_that_hangs_up_does_not_spoil_the_next(t: &Fixture) {
    let queue = t.fifo();
    queue.put("A1");
    let answer = attempt(&queue);
    for _ in 0..5 {
        t.advance(1);
        drop(queue.begin("ReceiveMessage", with_id("x")));
        t.catch_up();
        assert_eq!(attempt(&queue), answer);
    }
}

cases! {
    a_retry_gets_the_same_answer_and_restarts_its_timeout,
    after_any_change_a_retry_is_a_fresh_receive,
    an_answer_is_remembered_for_five_minutes_and_an_empty_one_not_at_all,
    an_id_belongs_to_one_fifo_queue,
    a_client_that_never_changes_its_id_still_gets_every_message,
    a_retry_that_overlaps_its_original_gets_the_same_answer,
    a_retry_waits_no_longer_for_having_overlapped,
    retries_at_the_same_time_all_get_the_answer,
    a_retry_that_hangs_up_does_not_spoil_the_next,
}
