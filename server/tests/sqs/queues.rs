//! Creating, naming, purging and deleting queues.

use laneq_server::Server;

use crate::harness::*;

fn create(t: &Fixture, name: &str, attributes: Value) -> Reply {
    t.call("CreateQueue", json!({ "QueueName": name, "Attributes": attributes }))
}

fn a_name_has_up_to_80_characters_with_its_suffix(t: &Fixture) {
    let fifo = || json!({ "FifoQueue": "true" });
    create(t, &"q".repeat(80), json!({})).ok();
    create(t, &format!("{}.fifo", "q".repeat(75)), fifo()).ok();
    create(t, "Az09_-", json!({})).ok();
    for name in [&*"q".repeat(81), "a b", "a.b", "a/b", "é", "jobs.fifo"] {
        create(t, name, json!({})).refused(INVALID, "1 to 80 in length");
    }
    for name in [&*format!("{}.fifo", "q".repeat(76)), "jobs", ".fifo", "jobs.FIFO", "a.b.fifo"] {
        create(t, name, fifo()).refused(INVALID, "must end with .fifo");
    }
    t.call("CreateQueue", json!({})).refused(MISSING, "QueueName");
}

fn names_differ_by_case_and_by_suffix(t: &Fixture) {
    let queues = ["jobs", "Jobs", "jobs.fifo"].map(|name| t.create(name, json!({})));
    queues.iter().zip(["A1", "B1", "C1"]).for_each(|(queue, name)| queue.put(name));
    assert_eq!(queues.map(|queue| queue.offers()), ["A1", "B1", "C1"]);
    t.call("GetQueueUrl", json!({ "QueueName": "Jobs.fifo" })).refused(NO_QUEUE, "not exist");
}

fn creating_again_compares_only_the_given_attributes(t: &Fixture) {
    let queue = t.create("jobs", json!({ "DelaySeconds": "5", "VisibilityTimeout": "7" }));
    queue.put("A1");
    let before = queue.attributes();
    t.advance(1);
    for same in
        [json!({}), json!({ "DelaySeconds": "5" }), json!({ "MaximumMessageSize": "1048576" })]
    {
        assert_eq!(create(t, "jobs", same).ok()["QueueUrl"], queue.url);
    }
    create(t, "jobs", json!({ "DelaySeconds": "5", "VisibilityTimeout": "30" }))
        .refused("QueueAlreadyExists", "attribute VisibilityTimeout");
    assert_eq!(queue.attributes(), before);
}

fn of_rival_creations_one_wins(t: &Fixture) {
    let calls = Vec::from_iter((0..8).map(|delay| {
        let attributes = json!({ "DelaySeconds": delay.to_string() });
        t.begin("CreateQueue", json!({ "QueueName": "jobs", "Attributes": attributes }))
    }));
    let replies = Vec::from_iter(calls.into_iter().map(|call| call.finish()));
    let winner = t.queue("jobs").attributes()["DelaySeconds"].take();
    for (delay, reply) in replies.into_iter().enumerate() {
        if text(&winner).parse() == Ok(delay) {
            _ = reply.ok();
        } else {
            reply.refused("QueueAlreadyExists", "DelaySeconds");
        }
    }
}

fn urls_follow_the_host_that_the_client_called(t: &Fixture) {
    let (queue, _dead) = t.with_dead_letters("", 1);
    assert_eq!(queue.url, format!("http://{}/000000000000/jobs", t.client().address));
    let call =
        |action, input| t.client().call_at("/", &[("Host", "sqs:4566")], action, &input).ok();
    let url = "http://sqs:4566/000000000000/jobs";
    assert_eq!(call("CreateQueue", json!({ "QueueName": "jobs" }))["QueueUrl"], url);
    assert_eq!(call("GetQueueUrl", json!({ "QueueName": "jobs" }))["QueueUrl"], url);
    assert_eq!(call("ListQueues", json!({ "QueueNamePrefix": "j" }))["QueueUrls"], json!([url]));
    let sources = call("ListDeadLetterSourceQueues", json!({ "QueueUrl": "dead" }));
    assert_eq!(sources["queueUrls"], json!([url]));
}

fn a_queue_is_found_by_its_path_whatever_the_host(t: &Fixture) {
    let queue = t.standard();
    let send = |url| t.call("SendMessage", json!({ "QueueUrl": url, "MessageBody": "A1" }));
    send("https://sqs.example/000000000000/jobs").ok();
    send("jobs").ok();
    send("http://sqs.example/111111111111/jobs").refused(NO_QUEUE, "--account");
    let no_url = json!({ "MessageBody": "A1" });
    t.client().call_at("/000000000000/jobs", &[], "SendMessage", &no_url).ok();
    t.call("SendMessage", no_url).refused(MISSING, "QueueUrl");
    assert_eq!(queue.counts(), [3, 0, 0]);
}

