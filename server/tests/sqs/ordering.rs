//! What a receive gets from the groups of a FIFO queue.

use laneq::Message;

use crate::harness::*;

fn a_group_waits_until_all_that_is_in_flight_is_deleted(t: &Fixture) {
    let queue = t.fifo();
    queue.put("A1 A2 A3");
    let run: [_; 3] = queue.take("A1 A2 A3");
    queue.put("A4");
    assert_eq!(queue.counts(), [1, 3, 0]);
    for message in run {
        assert_eq!(queue.offers(), "");
        queue.delete(&message).ok();
    }
    assert_eq!(queue.offers(), "A4");
}

fn a_receive_takes_all_it_can_from_one_group_and_then_fills_up(t: &Fixture) {
    let queue = t.fifo();
    queue.put("A1 B1 A2 A3");
    assert_eq!(queue.offers(), "A1 A2 A3 B1");
}

fn of_eight_receivers_at_once_one_gets_the_head(t: &Fixture) {
    let queue = t.fifo();
    (1..=20).for_each(|number| queue.put(&format!("A{number}")));
    let calls = [(); 8].map(|()| queue.begin("ReceiveMessage", json!({})));
    let received = calls.map(|call| items(&call.finish().ok()["Messages"]));
    assert_eq!(bodies(&received.concat()), "A1");
}

fn a_group_yields_its_leading_run_of_visible_messages(t: &Fixture) {
    for (extended, offered) in ["", "A1", "A1 A2"].into_iter().enumerate() {
        let queue = t.create(&format!("{extended}.fifo"), json!({ "VisibilityTimeout": "10" }));
        queue.put("A1 A2 A3");
        let run: [_; 3] = queue.take("A1 A2 A3");
        queue.hide(&run[extended], 15).ok();
        t.advance(12);
        assert_eq!(bodies(&queue.receive(json!({ "VisibilityTimeout": 1 }))), offered);
        t.advance(4);
        assert_eq!(queue.offers(), "A1 A2 A3");
    }
}

fn a_released_head_comes_back_alone(t: &Fixture) {
    let queue = t.fifo();
    queue.put("A1 A2 A3");
    let [head, _, _] = queue.take("A1 A2 A3");
    queue.hide(&head, 0).ok();
    assert_eq!(queue.offers(), "A1");
}

fn a_run_can_be_deleted_out_of_order(t: &Fixture) {
    let queue = t.fifo();
    queue.put("A1 A2 A3");
    let [_, second, _] = queue.take("A1 A2 A3");
    queue.delete(&second).ok();
    assert_eq!(queue.offers(), "");
    t.advance(30);
    assert_eq!(queue.offers(), "A1 A3");
}

fn batches_sent_in_one_instant_keep_their_order(t: &Fixture) {
    let queue = t.fifo();
    let names = Vec::from_iter((0..100).map(|number| format!("A{number}")));
    let mut numbers = Vec::new();
    for batch in names.chunks(10) {
        let entries = Vec::from_iter(batch.iter().map(|name| entry(name)));
        let sent = queue.call("SendMessageBatch", json!({ "Entries": entries })).ok();
        let number = |sent: &Value| text(&sent["SequenceNumber"]).to_owned();
        numbers.extend(items(&sent["Successful"]).iter().map(number));
    }
    assert_eq!(bodies(&queue.consume()), names.join(" "));
    assert!(numbers.is_sorted_by(|one, next| one < next), "{numbers:?}");
    assert!(numbers.iter().all(|number| number.len() == 20 && number.parse::<u128>().is_ok()));
}

fn a_retry_keeps_its_place_and_delays_no_other_group(t: &Fixture) {
    let queue = t.fifo();
    queue.put("A1 A2 A3 B1");
    for meanwhile in ["B1", ""] {
        let [head] = queue.take("A1");
        queue.hide(&head, 1).ok();
        assert_eq!(bodies(&queue.consume()), meanwhile);
        t.advance(1);
    }
    assert_eq!(queue.offers(), "A1 A2 A3");
}

fn a_deep_blocked_group_hides_no_other(t: &Fixture) {
    let queue = t.fifo();
    let message = |number: u32| Message::new("A1").group("A").dedup_id(number.to_string());
    let direct = wait(t.broker().queue("jobs.fifo")).unwrap();
    wait(direct.send_batch((0..130_000).map(message))).unwrap().all_ok().unwrap();
    let [_in_flight] = queue.take("A1");
    queue.put("B1");
    assert_eq!(queue.offers(), "B1");
}

fn untouched_groups_come_before_those_that_return_from_flight(t: &Fixture) {
    let queue = t.fifo();
    queue.put("A1 B1 C1");
    let [_, _] = queue.take("A1 B1");
    t.advance(30);
    assert_eq!(queue.offers(), "C1 A1 B1");
}

fn on_a_standard_queue_an_expired_message_comes_before_its_groups_later_sends(t: &Fixture) {
    let queue = t.standard();
    queue.put("A1 A2");
    let [_] = queue.take("A1");
    t.advance(30);
    assert_eq!(queue.offers(), "A1 A2");
}

cases! {
    a_group_waits_until_all_that_is_in_flight_is_deleted,
    a_receive_takes_all_it_can_from_one_group_and_then_fills_up,
    of_eight_receivers_at_once_one_gets_the_head,
    a_group_yields_its_leading_run_of_visible_messages,
    a_released_head_comes_back_alone,
    a_run_can_be_deleted_out_of_order,
    batches_sent_in_one_instant_keep_their_order,
    a_retry_keeps_its_place_and_delays_no_other_group,
    a_deep_blocked_group_hides_no_other,
    untouched_groups_come_before_those_that_return_from_flight,
    on_a_standard_queue_an_expired_message_comes_before_its_groups_later_sends,
}
