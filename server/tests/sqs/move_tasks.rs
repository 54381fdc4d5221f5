//! `StartMessageMoveTask`, `ListMessageMoveTasks` and `CancelMessageMoveTask`.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;

use crate::harness::*;

const NOT_FOUND: &str = "ResourceNotFoundException";
const MOVED: &str = "ApproximateNumberOfMessagesMoved";

/// The source, and its dead-letter queue with `names` in it.
fn with_letters<'a>(t: &'a Fixture, suffix: &str, names: &str) -> (Queue<'a>, Queue<'a>) {
    let (queue, dead) = t.with_dead_letters(suffix, 1);
    for name in names.split(' ') {
        queue.put(name);
        queue.fail(name);
    }
    (queue, dead)
}

fn each_second(messages: i64) -> Value {
    json!({ "MaxNumberOfMessagesPerSecond": messages })
}

fn cancel(t: &Fixture, started: &Value) -> Reply {
    t.call("CancelMessageMoveTask", json!({ "TaskHandle": started["TaskHandle"] }))
}

fn each_message_returns_to_its_own_source_as_a_new_one(t: &Fixture) {
    let (queue, dead) = with_letters(t, "", "A1 B1");
    let other = t.create("other", dead.as_target(1));
    let sent = other.send("C1", json!({})).ok();
    other.fail("C1");
    t.advance(7);
    dead.start_move(json!({})).ok();
    let expected = json!({
        "Status": "COMPLETED",
        "SourceArn": dead.arn,
        "StartedTimestamp": (START + 7) * 1000,
        MOVED: 3,
        "ApproximateNumberOfMessagesToMove": 3,
    });
    assert_eq!(dead.task_with("Status", "COMPLETED"), expected);
    assert_eq!((queue.offers(), dead.counts()), ("A1 B1".into(), [0, 0, 0]));
    let [moved] = other.take("C1");
    assert_ne!(moved["MessageId"], sent["MessageId"]);
    assert_eq!(moved["Attributes"]["SentTimestamp"], ((START + 7) * 1000).to_string());
    assert_eq!(moved["Attributes"]["ApproximateReceiveCount"], "1");
    assert_eq!(moved["Attributes"].get("DeadLetterQueueSourceArn"), None);
}

fn no_move_is_dropped_as_a_duplicate(t: &Fixture) {
    let (queue, dead) = with_letters(t, ".fifo", "A1 A2");
    for _ in 0..2 {
        t.advance(10);
        dead.start_move(json!({})).ok();
        assert_eq!(dead.task_with("Status", "COMPLETED")[MOVED], 2);
        queue.fail("A1 A2");
        assert_eq!([queue.counts(), dead.counts()], [[0, 0, 0], [2, 0, 0]]);
    }
}

fn a_rate_allows_no_burst_and_a_cancellation_undoes_nothing(t: &Fixture) {
    let (queue, dead) = with_letters(t, "", "A1 B1 C1 D1 E1");
    let target = t.create("target", json!({}));
    let input = json!({ "DestinationArn": target.arn, "MaxNumberOfMessagesPerSecond": 2 });
    let started = dead.start_move(input).ok();
    let handle = STANDARD.decode(text(&started["TaskHandle"])).unwrap();
    assert_eq!(serde_json::from_slice::<Value>(&handle).unwrap()["sourceArn"], dead.arn);
    dead.start_move(json!({})).refused(INVALID, "already a task running");
    t.advance(1);
    let expected = json!({
        "Status": "RUNNING",
        "TaskHandle": started["TaskHandle"],
        "SourceArn": dead.arn,
        "DestinationArn": target.arn,
        "MaxNumberOfMessagesPerSecond": 2,
        "StartedTimestamp": START * 1000,
        MOVED: 2,
        "ApproximateNumberOfMessagesToMove": 5,
    });
    assert_eq!(dead.task_with(MOVED, 2), expected);

    assert_eq!(cancel(t, &started).ok(), json!({ MOVED: 2 }));
    t.advance(1);
    assert_eq!(dead.task_with("Status", "CANCELLED").get("TaskHandle"), None);
    cancel(t, &started).refused(NOT_FOUND, "Task does not exist");
    assert_eq!([queue, target, dead].map(|queue| queue.offers()), ["", "A1 B1", "C1 D1 E1"]);
}

fn a_bad_task_is_refused(t: &Fixture) {
    let ((queue, dead), fifo) = (t.with_dead_letters("", 1), t.fifo());
    let absent = format!("{}x", dead.arn);
    queue.start_move(json!({})).refused(INVALID, "Dead Letter Queue");
    dead.start_move(json!({ "SourceArn": absent })).refused(NOT_FOUND, "SourceArn");
    dead.start_move(json!({ "SourceArn": "dead" })).refused(INVALID, "ARN");
    dead.start_move(json!({ "DestinationArn": absent })).refused(NOT_FOUND, "DestinationArn");
    dead.start_move(json!({ "DestinationArn": fifo.arn })).refused(INVALID, "same type");
    dead.start_move(each_second(0)).refused(INVALID, "between 1 and 500");
    dead.start_move(each_second(501)).refused(INVALID, "between 1 and 500");
    t.call("StartMessageMoveTask", json!({})).refused(MISSING, "SourceArn");
    t.call("ListMessageMoveTasks", json!({ "SourceArn": absent })).refused(NOT_FOUND, "SourceArn");

    cancel(t, &json!({ "TaskHandle": "x" })).refused(INVALID, "TaskHandle");
    let unknown = STANDARD.encode(json!({ "taskId": "1", "sourceArn": dead.arn }).to_string());
    cancel(t, &json!({ "TaskHandle": unknown })).refused(NOT_FOUND, "Task does not exist");
}

