//! Several servers on one database.

mod postgres {
    use std::sync::LazyLock;
    use std::thread;

    use crate::harness::*;

    const TAGS_EACH: usize = 25;

    fn tag_and_send(t: &Fixture) {
        let (queue, own) = (t.standard(), format!("{:?}", thread::current().id()));
        for number in 0..TAGS_EACH {
            queue.call("TagQueue", json!({ "Tags": { format!("{own} {number}"): "" } })).ok();
        }
        queue.call("SendMessage", json!({ "MessageBody": own })).ok();
    }

    #[test]
    #[ignore = "needs PostgreSQL: cargo test -- --ignored ::postgres::"]
    fn edits_through_two_servers_at_once_are_all_kept() {
        let schema = crate::cluster::new_schema();
        let serve = |case: fn(&Fixture)| {
            Fixture::run(Protocol::Json, Store::Postgres(schema.clone()), case)
        };
        thread::scope(|scope| {
            scope.spawn(|| serve(tag_and_send));
            scope.spawn(|| serve(tag_and_send));
        });
        serve(|t| {
            let queue = t.queue("jobs");
            assert_eq!(queue.tags().as_object().unwrap().len(), 2 * TAGS_EACH);
            assert_eq!(queue.attributes()["ApproximateNumberOfMessages"], "2");
        });
    }

    #[test]
    #[ignore = "needs PostgreSQL: cargo test -- --ignored ::postgres::"]
    fn a_move_task_outlives_the_server_that_started_it() {
        static SCHEMA: LazyLock<String> = LazyLock::new(crate::cluster::new_schema);
        fn serve(case: fn(&Fixture)) {
            Fixture::run(Protocol::Json, Store::Postgres(SCHEMA.clone()), case);
        }
        serve(|survivor| {
            serve(|t| {
                let (queue, dead) = t.with_dead_letters(".fifo", 1);
                queue.put("A1");
                queue.fail("A1");
                dead.start_move(json!({ "MaxNumberOfMessagesPerSecond": 1 })).ok();
            });
            let queue = survivor.queue("jobs.fifo");
            eventually(|| {
                survivor.advance(1);
                queue.offers() == "A1"
            });
        });
    }
}
