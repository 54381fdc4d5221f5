//! A server remembers a queue, and its very next call still obeys what another server has done.

mod postgres {
    use laneq::PoisonPolicy;

    use crate::harness::*;

    fn two_servers() -> [Fixture; 2] {
        let schema = crate::cluster::new_schema();
        [(); 2].map(|()| Fixture::start(Protocol::Json, Store::Postgres(schema.clone())))
    }

    /// A queue that the first server has made, and the second has used.
    fn on_both<'a>([first, second]: &'a [Fixture; 2], name: &str) -> [Queue<'a>; 2] {
        let queues = [first.create(name, json!({})), second.queue(name)];
        assert_eq!(queues[1].offers(), "");
        queues
    }

    /// Sends `bodies` in one group and with no deduplication IDs.
    fn send_batch(queue: &Queue<'_>, bodies: &[&str]) -> Reply {
        let entry = |(id, body): (usize, _)| json!({ "Id": id.to_string(), "MessageBody": body, "MessageGroupId": "A" });
        let entries = Vec::from_iter(bodies.iter().enumerate().map(entry));
        queue.call("SendMessageBatch", json!({ "Entries": entries }))
    }

    #[test]
    #[ignore = "needs PostgreSQL: cargo test -- --ignored ::postgres::"]
    fn a_send_obeys_the_latest_maximum_size() {
        let servers = two_servers();
        let [first, second] = on_both(&servers, "jobs");
        let limit = |bytes: &str| first.set(json!({ "MaximumMessageSize": bytes })).ok();
        let large = &"A".repeat(2000);

        limit("1024");
        second.send(large, json!({})).refused(INVALID, "shorter than 1024");
        limit("2048");
        second.put(large);
        assert_eq!(first.counts(), [1, 0, 0]);

        for (bytes, bodies, failures) in [
            ("1024", &["small", large][..], 1),
            ("2048", &["small", large], 0),
            ("1024", &[large], 1),
            ("2048", &[large], 0),
        ] {
            limit(bytes);
            let reply = send_batch(&second, bodies).ok();
            assert_eq!(items(&reply["Failed"]).len(), failures, "{bytes}: {reply}");
        }
        assert_eq!(first.counts(), [5, 0, 0], "a standard queue would keep what was sent twice");
    }

    #[test]
    #[ignore = "needs PostgreSQL: cargo test -- --ignored ::postgres::"]
    fn a_send_obeys_the_latest_deduplication_setting() {
        let servers = two_servers();
        let [first, second] = on_both(&servers, "jobs.fifo");
        let by_content =
            |is_on: &str| first.set(json!({ "ContentBasedDeduplication": is_on })).ok();
        let send = |body| {
            second.call("SendMessage", json!({ "MessageBody": body, "MessageGroupId": "A" }))
        };

        by_content("true");
        send("A1").ok();
        by_content("false");
        send("A2").refused(INVALID, "ContentBasedDeduplication");
        by_content("true");
        send_batch(&second, &["A1", "A3"]).ok();
        by_content("false");
        send_batch(&second, &["A4"]).refused(INVALID, "ContentBasedDeduplication");
        assert_eq!(first.offers(), "A1 A3");
    }

    #[test]
    #[ignore = "needs PostgreSQL: cargo test -- --ignored ::postgres::"]
    fn a_receive_obeys_the_latest_visibility_timeout() {
        for name in ["jobs", "jobs.fifo"] {
            let servers = two_servers();
            let [first, second] = on_both(&servers, name);
            let advance = |seconds| servers.iter().for_each(|server| server.advance(seconds));
            second.put("A1");
            for (seconds, receives) in [(5, "1"), (100, "2")] {
                first.set(json!({ "VisibilityTimeout": seconds.to_string() })).ok();
                let [message] = second.take("A1");
                assert_eq!(message["Attributes"]["ApproximateReceiveCount"], receives);
                advance(seconds - 1);
                assert_eq!(second.offers(), "");
                advance(1);
            }
            assert_eq!(second.offers(), "A1");
        }
    }

    #[test]
    #[ignore = "needs PostgreSQL: cargo test -- --ignored ::postgres::"]
    fn each_call_finds_that_its_queue_was_deleted_or_made_again() {
        type Call = fn(&Queue<'_>, &Value) -> Reply;
        fn in_batch(queue: &Queue<'_>, action: &str, message: &Value) -> Reply {
            let entry = json!({ "Id": "1", "ReceiptHandle": message["ReceiptHandle"], "VisibilityTimeout": 0 });
            queue.call(action, json!({ "Entries": [entry] }))
        }
        // Each finds one message visible and one in flight, and leaves these counts.
        let calls: [(Call, [u64; 3]); 7] = [
            (|queue, _| queue.send("A3", json!({})), [2, 1, 0]),
            (|queue, _| send_batch(queue, &["A3", "A4"]), [3, 1, 0]),
            (|queue, _| queue.call("ReceiveMessage", json!({})), [0, 2, 0]),
            (|queue, message| queue.delete(message), [1, 0, 0]),
            (|queue, message| in_batch(queue, "DeleteMessageBatch", message), [1, 0, 0]),
            (|queue, message| queue.hide(message, 0), [2, 0, 0]),
            (|queue, message| in_batch(queue, "ChangeMessageVisibilityBatch", message), [2, 0, 0]),
        ];
        let servers = two_servers();
        for (call, counts) in calls {
            let [first, second] = on_both(&servers, "jobs");
            first.call("DeleteQueue", json!({})).ok();
            servers[0].standard().put("A1 A2");
            let [message] = first.take("A1");
            call(&second, &message).ok();
            assert_eq!(first.counts(), counts);

            first.call("DeleteQueue", json!({})).ok();
            call(&second, &message).refused(NO_QUEUE, "does not exist");
        }
    }

    #[test]
    #[ignore = "needs PostgreSQL: cargo test -- --ignored ::postgres::"]
    fn a_receive_does_not_free_a_group_that_is_now_held_on_purpose() {
        let servers = two_servers();
        let (first, _) = servers[0].with_dead_letters(".fifo", 1);
        let second = servers[1].queue("jobs.fifo");
        second.put("A1");

        let direct = wait(servers[0].broker().queue("jobs.fifo")).unwrap();
        wait(direct.update_config(|config| config.poison_policy(PoisonPolicy::HoldAfter(1))))
            .unwrap();
        first.fail("A1");
        assert_eq!(second.offers(), "");
    }
}