fn the_last_ten_tasks_are_listed_newest_first(t: &Fixture) {
    let (_, dead) = t.with_dead_letters("", 1);
    let list = |mut input: Value| {
        input["SourceArn"] = json!(dead.arn);
        t.call("ListMessageMoveTasks", input)
    };
    let rates = |input| {
        let tasks = items(&list(input).ok()["Results"]);
        Value::from_iter(tasks.iter().map(|task| task["MaxNumberOfMessagesPerSecond"].clone()))
    };
    assert_eq!(rates(json!({})), json!([]));
    for rate in 490..=500 {
        dead.start_move(each_second(rate)).ok();
        dead.task_with("Status", "COMPLETED");
    }
    assert_eq!(rates(json!({})), json!([500]));
    assert_eq!(rates(json!({ "MaxResults": 10 })), Value::from_iter((491..=500).rev()));
    list(json!({ "MaxResults": 11 })).refused(INVALID, "MaxResults");
}

fn a_message_with_nowhere_to_go_fails_the_task_and_stays(t: &Fixture) {
    let (_, dead) = with_letters(t, "", "A1");
    let target = t.create("target", json!({}));
    dead.start_move(json!({ "DestinationArn": target.arn, "MaxNumberOfMessagesPerSecond": 1 }))
        .ok();
    target.call("DeleteQueue", json!({})).ok();
    t.advance(1);
    assert_eq!(dead.task_with("Status", "FAILED")["FailureReason"], NO_QUEUE);

    dead.put("B1");
    dead.start_move(json!({})).ok();
    let task = dead.task_with("Status", "FAILED");
    assert_eq!(task["FailureReason"], "CouldNotDetermineMessageSource");
    assert_eq!((&task[MOVED], dead.offers()), (&json!(1), "B1".into()));
}

fn a_task_waits_for_a_message_in_flight_for_36_hours(t: &Fixture) {
    let (queue, dead) = with_letters(t, ".fifo", "A1 B1");
    let [looked_at] = dead.take("A1");
    dead.start_move(json!({})).ok();
    assert_eq!(dead.task_with(MOVED, 1)["Status"], "RUNNING");
    dead.hide(&looked_at, 0).ok();
    dead.task_with("Status", "COMPLETED");
    queue.fail("B1 A1");

    let direct = wait(t.broker().queue("dead.fifo")).unwrap();
    let for_ever = laneq::ReceiveOptions::new().visibility_timeout(None);
    drop(wait(direct.receive_with(for_ever)).unwrap());
    dead.start_move(json!({})).ok();
    t.advance(36 * 60 * 60);
    assert_eq!(dead.task_with("Status", "FAILED")["FailureReason"], "TaskTimedOut");
}

fn later_dead_letters_take_no_earlier_ones_place(t: &Fixture) {
    let (queue, dead) = with_letters(t, ".fifo", "A1 B1");
    t.advance(1);
    dead.start_move(each_second(1)).ok();
    queue.put("A2");
    queue.fail("A2");
    t.advance(3);
    dead.task_with("Status", "COMPLETED");
    assert!(queue.offers().contains("B1"), "it was there at the start");
}

fn a_task_ends_although_its_messages_come_back(t: &Fixture) {
    for suffix in ["", ".fifo"] {
        let (_, dead) = with_letters(t, suffix, "A1 B1 B2");
        t.advance(1);
        dead.start_move(json!({ "DestinationArn": dead.arn })).ok();
        assert_eq!(dead.task_with("Status", "COMPLETED")[MOVED], 3);
        assert_eq!(dead.offers(), "A1 B1 B2");
    }
}

fn a_hundred_tasks_can_run(t: &Fixture) {
    let start = |number: u32| {
        let queue = t.create(&format!("q{number}"), json!({}));
        queue.set(queue.as_target(1)).ok();
        queue.put("A1");
        queue.start_move(each_second(1))
    };
    let started = Vec::from_iter((0..100).map(|number| start(number).ok()));
    start(100).refused("OverLimit", "100 tasks");
    cancel(t, &started[0]).ok();
    start(101).ok();
}

fn a_task_goes_on_after_a_restart(t: &Fixture) {
    let (queue, dead) = with_letters(t, ".fifo", "A1 A2 A3");
    dead.start_move(each_second(1)).ok();
    t.advance(1);
    let before = dead.task_with(MOVED, 1);
    t.restart();
    assert_eq!(dead.task_with("Status", "RUNNING"), before);
    t.advance(2);
    assert_eq!(dead.task_with("Status", "COMPLETED")[MOVED], 3);
    assert_eq!(queue.offers(), "A1 A2 A3");
}

cases! {
    each_message_returns_to_its_own_source_as_a_new_one,
    no_move_is_dropped_as_a_duplicate,
    a_rate_allows_no_burst_and_a_cancellation_undoes_nothing,
    a_bad_task_is_refused,
    the_last_ten_tasks_are_listed_newest_first,
    a_message_with_nowhere_to_go_fails_the_task_and_stays,
    a_task_waits_for_a_message_in_flight_for_36_hours,
    later_dead_letters_take_no_earlier_ones_place,
    a_task_ends_although_its_messages_come_back,
    a_hundred_tasks_can_run,
    a_task_goes_on_after_a_restart,
}
