//! Receipt handles, `DeleteMessage` and `ChangeMessageVisibility`.

use laneq::{Message, ReceiveOptions};

use crate::harness::*;

const EXPIRED: &str = "receipt handle has expired";

fn a_stalled_fifo_consumer_is_told_and_disturbs_nobody(t: &Fixture) {
    let queue = t.create("jobs.fifo", json!({ "VisibilityTimeout": "1" }));
    queue.put("A1");
    let [stalled] = queue.take("A1");
    t.advance(1);
    let is_refused = || {
        queue.delete(&stalled).refused(INVALID, EXPIRED);
        queue.hide(&stalled, 0).refused(INVALID, EXPIRED);
        queue.hide(&stalled, 60).refused(INVALID, EXPIRED);
    };
    is_refused();
    let [current] = queue.take("A1");
    is_refused();
    assert_eq!(queue.counts(), [0, 1, 0]);
    queue.delete(&current).ok();
    queue.delete(&stalled).refused(INVALID, EXPIRED);
}

fn a_release_ends_a_fifo_handle_and_an_extension_keeps_it(t: &Fixture) {
    let queue = t.fifo();
    queue.put("A1");
    let [released] = queue.take("A1");
    queue.hide(&released, 0).ok();
    queue.hide(&released, 5).refused(INVALID, EXPIRED);
    queue.delete(&released).refused(INVALID, EXPIRED);
    let [extended] = queue.take("A1");
    queue.hide(&extended, 100).ok();
    t.advance(99);
    queue.delete(&extended).ok();
    assert_eq!(queue.counts(), [0, 0, 0]);
}

fn on_a_standard_queue_any_handle_acts_while_its_message_exists(t: &Fixture) {
    let queue = t.standard();
    queue.put("A1");
    let [old] = queue.take("A1");
    t.advance(30);
    queue.hide(&old, 5).ok();
    assert_eq!(queue.counts(), [0, 1, 0]);
    t.advance(5);
    let [new] = queue.take("A1");
    assert_ne!(new["ReceiptHandle"], old["ReceiptHandle"]);
    queue.hide(&old, 0).ok();
    assert_eq!(queue.counts(), [1, 0, 0]);
    queue.hide(&old, 5).ok();
    assert_eq!(queue.counts(), [0, 1, 0]);
    queue.delete(&old).ok();
    assert_eq!(queue.counts(), [0, 0, 0]);
}

fn a_deleted_message_can_be_deleted_again_but_not_hidden(t: &Fixture) {
    for queue in [t.standard(), t.fifo()] {
        queue.put("A1");
        let [message] = queue.take("A1");
        assert_eq!(queue.delete(&message).ok(), json!({}));
        queue.delete(&message).ok();
        for seconds in [0, 5] {
            queue.hide(&message, seconds).refused(INVALID, "does not exist or is not available");
        }
    }
}

fn a_damaged_or_foreign_handle_is_invalid(t: &Fixture) {
    let (queue, other) = (t.standard(), t.fifo());
    queue.put("A1");
    other.put("A1");
    let ([own], [foreign]) = (queue.take("A1"), other.take("A1"));
    let own = text(&own["ReceiptHandle"]);
    let foreign = text(&foreign["ReceiptHandle"]);
    for handle in ["x", "ééééééééé", &own[1..], &format!("{own}0"), foreign] {
        let message = json!({ "ReceiptHandle": handle });
        queue.delete(&message).refused("ReceiptHandleIsInvalid", "is not a valid receipt handle");
        queue.hide(&message, 5).refused("ReceiptHandleIsInvalid", "is not a valid receipt handle");
    }
    queue.call("DeleteMessage", json!({})).refused(MISSING, "ReceiptHandle");
    queue
        .call("ChangeMessageVisibility", json!({ "ReceiptHandle": own }))
        .refused(MISSING, "VisibilityTimeout");
    assert_eq!([queue.counts(), other.counts()], [[0, 1, 0]; 2]);
}

fn a_timeout_counts_from_now_and_is_for_one_receive(t: &Fixture) {
    for queue in [t.standard(), t.fifo()] {
        let comes_back_after = |seconds: u64| {
            t.advance(seconds - 1);
            assert_eq!(queue.offers(), "");
            t.advance(1);
            assert_eq!(queue.offers(), "A1");
        };
        queue.put("A1");
        let message = queue.receive(json!({ "VisibilityTimeout": 100 })).remove(0);
        t.advance(50);
        queue.hide(&message, 10).ok();
        comes_back_after(10);
        comes_back_after(30);
    }
}

fn a_message_stays_hidden_for_12_hours_from_its_receive_at_most(t: &Fixture) {
    for queue in [t.standard(), t.fifo()] {
        queue.put("A1");
        t.advance(5000);
        let [message] = queue.take("A1");
        t.advance(1);
        for bad in [-1, 43_201] {
            queue.hide(&message, bad).refused(INVALID, "between 0 and 43200");
        }
        queue.hide(&message, 43_200).refused(INVALID, "Total VisibilityTimeout");
        queue.hide(&message, 43_199).ok();
        t.advance(43_190);
        queue.hide(&message, 10).refused(INVALID, "beyond the limit");
        queue.hide(&message, 9).ok();
    }
}

fn a_timeout_of_zero_counts_as_a_receive_and_hides_nothing(t: &Fixture) {
    let (standard, fifo) = (t.standard(), t.fifo());
    let glance = |queue: &Queue, count| {
        let messages = queue.receive(json!({ "VisibilityTimeout": 0 }));
        assert_eq!(bodies(&messages), "A1 B1 B2");
        assert_eq!(messages[2]["Attributes"]["ApproximateReceiveCount"], count);
        messages[0].clone()
    };
    for queue in [&standard, &fifo] {
        queue.put("A1 B1 B2");
        glance(queue, json!("1"));
    }
    fifo.delete(&glance(&fifo, json!("2"))).refused(INVALID, EXPIRED);
    assert_eq!(standard.counts(), [3, 0, 0]);
}

fn a_standard_queue_has_120000_in_flight_at_most(t: &Fixture) {
    let queue = t.standard();
    let direct = wait(t.broker().queue("jobs")).unwrap();
    wait(direct.send_batch(vec![Message::new("A1"); 120_020])).unwrap().all_ok().unwrap();
    let taken = wait(direct.receive_batch_with(119_997, ReceiveOptions::new())).unwrap();
    assert_eq!(taken.len(), 119_997);
    let last = queue.receive(json!({}));
    assert_eq!(last.len(), 3);
    queue.call("ReceiveMessage", json!({})).refused("OverLimit", "in flight");
    queue.delete(&last[0]).ok();
    assert_eq!(queue.offers(), "A1");
}

cases! {
    a_stalled_fifo_consumer_is_told_and_disturbs_nobody,
    a_release_ends_a_fifo_handle_and_an_extension_keeps_it,
    on_a_standard_queue_any_handle_acts_while_its_message_exists,
    a_deleted_message_can_be_deleted_again_but_not_hidden,
    a_damaged_or_foreign_handle_is_invalid,
    a_timeout_counts_from_now_and_is_for_one_receive,
    a_message_stays_hidden_for_12_hours_from_its_receive_at_most,
    a_timeout_of_zero_counts_as_a_receive_and_hides_nothing,
    a_standard_queue_has_120000_in_flight_at_most,
}
