//! What a queue keeps, and for how long.

use super::{keeping, pass};
use crate::harness::*;

async fn by_default_nothing_is_kept_and_a_replay_says_so(t: &Fixture) -> Outcome {
    let queue = t.queue(fifo()).await?;
    pass(&queue, "A1").await?;
    assert!(invalid(queue.history().await).contains("keep_history"));
    assert!(invalid(queue.replay_into(ReplayQuery::new(), &queue).await).contains("keep_history"));
    queue.reconfigure(keeping(10)).await?;
    pass(&queue, "A2").await?;
    assert_eq!(queue.history().await?, "A2");
    Ok(())
}

async fn a_message_is_kept_for_the_set_time_from_its_ack(t: &Fixture) -> Outcome {
    let queue = t.queue(keeping(10)).await?;
    queue.put("A1").await?;
    t.advance(secs(100)).await;
    queue.consume().await?;
    t.advance(millis(1)).await;
    pass(&queue, "A2").await?;
    t.advance(millis(9_998)).await;
    let stats = queue.stats().await?;
    assert_eq!((stats.history, stats.history_bytes), (2, 2 * SIZE));
    assert_eq!((stats.history_age, stats.messages(), stats.backlog), (Some(millis(9_999)), 0, 0));
    for expected in ["A1 A2", "A2", ""] {
        assert_eq!(queue.history().await?, expected);
        t.advance(millis(1)).await;
    }
    let stats = queue.stats().await?;
    assert_eq!(
        (stats.history_bytes, stats.history_age, stats.totals.history_evicted),
        (0, None, 0)
    );
    Ok(())
}

async fn only_an_ack_adds_to_it_and_only_once(t: &Fixture) -> Outcome {
    t.broker().create_queue("dead", fifo()).await?;
    let queue = t.queue(keeping(1000).dead_letter_queue("dead").retention(secs(100))).await?;
    queue.put("A1 D1 P1 R1").await?;
    queue.dead_letter_head("D").await?;
    queue.purge_group("P").await?;
    queue.pause_group("R").await?;
    queue.fail("A1").await?;
    let stalled = queue.take("A1").await?;
    t.advance(secs(30)).await;
    lost(stalled.ack().await);
    assert_eq!(queue.history().await?, "");
    let last = queue.take("A1").await?;
    last.ack().await?;
    last.ack().await?;
    t.advance(secs(100)).await;
    queue.purge_and_forget().await?;
    assert_eq!(queue.history().await?, "A1");
    Ok(())
}

async fn a_standard_queue_keeps_late_acks_too(t: &Fixture) -> Outcome {
    let queue = t.queue(standard().keep_history(secs(100))).await?;
    queue.put("A1").await?;
    queue.send(Message::new("none")).await?;
    let stalled = queue.take("A1").await?;
    queue.consume().await?;
    t.advance(secs(30)).await;
    stalled.ack().await?;
    assert_eq!(queue.history().await?, "A1 none");
    assert_eq!(queue.replayed(ReplayQuery::new().group("A")).await?, "A1");
    assert_eq!(queue.replay_into(ReplayQuery::new(), &queue).await?, 2);
    assert_eq!(queue.consume().await?, "A1 none");
    Ok(())
}

async fn a_change_of_length_applies_to_what_is_kept_and_revives_nothing(t: &Fixture) -> Outcome {
    let queue = t.queue(keeping(15)).await?;
    for name in ["A1", "A2", "A3"] {
        pass(&queue, name).await?;
        t.advance(secs(5)).await;
    }
    for (length, expected) in [(100, "A2 A3"), (10, "A3"), (0, "")] {
        queue.reconfigure(keeping(length)).await?;
        queue.reconfigure(keeping(100)).await?;
        assert_eq!(queue.history().await?, expected);
    }
    Ok(())
}

async fn at_the_limit_the_oldest_go_and_are_counted(t: &Fixture) -> Outcome {
    let queue = t.queue(keeping(100).max_history_bytes(3 * SIZE)).await?;
    pass(&queue, "A1 A2 A3").await?;
    assert_eq!((&*queue.history().await?, queue.totals().await?.history_evicted), ("A1 A2 A3", 0));
    pass(&queue, "A4").await?;
    assert_eq!((&*queue.history().await?, queue.totals().await?.history_evicted), ("A2 A3 A4", 1));
    queue.reconfigure(keeping(100).max_history_bytes(2 * SIZE - 1)).await?;
    assert_eq!((&*queue.history().await?, queue.totals().await?.history_evicted), ("A4", 3));
    Ok(())
}

async fn a_message_too_large_to_keep_is_acked_and_leaves_no_hole(t: &Fixture) -> Outcome {
    let queue = t.queue(keeping(100).max_history_bytes(2 * SIZE)).await?;
    pass(&queue, &format!("A1 {} A3", large("A2"))).await?;
    assert_eq!((&*queue.history().await?, queue.totals().await?.history_evicted), ("A3", 2));
    Ok(())
}

async fn it_takes_no_room_from_the_backlog(t: &Fixture) -> Outcome {
    let queue = t.queue(keeping(100).max_group_bytes(SIZE)).await?;
    pass(&queue, "A1 A2 A3").await?;
    queue.close().await?;
    queue.drained().await?;
    assert_eq!(queue.history().await?, "A1 A2 A3");
    Ok(())
}

async fn it_ends_with_its_queue(t: &Fixture) -> Outcome {
    let old = t.queue(keeping(100)).await?;
    pass(&old, &large("A1")).await?;
    t.broker().delete_queue("jobs").await?;
    assert_matches!(old.history().await, Err(Error::QueueDeleted));
    assert_eq!(t.queue(keeping(100)).await?.history().await?, "");
    Ok(())
}

async fn bad_settings_are_refused(t: &Fixture) -> Outcome {
    t.queue(fifo()).await?;
    assert!(invalid(t.queue(fifo().keep_history(Duration::MAX)).await).contains("keep_history"));
    assert!(invalid(t.queue(keeping(1).max_history_bytes(0)).await).contains("max_history_bytes"));
    Ok(())
}

cases! {
    by_default_nothing_is_kept_and_a_replay_says_so,
    a_message_is_kept_for_the_set_time_from_its_ack,
    only_an_ack_adds_to_it_and_only_once,
    a_standard_queue_keeps_late_acks_too,
    a_change_of_length_applies_to_what_is_kept_and_revives_nothing,
    at_the_limit_the_oldest_go_and_are_counted,
    a_message_too_large_to_keep_is_acked_and_leaves_no_hole,
    it_takes_no_room_from_the_backlog,
    it_ends_with_its_queue,
    bad_settings_are_refused,
}
