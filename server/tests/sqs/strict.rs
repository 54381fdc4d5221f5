//! The minute of waiting after a purge or a deletion.

use laneq_server::Server;

use crate::harness::*;

const PURGING: &str = "AWS.SimpleQueueService.PurgeQueueInProgress";
const DELETED: &str = "AWS.SimpleQueueService.QueueDeletedRecently";

fn restart_strictly(t: &Fixture) {
    t.restart_as(Server::new().strict(true));
}

fn by_default_there_is_no_waiting(t: &Fixture) {
    for _ in 0..2 {
        let queue = t.standard();
        for action in ["PurgeQueue", "PurgeQueue", "DeleteQueue"] {
            queue.call(action, json!({})).ok();
        }
    }
}

fn a_queue_is_purged_once_a_minute(t: &Fixture) {
    restart_strictly(t);
    let queue = t.standard();
    queue.call("PurgeQueue", json!({})).ok();
    t.fifo().call("PurgeQueue", json!({})).ok();
    queue.put("A1");
    t.advance(59);
    restart_strictly(t);
    queue.call("PurgeQueue", json!({})).refused(PURGING, "every 60 seconds");
    assert_eq!(queue.counts(), [1, 0, 0]);
    t.advance(1);
    queue.call("PurgeQueue", json!({})).ok();
    queue.call("PurgeQueue", json!({})).refused(PURGING, "every 60 seconds");
}

fn a_deleted_name_is_free_after_a_minute(t: &Fixture) {
    restart_strictly(t);
    t.standard().call("DeleteQueue", json!({})).ok();
    t.fifo();
    t.advance(59);
    restart_strictly(t);
    t.call("CreateQueue", json!({ "QueueName": "jobs" })).refused(DELETED, "wait 60 seconds");
    t.advance(1);
    t.standard();
}

fn a_purge_that_is_said_to_be_in_progress_takes_place(t: &Fixture) {
    restart_strictly(t);
    let queue = t.standard();
    for _ in 0..5 {
        queue.put("A1");
        drop(queue.begin("PurgeQueue", json!({})));
        t.catch_up();
        // This call either purges the queue or is refused.
        _ = queue.call("PurgeQueue", json!({}));
        eventually(|| queue.counts() == [0, 0, 0]);
        t.advance(60);
    }
}

cases! {
    by_default_there_is_no_waiting,
    a_queue_is_purged_once_a_minute,
    a_deleted_name_is_free_after_a_minute,
    a_purge_that_is_said_to_be_in_progress_takes_place,
}
