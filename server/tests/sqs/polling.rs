//! Long polls.

use crate::harness::*;

/// `event` must end a poll that is waiting, with `expected`, which is then deleted.
#[track_caller]
fn wakes(queue: &Queue, event: impl FnOnce(), expected: &str) {
    let poll = queue.waiting(json!({ "MaxNumberOfMessages": 10 }));
    event();
    let messages = items(&poll.finish().ok()["Messages"]);
    assert_eq!(bodies(&messages), expected);
    messages.iter().for_each(|message| _ = queue.delete(message).ok());
}

fn whatever_makes_a_message_visible_wakes_a_poll(t: &Fixture) {
    for queue in [t.standard(), t.fifo()] {
        wakes(&queue, || queue.put("A1"), "A1");

        queue.put("A2");
        queue.receive(json!({ "VisibilityTimeout": 5 }));
        wakes(&queue, || t.advance(5), "A2");

        queue.put("A3");
        let [message] = queue.take("A3");
        wakes(&queue, || _ = queue.hide(&message, 0).ok(), "A3");

        queue.set(json!({ "DelaySeconds": "5" })).ok();
        queue.put("A4");
        wakes(&queue, || t.advance(5), "A4");
    }
}

fn deleting_a_groups_head_wakes_a_poll(t: &Fixture) {
    let queue = t.fifo();
    queue.put("A1 A2");
    let [head] = queue.take("A1");
    wakes(&queue, || _ = queue.delete(&head).ok(), "A2");
}

fn a_poll_waits_as_long_as_it_says_or_else_as_the_queue_does(t: &Fixture) {
    let queue = t.create("jobs", json!({ "ReceiveMessageWaitTimeSeconds": "5" }));
    assert_eq!(queue.call("ReceiveMessage", json!({ "WaitTimeSeconds": 0 })).ok(), json!({}));
    for (input, seconds) in [(json!({}), 5), (json!({ "WaitTimeSeconds": 20 }), 20)] {
        let poll = queue.begin("ReceiveMessage", input);
        t.catch_up();
        t.advance(seconds - 1);
        t.catch_up();
        assert!(poll.still_waits());
        t.advance(1);
        assert_eq!(poll.finish().ok(), json!({}));
    }
}

fn the_ranges_of_a_receive_are_exact(t: &Fixture) {
    let queue = t.standard();
    for (name, lowest, highest) in [
        ("MaxNumberOfMessages", 1, 10),
        ("WaitTimeSeconds", 0, 20),
        ("VisibilityTimeout", 0, 43_200),
    ] {
        for bad in [lowest - 1, highest + 1] {
            queue.call("ReceiveMessage", json!({ name: bad })).refused(INVALID, name);
        }
        for good in [highest, lowest] {
            queue.put("A1");
            assert_eq!(bodies(&queue.receive(json!({ name: good }))), "A1");
        }
    }
}

fn a_poll_whose_client_has_gone_takes_nothing(t: &Fixture) {
    for queue in [t.standard(), t.fifo()] {
        drop(queue.waiting(json!({})));
        t.catch_up();
        queue.put("A1");
        let [message] = queue.take("A1");
        assert_eq!(message["Attributes"]["ApproximateReceiveCount"], "1");
    }
}

fn deleting_the_queue_ends_a_poll(t: &Fixture) {
    let queue = t.standard();
    let poll = queue.waiting(json!({}));
    queue.call("DeleteQueue", json!({})).ok();
    poll.finish().refused(NO_QUEUE, "does not exist");
}

fn a_shutdown_ends_a_poll_with_no_messages(t: &Fixture) {
    let poll = t.standard().waiting(json!({}));
    t.restart();
    assert_eq!(poll.finish().ok(), json!({}));
}

cases! {
    whatever_makes_a_message_visible_wakes_a_poll,
    deleting_a_groups_head_wakes_a_poll,
    a_poll_waits_as_long_as_it_says_or_else_as_the_queue_does,
    the_ranges_of_a_receive_are_exact,
    a_poll_whose_client_has_gone_takes_nothing,
    deleting_the_queue_ends_a_poll,
    a_shutdown_ends_a_poll_with_no_messages,
}