fn the_region_and_the_account_are_settings(t: &Fixture) {
    t.restart_as(Server::new().region("eu-west-2").account("123456789012"));
    let queue = t.standard();
    assert!(queue.url.ends_with("/123456789012/jobs"));
    assert_eq!(queue.attributes()["QueueArn"], "arn:aws:sqs:eu-west-2:123456789012:jobs");
    let of = |owner| json!({ "QueueName": "jobs", "QueueOwnerAWSAccountId": owner });
    t.call("GetQueueUrl", of("123456789012")).ok();
    t.call("GetQueueUrl", of("000000000000")).refused(NO_QUEUE, "not exist");
}

fn every_action_on_a_deleted_queue_says_that_it_does_not_exist(t: &Fixture) {
    let queue = t.standard();
    assert_eq!(queue.call("DeleteQueue", json!({})).ok(), json!({}));
    let actions = "DeleteQueue GetQueueAttributes SetQueueAttributes PurgeQueue SendMessage \
                   SendMessageBatch ReceiveMessage DeleteMessage DeleteMessageBatch \
                   ChangeMessageVisibility ChangeMessageVisibilityBatch TagQueue UntagQueue \
                   ListQueueTags ListDeadLetterSourceQueues AddPermission RemovePermission";
    for action in actions.split(' ') {
        queue.call(action, json!({})).refused(NO_QUEUE, "does not exist");
    }
    t.call("Enqueue", json!({})).refused("InvalidAction", "Enqueue");
}

fn a_queue_that_is_made_again_inherits_nothing(t: &Fixture) {
    let old = t.create("jobs.fifo", json!({ "VisibilityTimeout": "7" }));
    old.call("TagQueue", json!({ "Tags": { "team": "a" } })).ok();
    old.put("A1 B1");
    let [stale] = old.take("A1");
    old.call("DeleteQueue", json!({})).ok();

    let new = t.fifo();
    assert_eq!((new.tags(), &new.attributes()["VisibilityTimeout"]), (Value::Null, &json!("30")));
    new.put("A1");
    assert_eq!(new.offers(), "A1");
    new.delete(&stale).refused("ReceiptHandleIsInvalid", "not a valid receipt handle");
    assert_eq!(new.counts(), [0, 1, 0]);
}

fn a_purge_drops_visible_in_flight_and_delayed_messages(t: &Fixture) {
    let queue = t.standard();
    queue.put("A1 B1");
    queue.send("C1", json!({ "DelaySeconds": 5 })).ok();
    let [in_flight] = queue.take("A1");
    assert_eq!(queue.counts(), [1, 1, 1]);
    queue.call("PurgeQueue", json!({})).ok();
    assert_eq!(queue.counts(), [0, 0, 0]);
    queue.delete(&in_flight).ok();
    t.advance(60);
    assert_eq!(queue.offers(), "");
}

fn declared_queues_can_name_each_other_in_any_order(t: &Fixture) {
    let policy = r#"{"deadLetterTargetArn":"arn:aws:sqs:us-east-1:000000000000:dead.fifo",
                     "maxReceiveCount":1}"#;
    let declare = |timeout| {
        let attributes = [("RedrivePolicy", policy), ("VisibilityTimeout", timeout)];
        t.restart_as(Server::new().queue("jobs.fifo", attributes).queue("dead.fifo", []));
    };
    declare("5");
    t.queue("jobs.fifo").put("A1");
    declare("6");
    assert_eq!(t.queue("jobs.fifo").attributes()["VisibilityTimeout"], "6");
    t.queue("jobs.fifo").fail("A1");
    assert_eq!(t.queue("dead.fifo").offers(), "A1");
}

cases! {
    a_name_has_up_to_80_characters_with_its_suffix,
    names_differ_by_case_and_by_suffix,
    creating_again_compares_only_the_given_attributes,
    of_rival_creations_one_wins,
    urls_follow_the_host_that_the_client_called,
    a_queue_is_found_by_its_path_whatever_the_host,
    the_region_and_the_account_are_settings,
    every_action_on_a_deleted_queue_says_that_it_does_not_exist,
    a_queue_that_is_made_again_inherits_nothing,
    a_purge_drops_visible_in_flight_and_delayed_messages,
    declared_queues_can_name_each_other_in_any_order,
}
